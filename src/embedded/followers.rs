//! Ending the streams that follow a session, once it has ended.
//!
//! Older gates never end their half of such a stream, and a connection has room for only so many.

use std::collections::HashMap;

use futures_util::StreamExt;
use futures_util::stream::{self, Stream};
use http_body_util::{BodyStream, StreamBody};
use macp_runtime::registry::SessionRegistry;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

/// For each session that is followed, the signal of its end.
#[derive(Default)]
pub struct Followers(Mutex<HashMap<String, CancellationToken>>);

impl Followers {
    /// When its requests end, the runtime sends what it still has, and ends the stream.
    pub async fn bound(&self, sessions: &SessionRegistry, id: &str, requests: Body) -> Body {
        if sessions.get_shared(id).await.is_none() {
            return requests;
        }
        let end = self.0.lock().await.entry(id.to_owned()).or_default().clone();
        Body::new(StreamBody::new(first_and_until(BodyStream::new(requests), end)))
    }

    pub async fn dismiss(&self, sessions: &SessionRegistry) {
        let followed: Vec<_> = self.0.lock().await.keys().cloned().collect();
        for id in followed {
            let is_open = match sessions.get_shared(&id).await {
                Some(session) => !session.lock().await.state.is_terminal(),
                None => false,
            };
            if !is_open && let Some(end) = self.0.lock().await.remove(&id) {
                end.cancel();
            }
        }
    }
}

/// The first asks for the history, which a session that has ended still gives.
fn first_and_until<S: Stream + Unpin>(
    frames: S,
    end: CancellationToken,
) -> impl Stream<Item = S::Item> {
    stream::once(frames.into_future()).flat_map(move |(first, rest)| {
        stream::iter(first).chain(rest.take_until(end.clone().cancelled_owned()))
    })
}
