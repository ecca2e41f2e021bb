//! What all clients share: the policy, the numbers of calls, and the calls that are held.
//!
//! It knows callers and calls, and no request's id.

mod holds;
mod intake;
mod sessions;

use std::collections::HashMap;
use std::sync::Arc;

pub use self::holds::{Approved, Decision, Hold};
use self::holds::{Holds, Stage};
pub use self::intake::{Answer, Asker};
use self::sessions::Unwritten;
use super::classify::Round;
use super::limits::Limits;
use super::refusal::Refusal;
use super::turn::{Effect, Turn, Wait};
use crate::evidence::audit::{Entry, Released};

use crate::model::call::Call;
use crate::model::tally::Approval;
use crate::model::{CallNumber, Upstream};
use crate::policy::Policy;
use crate::text;

const MAX_REASON_CHARS: usize = 2000;

pub struct Authority {
    pub policy: Arc<Policy>,
    pub limits: Limits,
    pub keeps_log: bool,
    last_call: CallNumber,
    holds: Holds,
    /// What each session is about, until it is decided. It may outlast its hold.
    sessions: HashMap<CallNumber, (Arc<Call>, Arc<Approval>)>,
    unwritten: HashMap<CallNumber, Unwritten>,
}

/// For the request that waits on a hold. After any but `Opened`, the authority no longer has it.
pub enum News {
    Opened,
    /// For a retry, this may be the approval of an identical hold.
    Approved(Box<Approved>),
    Refused(Refusal),
}

/// How far a call that ends without a result had come.
#[derive(Clone, Copy, PartialEq)]
pub enum Reached {
    /// Its log has no `forward` record, or one that is true.
    AsLogged,
    /// It was stopped between its `forward` record and the forward.
    OnlyTheLog,
}

impl Authority {
    pub fn new(policy: Arc<Policy>, limits: Limits, keeps_log: bool) -> Self {
        let (last_call, holds, sessions, unwritten) = Default::default();
        Self { policy, limits, keeps_log, last_call, holds, sessions, unwritten }
    }

    pub fn hold(&self, call: CallNumber) -> Option<&Hold> {
        self.holds.get(call)
    }

    /// Its request no longer waits, and its session goes on.
    pub fn leave(&mut self, call: CallNumber, round: Round) {
        if let Some((hold, _)) = self.holds.take(call) {
            self.holds.put(hold, Stage::Parked(round, None));
        }
    }

    /// Keeps an approval for its caller's one request in that round, until the hold expires.
    pub fn park(&mut self, Approved { grant, hold }: Approved, round: Round) {
        self.holds.put(hold, Stage::Parked(round, Some(Ok(grant).into())));
    }

    /// Ends a hold and its session. A grant that comes for it after this ends unused.
    pub fn withdraw(&mut self, turn: &mut Turn, call: CallNumber) -> Option<Hold> {
        turn.ask(Effect::Withdraw(call));
        self.holds.take(call).map(|(hold, _)| hold)
    }

    /// Ends every parked hold, or those for one upstream.
    pub fn drop_parked(
        &mut self,
        turn: &mut Turn,
        upstream: Option<Upstream>,
        refusal: impl Fn(&str) -> Refusal,
    ) {
        let affected = self
            .holds
            .all_parked()
            .filter(|hold| upstream.is_none_or(|gone| gone == hold.upstream));
        for call in affected.map(|hold| hold.number).collect::<Vec<_>>() {
            turn.ask(Effect::Withdraw(call));
            self.end_parked(turn, call, |hold| refusal(hold.call.tool()));
        }
    }

    pub fn next_wake(&self) -> Option<i64> {
        self.holds.next_lapse().map(|(at, _)| at)
    }

    pub fn on_tick(&mut self, turn: &mut Turn) {
        while let Some((_, call)) = self.holds.next_lapse().filter(|(at, _)| *at <= turn.now) {
            self.end_parked(turn, call, |hold| {
                Refusal::approval_lapsed(
                    hold.call.tool(),
                    hold.session_id.as_deref().unwrap_or_default(),
                )
            });
        }
    }

    fn end_parked(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        refusal: impl Fn(&Hold) -> Refusal,
    ) {
        match self.holds.take(call) {
            // A "no" is on record already, and so is the `input_required` of a call that has run.
            Some((_, Stage::Parked(_, Some(decision)))) if decision.is_err() => {}
            Some((hold, _)) if !hold.has_run() => {
                self.record_end(turn, call, &refusal(&hold), None, Reached::AsLogged)
            }
            _ => {}
        }
    }

    /// Records that a call ended in `refusal`, and the `reply` that says so. Nothing is released by
    /// a refusal, so nothing waits for this.
    pub fn record_end(
        &self,
        turn: &mut Turn,
        call: CallNumber,
        refusal: &Refusal,
        reply: Option<&str>,
        reached: Reached,
    ) {
        if self.keeps_log {
            let entry = Entry::Outcome {
                call,
                outcome: refusal.outcome,
                reason: Some(text::shorten(&refusal.text, MAX_REASON_CHARS).into_owned()),
                result: reply.and_then(|reply| Released::of(reply, None)),
                unsent: reached == Reached::OnlyTheLog,
            };
            turn.ask(Effect::Record(entry, Wait::Nobody));
        }
    }

    #[cfg(test)]
    pub fn is_at_rest(&self) -> bool {
        (self.holds.len(), self.holds.bytes(), self.sessions.len(), self.unwritten.len())
            == (0, 0, 0, 0)
    }
}
