//! Taking another policy: held calls are judged again, and the client hears of changed lists.

use super::state::{InFlight, Progress};
use super::{Connection, Shared};
use crate::gate::authority::{Hold, Reached};
use crate::gate::classify::{self, Frame};
use crate::gate::refusal::Refusal;
use crate::model::CallNumber;
use crate::wire::json;

const WHY: &str = "the policy was reloaded, and another rule now decides it";

impl Connection {
    /// A call that is being admitted needs nothing: it is judged again before it is forwarded.
    pub fn on_reload(&mut self, cx: &mut Shared) {
        self.policy = cx.authority.policy.clone();
        self.catalog.on_reload(self.policy.clone(), |id| self.requests.contains_key(id));
        let is_outdated = |hold: &Hold| {
            let (rule, verdict) = classify::decide_again(&hold.call, &self.policy, &self.seen);
            verdict.is_err() || self.policy.text(rule) != hold.rule
        };
        let is_ours = |hold: &Hold| hold.upstream.connection == self.id && is_outdated(hold);
        cx.authority.drop_parked(&mut cx.turn, is_ours, |tool| Refusal::cancelled(tool, WHY));
        let calls =
            self.held.keys().filter(|call| cx.authority.hold(**call).is_some_and(is_outdated));
        for call in calls.copied().collect::<Vec<_>>() {
            self.receive_again(cx, call);
        }
    }

    /// Ends the hold, and gives its request, which goes on waiting, to a new call.
    fn receive_again(&mut self, cx: &mut Shared, call: CallNumber) {
        let Some(hold) = cx.authority.withdraw(&mut cx.turn, call) else { return };
        let refusal = Refusal::cancelled(hold.call.tool(), WHY);
        let whole = self.held.get(&call).and_then(|held| {
            let line = json::set_in(
                held.request.call.line(),
                &["params", "arguments"],
                hold.call.arguments(),
            );
            Frame::parse(line.into_bytes(), self.limits.max_nesting).ok()
        });
        let Some(Frame::Call(request)) = whole else {
            return self.refuse_held(cx, call, &refusal, Reached::AsLogged);
        };
        let Some(before) = self.take_held(call) else { return };
        cx.authority.record_end(&mut cx.turn, call, &refusal, None, Reached::AsLogged);
        self.requests.remove(&request.id);
        self.on_call(cx, before.server, request);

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
}
