//! A vote, and how it travels in each mode.

use prost::Message;
use serde::{Deserialize, Serialize};

use crate::model::permit::PermitTerms;
use crate::model::signature::{Seal, Signature, Unproven};
use crate::wire::pb::{Envelope, decision, quorum};
use crate::{text, wire};

/// Reasons go into the Commitment, whose size the runtime limits.
const MAX_REASON_CHARS: usize = 500;
/// Room for the mark that ends a shortened text.
const CUT_MARK_CHARS: usize = 30;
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
    /// `None` if its voter need not sign.
    #[serde(flatten)]
    pub seal: Option<Seal>,
}

/// A ballot as it travels, when anyone may have written it.
pub struct Cast {
    pub ballot: Ballot,
    pub signature: Option<Signature>,
}

/// A MACP ballot has room only for a reason, so the rest travels inside that.
#[derive(Serialize, Deserialize)]
struct Wrapped {
    format: String,
    reason: String,
    permit: Option<PermitTerms>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    signature: Option<Signature>,
}

impl Wrapped {
    fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|it| it.format == wire::BALLOT_FORMAT)
    }
}

impl Ballot {
    pub fn new(voter: &str, vote: Vote, reason: &str) -> Self {
        Self { voter: voter.to_owned(), vote, reason: reason.to_owned(), permit: None, seal: None }
    }

    /// Before it is signed: a reader that cut the reason would break the signature.
    pub fn fit_reason(&mut self) {
        if self.reason.chars().count() > MAX_REASON_CHARS {
            self.reason = text::shorten(&self.reason, MAX_REASON_CHARS - CUT_MARK_CHARS).into();
        }
    }

    pub fn signature(&self) -> Option<&Signature> {
        match &self.seal {
            Some(Seal::Signature(signature)) => Some(signature),
            _ => None,
        }
    }

    pub fn is_void(&self) -> bool {
        matches!(self.seal, Some(Seal::Void(_)))
    }

    pub fn is_revoked(&self) -> bool {
        self.seal == Some(Seal::Void(Unproven::Revoked))
    }

    /// For a ballot whose signature is only someone's word.
    pub fn without_signature(mut self) -> Self {
        self.seal.take_if(|seal| matches!(seal, Seal::Signature(_)));
        self
    }

    /// Such as `alice approved (signed)`.
    pub fn act(&self) -> String {
        let (voter, verb) = (&self.voter, self.vote.past_tense());
        match self.seal {
            None => format!("{voter} {verb}"),
            Some(Seal::Signature(_)) => format!("{voter} {verb} (signed)"),
            Some(Seal::Unverified(_)) => format!("{voter} {verb} (not signed)"),
            Some(Seal::Void(Unproven::Revoked)) => format!("{voter} was revoked, and has no vote"),
            Some(Seal::Void(_)) => format!("{voter}'s approval is void"),
        }
    }
}

impl Cast {
    /// What to send as its reason. Words that would read as an envelope are wrapped, and stay words.
    pub fn wire_reason(&self, has_envelopes: bool) -> String {
        let (Ballot { reason, permit, .. }, signature) =
            (self.ballot.clone(), self.signature.clone());
        let is_words = permit.is_none() && signature.is_none() && Wrapped::parse(&reason).is_none();
        if !has_envelopes || is_words {
            return reason;
        }
        let format = wire::BALLOT_FORMAT.to_owned();
        serde_json::to_string(&Wrapped { format, reason, permit, signature })
            .expect("it holds only plain values")
    }

    /// The ballot on `subject` that `envelope` casts, if it casts one.
    pub(super) fn read(
        envelope: &Envelope,
        mode: Mode,
        subject: &str,
        has_envelopes: bool,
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
        let (reason, permit, signature) =
            match has_envelopes.then(|| Wrapped::parse(&reason)).flatten() {
                Some(Wrapped { reason, permit, signature, .. }) => (reason, permit, signature),
                None => (reason, None, None),
            };
        let fits = |terms: &PermitTerms| {
            terms.for_ms > 0 && terms.under.as_ref().is_none_or(|dir| dir.len() <= MAX_FOLDER_BYTES)
        };
        let permit = permit.filter(|terms| vote == Vote::Approve && fits(terms));
        let reason = text::shorten(&reason, MAX_REASON_CHARS);
        let ballot = Ballot { permit, ..Ballot::new(&envelope.sender, vote, &reason) };
        (about == subject).then_some(Self { ballot, signature })
    }
}

impl std::fmt::Display for Ballot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.act())?;
        if let Some(Seal::Void(why)) = self.seal.as_ref().filter(|_| !self.is_revoked()) {
            return write!(f, ", and has spent their vote: {why}");
        }
        self.permit.iter().try_for_each(|terms| write!(f, ", with a permit {terms}"))?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, ": {}", self.reason) }
    }
}

pub fn has_rejection(ballots: &[Ballot]) -> bool {
    ballots.iter().any(|ballot| ballot.vote == Vote::Reject)
}

pub fn has_void(ballots: &[Ballot]) -> bool {
    ballots.iter().any(Ballot::is_void)
}

pub fn approvals(ballots: &[Ballot]) -> usize {
    ballots.iter().filter(|ballot| ballot.vote == Vote::Approve).count()
}
