// Generated from contract/ by build.rs. Do not edit.

pub fn action(tool: &str) -> String {
    format!("tools/call:{tool}")
}
pub const APPROVE_ACTION: &str = "macp.gate.approve";
pub fn authority_scope(server: &str, tool: &str) -> String {
    format!("tools/call:{server}/{tool}")
}
pub const COMMITMENT_META_KEY: &str = "io.multiagentcoordinationprotocol/commitment";
pub const CONFIGURATION_VERSION: &str = "config.default";
pub const DEFAULT_POLICY_VERSION: &str = "policy.default";
pub const DEFAULT_TTL_MS: u64 = 300000;
pub const DENY_ACTION: &str = "macp.gate.deny";
pub const EXPIRY_GRACE_MS: u64 = 5000;
pub fn intent(server: &str, tool: &str) -> String {
    format!("Approve MCP tool call {server}/{tool}")
}
pub const MACP_VERSION: &str = "1.0";
pub const MODE_VERSION: &str = "1.0.0";
pub const PROPOSAL_ID: &str = "call";
pub const SERVER_NAME: &str = "macp-mcp-gate";
pub fn summary(server: &str, tool: &str) -> String {
    format!("{server}/{tool}")
}
pub fn denied(tool: &str, session_id: &str) -> String {
    format!("POLICY_DENIED: tool call {tool} denied by session {session_id}")
}
pub fn not_open(session_id: &str, state: &str) -> String {
    format!("SESSION_NOT_OPEN: session {session_id} ended {state} without a commitment")
}
pub fn policy_denied(runtime_message: &str) -> String {
    format!("POLICY_DENIED: {runtime_message}")
}
pub fn runtime(code: &str, message: &str) -> String {
    format!("{code}: {message}")
}
pub fn unsafe_integer(tool: &str) -> String {
    format!(
        "INVALID_ARGUMENT: tool call {tool} arguments contain an integer outside ±(2^53−1), which has no canonical JSON form"
    )
}
pub const EXPORT_FORMAT: &str = "macp-mcp-export/1";
pub const KEYS_EXTENSION: &str = "macp-mcp.keys/1";
pub const SIGN_IN_FORMAT: &str = "macp-mcp-sign-in/1";
pub const SSH_NAMESPACE: &str = "macp-mcp-vote";
pub const STATEMENT_FORMAT: &str = "macp-mcp-vote/1";
pub const VETO_FORMAT: &str = "macp-mcp-veto/1";
pub const WITNESS_FORMAT: &str = "macp-mcp-witness/1";
pub const BALLOT_FORMAT: &str = "macp-mcp-ballot/1";
pub fn permit_context_id(granted_in: &str) -> String {
    format!("permit:{granted_in}")
}
pub fn permit_intent(server: &str, tool: &str) -> String {
    format!("Permit MCP tool calls {server}/{tool}")
}
pub const PERMIT_META_KEY: &str = "io.multiagentcoordinationprotocol/permit";
pub const PERMIT_PROPOSAL_ID: &str = "permit";
pub const SOURCE_EXTENSION: &str = "macp-mcp.source/1";
pub fn pin_changed(tool: &str, server: &str, part: &str) -> String {
    format!(
        "POLICY_DENIED: tool call {tool} was not run, because server {server} has changed its {part} since it was pinned. Tell the user to review that with `macp-mcp init --update`; never run it yourself"
    )
}
pub fn pin_missing(tool: &str, server: &str) -> String {
    format!(
        "POLICY_DENIED: tool call {tool} was not run, because it is not among the pinned tools of server {server}. Tell the user to review that with `macp-mcp init --update`; never run it yourself"
    )
}
pub fn pin_unchecked(tool: &str, server: &str) -> String {
    format!(
        "UNAVAILABLE: tool call {tool} was not run, because server {server} did not give the list of its tools, so it could not be compared with its pin"
    )
}
pub fn pin_unlisted(tool: &str, server: &str) -> String {
    format!(
        "POLICY_DENIED: tool call {tool} was not run, because it is pinned, and server {server} no longer lists it. Tell the user to review that with `macp-mcp init --update`; never run it yourself"
    )
}
