//! The live permits, and which calls each covers.

use std::collections::VecDeque;
use std::sync::Arc;

use hashlink::LruCache;

use super::holds::{Approved, Hold};
use crate::gate::limits::REMEMBERED;
use crate::model::call::Call;
use crate::model::permit::{Issued, MAX_USES};
use crate::model::{CallNumber, Caller};
use crate::policy::{Folder, RuleText};

/// One call that never answers must not hold up a backlog for good.
const ANSWER_PATIENCE_MS: i64 = 10_000;

/// A permit that is in a Commitment, and whose own session is open.
#[derive(Debug)]
pub struct Given {
    pub issued: Arc<Issued>,
    pub folders: Vec<Folder>,
}

pub struct Live {
    pub given: Given,
    pub caller: Caller,
    pub rule: RuleText,
    /// Those that the runtime has accepted.
    pub uses: usize,
    /// Its calls are redeemed one at a time, so that they run in the order sent.
    pub queue: VecDeque<CallNumber>,
    pub redeeming: Option<CallNumber>,
    pub pace: Pace,
}

/// Calls that have waited would all start together, though their caller sent them apart, and a
/// server that takes two edits of one file at once may lose one. So a backlog goes one by one.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    AsSent,
    NextOfBacklog,
    /// Until that call ends, or that time.
    Behind(CallNumber, i64),
}

impl Pace {
    pub fn behind(call: CallNumber, now: i64) -> Self {
        Self::Behind(call, now + ANSWER_PATIENCE_MS)
    }
}

impl Live {
    pub fn new(given: Given, caller: Caller, rule: RuleText) -> Self {
        Self {
            given,
            caller,
            rule,
            uses: 0,
            queue: VecDeque::new(),
            redeeming: None,
            pace: Pace::AsSent,
        }
    }

    pub fn id(&self) -> &str {
        &self.given.issued.permit.id
    }

    pub fn expires_at(&self) -> i64 {
        self.given.issued.permit.expires_at_unix_ms
    }

    pub fn next_wake(&self) -> i64 {
        match self.pace {
            Pace::Behind(_, until) => until.min(self.expires_at()),
            Pace::AsSent | Pace::NextOfBacklog => self.expires_at(),
        }
    }

    /// It takes no more calls, and stays only so that its last can be admitted.
    pub fn is_spent(&self) -> bool {
        self.uses >= MAX_USES
    }

    /// Queues the call, if this covers it.
    pub fn claim(&mut self, hold: &Hold, now: i64) -> bool {
        let promised = self.uses + self.queue.len() + self.redeeming.iter().len();
        let is_claimed = promised < MAX_USES && self.covers(hold, &hold.rule, now);
        self.queue.extend(is_claimed.then_some(hold.number));
        is_claimed
    }

    fn covers(&self, Hold { caller, call, .. }: &Hold, rule: &RuleText, now: i64) -> bool {
        let Given { issued, folders } = &self.given;
        now < self.expires_at()
            && (caller, rule) == (&self.caller, &self.rule)
            && (call.server(), call.tool())
                == (issued.permit.server.as_str(), issued.permit.tool.as_str())
            && folders.iter().all(|folder| folder.holds(call.arguments()))
    }
}

/// The oldest first. A person gave each, so they are few.
#[derive(Default)]
pub struct Permits(pub(super) Vec<Live>);

/// The calls that someone has voted against, and that have not been approved since. No permit
/// covers one, however it comes again.
pub struct Objections(LruCache<(Caller, String), ()>);

impl Default for Objections {
    fn default() -> Self {
        Self(LruCache::new(REMEMBERED))
    }
}

impl Objections {
    pub fn set(&mut self, caller: &Caller, call: &Call, stands: bool) {
        let key = (caller.clone(), call.context_id().to_owned());
        let _ = if stands { self.0.insert(key, ()) } else { self.0.remove(&key) };
    }

    pub fn has(&self, hold: &Hold) -> bool {
        self.0.peek(&(hold.caller.clone(), hold.call.context_id().to_owned())).is_some()
    }
}

impl Permits {
    /// The permit whose use by `call` is yet to be confirmed.
    pub fn claimant_of(&self, call: CallNumber) -> Option<&str> {
        let has_it =
            |live: &&Live| live.redeeming == Some(call) || live.queue.binary_search(&call).is_ok();
        self.0.iter().find(has_it).map(Live::id)
    }

    /// Whether the permit that `call` relies on, if any, covers it now that `rule` decides it.
    pub fn uphold(&self, call: &Approved, rule: &RuleText, now: i64) -> bool {
        let covers =
            |id| self.0.iter().any(|live| live.id() == id && live.covers(&call.hold, rule, now));
        call.permit().is_none_or(covers)
    }

    /// Whether a call is likely to need no approver.
    pub fn has_one_for(&self, caller: &Caller, rule: &RuleText) -> bool {
        self.0.iter().any(|live| (&live.caller, &live.rule) == (caller, rule) && !live.is_spent())
    }

    pub fn on_ended(&mut self, ended: CallNumber) {
        let waits_for_it =
            |live: &&mut Live| matches!(live.pace, Pace::Behind(call, _) if call == ended);
        self.0.iter_mut().filter(waits_for_it).for_each(|live| live.pace = Pace::NextOfBacklog);
    }

    pub fn find(&mut self, id: &str) -> Option<&mut Live> {
        self.0.iter_mut().find(|live| live.id() == id)
    }
}
