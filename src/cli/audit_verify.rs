use std::path::PathBuf;

use indicatif::ProgressBar;

use super::output::{say, say_json, say_line};
use super::{Failure, LogFolder, Outcome};
use crate::evidence::audit::default_folder;
use crate::evidence::audit::prune::Earlier;
use crate::evidence::verify::{Evidence, ExportCheck, LogCheck, Verification};
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folder: LogFolder,
    #[cfg(feature = "embedded")]
    #[command(flatten)]
    receipts: Sources,
    /// Accept that other logs are kept elsewhere: ones that receipts pin, or that an unsigned export may lack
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
    /// If `folder` names an export, it then names that export's logs.
    async fn gather(
        &self,
        folder: &mut LogFolder,
        accepts_gaps: bool,
        evidence: &mut Evidence,
    ) -> Outcome {
        use crate::evidence::export::{KEYS, LOGS, MANIFEST};
        use crate::evidence::verify::export::Trust;

        let export = folder.path.take_if(|path| path.join(MANIFEST).exists());
        let own_keys = export.as_ref().map(|root| root.join(KEYS)).filter(|_| self.keys.is_none());
        let keys = self
            .keys
            .as_ref()
            .or(own_keys.as_ref())
            .map(|it| crate::evidence::receipt::read_keys(it));
        let keys = keys.transpose().map_err(Failure::usage)?;
        if let Some(root) = export {
            evidence
                .add_export(
                    &root,
                    keys.as_ref(),
                    Trust { are_its_own_keys: own_keys.is_some(), accepts_gaps },
                )
                .map_err(Failure::Failed)?;
            folder.path = Some(root.join(LOGS));
        }
        if keys.is_none() && !self.receipts.is_empty() {
            tracing::warn!("without --keys, the receipts' signatures are not checked");
        }
        for source in &self.receipts {
            evidence.add_files(source, keys.as_ref()).map_err(Failure::usage)?;
        }
        if self.runtime {
            let client = crate::macp::Client::new(&super::settings()?);
            evidence.fetch(&client, &folder.logs()?, keys.as_ref()).await?;
        }
        Ok(())
    }
}

#[cfg_attr(not(feature = "embedded"), allow(unused_mut))]
pub async fn run(mut args: Args) -> Outcome {
    let mut evidence = Evidence::default();
    if let Some(folder) =
        args.folder.path.clone().or_else(|| default_folder().ok()).filter(|it| it.is_dir())
    {
        evidence.earlier = Earlier::noted_in(&folder)?;
    }
    #[cfg(feature = "embedded")]
    args.receipts.gather(&mut args.folder, args.partial, &mut evidence).await?;
    let logs: Vec<PathBuf> = args.folder.logs()?;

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
        faults,
        unconfirmed,
        unchecked,
        logs,
        pinned_logs_elsewhere,
        has_receipts,
        export,
        ok,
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
    if let Some(ExportCheck { since_unix_ms, until_unix_ms, files, receipts, .. }) = export {
        let (from, to) = (text::timestamp(*since_unix_ms), text::timestamp(*until_unix_ms));
        let (receipts, files) =
            (text::counted(*receipts, "receipt"), text::counted(*files, "log file"));
        let verdict = if *ok { "VERIFIED" } else { "NOT VERIFIED" };
        return say_line(format!(
            "{verdict}: the export from {from} to {to}, with {receipts} and {files}."
        ));
    }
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
    format!(
        "ok    {}: {} records; {anchoring}{ending}",
        chain.log,
        chain.records - chain.first_record
    )
}
