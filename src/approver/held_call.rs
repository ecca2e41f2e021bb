//! A gate's session, read as an approver must read it: the call comes from the hashed preimage alone.

use std::collections::BTreeMap;

use prost::Message;
use serde::Serialize;
use serde_json::Value;

use super::fate::{CallerState, Repeat, Run};
use crate::macp::session::history::RecordedCommitment;
use crate::model::call::{Call, is_gate_intent};
use crate::model::commitment::{Reason, commitment_hash};
use crate::model::permit::Permit;
use crate::model::poll::{Checked, Poll, Signing};
use crate::model::request::Request;
use crate::model::tally::{self, Ballot, Cast, Mode, RuleNote, Vote};
use crate::model::{CallNumber, Source, target};
use crate::text;
use crate::wire;
use crate::wire::json;
use crate::wire::pb::{self, Envelope, SessionMetadata, SessionState};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Waiting,
    Suspended,
    Approved,
    Denied,
    Expired,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HeldCall {
    pub session_id: String,
    #[serde(serialize_with = "mode_id")]
    pub mode: Mode,
    pub state: State,
    pub asked_by: String,
    pub context_id: String,
    /// These three are set together, and only if they hash to `context_id`.
    pub server: Option<String>,
    pub tool: Option<String>,
    pub arguments: Option<Value>,
    /// Why they are not set.
    pub flaw: Option<String>,
    pub description: Option<String>,
    pub approvers: Vec<String>,
    /// Those of them whose approval is void unless they sign it.
    pub must_sign: Vec<String>,
    /// A twin's Decision session does not say.
    pub threshold: Option<usize>,
    pub veto: bool,
    pub approvals: usize,
    pub ballots: Vec<Ballot>,
    pub started_at_unix_ms: i64,
    pub expires_at_unix_ms: i64,
    pub commitment_hash: Option<String>,
    pub source: Option<Source>,
    /// The longest permit that its rule offers.
    pub permit_ms: Option<u64>,
    /// The permit in its Commitment.
    pub granted_permit: Option<Permit>,
    /// The path, URL or recipient among its arguments.
    pub target: Option<String>,
    pub run: Run,
    /// `None` if that is unknown, or no longer matters.
    pub caller: Option<CallerState>,
    /// The id of the permit that released it, in place of an approval.
    pub permit: Option<String>,
    /// Only while it waits.
    pub repeats: Option<Repeat>,
    /// The id of the audit log that its Commitment pins.
    #[serde(skip)]
    pub(super) anchored_in: Option<String>,
    #[serde(skip)]
    pub signing: Signing,
    #[serde(skip)]
    pub(super) last_message_at: i64,
    #[serde(skip)]
    pub(super) is_compacted: bool,
}

pub(super) fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

fn mode_id<S: serde::Serializer>(mode: &Mode, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(mode.id())
}

#[derive(Debug, thiserror::Error)]
pub enum CannotVote {
    #[error("{name} is not an approver of {call}; its approvers are {}", .approvers.join(", "))]
    NotAsked { name: String, call: String, approvers: Vec<String> },
    #[error("{name} has already voted on {call} ({}), and a vote cannot be changed", .earlier.past_tense())]
    AlreadyVoted { name: String, call: String, earlier: Vote },
    #[error("{name} cannot vote on {call}: a void approval in that name has spent the vote")]
    Spent { name: String, call: String },
    #[error("{name} cannot vote on {call}: their access was revoked while it waited")]
    Revoked { name: String, call: String },
    #[error("{call} is suspended, and takes no votes until it is resumed")]
    Suspended { call: String },
    #[error("it is too late to vote: {call} has expired")]
    Expired { call: String },
    #[error("it is too late to vote: {call} was already {}", .state.name())]
    Ended { call: String, state: State },
    #[error("{call} cannot be approved: {flaw}")]
    Flawed { call: String, flaw: String },
}

impl State {
    /// A resolved session counts as denied until its Commitment has been read.
    pub fn of(session: &SessionMetadata, now: i64) -> Self {
        match session.state() {
            // A listing shows an expiry only after the runtime's next sweep.
            SessionState::Open if now < session.expires_at_unix_ms => Self::Waiting,
            SessionState::Open | SessionState::Expired => Self::Expired,
            SessionState::Suspended => Self::Suspended,
            SessionState::Resolved => Self::Denied,
            SessionState::Cancelled | SessionState::Unspecified => Self::Cancelled,
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Waiting | Self::Suspended)
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl HeldCall {
    fn blank(session: SessionMetadata, now: i64) -> Option<Self> {
        Some(Self {
            mode: Mode::from_id(&session.mode)?,
            state: State::of(&session, now),
            approvers: session
                .participants
                .into_iter()
                .filter(|name| *name != session.initiator)
                .collect(),
            session_id: session.session_id,
            asked_by: session.initiator,
            context_id: session.context_id,
            server: None,
            tool: None,
            arguments: None,
            flaw: None,
            description: None,
            must_sign: Vec::new(),
            signing: Signing::default(),
            threshold: None,
            veto: false,
            approvals: 0,
            ballots: Vec::new(),
            started_at_unix_ms: session.started_at_unix_ms,
            expires_at_unix_ms: session.expires_at_unix_ms,
            commitment_hash: None,
            source: None,
            permit_ms: None,
            granted_permit: None,
            target: None,
            run: Run::NotRun,
            caller: None,
            permit: None,
            repeats: None,
            anchored_in: None,
            last_message_at: session.started_at_unix_ms,
            is_compacted: false,
        })
    }

    pub(super) fn from_history(
        session: SessionMetadata,
        history: &[Envelope],
        revoked: &[String],
        now: i64,
    ) -> Option<Self> {
        let mut held = Self::blank(session, now)?;
        let start = pb::SessionStartPayload::decode(history.first()?.payload.as_slice()).ok()?;
        let request = history.iter().find_map(|envelope| Request::read(envelope, held.mode))?;
        if !is_gate_intent(&start.intent) && !request.action.starts_with(&wire::action("")) {
            return None;
        }
        let note = RuleNote::of(&start);
        held.last_message_at = held.last_message_at.max(history.last()?.timestamp_unix_ms);
        (held.source, held.permit_ms) = (Source::of(&start), note.permit_ms);
        (held.description, held.threshold, held.veto) =
            (note.description, request.threshold.or(note.threshold), note.veto);
        held.signing = Signing::of(&start);
        held.must_sign = held.signing.keys.iter().map(|(name, _)| name.clone()).collect();

        let subject = held.mode.subject(&held.context_id);
        match Call::from_preimage(&request.preimage) {
            Some(call) if call.context_id() == held.context_id && request.subject == subject => {
                (held.server, held.tool) =
                    (Some(call.server().to_owned()), Some(call.tool().to_owned()));
                let arguments = held.arguments.insert(call.arguments_value());
                held.target = target::of(arguments).map(|target| target.to_string());
            }
            _ => held.flaw = Some(
                "the request does not match the session's context_id, so what would run is unknown"
                    .into(),
            ),
        }
        let (out, voters): (Vec<_>, Vec<_>) =
            held.approvers.iter().partition(|it| revoked.contains(it));
        let cast = history.iter().filter(|envelope| voters.contains(&&envelope.sender));
        let cast = cast.filter_map(|it| held.poll().read(it));
        held.ballots =
            out.into_iter().map(|it| Checked::revoked(it)).chain(cast).map(Ballot::from).collect();
        held.approvals = tally::approvals(&held.ballots);
        if held.state == State::Cancelled && held.is_denied_by_cancelling() {
            held.state = State::Denied;
        }
        if let Some(commitment) =
            history.iter().find(|envelope| envelope.message_type == "Commitment")
        {
            held.conclude(&commitment.payload, commitment.sender == held.asked_by);
        }
        Some(held)
    }

    pub fn poll(&self) -> Poll<'_> {
        Poll {
            sitting: self.signing.sitting(&self.session_id),
            mode: self.mode,
            context_id: &self.context_id,
            offers_permit: self.permit_ms.is_some(),
            keys: &self.signing.keys,
        }
    }

    /// That is how a gate answers a veto in Quorum mode, or a loss to void approvals.
    fn is_denied_by_cancelling(&self) -> bool {
        let in_reach = self.approvals + self.approvers.len().saturating_sub(self.ballots.len());
        let is_lost = self.threshold.is_some_and(|needed| in_reach < needed);
        (self.veto && tally::has_rejection(&self.ballots))
            || (is_lost && tally::has_void(&self.ballots))
    }

    /// An ended session of which the runtime has kept only the outcome.
    pub(super) fn compacted(
        session: SessionMetadata,
        recorded: Option<RecordedCommitment>,
        now: i64,
    ) -> Option<Self> {
        let mut held = Self::blank(session, now)?;
        held.is_compacted = true;
        held.flaw =
            Some("the runtime has compacted this session's history: the call is gone, and the votes are only what its Commitment claims".into());
        let reason = recorded.and_then(|recorded| held.conclude(&recorded.wire, true));
        if let Some(reason) = reason.as_deref().and_then(Reason::parse) {
            held.approvals = tally::approvals(&reason.ballots);
            held.threshold = Some(reason.threshold);
            held.ballots = reason.ballots.into_iter().map(Ballot::without_signature).collect();
        }
        Some(held)
    }

    /// Returns the Commitment's reason.
    fn conclude(&mut self, wire: &[u8], by_gate: bool) -> Option<String> {
        let payload = pb::CommitmentPayload::decode(wire).ok()?;
        self.state =
            if payload.outcome_positive && by_gate { State::Approved } else { State::Denied };
        self.commitment_hash = commitment_hash(wire);
        if let Some(Reason { permit, audit, .. }) = Reason::parse(&payload.reason) {
            self.granted_permit = permit.filter(|_| self.state == State::Approved);
            self.anchored_in = audit.map(|anchor| anchor.log);
        }
        Some(payload.reason)
    }

    pub(super) fn add_own_ballot(&mut self, cast: Cast) {
        self.ballots.push(self.poll().check(cast).into());
        self.approvals = tally::approvals(&self.ballots);
    }

    /// What a row shows in place of the arguments, if anything can stand for them.
    pub fn brief_target(&self, chars: usize) -> Option<String> {
        target::of(self.arguments.as_ref()?)?.brief(chars)
    }

    pub fn waits_for(&self, name: &str) -> bool {
        self.check_vote(name, Vote::Reject).is_ok()
    }

    /// Why `name` cannot cast `vote` now.
    pub fn check_vote(&self, name: &str, vote: Vote) -> Result<(), CannotVote> {
        let (call, name) = (self.label(), name.to_owned());
        let earlier = self.ballots.iter().find(|ballot| ballot.voter == name);
        Err(match (earlier, self.state, &self.flaw) {
            _ if !self.is_put_to(&name) => {
                CannotVote::NotAsked { name, call, approvers: self.approvers.clone() }
            }
            (Some(earlier), _, _) if earlier.is_revoked() => CannotVote::Revoked { name, call },
            (Some(earlier), _, _) if earlier.is_void() => CannotVote::Spent { name, call },
            (Some(earlier), _, _) => CannotVote::AlreadyVoted { name, call, earlier: earlier.vote },
            (None, State::Suspended, _) => CannotVote::Suspended { call },
            (None, State::Expired, _) => CannotVote::Expired { call },
            (None, state, _) if state.has_ended() => CannotVote::Ended { call, state },
            (None, _, Some(flaw)) if vote == Vote::Approve => {
                CannotVote::Flawed { call, flaw: flaw.clone() }
            }
            _ => return Ok(()),
        })
    }

    /// Such as `files/write_file`.
    pub fn title(&self) -> String {
        match (&self.server, &self.tool) {
            (Some(server), Some(tool)) => {
                text::shorten(&format!("{server}/{tool}"), 120).into_owned()
            }
            _ => "an unverified call".to_owned(),
        }
    }

    pub(super) fn label(&self) -> String {
        format!("{} ({})", self.title(), self.short_id())
    }

    pub fn short_id(&self) -> &str {
        short_id(&self.session_id)
    }

    /// The agent, if a gateway asks for it, or else the gate.
    pub fn asker(&self) -> String {
        match self.source.as_ref().and_then(|source| source.caller.as_ref()) {
            Some(agent) => {
                format!("{} via {}", text::shorten(&agent.to_string(), 120), self.asked_by)
            }
            None => self.asked_by.clone(),
        }
    }

    pub fn is_put_to(&self, name: &str) -> bool {
        self.approvers.iter().any(|approver| approver == name)
    }

    pub fn is_destructive(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.destructive)
    }

    /// Sorts calls as their callers sent them, which is not how their sessions opened.
    pub fn order(&self) -> (i64, CallNumber, String) {
        let (sent_at, number) = match &self.source {
            Some(source) => (source.received_at_unix_ms, source.call),
            None => (self.started_at_unix_ms, CallNumber::default()),
        };
        (sent_at, number, self.session_id.clone())
    }

    /// The same for waiting calls that one row can stand for: one call, from one asker, host and
    /// project, with the same votes and the same news of its caller. Any other call has its own.
    pub fn group(&self) -> String {
        if self.state != State::Waiting || self.flaw.is_some() {
            return self.session_id.clone();
        }
        let place =
            self.source.as_ref().map(|source| (&source.host, &source.project, &source.caller));
        let votes: BTreeMap<_, _> = self.ballots.iter().map(|it| (&it.voter, it.vote)).collect();
        let caller = self.caller.filter(|caller| *caller != CallerState::Waiting);
        let shared = serde_json::json!([self.context_id, self.asked_by, place, votes, caller]);
        json::sha256(shared.to_string())
    }

    /// Such as `1/2`: the approvals so far, and those needed.
    pub fn tally(&self) -> String {
        format!(
            "{}/{}",
            self.approvals,
            self.threshold.map_or("?".to_owned(), |count| count.to_string())
        )
    }
}
