//! Following a session for our own clients, straight from its log.
//!
//! The runtime's own stream costs a queue of over 50 KiB for each session, which it keeps after the
//! stream. And it outlives its session, while older gates never end their half.

use std::sync::Arc;

use futures_util::{Stream, TryStreamExt, stream};
use macp_runtime::pb::stream_session_response::Response as Reply;
use macp_runtime::pb::{Envelope, StreamSessionRequest, StreamSessionResponse};
use tokio::sync::watch;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};

use super::Host;
use crate::wire::SmallBuffers;

/// Answers a `StreamSession` that only subscribes to `id`. The caller has checked who may read it.
pub async fn serve(
    host: &Arc<Host>,
    id: &str,
    request: http::Request<Body>,
) -> http::Response<Body> {
    let follow = tower::service_fn(|request: Request<Streaming<StreamSessionRequest>>| {
        let grown = host.storage.followers.join(id);
        let (host, id, requests) = (host.clone(), id.to_owned(), request.into_inner());
        let follower = Follower { host, id, requests, grown, place: Place::Unasked };
        std::future::ready(Ok(Response::new(follower.replies())))
    });
    Grpc::new(SmallBuffers::default()).streaming(follow, request).await
}

struct Follower {
    host: Arc<Host>,
    id: String,
    requests: Streaming<StreamSessionRequest>,
    grown: watch::Receiver<()>,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Unasked,
    /// So many messages of the session need not be sent.
    After(u64),
    End,
}

impl Follower {
    fn replies(self) -> impl Stream<Item = Result<StreamSessionResponse, Status>> + Send {
        let batches = stream::try_unfold(self, |mut follower| async {
            Ok::<_, Status>(follower.next_batch().await?.map(|batch| (batch, follower)))
        });
        let reply = |it| Ok(StreamSessionResponse { response: Some(Reply::Envelope(it)) });
        batches.map_ok(move |batch| stream::iter(batch.into_iter().map(reply))).try_flatten()
    }

    async fn next_batch(&mut self) -> Result<Option<Vec<Envelope>>, Status> {
        let misused =
            || Status::invalid_argument("this stream takes one subscription, to its session");
        let (sent, is_asking) = match self.place {
            Place::End => return Ok(None),
            Place::Unasked => match self.requests.message().await? {
                None => return Ok(None),
                Some(it) if it.subscribe_session_id == self.id && it.envelope.is_none() => {
                    (it.after_sequence, true)
                }
                Some(_) => return Err(misused()),
            },
            Place::After(sent) => tokio::select! {
                _ = self.grown.changed() => (sent, true),
                request = self.requests.message() => match request? {
                    None => (sent, false),
                    Some(_) => return Err(misused()),
                },
            },
        };
        // Boxed, because thousands of followers only wait.
        let (batch, has_ended) = Box::pin(self.read_after(sent)).await?;
        self.place = match is_asking && !has_ended {
            true => Place::After(sent + batch.len() as u64),
            false => Place::End,
        };
        Ok(Some(batch))
    }

    /// With whether nothing can follow.
    async fn read_after(&self, sent: u64) -> Result<(Vec<Envelope>, bool), Status> {
        let Host { runtime, residents, .. } = &*self.host;
        let gone = || Status::unavailable("the session has left memory");
        let session = runtime.registry.get_shared(&self.id).await.ok_or_else(gone)?;
        // The signal comes before the entry is in memory, but under this lock.
        let has_ended = session.lock().await.state.is_terminal();
        if has_ended {
            residents.bring_history(&self.id).await;
        }
        let batch = runtime.get_session_envelopes_after(&self.id, sent).await;
        // An evicted session's log reads as empty.
        runtime.registry.get_shared(&self.id).await.ok_or_else(gone)?;
        Ok((batch.map_err(|_| no_history())?, has_ended))
    }
}

/// With the runtime's own code, upon which a client turns to the receipt.
fn no_history() -> Status {
    let mut status =
        Status::failed_precondition("the session's history was compacted, or cannot be read");
    let code = "HISTORY_UNAVAILABLE".parse().expect("it is printable");
    status.metadata_mut().insert("macp-error-code", code);
    status
}
