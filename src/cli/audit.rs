use std::io::Write;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{has_colour, say, say_json};
use super::{Failure, LogFolder, Outcome, time};
use crate::approver::terminal::{self, Style};
use crate::evidence::audit::follow::Follower;
use crate::evidence::audit::query::{self, LoggedCall};
use crate::evidence::audit::summary::Summary;
use crate::model;
use crate::model::target;
use crate::policy::Glob;
use crate::text::{self, details};

const FOLLOW_EVERY: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List logged calls, oldest first
    List {
        #[command(flatten)]
        folder: LogFolder,
        #[command(flatten)]
        filter: Filter,
        /// Add the calls up, by project, tool and target
        #[arg(long)]
        summary: bool,
        /// Print each call when it ends, and wait for more
        #[arg(long, conflicts_with = "summary")]
        follow: bool,
        /// Print a JSON array, with --summary an object, or with --follow an object on each line
        #[arg(long)]
        json: bool,
    },
    /// Show all that is logged of one call
    Show {
        /// The id that `list` gives, or the start of the call's session id
        id: String,
        #[command(flatten)]
        folder: LogFolder,
        /// Show old and new texts as they are, in place of a diff
        #[arg(long, conflicts_with = "json")]
        raw: bool,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Check that no record was edited, removed or reordered
    Verify(super::audit_verify::Args),
    /// Gather a period's logs, receipts and keys into a folder that verifies offline
    #[cfg(feature = "embedded")]
    Export(super::audit_export::Args),
}

#[derive(clap::Args)]
pub struct Filter {
    /// Only this tool. `*` and `?` are wildcards
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only calls that ended this way
    #[arg(long, hide_possible_values = true, value_parser = outcome())]
    outcome: Option<model::Outcome>,
    /// Only calls on which this person voted
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// Only calls of this agent, or of this person's agents
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Only calls from this time on: today, yesterday, RFC 3339, a UTC date, or an age such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Only calls before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
}

fn outcome() -> impl TypedValueParser<Value = model::Outcome> {
    let names = model::Outcome::ALL.map(|outcome| &*outcome.to_string().leak());
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

/// The calls that pass `keep`, and whether every chain held.
fn calls(
    folder: &LogFolder,
    keep: impl Fn(&LoggedCall) -> bool,
) -> Result<(Vec<LoggedCall>, Outcome), Failure> {
    let (calls, faults) = query::select(&folder.logs()?, keep);
    faults.iter().for_each(|fault| tracing::warn!("{fault}; it and what follows it are left out"));
    Ok((calls, if faults.is_empty() { Ok(()) } else { Err(Failure::Reported) }))
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::List { folder, filter, summary, follow, json } => {
            let Filter { tool, outcome, approver, caller, since, until } = filter;
            let received = since.unwrap_or(i64::MIN)..until.unwrap_or(i64::MAX);
            let filter = query::Filter {
                tool: tool.as_deref().map(Glob::new),
                outcome,
                approver,
                caller,
                received,
            };
            if follow {
                return self::follow(&folder, &filter, json);
            }
            let (calls, soundness) = calls(&folder, |call| filter.keeps(call))?;
            match (summary, json) {
                (true, true) => say_json(&Summary::of(&calls))?,
                (true, false) => super::audit_summary::print(&Summary::of(&calls)),
                (false, true) => say_json(&calls.iter().map(WithTarget::of).collect::<Vec<_>>())?,
                (false, false) => list(&calls),
            }
            if calls.is_empty() && folder.path.is_none() {
                super::mention_gateway(|it| format!("name {}", it.join("audit").display()));
            }
            soundness
        }
        Command::Show { id, folder, raw, json } => {
            let (calls, soundness) = calls(&folder, |call| call.goes_by(&id))?;
            match calls.as_slice() {
                [call] if json => say_json(&WithTarget::of(call))?,
                [call] => show(call, Style { raw, colour: has_colour() }),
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
        #[cfg(feature = "embedded")]
        Command::Export(args) => super::audit_export::run(args).await,
        Command::Verify(args) => super::audit_verify::run(args).await,
    }
}

#[derive(serde::Serialize)]
struct WithTarget<'a> {
    #[serde(flatten)]
    call: &'a LoggedCall,
    target: Option<String>,
}

impl<'a> WithTarget<'a> {
    fn of(call: &'a LoggedCall) -> Self {
        Self { call, target: call.shown_target() }
    }
}

/// It ends when its reader leaves.
fn follow(folder: &LogFolder, filter: &query::Filter, as_json: bool) -> Outcome {
    let (mut follower, mut is_read) = (Follower::default(), true);
    while is_read {
        let faults = follower.read_on(folder.logs()?, |call| {
            if filter.keeps(call) {
                let line = match as_json {
                    true => {
                        text::visible_json(&serde_json::json!(WithTarget::of(call)).to_string())
                            .into_owned()
                    }
                    false => text::line(&row(call).join("  ")),
                };
                is_read &= writeln!(std::io::stdout(), "{line}").is_ok();
            }
        });
        faults
            .iter()
            .for_each(|fault| tracing::warn!("{fault}; it and what follows it are left out"));
        std::thread::sleep(FOLLOW_EVERY);
    }
    Ok(())
}

fn list(calls: &[LoggedCall]) {
    if calls.is_empty() {
        return say("No logged calls.");
    }
    let place = if calls.iter().any(|it| it.caller.is_some()) { "CALLER" } else { "PROJECT" };
    let header = ["ID", "TIME", "HOST", place, "CALL", "TARGET", "RULE", "OUTCOME", "VOTES"];
    say(text::table(header, calls.iter().map(row)));
}

/// A gateway has callers where a gate has a project.
fn row(call: &LoggedCall) -> Vec<String> {
    let end = |text: Option<&str>, chars| text::keep_end(text.unwrap_or("-"), chars).into_owned();
    let votes = call.ballots.iter().map(|ballot| ballot.act());
    let votes = match &call.permit {
        Some(permit) => format!("under permit {permit:.8}"),
        None => votes.collect::<Vec<_>>().join(", "),
    };
    vec![
        call.id.clone(),
        text::timestamp(call.received_at_unix_ms),
        end(call.host.as_deref(), 24),
        end(call.caller.as_ref().map(ToString::to_string).or(call.project.clone()).as_deref(), 32),
        format!("{}/{}", call.server, call.tool),
        target::of(&call.arguments)
            .and_then(|it| it.brief(48))
            .unwrap_or_else(|| end(call.shown_target().as_deref(), 48)),
        call.rule.clone(),
        call.outcome.to_string(),
        votes,
    ]
}

fn show(call: &LoggedCall, style: Style) {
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
    say(format!("  Arguments\n{}", terminal::arguments(&call.arguments, style)));
    let permit = call.permit.as_ref().map(|id| format!("{id}, with no approval of its own"));
    let granted = call.granted_permit.as_ref().map(|permit| {
        let until = text::timestamp(permit.expires_at_unix_ms);
        format!("permit {} until {until}, for {}", permit.id, permit.scope())
    });
    let decision = [
        ("Context", call.context_id.clone().unwrap_or_default()),
        ("Caller", call.caller.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("Gate", call.gate.clone()),
        ("Runtime", call.runtime.clone().unwrap_or_default()),
        ("Host", call.host.clone().unwrap_or_default()),
        ("Project", call.project.clone().unwrap_or_default()),
        ("Policy", call.policy_digest.clone()),
        ("Rule", format!("{}: {}", call.rule, call.effect)),
        ("Session", call.session_id.clone().unwrap_or_default()),
    ];
    let outcome = [
        ("Permit", permit.unwrap_or_default()),
        ("Granted", granted.unwrap_or_default()),
        ("Commitment", call.commitment_hash.clone().unwrap_or_default()),
        ("Outcome", call.outcome.to_string()),
        ("Reason", call.reason.clone().unwrap_or_default()),
        ("Result", result.unwrap_or_default()),
        ("Received", text::timestamp(call.received_at_unix_ms)),
        ("Decided", after(call.decided_at_unix_ms)),
        ("Forwarded", after(call.forwarded_at_unix_ms)),
        ("Finished", after(call.finished_at_unix_ms)),
    ];
    say(details(decision));
    call.ballots.iter().for_each(|ballot| say(text::prose_detail("Vote", &ballot.to_string())));
    say(details(outcome));
}
