//! Every way in which the gate answers a tool call itself, and the words for each.

use std::fmt::Display;

use serde::Serialize;
use serde_json::json;

use crate::macp::Code;
use crate::macp::RuntimeError;
use crate::model::Outcome;
use crate::model::call::CallError;
use crate::model::tally::{self, Ballot, NoApprovers};
use crate::policy::{Decider, Policy, RuleFailure};
use crate::wire::jsonrpc::{self, ErrorCode, Id};
use crate::wire::pb::SessionState;
use crate::{text, wire};

pub const REFUSAL_META_KEY: &str = "io.multiagentcoordinationprotocol/refusal";

const WHERE_TO_DECIDE: &str = "`macp-mcp inbox` or `macp-mcp approvals watch`";

/// `link` is to the call's card, if a gateway serves one.
pub fn where_to_decide(link: Option<&str>) -> String {
    link.map_or(WHERE_TO_DECIDE.to_owned(), |link| format!("the approvers' inbox, at {link}"))
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub text: String,
    pub outcome: Outcome,
    pub session: Option<Box<SessionSummary>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SessionSummary {
    pub session_id: String,
    pub ballots: Vec<Ballot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commitment_hash: Option<String>,
}

/// What the caller expects of a reply that the gate makes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplyStyle {
    /// From revision 2026-07-28, every result has a `resultType`.
    pub typed_result: bool,
    /// It asked for a task, so a tool result would not be understood.
    pub as_task: bool,
}

impl Refusal {
    fn new(outcome: Outcome, text: String) -> Self {
        Self { text, outcome, session: None }
    }

    pub(super) fn in_session(
        self,
        session_id: &str,
        ballots: &[Ballot],
        commitment_hash: Option<String>,
    ) -> Self {
        let summary = SessionSummary {
            session_id: session_id.into(),
            ballots: ballots.into(),
            commitment_hash,
        };
        Self { session: Some(summary.into()), ..self }
    }

    pub(super) fn by_policy(tool: &str, policy: &Policy, decider: Decider) -> Self {
        let text = match policy.rule(decider).map(|rule| &rule.description) {
            Some(Some(description)) => format!("denied by {decider}: {description}"),
            Some(None) => format!("denied by {decider}"),
            None => "denied by the policy's default, because no rule matches it".to_owned(),
        };
        Self::new(Outcome::Denied, format!("POLICY_DENIED: tool call {tool} {text}"))
    }

    pub(super) fn rule_failed(tool: &str, RuleFailure { rule, cause }: &RuleFailure) -> Self {
        let text = format!(
            "POLICY_DENIED: tool call {tool} refused, because the condition of {rule} cannot be evaluated: {cause}"
        );
        Self::new(Outcome::Denied, text)
    }

    pub(super) fn no_approvers(tool: &str, rule: Decider, why: &NoApprovers) -> Self {
        Self::new(
            Outcome::Denied,
            format!("POLICY_DENIED: tool call {tool} denied by {rule}: {why}"),
        )
    }

    pub(super) fn superseded(tool: &str, decider: Decider) -> Self {
        let text = format!(
            "POLICY_DENIED: tool call {tool} was approved, but results seen since then, or a reload of the policy, put it under {decider}, which needs another approval. Repeat the call to ask for it"
        );
        Self::new(Outcome::Denied, text)
    }

    pub(super) fn by_approvers(tool: &str, session_id: &str) -> Self {
        Self::new(Outcome::Rejected, wire::denied(tool, session_id))
    }

    pub(super) fn preempted(tool: &str, session_id: &str) -> Self {
        let text =
            format!("{}: someone other than the gate committed it", wire::denied(tool, session_id));
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn session_ended(session_id: &str, state: SessionState) -> Self {
        let outcome =
            if state == SessionState::Expired { Outcome::Expired } else { Outcome::Refused };
        Self::new(outcome, wire::not_open(session_id, state.name()))
    }

    pub(super) fn approval_lapsed(tool: &str, session_id: &str) -> Self {
        let text = format!(
            "SESSION_NOT_OPEN: tool call {tool} was approved by session {session_id}, but its TTL ran out before it could run"
        );
        Self::new(Outcome::Expired, text)
    }

    /// It claims no approval: the call never had one of its own.
    pub(super) fn permit_unused(tool: &str, permit: &str) -> Self {
        let text = format!(
            "PERMIT_UNUSED: tool call {tool} was not run. Permit {permit} covered it, but it could not be forwarded in time. Repeat the call, and it is judged anew"
        );
        Self::new(Outcome::Cancelled, text)
    }

    pub(super) fn unconfirmed(tool: &str, permit: &str) -> Self {
        let text = format!(
            "APPROVAL_PENDING: tool call {tool} has not run. Permit {permit} covers it, and it waits for the calls before it, or for the runtime to confirm that. Repeat the same call, with the same arguments, to go on waiting"
        );
        Self::new(Outcome::Pending, text)
    }

    pub(super) fn too_large(tool: &str, bytes: usize) -> Self {
        let text = format!(
            "PAYLOAD_TOO_LARGE: tool call {tool} is {bytes} bytes in canonical form, which is more than the runtime accepts for approval (1048576 by default)"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn too_large_to_hold(tool: &str, bytes: usize, limit: usize) -> Self {
        let text = format!(
            "PAYLOAD_TOO_LARGE: tool call {tool} is {bytes} bytes, over the limit of {limit} for a call that needs approval"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn too_many_held(tool: &str, limit: usize, unit: &str) -> Self {
        let text = format!(
            "RESOURCE_EXHAUSTED: tool call {tool} was not run, because the gate already holds its limit of {limit} {unit}"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn over_share(tool: &str, limit: usize, what: &str) -> Self {
        let text = format!(
            "RESOURCE_EXHAUSTED: tool call {tool} was not run, because this caller has reached its limit of {limit} {what}"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn pending(tool: &str, session_id: Option<&str>, link: Option<&str>) -> Self {
        let (how, warning) =
            (where_to_decide(link), if link.is_some() { "" } else { "; never run those yourself" });
        let place = session_id.map(|id| format!(" in session {id}")).unwrap_or_default();
        let text = format!(
            "APPROVAL_PENDING: tool call {tool} has not run, and still awaits approval{place}. Repeat the same call, with the same arguments, to go on waiting. Tell the user that it can be decided in {how}{warning}"
        );
        Self::new(Outcome::Pending, text)
    }

    /// Its request stopped waiting during admission, and its approval is kept.
    pub(super) fn not_yet_forwarded(tool: &str, has_run: bool) -> Self {
        let text = format!(
            "APPROVAL_PENDING: tool call {tool} is approved, but this request was not forwarded. Repeat the same call, with the same arguments, to go on"
        );
        Self::new(if has_run { Outcome::InputRequired } else { Outcome::Pending }, text)
    }

    pub(super) fn stray_key(tool: &str, key: &str) -> Self {
        let text = format!(
            "INVALID_ARGUMENT: tool call {tool} was not run, because it has the key {key:?}, which MCP does not define, and which no rule or approver would see"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn cancelled(tool: &str, by: &str) -> Self {
        Self::new(
            Outcome::Cancelled,
            format!("CANCELLED: tool call {tool} was not run, because {by}"),
        )
    }

    pub(super) fn server_absent(tool: &str, server: &str, why: &str) -> Self {
        let text =
            format!("UNAVAILABLE: tool call {tool} was not run, because server {server} {why}");
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn tool_changed(tool: &str, server: &str, part: &str) -> Self {
        Self::new(Outcome::Denied, wire::pin_changed(tool, server, part))
    }

    pub(super) fn not_pinned(tool: &str, server: &str) -> Self {
        Self::new(Outcome::Denied, wire::pin_missing(tool, server))
    }

    pub(super) fn not_listed(tool: &str, server: &str) -> Self {
        Self::new(Outcome::Denied, wire::pin_unlisted(tool, server))
    }

    pub(super) fn unchecked(tool: &str, server: &str) -> Self {
        Self::new(Outcome::Refused, wire::pin_unchecked(tool, server))
    }

    /// Only for the log: the caller gets a JSON-RPC error.
    pub(super) fn unrouted(why: &str) -> Self {
        Self::new(Outcome::Refused, why.to_owned())
    }

    /// Only for the log: the caller goes on waiting.
    pub(super) fn judged_again(why: &str) -> Self {
        Self::new(Outcome::JudgedAgain, format!("its request went on as a new call, because {why}"))
    }

    /// Only for the log: the caller no longer waits.
    pub(super) fn abandoned() -> Self {
        let text = "the client cancelled it after it was forwarded, so it may have run";
        Self::new(Outcome::Cancelled, text.to_owned())
    }

    pub(super) fn timed_out(tool: &str, timeout_ms: u64) -> Self {
        let text = format!(
            "TIMED_OUT: tool call {tool} was forwarded and gave no result within {timeout_ms} ms (timed_out). It may have run, and was not retried"
        );
        Self::new(Outcome::TimedOut, text)
    }

    pub(super) fn cut_off(tool: &str, why: &str) -> Self {
        let text = format!(
            "UNKNOWN_OUTCOME: tool call {tool} was forwarded, but {why} (unknown_outcome). It may have run, and was not retried"
        );
        Self::new(Outcome::Unknown, text)
    }

    pub(super) fn not_recorded(tool: &str, cause: impl Display) -> Self {
        let text = format!(
            "AUDIT_FAILED: tool call {tool} was not run, because the audit log cannot be written: {cause}"
        );
        Self::new(Outcome::Refused, text)
    }

    pub(super) fn result_withheld(tool: &str, cause: impl Display) -> Self {
        let text = format!(
            "AUDIT_FAILED: tool call {tool} ran, but its result is withheld, because the audit log cannot be written: {cause}. Do not repeat it"
        );
        Self::new(Outcome::Unknown, text)
    }

    /// Whether asking again would only repeat the question that was answered.
    pub(super) fn is_a_no(&self) -> bool {
        matches!(self.outcome, Outcome::Rejected | Outcome::Denied)
    }

    /// Version 1 allows exactly one text block, so only version 2 `names_voters` in a second.
    pub(super) fn reply(&self, id: &Id, style: ReplyStyle, names_voters: bool) -> String {
        let mut details = json!(self.session);
        details["outcome"] = json!(self.outcome);
        if style.as_task {
            let error = json!({"code": ErrorCode::Internal as i32, "message": self.text, "data": {REFUSAL_META_KEY: details}});
            return format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
        }
        let ballots = self.session.as_ref().map_or(&[][..], |session| &session.ballots);
        // One line each, so that no reason can pose as another's vote.
        let voters = ballots
            .iter()
            .map(|it| text::prose_line(&it.to_string()))
            .collect::<Vec<_>>()
            .join("\n");
        let explain_it = self.outcome == Outcome::Rejected || tally::has_void(ballots);
        let voters = (names_voters && explain_it).then_some(&voters);
        let blocks = [&self.text]
            .into_iter()
            .chain(voters)
            .map(|text| json!({"type": "text", "text": text}));
        let mut result = json!({"content": blocks.collect::<Vec<_>>(), "isError": true, "_meta": {REFUSAL_META_KEY: details}});
        if style.typed_result {
            result["resultType"] = "complete".into();
        }
        jsonrpc::result(id, result)
    }
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        Self::new(Outcome::Refused, error.to_string())
    }
}

impl From<RuntimeError> for Refusal {
    fn from(error: RuntimeError) -> Self {
        match error.kind() {
            Code::PolicyDenied => Self::new(Outcome::Denied, wire::policy_denied(error.message())),
            _ => Self::new(Outcome::Refused, error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::call::Call;
    use crate::model::tally::Vote;
    use crate::testing::{assert_snapshot, policy};

    #[test]
    fn every_text_is_pinned() {
        let policy =
            policy(json!({"version": 2, "default": "deny", "servers": {"s": {}}, "rules": [
                {"tool": "a", "effect": "deny", "description": "Ask finance."},
                {"tool": "b", "effect": "deny"},
            ]}));
        let failure = RuleFailure {
            rule: Decider::Rule(0),
            cause: crate::policy::Failure::NoSuchKey("amount".into()),
        };
        let bad_call = |arguments| Call::new("s", "pay", arguments).unwrap_err().into();
        let refusals = [
            Refusal::by_approvers("pay", "SID"),
            RuntimeError::new(Code::PolicyDenied, "PolicyDenied").into(),
            Refusal::session_ended("SID", SessionState::Expired),
            Refusal::session_ended("SID", SessionState::Cancelled),
            bad_call(r#"{"n":1e21}"#),
            RuntimeError::new(Code::Forbidden, "Forbidden").into(),
            bad_call(r#"{"n":1,"n":2}"#),
            bad_call("[]"),
            Refusal::preempted("pay", "SID"),
            Refusal::too_large("pay", 2_000_000),
            Refusal::too_large_to_hold("pay", 5_000_000, 4 << 20),
            Refusal::too_many_held("pay", 10_000, "calls"),
            Refusal::by_policy("pay", &policy, Decider::Rule(0)),
            Refusal::by_policy("pay", &policy, Decider::Rule(1)),
            Refusal::by_policy("pay", &policy, Decider::Default),
            Refusal::rule_failed("pay", &failure),
            Refusal::superseded("pay", Decider::Rule(1)),
            Refusal::pending("pay", Some("SID"), None),
            Refusal::not_yet_forwarded("pay", false),
            Refusal::stray_key("pay", "params.input"),
            Refusal::approval_lapsed("pay", "SID"),
            Refusal::permit_unused("pay", "PID"),
            Refusal::unconfirmed("pay", "PID"),
            Refusal::cancelled("pay", "the gate is shutting down"),
            Refusal::server_absent("pay", "bank", "has exited"),
            Refusal::tool_changed("pay", "bank", "input schema"),
            Refusal::not_pinned("pay", "bank"),
            Refusal::not_listed("pay", "bank"),
            Refusal::unchecked("pay", "bank"),
            Refusal::timed_out("pay", 30_000),
            Refusal::cut_off("pay", "server bank has exited"),
            Refusal::not_recorded("pay", "disk full"),
            Refusal::result_withheld("pay", "disk full"),
        ];
        let lines = refusals.map(|refusal| format!("{:16}{}", refusal.outcome, refusal.text));
        assert_snapshot("refusal_texts", &lines.join("\n"));
    }

    #[test]
    fn every_reply_shape_is_pinned() {
        let ballot = Ballot::new("bob", Vote::Reject, "too much");
        let refusal =
            Refusal::by_approvers("pay", "SID").in_session("SID", &[ballot], Some("HASH".into()));
        let (id, plain) = (Id::parse("7").unwrap(), ReplyStyle::default());
        let replies = [
            refusal.reply(&id, plain, false),
            refusal.reply(&id, plain, true),
            refusal.reply(&id, ReplyStyle { typed_result: true, ..plain }, false),
            refusal.reply(&id, ReplyStyle { as_task: true, ..plain }, false),
        ];
        assert_snapshot("refusal_replies", &replies.join("\n"));
    }
}
