//! Calls that wait: for approvers, or for their caller to come back.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::{CallNumber, Decision, Effect, InFlight, Relay, Timer};
use crate::audit::{Entry, Outcome};
use crate::call::Call;
use crate::gate::Refusal;
use crate::gate::classify::{CallRequest, Round};
use crate::policy::{Decider, Version};
use crate::session::Grant;
use crate::tally::{Approval, Tally};
use crate::{json, jsonrpc};

const PROGRESS_EVERY_MS: i64 = 10_000;
/// If the session takes longer than this to open, progress does not wait for its id.
const FIRST_PROGRESS_MS: i64 = 1000;
/// Our values stay so small that the upstream's own nearly always pass unchanged.
pub const PROGRESS_STEP: f64 = 1.0 / 1_048_576.0;

pub struct Hold {
    pub server: usize,
    pub call: Arc<Call>,
    pub decider: Decider,
    pub approval: Arc<Approval>,
    /// The call never runs after this.
    pub expires_at: i64,
    session_id: Option<String>,
    awaited: Vec<String>,
    has_run: bool,
    /// Of the request that began it.
    bytes: usize,
}

/// A request that is waiting on a hold.
pub struct Caller {
    pub request: CallRequest,
    progress_sent: u32,
    next_progress_at: i64,
    give_up_at: Option<i64>,
}

enum Stage {
    Attended(Box<Caller>),
    /// An identical call in this round may take it up, and gets the decision if there is one.
    Unattended(Round, Option<Box<Decision>>),
}

struct Slot {
    hold: Hold,
    stage: Stage,
    wake_at: Option<i64>,
}

#[derive(Default)]
pub struct Holds {
    slots: HashMap<CallNumber, Slot>,
    bytes: usize,
    unattended: HashMap<(String, Round), Vec<CallNumber>>,
}

impl Hold {
    pub fn new(
        server: usize,
        call: Arc<Call>,
        decider: Decider,
        approval: Arc<Approval>,
        bytes: usize,
        now: i64,
    ) -> Self {
        let (expires_at, awaited) = (now + approval.ttl_ms as i64, approval.approvers.clone());
        Self {
            server,
            call,
            decider,
            approval,
            expires_at,
            session_id: None,
            awaited,
            has_run: false,
            bytes,
        }
    }
}

impl Caller {
    pub fn new(mut request: CallRequest) -> Self {
        request.forget_arguments();
        Self { request, progress_sent: 0, next_progress_at: 0, give_up_at: None }
    }

    pub fn last_progress(&self) -> Option<f64> {
        self.progress_sent.checked_sub(1).map(|step| f64::from(step) * PROGRESS_STEP)
    }

    fn progress(&mut self, hold: &Hold, now: i64) -> Option<String> {
        let token = self.request.progress_token.as_ref()?;
        self.progress_sent += 1;
        self.next_progress_at = now + PROGRESS_EVERY_MS;
        let message = match &hold.session_id {
            Some(id) => {
                format!("Waiting for approval from {} in session {id}", hold.awaited.join(", "))
            }
            None => "Waiting for the runtime to open an approval session".to_owned(),
        };
        let params = json!({"progress": self.last_progress(), "message": message}).to_string();
        let params = json::set_in(&params, &["progressToken"], token.as_json());
        Some(jsonrpc::notification("notifications/progress", params))
    }
}

impl Holds {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The hold that an identical call has left behind.
    pub fn unattended(
        &self,
        call: &Call,
        round: &Round,
        approval: &Arc<Approval>,
        now: i64,
    ) -> Option<CallNumber> {
        let numbers = self.unattended.get(&(call.context_id().to_owned(), round.clone()))?;
        let fits = |hold: &Hold| hold.approval == *approval && now < hold.expires_at;
        numbers
            .iter()
            .copied()
            .find(|number| self.slots.get(number).is_some_and(|slot| fits(&slot.hold)))
    }

    pub fn set_awaited(&mut self, call: CallNumber, awaited: Vec<String>) {
        if let Some(slot) = self.slots.get_mut(&call) {
            slot.hold.awaited = awaited;
        }
    }
}

impl Relay {
    pub(super) fn hold(&mut self, call: CallNumber, hold: Hold, caller: Caller) {
        self.out
            .effects
            .push(Effect::Seek(call, Tally::new(hold.call.clone(), hold.approval.clone())));
        self.wait(call, hold, caller);
    }

    /// Gives an unattended hold its new caller.
    pub(super) fn attend(&mut self, call: CallNumber, caller: Caller) {
        match self.take_hold(call) {
            Some((hold, Stage::Unattended(_, Some(decision)))) => {
                self.conclude(call, hold, caller, *decision)
            }
            Some((hold, _)) => self.wait(call, hold, caller),
            None => {}
        }
    }

    /// Keeps an approval for the one request that answers the upstream's `input_required`.
    pub(super) fn expect_next_round(
        &mut self,
        call: CallNumber,
        mut hold: Hold,
        round: Round,
        grant: Grant,
    ) {
        hold.expires_at = self.now + hold.approval.ttl_ms as i64;
        hold.has_run = true;
        self.put_hold(call, hold, Stage::Unattended(round, Some(Ok(grant).into())));
    }

    fn wait(&mut self, call: CallNumber, hold: Hold, mut caller: Caller) {
        caller.give_up_at = self.policy.hold_ms.map(|ms| self.now + ms as i64);
        caller.next_progress_at = self.now + FIRST_PROGRESS_MS;
        if hold.session_id.is_some() {
            self.out.client.extend(caller.progress(&hold, self.now));
        }
        self.requests.insert(caller.request.id.clone(), InFlight::Held(call));
        self.put_hold(call, hold, Stage::Attended(caller.into()));
    }

    pub(super) fn on_opened(&mut self, call: CallNumber, session_id: String, expires_at: i64) {
        self.record_if_possible(&Entry::Held { call, session_id: session_id.clone() });
        let Some((mut hold, mut stage)) = self.take_hold(call) else { return };
        (hold.session_id, hold.expires_at) = (Some(session_id), expires_at);
        if let Stage::Attended(caller) = &mut stage {
            self.out.client.extend(caller.progress(&hold, self.now));
        }
        self.put_hold(call, hold, stage);
    }

    pub(super) fn on_decided(&mut self, call: CallNumber, decision: Decision) {
        let decision = self.record_decision(call, decision);
        // A grant for a call that was cancelled meanwhile ends here, unused.
        match self.take_hold(call) {
            Some((hold, Stage::Attended(caller))) => self.conclude(call, hold, *caller, decision),
            Some((hold, Stage::Unattended(round, _))) => match decision {
                // Only a "no" is worth keeping for the caller. After anything else it may ask anew.
                Err(refusal) if !matches!(refusal.outcome, Outcome::Rejected | Outcome::Denied) => {
                    self.refuse(call, None, &refusal);
                }
                decision => {
                    if let Err(refusal) = &decision {
                        self.refuse(call, None, refusal);
                    }
                    self.put_hold(call, hold, Stage::Unattended(round, Some(decision.into())));
                }
            },
            None => {}
        }
    }

    fn record_decision(&mut self, call: CallNumber, decision: Decision) -> Decision {
        let (session_id, ballots, commitment_hash) = match &decision {
            _ if self.audit.is_none() => return decision,
            Ok(grant) => (
                &grant.proof().session_id,
                &grant.proof().ballots,
                Some(grant.commitment_hash().to_owned()),
            ),
            Err(Refusal { session: Some(s), .. }) => {
                (&s.session_id, &s.ballots, s.commitment_hash.clone())
            }
            Err(_) => return decision,
        };
        let (session_id, ballots) = (session_id.clone(), ballots.clone());
        let recorded = self.record(&Entry::Decision {
            call,
            session_id,
            approved: decision.is_ok(),
            ballots,
            commitment_hash,
        });
        match (decision, recorded) {
            (Ok(grant), Err(error)) => Err(Refusal::not_recorded(grant.call().tool(), error)),
            (decision, _) => decision,
        }
    }

    pub(super) fn on_hold_cancelled(&mut self, call: CallNumber) {
        let Some((hold, Stage::Attended(caller))) = self.take_hold(call) else { return };
        if self.policy.keep_on_cancel {
            return self.put_hold(call, hold, Stage::Unattended(caller.request.round, None));
        }
        self.out.effects.push(Effect::Withdraw(call));
        self.refuse(call, None, &Refusal::cancelled(hold.call.tool(), "the client cancelled it"));
    }

    pub(super) fn on_hold_timer(&mut self, call: CallNumber, client_is_behind: bool) {
        match self.take_hold(call) {
            Some((hold, Stage::Attended(caller)))
                if caller.give_up_at.is_some_and(|at| at <= self.now) =>
            {
                let request = caller.request;
                let mut pending = Refusal::pending(hold.call.tool(), hold.session_id.as_deref());
                if let Some(session_id) = &hold.session_id {
                    pending = pending.in_session(session_id, &[], None);
                }
                self.requests.remove(&request.id);
                self.out.client.push(pending.reply(
                    &request.id,
                    request.style,
                    self.policy.version == Version::V2,
                ));
                self.put_hold(call, hold, Stage::Unattended(request.round, None));
            }
            Some((hold, Stage::Attended(mut caller))) => {
                self.out
                    .client
                    .extend(caller.progress(&hold, self.now).filter(|_| !client_is_behind));
                self.put_hold(call, hold, Stage::Attended(caller));
            }
            Some((hold, Stage::Unattended(_, Some(decision)))) => {
                if let Ok(grant) = *decision {
                    let lapsed =
                        Refusal::approval_lapsed(hold.call.tool(), &grant.proof().session_id);
                    self.end_unclaimed(call, &hold, &lapsed);
                }
            }
            Some((hold, stage)) => self.put_hold(call, hold, stage),
            None => {}
        }
    }

    /// Ends every hold, or those on one server.
    pub(super) fn drop_holds(&mut self, server: Option<usize>, refusal: impl Fn(&str) -> Refusal) {
        let affected = self
            .holds
            .slots
            .iter()
            .filter(|(_, slot)| server.is_none_or(|s| s == slot.hold.server));
        let mut calls: Vec<_> = affected.map(|(call, _)| *call).collect();
        calls.sort_unstable();
        for call in calls {
            let Some((hold, stage)) = self.take_hold(call) else { continue };
            let refusal = refusal(hold.call.tool());
            self.out.effects.push(Effect::Withdraw(call));
            match stage {
                Stage::Attended(caller) => self.conclude(call, hold, *caller, Err(refusal)),
                Stage::Unattended(_, Some(decision)) if decision.is_err() => {}
                Stage::Unattended(..) => self.end_unclaimed(call, &hold, &refusal),
            }
        }
    }

    /// A call that has had a round trip did reach the upstream, and keeps its `input_required`.
    fn end_unclaimed(&mut self, call: CallNumber, hold: &Hold, refusal: &Refusal) {
        if !hold.has_run {
            self.refuse(call, None, refusal);
        }
    }

    /// With [`Self::take_hold`], this keeps the index and the timers in step with the holds.
    fn put_hold(&mut self, call: CallNumber, hold: Hold, stage: Stage) {
        let wake_at = match &stage {
            Stage::Attended(caller) => {
                let progress_at =
                    caller.request.progress_token.as_ref().map(|_| caller.next_progress_at);
                progress_at.into_iter().chain(caller.give_up_at).min()
            }
            Stage::Unattended(round, decision) => {
                let key = (hold.call.context_id().to_owned(), round.clone());
                self.holds.unattended.entry(key).or_default().push(call);
                decision.is_some().then_some(hold.expires_at)
            }
        };
        if let Some(at) = wake_at {
            self.timers.insert((at, call), Timer::Hold);
        }
        self.holds.bytes += hold.bytes;
        self.holds.slots.insert(call, Slot { hold, stage, wake_at });
    }

    fn take_hold(&mut self, call: CallNumber) -> Option<(Hold, Stage)> {
        let Slot { hold, stage, wake_at } = self.holds.slots.remove(&call)?;
        self.holds.bytes -= hold.bytes;
        if let Some(at) = wake_at {
            self.timers.remove(&(at, call));
        }
        if let Stage::Unattended(round, _) = &stage {
            let key = (hold.call.context_id().to_owned(), round.clone());
            let mut others = self.holds.unattended.remove(&key).unwrap_or_default();
            others.retain(|other| *other != call);
            if !others.is_empty() {
                self.holds.unattended.insert(key, others);
            }
        }
        Some((hold, stage))
    }
}
