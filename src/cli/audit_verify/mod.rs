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

fn summary(LogCheck { chain, receipts, unanchored, after_last_commitment }: &LogCheck) -> String {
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

#[cfg(feature = "embedded")]
mod receipts {
    use std::collections::BTreeSet;
    use std::path::PathBuf;

    use macp_core::receipt::TrustedKeys;
    use serde_json::Value;

    use super::{Evidence, Failure, Witness};
    use crate::audit::{Entry, reader};
    use crate::pb::SessionState;
    use crate::receipt::{self, Signature};
    use crate::runtime::Client;
    use crate::{clock, json, log};

    const RATE_LIMIT_PATIENCE_MS: i64 = 70_000;

    #[derive(clap::Args)]
    pub struct Sources {
        /// Also check against this exported receipt, or this folder of them. May be repeated
        #[arg(long, visible_alias = "receipt", value_name = "PATH")]
        receipts: Vec<PathBuf>,
        /// The public keys that must have signed the receipts
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
        /// Also check against the receipts that the runtime has for MACP_AGENT_ID
        #[arg(long)]
        runtime: bool,
    }

    impl Sources {
        pub(super) async fn gather(&self, logs: &[PathBuf]) -> Result<Evidence, Failure> {
            let keys =
                self.keys.as_deref().map(receipt::read_keys).transpose().map_err(Failure::Usage)?;
            let mut evidence = Evidence::default();
            if keys.is_none() && !self.receipts.is_empty() {
                log::note("without --keys, the receipts' signatures are not checked");
            }
            for source in &self.receipts {
                for path in reader::files_in(source, "json").map_err(Failure::Usage)? {
                    // The keys are often kept beside the receipts.
                    match json::read_file(&path) {
                        Ok(file)
                            if source.is_dir()
                                && file["keys"].is_array()
                                && file["receipt"].is_null() => {}
                        file => evidence.add(&path.display().to_string(), file, keys.as_ref()),
                    }
                }
            }
            if self.runtime {
                fetch(&Client::new(&crate::cli::settings()?), logs, keys.as_ref(), &mut evidence)
                    .await?;
            }
            Ok(evidence)
        }
    }

    /// A truncated log no longer names its sessions, so the runtime's list is read too.
    async fn fetch(
        client: &Client,
        logs: &[PathBuf],
        keys: Option<&TrustedKeys>,
        evidence: &mut Evidence,
    ) -> Result<(), Failure> {
        let mut logged = BTreeSet::new();
        for path in logs {
            reader::walk(path, |record, _, _| {
                if let Entry::Decision { session_id, commitment_hash: Some(_), .. } = record.entry {
                    logged.insert(session_id);
                }
            });
        }
        let mut listed = client.sessions().await?;
        listed.retain(|session| {
            session.initiator == client.identity() && session.state() == SessionState::Resolved
        });
        for id in logged.union(&listed.into_iter().map(|session| session.session_id).collect()) {
            match client.patient(0, clock::now_ms() + RATE_LIMIT_PATIENCE_MS).receipt(id).await {
                Err(error) if error.is_outage() => return Err(error.into()),
                Err(error) if error.code() == "FORBIDDEN" => evidence.faults.push(format!(
                    "{} may not read the receipt of session {id}: set MACP_AGENT_ID to its gate's",
                    client.identity()
                )),
                Err(_) if !logged.contains(id) => {}
                receipt => {
                    let receipt = receipt.map_err(|error| error.to_string());
                    let receipt = receipt
                        .and_then(|text| json::parse(&text).map_err(|error| error.to_string()));
                    evidence.add(&format!("the receipt of session {id}"), receipt, keys);
                }
            }
        }
        Ok(())
    }

    impl Evidence {
        fn add(&mut self, name: &str, file: Result<Value, String>, keys: Option<&TrustedKeys>) {
            match file.and_then(|file| receipt::check(&file, keys.unwrap_or(&TrustedKeys::new()))) {
                Err(why) => self.faults.push(format!("{name}: {why}")),
                Ok(checked) if keys.is_some() && checked.signature != Signature::Valid => {
                    self.faults.push(format!("{name}: it is not signed by any of the keys"));
                }
                Ok(checked) => {
                    let (session_id, hash) =
                        (checked.field("session_id"), checked.field("commitment_hash"));
                    let is_positive = checked.is_positive();
                    let witness = checked.reason.and_then(|reason| {
                        Witness::new(session_id.clone(), hash, is_positive, reason)
                    });
                    self.witnesses.extend(witness.map(|witness| (session_id, witness)));
                }
            }
        }
    }
}
