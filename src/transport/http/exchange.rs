//! Posting a message, and what the status of the response means.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use reqwest::Response;
use tokio::time::timeout;

use super::endpoint::challenge;
use super::failure::Failure;
use super::link::{Link, Pending, Role, locked};
use super::mirrors::Mirrors;
use super::outgoing::Outgoing;
use super::session::Session;
use crate::text;
use crate::transport::lines::Line;
use crate::transport::news::Fate;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::Id;

/// For what no client waits for, and so would never cancel.
pub const OWN_WITHIN: Duration = Duration::from_secs(30);
const MAX_TOOL_PAGES: usize = 1000;
const HEADER_MISMATCH: &str = "-32020";
const NO_SUCH_METHOD: &str = "-32601";
const SHOWN_CHARS: usize = 300;

/// How a server met a request.
pub enum Posted {
    /// Its reply is to come.
    Taken(Box<Response>),
    /// With an error of the server's own, which has been passed on.
    Answered,
    /// It knows no such session.
    Forgotten,
}

fn forgotten() -> Failure {
    Failure::new(Fate::NotTaken, "has forgotten its session; the next request starts another")
}

impl Link {
    /// A request is posted a second time only if its session was gone.
    pub async fn request(
        self: &Arc<Self>,
        pending: &Pending,
        mut message: Outgoing,
    ) -> Result<(), Failure> {
        if pending.role == Role::Greeting {
            return Box::pin(self.greet_for_client(pending, message)).await;
        }
        let mut session = match &message.mirrored {
            Some(_) => self.stateless.clone(),
            None => self.session().await?,
        };
        if pending.role == Role::Call && message.mirrored.is_some() {
            let parameters = self.parameter_headers(&message).await?;
            message.mirrored.get_or_insert_default().extend(parameters);
        }
        let _turn = self.request_turns.acquire().await;
        let mut posted = self.post(pending, &session, &message).await?;
        if let Posted::Forgotten = posted {
            session = self.session().await?;
            posted = Box::pin(self.post(pending, &session, &message)).await?;
        }
        drop(message);
        self.conclude(pending, &session, posted).await
    }

    pub async fn conclude(
        &self,
        pending: &Pending,
        session: &Session,
        posted: Posted,
    ) -> Result<(), Failure> {
        match posted {
            Posted::Taken(response) => self.await_reply(pending, session, *response).await,
            Posted::Answered => Ok(()),
            Posted::Forgotten => Err(forgotten()),
        }
    }

    pub async fn post(
        &self,
        pending: &Pending,
        session: &Arc<Session>,
        message: &Outgoing,
    ) -> Result<Posted, Failure> {
        if session.ended.is_cancelled() {
            return Ok(Posted::Forgotten);
        }
        *locked(&pending.sent_in) = Some(session.clone());
        let posted = match self.transmit(session, message).await? {
            response if response.status().is_success() => Posted::Taken(response.into()),
            response => Box::pin(self.on_error_status(pending, session, response)).await?,
        };
        if let Posted::Forgotten = posted {
            locked(&pending.sent_in).take();
        }
        Ok(posted)
    }

    async fn transmit(&self, session: &Session, message: &Outgoing) -> Result<Response, Failure> {
        let headers = message.mirrored.clone().unwrap_or_else(|| session.headers());
        self.endpoint.send((Method::POST, &session.url), headers, Some(message)).await
    }

    async fn on_error_status(
        &self,
        pending: &Pending,
        session: &Session,
        response: Response,
    ) -> Result<Posted, Failure> {
        let (status, is_challenge) = (response.status(), !challenge(&response).is_empty());
        let words = self.endpoint.complaint(response).await;
        let body = Object::parse(&words).unwrap_or_default();
        let error = body.object("error").filter(|error| error.has("code") && body.has("jsonrpc"));
        let is_reply =
            error.is_some() && body.get("id").and_then(Id::parse).as_ref() == Some(&pending.id);
        // A tool that has run may end in any of these, so a ping must meet the same.
        let is_in_doubt = match status {
            StatusCode::NOT_FOUND => session.can_be_forgotten() || pending.role == Role::Call,
            StatusCode::BAD_REQUEST => session.can_be_forgotten(),
            // Here the ping renews a token that has lapsed.
            StatusCode::UNAUTHORIZED => is_reply && !is_challenge && pending.role == Role::Call,
            _ => false,
        };
        let meets_all = is_in_doubt && self.refusal_of_ping(session).await == Some(status);
        if meets_all && session.can_be_forgotten() && status != StatusCode::UNAUTHORIZED {
            self.note_end(session);
            return (status == StatusCode::NOT_FOUND)
                .then_some(Posted::Forgotten)
                .ok_or_else(forgotten);
        }
        let is_its_own = is_in_doubt && !meets_all;
        if error.as_ref().is_some_and(|error| error.get("code") == Some(HEADER_MISMATCH)) {
            *locked(&self.mirrors) = Mirrors::default();
        }
        let is_answer = match pending.role {
            _ if status == StatusCode::UNAUTHORIZED => is_its_own,
            Role::Call => is_reply && status.is_client_error(),
            Role::Greeting | Role::Own => is_reply,
            // A client picks its revision by these errors, which may come without an id.
            Role::ToolList | Role::Other => error.is_some(),
        };
        if is_answer {
            let reply = json::set_in(&words, &["id"], pending.id.as_json());
            self.deliver(Line::Whole(reply.into_bytes())).await;
            return Ok(Posted::Answered);
        }
        if !words.trim().is_empty() && !words.trim_start().starts_with('<') {
            let (key, words) =
                (&self.endpoint.address.key, text::shorten(words.trim(), SHOWN_CHARS));
            tracing::warn!("server {key} answered HTTP {status}: {}", text::mask_secrets(&words));
        }
        let failure = Failure::of_status(status);
        Err(if is_its_own { Failure { fate: Fate::Unknown, ..failure } } else { failure })
    }

    /// The status with which a ping is turned away before it reaches the server's methods.
    async fn refusal_of_ping(&self, session: &Session) -> Option<StatusCode> {
        let (_, ping) = Outgoing::own("ping", "{}");
        let response = timeout(OWN_WITHIN, self.transmit(session, &ping)).await.ok()?.ok()?;
        let status = Some(response.status()).filter(StatusCode::is_client_error)?;
        let words = self.endpoint.complaint(response).await;
        (json::get_in(&words, &["error", "code"]) != Some(NO_SUCH_METHOD)).then_some(status)
    }

    /// Sends a notification or a response. Nobody can be told that it was lost.
    pub async fn tell(&self, session: &Session, message: Outgoing) {
        let _turn = self.notification_turns.acquire().await;
        let telling = async {
            let response = self.transmit(session, &message).await?;
            let status = response.status();
            // Read to its end, its connection can be used again.
            self.endpoint.complaint(response).await;
            if status == StatusCode::NOT_FOUND && session.can_be_forgotten() {
                self.note_end(session);
            }
            status.is_success().then_some(()).ok_or_else(|| Failure::of_status(status))
        };
        if let Ok(Err(Failure { why, .. })) = timeout(OWN_WITHIN, telling).await {
            let what = if message.method.is_empty() { "a response" } else { &message.method };
            tracing::warn!("{what} was lost, because server {} {why}", self.endpoint.address.key);
        }
    }

    /// Runs a request of the transport's own, and gives its reply.
    pub async fn ask(
        &self,
        id: Id,
        run: impl AsyncFnOnce(&Pending) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        let pending = self.expect(id, Role::Own);
        let end = timeout(OWN_WITHIN, run(&pending)).await;
        locked(&self.pending).remove(&pending.id);
        end.map_err(|_| Failure::late())?.map_err(Failure::before_sending)?;
        Ok(pending.reply.get().cloned().unwrap_or_default())
    }

    /// A client may call a tool from a list that it has kept, so the transport may have to ask.
    async fn parameter_headers(&self, call: &Outgoing) -> Result<HeaderMap, Failure> {
        let tool = call.param("name").and_then(json::string).unwrap_or_default();
        if !locked(&self.mirrors).knows(&tool) {
            let _listing = self.listing.lock().await;
            Box::pin(self.list_until(&tool, call.param("_meta").unwrap_or("{}"))).await?;
        }
        Ok(locked(&self.mirrors).headers(&tool, call.text()))
    }

    async fn list_until(&self, tool: &str, meta: &str) -> Result<(), Failure> {
        let meta = json::remove_in(meta, &["progressToken"]).unwrap_or_else(|| meta.to_owned());
        let mut params = json::set_in("{}", &["_meta"], &meta);
        for _ in 0..MAX_TOOL_PAGES {
            if locked(&self.mirrors).knows(tool) {
                return Ok(());
            }
            let (id, request) = Outgoing::own("tools/list", &params);
            let listing = self.ask(id, async |pending| {
                let posted = self.post(pending, &self.stateless, &request).await?;
                self.conclude(pending, &self.stateless, posted).await
            });
            let page = listing.await?;
            locked(&self.mirrors).note_page(&page, |_, _| {});
            let cursor = json::get_in(&page, &["result", "nextCursor"]);
            let Some(cursor) = cursor.filter(|it| !matches!(*it, "null" | "\"\"")) else { break };
            params = json::set_in(&params, &["cursor"], cursor);
        }
        locked(&self.mirrors).is_whole = true;
        Ok(())
    }
}
