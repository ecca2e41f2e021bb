//! The runtime asks this before it accepts a message, and before it shows a session.

use std::sync::Arc;

use macp_core::policy::PolicyDecision;
use macp_runtime::pb::Envelope;
use macp_runtime::policy_engine::PolicyEngine;
use macp_runtime::security::AuthIdentity;
use macp_runtime::session::Session;
use prost::Message;

use super::team::Role;
use super::{Host, storage};
use crate::evidence::witness;
use crate::model::call::is_gate_intent;
use crate::model::permit::Issued;
use crate::wire::{self, pb};

pub struct Referee {
    pub host: Arc<Host>,
}

const ALLOW: PolicyDecision = PolicyDecision::Allow { reasons: Vec::new() };

fn deny(why: impl ToString) -> PolicyDecision {
    PolicyDecision::Deny { reasons: vec![why.to_string().into()] }
}

fn is_ballot(kind: &str) -> bool {
    matches!(kind, "Vote" | "Approve" | "Reject" | "Abstain")
}

impl Referee {
    /// Asked of each message, since a stream that is open outlives the check of its token.
    fn check_role(&self, sender: &str, kind: &str) -> Result<(), String> {
        let Some(team) = &self.host.team else { return Ok(()) };
        let roster = team.tokens.read().map_err(|_| "the server cannot read its tokens")?;
        let role = match roster.members.get(sender) {
            _ if team.gateway.as_deref() == Some(sender) => Some(Role::Gate),
            Some(member) => member.role,
            None => return Err(format!("{sender} has lost their access")),
        };
        match role {
            None => Ok(()),
            Some(Role::Gate) if !is_ballot(kind) => Ok(()),
            Some(Role::Approver) if is_ballot(kind) => Ok(()),
            Some(role) => Err(format!("{sender} has the role {role}, which sends no {kind}")),
        }
    }

    async fn history(&self, session: &Session) -> Vec<pb::Envelope> {
        let log = self.host.runtime.log_store.get_log(&session.session_id).await;
        storage::history(log.unwrap_or_default())
    }

    /// Those who gave the permit whose session this is.
    async fn givers(&self, session: &Session) -> Option<Vec<String>> {
        let first =
            self.history(session).await.into_iter().find(|it| it.message_type == "Proposal")?;
        let proposal = pb::decision::ProposalPayload::decode(first.payload.as_slice()).ok()?;
        Some(serde_json::from_str::<Issued>(&proposal.rationale).ok()?.granted_by)
    }
}

#[async_trait::async_trait]
impl PolicyEngine for Referee {
    async fn evaluate_session_start(
        &self,
        identity: &AuthIdentity,
        _: &str,
        _: &Envelope,
    ) -> PolicyDecision {
        self.check_role(&identity.sender, "SessionStart").map_or_else(deny, |()| ALLOW)
    }

    async fn evaluate_message(
        &self,
        identity: &AuthIdentity,
        session: &Session,
        envelope: &Envelope,
    ) -> PolicyDecision {
        let is_gate =
            is_gate_intent(&session.intent) && identity.sender == session.initiator_sender;
        if let Err(why) = self.check_role(&identity.sender, &envelope.message_type) {
            return deny(why);
        }
        let (names, start) = (&session.participants, session.started_at_unix_ms);
        let revoked = self.host.storage.revoked_among(names, start, i64::MAX);
        let is_permit = session.context_id.starts_with(&wire::permit_context_id(""));
        match envelope.message_type.as_str() {
            // A Decision session lists its gate as a participant, which would let the gate's token vote.
            kind if is_ballot(kind) && is_gate && self.host.team.is_some() => {
                deny("a gate cannot vote on its own call")
            }
            "Proposal" if is_permit && !revoked.is_empty() => {
                match self
                    .givers(session)
                    .await
                    .into_iter()
                    .flatten()
                    .find(|it| revoked.contains(it))
                {
                    Some(giver) => {
                        deny(format!("{giver}, who gave this permit, has lost their access"))
                    }
                    None => ALLOW,
                }
            }
            // An ended session takes only the repeat of the Commitment that it has.
            "Commitment" if !session.state.is_terminal() => {
                let commitment = pb::Envelope {
                    sender: identity.sender.clone(),
                    payload: envelope.payload.clone(),
                    ..Default::default()
                };
                witness::check(&self.history(session).await, &commitment, &revoked)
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
