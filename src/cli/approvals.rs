use super::output::{has_colour, say, say_json, say_line};
use super::{Failure, Identity, Outcome};
use crate::approver::card::card;
use crate::approver::terminal::Style;
use crate::approver::{Approver, HeldCall, answer, listing};
use crate::macp::Location;
use crate::model::permit::PermitTerms;
use crate::model::tally::Vote;
use crate::os::clock;
use crate::text;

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
        /// Show old and new texts as they are, in place of a diff
        #[arg(long, conflicts_with = "json")]
        raw: bool,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Vote for a call, and with --for for calls like it
    Approve {
        /// The call's session id, or any prefix that no other has
        id: String,
        #[command(flatten)]
        grounds: Grounds,
        /// Also permit this caller's calls of the same tool for this long, such as 30m
        #[arg(long = "for", value_name = "SPAN", value_parser = span)]
        for_ms: Option<u64>,
        /// Permit only calls whose paths stay in this folder
        #[arg(long, value_name = "DIR", requires = "for_ms", value_parser = answer::folder)]
        under: Option<String>,
    },
    /// Vote against one call or many
    Reject {
        /// Each call's session id, or any prefix that no other has
        #[arg(value_name = "ID", required_unless_present = "all")]
        ids: Vec<String>,
        /// Every call that waits for you now
        #[arg(long, conflicts_with = "ids")]
        all: bool,
        #[command(flatten)]
        grounds: Grounds,
    },
    /// Give up your vote on a call
    Abstain {
        /// The call's session id, or any prefix that no other has
        id: String,
        #[command(flatten)]
        grounds: Grounds,
    },
    /// Be asked about each call as it arrives
    Watch,
    /// List the live permits
    Permits {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a permit now
    Revoke {
        /// The start of its id, or of the id of the call that it was given with
        id: String,
    },
}

#[derive(clap::Args)]
struct Grounds {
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

fn span(text: &str) -> Result<u64, &'static str> {
    clock::parse_span(text).ok_or("expected a length of time such as 90s, 30m or 2h")
}

pub async fn run(mut args: Args) -> Outcome {
    match args.command {
        Command::Approve { .. } | Command::Watch => {}
        Command::Reject { .. } | Command::Abstain { .. } => args.identity.only_objects = true,
        // These ask for no passphrase.
        _ => args.identity.key = None,
    }
    let approver = args.identity.person().await?;
    let name = approver.name();
    match args.command {
        Command::List { json: true, all } => say_json(&approver.list(all).await?)?,
        Command::List { json: false, all } => match &*approver.list(all).await? {
            [] => say_none_wait(&approver),
            calls => say(listing::calls(name, calls, all)),
        },
        Command::Show { id, json: true, .. } => say_json(&approver.read(&id).await?)?,
        Command::Show { id, json: false, raw } => {
            show(name, &approver.read(&id).await?, Style { raw, colour: has_colour() });
        }
        Command::Approve { id, grounds, for_ms, under } => {
            let terms = for_ms.map(|for_ms| PermitTerms { for_ms, under });
            vote(&approver, &id, Vote::Approve, &grounds, terms).await?;
        }
        Command::Reject { ids, all: false, grounds } => reject(&approver, ids, &grounds).await?,
        Command::Reject { all: true, grounds, .. } => match approver.list(false).await? {
            calls if calls.is_empty() => say_none_wait(&approver),
            calls => {
                let ids = calls.into_iter().map(|call| call.session_id).collect();
                reject(&approver, ids, &grounds).await?;
            }
        },
        Command::Abstain { id, grounds } => {
            vote(&approver, &id, Vote::Abstain, &grounds, None).await?;
        }
        Command::Watch => super::watch::run(approver).await?,
        Command::Permits { json: true } => say_json(&approver.permits().await?)?,
        Command::Permits { json: false } => match &*approver.permits().await? {
            [] => say_line(format!("{name} has no live permits.")),
            permits => say(listing::permits(permits)),
        },
        Command::Revoke { id } => {
            let permit = approver.revoke(&id).await?.issued.permit;
            say_line(format!("{name} revoked permit {:.8}, for {}.", permit.id, permit.scope()));
        }
    }
    Ok(())
}

fn say_none_wait(approver: &Approver) {
    say_line(format!("No calls are waiting for {}.", approver.name()));
    if super::settings().is_ok_and(|it| matches!(it.runtime, Location::Embedded { .. })) {
        super::mention_gateway(|_| {
            "to ask it, set MACP_RUNTIME_TARGET to its HOST:PORT, MACP_AUTH_TOKEN to an approver's token, and MACP_ALLOW_INSECURE=1 if it has no certificate".into()
        });
    }
}

/// The card, and the commands that would decide it.
fn show(name: &str, call: &HeldCall, style: Style) {
    say(card(call, style));
    if !call.waits_for(name) {
        return;
    }
    let (name, id) = (text::shell_word(name), call.short_id());
    let command =
        |verb, terms: &str| say_line(format!("macp-mcp approvals {verb} {id}{terms} --as {name}"));
    say("");
    if call.flaw.is_none() {
        command("approve", "");
    }
    if call.flaw.is_none() && call.permit_ms.is_some() {
        let PermitTerms { for_ms, under } = answer::PermitWish::default().terms(call);
        let under = under.map(|dir| format!(" --under {}", text::shell_word(&dir)));
        let span = jiff::SignedDuration::from_millis(for_ms as i64);
        command(
            "approve",
            &format!(
                " --for {}{}",
                format!("{span:#}").replace(' ', ""),
                under.unwrap_or_default()
            ),
        );
    }
    command("reject", "");
}

async fn vote(
    approver: &Approver,
    id: &str,
    vote: Vote,
    grounds: &Grounds,
    terms: Option<PermitTerms>,
) -> Outcome {
    approver.vote_and_report(id, vote, &grounds.reason, terms).await?.iter().for_each(say_line);
    Ok(())
}

/// A call that cannot be rejected spares no other.
async fn reject(approver: &Approver, ids: Vec<String>, grounds: &Grounds) -> Outcome {
    let mut outcome = Ok(());
    for id in ids {
        if let Err(Failure::Failed(why)) = vote(approver, &id, Vote::Reject, grounds, None).await {
            tracing::error!("{why}");
            outcome = Err(Failure::Reported);
        }
    }
    outcome
}
