//! A vote, and how it travels in each mode.

use prost::Message;
use serde::{Deserialize, Serialize};

use crate::model::permit::PermitTerms;
use crate::wire::pb::{Envelope, decision, quorum};
use crate::{text, wire};

/// Reasons go into the Commitment, whose size the runtime limits.
const MAX_REASON_CHARS: usize = 500;
pub const MAX_FOLDER_BYTES: usize = 1024;

/// The kind of MACP session that decides a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `macp.mode.quorum.v1`
    Quorum,
    /// `macp.mode.decision.v1`
    Decision,
}

impl Mode {
    pub(crate) fn id(self) -> &'static str {
        match self {
            Self::Quorum => "macp.mode.quorum.v1",
            Self::Decision => "macp.mode.decision.v1",
        }
    }

    pub(crate) fn from_id(id: &str) -> Option<Self> {
        [Self::Quorum, Self::Decision].into_iter().find(|mode| mode.id() == id)
    }

    /// What a ballot on the call names.
    pub(crate) fn subject(self, context_id: &str) -> &str {
        match self {
            Self::Quorum => context_id,
            Self::Decision => wire::PROPOSAL_ID,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Vote {
    Approve,
    Reject,
    Abstain,
}

impl Vote {
    pub fn past_tense(self) -> &'static str {
        match self {
            Self::Approve => "approved",
            Self::Reject => "rejected",
            Self::Abstain => "abstained",
        }
    }

    /// The message type and payload that cast this vote on `subject`.
    pub fn message(self, mode: Mode, subject: &str, reason: &str) -> (&'static str, Vec<u8>) {
        let (subject, reason) = (subject.to_owned(), reason.to_owned());
        let name = match self {
            Self::Approve => "Approve",
            Self::Reject => "Reject",
            Self::Abstain => "Abstain",
        };
        match mode {
            // The three Quorum ballots have the same fields.
            Mode::Quorum => {
                (name, quorum::ApprovePayload { request_id: subject, reason }.encode_to_vec())
            }
            Mode::Decision => {
                let vote = name.to_uppercase();
                (
                    "Vote",
                    decision::VotePayload { proposal_id: subject, vote, reason }.encode_to_vec(),
                )
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    pub voter: String,
    pub vote: Vote,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permit: Option<PermitTerms>,
}

/// A ballot has room only for a reason, so more travels inside that, where the session offers permits.
#[derive(Serialize, Deserialize)]
struct Wrapped {
    format: String,
    reason: String,
    permit: Option<PermitTerms>,
}

impl Wrapped {
    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|it| it.format == wire::BALLOT_FORMAT)
    }
}

impl Ballot {
    /// What to send as its reason. Words that would read as a permit are wrapped, and stay words.
    pub fn wire_reason(&self, offers_permit: bool) -> String {
        if !offers_permit || (self.permit.is_none() && Wrapped::parse(&self.reason).is_none()) {
            return self.reason.clone();
        }
        let (format, reason) = (wire::BALLOT_FORMAT.to_owned(), self.reason.clone());
        serde_json::to_string(&Wrapped { format, reason, permit: self.permit.clone() })
            .expect("it holds only plain values")
    }

    /// The ballot on `subject` that `envelope` casts, if it casts one.
    pub fn read(
        envelope: &Envelope,
        mode: Mode,
        subject: &str,
        offers_permit: bool,
    ) -> Option<Self> {
        let payload = envelope.payload.as_slice();
        let (about, word, reason) = match (mode, envelope.message_type.as_str()) {
            (Mode::Quorum, kind @ ("Approve" | "Reject" | "Abstain")) => {
                let ballot = quorum::ApprovePayload::decode(payload).ok()?;
                (ballot.request_id, kind.to_owned(), ballot.reason)
            }
            (Mode::Decision, "Vote") => {
                let ballot = decision::VotePayload::decode(payload).ok()?;
                (ballot.proposal_id, ballot.vote, ballot.reason)
            }
            _ => return None,
        };
        let vote = match word.trim().to_ascii_uppercase().as_str() {
            "APPROVE" => Vote::Approve,
            "ABSTAIN" => Vote::Abstain,
            _ => Vote::Reject,
        };
        let (reason, permit) = match offers_permit.then(|| Wrapped::parse(&reason)).flatten() {
            Some(Wrapped { reason, permit, .. }) => (reason, permit),
            None => (reason, None),
        };
        let fits = |terms: &PermitTerms| {
            terms.for_ms > 0 && terms.under.as_ref().is_none_or(|dir| dir.len() <= MAX_FOLDER_BYTES)
        };
        let permit = permit.filter(|terms| vote == Vote::Approve && fits(terms));
        let reason = text::shorten(&reason, MAX_REASON_CHARS).into_owned();
        (about == subject).then(|| Self { voter: envelope.sender.clone(), vote, reason, permit })
    }
}

impl std::fmt::Display for Ballot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.voter, self.vote.past_tense())?;
        self.permit.iter().try_for_each(|terms| write!(f, ", with a permit {terms}"))?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}

pub fn has_rejection(ballots: &[Ballot]) -> bool {
    ballots.iter().any(|ballot| ballot.vote == Vote::Reject)
}

pub fn approvals(ballots: &[Ballot]) -> usize {
    ballots.iter().filter(|ballot| ballot.vote == Vote::Approve).count()
}
