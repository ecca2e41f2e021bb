//! The calls in logs, each gathered from its records.

use std::collections::{BTreeMap, btree_map};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::reader::{self, Chain, Cursor, UnreadableFolder, walk};
use super::record::{Entry, Record, Released};
use crate::model::permit::Permit;
use crate::model::tally::Ballot;
use crate::model::{Agent, CallNumber, EffectKind, Outcome};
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
    /// An agent, or its owner.
    pub caller: Option<String>,
    pub received: Range<i64>,
}

impl Filter {
    pub fn keeps(&self, call: &LoggedCall) -> bool {
        let has_voted = |name: &String| call.ballots.iter().any(|ballot| ballot.voter == *name);
        let is_by = |name: &str| {
            call.caller
                .as_ref()
                .is_some_and(|it| *it.id == *name || it.owner.as_deref() == Some(name))
        };
        self.caller.as_deref().is_none_or(is_by)
            && self.tool.as_ref().is_none_or(|glob| glob.matches(&call.tool))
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
    for path in logs {
        let (calls, chain) = calls_in(path, &keep);
        kept.extend(calls);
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
    pub runtime: Option<String>,
    pub policy_digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<Agent>,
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
    /// It was told to try again later, or cancelled a call that is kept, and has not come back.
    #[serde(skip)]
    pub caller_has_left: bool,
    /// Those that were cancelled for a permit that then failed, so that it was held anew.
    #[serde(skip)]
    pub withdrawn_sessions: Vec<String>,
    #[serde(skip)]
    last_seq: u64,
}

/// A log may be far larger than memory, so a call that is final and not wanted is dropped at once.
pub fn calls_in(path: &Path, keep: impl Fn(&LoggedCall) -> bool) -> (Vec<LoggedCall>, Chain) {
    let mut gathering = Gathering::default();
    let chain = walk(path, |record, _, line| {
        let call = record.entry.call();
        gathering.take(record, Some(line));
        // A call that is cancelled at once has its outcome before its session.
        let is_over = |it: &LoggedCall| {
            it.is_final() && (it.effect != EffectKind::Approve || it.decided_at_unix_ms.is_some())
        };
        if let Some(btree_map::Entry::Occupied(logged)) =
            call.map(|call| gathering.calls.entry(call))
            && is_over(logged.get())
            && !keep(logged.get())
        {
            logged.remove();
        }
    });
    (gathering.calls.into_values().filter(keep).collect(), chain)
}

/// Shows `visit` each call of one file once its outcome is final, so that only the others are in memory.
pub fn each_call_in(part: &Path, mut visit: impl FnMut(LoggedCall)) {
    let mut gathering = Gathering::default();
    Cursor::in_one_part().finish(part, |record, _, line| {
        gathering.take_until_final(record, line).into_iter().for_each(&mut visit)
    });
    gathering.calls.into_values().for_each(visit);
}

/// What all of a log's calls share, until a reload.
#[derive(Clone, Default)]
struct Run {
    log: String,
    gate: String,
    runtime: Option<String>,
    policy_digest: String,
    project: Option<String>,
}

/// The calls of one log, as far as the records that it has been given go.
#[derive(Default)]
pub(super) struct Gathering {
    run: Run,
    pub calls: BTreeMap<CallNumber, LoggedCall>,
}

impl Gathering {
    /// Gives up the call, if this record is its last.
    pub fn take_until_final(&mut self, record: Record, line: &[u8]) -> Option<LoggedCall> {
        let call = record.entry.call();
        self.take(record, Some(line));
        match self.calls.entry(call?) {
            btree_map::Entry::Occupied(logged) if logged.get().is_final() => Some(logged.remove()),
            _ => None,
        }
    }

    /// Without its `line`, a call has no arguments. A record that it has had before changes nothing.
    pub fn take(&mut self, Record { entry, seq, at_unix_ms: at, .. }: Record, line: Option<&[u8]>) {
        if let Some(logged) = entry.call().and_then(|call| self.calls.get_mut(&call)) {
            if seq > logged.last_seq {
                logged.last_seq = seq;
                logged.apply(entry, at);
            }
            return;
        }
        match entry {
            Entry::Start { log, gate, policy_digest, project, runtime, .. } => {
                self.run = Run { log, gate, runtime, policy_digest, project }
            }
            Entry::Reload { policy_digest } => self.run.policy_digest = policy_digest,
            Entry::Call { call, server, tool, context_id, rule, effect, host, caller, .. } => {
                let arguments = line
                    .and_then(|line| std::str::from_utf8(line).ok())
                    .and_then(|line| json::parse(json::get_in(line, &["arguments"])?).ok());
                let arguments = arguments.unwrap_or_default();
                let Run { log, gate, runtime, policy_digest, project } = self.run.clone();
                let forwarded = effect == EffectKind::Allow;
                let logged = LoggedCall {
                    id: format!("{}:{call}", log.rsplit('-').next().unwrap_or_default()),
                    log,
                    gate,
                    runtime,
                    policy_digest,
                    caller,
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
                    caller_has_left: false,
                    withdrawn_sessions: Vec::new(),
                    last_seq: seq,
                };
                self.calls.insert(call, logged);
            }
            Entry::Held { .. }
            | Entry::Decision { .. }
            | Entry::Permitted { .. }
            | Entry::Forward { .. }
            | Entry::Outcome { .. }
            | Entry::End => {}
        }
    }
}

impl Entry {
    pub(super) fn call(&self) -> Option<CallNumber> {
        match self {
            Self::Call { call, .. }
            | Self::Held { call, .. }
            | Self::Decision { call, .. }
            | Self::Permitted { call, .. }
            | Self::Forward { call }
            | Self::Outcome { call, .. } => Some(*call),
            Self::Start { .. } | Self::Reload { .. } | Self::End => None,
        }
    }
}

impl LoggedCall {
    /// `id` is its own, or the start of its session's.
    pub fn goes_by(&self, id: &str) -> bool {
        self.id == id || self.session_id.as_ref().is_some_and(|session| session.starts_with(id))
    }

    /// Whether its outcome can no longer change.
    pub fn is_final(&self) -> bool {
        self.finished_at_unix_ms.is_some()
            && !matches!(self.outcome, Outcome::InputRequired | Outcome::TaskCreated)
    }

    /// What is settled stays so, or a record after the last receipt could undo one before it.
    fn apply(&mut self, entry: Entry, at: i64) {
        let is_final = self.is_final();
        match entry {
            // It may have left before a session opened, which that session's first record marks.
            Entry::Held { ref session_id, .. } if self.session_id.as_ref() != Some(session_id) => {}
            Entry::Held { .. } | Entry::Forward { .. } => self.caller_has_left = false,
            Entry::Outcome { outcome, .. } => self.caller_has_left = outcome == Outcome::Pending,
            _ => {}
        }
        match entry {
            Entry::Held { .. }
                if self.session_id.is_some() && (is_final || self.decided_at_unix_ms.is_some()) => {
            }
            Entry::Decision { .. } | Entry::Permitted { .. }
                if self.decided_at_unix_ms.is_some() => {}
            Entry::Forward { .. } | Entry::Outcome { .. } if is_final => {}
            Entry::Held { session_id, .. } => {
                self.withdrawn_sessions
                    .extend(self.session_id.take().filter(|id| *id != session_id));
                self.session_id = Some(session_id);
            }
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
