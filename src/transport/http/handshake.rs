//! Beginning a session: for the client, and again by ourselves when the server has forgotten it.

use std::sync::Arc;

use http::{HeaderMap, Method};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};

use super::events::{Event, Position};
use super::exchange::{OWN_WITHIN, Posted};
use super::failure::Failure;
use super::link::{Link, Pending, locked};
use super::outgoing::Outgoing;
use super::session::{Session, Style};
use crate::transport::lines::Line;
use crate::transport::news::{Change, Fate, News};
use crate::transport::web::is_stream;
use crate::wire::json;
use crate::wire::jsonrpc;

const INITIALIZED: &str = "notifications/initialized";

impl Link {
    pub async fn greet_for_client(
        self: &Arc<Self>,
        pending: &Pending,
        message: Outgoing,
    ) -> Result<(), Failure> {
        let mut handshake = self.handshake.lock().await;
        handshake.greeting = json::get_in(message.text(), &["params"]).map(str::to_owned);
        handshake.session = None;
        // Every other request waits behind it.
        timeout(OWN_WITHIN, self.greet(pending, &message)).await.map_err(|_| Failure::late())??;
        handshake.session = self.accepted(pending.reply.get().map_or("", String::as_str));
        // After a refusal, it is for the client to try something else.
        if handshake.session.is_none() {
            handshake.greeting = None;
        }
        Ok(())
    }

    /// The session for a request, once any handshake before it is over.
    pub async fn session(self: &Arc<Self>) -> Result<Arc<Session>, Failure> {
        let asked_at = Instant::now();
        let mut handshake = self.handshake.lock().await;
        if let Some(session) = handshake.session.as_ref().filter(|it| !it.ended.is_cancelled()) {
            return Ok(session.clone());
        }
        let Some(greeting) = handshake.greeting.clone() else { return Ok(self.stateless.clone()) };
        // Or each of many requests would wait out a failure of its own.
        if let Some((_, failure)) = handshake.last_failure.as_ref().filter(|it| it.0 > asked_at) {
            return Err(failure.clone());
        }
        let greeted = Box::pin(self.greet_again(&greeting)).await;
        handshake.session = greeted.as_ref().ok().cloned();
        handshake.last_failure = greeted.as_ref().err().map(|it| (Instant::now(), it.clone()));
        greeted
    }

    async fn greet_again(self: &Arc<Self>, greeting: &str) -> Result<Arc<Session>, Failure> {
        let (id, message) = Outgoing::own("initialize", greeting);
        let reply = self.ask(id, async |pending| self.greet(pending, &message).await).await?;
        let refused = || Failure::new(Fate::NotTaken, "refused to start a new session");
        let session = self.accepted(&reply).ok_or_else(refused)?;
        (self.hear)(News::Changed(Change::Session));
        self.confirm(&session, Outgoing::new(jsonrpc::notification(INITIALIZED, "{}"), None)).await;
        Ok(session)
    }

    fn accepted(&self, reply: &str) -> Option<Arc<Session>> {
        locked(&self.latest).clone().filter(|session| session.take_version(reply))
    }

    /// A server that takes no POST at its URL may be one of revision 2024-11-05.
    async fn greet(self: &Arc<Self>, pending: &Pending, message: &Outgoing) -> Result<(), Failure> {
        let mut session = self.begin(Session::new(Style::Streamable, self.stateless.url.clone()));
        let is_older =
            |it: &Failure| it.status.is_some_and(|it| matches!(it.as_u16(), 400 | 404 | 405));
        let posted = match self.post(pending, &session, message).await {
            Err(failure) if is_older(&failure) => {
                let opened = timeout(OWN_WITHIN, self.open_one_stream()).await;
                session = self.begin(opened.unwrap_or(Ok(None))?.ok_or(failure)?);
                self.post(pending, &session, message).await?
            }
            posted => posted?,
        };
        if let Posted::Taken(response) = &posted {
            session.take_id(response.headers());
        }
        self.conclude(pending, &session, posted).await
    }

    /// For a session that the server has ended. What it listed there may no longer hold.
    pub fn note_end(&self, session: &Session) {
        if !session.ended.is_cancelled() {
            session.ended.cancel();
            (self.hear)(News::Changed(Change::SessionEnded));
        }
    }

    fn begin(&self, session: Arc<Session>) -> Arc<Session> {
        locked(&self.latest).replace(session.clone()).inspect(|old| old.ended.cancel());
        session
    }

    /// `None` if the server has no such stream.
    async fn open_one_stream(self: &Arc<Self>) -> Result<Option<Arc<Session>>, Failure> {
        let to = (Method::GET, &self.stateless.url);
        let response = self.endpoint.send(to, HeaderMap::new(), None).await?;
        if !is_stream(&response) {
            return Ok(None);
        }
        let (link, base, (mut tell, told)) =
            (self.clone(), response.url().clone(), oneshot::channel());
        self.start_aside(async move {
            let mut body = link.room.read(response, Position::default());
            let first =
                tokio::select! { first = body.next() => first, () = tell.closed() => return };
            let Ok(Some(Event::Endpoint(Line::Whole(place)))) = first else { return };
            let url = base.join(&String::from_utf8_lossy(&place)).ok();
            let url = url.filter(|url| url.origin() == base.origin());
            let session = url.map(|url| Session::new(Style::OneStream, url));
            if let (Ok(()), Some(session)) = (tell.send(session.clone()), session) {
                session.ended.run_until_cancelled(link.relay(&mut body)).await;
                link.note_end(&session);
            }
        });
        let foreign = || Failure::new(Fate::NotTaken, "wants its messages at another origin");
        told.await.ok().map(|session| session.ok_or_else(foreign)).transpose()
    }

    /// A notification starts no session. One that is for a session that has ended means nothing.
    pub async fn notify(self: &Arc<Self>, message: Outgoing) {
        let handshake = self.handshake.lock().await;
        let session = match (&handshake.greeting, &handshake.session) {
            (None, _) => self.stateless.clone(),
            (_, Some(session)) if !session.ended.is_cancelled() => session.clone(),
            _ => return,
        };
        if message.method == INITIALIZED {
            return self.confirm(&session, message).await;
        }
        drop(handshake);
        self.tell(&session, message).await;
    }

    /// The stream is asked for first, since what a server says before it is open is lost.
    async fn confirm(self: &Arc<Self>, session: &Arc<Session>, initialized: Outgoing) {
        if session.style == Style::Streamable {
            self.start_listening(session.clone()).await;
        }
        self.tell(session, initialized).await;
    }
}
