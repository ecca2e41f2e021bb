//! The eight tools for running or joining a Decision session.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde_json::Value;

use super::projection;
use super::toolbox::{ToolError, ToolResult, Tools, typed};
use crate::macp::session::{self, Joined, Session, Terms, history};
use crate::macp::{Client, Settings};
use crate::model::commitment::{self, HASH_LABEL, commitment_hash};
use crate::model::tally::Mode;
use crate::wire::contract;
use crate::wire::contract::tools::*;
use crate::wire::pb::decision::{EvaluationPayload, ProposalPayload, VotePayload};
use crate::wire::pb::{Ack, CommitmentPayload, SessionState};

pub struct DecisionTools {
    client: Client,
    default_ttl_ms: u64,
}

/// Builds an output struct from an Ack and the struct's other fields.
macro_rules! acknowledged {
    ($ack:expr, $output:ident { $($field:tt)* }) => {{
        let ack: &Ack = $ack;
        Ok($output {
            ok: ack.ok,
            duplicate: ack.duplicate,
            message_id: ack.message_id.clone(),
            session_id: ack.session_id.clone(),
            session_state: ack.session_state().name().to_owned(),
            $($field)*
        })
    }};
}

impl Tools for DecisionTools {
    const CONTRACT: &str = contract::TOOLS;

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult<Value> {
        match tool {
            "start_session" => typed(arguments, |input| self.start_session(input)).await,
            "propose" => typed(arguments, |input| self.propose(input)).await,
            "evaluate" => typed(arguments, |input| self.evaluate(input)).await,
            "vote" => typed(arguments, |input| self.vote(input)).await,
            "commit" => typed(arguments, |input| self.commit(input)).await,
            "get_session" => typed(arguments, |input| self.get_session(input)).await,
            "get_commitment" => typed(arguments, |input| self.get_commitment(input)).await,
            "verify" => typed(arguments, |input| self.verify(input)).await,
            _ => Err(ToolError(format!("Unknown tool: {tool}"))),
        }
    }
}

impl DecisionTools {
    pub fn new(settings: &Settings) -> Self {
        Self { client: Client::new(settings), default_ttl_ms: settings.default_ttl_ms }
    }

    fn me(&self) -> String {
        self.client.identity().to_owned()
    }

    async fn send(&self, session_id: &str, kind: &str, payload: impl Message) -> ToolResult<Ack> {
        let session = Session::presume(&self.client, session_id, Mode::Decision);
        Ok(session.send(kind, payload.encode_to_vec()).await?)
    }

    async fn start_session(&self, input: StartSessionInput) -> ToolResult<StartSessionOutput> {
        let mut listed = HashSet::new();
        let names = input.participants.iter().map(|name| name.trim());
        let mut participants: Vec<_> = names
            .filter(|name| !name.is_empty() && listed.insert(*name))
            .map(str::to_owned)
            .collect();
        if !listed.contains(self.client.identity()) {
            participants.insert(0, self.me());
        }
        let ttl_ms = if input.ttl_ms == 0 { self.default_ttl_ms } else { input.ttl_ms };
        let draft = Session::decision(&self.client, &input.intent, participants.clone(), ttl_ms);
        let session = draft.with_context_id(&input.context_id).open().await?;
        acknowledged!(
            session.start_ack(),
            StartSessionOutput {
                mode: Mode::Decision.id().to_owned(),
                initiator: self.me(),
                participants,
                ttl_ms: ttl_ms as i64,
            }
        )
    }

    async fn propose(&self, input: ProposeInput) -> ToolResult<ProposeOutput> {
        let ProposeInput { session_id, proposal_id, option, rationale } = input;
        let payload = ProposalPayload {
            proposal_id: proposal_id.clone(),
            option,
            rationale,
            ..Default::default()
        };
        let ack = self.send(&session_id, "Proposal", payload).await?;
        acknowledged!(&ack, ProposeOutput { proposal_id, sender: self.me() })
    }

    async fn evaluate(&self, input: EvaluateInput) -> ToolResult<EvaluateOutput> {
        let EvaluateInput { session_id, proposal_id, recommendation, confidence, reason } = input;
        let recommendation = recommendation.to_string();
        let payload = EvaluationPayload {
            proposal_id: proposal_id.clone(),
            recommendation,
            confidence,
            reason,
        };
        let ack = self.send(&session_id, "Evaluation", payload).await?;
        acknowledged!(&ack, EvaluateOutput { proposal_id, sender: self.me() })
    }

    async fn vote(&self, input: VoteInput) -> ToolResult<VoteOutput> {
        let VoteInput { session_id, proposal_id, vote, reason } = input;
        let payload =
            VotePayload { proposal_id: proposal_id.clone(), vote: vote.to_string(), reason };
        let ack = self.send(&session_id, "Vote", payload).await?;
        acknowledged!(&ack, VoteOutput { proposal_id, vote: vote.to_string(), sender: self.me() })
    }

    async fn commit(&self, input: CommitInput) -> ToolResult<CommitOutput> {
        let terms = Terms::new(&input.action, &input.authority_scope, &input.reason);
        let session = match session::join(&self.client, &input.session_id).await? {
            Joined::Open(session) => session.declare(input.outcome_positive).commit(terms).await?,
            Joined::Closed(session) => return Err(session.refusal(terms).await.into()),
        };
        acknowledged!(session.ack(), CommitOutput { sender: self.me() })
    }

    async fn get_session(&self, input: GetSessionInput) -> ToolResult<GetSessionOutput> {
        let id = &input.session_id;
        let (metadata, history) = tokio::join!(self.client.metadata(id), self.client.replay(id, 0));
        let (mut metadata, history) = (metadata?, history?);
        // The Commitment may have landed between the two reads.
        if history.last().is_some_and(|envelope| envelope.message_type == "Commitment") {
            metadata.set_state(SessionState::Resolved);
        }
        Ok(projection::project(metadata, history, self.client.identity()))
    }

    async fn get_commitment(&self, input: GetCommitmentInput) -> ToolResult<GetCommitmentOutput> {
        let state = match self.client.metadata(&input.session_id).await {
            Err(error) if !history::is_gone(&error) => return Err(error.into()),
            metadata => metadata.map(|metadata| metadata.state()),
        };
        let Some(recorded) = history::commitment(&self.client, &input.session_id).await? else {
            return Ok(GetCommitmentOutput {
                session_id: input.session_id,
                state: state?.name().to_owned(),
                found: false,
                sender: None,
                message_id: None,
                commitment: None,
                payload_b64: None,
                commitment_hash: None,
                hash_label: None,
            });
        };
        let payload = CommitmentPayload::decode(recorded.wire.as_slice())?;
        Ok(GetCommitmentOutput {
            session_id: input.session_id,
            state: SessionState::Resolved.name().to_owned(),
            found: true,
            sender: recorded.sender,
            message_id: recorded.message_id,
            commitment: Some(serde_json::from_value(commitment::fields(&payload))?),
            payload_b64: Some(BASE64_STANDARD.encode(&recorded.wire)),
            commitment_hash: commitment_hash(&recorded.wire),
            hash_label: Some(HASH_LABEL.to_owned()),
        })
    }

    async fn verify(&self, input: VerifyInput) -> ToolResult<VerifyOutput> {
        let VerifyInput { commitment_hash: claimed_hash, session_id, payload_b64 } = input;
        let (wire, source) = match (session_id.is_empty(), payload_b64.is_empty()) {
            (true, false) => {
                let wire = BASE64_STANDARD.decode(payload_b64);
                let wire = wire.map_err(|_| ToolError("payload_b64 is not valid base64".into()))?;
                (wire, VerifyOutputSource::PayloadB64)
            }
            (false, true) => {
                let recorded = history::commitment(&self.client, &session_id).await?;
                let missing =
                    || ToolError(format!("session {session_id} has no Commitment in its history"));
                (recorded.ok_or_else(missing)?.wire, VerifyOutputSource::RuntimeHistory)
            }
            _ => return Err(ToolError("pass exactly one of session_id or payload_b64".into())),
        };
        let recomputed_hash = commitment_hash(&wire);
        let outcome = match &recomputed_hash {
            None => VerifyOutputOutcome::CannotVerify,
            Some(hash) if *hash == claimed_hash => VerifyOutputOutcome::Match,
            Some(_) => VerifyOutputOutcome::Mismatch,
        };
        Ok(VerifyOutput {
            outcome,
            claimed_hash,
            recomputed_hash,
            hash_label: HASH_LABEL.to_owned(),
            source,
            session_id: (!session_id.is_empty()).then_some(session_id),
        })
    }
}
