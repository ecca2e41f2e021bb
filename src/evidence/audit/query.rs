//! The calls in logs, each gathered from its records.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::reader::{self, Chain, UnreadableFolder, walk};
use super::record::{Entry, Record, Released};
use crate::model::permit::Permit;
use crate::model::tally::Ballot;
use crate::model::{EffectKind, Outcome};
use crate::os::env::EnvError;
use crate::policy::Glob;
use crate::wire::json;

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error(transparent)]
    Folder(#[from] UnreadableFolder),
}

/// The logs at `given`, or else in the default folder, which need not exist yet.
pub fn find_logs(given: Option<&Path>) -> Result<Vec<PathBuf>, FindError> {
    match given {
        Some(path) => Ok(reader::logs_in(path)?),
        None => match super::default_folder()? {
            folder if folder.exists() => Ok(reader::logs_in(&folder)?),
            _ => Ok(Vec::new()),
        },
    }
}

pub struct Filter {
    pub tool: Option<Glob>,
    pub outcome: Option<Outcome>,
    pub approver: Option<String>,
    pub received: Range<i64>,
}

impl Filter {
    pub fn keeps(&self, call: &LoggedCall) -> bool {
        let has_voted = |name: &String| call.ballots.iter().any(|ballot| ballot.voter == *name);
        self.tool.as_ref().is_none_or(|glob| glob.matches(&call.tool))
            && self.outcome.is_none_or(|outcome| outcome == call.outcome)
            && self.approver.as_ref().is_none_or(has_voted)
            && self.received.contains(&call.received_at_unix_ms)
    }
}

/// The calls that pass `keep`, oldest first, and the fault of each chain that does not hold.
pub fn select(
    logs: &[PathBuf],
    keep: impl Fn(&LoggedCall) -> bool,
) -> (Vec<LoggedCall>, Vec<String>) {
    let (mut kept, mut faults) = (Vec::new(), Vec::new());
    for (calls, chain) in logs.iter().map(|path| calls_in(path)) {
        kept.extend(calls.into_iter().filter(&keep));
        faults.extend(chain.fault);
    }
    kept.sort_by_key(|call| call.received_at_unix_ms);
    (kept, faults)
}

/// All that a log says of one call.
#[derive(Debug, Serialize)]
pub struct LoggedCall {
    /// The random part of the log's id, and the call's number.
    pub id: String,
    pub log: String,
    pub gate: String,
    pub policy_digest: String,
    pub host: Option<String>,
    pub project: Option<String>,
    pub server: String,
    pub tool: String,
    pub context_id: Option<String>,
    pub arguments: Value,
    pub rule: String,
    pub effect: EffectKind,
    pub session_id: Option<String>,
    pub ballots: Vec<Ballot>,
    pub commitment_hash: Option<String>,
    /// The id of the permit that covered it, in place of a decision of its own.
    pub permit: Option<String>,
    /// The permit that its approvers gave with their approval.
    pub granted_permit: Option<Permit>,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub result: Option<Released>,
    pub received_at_unix_ms: i64,
    pub decided_at_unix_ms: Option<i64>,
    pub forwarded_at_unix_ms: Option<i64>,
    pub finished_at_unix_ms: Option<i64>,
    /// How many of its `forward` records stand.
    #[serde(skip)]
    rounds: u64,
}

pub fn calls_in(path: &Path) -> (Vec<LoggedCall>, Chain) {
    let mut calls = BTreeMap::new();
    let mut run = (String::new(), String::new(), String::new(), None);
    let chain = walk(path, |Record { entry, at_unix_ms: at, .. }, _, line| match entry {
        Entry::Start { log, gate, policy_digest, project, .. } => {
            run = (log, gate, policy_digest, project)
        }
        Entry::Reload { policy_digest } => run.2 = policy_digest,
        Entry::Call { call, server, tool, context_id, rule, effect, host, .. } => {
            let arguments = std::str::from_utf8(line)
                .ok()
                .and_then(|line| json::parse(json::get_in(line, &["arguments"])?).ok());
            let arguments = arguments.unwrap_or_default();
            let (log, gate, policy_digest, project) = run.clone();
            let forwarded = effect == EffectKind::Allow;
            let logged = LoggedCall {
                id: format!("{}:{call}", log.rsplit('-').next().unwrap_or_default()),
                log,
                gate,
                policy_digest,
                host: host.as_deref().map(str::to_owned),
                project,
                server,
                tool,
                context_id,
                arguments,
                rule,
                effect,
                session_id: None,
                ballots: Vec::new(),
                commitment_hash: None,
                permit: None,
                granted_permit: None,
                outcome: if forwarded { Outcome::Unknown } else { Outcome::Pending },
                reason: None,
                result: None,
                received_at_unix_ms: at,
                decided_at_unix_ms: None,
                forwarded_at_unix_ms: forwarded.then_some(at),
                finished_at_unix_ms: None,
                rounds: 0,
            };
            calls.insert(call, logged);
        }
        Entry::Held { call, .. }
        | Entry::Decision { call, .. }
        | Entry::Permitted { call, .. }
        | Entry::Forward { call }
        | Entry::Outcome { call, .. } => {
            if let Some(logged) = calls.get_mut(&call) {
                logged.apply(entry, at);
            }
        }
        Entry::End => {}
    });
    (calls.into_values().collect(), chain)
}

impl LoggedCall {
    /// `id` is its own, or the start of its session's.
    pub fn goes_by(&self, id: &str) -> bool {
        self.id == id || self.session_id.as_ref().is_some_and(|session| session.starts_with(id))
    }

    /// What is settled stays so, or a record after the last receipt could undo one before it.
    fn apply(&mut self, entry: Entry, at: i64) {
        let is_final = self.finished_at_unix_ms.is_some()
            && !matches!(self.outcome, Outcome::InputRequired | Outcome::TaskCreated);
        match entry {
            Entry::Held { .. } if self.session_id.is_some() => {}
            Entry::Decision { .. } | Entry::Permitted { .. }
                if self.decided_at_unix_ms.is_some() => {}
            Entry::Forward { .. } | Entry::Outcome { .. } if is_final => {}
            Entry::Held { session_id, .. } => self.session_id = Some(session_id),
            Entry::Permitted { permit, .. } => {
                (self.permit, self.decided_at_unix_ms) = (Some(permit), Some(at))
            }
            Entry::Decision { session_id, ballots, commitment_hash, permit, .. } => {
                self.granted_permit = permit;
                self.session_id = Some(session_id);
                self.ballots = ballots;
                self.commitment_hash = commitment_hash;
                self.decided_at_unix_ms = Some(at);
            }
            Entry::Forward { .. } => {
                (self.outcome, self.result, self.finished_at_unix_ms) =
                    (Outcome::Unknown, None, None);
                self.forwarded_at_unix_ms.get_or_insert(at);
                self.rounds += 1;
            }
            Entry::Outcome { outcome, reason, result, unsent, .. } => {
                if unsent && self.rounds > 0 {
                    self.rounds -= 1;
                    self.forwarded_at_unix_ms.take_if(|_| self.rounds == 0);
                }
                (self.outcome, self.reason, self.result) = (outcome, reason, result);
                self.finished_at_unix_ms = (outcome != Outcome::Pending).then_some(at);
            }
            Entry::Start { .. } | Entry::Reload { .. } | Entry::Call { .. } | Entry::End => {}
        }
    }
}
