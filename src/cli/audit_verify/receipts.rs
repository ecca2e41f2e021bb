//! Gathers the receipts that logs are checked against, from files and from the runtime.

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
    /// Also check against the receipts that the runtime has for the logs' gates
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
    let (mut logged, mut gates) = (BTreeSet::new(), BTreeSet::from([client.identity().to_owned()]));
    for path in logs {
        reader::walk(path, |record, _, _| match record.entry {
            Entry::Start { gate, .. } => _ = gates.insert(gate),
            Entry::Decision { session_id, commitment_hash: Some(_), .. } => {
                logged.insert(session_id);
            }
            _ => {}
        });
    }
    let mut listed = client.sessions().await?;
    listed.retain(|session| {
        gates.contains(&session.initiator) && session.state() == SessionState::Resolved
    });
    for id in logged.union(&listed.into_iter().map(|session| session.session_id).collect()) {
        match client.patient(0, clock::now_ms() + RATE_LIMIT_PATIENCE_MS).receipt(id).await {
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(error) if error.code() == "FORBIDDEN" => evidence.faults.push(format!(
                "{} may not read the receipt of session {id}: set MACP_AGENT_ID to its gate's",
                client.identity()
            )),
            Err(_) if !logged.contains(id) => {}
            Err(error) if error.code() == "SESSION_NOT_FOUND" => evidence.faults.push(format!(
                "{} does not know session {id}: the log is forged, or its gate used another runtime",
                client.location()
            )),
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
                let witness = checked
                    .reason
                    .and_then(|reason| Witness::new(session_id.clone(), hash, is_positive, reason));
                self.witnesses.extend(witness.map(|witness| (session_id, witness)));
            }
        }
    }
}
