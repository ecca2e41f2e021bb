//! The response to one request: its reply as JSON if that comes first and soon, or else a stream.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::exchanges::{self, Key, Outgoing};
use super::quarters::Quarters;
use super::rejection::Rejection;
use super::session::{Errand, Session};
use crate::transport::charged_bytes;
use crate::wire::json;

/// Well within the minute for which a proxy bears silence.
const SILENCE: Duration = Duration::from_secs(10);
const STREAM_HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-store"),
    ("x-accel-buffering", "no"),
];

/// Dropping it before its reply tells the session that the client has let go.
pub struct Replies {
    key: Key,
    lines: mpsc::UnboundedReceiver<Outgoing>,
    session: Arc<Session>,
    quarters: Arc<Quarters>,
    token: String,
    is_stream: bool,
    is_answered: bool,
    pub purpose: Purpose,
    _slot: OwnedSemaphorePermit,
}

/// What the gateway itself makes of the reply.
pub enum Purpose {
    Greeting,
    Discovery,
    StatelessList,
    /// A gateway that is stopping waits for it.
    Call {
        _running: TaskTrackerToken,
    },
    Other,
}

impl Replies {
    pub fn open(
        quarters: Arc<Quarters>,
        session: Arc<Session>,
        token: &str,
        is_stream: bool,
    ) -> Result<(Self, exchanges::Response), Rejection> {
        static KEYS: AtomicU64 = AtomicU64::new(1);
        let (_slot, key) = (quarters.open_response()?, KEYS.fetch_add(1, Ordering::Relaxed));
        let ((sender, lines), token) = (mpsc::unbounded_channel(), token.to_owned());
        let replies = Self {
            key,
            lines,
            session,
            quarters,
            token,
            is_stream,
            is_answered: false,
            purpose: Purpose::Other,
            _slot,
        };
        Ok((replies, exchanges::Response { key, lines: sender, is_stream }))
    }

    /// From 2026-07-28, some errors have a status of their own.
    pub async fn into_response(mut self, is_stateless: bool) -> Response {
        let first = match self.is_stream {
            true => timeout(SILENCE, self.next()).await.ok().flatten(),
            false => self.next().await,
        };
        match first {
            Some(Outgoing { line, charge, is_reply: true }) => {
                let code = is_stateless.then(|| json::get_in(&line, &["error", "code"])).flatten();
                let status = match code {
                    Some("-32601") => StatusCode::NOT_FOUND,
                    Some("-32020" | "-32021" | "-32022") => StatusCode::BAD_REQUEST,
                    _ => StatusCode::OK,
                };
                let body = Body::from(charged_bytes(line, charge));
                (status, [(CONTENT_TYPE, "application/json")], body).into_response()
            }
            None if !self.is_stream => StatusCode::ACCEPTED.into_response(),
            first => self.into_stream(first),
        }
    }

    /// It has no event ids, so no client tries to resume it.
    pub fn into_stream(self, first: Option<Outgoing>) -> Response {
        let events = stream::unfold((self, Some(first)), async |(mut replies, first)| {
            let next = match first {
                Some(first) => first,
                None => {
                    timeout(SILENCE, replies.next()).await.map_or(Some(None), |it| it.map(Some))?
                }
            };
            let event = match next {
                _ if replies.quarters.pass.has_lost(&replies.token)
                    && !matches!(replies.purpose, Purpose::Call { .. }) =>
                {
                    return None;
                }
                Some(Outgoing { line, charge, .. }) => {
                    charged_bytes(format!("event: message\ndata: {line}\n\n"), charge)
                }
                None => Bytes::from_static(b":\n\n"),
            };
            Some((Ok::<_, Infallible>(event), (replies, None)))
        });
        (STREAM_HEADERS, Body::from_stream(events)).into_response()
    }

    async fn next(&mut self) -> Option<Outgoing> {
        let outgoing = self.lines.recv().await?;
        self.is_answered |= outgoing.is_reply;
        let has_failed = || json::get_in(&outgoing.line, &["result"]).is_none();
        match self.purpose {
            _ if !outgoing.is_reply => {}
            Purpose::Greeting if has_failed() => self.session.end.cancel(),
            // The client will now send `initialize`, which starts servers of its own.
            Purpose::Discovery if has_failed() => _ = self.session.errands.send(Errand::Rest),
            Purpose::StatelessList => {
                _ = self.quarters.state().tools.note_page(&outgoing.line, |_, _| {})
            }
            _ => {}
        }
        Some(outgoing)
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        match self.purpose {
            _ if self.is_answered => {}
            Purpose::Greeting => self.session.end.cancel(),
            _ => _ = self.session.errands.send(Errand::Dropped(self.key)),
        }
    }
}
