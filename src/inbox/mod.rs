//! The web inbox: one approver's calls, served to a browser on this machine.

mod api;
mod assets;
mod guard;
mod view;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use self::guard::Guard;
use crate::approver::{Approver, Feed};
use crate::text;

pub struct Inbox {
    listener: TcpListener,
    address: SocketAddr,
    guard: Arc<Guard>,
    desk: api::Desk,
}

#[derive(Debug, thiserror::Error)]
pub enum InboxError {
    #[error("cannot listen on 127.0.0.1:{0}: {1}")]
    CannotListen(u16, std::io::Error),
    #[error("cannot make a secret: {0}")]
    NoSecret(#[from] getrandom::Error),
    /// As the feed words it.
    #[error("{0}")]
    NoRuntime(String),
}

impl Inbox {
    /// Port 0 takes any free one.
    pub async fn listen(approver: Approver, port: u16) -> Result<Self, InboxError> {
        let cannot_listen = |error| InboxError::CannotListen(port, error);
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let guard = Guard::new(address.port())?;

        // A wrong address or token should fail now, not look like a quiet day.
        let feed = Feed::start(approver.clone());
        if let Ok(first) = feed.snapshots().wait_for(|snapshot| snapshot.version > 0).await
            && let Some(problem) = first.problem.as_ref().filter(|_| first.calls.is_empty())
        {
            return Err(InboxError::NoRuntime(problem.clone()));
        }
        Ok(Self { listener, address, guard: guard.into(), desk: api::Desk { approver, feed } })
    }

    /// Its link works for as long as this process runs. A browser sends no fragment to any server.
    pub fn invitation(&self) -> String {
        let (address, secret) = (self.address, self.guard.secret());
        format!("Whoever has this link can vote as you:\n\n  http://{address}/#secret={secret}")
    }

    /// Works once, so it can go on a command line, which other users can read.
    fn single_use_link(&self) -> String {
        format!("http://{}/#ticket={}", self.address, self.guard.ticket())
    }

    pub fn open_in_browser(&self) {
        let link = self.single_use_link();
        // Opening a text browser returns only when it exits.
        std::thread::spawn(move || {
            if webbrowser::open(&link).is_err() {
                tracing::warn!("no browser could be opened: open the link yourself");
            }
        });
    }

    pub async fn run(self) -> std::io::Result<()> {
        let Self { listener, guard, desk, .. } = self;
        let app = api::routes(desk)
            .route_layer(from_fn_with_state(guard.clone(), guard::require_secret))
            .merge(guard::routes(guard.clone()))
            .merge(assets::routes())
            .layer(from_fn_with_state(guard, guard::require_own_origin));
        axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), app).await
    }
}

/// A request that was not carried out. The page shows the sentence.
struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = serde_json::json!({"error": text::visible(&self.1)});
        (self.0, axum::Json(body)).into_response()
    }
}
