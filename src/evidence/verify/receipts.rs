//! Gathers the receipts that logs are checked against, from files and from the runtime.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use macp_core::receipt::TrustedKeys;
use serde_json::Value;

use super::Evidence;
use super::anchors::Witness;
use crate::evidence::audit::reader::{self, UnreadableFolder};
use crate::evidence::audit::{Entry, prune};
use crate::evidence::receipt::{self, Signature};
use crate::macp::{Client, Code, LISTED_ENDED_SESSIONS, Location, RuntimeError};
use crate::os::clock;
use crate::text;
use crate::wire::json;
use crate::wire::pb::{SessionMetadata, SessionState};

const RATE_LIMIT_PATIENCE_MS: i64 = 70_000;

impl Evidence {
    /// `source` is an exported receipt, or a folder of them.
    pub fn add_files(
        &mut self,
        source: &Path,
        keys: Option<&TrustedKeys>,
    ) -> Result<(), UnreadableFolder> {
        // The keys are often kept beside the receipts.
        let holds_keys = |file: &Value| file["keys"].is_array() && file["receipt"].is_null();
        for path in reader::files_in(source, "json")? {
            match json::read_file(&path) {
                Ok(file)
                    if source.is_dir() && (holds_keys(&file) || path.ends_with(prune::NOTE)) => {}
                file => self.add(path.display(), file, keys),
            }
        }
        Ok(())
    }

    /// A truncated log no longer names its sessions, so the runtime's list is read too.
    pub async fn fetch(
        &mut self,
        client: &Client,
        logs: &[PathBuf],
        keys: Option<&TrustedKeys>,
    ) -> Result<(), RuntimeError> {
        let (mut logged, mut gates) =
            (BTreeSet::new(), BTreeSet::from([client.identity().to_owned()]));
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
        self.unchecked.extend(beyond_the_list(client, &listed));
        listed.retain(|session| {
            gates.contains(&session.initiator) && session.state() == SessionState::Resolved
        });
        for id in logged.union(&listed.into_iter().map(|session| session.session_id).collect()) {
            let name = format!("the receipt of session {id}");
            match client.patient(0, clock::now_ms() + RATE_LIMIT_PATIENCE_MS).receipt(id).await {
                Ok(text) => self.add(name, json::parse(&text), keys),
                Err(error) if error.is_outage() => return Err(error),
                Err(error) if error.kind() == Code::Forbidden => self.faults.push(format!(
                    "{} may not read {name}: set MACP_AGENT_ID to its gate's",
                    client.identity()
                )),
                Err(_) if !logged.contains(id) => {}
                Err(error)
                    if matches!(error.kind(), Code::SessionNotFound | Code::ReceiptUnavailable) =>
                {
                    self.unconfirmed.push(format!(
                        "{} has no Commitment for session {id}, so its records cannot be confirmed. The runtime may have been restored from an older backup, or the gate may have used another",
                        client.location()
                    ));
                }
                Err(error) => self.add(name, Err(error), keys),
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: impl Display,
        file: Result<Value, impl Display>,
        keys: Option<&TrustedKeys>,
    ) {
        match file.map(|file| receipt::check(&file, keys.unwrap_or(&TrustedKeys::new()))) {
            Err(why) => self.faults.push(format!("{name}: {why}")),
            Ok(Err(why)) => self.faults.push(format!("{name}: {why}")),
            Ok(Ok(checked)) if keys.is_some() && checked.signature != Signature::Valid => {
                self.faults.push(format!("{name}: it is not signed by any of the keys"));
            }
            Ok(Ok(checked)) => {
                let (session_id, hash) =
                    (checked.field("session_id"), checked.field("commitment_hash"));
                let is_positive = checked.is_positive();
                self.receipted.insert(session_id.clone());
                let witness = checked
                    .reason
                    .and_then(|reason| Witness::new(session_id.clone(), hash, is_positive, reason));
                self.witnesses.extend(witness.map(|witness| (session_id, witness)));
            }
        }
    }
}

/// A runtime lists only its newer sessions, so a log of older ones is missed by nobody.
fn beyond_the_list(client: &Client, listed: &[SessionMetadata]) -> Option<String> {
    let mut starts: Vec<_> = listed
        .iter()
        .filter(|session| session.state().has_ended())
        .map(|session| session.started_at_unix_ms)
        .collect();
    starts.sort_unstable_by(|a, b| b.cmp(a));
    if matches!(client.location(), Location::Embedded { .. })
        && starts.len() < LISTED_ENDED_SESSIONS
    {
        return None;
    }
    let oldest = starts
        .get(LISTED_ENDED_SESSIONS - 1)
        .or(starts.last())
        .copied()
        .unwrap_or_else(clock::wall_ms);
    Some(format!(
        "{} may no longer list sessions from before {}, so a log from before then that is missing or cut short would pass: check those with --receipts",
        client.location(),
        text::timestamp(oldest)
    ))
}
