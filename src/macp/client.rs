//! The gRPC client of a MACP runtime. The embedded runtime is reached the same way.

use std::sync::Arc;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_stream::StreamExt;
use tonic::metadata::{Ascii, MetadataMap, MetadataValue};
use tonic::{Request, Response, Status};

use super::connections::{Connections, Dial, Stub};
use super::error::{Code, Result, RuntimeError};
use super::settings::{Location, Settings};
use super::streams::{SessionWatch, Subscription, next_envelope, subscription};
use crate::model::keys::{Keyring, Published};
use crate::os::clock;
use crate::wire;
use crate::wire::pb::{self, Ack, Envelope, SessionMetadata};

/// Tells a runtime that we host which session to bring back from disk.
pub const SESSION_HEADER: &str = "macp-mcp-session";
/// Asks a team's runtime whether a name has a token. Its reply has `yes` or `no` under this header.
pub const KNOWS_HEADER: &str = "macp-mcp-knows";
/// In a team's runtime's reply about a session: those participants who have lost their access.
pub const REVOKED_HEADER: &str = "macp-mcp-revoked";
/// The identity that reads every session of a runtime in its own process. No token can stand for it.
pub const OBSERVER: &str = "the observer";
/// How many ended sessions, the newest, a runtime that we host has in its list.
pub const LISTED_ENDED_SESSIONS: usize = 1000;
const RPC_DEADLINE: Duration = Duration::from_secs(10);
/// Below the runtime's default of 64 per connection, so a deadline is not spent queueing.
const CONCURRENT_RPCS: usize = 32;

/// A connection to a MACP runtime, as one identity. Clones share it.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
    /// Until when an outage or a rate limit is waited out, in Unix milliseconds.
    outage_patience: i64,
    rate_limit_patience: i64,
}

struct Shared {
    identity: String,
    authorization: MetadataValue<Ascii>,
    /// Its runtime knows people, and so may have their keys, or revoke them.
    is_in_team: bool,
    connections: Arc<Connections>,
    rpc_slots: Semaphore,
}

impl Client {
    /// Configures a client from the `MACP_*` variables. It connects on first use, and if no
    /// runtime is configured, starts the embedded one with the `macp-mcp` on `PATH`.
    pub fn from_env() -> Result<Self> {
        let settings = Settings::from_env(None, "macp-mcp".into());
        Ok(Self::new(
            &settings.map_err(|why| RuntimeError::new(Code::InvalidArgument, why.to_string()))?,
        ))
    }

    pub(crate) fn new(settings: &Settings) -> Self {
        let connections = Connections::new(settings.runtime.clone(), None);
        Self::over(connections.into(), &settings.agent_id, settings.token.as_deref())
    }

    /// For a runtime in this process, which takes our word for who we are.
    pub(crate) fn in_process(identity: &str, known_as: Location, dial: Dial) -> Self {
        Self::over(Connections::new(known_as, Some(dial)).into(), identity, Some(identity))
    }

    /// Another identity on the same connections to a runtime in this process.
    pub(crate) fn acting_as(&self, identity: &str) -> Self {
        Self::over(self.shared.connections.clone(), identity, Some(identity))
    }

    fn over(connections: Arc<Connections>, identity: &str, token: Option<&str>) -> Self {
        let bearer = token.unwrap_or(identity);
        let mut authorization: MetadataValue<Ascii> =
            format!("Bearer {bearer}").parse().expect("settings hold a printable bearer value");
        authorization.set_sensitive(true);
        let shared = Shared {
            identity: identity.to_owned(),
            authorization,
            is_in_team: token.is_some(),
            connections,
            rpc_slots: Semaphore::new(CONCURRENT_RPCS),
        };
        Self { shared: Arc::new(shared), outage_patience: 0, rate_limit_patience: 0 }
    }

    /// A client that repeats a failed request until the given times. Every request is idempotent.
    pub(crate) fn patient(&self, outage_patience: i64, rate_limit_patience: i64) -> Self {
        Self { shared: self.shared.clone(), outage_patience, rate_limit_patience }
    }

    pub(crate) fn identity(&self) -> &str {
        &self.shared.identity
    }

    pub(crate) fn location(&self) -> &Location {
        self.shared.connections.location()
    }

    /// How long to wait between tries or polls. It grows with the number of tasks that share this
    /// client, so that together they make a thousand requests a second at most.
    pub(crate) fn pace(&self, at_least_ms: u64) -> Duration {
        Duration::from_millis(at_least_ms.max(Arc::strong_count(&self.shared) as u64))
    }

    pub(crate) async fn send(
        &self,
        session_id: &str,
        mode: &str,
        message_type: &str,
        payload: Vec<u8>,
    ) -> Result<Ack> {
        let envelope = Envelope {
            macp_version: wire::MACP_VERSION.to_owned(),
            mode: mode.to_owned(),
            message_type: message_type.to_owned(),
            message_id: uuid::Uuid::new_v4().to_string(),
            session_id: session_id.to_owned(),
            sender: self.identity().to_owned(),
            timestamp_unix_ms: clock::wall_ms(),
            payload,
        };
        let message = pb::SendRequest { envelope: Some(envelope) };
        self.call(session_id, message, |mut stub, request| async move {
            accepted(stub.send(request).await?.into_inner().ack)
        })
        .await
    }

    /// Whether the runtime takes us for who we say that we are. It checks a message's sender
    /// against the token before it looks for the session, so this changes nothing.
    pub(crate) async fn check_identity(&self) -> Result<()> {
        let nowhere = uuid::Uuid::new_v4().to_string();
        match self
            .send(&nowhere, crate::model::tally::Mode::Quorum.id(), "Abstain", Vec::new())
            .await
        {
            Err(error) if error.is_outage() => Err(error),
            Err(error) if error.kind() == Code::Unauthenticated => {
                let (runtime, identity) = (self.location(), self.identity());
                Err(RuntimeError::new(
                    error.kind(),
                    format!("{runtime} does not accept this token as {identity}'s"),
                ))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn cancel(&self, session_id: &str, reason: &str) -> Result<Ack> {
        let message =
            pb::CancelSessionRequest { session_id: session_id.into(), reason: reason.into() };
        self.call(session_id, message, |mut stub, request| async move {
            accepted(stub.cancel_session(request).await?.into_inner().ack)
        })
        .await
    }

    pub(crate) async fn metadata(&self, session_id: &str) -> Result<SessionMetadata> {
        Ok(self.metadata_and_revoked(session_id).await?.0)
    }

    /// Those of its participants who have lost their access. Only a team's runtime is asked.
    pub(crate) async fn revoked_in(&self, session_id: &str) -> Result<Vec<String>> {
        match self.shared.is_in_team {
            true => Ok(self.metadata_and_revoked(session_id).await?.1),
            false => Ok(Vec::new()),
        }
    }

    pub(crate) async fn metadata_and_revoked(
        &self,
        session_id: &str,
    ) -> Result<(SessionMetadata, Vec<String>)> {
        let message = pb::GetSessionRequest { session_id: session_id.into() };
        self.call(session_id, message, |mut stub, request| async move {
            let (headers, reply, _) = stub.get_session(request).await?.into_parts();
            Ok((reply.metadata.unwrap_or_default(), revoked(&headers)))
        })
        .await
    }

    /// Every session that the runtime has in memory, whoever takes part in it.
    pub(crate) async fn sessions(&self) -> Result<Vec<SessionMetadata>> {
        let (mut sessions, mut page_token) = (Vec::new(), String::new());
        loop {
            let message = pb::ListSessionsRequest { page_size: 1000, page_token };
            let page = self.call("", message, |mut stub, request| async move {
                Ok(stub.list_sessions(request).await?.into_inner())
            });
            let page = page.await?;
            sessions.extend(page.sessions);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return Ok(sessions);
            }
        }
    }

    /// The history after its first `skip` messages. Closing our side of the stream makes the
    /// runtime end it exactly there, so no idle wait is needed.
    pub(crate) async fn replay(&self, session_id: &str, skip: u64) -> Result<Vec<Envelope>> {
        Ok(self.replay_and_revoked(session_id, skip).await?.0)
    }

    pub(crate) async fn replay_and_revoked(
        &self,
        session_id: &str,
        skip: u64,
    ) -> Result<(Vec<Envelope>, Vec<String>)> {
        self.call(session_id, subscription(session_id, skip), |mut stub, request| async move {
            let (headers, mut stream, _) =
                stub.stream_session(request.map(tokio_stream::once)).await?.into_parts();
            let mut history = Vec::new();
            while let Some(envelope) = next_envelope(&mut stream).await? {
                history.push(envelope);
            }
            Ok((history, revoked(&headers)))
        })
        .await
    }

    /// The history after its first `skip` messages, and then each new message.
    pub(crate) async fn subscribe(&self, session_id: &str, skip: u64) -> Result<Subscription> {
        let (mut stub, slot) = self.shared.connections.for_long_stream()?;
        let (_sending, later) = tokio::sync::mpsc::channel(1);
        let later = tokio_stream::wrappers::ReceiverStream::new(later);
        let frames = tokio_stream::once(subscription(session_id, skip)).chain(later);
        let stream =
            self.open_stream(stub.stream_session(self.request(session_id, frames))).await?;
        Ok(Subscription { stream, _sending, _slot: slot })
    }

    /// Every session, and then each one that starts or ends.
    pub(crate) async fn watch_sessions(&self) -> Result<SessionWatch> {
        let (mut stub, slot) = self.shared.connections.for_long_stream()?;
        let request = self.request("", pb::WatchSessionsRequest {});
        Ok(SessionWatch {
            stream: self.open_stream(stub.watch_sessions(request)).await?,
            _slot: slot,
        })
    }

    pub(crate) async fn receipt(&self, session_id: &str) -> Result<String> {
        let message = pb::GetDecisionReceiptRequest { session_id: session_id.into() };
        self.call(session_id, message, |mut stub, request| async move {
            Ok(stub.get_decision_receipt(request).await?.into_inner().receipt_json)
        })
        .await
    }

    pub(crate) async fn receipt_keys(&self) -> Result<String> {
        self.call("", pb::GetReceiptKeysRequest {}, |mut stub, request| async move {
            Ok(stub.get_receipt_keys(request).await?.into_inner().jwks_json)
        })
        .await
    }

    /// `listed`, with the passkeys that `approvers` have enrolled. A runtime in another process could
    /// enrol a key of its own, so it adds none for someone whose keys are listed.
    pub(crate) async fn with_enrolled_keys(
        &self,
        listed: &Keyring,
        approvers: &[String],
    ) -> Result<Keyring> {
        if !self.shared.is_in_team {
            return Ok(listed.clone());
        }
        let published = match self.receipt_keys().await {
            Err(error) if error.kind() == Code::Unimplemented => Published::default(),
            Ok(keys) if keys.is_empty() => Published::default(),
            keys => serde_json::from_str(&keys?).map_err(|why| {
                RuntimeError::new(
                    Code::Internal,
                    format!("the runtime's keys cannot be read: {why}"),
                )
            })?,
        };
        let is_ours = self.shared.connections.is_in_process();
        let open = approvers.iter().filter(|name| is_ours || listed.of(name).is_none());
        Ok(listed.with(&published.approvers.among(&open.cloned().collect::<Vec<_>>())))
    }

    /// `None` from a runtime that does not say, or has no tokens.
    pub(crate) async fn knows(&self, name: &str) -> Result<Option<bool>> {
        // What a header cannot carry, no token can stand for.
        let name = &name.parse().unwrap_or(MetadataValue::<Ascii>::from_static(""));
        self.call("", pb::GetReceiptKeysRequest {}, |mut stub, mut request| async move {
            request.metadata_mut().insert(KNOWS_HEADER, name.clone());
            let reply = stub.get_receipt_keys(request).await?;
            Ok(reply.metadata().get(KNOWS_HEADER).map(|answer| answer == "yes"))
        })
        .await
    }

    pub(crate) async fn policy(&self, policy_id: &str) -> Result<pb::PolicyDescriptor> {
        let message = pb::GetPolicyRequest { policy_id: policy_id.into() };
        self.call("", message, |mut stub, request| async move {
            Ok(stub.get_policy(request).await?.into_inner().policy_descriptor.unwrap_or_default())
        })
        .await
    }

    fn request<T>(&self, session_id: &str, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert("authorization", self.shared.authorization.clone());
        if let Ok(session_id @ MetadataValue::<Ascii> { .. }) = session_id.parse()
            && session_id.len() == uuid::fmt::Hyphenated::LENGTH
        {
            request.metadata_mut().insert(SESSION_HEADER, session_id);
        }
        request
    }

    async fn call<M: Clone, T, F: Future<Output = Result<T>>>(
        &self,
        session_id: &str,
        message: M,
        rpc: impl Fn(Stub, Request<M>) -> F,
    ) -> Result<T> {
        let attempt = || async {
            let _slot = self.shared.rpc_slots.acquire().await;
            let stub = self.shared.connections.for_short_call()?;
            // Boxed, because thousands of calls may be queued for a slot.
            self.within_deadline(Box::pin(rpc(stub, self.request(session_id, message.clone()))))
                .await
        };
        let mut is_first_try = true;
        let pause_after = |error: &RuntimeError, _| {
            let patience = match error.kind() {
                // The connection may have been to a runtime that has since restarted.
                _ if error.is_disconnect() && std::mem::take(&mut is_first_try) => {
                    return Some(Duration::ZERO);
                }
                _ if error.is_outage() => self.outage_patience,
                Code::RateLimited => self.rate_limit_patience,
                _ => return None,
            };
            Some(self.pace(250)).filter(|pause| *pause < clock::until(patience))
        };
        attempt.retry(ConstantBuilder::new().without_max_times()).adjust(pause_after).await
    }

    async fn open_stream<T>(
        &self,
        opening: impl Future<Output = std::result::Result<Response<T>, Status>>,
    ) -> Result<T> {
        self.within_deadline(Box::pin(async { Ok(opening.await?.into_inner()) })).await
    }

    async fn within_deadline<T>(&self, rpc: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = timeout(RPC_DEADLINE, rpc).await;
        let outcome = outcome.map_err(|_| RuntimeError::timed_out(self.location()))?;
        outcome.map_err(|error| error.at(self.location()))
    }
}

fn revoked(headers: &MetadataMap) -> Vec<String> {
    let names = headers.get(REVOKED_HEADER).and_then(|names| names.to_str().ok());
    names.unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

fn accepted(ack: Option<Ack>) -> Result<Ack> {
    match ack.unwrap_or_default() {
        ack if ack.ok => Ok(ack),
        ack => Err(ack.error.unwrap_or_default().into()),
    }
}
