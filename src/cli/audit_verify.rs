use std::path::PathBuf;

use indicatif::ProgressBar;

use super::output::{say, say_json, say_line};
use super::{Failure, LogFolder, Outcome};
use crate::evidence::verify::{Evidence, LogCheck, Verification};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folder: LogFolder,
    #[cfg(feature = "embedded")]
    #[command(flatten)]
    receipts: Sources,
    /// Accept that receipts pin other logs too, which are kept elsewhere
    #[arg(long)]
    partial: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

#[cfg(feature = "embedded")]
#[derive(clap::Args)]
struct Sources {
    /// Also check against this exported receipt, or this folder of them. May be repeated
    #[arg(long, visible_alias = "receipt", value_name = "PATH")]
    receipts: Vec<PathBuf>,
    /// The public keys that must have signed the receipts
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Also check against the receipts that the runtime has for the logs' gates
    #[arg(long)]
    runtime: bool,
}

#[cfg(feature = "embedded")]
impl Sources {
    async fn gather(&self, logs: &[PathBuf]) -> Result<Evidence, Failure> {
        let keys = self.keys.as_deref().map(crate::evidence::receipt::read_keys);
        let (keys, mut evidence) = (keys.transpose().map_err(Failure::usage)?, Evidence::default());
        if keys.is_none() && !self.receipts.is_empty() {
            tracing::warn!("without --keys, the receipts' signatures are not checked");
        }
        for source in &self.receipts {
            evidence.add_files(source, keys.as_ref()).map_err(Failure::usage)?;
        }
        if self.runtime {
            let client = crate::macp::Client::new(&super::settings()?);
            evidence.fetch(&client, logs, keys.as_ref()).await?;
        }
        Ok(evidence)
    }
}

pub async fn run(args: Args) -> Outcome {
    let logs: Vec<PathBuf> = args.folder.logs()?;
    #[cfg(feature = "embedded")]
    let evidence = args.receipts.gather(&logs).await?;
    #[cfg(not(feature = "embedded"))]
    let evidence = Evidence::default();

    // It draws only on a terminal.
    let progress = ProgressBar::new(
        logs.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum(),
    );
    let found = evidence
        .verify(&logs, args.folder.path.as_deref(), args.partial, |bytes| progress.inc(bytes));
    progress.finish_and_clear();
    match args.json {
        true => say_json(&serde_json::to_value(&found)?)?,
        false => print(&found),
    }
    if found.ok { Ok(()) } else { Err(Failure::Reported) }
}

fn print(
    Verification {
        faults, unconfirmed, unchecked, logs, pinned_logs_elsewhere, has_receipts, ..
    }: &Verification,
) {
    logs.iter()
        .filter(|check| check.chain.fault.is_none())
        .for_each(|check| say_line(summary(check)));
    for id in logs.iter().flat_map(|check| &check.approved_without_outcome) {
        say_line(format!(
            "note  session {id} was approved, and its log has no outcome: the call may have run, and the log been cut"
        ));
    }
    for log in pinned_logs_elsewhere {
        say_line(format!("note  a receipt pins the log {log}, which is not here"));
    }
    unchecked.iter().for_each(|gap| say_line(format!("NOT CHECKED  {gap}")));
    unconfirmed.iter().for_each(|doubt| say_line(format!("UNCONFIRMED  {doubt}")));
    faults.iter().for_each(|fault| say_line(format!("BAD   {fault}")));
    match (logs.is_empty(), has_receipts) {
        (true, _) => say("There are no logs."),
        (false, false) => say(
            "No receipt was checked, so a rewritten or truncated chain would pass: see --runtime and --receipts.",
        ),
        (false, true) => {}
    }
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
