//! Reading what a server sends: replies, the streams that carry them, and its stream of news.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, Method, StatusCode};
use reqwest::Response;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::body::Body;
use super::events::{Event, Position};
use super::failure::Failure;
use super::link::{Link, Pending, Role, locked};
use super::mirrors::Mirrors;
use super::session::{Session, Style};
use crate::transport::lines::Line;
use crate::transport::news::{Fate, News};
use crate::transport::web::{has_type, is_stream};
use crate::wire::json;
use crate::wire::jsonrpc::{Id, Outline, Waiter};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// Resumptions in a row that bring no event.
const MAX_RESUMPTIONS: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A stream that lasted this long was ended on purpose, or by a proxy's timeout.
const HEALTHY: Duration = Duration::from_secs(5);
/// Some servers replay what a resumed stream has missed, and then send it nothing more.
const REPLAY_AFTER: Duration = Duration::from_secs(10);
/// A stream that is read to its end leaves its connection for the next request.
const END_WITHIN: Duration = Duration::from_millis(250);
/// Some servers send no status for their stream of news until they have some.
const OPEN_WITHIN: Duration = Duration::from_millis(500);

/// Those that the gate, too, will take it to answer.
fn answered_by(line: &Line) -> Vec<Id> {
    let id_in = |waiter: &Waiter| match waiter {
        Waiter::Receiver(id) => Some(id.clone()),
        _ => None,
    };
    let answered = |message: &[u8]| id_in(&Outline::of(message).waiter());
    match line {
        Line::Oversized { waiter, .. } => Vec::from_iter(id_in(waiter)),
        Line::Whole(bytes) if bytes.trim_ascii_start().starts_with(b"[") => {
            let batch = str::from_utf8(bytes).ok().and_then(json::items).into_iter().flatten();
            batch.filter_map(|message| answered(message.as_bytes())).collect()
        }
        Line::Whole(bytes) => Vec::from_iter(answered(bytes)),
    }
}

/// The server's word, or else longer after each failure.
fn pause(position: &Position, failures: u32) -> Duration {
    let own = FIRST_PAUSE * (1 << failures.min(10));
    position
        .retry
        .map_or(own, |asked| asked.max(own - FIRST_PAUSE))
        .clamp(FIRST_PAUSE, LONGEST_PAUSE)
}

impl Link {
    /// A reply counts on whichever stream it comes.
    pub async fn deliver(&self, mut line: Line) {
        let charge = self.budget.charge(line.size()).await;
        for id in answered_by(&line) {
            let Some(pending) = locked(&self.pending).remove(&id) else { continue };
            pending.answered.cancel();
            match (pending.role, &mut line) {
                (Role::Greeting | Role::Own, Line::Whole(reply)) => {
                    _ = pending.reply.set(String::from_utf8_lossy(reply).into_owned());
                }
                (Role::ToolList, Line::Whole(reply)) => self.note_tools(reply),
                _ => {}
            }
            if pending.role == Role::Own {
                return;
            }
        }
        if matches!(&line, Line::Whole(it) if is_about_tools(it)) {
            *locked(&self.mirrors) = Mirrors::default();
        }
        if let Line::Whole(bytes) = &mut line
            && let Some(masked) = self.endpoint.mask(bytes).filter(|it| !is_result(it))
        {
            *bytes = masked.into_bytes();
        }
        (self.hear)(News::Line(line, charge));
    }

    fn note_tools(&self, reply: &mut Vec<u8>) {
        let (Ok(page), key) = (str::from_utf8(reply), &self.endpoint.address.key) else { return };
        let valid = locked(&self.mirrors).note_page(page, |tool, why| {
            tracing::warn!(
                "warning: the tool {tool:?} of server {key} is left out, because an x-mcp-header {why}"
            )
        });
        if let Some(valid) = valid {
            *reply = valid.into_bytes();
        }
    }

    /// Passes on each message, and says how the body ended.
    pub async fn relay(&self, body: &mut Body<'_>) -> Failure {
        loop {
            match body.next().await {
                Ok(Some(Event::Message(line))) => self.deliver(line).await,
                Ok(Some(Event::Endpoint(_))) => {}
                Ok(None) => {
                    return Failure::new(Fate::Unknown, "ended its response without a reply");
                }
                Err(failure) => return Failure { fate: Fate::Unknown, ..failure },
            }
        }
    }

    pub async fn await_reply(
        &self,
        pending: &Pending,
        session: &Session,
        response: Response,
    ) -> Result<(), Failure> {
        let following = async {
            if session.style != Style::OneStream {
                return self.follow(pending, session, response).await;
            }
            self.endpoint.complaint(response).await;
            tokio::select! {
                () = pending.answered.cancelled() => {}
                () = session.ended.cancelled() => {}
            }
            Failure::new(Fate::Unknown, "closed its stream without a reply")
        };
        let lingering = async {
            pending.answered.cancelled().await;
            sleep(END_WITHIN).await;
        };
        tokio::select! {
            biased;
            failure = following => pending.answered.is_cancelled().then_some(()).ok_or(failure),
            () = lingering => Ok(()),
        }
    }

    /// Reads a request's stream, and resumes it while that may bring its reply.
    async fn follow(&self, pending: &Pending, session: &Session, response: Response) -> Failure {
        if has_type(&response, "text/html") {
            return Failure::new(Fate::Unknown, "answered with a web page; check its url");
        }
        let mut body = self.room.read(response, Position::default());
        let failure = self.relay(&mut body).await;
        let (mut position, mut failures) = (body.into_position(), 0);
        while session.style == Style::Streamable
            && position.last_id.is_some()
            && failures < MAX_RESUMPTIONS
            && !pending.answered.is_cancelled()
        {
            sleep(pause(&position, failures)).await;
            failures = match Box::pin(self.relay_stream(
                session,
                &mut position,
                Some(REPLAY_AFTER),
                || (),
            ))
            .await
            {
                Ok(true) => 0,
                Err(Some(status)) if status.is_client_error() && status != StatusCode::CONFLICT => {
                    break;
                }
                Ok(false) | Err(_) => failures + 1,
            };
        }
        failure
    }

    /// Asks for a stream from `position` on, and says whether it was a healthy one.
    async fn relay_stream(
        &self,
        session: &Session,
        position: &mut Position,
        patience: Option<Duration>,
        on_status: impl FnOnce(),
    ) -> Result<bool, Option<StatusCode>> {
        let (mut headers, from) = (session.headers(), position.last_id.clone());
        headers.extend(from.clone().map(|id| (LAST_EVENT_ID, id)));
        let response = self.endpoint.send((Method::GET, &session.url), headers, None).await;
        on_status();
        let response = response.map_err(|failure| failure.status)?;
        if !is_stream(&response) {
            return Err(Some(response.status()));
        }
        let (opened_at, mut body) = (Instant::now(), self.room.read(response, position.clone()));
        body.patience = patience;
        self.relay(&mut body).await;
        *position = body.into_position();
        Ok(position.last_id != from || opened_at.elapsed() >= HEALTHY)
    }

    /// It returns once the server has met the first request for the stream.
    pub async fn start_listening(self: &Arc<Self>, session: Arc<Session>) {
        let (link, (opening, is_open)) = (self.clone(), oneshot::channel::<()>());
        self.start_aside(async move {
            session.ended.run_until_cancelled(link.listen(&session, opening)).await;
        });
        let _ = timeout(OPEN_WITHIN, is_open).await;
    }

    async fn listen(&self, session: &Session, opening: oneshot::Sender<()>) {
        let (mut position, mut opening) = (Position::default(), Some(opening));
        let (mut failures, mut has_worked) = (0, false);
        loop {
            let is_first = opening.is_some();
            let end =
                self.relay_stream(session, &mut position, None, || drop(opening.take())).await;
            has_worked |= end.is_ok();
            failures = match end.map_err(|status| status.map(|status| status.as_u16())) {
                Ok(true) => 0,
                // It may be the event that the server has forgotten, and not the session.
                Err(Some(400 | 404)) if position.last_id.take().is_some() => failures,
                Err(Some(400 | 404)) if has_worked && session.has_id() => {
                    return self.note_end(session);
                }
                Ok(false) | Err(None | Some(409 | 429 | 500..)) => failures + 1,
                // Some have no stream until they are told that the handshake is over.
                Err(Some(400)) if is_first => 3,
                Err(Some(_)) => return,
            };
            sleep(pause(&position, failures)).await;
        }
    }
}

/// A result passes as its server wrote it.
fn is_result(message: &str) -> bool {
    ["jsonrpc", "result"].iter().all(|key| json::get_in(message, &[key]).is_some())
}

/// A false alarm costs one listing.
fn is_about_tools(message: &[u8]) -> bool {
    message.len() < 1024 && memchr::memmem::find(message, b"tools/list_changed").is_some()
}
