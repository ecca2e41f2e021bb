//! The web inbox: one approver's calls, served to a browser on this machine. A gateway serves
//! the same page and routes to many.

mod access;
pub mod api;
pub mod assets;
mod browser;
pub mod door;
pub mod guard;
mod passkeys;
mod port;
mod view;

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::future::try_join_all;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::timeout;

use self::access::Access;
use self::browser::Browser;
pub use self::browser::CallId;
use self::guard::Guard;
use self::passkeys::Passkeys;
pub use self::port::Port;
use crate::approver::{Approver, Feed};
use crate::model::keys::Key;
use crate::text;

pub struct Inbox {
    listeners: Vec<TcpListener>,
    passkeys: Passkeys,
    browser: Browser,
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
    pub async fn listen(approver: Approver, port: Port) -> Result<Self, InboxError> {
        let (listener, port) =
            port.bind().await.map_err(|error| InboxError::CannotListen(port.number(), error))?;
        let guard = Arc::new(Guard { port, access: Access::new()? });

        // A wrong address or token should fail now, not look like a quiet day.
        let feed = Feed::start(approver.clone());
        if let Ok(first) = feed.snapshots().wait_for(|snapshot| snapshot.version > 0).await
            && let Some(problem) = first.problem.as_ref().filter(|_| first.calls.is_empty())
        {
            return Err(InboxError::NoRuntime(problem.clone()));
        }
        let browser = Browser { guard: guard.clone(), snapshots: feed.snapshots() };
        let twin = port::bind_twin(port).await;
        let passkeys = Passkeys {
            guard: guard.clone(),
            owns_localhost: twin.is_ok(),
            made: watch::Sender::new(None),
        };
        let listeners = [listener].into_iter().chain(twin.ok().flatten()).collect();
        Ok(Self {
            listeners,
            passkeys,
            browser,
            guard,
            desk: api::Desk { approver, feed: feed.into() },
        })
    }

    /// Changes whenever a page makes a passkey.
    pub fn passkeys_made(&self) -> watch::Receiver<Option<Key>> {
        self.passkeys.made.subscribe()
    }

    pub fn invitation(&self, call: Option<&CallId>) -> String {
        format!("Whoever has this link can vote as you:\n\n  {}", self.browser.printed_link(call))
    }

    pub fn open_in_browser(&self, call: Option<CallId>) {
        let browser = self.browser.clone();
        tokio::spawn(async move {
            if !browser.open(call.as_ref()).await {
                tracing::warn!("no browser could be opened: open the link yourself");
            }
        });
    }

    /// With no terminal to show a link or take Ctrl-C. It ends once no page has used it for `idle`.
    pub async fn run_unattended(self, call: Option<CallId>, idle: Duration) -> std::io::Result<()> {
        if !self.browser.open(call.as_ref()).await {
            return Err(std::io::Error::other("no browser could be opened"));
        }
        let mut uses = self.guard.access.uses();
        let left_unused = async { while let Ok(Ok(())) = timeout(idle, uses.changed()).await {} };
        tokio::select! {
            served = self.run(|_| {}) => served,
            () = left_unused => Ok(()),
        }
    }

    /// `say` is given a new link whenever a browser has used the last one up, and each new passkey.
    pub async fn run(self, say: impl Fn(&str)) -> std::io::Result<()> {
        let (mut made, name) = (self.passkeys_made(), text::line(self.desk.approver.name()));
        let Self { listeners, passkeys, browser, guard, desk } = self;
        let print_passkeys = async {
            while made.changed().await.is_ok() {
                let line = made.borrow().as_ref().map(Key::to_string).unwrap_or_default();
                say(&format!(
                    "\nA browser has made a passkey. If that was you, add it to the \"keys\" of {name} in the policy's \"approvers\":\n\n  \"{line}\""
                ));
            }
        };
        let mut links = guard.access.links();
        let renew_links = async {
            while links.changed().await.is_ok() {
                let link = browser.printed_link(None);
                say(&format!(
                    "\nA browser has used that link up. For another browser:\n\n  {link}"
                ));
            }
        };
        let app = api::routes()
            .layer(axum::Extension(Arc::new(desk)))
            .merge(passkeys::routes(passkeys))
            .route_layer(from_fn_with_state(guard.clone(), guard::require_secret))
            .merge(guard::routes(guard.clone()))
            .merge(assets::routes(None))
            .layer(from_fn_with_state(guard, guard::require_own_origin));
        let serve = |listener: TcpListener| {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            axum::serve(listener, app.clone()).into_future()
        };
        tokio::select! {
            served = try_join_all(listeners.into_iter().map(serve)) => served.map(drop),
            () = print_passkeys => Ok(()),
            () = renew_links => Ok(()),
        }
    }
}

/// A request that was not carried out. The page shows the sentence.
pub struct Refusal(pub StatusCode, pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = serde_json::json!({"error": text::visible(&self.1)});
        (self.0, axum::Json(body)).into_response()
    }
}
