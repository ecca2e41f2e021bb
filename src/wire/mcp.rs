//! Where MCP messages name a request, for whoever gives requests ids of its own.

use super::json;
use super::jsonrpc::Id;

/// Those with `initialize`, the oldest first.
pub const GREETED_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
pub const STATELESS_REVISION: &str = "2026-07-28";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub const CANCELLED: &str = "notifications/cancelled";
pub const CANCELLED_ID: &[&str] = &["params", "requestId"];
pub const PROGRESS_TOKEN: &[&str] = &["params", "progressToken"];
pub const REQUEST_TOKEN: &[&str] = &["params", "_meta", "progressToken"];
pub const TASK_ID: &[&str] = &["params", "taskId"];
pub const RELATED_TASK: &[&str] =
    &["params", "_meta", "io.modelcontextprotocol/related-task", "taskId"];
pub const SUBSCRIPTION_ID: &[&str] = &["params", "_meta", SUBSCRIPTION_KEY];
const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";

/// The request with `id` as its id and as any progress token, and the token that it had.
pub fn renumbered(request: &str, id: &Id) -> (String, Option<Id>) {
    let line = json::set_in(request, &["id"], id.as_json());
    match json::get_in(request, REQUEST_TOKEN) {
        Some(token) => (json::set_in(&line, REQUEST_TOKEN, id.as_json()), Id::parse(token)),
        None => (line, None),
    }
}

/// Undoes [`renumbered`] in a reply. That of a subscription names its request twice.
pub fn as_reply_to(reply: &str, id: &Id) -> String {
    let (line, again) =
        (json::set_in(reply, &["id"], id.as_json()), ["result", "_meta", SUBSCRIPTION_KEY]);
    match reply.contains("subscriptionId") && json::get_in(reply, &again).is_some() {
        true => json::set_in(&line, &again, id.as_json()),
        false => line,
    }
}

/// Where a server's notification has the id or the token of a client's request, if it has one.
pub fn request_named_in(method: &str, notification: &str) -> Option<&'static [&'static str]> {
    match method {
        "notifications/progress" => Some(PROGRESS_TOKEN),
        CANCELLED => Some(CANCELLED_ID),
        _ => json::get_in(notification, SUBSCRIPTION_ID).map(|_| SUBSCRIPTION_ID),
    }
}
