#[cfg(feature = "embedded")]
mod receipts;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use indicatif::ProgressBar;
use serde_json::json;

use super::audit::Folder;
use super::output::{say, say_json, say_line};
use super::{Failure, Outcome};
use crate::audit::anchors::{self, LogCheck, Witness};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folder: Folder,
    #[cfg(feature = "embedded")]
    #[command(flatten)]
    receipts: receipts::Sources,
    /// Accept that receipts pin other logs too, which are kept elsewhere
    #[arg(long)]
    partial: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Evidence {
    /// By session.
    witnesses: HashMap<String, Witness>,
    faults: Vec<String>,
}

pub async fn run(args: Args) -> Outcome {
    let logs: Vec<PathBuf> = args.folder.logs()?;
    #[cfg(feature = "embedded")]
    let evidence = args.receipts.gather(&logs).await?;
    #[cfg(not(feature = "embedded"))]
    let evidence = Evidence::default();
    let Evidence { witnesses, mut faults } = evidence;

    // It draws only on a terminal.
    let progress = ProgressBar::new(
        logs.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum(),
    );
    let checks: Vec<_> = logs
        .iter()
        .map(|path| anchors::check(path, &witnesses, |bytes| progress.inc(bytes)))
        .collect();
    progress.finish_and_clear();
    faults.extend(checks.iter().filter_map(|check| check.chain.fault.clone()));
    let present: BTreeSet<_> = checks.iter().map(|check| &check.chain.log).collect();
    let mut absent: BTreeSet<_> = witnesses
        .values()
        .map(|witness| &witness.anchor.log)
        .filter(|log| !present.contains(log))
        .collect();
    if !args.partial && args.folder.path.as_ref().is_none_or(|path| path.is_dir()) {
        let missing = |log| {
            format!(
                "the log {log} is missing, though a receipt pins it (if it is kept elsewhere, pass --partial)"
            )
        };
        faults.extend(std::mem::take(&mut absent).into_iter().map(missing));
    }
    if let Some(folder) = args.folder.path.as_ref().filter(|_| logs.is_empty()) {
        faults.push(format!("{} holds no logs", folder.display()));
    }

    if args.json {
        say_json(
            &json!({"ok": faults.is_empty(), "faults": faults, "logs": checks, "pinned_logs_elsewhere": absent}),
        )?;
    } else {
        checks
            .iter()
            .filter(|check| check.chain.fault.is_none())
            .for_each(|check| say_line(summary(check)));
        for id in checks.iter().flat_map(|check| &check.approved_without_outcome) {
            say_line(format!(
                "note  session {id} was approved, and its log has no outcome: the call may have run, and the log been cut"
            ));
        }
        absent.iter().for_each(|log| {
            say_line(format!("note  a receipt pins the log {log}, which is not here"))
        });
        faults.iter().for_each(|fault| say_line(format!("BAD   {fault}")));
        match (logs.is_empty(), witnesses.is_empty()) {
            (true, _) => say("There are no logs."),
            (false, true) => say(
                "No receipt was checked, so a rewritten or truncated chain would pass: see --runtime and --receipts.",
            ),
            (false, false) => {}
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}

fn summary(
    LogCheck { chain, receipts, unanchored, after_last_commitment, .. }: &LogCheck,
) -> String {
    let anchoring = match receipts {
        0 => format!(
            "the last {after_last_commitment} follow its last Commitment and are not anchored"
        ),
        _ => format!("receipts checked: {receipts}; the last {unanchored} are not anchored"),
    };
    let ending = match (chain.torn_last_line, chain.closed) {
        (true, _) => "; its last line is torn, as when a gate is killed while writing",
        (false, false) => "; it has no end record, so its gate is running or was killed",
        (false, true) => "",
    };
    format!("ok    {}: {} records; {anchoring}{ending}", chain.log, chain.records)
}
