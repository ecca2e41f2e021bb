//! A Decision session's history, folded into what `get_session` shows.

use std::collections::BTreeMap;

use prost::Message;

use crate::model::tally::Mode;
use crate::wire::contract::tools::{
    GetSessionOutput, GetSessionOutputEvaluationsItem, GetSessionOutputHistoryItem,
    GetSessionOutputObjectionsItem, GetSessionOutputProposalsItem, GetSessionOutputVotesItem,
};
use crate::wire::pb::decision::{
    EvaluationPayload, ObjectionPayload, ProposalPayload, VotePayload,
};
use crate::wire::pb::{Envelope, SessionMetadata};

pub fn project(metadata: SessionMetadata, history: Vec<Envelope>, you: &str) -> GetSessionOutput {
    let mut view = GetSessionOutput {
        state: metadata.state().name().to_owned(),
        session_id: metadata.session_id,
        mode: metadata.mode,
        initiator: metadata.initiator,
        participants: metadata.participants,
        mode_version: metadata.mode_version,
        configuration_version: metadata.configuration_version,
        policy_version: metadata.policy_version,
        started_at_unix_ms: metadata.started_at_unix_ms,
        expires_at_unix_ms: metadata.expires_at_unix_ms,
        you: you.to_owned(),
        phase: "Proposal".to_owned(),
        proposals: Vec::new(),
        evaluations: Vec::new(),
        objections: Vec::new(),
        votes: Vec::new(),
        approve_totals: BTreeMap::new(),
        majority_winner: None,
        blocking_objection: false,
        committed: false,
        history: Vec::new(),
    };
    for envelope in history {
        if envelope.mode == Mode::Decision.id() {
            apply(&mut view, &envelope);
        }
        let Envelope { message_id, message_type, sender, .. } = envelope;
        view.history.push(GetSessionOutputHistoryItem { message_id, message_type, sender });
    }
    count(&mut view);
    view
}

/// The runtime has decoded each payload before accepting it.
fn apply(view: &mut GetSessionOutput, envelope: &Envelope) -> Option<()> {
    let (payload, sender) = (envelope.payload.as_slice(), envelope.sender.clone());
    let phase = match envelope.message_type.as_str() {
        "Proposal" => {
            let ProposalPayload { proposal_id, option, rationale, .. } =
                Message::decode(payload).ok()?;
            view.proposals.push(GetSessionOutputProposalsItem {
                proposal_id,
                option,
                rationale,
                sender,
            });
            (view.phase == "Proposal").then_some("Evaluation")?
        }
        "Evaluation" => {
            let EvaluationPayload { proposal_id, recommendation, confidence, reason } =
                Message::decode(payload).ok()?;
            view.evaluations.push(GetSessionOutputEvaluationsItem {
                proposal_id,
                recommendation,
                confidence,
                reason,
                sender,
            });
            "Evaluation"
        }
        "Objection" => {
            let ObjectionPayload { proposal_id, reason, severity } =
                Message::decode(payload).ok()?;
            let severity = if severity.is_empty() { "medium".to_owned() } else { severity };
            view.objections.push(GetSessionOutputObjectionsItem {
                proposal_id,
                reason,
                severity,
                sender,
            });
            return None;
        }
        "Vote" => {
            let VotePayload { proposal_id, vote, reason } = Message::decode(payload).ok()?;
            view.votes.push(GetSessionOutputVotesItem { proposal_id, vote, reason, sender });
            "Voting"
        }
        "Commitment" => {
            view.committed = true;
            "Committed"
        }
        _ => return None,
    };
    view.phase = phase.to_owned();
    Some(())
}

fn count(view: &mut GetSessionOutput) {
    // The twins list votes by proposal, in the order of each proposal's first vote.
    let mut order = BTreeMap::new();
    let mut cast = 0;
    for vote in &view.votes {
        let next = order.len();
        order.entry(vote.proposal_id.clone()).or_insert(next);
        let word = vote.vote.trim().to_uppercase();
        cast += i64::from(word != "ABSTAIN");
        *view.approve_totals.entry(vote.proposal_id.clone()).or_default() +=
            i64::from(word == "APPROVE");
    }
    view.votes.sort_by_key(|vote| order[&vote.proposal_id]);

    let winner = view.approve_totals.iter().find(|(_, approvals)| **approvals * 2 > cast);
    view.majority_winner = winner.map(|(proposal, _)| proposal.clone());
    view.blocking_objection = view.objections.iter().any(|objection| {
        objection.severity.eq_ignore_ascii_case("critical")
            && view.majority_winner.as_ref().is_none_or(|winner| *winner == objection.proposal_id)
    });
}
