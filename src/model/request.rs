//! The message that puts a call before its approvers, in either mode.

use prost::Message;

use super::tally::Mode;
use crate::wire;
use crate::wire::pb::{self, Envelope};

pub struct Request {
    pub subject: String,
    pub action: String,
    pub preimage: Vec<u8>,
    pub threshold: Option<usize>,
}

impl Request {
    pub fn read(envelope: &Envelope, mode: Mode) -> Option<Self> {
        let payload = envelope.payload.as_slice();
        match (mode, envelope.message_type.as_str()) {
            (Mode::Quorum, "ApprovalRequest") => {
                let request = pb::quorum::ApprovalRequestPayload::decode(payload).ok()?;
                let threshold = Some(request.required_approvals as usize);
                Some(Self {
                    subject: request.request_id,
                    action: request.action,
                    preimage: request.details,
                    threshold,
                })
            }
            (Mode::Decision, "Proposal") => {
                let proposal = pb::decision::ProposalPayload::decode(payload).ok()?;
                let (subject, preimage) = (proposal.proposal_id, proposal.rationale.into_bytes());
                (subject == wire::PROPOSAL_ID).then_some(Self {
                    subject,
                    action: proposal.option,
                    preimage,
                    threshold: None,
                })
            }
            _ => None,
        }
    }
}
