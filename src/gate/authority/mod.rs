//! What all clients share: the policy, the numbers of calls, and the calls that are held.
//!
//! It knows callers and calls, and no request's id.

mod holds;
mod intake;
mod permits;
mod redeeming;
mod sessions;
mod shares;
mod tasks;

use std::collections::HashMap;
use std::sync::Arc;

pub use self::holds::{Approved, Decision, Hold};
use self::holds::{Holds, Stage};
pub use self::intake::{Answer, Asker};
pub use self::permits::Given;
use self::permits::{Objections, Permits};
use self::sessions::{Question, Unwritten};
use self::shares::Asks;
use self::tasks::TaskOwners;
use super::classify::Round;
use super::limits::Limits;
use super::refusal::Refusal;
use super::turn::{Effect, Turn, Wait};
use crate::evidence::audit::{Entry, Released};

use crate::model::{CallNumber, Caller, GateRun, Outcome};
use crate::policy::{Policy, Seen};
use crate::text;

const MAX_REASON_CHARS: usize = 2000;

pub struct Authority {
    pub policy: Arc<Policy>,
    pub limits: Limits,
    pub keeps_log: bool,
    run: GateRun,
    last_call: CallNumber,
    holds: Holds,
    permits: Permits,
    objections: Objections,
    asks: Asks,
    pub tasks: TaskOwners,
    sessions: HashMap<CallNumber, Question>,
    unwritten: HashMap<CallNumber, Unwritten>,
}

/// What may have changed since a call was approved.
pub struct Present<'a> {
    pub policy: &'a Policy,
    pub permits: &'a Permits,
    pub seen: &'a Seen,
    pub now: i64,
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
    pub fn new(policy: Arc<Policy>, limits: Limits, run: GateRun, keeps_log: bool) -> Self {
        let (last_call, holds, permits, objections, sessions, unwritten) = Default::default();
        Self {
            policy,
            limits,
            keeps_log,
            run,
            last_call,
            holds,
            permits,
            objections,
            asks: Asks::default(),
            tasks: TaskOwners::default(),
            sessions,
            unwritten,
        }
    }

    pub fn present<'a>(&'a self, seen: &'a Seen, now: i64) -> Present<'a> {
        Present { policy: &self.policy, permits: &self.permits, seen, now }
    }

    pub fn reload(&mut self, turn: &mut Turn, policy: Arc<Policy>) {
        if self.keeps_log {
            turn.ask(Effect::Record(
                Entry::Reload { policy_digest: policy.digest.clone() },
                Wait::Nobody,
            ));
        }
        self.policy = policy;
    }

    pub fn hold(&self, call: CallNumber) -> Option<&Hold> {
        self.holds.get(call)
    }

    /// To the card of a held call, if approvers have an address for it.
    pub fn link_to(&self, call: CallNumber) -> Option<String> {
        self.run.link_to(self.holds.get(call)?.session_id.as_ref()?)
    }

    /// Ends all that was kept for a caller who will not come back.
    pub fn dismiss(&mut self, turn: &mut Turn, caller: &Caller) {
        let why = "its caller's token was revoked";
        self.drop_parked(turn, |hold| hold.caller == *caller, |tool| Refusal::cancelled(tool, why));
        self.end_permits(turn, why, |live| live.caller == *caller);
        self.tasks.forget(caller);
    }

    pub fn held_count(&self) -> usize {
        self.holds.len()
    }

    pub fn claimant_of(&self, call: CallNumber) -> Option<&str> {
        self.permits.claimant_of(call)
    }

    pub fn on_answered(&mut self, call: CallNumber) {
        self.permits.on_ended(call);
    }

    /// Its request no longer waits, and its session goes on.
    pub fn leave(&mut self, turn: &mut Turn, call: CallNumber, round: Round) {
        if let Some((hold, _)) = self.holds.take(call) {
            self.leave_hold(turn, hold, round);
        }
    }

    fn leave_hold(&mut self, turn: &mut Turn, hold: Hold, round: Round) {
        let entry = Entry::Outcome {
            call: hold.number,
            outcome: Outcome::Pending,
            reason: None,
            result: None,
            unsent: false,
        };
        turn.effects.extend(self.keeps_log.then_some(Effect::Record(entry, Wait::Nobody)));
        self.holds.put(hold, Stage::Parked(round, None));
    }

    /// Keeps an approval for its caller's one request in that round, until the hold expires. A
    /// permit's grant is not kept, since the permit may be revoked meanwhile.
    pub fn park(&mut self, approved: Approved, round: Round) {
        if approved.permit().is_none() {
            self.holds.put(approved.hold, Stage::Parked(round, Some(Ok(approved.grant).into())));
        }
    }

    /// Ends a hold and its session. A grant that comes for it after this ends unused.
    pub fn withdraw(&mut self, turn: &mut Turn, call: CallNumber) -> Option<Hold> {
        turn.ask(Effect::Withdraw(call));
        self.holds.take(call).map(|(hold, _)| hold)
    }

    pub fn drop_parked(
        &mut self,
        turn: &mut Turn,
        is_affected: impl Fn(&Hold) -> bool,
        refusal: impl Fn(&str) -> Refusal,
    ) {
        let affected = self.holds.all_parked().filter(|hold| is_affected(hold));
        for call in affected.map(|hold| hold.number).collect::<Vec<_>>() {
            turn.ask(Effect::Withdraw(call));
            self.end_parked(turn, call, |hold| refusal(hold.call.tool()));
        }
    }

    pub fn next_wake(&self) -> Option<i64> {
        let permits = self.permits.0.iter().map(|live| live.next_wake());
        permits.chain(self.holds.next_lapse().map(|(at, _)| at)).min()
    }

    pub fn on_tick(&mut self, turn: &mut Turn) {
        let now = turn.now;
        self.end_permits(turn, "its time is up", |live| live.expires_at() <= now);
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
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        refusal: &Refusal,
        reply: Option<&str>,
        reached: Reached,
    ) {
        self.permits.on_ended(call);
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
