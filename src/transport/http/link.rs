//! All that goes on between one client and one server: each request, from its line to its end.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use http::Method;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::body::Room;
use super::endpoint::Endpoint;
use super::failure::Failure;
use super::mirrors::Mirrors;
use super::outgoing::Outgoing;
use super::session::{Session, Style};
use crate::transport::budget::Budget;
use crate::transport::news::{Change, Fate, Listener, News, Unanswered};
use crate::wire::jsonrpc::Id;

/// Each takes a connection. The others wait their turn.
const REQUESTS_AT_ONCE: usize = 512;
/// Apart, so that no request keeps its own cancellation waiting.
const NOTIFICATIONS_AT_ONCE: usize = 64;
const GOODBYE_WITHIN: Duration = Duration::from_millis(450);

pub struct Link {
    pub endpoint: Arc<Endpoint>,
    pub hear: Listener,
    pub budget: Budget,
    pub room: Room,
    pub request_turns: Semaphore,
    pub notification_turns: Semaphore,
    pub pending: Mutex<HashMap<Id, Arc<Pending>>>,
    /// Held while a handshake goes on. It is fair, so nothing overtakes one.
    pub handshake: tokio::sync::Mutex<Handshake>,
    /// The newest, even if its handshake is not over.
    pub latest: Mutex<Option<Arc<Session>>>,
    pub stateless: Arc<Session>,
    pub mirrors: Mutex<Mirrors>,
    /// Held while the transport lists the tools for itself.
    pub listing: tokio::sync::Mutex<()>,
    /// The client's messages that are on their way.
    work: TaskTracker,
    awaits_login: AtomicBool,
    stopped: CancellationToken,
}

#[derive(Default)]
pub struct Handshake {
    /// The `params` of the client's `initialize`.
    pub greeting: Option<String>,
    pub session: Option<Arc<Session>>,
    pub last_failure: Option<(Instant, Failure)>,
}

pub struct Pending {
    pub id: Id,
    pub role: Role,
    /// Set from just before it is sent, for as long as the server may have it.
    pub sent_in: Mutex<Option<Arc<Session>>>,
    /// Kept only for a role that reads it.
    pub reply: OnceLock<String>,
    pub answered: CancellationToken,
    abandoned: CancellationToken,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Call,
    Greeting,
    /// In revision 2026-07-28, where it says which headers a call needs.
    ToolList,
    Other,
    /// The transport's own. Its reply goes no further.
    Own,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder of the lock panics")
}

impl Link {
    pub fn new(endpoint: Arc<Endpoint>, max_frame_bytes: usize, hear: Listener) -> Arc<Self> {
        Arc::new(Self {
            stateless: Session::new(Style::Stateless, endpoint.address.url.clone()),
            endpoint,
            hear,
            budget: Budget::new(),
            room: Room::new(max_frame_bytes),
            request_turns: Semaphore::new(REQUESTS_AT_ONCE),
            notification_turns: Semaphore::new(NOTIFICATIONS_AT_ONCE),
            pending: Mutex::default(),
            handshake: Default::default(),
            latest: Mutex::default(),
            mirrors: Mutex::default(),
            listing: Default::default(),
            work: TaskTracker::new(),
            awaits_login: AtomicBool::new(false),
            stopped: CancellationToken::new(),
        })
    }

    pub fn send(self: &Arc<Self>, message: Outgoing) {
        let link = self.clone();
        match (message.id.clone(), message.method.as_str()) {
            (None, "notifications/cancelled") => self.cancel(message),
            (None, _) => self.start(async move { link.notify(message).await }),
            (Some(_), "") => {
                let session = locked(&self.latest).clone().unwrap_or(self.stateless.clone());
                self.start(async move { link.tell(&session, message).await });
            }
            (Some(id), method) => {
                let role = match method {
                    "tools/call" => Role::Call,
                    "initialize" => Role::Greeting,
                    "tools/list" if message.mirrored.is_some() => Role::ToolList,
                    _ => Role::Other,
                };
                let pending = self.expect(id, role);
                self.start(async move {
                    tokio::select! {
                        biased;
                        () = pending.abandoned.cancelled() => {}
                        end = link.request(&pending, message) => {
                            end.unwrap_or_else(|failure| link.fail(&pending, failure))
                        }
                    }
                });
            }
        }
    }

    pub fn expect(&self, id: Id, role: Role) -> Arc<Pending> {
        let pending = Arc::new(Pending {
            id: id.clone(),
            role,
            sent_in: Mutex::default(),
            reply: OnceLock::new(),
            answered: CancellationToken::new(),
            abandoned: CancellationToken::new(),
        });
        let outdated = locked(&self.pending).insert(id, pending.clone());
        outdated.inspect(|outdated| outdated.abandoned.cancel());
        pending
    }

    /// The request's connection is closed first, so the notification cannot overtake it.
    fn cancel(self: &Arc<Self>, notification: Outgoing) {
        let id = notification.param("requestId").and_then(Id::parse);
        let Some(pending) = id.and_then(|id| locked(&self.pending).remove(&id)) else { return };
        pending.abandoned.cancel();
        let (link, session) = (self.clone(), locked(&pending.sent_in).take());
        if let Some(session) = session.filter(|session| session.style != Style::Stateless) {
            self.start(async move { link.tell(&session, notification).await });
        }
    }

    fn fail(self: &Arc<Self>, pending: &Pending, Failure { why, fate, .. }: Failure) {
        if fate == Fate::NeedsLogin {
            self.await_login();
        }
        if !pending.answered.is_cancelled() {
            locked(&self.pending).remove(&pending.id);
            (self.hear)(News::Unanswered(Unanswered { id: pending.id.clone(), why, fate }));
        }
    }

    fn await_login(self: &Arc<Self>) {
        let link = self.clone();
        if let Some(keeper) = self.endpoint.keeper.clone()
            && !self.awaits_login.swap(true, Ordering::Relaxed)
        {
            self.start_aside(async move {
                keeper.next_login().await;
                link.awaits_login.store(false, Ordering::Relaxed);
                (link.hear)(News::Changed(Change::Login));
            });
        }
    }

    fn start(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.start_aside(self.work.track_future(task));
    }

    /// Nothing waits for it, and it ends with the link.
    pub fn start_aside(&self, task: impl Future<Output = ()> + Send + 'static) {
        let stopped = self.stopped.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = stopped.cancelled() => {}
                () = task => {}
            }
        });
    }

    /// When all that the client has sent is answered.
    pub async fn drained(&self) {
        self.work.close();
        self.work.wait().await;
    }

    /// Ends all work at once, and gives the requests that were left.
    pub fn stop(&self) -> Vec<Unanswered> {
        self.stopped.cancel();
        let left = std::mem::take(&mut *locked(&self.pending)).into_values();
        let left = left.filter(|pending| pending.role != Role::Own).map(|pending| Unanswered {
            id: pending.id.clone(),
            why: "had not answered when the gate stopped".to_owned(),
            fate: if locked(&pending.sent_in).is_some() { Fate::Unknown } else { Fate::NotTaken },
        });
        left.collect()
    }

    /// Frees the server's session, and lets a token that is being renewed be stored.
    pub async fn say_goodbye(&self) {
        let session = locked(&self.latest).take();
        let goodbye = async {
            if let Some(session) = session.filter(|it| it.has_id() && !it.ended.is_cancelled()) {
                let to = (Method::DELETE, &session.url);
                // A renewal that the exit cut short would lose the login.
                let token = self.endpoint.keeper.as_ref().and_then(|keeper| keeper.stored());
                let _ = self.endpoint.send_once(to, session.headers(), None, token).await;
            }
            if let Some(keeper) = &self.endpoint.keeper {
                keeper.at_rest().await;
            }
        };
        let _ = timeout(GOODBYE_WITHIN, goodbye).await;
    }
}
