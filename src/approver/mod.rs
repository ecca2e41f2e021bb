//! Seeing and deciding held calls. The terminal, the web inbox and the MCP tools all use this.

pub mod answer;
pub mod card;
pub mod diff;
mod fate;
mod feed;
pub mod fields;
mod held_call;
mod history;
mod leaves;
mod ledger;
pub mod listing;
mod notices;
mod permits;
mod queue;
mod receipt;
mod repeats;
mod report;
mod signing;
mod standing;
pub mod terminal;
mod tools;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::fate::{CallerState, Run};
pub use self::feed::{Feed, ProblemKind, Snapshot};
pub use self::held_call::{HeldCall, State};
pub use self::history::{HistoryPage, Place};
use self::ledger::{Lead, Ledger};
pub use self::notices::{Notice, NoticeKind};
pub use self::permits::LivePermit;
pub use self::queue::Queue;
pub use self::signing::{AskPassphrase, OwnKey, Sightings, Signer};
use self::standing::{Link, standings};
use crate::macp::Code;
use crate::macp::session::Session;
use crate::macp::session::history::{commitment, is_gone};
use crate::macp::{Client, OBSERVER, RuntimeError};
use crate::model::permit::PermitTerms;
use crate::model::signature::Assertion;
use crate::model::tally::{Ballot, Mode, Vote};
use crate::os::clock;
use crate::os::env::TOKEN_VARIABLE;
use crate::wire::pb::SessionMetadata;

const READS_AT_ONCE: usize = 32;

/// It displays as a plain sentence.
#[derive(Debug, thiserror::Error)]
pub enum ApproverError {
    #[error("{0}")]
    Refused(String),
    #[error(
        "the runtime refuses your token (UNAUTHENTICATED). If it was revoked, start again with a new one in {TOKEN_VARIABLE}"
    )]
    TokenRefused,
    #[error(transparent)]
    Runtime(RuntimeError),
}

impl From<RuntimeError> for ApproverError {
    fn from(error: RuntimeError) -> Self {
        match error.kind() {
            Code::Unauthenticated => Self::TokenRefused,
            Code::PolicyDenied if !error.reasons().is_empty() => {
                Self::Refused(format!("{error}: {}", error.reasons().join("; ")))
            }
            _ => Self::Runtime(error),
        }
    }
}

impl From<held_call::CannotVote> for ApproverError {
    fn from(why: held_call::CannotVote) -> Self {
        Self::Refused(why.to_string())
    }
}

impl From<signing::MustSign> for ApproverError {
    fn from(why: signing::MustSign) -> Self {
        Self::Refused(why.to_string())
    }
}

type Result<T> = std::result::Result<T, ApproverError>;

#[derive(Clone)]
pub struct Approver {
    client: Client,
    signer: Arc<Signer>,
}

/// What an approver decides.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    pub vote: Vote,
    #[serde(default)]
    pub reason: String,
    pub permit: Option<PermitTerms>,
    /// If they have signed it in a browser.
    pub passkey: Option<Assertion>,
}

impl Choice {
    pub fn new(vote: Vote, reason: &str, permit: Option<PermitTerms>) -> Self {
        Self { vote, reason: reason.to_owned(), permit, passkey: None }
    }
}

impl Approver {
    pub fn new(client: Client) -> Self {
        Self::signing(client, Signer::default())
    }

    pub fn signing(client: Client, signer: Signer) -> Self {
        Self { client, signer: signer.into() }
    }

    pub fn has_key(&self) -> bool {
        self.signer.key.is_some()
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn name(&self) -> &str {
        self.client.identity()
    }

    /// The calls that wait for this approver, in the order sent. With `all`, also those that do not.
    pub async fn list(&self, all: bool) -> Result<Vec<HeldCall>> {
        let mut sessions = self.client.sessions().await?;
        sessions.retain(|session| self.holds_call_for_me(session));
        repeats::keep_relevant(&mut sessions, if all { usize::MAX } else { 0 }, clock::wall_ms());
        let mut calls = self.with_standings(self.fetch_all(sessions).await?).await;
        calls.retain(|call| all || call.waits_for(self.name()));
        calls.sort_by_cached_key(HeldCall::order);
        Ok(calls)
    }

    /// `id` is a session id, or a prefix of one.
    pub async fn read(&self, id: &str) -> Result<HeldCall> {
        let call = self.read_session(id).await?;
        let twins = match call.state {
            State::Waiting => self.twins_of(&call).await?,
            _ => Vec::new(),
        };
        Ok(self.with_standings([call].into_iter().chain(twins).collect()).await.swap_remove(0))
    }

    /// The other calls that it might repeat.
    async fn twins_of(&self, call: &HeldCall) -> Result<Vec<HeldCall>> {
        let (mut sessions, now) = (self.client.sessions().await?, clock::wall_ms());
        sessions.retain(|it| it.context_id == call.context_id && self.holds_call_for_me(it));
        repeats::keep_relevant(&mut sessions, 0, now);
        sessions.retain(|session| session.session_id != call.session_id);
        let (ended, open): (Vec<_>, Vec<_>) =
            sessions.into_iter().partition(|session| State::of(session, now).has_ended());
        self.fetch_all(open.into_iter().rev().take(repeats::TWINS_READ).chain(ended).collect())
            .await
    }

    /// Adds what this machine's logs and gates say of `calls`, and which of them repeat others.
    async fn with_standings(&self, mut calls: Vec<HeldCall>) -> Vec<HeldCall> {
        let leads = calls.iter().filter_map(Lead::of).collect();
        let lookup = tokio::task::spawn_blocking(|| Ledger::default().look_up(leads));
        let findings = lookup.await.unwrap_or_default();
        let standings = standings(&calls.iter().collect::<Vec<_>>(), &findings, Link::Live);
        calls.iter_mut().zip(standings).for_each(|(call, standing)| call.set_standing(standing));
        calls
    }

    /// Only what its session says.
    async fn read_session(&self, id: &str) -> Result<HeldCall> {
        self.read_whole_id(&self.resolve(id).await?).await
    }

    async fn read_whole_id(&self, id: &str) -> Result<HeldCall> {
        let now = clock::wall_ms();
        let session = self.client.metadata(id).await.map_err(|error| match error.kind() {
            Code::Forbidden => {
                ApproverError::Refused(format!("{} is not an approver of {id}", self.name()))
            }
            Code::SessionNotFound => ApproverError::Refused(format!("there is no call {id}")),
            _ => error.into(),
        })?;
        self.fetch(session, now)
            .await?
            .filter(|call| call.session_id == id)
            .ok_or(ApproverError::Refused(format!("session {id} holds no tool call")))
    }

    /// Casts this approver's vote, and returns the call as it then stands, without `repeats`.
    pub async fn decide(&self, id: &str, vote: Vote, reason: &str) -> Result<HeldCall> {
        let call = self.send_vote(id, Choice::new(vote, reason, None)).await?;
        Ok(self.with_standing(call).await)
    }

    async fn with_standing(&self, call: HeldCall) -> HeldCall {
        self.with_standings(vec![call]).await.swap_remove(0)
    }

    /// As [`Self::decide`], for one who knows the call's standing already.
    pub async fn send_vote(&self, id: &str, choice: Choice) -> Result<HeldCall> {
        let Choice { vote, reason, permit, passkey } = choice;
        let mut call = self.read_session(id).await?;
        call.check_vote(self.name(), vote)?;
        permit.as_ref().map(|terms| call.permit_covers(terms)).transpose()?;
        let ballot = Ballot { permit, ..Ballot::new(self.name(), vote, &reason) };
        let cast = self.signer.signed((id, &call), ballot, passkey).await?;
        let (kind, payload) = call.poll().message(&cast);
        if let Err(error) =
            Session::presume(&self.client, &call.session_id, call.mode).send(kind, payload).await
        {
            return self.after_failed_vote(&call.session_id, vote, error).await;
        }
        call.add_own_ballot(cast);
        Ok(call)
    }

    async fn after_failed_vote(
        &self,
        id: &str,
        vote: Vote,
        error: RuntimeError,
    ) -> Result<HeldCall> {
        if !error.is_outage() {
            // Most likely another vote has just ended it.
            self.read_session(id).await?.check_vote(self.name(), vote)?;
            return Err(error.into());
        }
        // The answer was lost, and the vote may not have been.
        let is_ours = |ballot: &Ballot| ballot.voter == self.name() && ballot.vote == vote;
        self.read_session(id).await.ok().filter(|call| call.ballots.iter().any(is_ours)).ok_or_else(
            || {
                ApproverError::Refused(format!(
                    "the vote may or may not have counted, so look at the call again: {error}"
                ))
            },
        )
    }

    /// The whole session id that `prefix` starts.
    pub async fn resolve(&self, prefix: &str) -> Result<String> {
        let prefix = prefix.trim();
        if prefix.len() == uuid::fmt::Hyphenated::LENGTH {
            return Ok(prefix.to_owned());
        }
        let mut sessions = self.client.sessions().await?;
        sessions.retain(|session| !prefix.is_empty() && session.session_id.starts_with(prefix));
        if sessions.iter().any(|session| session.session_id == prefix) {
            return Ok(prefix.to_owned());
        }
        // Someone else's session matches only so that reading it can say whose it is.
        if sessions.iter().any(|session| self.holds_call_for_me(session)) {
            sessions.retain(|session| self.holds_call_for_me(session));
        }
        match sessions.as_slice() {
            [session] => Ok(session.session_id.clone()),
            [] => Err(ApproverError::Refused(format!("no call's id starts with {prefix:?}"))),
            several => Err(ApproverError::Refused(format!(
                "{} ids start with {prefix:?}: give more of it",
                several.len()
            ))),
        }
    }

    fn is_asked_in(&self, session: &SessionMetadata) -> bool {
        let me = self.name();
        Mode::from_id(&session.mode).is_some()
            && session.initiator != me
            && (me == OBSERVER || session.participants.iter().any(|name| name == me))
    }

    fn holds_call_for_me(&self, session: &SessionMetadata) -> bool {
        self.is_asked_in(session) && !LivePermit::is_session_of_one(session)
    }

    async fn fetch_all(&self, sessions: Vec<SessionMetadata>) -> Result<Vec<HeldCall>> {
        let now = clock::wall_ms();
        let reads = stream::iter(sessions).map(|session| self.fetch(session, now));
        let calls: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(calls.into_iter().flatten().collect())
    }

    /// `None` if the session is not a gate's, or its request has not arrived yet. `now` is when
    /// the runtime was asked for `session`.
    async fn fetch(&self, session: SessionMetadata, now: i64) -> Result<Option<HeldCall>> {
        match self.client.replay_and_revoked(&session.session_id, 0).await {
            Ok((messages, revoked)) => {
                Ok(HeldCall::from_history(session, &messages, &revoked, now).inspect(|call| {
                    // Also one that needs no signature, since that too is only the runtime's word.
                    if !call.state.has_ended() {
                        self.signer.sightings.note(&call.session_id, &call.context_id);
                    }
                }))
            }
            Err(error) if is_gone(&error) && session.context_id.starts_with("sha256:") => {
                let recorded = commitment(&self.client, &session.session_id).await;
                Ok(recorded.ok().and_then(|recorded| HeldCall::compacted(session, recorded, now)))
            }
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
