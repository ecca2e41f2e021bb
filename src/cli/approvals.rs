use super::output::{say, say_json, say_line};
use super::{Identity, Outcome};
use crate::approver::card::{card, status, voted};
use crate::approver::{Approver, HeldCall};
use crate::model::tally::Vote;

use crate::text;
use crate::wire::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    identity: Identity,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the calls that wait for you
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        /// Also list calls that you have voted on, or that have ended
        #[arg(long)]
        all: bool,
    },
    /// Show one call in full
    Show {
        /// Its session id, or any prefix that no other has
        id: String,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Vote for a call
    Approve(Ballot),
    /// Vote against a call
    Reject(Ballot),
    /// Give up your vote on a call
    Abstain(Ballot),
    /// Be asked about each call as it arrives
    Watch,
}

#[derive(clap::Args)]
struct Ballot {
    /// The call's session id, or any prefix that no other has
    id: String,
    /// Your grounds. They are recorded, and the caller sees them if the call is refused
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    reason: String,
}

pub async fn run(args: Args) -> Outcome {
    let approver = args.identity.person().await?;
    match args.command {
        Command::List { json: true, all } => say_json(&approver.list(all).await?),
        Command::List { json: false, all } => {
            list(approver.name(), &approver.list(all).await?);
            Ok(())
        }
        Command::Show { id, json: true } => say_json(&approver.read(&id).await?),
        Command::Show { id, json: false } => {
            let call = approver.read(&id).await?;
            say(card(&call));
            if call.waits_for(approver.name()) {
                let (name, id) = (text::shell_word(approver.name()), call.short_id());
                let verbs =
                    if call.flaw.is_none() { &["approve", "reject"][..] } else { &["reject"] };
                say("");
                verbs.iter().for_each(|verb| {
                    say_line(format!("macp-mcp approvals {verb} {id} --as {name}"))
                });
            }
            Ok(())
        }
        Command::Approve(ballot) => {
            vote(&approver, &ballot.id, Vote::Approve, &ballot.reason).await
        }
        Command::Reject(ballot) => vote(&approver, &ballot.id, Vote::Reject, &ballot.reason).await,
        Command::Abstain(ballot) => {
            vote(&approver, &ballot.id, Vote::Abstain, &ballot.reason).await
        }
        Command::Watch => super::watch::run(approver).await,
    }
}

async fn vote(approver: &Approver, id: &str, vote: Vote, reason: &str) -> Outcome {
    say_line(voted(approver.name(), vote, &approver.decide(id, vote, reason).await?));
    Ok(())
}

fn list(name: &str, calls: &[HeldCall]) {
    if calls.is_empty() {
        return say_line(format!("No calls are waiting for {name}."));
    }
    let row = |call: &HeldCall| {
        let arguments =
            call.arguments.as_ref().map(json::canonical).or(call.flaw.clone()).unwrap_or_default();
        let arguments = text::shorten(&arguments, 60).into_owned();
        vec![
            call.short_id().to_owned(),
            call.title(),
            call.asked_by.clone(),
            call.tally(),
            status(call),
            arguments,
        ]
    };
    say(text::table(
        ["ID", "CALL", "ASKED BY", "APPROVALS", "STATUS", "ARGUMENTS"],
        calls.iter().map(row),
    ));
}
