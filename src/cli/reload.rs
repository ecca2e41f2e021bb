use std::path::Path;

use super::output::{say_json, say_line};
use super::policy_file::PolicyFile;
use super::{Failure, Outcome};
use crate::gate::{Reloaded, Report, reload_gates};
use crate::os::env;
use crate::policy::Policy;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFile,
    /// Print a JSON array, with an object for each gate
    #[arg(long)]
    json: bool,
}

pub async fn run(Args { policy, json }: Args) -> Outcome {
    tell_gates(&policy.path()?, json).await
}

pub async fn tell_gates(file: &Path, json: bool) -> Outcome {
    // It runs as no gate. Each gate checks the file again, as itself.
    let policy = Policy::load(file, "").map_err(Failure::usage)?;
    let home = env::home().map_err(Failure::usage)?;
    let reports = reload_gates(&home, file, &policy.edition).await?;
    if json {
        let with_gate = |(run, report): &(String, Report)| {
            let mut object = serde_json::json!(report);
            object["gate_run"] = run.as_str().into();
            object
        };
        say_json(&reports.iter().map(with_gate).collect::<Vec<_>>())?;
    } else if reports.is_empty() {
        say_line(format!(
            "{} is valid, and none of your gates runs on it. The next to start will read it. A gate from before an upgrade may not be seen: restart its host.",
            file.display()
        ));
    } else {
        print(&reports);
    }
    let is_taken = |(_, report): &(_, Report)| matches!(report.outcome, Reloaded::Taken { .. });
    reports.iter().all(is_taken).then_some(()).ok_or(Failure::Reported)
}

fn print(reports: &[(String, Report)]) {
    let mut last_printed = None;
    for (run, Report { project, outcome }) in reports {
        let gate = format!(
            "Gate {run}{}",
            project.as_ref().map(|it| format!(" in {it}")).unwrap_or_default()
        );
        match outcome {
            Reloaded::Taken { changes } if changes.is_empty() => {
                say_line(format!("{gate} has this policy, and nothing changed."))
            }
            Reloaded::Taken { changes } if last_printed == Some(changes) => {
                say_line(format!("{gate} took the same changes."))
            }
            Reloaded::Taken { changes } => {
                say_line(format!("{gate} took these changes:"));
                changes.iter().for_each(|change| say_line(format!("  {change}")));
                last_printed = Some(changes);
            }
            Reloaded::Refused { why } => say_line(format!("{gate} keeps its old policy: {why}")),
            Reloaded::Silent { why } => {
                say_line(format!("{gate} did not answer, and may be on this policy: {why}"))
            }
        }
    }
}
