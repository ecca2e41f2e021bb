//! A held call whose tool changes before it is forwarded does not run.

use super::state::Step;
use super::{Connection, Shared};
use crate::gate::admit::Recorded;
use crate::gate::authority::{Hold, Reached};
use crate::gate::catalog::Standing;
use crate::gate::refusal::Refusal;
use crate::model::{CallNumber, ServerId};

impl Connection {
    /// Gives the approval back if its tool is known to fit. Otherwise the call waits or is refused.
    pub(super) fn check_pin(
        &mut self,
        cx: &mut Shared,
        call: CallNumber,
        recorded: Recorded,
        has_waited: bool,
    ) -> Option<Recorded> {
        let held = self.held.get(&call)?;
        let tool = self.policy.server(held.server).own_name(&held.request.call.name);
        match self.catalog.standing(held.server, tool, held.request.call.line(), has_waited) {
            Standing::Clear => return Some(recorded),
            Standing::Checking => {
                _ = self.await_step(call, Step::Check(call, recorded.into()), None)
            }
            Standing::Barred(refusal) => {
                self.stop(cx, call, &recorded.abandon().stop(refusal), Reached::OnlyTheLog)
            }
        }
        None
    }

    pub(super) fn resume_checks(&mut self, cx: &mut Shared) {
        let checks = self.steps.extract_if(|_, step| matches!(step, Step::Check(..)));
        let mut checks: Vec<_> = checks.collect();
        checks.sort_by_key(|(step, _)| step.number);
        for (_, step) in checks {
            // The client may have cancelled it meanwhile, so its input is read to the end again.
            if let Step::Check(call, recorded) = step
                && let Some(recorded) = self.check_pin(cx, call, *recorded, true)
            {
                self.catch_up(cx, call, recorded);
            }
        }
    }

    /// What was asked or approved was about the tool as it used to be.
    pub(super) fn on_tool_changed(
        &mut self,
        cx: &mut Shared,
        server: ServerId,
        tool: &str,
        part: &str,
    ) {
        let (upstream, key) = (self.upstream(server), self.policy.server(server).key.clone());
        let refusal = |tool: &str| Refusal::tool_changed(tool, &key, part);
        let is_affected = |hold: &Hold| hold.upstream == upstream && hold.call.tool() == tool;
        cx.authority.drop_parked(&mut cx.turn, is_affected, refusal);
        let affected = self.held.iter().filter(|(_, held)| {
            held.server == server
                && self.policy.server(server).own_name(&held.request.call.name) == tool
        });
        self.refuse_all(cx, affected.map(|(call, _)| *call).collect(), refusal);
    }
}
