//! What this machine knows of held calls: their gates' audit logs, and whether those gates live.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::held_call::HeldCall;
use crate::evidence::audit::parts::Part;
use crate::evidence::audit::query::LoggedCall;
use crate::evidence::audit::{self, Tail};
use crate::model::{CallNumber, Outcome};
use crate::os::env;
use crate::os::gates::{self, Presence};

const MAX_LOG_ID_BYTES: usize = 100;

/// Where a session says that its call is logged. It is the word of whoever opened the session.
pub struct Lead {
    session_id: String,
    context_id: String,
    log: String,
    /// A Commitment's anchor does not say.
    call: Option<CallNumber>,
}

pub struct Evidence {
    /// A gate whose log has its last record is gone too.
    pub gate: Presence,
    pub logged: Option<Trace>,
}

/// How far a call has come, by its log.
pub struct Trace {
    pub outcome: Outcome,
    pub is_forwarded: bool,
    pub is_finished: bool,
    pub caller_has_left: bool,
    pub permit: Option<String>,
}

/// By session id.
pub type Findings = HashMap<String, Evidence>;

/// It keeps its place in each log, so asking again reads only what is new.
#[derive(Default)]
pub struct Ledger {
    tails: HashMap<String, Tail>,
}

impl Lead {
    pub fn of(call: &HeldCall) -> Option<Self> {
        let (log, number) = match &call.source {
            Some(source) => (&source.gate_run, Some(source.call)),
            None => (call.anchored_in.as_ref()?, None),
        };
        // It becomes a file's name.
        let is_id = (1..=MAX_LOG_ID_BYTES).contains(&log.len())
            && log.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_id.then(|| Self {
            session_id: call.session_id.clone(),
            context_id: call.context_id.clone(),
            log: log.clone(),
            call: number,
        })
    }

    /// `None` unless the records name this session and its call.
    fn trace_in(&self, logged: &LoggedCall) -> Option<Trace> {
        logged.context_id.as_ref().filter(|context_id| **context_id == self.context_id)?;
        if logged.session_id.as_ref() == Some(&self.session_id) {
            return Some(Trace::of(logged));
        }
        logged.withdrawn_sessions.contains(&self.session_id).then_some(Trace::WITHDRAWN)
    }
}

impl Trace {
    /// Whatever became of the call belongs to its later session.
    const WITHDRAWN: Self = Self {
        outcome: Outcome::Cancelled,
        is_forwarded: false,
        is_finished: true,
        caller_has_left: false,
        permit: None,
    };

    fn of(logged: &LoggedCall) -> Self {
        Self {
            outcome: logged.outcome,
            is_forwarded: logged.forwarded_at_unix_ms.is_some(),
            is_finished: logged.finished_at_unix_ms.is_some(),
            caller_has_left: logged.caller_has_left,
            permit: logged.permit.clone(),
        }
    }
}

impl Ledger {
    /// It reads files, and so blocks.
    pub fn look_up(&mut self, leads: Vec<Lead>) -> Findings {
        let mut by_log: HashMap<String, Vec<Lead>> = HashMap::new();
        leads.into_iter().for_each(|lead| by_log.entry(lead.log.clone()).or_default().push(lead));
        self.tails.retain(|log, tail| by_log.contains_key(log) && tail.is_in_place());
        let (folders, mut findings) = (std::cell::LazyCell::new(log_folders), Findings::new());
        for (log, mut leads) in by_log {
            // Asked first, so that the log of a gate that is gone is read to its very end.
            let gate = gates::presence(&log);
            let mut tail = self.tails.remove(&log).or_else(|| {
                let first = folders.iter().find_map(|folder| Part::first_of(folder, &log));
                first.map(|part| Tail::new(part.path))
            });
            tail.iter_mut().for_each(|tail| follow(tail, &mut leads));
            let gate =
                if tail.as_ref().is_some_and(Tail::is_closed) { Presence::Gone } else { gate };
            for lead in leads {
                let logged = tail.as_ref().and_then(|tail| tail.call(lead.call?));
                let logged = logged.and_then(|logged| lead.trace_in(logged));
                findings.insert(lead.session_id, Evidence { gate, logged });
            }
            self.tails.extend(tail.map(|tail| (log, tail)));
        }
        findings
    }
}

fn follow(tail: &mut Tail, leads: &mut [Lead]) {
    let unnumbered = leads.iter().filter(|lead| lead.call.is_none());
    let numbers = tail.numbers_of(&unnumbered.map(|lead| lead.session_id.as_str()).collect());
    for lead in leads.iter_mut() {
        lead.call = lead.call.or_else(|| *numbers.get(&lead.session_id)?);
    }
    tail.follow(&leads.iter().filter_map(|lead| lead.call).collect::<BTreeSet<_>>());
}

/// Wherever this user's gates have kept logs.
pub fn log_folders() -> Vec<PathBuf> {
    let named = env::home().map(|home| gates::audit_folders(&home)).unwrap_or_default();
    let folders: BTreeSet<_> = audit::default_folder().into_iter().chain(named).collect();
    folders.into_iter().collect()
}
