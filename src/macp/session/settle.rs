//! Waiting for ballots.

use backon::{BackoffBuilder, ConstantBuilder};
use tokio::time::sleep;

use super::{Basis, Core, Open, Session, Settled};
use crate::macp::Code;
use crate::macp::{Result, RuntimeError};
use crate::model::tally::Tally;
use crate::os::clock;
use crate::wire::pb::{Envelope, SessionState};

/// The start and the request come before any ballot, and the request may be large.
const OWN_MESSAGES: u64 = 2;
const POLL_MS: u64 = 1000;
/// Polls only notice a cancellation by someone else, so in a crowd they can be rarer than retries.
const POLL_SLOWDOWN: u64 = 10;

/// How a session ended before its ballots decided it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Ended {
    /// Its TTL ran out.
    Expired,
    /// Someone cancelled it.
    Cancelled,
    /// Someone else recorded a Commitment, which grants nothing.
    Preempted,
    /// The runtime refused to show it any longer.
    Failed(RuntimeError),
}

impl Ended {
    pub(crate) fn from_state(state: SessionState) -> Option<Self> {
        match state {
            SessionState::Expired => Some(Self::Expired),
            SessionState::Cancelled => Some(Self::Cancelled),
            SessionState::Resolved => Some(Self::Preempted),
            _ => None,
        }
    }
}

impl Session<Open> {
    /// Counts ballots until they decide the call, and shows `on_ballot` the count after each.
    ///
    /// It waits out any outage of the runtime, so give it a timeout of your own.
    pub async fn settle(
        self,
        mut tally: Tally,
        mut on_ballot: impl FnMut(&Tally),
    ) -> std::result::Result<Session<Settled>, Ended> {
        if tally.call().context_id() != self.core.context_id {
            let mismatch =
                RuntimeError::new(Code::InvalidArgument, "the session is about another call");
            return Err(Ended::Failed(mismatch));
        }
        let approvers = tally.approval().approvers.clone();
        loop {
            let known = tally.revoked();
            // True once the count is over.
            let mut count = |envelope: &Envelope| {
                if tally.count(self.core.sitting(), envelope) {
                    on_ballot(&tally);
                }
                tally.verdict().is_some() || envelope.message_type == "Commitment"
            };
            let is_news = |name: &String| !known.contains(name) && approvers.contains(name);
            let revoked = tokio::select! {
                biased;
                // A runtime that cannot be asked still refuses a Commitment that counts someone revoked.
                () = self.core.follow(&mut count) => Box::pin(self.core.client.revoked_in(&self.core.id)).await.unwrap_or_default(),
                revoked = self.core.until_revoked(is_news) => revoked?,
            };
            if !tally.revoke(&revoked) {
                break;
            }
            on_ballot(&tally);
            if tally.verdict().is_some() {
                break;
            }
        }
        match tally.verdict() {
            Some(_) => {
                Ok(Session { core: self.core, phase: Settled { basis: Basis::Counted(tally) } })
            }
            None => Err(Ended::Preempted),
        }
    }
}

impl Core {
    /// Feeds every message to `count`, some more than once, until it has had enough.
    pub(super) async fn follow(&self, count: &mut impl FnMut(&Envelope) -> bool) {
        while !matches!(self.stream_into(count).await, Ok(true)) {
            // A runtime with few streams to spare can still be polled.
            let history = Box::pin(self.client.replay(&self.id, OWN_MESSAGES)).await;
            if history.is_ok_and(|history| history.iter().any(&mut *count)) {
                return;
            }
            sleep(self.client.pace(200)).await;
        }
    }

    async fn stream_into(&self, count: &mut impl FnMut(&Envelope) -> bool) -> Result<bool> {
        let mut subscription = Box::pin(self.client.subscribe(&self.id, OWN_MESSAGES)).await?;
        while let Some(envelope) = subscription.next().await? {
            if count(&envelope) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives all who are revoked, once one of them `matters`, unless the session ends first. None of
    /// that puts anything on the stream, so it must be asked about.
    pub(super) async fn until_revoked(
        &self,
        matters: impl Fn(&String) -> bool,
    ) -> std::result::Result<Vec<String>, Ended> {
        let mut expires_at = self.expires_at;
        loop {
            // Calls that were held together should not all ask together.
            let pace = self.client.pace(POLL_MS / POLL_SLOWDOWN) * POLL_SLOWDOWN as u32;
            let jittered = ConstantBuilder::new().with_delay(pace * 2 / 3).with_jitter();
            let pace = jittered.build().next().unwrap_or(pace);
            let until_expiry = clock::until(expires_at + 5);
            sleep(if until_expiry.is_zero() { pace } else { pace.min(until_expiry) }).await;
            match Box::pin(self.client.metadata_and_revoked(&self.id)).await {
                Ok((metadata, revoked)) => match Ended::from_state(metadata.state()) {
                    Some(ended) => return Err(ended),
                    None if revoked.iter().any(&matters) => return Ok(revoked),
                    None => expires_at = metadata.expires_at_unix_ms,
                },
                Err(error) if error.is_outage() => {}
                Err(error) => return Err(Ended::Failed(error)),
            }
        }
    }
}
