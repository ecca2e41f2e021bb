//! A covered call's way to its grant, and the start and end of permits.
//!
//! Whenever a permit cannot be used, the call is put before its approvers, as if there were none.

use super::holds::{Decision, Hold};
use super::permits::{Live, Pace};
use super::sessions::{Addressed, Unwritten};
use super::{Authority, Reached};
use crate::evidence::audit::Entry;
use crate::gate::refusal::Refusal;
use crate::gate::turn::{Effect, Turn};
use crate::model::CallNumber;
use crate::model::permit::MAX_USES;
use crate::observe::Event;

impl Authority {
    /// Also recalls the waiting calls that it covers.
    pub(super) fn begin_permit(&mut self, turn: &mut Turn, approved: CallNumber, mut live: Live) {
        turn.observe(Event::PermitGiven(live.given.issued.clone()));
        let mut waiting: Vec<_> = self.sessions.iter_mut().collect();
        waiting.sort_unstable_by_key(|(call, _)| **call);
        for (call, session) in waiting {
            let is_claimed = |hold| !self.objections.has(hold) && live.claim(hold, turn.now);
            let is_free = session.recalled_for.is_none() && !session.is_contested;
            if is_free && self.holds.get(*call).is_some_and(is_claimed) {
                session.recalled_for = Some(live.id().to_owned());
                turn.ask(Effect::Withdraw(*call));
            }
        }
        live.pace = match self.holds.is_attended(approved) {
            _ if live.queue.is_empty() => Pace::AsSent,
            true => Pace::behind(approved, turn.now),
            false => Pace::NextOfBacklog,
        };
        self.permits.0.push(live);
        self.end_outdated_permits(turn);
    }

    /// Whether a permit has taken the new call.
    pub(super) fn try_permits(&mut self, turn: &mut Turn, call: CallNumber) -> bool {
        let has_chance = |hold: &&Hold| !self.permits.0.is_empty() && !self.objections.has(hold);
        let Some(hold) = self.holds.get(call).filter(has_chance) else { return false };
        self.permits.0.iter_mut().any(|live| live.claim(hold, turn.now))
    }

    /// Its session has been cancelled for a permit's sake.
    pub(super) fn on_recalled(&mut self, turn: &mut Turn, call: CallNumber, permit: &str) {
        if let Some((mut hold, stage)) = self.holds.take(call) {
            hold.session_id = None;
            self.holds.put(hold, stage);
        }
        if !self.permits.find(permit).is_some_and(|live| live.queue.contains(&call)) {
            self.ask_approvers(turn, call);
        }
    }

    /// After every event, since many can make a permit's next call ready.
    pub fn redeem_next(&mut self, turn: &mut Turn) {
        let mut unattended = Vec::new();
        for live in &mut self.permits.0 {
            match live.pace {
                Pace::Behind(_, until) if turn.now < until => continue,
                _ if live.queue.is_empty() && live.redeeming.is_none() => live.pace = Pace::AsSent,
                Pace::Behind(..) => live.pace = Pace::NextOfBacklog,
                Pace::AsSent | Pace::NextOfBacklog => {}
            }
            while live.redeeming.is_none()
                && let Some(&number) =
                    live.queue.front().filter(|call| !self.sessions.contains_key(call))
            {
                live.queue.pop_front();
                let Some(hold) = self.holds.get(number) else { continue };
                let (permit, call) = (live.id().to_owned(), hold.call.clone());
                live.redeeming = self.holds.is_attended(number).then_some(number);
                match live.redeeming {
                    Some(_) => turn.ask(Effect::Redeem { permit, number, call }),
                    None => unattended.push((number, permit)),
                }
            }
        }
        unattended.into_iter().for_each(|(call, permit)| self.leave_unused(turn, call, &permit));
    }

    pub fn on_redeemed(
        &mut self,
        turn: &mut Turn,
        permit: &str,
        call: CallNumber,
        result: Decision,
    ) -> Addressed {
        let mut live = self.permits.find(permit);
        if let Some(live) = &mut live {
            (live.redeeming, live.uses) = (None, live.uses + usize::from(result.is_ok()));
            if live.is_spent() {
                announce_end(turn, live, &format!("its {MAX_USES} calls are used"));
            }
        }
        match (result, live) {
            (Ok(_), _) if !self.holds.is_attended(call) => {
                self.leave_unused(turn, call, permit);
                None
            }
            (Ok(grant), Some(live)) => {
                if live.pace != Pace::AsSent {
                    live.pace = Pace::behind(call, turn.now);
                }
                let (mut hold, stage) = self.holds.take(call)?;
                // A recalled call may have used up its own time in waiting.
                hold.expires_at = turn.now + hold.approval.ttl_ms as i64;
                turn.observe(Event::Permitted {
                    call: hold.call.clone(),
                    caller: hold.caller.agent().cloned(),
                    permit: permit.to_owned(),
                });
                self.holds.put(hold, stage);
                let entry = Entry::Permitted { call, permit: permit.to_owned() };
                self.conclude_once_written(turn, call, entry, Unwritten::Decision(grant, None))
            }
            (_, live) => {
                // Those behind it would each wait for the same failure.
                let behind = live.map(|live| std::mem::take(&mut live.queue)).unwrap_or_default();
                self.ask_approvers_of(turn, [call].into_iter().chain(behind));
                None
            }
        }
    }

    pub fn end_permits(&mut self, turn: &mut Turn, why: &str, is_over: impl Fn(&Live) -> bool) {
        for live in self.permits.0.extract_if(.., |live| is_over(live)).collect::<Vec<_>>() {
            if !live.is_spent() {
                announce_end(turn, &live, why);
            }
            self.ask_approvers_of(turn, live.queue);
        }
    }

    pub fn end_outdated_permits(&mut self, turn: &mut Turn) {
        let policy = self.policy.clone();
        let is_outdated = |live: &Live| policy.rules.iter().all(|rule| rule.text != live.rule);
        self.end_permits(turn, "its rule has changed", is_outdated);
    }

    /// One whose session is still being recalled is asked about once that is over.
    fn ask_approvers_of(&mut self, turn: &mut Turn, calls: impl IntoIterator<Item = CallNumber>) {
        for call in calls {
            if !self.sessions.contains_key(&call) {
                self.ask_approvers(turn, call);
            }
        }
    }

    /// A permit's grant is never kept: the caller's repeat is judged as a new call, by the permits of that moment.
    fn leave_unused(&mut self, turn: &mut Turn, call: CallNumber, permit: &str) {
        let Some((hold, _)) = self.holds.take(call) else { return };
        let why = format!(
            "its caller was not waiting when permit {permit} covered it. A repeat of it is judged as a new call"
        );
        self.record_end(
            turn,
            call,
            &Refusal::cancelled(hold.call.tool(), &why),
            None,
            Reached::AsLogged,
        );
    }
}

fn announce_end(turn: &mut Turn, live: &Live, why: &str) {
    turn.ask(Effect::EndPermit(live.id().to_owned()));
    turn.observe(Event::PermitEnded { permit: live.id().to_owned(), why: why.to_owned() });
}
