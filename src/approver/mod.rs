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
pub mod listing;
mod notices;
mod permits;
mod queue;
mod receipt;
mod report;
pub mod terminal;
mod tools;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use self::fate::{CallerState, Run};
pub use self::feed::{Feed, ProblemKind, Snapshot};
pub use self::held_call::{HeldCall, State};
pub use self::history::{HistoryPage, Place};
pub use self::notices::{Notice, NoticeKind};
pub use self::permits::LivePermit;
pub use self::queue::Queue;
use crate::macp::Code;
use crate::macp::session::Session;
use crate::macp::session::history::{commitment, is_gone};
use crate::macp::{Client, RuntimeError};
use crate::model::permit::PermitTerms;
use crate::model::tally::{Ballot, Mode, Vote};
use crate::os::clock;
use crate::wire::pb::SessionMetadata;

const READS_AT_ONCE: usize = 32;

/// It displays as a plain sentence.
#[derive(Debug, thiserror::Error)]
pub enum ApproverError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl From<held_call::CannotVote> for ApproverError {
    fn from(why: held_call::CannotVote) -> Self {
        Self::Refused(why.to_string())
    }
}

type Result<T> = std::result::Result<T, ApproverError>;

#[derive(Clone)]
pub struct Approver {
    client: Client,
}

impl Approver {
    pub fn new(client: Client) -> Self {
        Self { client }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn name(&self) -> &str {
        self.client.identity()
    }

    /// The calls that wait for this approver, in the order sent. With `all`, also those that do not.
    pub async fn list(&self, all: bool) -> Result<Vec<HeldCall>> {
        let now = clock::wall_ms();
        let mut sessions = self.client.sessions().await?;
        sessions.retain(|session| {
            self.is_asked_in(session) && (all || State::of(session, now) == State::Waiting)
        });
        let reads = stream::iter(sessions)
            .map(|session| self.fetch(session))
            .buffer_unordered(READS_AT_ONCE);
        let calls: Vec<_> = reads.try_collect().await?;
        let mut calls: Vec<_> =
            calls.into_iter().flatten().filter(|call| all || call.waits_for(self.name())).collect();
        calls.sort_by_cached_key(HeldCall::order);
        Ok(calls)
    }

    /// `id` is a session id, or a prefix of one.
    pub async fn read(&self, id: &str) -> Result<HeldCall> {
        let id = self.resolve(id).await?;
        let session = self.client.metadata(&id).await.map_err(|error| match error.kind() {
            Code::Forbidden => {
                ApproverError::Refused(format!("{} is not an approver of {id}", self.name()))
            }
            Code::SessionNotFound => ApproverError::Refused(format!("there is no call {id}")),
            _ => error.into(),
        })?;
        self.fetch(session)
            .await?
            .ok_or(ApproverError::Refused(format!("session {id} holds no tool call")))
    }

    /// Casts this approver's vote, and returns the call as it then stands.
    pub async fn decide(&self, id: &str, vote: Vote, reason: &str) -> Result<HeldCall> {
        self.cast(id, vote, reason, None).await
    }

    pub async fn cast(
        &self,
        id: &str,
        vote: Vote,
        reason: &str,
        permit: Option<PermitTerms>,
    ) -> Result<HeldCall> {
        let mut call = self.read(id).await?;
        call.check_vote(self.name(), vote)?;
        permit.as_ref().map(|terms| call.permit_covers(terms)).transpose()?;
        let ballot =
            Ballot { voter: self.name().to_owned(), vote, reason: reason.to_owned(), permit };
        let reason = ballot.wire_reason(call.permit_ms.is_some());
        let (kind, payload) = vote.message(call.mode, call.mode.subject(&call.context_id), &reason);
        if let Err(error) =
            Session::presume(&self.client, &call.session_id, call.mode).send(kind, payload).await
        {
            return self.after_failed_vote(&call.session_id, vote, error).await;
        }
        call.add_own_ballot(ballot);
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
            self.read(id).await?.check_vote(self.name(), vote)?;
            return Err(error.into());
        }
        // The answer was lost, and the vote may not have been.
        let is_ours = |ballot: &Ballot| ballot.voter == self.name() && ballot.vote == vote;
        self.read(id).await.ok().filter(|call| call.ballots.iter().any(is_ours)).ok_or_else(|| {
            ApproverError::Refused(format!(
                "the vote may or may not have counted, so look at the call again: {error}"
            ))
        })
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
        if sessions.iter().any(|session| self.is_asked_in(session)) {
            sessions.retain(|session| self.is_asked_in(session));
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
            && session.participants.iter().any(|name| name == me)
    }

    /// `None` if the session is not a gate's, or its request has not arrived yet.
    async fn fetch(&self, session: SessionMetadata) -> Result<Option<HeldCall>> {
        match self.client.replay(&session.session_id, 0).await {
            Ok(messages) => Ok(HeldCall::from_history(session, &messages, clock::wall_ms())),
            Err(error) if is_gone(&error) && session.context_id.starts_with("sha256:") => {
                let recorded = commitment(&self.client, &session.session_id).await;
                Ok(recorded
                    .ok()
                    .and_then(|recorded| HeldCall::compacted(session, recorded, clock::wall_ms())))
            }
            Err(error) if is_gone(&error) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
