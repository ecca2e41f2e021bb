//! What the runtime stores through: [`Files`], or nothing. It also signs what we have witnessed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use macp_core::policy::PolicyDefinition;
use macp_runtime::log_store::{EntryKind, LogEntry, LogStore};
use macp_runtime::mode_registry::ModeRegistry;
use macp_runtime::policy::registry::PolicyRegistry;
use macp_runtime::registry::PersistedSession;
use macp_runtime::replay::replay_session;
use macp_runtime::session::{Session, parse_session_start_payload};
use macp_runtime::storage::{ReceiptWrite, StorageBackend};
use prost::Message;
use tokio::sync::Notify;

use super::files::{Checkpoints, Files};
use super::receipt_key::ReceiptKeys;
use super::signals::Followers;
use super::team::Team;
use crate::evidence::witness;
use crate::model::commitment::Reason;
use crate::os::clock;
use crate::text;
use crate::wire::pb::{CommitmentPayload, Envelope};

pub struct Storage {
    pub files: Option<Arc<Files>>,
    pub logs: Arc<LogStore>,
    pub modes: Arc<ModeRegistry>,
    pub policies: Arc<PolicyRegistry>,
    pub keys: ReceiptKeys,
    pub team: Option<Team>,
    pub followers: Followers,
    /// A session has ended, and can give up its memory.
    pub ended: Notify,
    pub is_failing: AtomicBool,
}

impl Storage {
    /// Gives the default if nothing is stored. The runtime hides the cause of a failure, so it is logged here.
    pub async fn on_disk<T: Default + Send + 'static>(
        &self,
        id: &str,
        work: impl FnOnce(&Files, &str) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Some(files) = self.files.clone() else { return Ok(T::default()) };
        let session = id.to_owned();
        let done = tokio::task::spawn_blocking(move || work(&files, &session)).await?;
        done.inspect_err(|error| {
            tracing::warn!("the files of session {id} cannot be used: {error}")
        })
    }

    /// The session, with its log unless it has ended.
    pub async fn load(&self, id: &str) -> io::Result<Option<(Session, Option<Vec<LogEntry>>)>> {
        let (modes, policies) = (self.modes.clone(), self.policies.clone());
        self.on_disk(id, move |files, id| {
            if let Some(ended) = files.ended(id)? {
                return Ok(Some((ended, None)));
            }
            let log = files.log(id, Checkpoints::Read)?;
            // Killed before its start was acknowledged.
            let Some(first) = log.first() else { return Ok(None) };
            let bound = PolicyRegistry::new();
            let name = named_policy(first).filter(|name| bound.get(name).is_none());
            let policy = name
                .as_ref()
                .map(|name| io::Result::Ok(files.bound_policy(id)?.or_else(|| policies.get(name))));
            let policy = policy.transpose()?.flatten();
            policy
                .clone()
                .map(|policy| bound.register(policy))
                .transpose()
                .map_err(io::Error::other)?;
            let mut session =
                replay_session(id, &log, &modes, Some(&bound)).map_err(io::Error::other)?;
            if session.state.is_terminal() {
                session.mode_state = Vec::new();
                let _ = files.note_end(PersistedSession::from(&session));
                return Ok(Some((session, None)));
            }
            // The runtime would carry on under no policy at all.
            match name.filter(|_| policy.is_none()) {
                Some(name) => Err(io::Error::other(format!(
                    "it is bound to the policy {name}, which is gone"
                ))),
                None => Ok(Some((session, Some(log)))),
            }
        })
        .await
    }

    /// If the tokens cannot be read, nobody is: the referee then takes no message at all.
    pub fn revoked_among(&self, names: &[String], start: i64, end: i64) -> Vec<String> {
        let among = |team: &Team| {
            Some(team.tokens.read().ok()?.revoked_among(
                names,
                (start, end),
                team.spares_plain_tokens,
            ))
        };
        self.team.as_ref().and_then(among).unwrap_or_default()
    }

    /// Of a session that has ended. Its Commitment was checked when it came, and a revocation may
    /// bear a time just before it could be read, so what that says stands.
    pub fn revoked_by_the_end(&self, log: &[LogEntry]) -> Vec<String> {
        let Some((first, last)) = log.first().zip(log.last()) else { return Vec::new() };
        let (names, end) = match log.iter().find(|entry| entry.message_type == "Commitment") {
            Some(entry) => {
                let payload = CommitmentPayload::decode(entry.raw_payload.as_slice()).ok();
                (payload.and_then(|it| Reason::parse(&it.reason)).map(|it| it.revoked()), i64::MAX)
            }
            None => (
                parse_session_start_payload(&first.raw_payload).ok().map(|it| it.participants),
                last.received_at_ms,
            ),
        };
        self.revoked_among(&names.unwrap_or_default(), first.received_at_ms, end)
    }

    pub async fn whole_log(&self, id: &str) -> io::Result<Vec<LogEntry>> {
        match self.files {
            Some(_) => self.load_log(id).await,
            None => Ok(self.logs.get_log(id).await.unwrap_or_default()),
        }
    }

    async fn keep_receipt(&self, id: &str, receipt: Vec<u8>) -> io::Result<Vec<u8>> {
        let kept = receipt.clone();
        self.on_disk(id, move |files, id| files.keep_receipt(id, &kept)).await.map(|()| receipt)
    }

    fn noting(&self, stored: io::Result<()>) -> io::Result<()> {
        self.is_failing.store(stored.is_err(), Ordering::Relaxed);
        stored
    }

    fn policy_to_keep(&self, entry: &LogEntry) -> io::Result<Option<PolicyDefinition>> {
        let name = named_policy(entry).filter(|name| PolicyRegistry::new().get(name).is_none());
        name.map(|name| {
            self.policies.get(&name).ok_or(io::Error::other("its policy was just removed"))
        })
        .transpose()
    }
}

/// The messages that the runtime has accepted.
pub fn history(log: Vec<LogEntry>) -> Vec<Envelope> {
    let accepted = log.into_iter().filter(|entry| entry.entry_kind == EntryKind::Incoming);
    let envelope =
        |LogEntry { session_id, mode, message_type, sender, raw_payload, .. }| Envelope {
            session_id,
            mode,
            message_type,
            sender,
            payload: raw_payload,
            ..Envelope::default()
        };
    accepted.map(envelope).collect()
}

fn named_policy(entry: &LogEntry) -> Option<String> {
    let start = (entry.message_type == "SessionStart")
        .then(|| parse_session_start_payload(&entry.raw_payload));
    Some(start?.ok()?.policy_version)
        .filter(|name| !name.is_empty() && name != crate::wire::DEFAULT_POLICY_VERSION)
}

#[async_trait::async_trait]
impl StorageBackend for Storage {
    async fn create_session_storage(&self, id: &str) -> io::Result<()> {
        self.noting(self.on_disk(id, Files::create).await)
    }

    async fn append_log_entry(&self, id: &str, entry: &LogEntry) -> io::Result<()> {
        // Refused, the runtime does not keep it in memory either. The log alone says all.
        if entry.entry_kind == EntryKind::Checkpoint {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let (policy, entry) = (self.policy_to_keep(entry)?, entry.clone());
        let stored = self.on_disk(id, move |files, id| {
            policy.iter().try_for_each(|policy| files.bind(id, policy))?;
            files.append(id, &entry)
        });
        self.noting(stored.await).inspect(|()| self.followers.wake(id))
    }

    async fn save_session(&self, session: &Session) -> io::Result<()> {
        if !session.state.is_terminal() {
            return Ok(());
        }
        self.ended.notify_one();
        let ended = PersistedSession::from(session);
        self.on_disk(&session.session_id, |files, _| files.note_end(ended)).await
    }

    async fn load_session(&self, id: &str) -> io::Result<Option<Session>> {
        Ok(self.load(id).await?.map(|(session, _)| session))
    }

    async fn load_log(&self, id: &str) -> io::Result<Vec<LogEntry>> {
        self.on_disk(id, |files, id| files.log(id, Checkpoints::Skip)).await
    }

    /// The runtime asks this before it looks for a Commitment, so a veto can be answered here.
    async fn load_receipt(&self, id: &str) -> io::Result<Option<Vec<u8>>> {
        if let stored @ Some(_) = self.on_disk(id, Files::receipt).await? {
            return Ok(stored);
        }
        let log = self.whole_log(id).await?;
        let is_cancelled = log.iter().any(|entry| {
            entry.entry_kind == EntryKind::Internal && entry.message_type == "SessionCancel"
        });
        let revoked = self.revoked_by_the_end(&log);
        let Some(mut veto) = witness::veto(&history(log), &revoked).filter(|_| is_cancelled) else {
            return Ok(None);
        };
        let key = self.keys.current()?;
        (veto["issuer"], veto["issued_at"]) =
            (key.config.issuer().into(), text::timestamp(clock::wall_ms()).into());
        self.keep_receipt(id, key.sign(veto)).await.map(Some)
    }

    async fn store_receipt_if_absent(&self, id: &str, receipt: &[u8]) -> io::Result<ReceiptWrite> {
        // Checked again, since the Commitment may be from before there was a check.
        let (log, key) = (self.whole_log(id).await?, self.keys.current()?);
        let (revoked, history) = (self.revoked_by_the_end(&log), history(log));
        let commitment = history.iter().find(|envelope| envelope.message_type == "Commitment");
        let receipt = match commitment
            .and_then(|commitment| witness::check(&history, commitment, &revoked).ok()?)
        {
            None if key.is_first => receipt.to_vec(),
            witnessed => {
                let mut receipt: serde_json::Value = serde_json::from_slice(receipt)?;
                witnessed.into_iter().for_each(|it| receipt["witnessed"] = it);
                key.sign(receipt)
            }
        };
        // The runtime issues one at a time, and has just found none.
        self.keep_receipt(id, receipt).await.map(ReceiptWrite::Existing)
    }

    fn receipts_durable(&self) -> bool {
        self.files.is_some()
    }

    // Only the runtime's own recovery and its collection of old sessions use these. We run neither.
    async fn list_session_ids(&self) -> io::Result<Vec<String>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn load_all_sessions(&self) -> io::Result<Vec<Session>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    async fn delete_session(&self, _: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
