//! The gate's core. Events and the time go in; lines and effects come out.
//!
//! It owns every request from its arrival to its one reply, so whether a held call is cancelled or
//! forwarded is a single choice, made here.

mod calls;
mod holds;
mod incoming;
mod listing;
mod replies;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use self::holds::Holds;
use self::listing::Listing;
use self::replies::{Running, RunningCall, Task};
use super::classify::{Frame, Malformed, Ungated};
use super::hub::{Hub, Route};
use super::recent::Recent;
use super::{Limits, Refusal, UpstreamWriter};
use crate::audit::Recorder;
use crate::json;
use crate::jsonrpc::{self, INTERNAL_ERROR, INVALID_REQUEST, Id, Waiter};
use crate::lines::Line;
use crate::policy::{Policy, Seen};
use crate::session::Grant;
use crate::tally::Tally;

/// Numbers the tool calls of one run, here and in the audit log.
pub type CallNumber = u64;
pub type Decision = Result<Grant, Refusal>;

#[derive(Debug)]
pub enum Event {
    Client(Line),
    Upstream(usize, Line),
    UpstreamGone(usize),
    Opened {
        call: CallNumber,
        session_id: String,
        expires_at: i64,
    },
    Counted {
        call: CallNumber,
        awaited: Vec<String>,
    },
    Decided {
        call: CallNumber,
        decision: Decision,
    },
    /// [`Relay::next_wake`] has come. Progress is not queued for a client that is behind.
    Tick {
        client_is_behind: bool,
    },
    Shutdown,
}

#[derive(Debug)]
pub enum Effect {
    /// Open a session, and answer with `Opened`, `Counted` and finally `Decided`.
    Seek(CallNumber, Tally),
    Withdraw(CallNumber),
    Restart(usize),
    Note(String),
}

#[derive(Default)]
pub struct Outbox {
    pub client: Vec<String>,
    pub servers: Vec<UpstreamWriter>,
    pub effects: Vec<Effect>,
}

enum InFlight {
    /// Waiting for the hub to learn which server it is for.
    Unrouted(Box<Frame>),
    Held(CallNumber),
    Running(Running),
}

enum Timer {
    Hold,
    Timeout(Id),
}

pub struct Relay {
    pub out: Outbox,
    policy: Arc<Policy>,
    limits: Limits,
    audit: Option<Arc<dyn Recorder>>,
    /// Absent with one server and no prefix, whose lines pass as they are.
    hub: Option<Hub>,
    now: i64,
    last_call: CallNumber,
    seen: Seen,
    gone: Vec<bool>,
    requests: HashMap<Id, InFlight>,
    unrouted: Vec<Id>,
    /// Forwarded requests that nobody waits for. A late reply must not pass for another's.
    abandoned: Recent<Id, ()>,
    holds: Holds,
    timers: BTreeMap<(i64, CallNumber), Timer>,
    /// The last progress value of ours under each token, which the upstream's must exceed.
    progress_floors: HashMap<Id, f64>,
    tasks: Recent<(usize, String), Task>,
    listing: Listing,
}

impl Relay {
    pub fn new(policy: Arc<Policy>, limits: Limits, audit: Option<Arc<dyn Recorder>>) -> Self {
        let servers = &policy.servers;
        let merges = servers.len() > 1 || servers.iter().any(|server| !server.prefix.is_empty());
        Self {
            out: Outbox {
                servers: servers.iter().map(|_| UpstreamWriter::default()).collect(),
                ..Outbox::default()
            },
            hub: merges.then(|| Hub::new(policy.clone())),
            gone: vec![false; servers.len()],
            policy,
            limits,
            audit,
            now: 0,
            last_call: 0,
            seen: Seen::new(),
            requests: HashMap::new(),
            unrouted: Vec::new(),
            abandoned: Recent::new(),
            holds: Holds::default(),
            timers: BTreeMap::new(),
            progress_floors: HashMap::new(),
            tasks: Recent::new(),
            listing: Listing::default(),
        }
    }

    /// `now` is in Unix milliseconds.
    pub fn handle(&mut self, event: Event, now: i64) {
        self.now = now;
        match event {
            Event::Client(line) => self.on_client_line(line),
            Event::Upstream(server, line) => self.on_upstream_line(server, line),
            Event::UpstreamGone(server) => self.on_upstream_gone(server),
            Event::Opened { call, session_id, expires_at } => {
                self.on_opened(call, session_id, expires_at)
            }
            Event::Counted { call, awaited } => self.holds.set_awaited(call, awaited),
            Event::Decided { call, decision } => self.on_decided(call, decision),
            Event::Tick { client_is_behind } => self.on_tick(client_is_behind),
            Event::Shutdown => self.on_shutdown(),
        }
        self.deliver_hub_mail();
    }

    pub fn next_wake(&self) -> Option<i64> {
        let timer = self.timers.first_key_value().map(|((at, _), _)| *at);
        timer.into_iter().chain(self.hub.as_ref().and_then(Hub::next_deadline)).min()
    }

    pub fn has_upstream(&self) -> bool {
        self.gone.contains(&false)
    }

    fn on_client_line(&mut self, line: Line) {
        let frame = match line {
            Line::Whole(bytes) => Frame::parse(bytes, self.limits.max_nesting),
            Line::Oversized { bytes, waiter } => {
                Err(Malformed { waiter, code: INVALID_REQUEST, why: self.too_large(bytes) })
            }
        };
        match frame {
            Ok(frame) => self.on_frame(frame, false),
            Err(Malformed { waiter, code, why }) => {
                let message = format!("the gate did not pass on a message from the client: {why}");
                match waiter {
                    Waiter::Sender(id) => {
                        self.out.client.push(jsonrpc::error(Some(&id), code, &message))
                    }
                    Waiter::Unknown => self.out.client.push(jsonrpc::error(None, code, &message)),
                    Waiter::Receiver(id) => {
                        if let Some(line) = Ungated::unless_call(jsonrpc::error(
                            Some(&id),
                            INTERNAL_ERROR,
                            &message,
                        )) {
                            self.on_client_response(Some(id), line);
                        }
                    }
                    Waiter::Nobody => {}
                }
                self.note(message);
            }
        }
    }

    /// `fresh` says that the hub has just listed what the servers offer.
    fn on_frame(&mut self, frame: Frame, fresh: bool) {
        let (id, method, line) = match &frame {
            Frame::Call(request) => (&request.id, "tools/call", request.line()),
            Frame::Request { id, method, line } => (id, method.as_str(), line.as_str()),
            Frame::Notification { method, line } => {
                return self.on_client_notification(method, line.clone());
            }
            Frame::Response { id, line } => {
                return self.on_client_response(id.clone(), line.clone());
            }
        };
        let route = if self.requests.contains_key(id) || self.abandoned.get(id).is_some() {
            Route::Error(
                INVALID_REQUEST,
                format!("the id {id} belongs to a request that is still in flight"),
            )
        } else if self.requests.len() >= self.limits.max_in_flight {
            let limit = self.limits.max_in_flight;
            Route::Error(
                INTERNAL_ERROR,
                format!("the gate's limit of {limit} unanswered requests is reached"),
            )
        } else {
            self.hub
                .as_mut()
                .map_or(Route::To(0, None), |hub| hub.route(id, method, line, fresh, self.now))
        };
        let id = id.clone();
        match (route, frame) {
            (Route::Error(code, message), frame) => {
                if let Frame::Call(request) = &frame {
                    self.record_unrouted(request, &message);
                }
                self.out.client.push(jsonrpc::error(Some(&id), code, &message));
            }
            (Route::Later, frame) => {
                self.unrouted.push(id.clone());
                self.requests.insert(id, InFlight::Unrouted(frame.into()));
            }
            (Route::To(server, _), Frame::Call(request)) => self.on_call(server, request),
            (Route::To(server, _), _) if self.gone[server] => {
                self.out.client.push(jsonrpc::error(
                    Some(&id),
                    INTERNAL_ERROR,
                    &self.exit_of(server),
                ));
            }
            (Route::To(server, rewritten), Frame::Request { method, line, .. }) => {
                self.requests.insert(
                    id,
                    InFlight::Running(Running::request(Some(server), &method, line.as_str())),
                );
                self.out.servers[server].pass(rewritten.unwrap_or(line));
            }
            (Route::Gathered, Frame::Request { method, line, .. }) => {
                self.requests
                    .insert(id, InFlight::Running(Running::request(None, &method, line.as_str())));
            }
            (Route::To(..) | Route::Gathered, _) => {
                unreachable!("only requests are routed, and a call to one server")
            }
        }
    }

    fn on_client_notification(&mut self, method: &str, line: Ungated) {
        if method == "notifications/cancelled" {
            let id = json::get_in(line.as_str(), &["params", "requestId"]).and_then(Id::parse);
            if let Some((id, request)) = id.and_then(|id| self.requests.remove_entry(&id)) {
                return match request {
                    InFlight::Unrouted(_) => {}
                    InFlight::Held(call) => self.on_hold_cancelled(call),
                    InFlight::Running(running) => self.on_running_cancelled(id, running, line),
                };
            }
        }
        match &mut self.hub {
            Some(hub) => hub.on_client_notification(method, line.as_str()),
            None => self.out.servers[0].pass(line),
        }
    }

    fn on_client_response(&mut self, id: Option<Id>, line: Ungated) {
        match &mut self.hub {
            Some(hub) => hub.on_client_response(id.as_ref(), line.as_str()),
            None => self.out.servers[0].pass(line),
        }
    }

    fn on_tick(&mut self, client_is_behind: bool) {
        while let Some(timer) = self.timers.first_entry().filter(|timer| timer.key().0 <= self.now)
        {
            match timer.remove_entry() {
                ((_, call), Timer::Hold) => self.on_hold_timer(call, client_is_behind),
                (_, Timer::Timeout(id)) => self.on_timeout(id),
            }
        }
        if let Some(hub) = &mut self.hub {
            hub.on_tick(self.now);
        }
    }

    /// Running requests stay, because their replies may still come.
    fn on_shutdown(&mut self) {
        let why = "the gate is shutting down";
        self.drop_holds(None, |tool| Refusal::cancelled(tool, why));
        for id in std::mem::take(&mut self.unrouted) {
            if self.take_unrouted(&id).is_some() {
                self.out.client.push(jsonrpc::error(Some(&id), INTERNAL_ERROR, why));
            }
        }
    }

    fn take_unrouted(&mut self, id: &Id) -> Option<Box<Frame>> {
        match self.requests.remove_entry(id)? {
            (_, InFlight::Unrouted(frame)) => Some(frame),
            (id, other) => self.requests.insert(id, other).and(None),
        }
    }

    fn on_upstream_gone(&mut self, server: usize) {
        if std::mem::replace(&mut self.gone[server], true) {
            return;
        }
        let key = self.policy.servers[server].key.clone();
        self.drop_holds(Some(server), |tool| Refusal::server_gone(tool, &key));
        let on_server = |request: &InFlight| matches!(request, InFlight::Running(r) if r.server == Some(server));
        let cut_off: Vec<_> =
            self.requests.iter().filter(|(_, r)| on_server(r)).map(|(id, _)| id.clone()).collect();
        let why = self.exit_of(server);
        for id in cut_off {
            self.cut_off(&id, server, &why);
        }
        if let Some(hub) = &mut self.hub {
            hub.on_server_gone(server);
        }
    }

    fn deliver_hub_mail(&mut self) {
        while let Some(hub) = &mut self.hub {
            let mail = std::mem::take(&mut hub.mail);
            let routable =
                if hub.is_refreshing() { Vec::new() } else { std::mem::take(&mut self.unrouted) };
            let is_last = routable.is_empty();
            self.out.effects.extend(mail.restarts.into_iter().map(Effect::Restart));
            self.out.effects.extend(mail.notes.into_iter().map(Effect::Note));
            self.out.client.extend(mail.to_client);
            for (server, line) in mail.to_servers {
                self.send_own(server, line);
            }
            for (id, line) in mail.replies {
                if let Some(running) = self.take_running(&id, None) {
                    self.release(id, running, line);
                }
            }
            for id in routable {
                if let Some(frame) = self.take_unrouted(&id) {
                    self.on_frame(*frame, true);
                }
            }
            if is_last {
                return;
            }
        }
    }

    /// Sends upstream a line that the gate made.
    fn send_own(&mut self, server: usize, line: String) {
        if let Some(frame) = Ungated::unless_call(line) {
            self.out.servers[server].pass(frame);
        }
    }

    fn note(&mut self, message: String) {
        self.out.effects.push(Effect::Note(message));
    }

    fn too_large(&self, bytes: usize) -> String {
        format!("it is {bytes} bytes, over the limit of {}", self.limits.max_frame_bytes)
    }

    fn exit_of(&self, server: usize) -> String {
        format!("server {} has exited", self.policy.servers[server].key)
    }
}
