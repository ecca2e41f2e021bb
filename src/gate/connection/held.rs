//! A request while its call is held: its progress, and each way to stop waiting.

use serde_json::json;

use super::state::{Held, InFlight, Progress, Step, Timer};
use super::{Connection, Shared};
use crate::gate::authority::{Approved, Authority, Hold, News, Reached};
use crate::gate::classify::{CallRequest, Frame};
use crate::gate::refusal::{Refusal, where_to_decide};
use crate::gate::turn::Effect;
use crate::model::call::Call;
use crate::model::{CallNumber, ServerId};
use crate::policy::Version;
use crate::wire::json;
use crate::wire::jsonrpc::{self, Id};

const PROGRESS_EVERY_MS: i64 = 10_000;
/// If the session takes longer than this to open, progress does not wait for its id.
const FIRST_PROGRESS_MS: i64 = 1000;
/// Our values stay so small that the upstream's own nearly always pass unchanged.
pub const PROGRESS_STEP: f64 = 1.0 / 1_048_576.0;

impl Held {
    pub fn last_progress(&self) -> Option<f64> {
        self.progress_sent.checked_sub(1).map(|step| f64::from(step) * PROGRESS_STEP)
    }

    fn progress(&mut self, authority: &Authority, call: CallNumber, now: i64) -> Option<String> {
        let token = self.request.progress_token.as_ref()?;
        self.progress_sent += 1;
        self.next_progress_at = now + PROGRESS_EVERY_MS;
        // The authority has no hold during admission.
        let message = match (authority.hold(call), authority.claimant_of(call)) {
            (_, Some(permit)) => {
                format!("Covered by permit {permit}, and waiting for its turn or for the runtime")
            }
            (Some(Hold { session_id: Some(id), awaited, .. }), _) => {
                format!(
                    "Waiting for approval from {} in session {id}. Decide in {}",
                    awaited.join(", "),
                    where_to_decide(authority.link_to(call).as_deref())
                )
            }
            (Some(_), _) => "Waiting for the runtime to open an approval session".to_owned(),
            (None, _) => "Allowed to run, and waiting to be forwarded".to_owned(),
        };
        let params = json!({"progress": self.last_progress(), "message": message}).to_string();
        let params = json::set_in(&params, &["progressToken"], token.as_json());
        Some(jsonrpc::notification("notifications/progress", params))
    }
}

impl Connection {
    pub(super) fn wait(
        &mut self,
        cx: &Shared,
        call: CallNumber,
        server: ServerId,
        mut request: CallRequest,
    ) {
        request.call.forget_arguments();
        self.requests.insert(request.id.clone(), InFlight::Held(call));
        let held = Held {
            request,
            server,
            progress_sent: 0,
            next_progress_at: cx.turn.now + FIRST_PROGRESS_MS,
            give_up_at: self.policy.hold_ms.map(|ms| cx.turn.now + ms as i64),
            admission: None,
            permitted: None,
        };
        self.put_held(call, held.into());
    }

    pub fn on_hold_news(&mut self, cx: &mut Shared, call: CallNumber, news: News) {
        match news {
            News::Opened => self.send_progress(cx, call),
            News::Approved(approved) => {
                let Some(held) = self.take_held(call) else { return };
                let call = approved.hold.number;
                self.requests.insert(held.request.id.clone(), InFlight::Held(call));
                self.put_held(call, held);
                self.admit(cx, call, *approved)
            }
            News::Refused(refusal) => self.refuse_held(cx, call, &refusal, Reached::AsLogged),
        }
    }

    pub(super) fn on_held_timer(&mut self, cx: &mut Shared, call: CallNumber) {
        if self
            .held
            .get(&call)
            .is_some_and(|held| held.give_up_at.is_none_or(|at| at > cx.turn.now))
        {
            return self.send_progress(cx, call);
        }
        if let Some(approved) = self.take_approved(call) {
            if cx.turn.now >= approved.hold.expires_at {
                return self.stop(cx, call, &approved.stop(approved.lapse()), Reached::OnlyTheLog);
            }
            let Some(round) = self.held.get(&call).map(|held| held.request.call.round.clone())
            else {
                return;
            };
            self.refuse_held(cx, call, &approved.unattended(), Reached::OnlyTheLog);
            return cx.authority.park(approved, round);
        }
        let Some((held, hold)) = self.take_held(call).zip(cx.authority.hold(call)) else { return };
        let CallRequest { id, style, call: request, .. } = held.request;
        let reply =
            pending(&cx.authority, hold).reply(&id, style, self.policy.version == Version::V2);
        self.requests.remove(&id);
        self.send(cx, reply);
        cx.authority.leave(&mut cx.turn, call, request.round);
    }

    /// Nobody would hear this request's reply, though nobody has cancelled it. If it has not gone
    /// upstream it never does, and a held call waits for its caller to repeat it.
    pub fn on_unheard(&mut self, cx: &mut Shared, id: &Id) {
        if let Some(&InFlight::Held(call)) = self.requests.get(id) {
            self.requests.remove(id);
            self.give_up_held(cx, call, "its client's connection was lost", true);
        }
        self.take_unrouted(id);
    }

    pub(super) fn on_held_cancelled(&mut self, cx: &mut Shared, call: CallNumber, why: &str) {
        self.give_up_held(cx, call, why, self.policy.keep_on_cancel);
    }

    /// The request is gone, and gets no reply.
    fn give_up_held(&mut self, cx: &mut Shared, call: CallNumber, why: &str, is_kept: bool) {
        let approved = self.take_approved(call);
        let Some(held) = self.take_held(call) else { return };
        let (round, Shared { authority, turn, .. }) = (held.request.call.round, cx);
        match (approved, is_kept) {
            (None, true) => authority.leave(turn, call, round),
            (Some(approved), true) => {
                authority.record_end(turn, call, &approved.unattended(), None, Reached::OnlyTheLog);
                authority.park(approved, round);
            }
            (None, false) => {
                let Some(hold) = authority.withdraw(turn, call) else { return };
                let refusal = Refusal::cancelled(hold.call.tool(), why);
                authority.record_end(turn, call, &refusal, None, Reached::AsLogged);
            }
            (Some(approved), false) => {
                let refusal = Refusal::cancelled(approved.tool(), why);
                authority.record_end(turn, call, &refusal, None, Reached::OnlyTheLog);
            }
        }
    }

    /// Refuses every held request, or those for one server.
    pub(super) fn drop_held(
        &mut self,
        cx: &mut Shared,
        server: Option<ServerId>,
        refusal: impl Fn(&str) -> Refusal,
    ) {
        let affected =
            self.held.iter().filter(|(_, held)| server.is_none_or(|gone| gone == held.server));
        self.refuse_all(cx, affected.map(|(call, _)| *call).collect(), refusal);
    }

    pub(super) fn refuse_all(
        &mut self,
        cx: &mut Shared,
        calls: Vec<CallNumber>,
        refusal: impl Fn(&str) -> Refusal,
    ) {
        for call in calls {
            if let Some(approved) = self.take_approved(call) {
                self.stop(cx, call, &approved.stop(refusal(approved.tool())), Reached::OnlyTheLog);
            } else if let Some(hold) = cx.authority.withdraw(&mut cx.turn, call) {
                self.refuse_held(cx, call, &refusal(hold.call.tool()), Reached::AsLogged);
            }
        }
    }

    /// Ends `call`, and gives its request, which goes on waiting, to a new call.
    pub(super) fn receive_again(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        subject: &Call,
        why: &str,
        reached: Reached,
    ) {
        let whole = self.held.get(&call).and_then(|held| {
            let line = json::set_in(
                held.request.call.line(),
                &["params", "arguments"],
                subject.arguments(),
            );
            Frame::parse(line.into_bytes(), self.limits.max_nesting).ok()
        });
        let Some(Frame::Call(request)) = whole else {
            return self.refuse_held(cx, call, &Refusal::cancelled(subject.tool(), why), reached);
        };
        let Some(before) = self.take_held(call) else { return };
        cx.authority.record_end(&mut cx.turn, call, &Refusal::judged_again(why), None, reached);
        self.requests.remove(&request.id);
        self.on_call(cx, before.server, request, false);

        // To the client it is one request, whose progress rises and whose time has been running.
        match self.requests.get(&before.request.id) {
            Some(&InFlight::Held(call)) => {
                let Some(mut held) = self.take_held(call) else { return };
                held.progress_sent += before.progress_sent;
                held.give_up_at = before.give_up_at.into_iter().chain(held.give_up_at).min();
                self.put_held(call, held);
            }
            Some(_) => {
                let floor = before.last_progress().map(Progress::Above);
                self.progress.extend(before.request.progress_token.zip(floor));
            }
            None => {}
        }
    }

    pub(super) fn refuse_held(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        refusal: &Refusal,
        reached: Reached,
    ) {
        let Some(held) = self.take_held(call) else { return };
        self.requests.remove(&held.request.id);
        self.refuse(cx, call, (&held.request.id, held.request.style), refusal, reached);
    }

    fn send_progress(&mut self, cx: &mut Shared, call: CallNumber) {
        let Some(mut held) = self.take_held(call) else { return };
        let line = held.progress(&cx.authority, call, cx.turn.now);
        cx.turn.effects.extend(line.map(|line| Effect::Progress(self.id, line)));
        self.put_held(call, held);
    }

    /// Takes the call out of admission, if it is there. The driver's answer then finds no step.
    fn take_approved(&mut self, call: CallNumber) -> Option<Approved> {
        match self.steps.remove(&self.held.get_mut(&call)?.admission.take()?)? {
            Step::Record(_, judged) => Some(judged.abandon()),
            Step::CatchUp(_, recorded) | Step::Check(_, recorded) => Some(recorded.abandon()),
            Step::Pass { .. } | Step::Release(_) => None,
        }
    }

    /// With [`Self::take_held`], this keeps the timers in step with the held requests.
    pub(super) fn put_held(&mut self, call: CallNumber, held: Box<Held>) {
        self.timers.extend(held.wake_at().map(|at| ((at, call), Timer::Held)));
        self.held.insert(call, held);
    }

    pub(super) fn take_held(&mut self, call: CallNumber) -> Option<Box<Held>> {
        let held = self.held.remove(&call)?;
        held.wake_at().map(|at| self.timers.remove(&(at, call)));
        Some(held)
    }
}

fn pending(authority: &Authority, hold: &Hold) -> Refusal {
    let (tool, link) = (hold.call.tool(), authority.link_to(hold.number));
    match (authority.claimant_of(hold.number), hold.session_id.as_deref()) {
        (Some(permit), _) => Refusal::unconfirmed(tool, permit),
        (None, Some(id)) => {
            Refusal::pending(tool, Some(id), link.as_deref()).in_session(id, &[], None)
        }
        (None, None) => Refusal::pending(tool, None, None),
    }
}
