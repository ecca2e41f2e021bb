//! Taking another policy: held calls are judged again, and the client hears of changed lists.

use super::{Connection, Shared};
use crate::gate::authority::{Hold, Reached};
use crate::gate::classify;
use crate::gate::refusal::Refusal;

const WHY: &str = "the policy was reloaded, and another rule now decides it";

impl Connection {
    /// A call that is being admitted needs nothing: it is judged again before it is forwarded.
    pub fn on_reload(&mut self, cx: &mut Shared) {
        self.policy = cx.authority.policy.clone();
        self.catalog.on_reload(self.policy.clone(), |id| self.requests.contains_key(id));
        let is_outdated = |hold: &Hold| {
            let (rule, verdict) =
                classify::decide_again(&hold.call, &self.policy, (&hold.caller, &self.seen));
            // An owner's keys are no part of the rule's text.
            verdict.ok().flatten().as_ref() != Some(&hold.approval)
                || self.policy.text(rule) != hold.rule
        };
        let is_ours = |hold: &Hold| hold.upstream.connection == self.id && is_outdated(hold);
        cx.authority.drop_parked(&mut cx.turn, is_ours, |tool| Refusal::cancelled(tool, WHY));
        let calls =
            self.held.keys().filter(|call| cx.authority.hold(**call).is_some_and(is_outdated));
        for call in calls.copied().collect::<Vec<_>>() {
            let Some(Hold { call: subject, .. }) = cx.authority.withdraw(&mut cx.turn, call) else {
                continue;
            };
            self.receive_again(cx, call, &subject, WHY, Reached::AsLogged);
        }
    }
}
