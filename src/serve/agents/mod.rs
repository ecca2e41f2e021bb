//! `/mcp`: Streamable HTTP in both styles, for callers with an agent's token.
//!
//! Only a message's body goes on to the gate, so no header of a client's can reach a server.

mod body;
mod exchanges;
pub(super) mod message;
mod pass;
mod quarters;
mod rejection;
mod replies;
mod session;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio_util::task::TaskTracker;

use self::message::Message;
use self::pass::Pass;
pub use self::quarters::AgentLimits;
use self::quarters::Quarters;
use self::rejection::Rejection;
use self::replies::{Purpose, Replies};
use self::session::{Errand, Session};
use super::lobby::{MAX_CONNECTIONS_EACH, Visit};
use crate::embedded::team::{Roster, TokenFile};
use crate::gate::Seats;
use crate::model::Caller;
use crate::os::clock;
use crate::transport::Allowance;
use crate::wire::{bearer, mcp};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
/// For the bodies of all callers together, while they are read.
const READING_BYTES: u32 = 256 << 20;

pub struct Agents {
    seats: Seats,
    tokens: Arc<TokenFile>,
    limits: AgentLimits,
    callers: Mutex<Callers>,
    reading: Allowance,
    /// Closed once the gateway is stopping.
    calls: TaskTracker,
}

#[derive(Default)]
struct Callers {
    quarters: HashMap<Arc<str>, Arc<Quarters>>,
    /// The one that they were last held to.
    roster: Weak<Roster>,
}

impl Agents {
    pub fn new(seats: Seats, tokens: Arc<TokenFile>, limits: AgentLimits) -> Self {
        let reading = Allowance::new(READING_BYTES);
        Self {
            seats,
            tokens,
            limits,
            callers: Mutex::default(),
            reading,
            calls: TaskTracker::new(),
        }
    }

    pub async fn answer(&self, request: Request) -> Response {
        let (request, body) = request.into_parts();
        let answer = async {
            let (quarters, token) = self.admit(&request)?;
            match request.method {
                Method::POST => self.post(&request.headers, body, quarters, token).await,
                Method::GET | Method::DELETE if request.headers.contains_key(SESSION_ID) => {
                    let session = session_in(&request.headers, &quarters)?;
                    if request.method == Method::DELETE {
                        session.end.cancel();
                        return Ok(StatusCode::OK.into_response());
                    }
                    quarters.spend(1, 0)?;
                    let (replies, response) =
                        Replies::open(quarters, session.clone(), token, true)?;
                    let _ = session.errands.send(Errand::Listen(response));
                    Ok(replies.into_stream(None))
                }
                _ => Err(Rejection::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "use POST; GET and DELETE need an Mcp-Session-Id",
                )),
            }
        };
        answer.await.unwrap_or_else(IntoResponse::into_response)
    }

    /// Ends all that belongs to a caller who is no longer there.
    pub fn keep_to(&self, roster: &Arc<Roster>) {
        let mut callers = self.callers();
        if std::mem::replace(&mut callers.roster, Arc::downgrade(roster)).as_ptr()
            == Arc::as_ptr(roster)
        {
            return;
        }
        for (name, quarters) in callers.quarters.extract_if(|_, it| !it.pass.stands_in(roster)) {
            tracing::info!(
                event = "caller_revoked",
                caller = &*name,
                "ended the sessions of {name}, whose token was revoked"
            );
            quarters.pass.withdrawn.cancel();
            self.seats.dismiss(Caller::Agent(quarters.pass.agent.clone()));
        }
    }

    pub fn session_count(&self) -> usize {
        self.callers().quarters.values().map(|quarters| quarters.session_count()).sum()
    }

    /// Takes no more requests, and completes when no tool call is unanswered.
    pub fn close(&self) -> impl Future<Output = ()> {
        self.calls.close();
        self.calls.wait()
    }

    fn callers(&self) -> MutexGuard<'_, Callers> {
        self.callers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn admit<'a>(&self, request: &'a Parts) -> Result<(Arc<Quarters>, &'a str), Rejection> {
        let unreadable = |_| {
            Rejection::new(StatusCode::SERVICE_UNAVAILABLE, "the gateway cannot read its tokens")
        };
        let roster = self.tokens.read().map_err(unreadable)?;
        let token = bearer(&request.headers);
        let turn_away = |name, status, why| {
            self.tokens.log.failure(name, why, request.extensions.get().copied());
            Rejection::new(status, why)
        };
        let Some((name, member)) = roster.holder(token, clock::wall_ms()) else {
            return Err(turn_away(
                "",
                StatusCode::UNAUTHORIZED,
                "/mcp needs a valid token, as in `Authorization: Bearer macp_…`",
            ));
        };
        let Some(agent) = member.as_agent(name) else {
            return Err(turn_away(
                name,
                StatusCode::FORBIDDEN,
                "/mcp needs a token that was made with --role agent",
            ));
        };
        if !request.extensions.get::<Arc<Visit>>().is_none_or(|visit| visit.vouch_for(name)) {
            return Err(Rejection::over_limit(MAX_CONNECTIONS_EACH, "connections"));
        }
        self.keep_to(&roster);
        let mut callers = self.callers();
        let new = || {
            Arc::new(Quarters::new(
                Pass::new(agent.clone(), member, self.tokens.clone()),
                self.limits,
            ))
        };
        Ok((callers.quarters.entry(agent.id.clone()).or_insert_with(new).clone(), token))
    }

    async fn post(
        &self,
        headers: &HeaderMap,
        body: Body,
        quarters: Arc<Quarters>,
        token: &str,
    ) -> Result<Response, Rejection> {
        if !mentions(headers, CONTENT_TYPE, "application/json") {
            return Err(Rejection::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "Content-Type must be application/json",
            ));
        }
        let (bytes, reading) =
            body::read(body, self.limits.max_request_bytes, &quarters, &self.reading).await?;
        let (size, spent) = (bytes.len(), quarters.spend(1, bytes.len()));
        let message = Message::read(bytes, headers, self.limits.max_nesting)?;
        let id = message.id.clone();
        let errand = async {
            // Holding these back would let a call run, or leave one hanging.
            let is_small = size <= body::SMALL_BYTES;
            let is_cancellation = is_small && message.is(mcp::CANCELLED);
            let is_urgent = is_cancellation || (is_small && message.method.is_none());
            spent.or_else(|over| {
                (is_urgent && quarters.spend_reserve(is_cancellation)).then_some(()).ok_or(over)
            })?;
            let charge = quarters.queue(size, is_cancellation).await?;
            drop(reading);
            if id.is_none() {
                // A stateless client cancels by closing its response, and is asked nothing.
                if !message.is_stateless {
                    let _ = session_in(headers, &quarters)?
                        .errands
                        .send(Errand::Post(message, charge, None));
                }
                return Ok(StatusCode::ACCEPTED.into_response());
            }
            let (new_id, session) = self.session_for(&message, headers, &quarters)?;
            let is_stream = mentions(headers, ACCEPT, "text/event-stream");
            let (mut replies, response) =
                Replies::open(quarters, session.clone(), token, is_stream)?;
            let is_stateless = message.is_stateless;
            replies.purpose = match message.method.as_deref().unwrap_or_default() {
                "initialize" => Purpose::Greeting,
                "server/discover" if is_stateless => Purpose::Discovery,
                "tools/list" if is_stateless => Purpose::StatelessList,
                "tools/call" => Purpose::Call { _running: self.calls.token() },
                _ => Purpose::Other,
            };
            session
                .errands
                .send(Errand::Post(message, charge, Some(response)))
                .map_err(|_| no_session())?;
            drop(session);
            let mut response = replies.into_response(is_stateless).await;
            response
                .headers_mut()
                .extend(new_id.and_then(|id| Some((SESSION_ID, HeaderValue::try_from(id).ok()?))));
            Ok(response)
        };
        errand.await.map_err(|rejection: Rejection| rejection.of_request(id.as_ref()))
    }

    /// With its id, if it is new.
    fn session_for(
        &self,
        request: &Message,
        headers: &HeaderMap,
        quarters: &Quarters,
    ) -> Result<(Option<String>, Arc<Session>), Rejection> {
        if self.calls.is_closed() {
            return Err(Rejection::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "nothing was done, because the gateway is shutting down",
            ));
        }
        if request.is_stateless {
            if request.is("tools/call") {
                request.check_parameters(headers, &quarters.state().tools)?;
            }
            return Ok((None, quarters.stateless(&self.seats)));
        }
        match request.is("initialize") {
            true => quarters.new_session(&self.seats).map(|(id, session)| (Some(id), session)),
            false => Ok((None, session_in(headers, quarters)?)),
        }
    }
}

fn mentions(headers: &HeaderMap, name: HeaderName, media_type: &str) -> bool {
    let mut given =
        headers.get_all(name).iter().flat_map(|it| it.to_str().unwrap_or_default().split(','));
    given.any(|it| it.split(';').next().unwrap_or_default().trim().eq_ignore_ascii_case(media_type))
}

/// Another caller's session is as unknown as one that never was.
fn session_in(headers: &HeaderMap, quarters: &Quarters) -> Result<Arc<Session>, Rejection> {
    let id = headers.get(SESSION_ID).ok_or_else(|| {
        Rejection::new(
            StatusCode::BAD_REQUEST,
            "send initialize first, and then its Mcp-Session-Id",
        )
    })?;
    id.to_str().ok().and_then(|id| quarters.session(id)).ok_or_else(no_session)
}

fn no_session() -> Rejection {
    Rejection::new(
        StatusCode::NOT_FOUND,
        "this session has ended, and nothing was done: send initialize again",
    )
}
