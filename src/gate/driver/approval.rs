//! One held call's session, from its start to a grant or a refusal.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::inbox::{Inbox, Input};
use super::permit::{self, START_PATIENCE_MS};
use crate::evidence::audit::Log;
use crate::gate::authority::Given;
use crate::gate::refusal::Refusal;
use crate::gate::switchboard::Event;
use crate::macp::Code;
use crate::macp::session::{Ended, Grant, Open, Session, Settled, Terms};
use crate::macp::{Client, RuntimeError};
use crate::model::commitment::Anchor;
use crate::model::commitment::Reason;
use crate::model::poll::Sitting;
use crate::model::tally::{self, Approval, Tally};
use crate::model::{CallNumber, Source};
use crate::os::clock;
use crate::wire;
use crate::wire::pb::SessionState;

/// The last part of the grace period, kept for cancelling the session.
const CANCEL_PATIENCE_MS: i64 = 500;
const DEFAULT_PAYLOAD_LIMIT: usize = 1 << 20;

pub struct Approvals {
    pub client: Client,
    pub log: Option<Arc<Log>>,
    pub inbox: Inbox,
}

impl Approvals {
    /// Always ends in one [`Event::Decided`], by the TTL plus grace.
    pub async fn seek(
        &self,
        call: CallNumber,
        mut tally: Tally,
        source: &Source,
        withdrawn: CancellationToken,
    ) {
        let expires_at = clock::now_ms() + tally.approval().ttl_ms as i64;
        let give_up_at = expires_at + wire::EXPIRY_GRACE_MS as i64;

        let opening = timeout(
            clock::until(give_up_at),
            Box::pin(self.open(&mut tally, source, expires_at, &withdrawn)),
        );
        let session = match opening.await.unwrap_or_else(|_| Err(self.silence())) {
            Ok(session) => session,
            Err(refusal) => {
                return self.inbox.tell(Event::Decided {
                    call,
                    decision: Err(refusal),
                    permit: None,
                });
            }
        };
        let id = session.id().to_owned();
        let expires_at_unix_ms = session.sitting().expires_at_unix_ms;
        let sitting = Sitting { session_id: &id, expires_at_unix_ms };
        let session = session.via(&self.client.patient(give_up_at, expires_at));
        let tool = tally.call().tool().to_owned();

        let overdue = || sleep(clock::until(give_up_at - CANCEL_PATIENCE_MS));
        let settled = tokio::select! {
            biased;
            () = withdrawn.cancelled() => Err(Refusal::cancelled(&tool, "the request was withdrawn")),
            settled = self.count(call, session, &mut tally) => settled,
            () = overdue() => Err(Box::pin(self.overdue(&id)).await),
        };
        // A Commitment that is under way is not abandoned, or it would race with the cancellation.
        let decision = match settled {
            Ok(settled) => tokio::select! {
                decision = Box::pin(self.commit(settled, &tally, source)) => decision,
                () = overdue() => Err(Box::pin(self.overdue(&id)).await),
            },
            Err(refusal) => Err(refusal),
        };
        let decision = match decision {
            Err(refusal) if refusal.session.is_none() => {
                // Nobody may go on voting on a call that will not run.
                let client = self.client.patient(clock::now_ms() + START_PATIENCE_MS, 0);
                let cancel = Box::pin(client.cancel(&id, "the gate has refused the call"));
                let _ = timeout(clock::until(give_up_at), cancel).await;
                // A permit must not release a call that was rejected a moment ago.
                if withdrawn.is_cancelled() && tally.approval().permit_ms.is_some() {
                    let history =
                        timeout(clock::until(give_up_at), Box::pin(client.replay(&id, 2))).await;
                    history
                        .into_iter()
                        .flatten()
                        .flatten()
                        .for_each(|envelope| _ = tally.count(sitting, &envelope));
                }
                Err(refusal.in_session(&id, tally.ballots(), None))
            }
            decision => decision,
        };

        let (decision, permit) = match decision {
            Ok((grant, permit)) => (Ok(grant), permit),
            Err(refusal) => (Err(refusal), None),
        };
        self.inbox.tell(Event::Decided { call, decision, permit });
    }

    /// A start that is under way is never abandoned, or its session could not be cancelled.
    async fn open(
        &self,
        tally: &mut Tally,
        source: &Source,
        expires_at: i64,
        withdrawn: &CancellationToken,
    ) -> Result<Session<Open>, Refusal> {
        let Approval { keys: listed, approvers, ttl_ms, .. } = tally.approval();
        let mut ttl_ms = *ttl_ms;
        let client = self.client.patient(expires_at.min(clock::now_ms() + START_PATIENCE_MS), 0);
        // Kept apart from the policy, so that someone's new passkey disturbs no call that is held.
        let keys = client.with_enrolled_keys(listed, approvers).await?;
        if keys != *listed {
            *tally = tally.with_keys(keys);
        }
        drop(client);
        while !withdrawn.is_cancelled() {
            let client =
                self.client.patient(expires_at.min(clock::now_ms() + START_PATIENCE_MS), 0);
            let pause = client.pace(500);
            match Session::for_call(&client, tally)
                .with_source(source)
                .with_ttl_ms(ttl_ms)
                .open()
                .await
            {
                Err(error)
                    if error.kind() == Code::RateLimited && clock::until(expires_at) > pause =>
                {
                    withdrawn.run_until_cancelled(sleep(pause)).await;
                    // Time spent in the queue counts against the TTL.
                    ttl_ms = (clock::until(expires_at).as_millis() as u64).max(1);
                }
                opened => return Ok(opened?),
            }
        }
        Err(Refusal::cancelled(tally.call().tool(), "the request was withdrawn"))
    }

    /// Keeps `tally` current, so that a refusal can name the voters however this ends.
    async fn count(
        &self,
        call: CallNumber,
        session: Session<Open>,
        tally: &mut Tally,
    ) -> Result<Session<Settled>, Refusal> {
        let (id, expires_at, held) =
            (session.id().to_owned(), session.expires_at(), tally.call().clone());
        let tool = held.tool();
        if let Err(error) = Box::pin(self.ask(&session, tally)).await {
            return Err(self.explain(&id, tool, error).await);
        }
        self.inbox.tell(Event::Opened { call, session_id: id.clone(), expires_at });

        let on_ballot = |count: &Tally| {
            let (awaited, has_rejection) =
                (count.awaited().cloned().collect(), tally::has_rejection(count.ballots()));
            self.inbox.tell(Event::Counted { call, awaited, has_rejection })
        };
        let settled = session.settle(tally.snapshot(), |count| {
            on_ballot(count);
            *tally = count.snapshot();
        });
        settled.await.map_err(|ended| refusal_for(ended, &id, tool))
    }

    async fn commit(
        &self,
        settled: Session<Settled>,
        tally: &Tally,
        source: &Source,
    ) -> Result<(Grant, Option<Given>), Refusal> {
        let (id, server, tool) =
            (settled.id().to_owned(), tally.call().server(), tally.call().tool());

        let denied = Refusal::by_approvers(tool, &id);
        if tally.is_denied_by_cancelling() {
            return Err(denied);
        }
        let mut reason = Reason::new(tally, source.caller.clone(), self.anchor(tool).await?);
        let permit = permit::from_ballots(tally);
        reason.permit = permit.as_ref().map(|(permit, _)| permit.clone());
        let reason = reason.to_text();
        let action = if settled.is_positive() { wire::APPROVE_ACTION } else { wire::DENY_ACTION };
        let terms = Terms::new(action, &wire::authority_scope(server, tool), &reason);
        let committed = match Box::pin(settled.commit(terms)).await {
            Ok(committed) => committed,
            Err(error) => return Err(self.explain(&id, tool, error.into()).await),
        };
        let hash = committed.commitment_hash().to_owned();
        let mut given = None;
        if let Some((permit, folders)) = permit {
            let patience = clock::now_ms() + START_PATIENCE_MS;
            let client = self.client.patient(patience, patience);
            match timeout(
                clock::until(patience),
                Box::pin(committed.open_permit(&client, permit, source)),
            )
            .await
            {
                Ok(Ok(session)) => {
                    given = Some(Given { issued: session.issued.clone(), folders });
                    self.inbox.put(Input::PermitOpened(session.into()));
                }
                Ok(Err(error)) => tracing::warn!(
                    "session {id} approved its call, but its permit cannot be opened: {error}"
                ),
                Err(_) => tracing::warn!(
                    "session {id} approved its call, but its permit was not opened in time"
                ),
            }
        }
        let grant = committed.into_grant();
        Ok((grant.ok_or_else(|| denied.in_session(&id, tally.ballots(), Some(hash)))?, given))
    }

    async fn ask(&self, session: &Session<Open>, tally: &Tally) -> Result<(), Refusal> {
        let (tool, bytes) = (tally.call().tool(), tally.call().preimage().len());
        // A runtime may cut off an oversized message instead of answering, so it is not repeated.
        let is_large = bytes > DEFAULT_PAYLOAD_LIMIT;
        let impatient =
            is_large.then(|| Session::presume(&self.client, session.id(), tally.approval().mode));
        impatient.as_ref().unwrap_or(session).ask(tally).await.map_err(|error| match error.kind() {
            Code::PayloadTooLarge | Code::OutOfRange => Refusal::too_large(tool, bytes),
            Code::ResourceExhausted | Code::Internal if is_large => Refusal::too_large(tool, bytes),
            _ => error.into(),
        })
    }

    async fn anchor(&self, tool: &str) -> Result<Option<Anchor>, Refusal> {
        let Some(log) = &self.log else { return Ok(None) };
        log.anchor().await.map(Some).map_err(|error| Refusal::not_recorded(tool, error))
    }

    /// A message may have been refused only because the session had just ended.
    async fn explain(&self, id: &str, tool: &str, refusal: Refusal) -> Refusal {
        let state = Box::pin(self.client.metadata(id)).await.map(|metadata| metadata.state());
        match state.ok().and_then(Ended::from_state) {
            Some(ended) => refusal_for(ended, id, tool),
            None => refusal,
        }
    }

    /// The session has outlived its TTL: it is suspended, or the runtime is silent.
    async fn overdue(&self, id: &str) -> Refusal {
        let patience = Duration::from_millis(CANCEL_PATIENCE_MS as u64);
        match timeout(patience, self.client.cancel(id, "the session has outlived its TTL")).await {
            Ok(Ok(ack)) if ack.session_state() != SessionState::Resolved => {
                Refusal::session_ended(id, ack.session_state())
            }
            Ok(Err(error)) => error.into(),
            _ => self.silence(),
        }
    }

    fn silence(&self) -> Refusal {
        RuntimeError::timed_out(self.client.location()).into()
    }
}

fn refusal_for(ended: Ended, id: &str, tool: &str) -> Refusal {
    match ended {
        Ended::Expired => Refusal::session_ended(id, SessionState::Expired),
        Ended::Cancelled => Refusal::session_ended(id, SessionState::Cancelled),
        Ended::Preempted => Refusal::preempted(tool, id),
        Ended::Failed(error) => error.into(),
    }
}
