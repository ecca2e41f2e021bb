use std::path::PathBuf;

use chrono::{DateTime, NaiveDate};

use super::output::{details, say, say_json};
use super::{Failure, Outcome};
use crate::approver::fields;
use crate::audit::reader::{self, LoggedCall};
use crate::policy::Glob;
use crate::{audit, clock, log, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List logged calls, oldest first
    List {
        #[command(flatten)]
        folder: Folder,
        #[command(flatten)]
        filter: Filter,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show all that is logged of one call
    Show {
        /// The id that `list` gives, or the start of the call's session id
        id: String,
        #[command(flatten)]
        folder: Folder,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check that no record was edited, removed or reordered
    Verify(super::audit_verify::Args),
}

#[derive(clap::Args)]
pub struct Folder {
    /// A folder of logs, or one log [default: `audit` in the state folder]
    #[arg(value_name = "DIR")]
    pub path: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this tool. `*` and `?` are wildcards
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls that ended this way
    #[arg(long, hide_possible_values = true)]
    outcome: Option<audit::Outcome>,
    /// Only calls on which this person voted
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// Only calls from this time on: RFC 3339, a UTC date, or an age such as 90m, 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
}

fn time(text: &str) -> Result<i64, String> {
    let age = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400)].into_iter().find_map(
        |(unit, seconds)| {
            Some(
                clock::wall_ms()
                    - i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds * 1000,
            )
        },
    );
    let date =
        || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis());
    let instant = || Some(DateTime::parse_from_rfc3339(text).ok()?.timestamp_millis());
    age.or_else(date)
        .or_else(instant)
        .ok_or_else(|| "expected a time such as 2026-01-31T09:00:00Z, 2026-01-31 or 2h".to_owned())
}

impl Folder {
    pub fn logs(&self) -> Result<Vec<PathBuf>, Failure> {
        let folder =
            self.path.clone().map_or_else(audit::default_folder, Ok).map_err(Failure::Usage)?;
        if self.path.is_none() && !folder.exists() {
            return Ok(Vec::new());
        }
        reader::logs_in(&folder).map_err(Failure::Usage)
    }

    /// The calls that pass `keep`, and whether every chain held.
    fn calls(
        &self,
        keep: impl Fn(&LoggedCall) -> bool,
    ) -> Result<(Vec<LoggedCall>, Outcome), Failure> {
        let (mut kept, mut soundness) = (Vec::new(), Ok(()));
        for path in self.logs()? {
            let (calls, chain) = reader::calls_in(&path);
            kept.extend(calls.into_iter().filter(&keep));
            if let Some(fault) = chain.fault {
                log::note(format!("{fault}; it and what follows it are left out"));
                soundness = Err(Failure::Reported);
            }
        }
        kept.sort_by_key(|call| call.received_at_unix_ms);
        Ok((kept, soundness))
    }
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::List { folder, filter, json } => {
            let tool = filter.tool.as_deref().map(Glob::new);
            let (calls, soundness) = folder.calls(|call| {
                tool.as_ref().is_none_or(|glob| glob.matches(&call.tool))
                    && filter.outcome.is_none_or(|outcome| outcome == call.outcome)
                    && filter
                        .approver
                        .as_ref()
                        .is_none_or(|name| call.ballots.iter().any(|ballot| ballot.voter == *name))
                    && (filter.since.unwrap_or(i64::MIN)..filter.until.unwrap_or(i64::MAX))
                        .contains(&call.received_at_unix_ms)
            })?;
            match json {
                true => say_json(&calls)?,
                false => list(&calls),
            }
            soundness
        }
        Command::Show { id, folder, json } => {
            let in_session = |call: &LoggedCall| {
                call.session_id.as_ref().is_some_and(|session| session.starts_with(&id))
            };
            let (calls, soundness) = folder.calls(|call| call.id == id || in_session(call))?;
            match calls.as_slice() {
                [call] if json => say_json(call)?,
                [call] => show(call),
                [] => return Err(Failure::Failed(format!("no logged call has the id {id:?}"))),
                several => {
                    return Err(Failure::Failed(format!(
                        "{} calls fit {id:?}: give more of it",
                        several.len()
                    )));
                }
            }
            soundness
        }
        Command::Verify(args) => super::audit_verify::run(args).await,
    }
}

fn list(calls: &[LoggedCall]) {
    if calls.is_empty() {
        return say("No logged calls.");
    }
    let row = |call: &LoggedCall| {
        let votes: Vec<_> = call
            .ballots
            .iter()
            .map(|ballot| format!("{} {}", ballot.voter, ballot.vote.past_tense()))
            .collect();
        let name = format!("{}/{}", call.server, call.tool);
        vec![
            call.id.clone(),
            text::timestamp(call.received_at_unix_ms),
            name,
            call.rule.clone(),
            call.outcome.name(),
            votes.join(", "),
        ]
    };
    say(text::table(["ID", "TIME", "CALL", "RULE", "OUTCOME", "VOTES"], calls.iter().map(row)));
}

fn show(call: &LoggedCall) {
    let after = |at: Option<i64>| {
        at.map(|at| format!("+{} ms", at - call.received_at_unix_ms)).unwrap_or_default()
    };
    let result = call.result.as_ref().map(|result| {
        format!(
            "{}, {} bytes, label {}",
            result.sha256,
            result.bytes,
            result.label.as_deref().unwrap_or("none")
        )
    });
    say(details([
        ("Call", call.id.clone()),
        ("Server", call.server.clone()),
        ("Tool", call.tool.clone()),
    ]));
    say(format!("  Arguments\n{}", fields::indented(&call.arguments)));
    let decision = [
        ("Context", call.context_id.clone().unwrap_or_default()),
        ("Gate", call.gate.clone()),
        ("Policy", call.policy_digest.clone()),
        ("Rule", format!("{}: {}", call.rule, call.effect)),
        ("Session", call.session_id.clone().unwrap_or_default()),
    ];
    let outcome = [
        ("Commitment", call.commitment_hash.clone().unwrap_or_default()),
        ("Outcome", call.outcome.name()),
        ("Reason", call.reason.clone().unwrap_or_default()),
        ("Result", result.unwrap_or_default()),
        ("Received", text::timestamp(call.received_at_unix_ms)),
        ("Decided", after(call.decided_at_unix_ms)),
        ("Forwarded", after(call.forwarded_at_unix_ms)),
        ("Finished", after(call.finished_at_unix_ms)),
    ];
    say(details(
        decision
            .into_iter()
            .chain(call.ballots.iter().map(|ballot| ("Vote", ballot.to_string())))
            .chain(outcome),
    ));
}
