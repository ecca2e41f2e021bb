//! Keeping a gateway's agents to their own tasks. A server sees one credential for all of them.

use super::{Connection, Shared};
use crate::gate::classify::Ungated;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::mcp::TASK_ID;

const LISTED: &[&str] = &["result", "tasks"];
/// Asked for this, a server refuses in its own words, as it would any task that it lacks.
const NO_TASK: &str = r#""macp-mcp/no-such-task""#;

impl Connection {
    /// Whether an agent's message with this method must name a task of its own.
    pub(super) fn needs_own_task(&self, method: &str) -> bool {
        self.caller.agent().is_some()
            && method != "tasks/list"
            && json::fold_case(method.trim()).starts_with("tasks/")
    }

    /// `None` if it is about a task, and names none in the way that MCP does.
    pub(super) fn kept_to_own_tasks(
        &self,
        cx: &Shared,
        server: ServerId,
        method: &str,
        request: Ungated,
    ) -> Option<Ungated> {
        if !self.needs_own_task(method) {
            return Some(request);
        }
        match cx.authority.tasks.may_know(
            &self.caller,
            server,
            &json::string(json::get_in(request.as_str(), TASK_ID)?)?,
        ) {
            true => Some(request),
            false => Ungated::unless_call(json::set_in(request.as_str(), TASK_ID, NO_TASK)),
        }
    }

    /// `server` is `None` for a list that several have shared in.
    pub(super) fn listing_own_tasks(
        &self,
        cx: &Shared,
        server: Option<ServerId>,
        reply: String,
    ) -> String {
        let listed = json::get_in(&reply, LISTED).filter(|_| self.caller.agent().is_some());
        let Some(listed) = listed.and_then(json::items) else { return reply };
        let is_own = |task: &&str| {
            let id = json::get_in(task, &["taskId"]).and_then(json::string).unwrap_or_default();
            let mut servers =
                self.policy.server_ids().filter(|it| server.is_none_or(|own| own == *it));
            servers.any(|server| cx.authority.tasks.may_know(&self.caller, server, &id))
        };
        let own = listed.filter(is_own).collect::<Vec<_>>().join(",");
        json::set_in(&reply, LISTED, &format!("[{own}]"))
    }
}
