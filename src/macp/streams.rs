//! Reading the runtime's streams.

use tokio::sync::OwnedSemaphorePermit;
use tonic::Streaming;

use super::error::Result;
use crate::wire::pb::{self, Envelope, SessionMetadata, stream_session_response};

pub(crate) struct Subscription {
    pub(super) stream: Streaming<pb::StreamSessionResponse>,
    /// Until our half ends too, the stream keeps its place on the connection.
    pub(super) _sending: tokio::sync::mpsc::Sender<pb::StreamSessionRequest>,
    pub(super) _slot: OwnedSemaphorePermit,
}

impl Subscription {
    pub async fn next(&mut self) -> Result<Option<Envelope>> {
        next_envelope(&mut self.stream).await
    }
}

pub(crate) struct SessionWatch {
    pub(super) stream: Streaming<pb::WatchSessionsResponse>,
    pub(super) _slot: OwnedSemaphorePermit,
}

impl SessionWatch {
    /// `None` once the stream is lost.
    pub async fn next(&mut self) -> Option<SessionMetadata> {
        loop {
            let event = self.stream.message().await.ok()??.event;
            if let Some(session) = event.and_then(|event| event.session) {
                return Some(session);
            }
        }
    }
}

pub(super) fn subscription(session_id: &str, skip: u64) -> pb::StreamSessionRequest {
    pb::StreamSessionRequest {
        envelope: None,
        subscribe_session_id: session_id.to_owned(),
        after_sequence: skip,
    }
}

pub(super) async fn next_envelope(
    stream: &mut Streaming<pb::StreamSessionResponse>,
) -> Result<Option<Envelope>> {
    while let Some(frame) = stream.message().await? {
        match frame.response {
            Some(stream_session_response::Response::Envelope(envelope)) => {
                return Ok(Some(envelope));
            }
            Some(stream_session_response::Response::Error(error)) => return Err(error.into()),
            None => {}
        }
    }
    Ok(None)
}
