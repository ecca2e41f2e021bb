//! The runtime asks this before it accepts a message, and before it shows a session.

use std::sync::Arc;

use macp_core::policy::PolicyDecision;
use macp_runtime::pb::Envelope;
use macp_runtime::policy_engine::PolicyEngine;
use macp_runtime::security::AuthIdentity;
use macp_runtime::session::Session;

use super::{Host, storage};
use crate::evidence::witness;
use crate::model::call::is_gate_intent;
use crate::wire::pb;

pub struct Referee {
    pub host: Arc<Host>,
    pub has_tokens: bool,
}

const ALLOW: PolicyDecision = PolicyDecision::Allow { reasons: Vec::new() };

fn deny(why: impl ToString) -> PolicyDecision {
    PolicyDecision::Deny { reasons: vec![why.to_string().into()] }
}

#[async_trait::async_trait]
impl PolicyEngine for Referee {
    async fn evaluate_session_start(
        &self,
        _: &AuthIdentity,
        _: &str,
        _: &Envelope,
    ) -> PolicyDecision {
        ALLOW
    }

    async fn evaluate_message(
        &self,
        identity: &AuthIdentity,
        session: &Session,
        envelope: &Envelope,
    ) -> PolicyDecision {
        let is_gate =
            is_gate_intent(&session.intent) && identity.sender == session.initiator_sender;
        match envelope.message_type.as_str() {
            // A Decision session lists its gate as a participant, which would let the gate's token vote.
            "Vote" | "Approve" | "Reject" | "Abstain" if is_gate && self.has_tokens => {
                deny("a gate cannot vote on its own call")
            }
            // An ended session takes only the repeat of the Commitment that it has.
            "Commitment" if !session.state.is_terminal() => {
                let log = self.host.runtime.log_store.get_log(&session.session_id).await;
                let commitment = pb::Envelope {
                    sender: identity.sender.clone(),
                    payload: envelope.payload.clone(),
                    ..Default::default()
                };
                witness::check(&storage::history(log.unwrap_or_default()), &commitment)
                    .map_or_else(deny, |_| ALLOW)
            }
            _ => ALLOW,
        }
    }

    async fn evaluate_session_access(&self, _: &AuthIdentity, session: &Session) -> PolicyDecision {
        if session.state.is_terminal() {
            self.host.residents.bring_history(&session.session_id).await;
        }
        ALLOW
    }
}
