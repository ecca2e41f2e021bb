//! A tool call's way upstream: at once if it is allowed, and through `admit` if it is approved.

use std::io;

use super::state::{InFlight, Kind, Origin, Progress, Running, RunningCall, Step, Timer, Unrouted};
use super::{Connection, Shared};
use crate::evidence::audit::Synced;
use crate::gate::admit::{self, Judged, Recorded};
use crate::gate::authority::{Answer, Approved, Asker, Reached};
use crate::gate::catalog::Standing;
use crate::gate::classify::{CallRequest, Ungated};
use crate::gate::refusal::Refusal;
use crate::gate::turn::{Effect, StepId, Ticket, Wait};
use crate::gate::writer::Forwarded;
use crate::model::{CallNumber, Outcome, ServerId};
use crate::observe::Event;
use crate::transport::stdio::CaughtUp;
use crate::wire::jsonrpc::Id;

/// An approval that comes just before `hold_ms` still gets this long to be recorded.
const ADMISSION_GRACE_MS: i64 = 5000;

impl Connection {
    /// `has_waited` says that its server has been listed for this call.
    pub(super) fn on_call(
        &mut self,
        cx: &mut Shared,
        server: ServerId,
        request: CallRequest,
        has_waited: bool,
    ) {
        let tool = self.policy.server(server).own_name(&request.call.name);
        let barred = match self.catalog.standing(server, tool, request.call.line(), has_waited) {
            Standing::Clear => None,
            Standing::Barred(refusal) => Some(refusal),
            Standing::Checking => {
                return self.put_off(request.id.clone(), Unrouted::Unchecked(request, server));
            }
        };
        let asker = Asker {
            caller: &self.caller,
            seen: &self.seen,
            upstream: self.upstream(server),
            absence: (!self.catalog.is_up(server)).then(|| self.catalog.absence(server)),
            barred,
            host: self.host(),
            is_destructive: &|tool| self.catalog.is_destructive(server, tool),
        };
        match cx.authority.receive(&mut cx.turn, &asker, &request.call) {
            Answer::Refused(call, refusal) => {
                self.refuse(cx, call, (&request.id, request.style), &refusal, Reached::AsLogged)
            }
            Answer::Held(call, news) => {
                self.wait(cx, call, server, request);
                news.into_iter().for_each(|news| self.on_hold_news(cx, call, news));
            }
            Answer::Allowed { call, tool, label, frame, entry } => {
                match entry {
                    None => cx.writer.pass(self.upstream(server), frame),
                    Some(entry) => {
                        let step =
                            self.add_step(Step::Pass { id: request.id.clone(), server, frame });
                        cx.turn
                            .ask(Effect::Record(*entry, Wait::Written(Ticket::Connection(step))));
                    }
                }
                self.run(cx, server, request, Origin { call, tool, label, proof: None }, None);
            }
        }
    }

    /// An allowed call runs only if it is on record.
    pub(super) fn pass(
        &mut self,
        cx: &mut Shared,
        id: &Id,
        server: ServerId,
        frame: Ungated,
        written: io::Result<()>,
    ) {
        let Err(error) = written else { return cx.writer.pass(self.upstream(server), frame) };
        if let Some(Running { kind: Kind::Call(call), .. }) = self.take_running(id, Some(server)) {
            let RunningCall { origin: Origin { call, tool, .. }, style, .. } = call;
            let refusal = Refusal::not_recorded(&tool, error);
            self.refuse(cx, call, (id, style), &refusal, Reached::AsLogged);
            let (server, caller) =
                (self.policy.server(server).key.clone(), self.caller.agent().cloned());
            cx.turn.observe(Event::Refused { server, tool, caller, why: refusal.text });
        }
    }

    pub(super) fn admit(&mut self, cx: &mut Shared, call: CallNumber, approved: Approved) {
        if let Some(held) = self.held.get_mut(&call) {
            held.permitted = approved.permit().map(|_| approved.hold.call.clone());
        }
        let answer_by = self.held.get(&call).and_then(|held| held.give_up_at);
        let answer_by = answer_by.map_or(i64::MAX, |at| at.max(cx.turn.now + ADMISSION_GRACE_MS));
        let give_up_at = answer_by.min(approved.hold.expires_at + 1);
        match admit::judge(approved, cx.authority.present(&self.seen, cx.turn.now)) {
            Ok((judged, entry)) => {
                let step =
                    self.await_step(call, Step::Record(call, judged.into()), Some(give_up_at));
                cx.turn.ask(Effect::Record(entry, Wait::Synced { step, bytes: 0 }));
            }
            Err(refusal) => self.fail_check(cx, call, &refusal, Reached::AsLogged),
        }
    }

    pub(super) fn on_recorded(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        judged: Judged,
        sync: io::Result<Synced>,
    ) {
        match admit::record(judged, sync) {
            Ok(recorded) => self.catch_up(cx, call, recorded),
            Err(refusal) => self.stop(cx, call, &refusal, Reached::OnlyTheLog),
        }
    }

    pub(super) fn catch_up(&mut self, cx: &mut Shared, call: CallNumber, recorded: Recorded) {
        let step = self.await_step(call, Step::CatchUp(call, recorded.into()), None);
        cx.turn.ask(Effect::CatchUp(step));
    }

    pub(super) fn forward(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        recorded: Recorded,
        proof: CaughtUp,
    ) {
        let Some(recorded) = self.check_pin(cx, call, recorded, false) else { return };
        let cleared =
            match admit::clear(recorded, proof, cx.authority.present(&self.seen, cx.turn.now)) {
                Ok(cleared) => cleared,
                Err(refusal) => return self.fail_check(cx, call, &refusal, Reached::OnlyTheLog),
            };
        let Some(held) = self.take_held(call) else { return };
        let forwarded = cx.writer.forward(cleared, held.request.call.line());
        let floor = held.last_progress().map(Progress::Above);
        self.progress.extend(held.request.progress_token.clone().zip(floor));
        let Forwarded { spent, hold } = &forwarded;
        let origin = Origin {
            call,
            tool: hold.call.tool().to_owned(),
            label: hold.label.clone(),
            proof: Some(spent.proof().clone().into()),
        };
        self.run(cx, held.server, held.request, origin, Some(forwarded.into()));
    }

    /// A call that its permit no longer covers is judged anew, as if there had been none.
    fn fail_check(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        refusal: &Refusal,
        reached: Reached,
    ) {
        let permitted = self.held.get(&call).and_then(|held| held.permitted.clone());
        match permitted.filter(|_| refusal.outcome == Outcome::Cancelled) {
            Some(subject) => {
                self.receive_again(cx, call, &subject, "its permit no longer covered it", reached)
            }
            None => self.stop(cx, call, refusal, reached),
        }
    }

    /// Refuses a call that was approved.
    pub(super) fn stop(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        refusal: &Refusal,
        reached: Reached,
    ) {
        let session_id = refusal.session.as_ref().map(|session| session.session_id.clone());
        cx.turn.observe(Event::Stopped { session_id, why: refusal.text.clone() });
        self.refuse_held(cx, call, refusal, reached);
    }

    pub(super) fn await_step(
        &mut self,
        call: CallNumber,
        step: Step,
        give_up_at: Option<i64>,
    ) -> StepId {
        let step = self.add_step(step);
        if let Some(mut held) = self.take_held(call) {
            (held.admission, held.give_up_at) = (Some(step), give_up_at.or(held.give_up_at));
            self.put_held(call, held);
        }
        step
    }

    /// Notes that `request` has gone upstream.
    fn run(
        &mut self,
        cx: &Shared,
        server: ServerId,
        request: CallRequest,
        origin: Origin,
        approved: Option<Box<Forwarded>>,
    ) {
        let timeout_at =
            self.policy.server(server).timeout_ms.map(|ms| cx.turn.now.saturating_add_unsigned(ms));
        if let Some(at) = timeout_at {
            self.timers.insert((at, origin.call), Timer::Timeout(request.id.clone()));
        }

        let kind = Kind::Call(RunningCall {
            origin,
            style: request.style,
            timeout_at,
            progress_token: request.progress_token,

            approved,
        });
        self.requests.insert(request.id, InFlight::Running(Running { server: Some(server), kind }));
    }
}
