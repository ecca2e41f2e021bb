//! What a client's line is, and whether it may pass. Only this module creates an [`Ungated`].

mod frame;

use std::sync::Arc;

pub use self::frame::{
    CallRequest, Fault, Frame, Malformed, Round, ToolCall, check_envelope, on_one_line,
};
use super::refusal::Refusal;
use crate::model::Caller;
use crate::model::call::Call;
use crate::model::tally::Approval;
use crate::policy::{Decider, Effect, Facts, Policy, Seen};
use crate::transport::lines;
use crate::wire::json;

/// A line that may go upstream without a grant: it is not a tool call, or the policy allows it.
#[derive(Clone, Debug)]
pub struct Ungated(String);

impl Ungated {
    /// For a line that the gate has made or rewritten. It is held to the client's rules.
    pub fn unless_call(line: String) -> Option<Self> {
        match Frame::parse(line.into_bytes(), json::MAX_NESTING).ok()? {
            Frame::Call(_) => None,
            Frame::Request { line, .. }
            | Frame::Notification { line, .. }
            | Frame::Response { line, .. } => Some(line),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_line(self) -> String {
        self.0
    }
}

pub enum Judgement {
    Allow(Ungated),
    Hold(Arc<Approval>),
    Refuse(Refusal),
}

/// Judges `request` as a call of `tool` on `server`. `tool` is its name without any prefix.
pub fn judge<'a>(
    policy: &Policy,
    asker: (&'a Caller, &'a Seen),
    server: &'a str,
    tool: &'a str,
    request: &'a ToolCall,
) -> (Facts<'a>, Decider, Judgement) {
    let facts = Facts::new(server, tool, request.arguments(), asker);
    let (decider, effect) = decide(policy, &facts);
    // Where the arguments matter, nothing else may carry what a server could take for them.
    let effect = effect.and_then(|approval| {
        let matters = approval.is_some() || facts.were_arguments_read();
        let stray = matters.then(|| request.stray_key()).flatten();
        stray.map_or(Ok(approval), |key| Err(Refusal::stray_key(tool, &key)))
    });
    let judgement = match effect {
        Ok(Some(approval)) => Judgement::Hold(approval),
        Ok(None) if tool == request.name => Judgement::Allow(Ungated(lines::copy(request.line()))),
        Ok(None) => Judgement::Allow(Ungated(json::set_in(
            request.line(),
            &["params", "name"],
            &json::quote(tool),
        ))),
        Err(refusal) => Judgement::Refuse(refusal),
    };
    (facts, decider, judgement)
}

/// The approval that a call needs, if any, or its refusal.
type Verdict = Result<Option<Arc<Approval>>, Refusal>;

pub fn decide(policy: &Policy, facts: &Facts) -> (Decider, Verdict) {
    let decider = match policy.decide(facts) {
        Ok(decider) => decider,
        Err(failure) => return (failure.rule, Err(Refusal::rule_failed(facts.tool, &failure))),
    };
    let effect = match policy.effect(decider) {
        Effect::Allow => Ok(None),
        Effect::Approve(approval) => (approval.for_owner(facts.caller.owner(), &policy.keys))
            .map(Some)
            .map_err(|why| Refusal::no_approvers(facts.tool, decider, &why)),
        Effect::Deny => Err(Refusal::by_policy(facts.tool, policy, decider)),
    };
    (decider, effect)
}

/// The policy, and what the model has seen, may have changed since a call was first judged.
pub fn decide_again(call: &Call, policy: &Policy, asker: (&Caller, &Seen)) -> (Decider, Verdict) {
    decide(policy, &Facts::new(call.server(), call.tool(), call.arguments(), asker))
}
