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
        // True once the count is over.
        let mut count = |envelope: &Envelope| {
            if tally.count(self.core.sitting(), envelope) {
                on_ballot(&tally);
            }
            tally.verdict().is_some() || envelope.message_type == "Commitment"
        };
        tokio::select! {
            biased;
            () = self.core.follow(&mut count) => {}
            ended = self.core.end() => return Err(ended),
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

    /// Expiry and cancellation put nothing on the stream, so they must be asked about.
    pub(super) async fn end(&self) -> Ended {
        let mut expires_at = self.expires_at;
        loop {
            // Calls that were held together should not all ask together.
            let pace = self.client.pace(POLL_MS / POLL_SLOWDOWN) * POLL_SLOWDOWN as u32;
            let jittered = ConstantBuilder::new().with_delay(pace * 2 / 3).with_jitter();
            let pace = jittered.build().next().unwrap_or(pace);
            let until_expiry = clock::until(expires_at + 5);
            sleep(if until_expiry.is_zero() { pace } else { pace.min(until_expiry) }).await;
            match Box::pin(self.client.metadata(&self.id)).await {
                Ok(metadata) => match Ended::from_state(metadata.state()) {
                    Some(ended) => return ended,
                    None => expires_at = metadata.expires_at_unix_ms,
                },
                Err(error) if error.is_outage() => {}
                Err(error) => return Ended::Failed(error),
            }
        }
    }
}
