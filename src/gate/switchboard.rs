//! The core as a whole: one authority and its connections. Events and the time go in, and effects
//! come out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::authority::{Authority, Decision, Given, News};
use super::connection::{Connection, Shared};
use super::limits::Limits;
use super::refusal::Refusal;
use super::turn::{Effect, StepId, Ticket, Turn};
use super::writer::UpstreamWriter;
use crate::evidence::audit::Synced;
use crate::model::{CallNumber, Caller, ConnectionId, GateRun, Upstream};
use crate::policy::{Policy, Seen};
use crate::transport::lines::Line;
use crate::transport::stdio::CaughtUp;
use crate::transport::{Change, Unanswered};
use crate::wire::jsonrpc::Id;

pub enum Event {
    /// A client has come, and its upstreams are up. The id is never used again.
    Connected(ConnectionId, Caller, Seen),
    Client(ConnectionId, Line),
    /// The way back for this request's reply is gone.
    Unheard(ConnectionId, Id),
    /// Its connections have closed, and it will make no other.
    Dismissed(Caller),
    /// The client and its upstreams are gone for good.
    Closed(ConnectionId),

    Upstream(Upstream, Line),
    UpstreamGone(Upstream),
    UpstreamBack(Upstream),
    Unanswered(Upstream, Unanswered),
    UpstreamChanged(Upstream, Change),

    Opened {
        call: CallNumber,
        session_id: String,
        expires_at: i64,
    },
    Counted {
        call: CallNumber,
        awaited: Vec<String>,
        has_rejection: bool,
    },
    Decided {
        call: CallNumber,
        decision: Decision,
        permit: Option<Given>,
    },
    Redeemed {
        permit: String,
        call: CallNumber,
        result: Decision,
    },
    /// Its session is over, or is being closed.
    PermitEnded {
        permit: String,
        why: String,
    },

    /// It has the same servers as the one before.
    Reloaded(Arc<Policy>),

    Written(Ticket, io::Result<()>),
    Synced(StepId, io::Result<Synced>),
    CaughtUp(StepId, CaughtUp),

    /// [`Switchboard::next_wake`] has come.
    Tick,
    /// Ends every hold. Running requests stay, because their replies may still come.
    Shutdown,
}

pub struct Switchboard {
    shared: Shared,
    connections: BTreeMap<ConnectionId, Connection>,
    /// The first timer of each connection that has one.
    wakes: BTreeSet<(i64, ConnectionId)>,
    /// Those that have no server left, and no reply to come.
    deserted: BTreeSet<ConnectionId>,
}

impl Switchboard {
    pub fn new(policy: Arc<Policy>, limits: Limits, run: GateRun, keeps_log: bool) -> Self {
        let authority = Authority::new(policy, limits, run, keeps_log);
        let shared = Shared { authority, turn: Turn::default(), writer: UpstreamWriter::default() };
        let (connections, wakes, deserted) = Default::default();
        Self { shared, connections, wakes, deserted }
    }

    /// `now` is in Unix milliseconds.
    pub fn handle(&mut self, event: Event, now: i64) {
        let Shared { authority, turn, .. } = &mut self.shared;
        turn.now = now;
        match event {
            Event::Connected(id, caller, seen) => {
                self.connections.insert(id, Connection::new(id, caller, seen, authority));
            }
            Event::Client(id, line) => self.with(id, |on, cx| on.on_client_line(cx, line)),
            Event::Unheard(id, request) => self.with(id, |on, cx| on.on_unheard(cx, &request)),
            Event::Dismissed(caller) => authority.dismiss(turn, &caller),
            Event::Closed(id) => {
                self.with(id, Connection::close);
                self.connections.remove(&id);
                self.deserted.remove(&id);
            }

            Event::Upstream(from, line) => {
                self.with(from.connection, |on, cx| on.on_upstream_line(cx, from.server, line))
            }
            Event::UpstreamGone(from) => {
                self.with(from.connection, |on, cx| on.on_upstream_gone(cx, from.server))
            }
            Event::UpstreamBack(from) => {
                self.with(from.connection, |on, cx| on.on_upstream_back(cx, from.server))
            }
            Event::Unanswered(from, request) => {
                self.with(from.connection, |on, cx| on.on_unanswered(cx, from.server, request))
            }
            Event::UpstreamChanged(from, change) => {
                self.with(from.connection, |on, _| on.on_upstream_changed(from.server, change))
            }

            Event::Opened { call, session_id, expires_at } => {
                let news = authority.on_opened(turn, call, session_id, expires_at);
                self.tell(news);
            }
            Event::Counted { call, awaited, has_rejection } => {
                authority.on_counted(call, awaited, has_rejection)
            }
            Event::Decided { call, decision, permit } => {
                let news = authority.on_decided(turn, call, decision, permit);
                self.tell(news);
            }
            Event::Redeemed { permit, call, result } => {
                let news = authority.on_redeemed(turn, &permit, call, result);
                self.tell(news);
            }
            Event::PermitEnded { permit, why } => {
                authority.end_permits(turn, &why, |live| live.id() == permit)
            }

            Event::Reloaded(policy) => {
                authority.reload(turn, policy);
                self.with_each(Connection::on_reload);
                self.shared.authority.end_outdated_permits(&mut self.shared.turn);
            }

            Event::Written(Ticket::Authority(call), result) => {
                let news = authority.on_written(turn, call, result);
                self.tell(news);
            }
            Event::Written(Ticket::Connection(step), result) => {
                self.with(step.connection, |on, cx| on.on_written(cx, step, result))
            }
            Event::Synced(step, result) => {
                self.with(step.connection, |on, cx| on.on_synced(cx, step, result))
            }
            Event::CaughtUp(step, proof) => {
                self.with(step.connection, |on, cx| on.on_caught_up(cx, step, proof))
            }

            Event::Tick => {
                authority.on_tick(turn);
                while let Some(&(_, id)) = self.wakes.first().filter(|(at, _)| *at <= now) {
                    self.wakes.pop_first();
                    self.with(id, Connection::on_tick);
                }
            }
            Event::Shutdown => {
                let why = "the gate is shutting down";
                authority.drop_parked(turn, |_| true, |tool| Refusal::cancelled(tool, why));
                self.with_each(|on, cx| on.stop_waiting(cx, why));
                self.shared.authority.end_permits(&mut self.shared.turn, why, |_| true);
            }
        }
        self.shared.authority.redeem_next(&mut self.shared.turn);
    }

    pub fn next_effect(&mut self) -> Option<Effect> {
        self.shared.turn.effects.pop_front()
    }

    /// What is to be written to upstreams, after every effect.
    pub fn upstream_lines(&mut self) -> impl Iterator<Item = (Upstream, String)> {
        self.shared.writer.drain()
    }

    pub fn next_wake(&self) -> Option<i64> {
        let connection = self.wakes.first().map(|(at, _)| *at);
        connection.into_iter().chain(self.shared.authority.next_wake()).min()
    }

    pub fn has_upstream(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_some_and(Connection::has_upstream)
    }

    pub fn take_deserted(&mut self) -> Option<ConnectionId> {
        self.deserted.pop_first()
    }

    pub fn seen(&self, id: ConnectionId) -> Seen {
        self.connections.get(&id).map(Connection::seen).cloned().unwrap_or_default()
    }

    pub fn held_count(&self) -> usize {
        self.shared.authority.held_count()
    }

    /// Whether a reply is waiting for its record.
    pub fn awaits_disk(&self, id: ConnectionId) -> bool {
        self.connections.get(&id).is_some_and(Connection::has_steps)
    }

    #[cfg(test)]
    pub fn is_at_rest(&self) -> bool {
        self.next_wake().is_none()
            && self.shared.authority.is_at_rest()
            && self.connections.values().all(Connection::is_at_rest)
    }

    fn tell(&mut self, news: Option<(ConnectionId, CallNumber, News)>) {
        if let Some((id, call, news)) = news {
            self.with(id, |on, cx| on.on_hold_news(cx, call, news));
        }
    }

    fn with_each(&mut self, act: impl Fn(&mut Connection, &mut Shared)) {
        for id in self.connections.keys().copied().collect::<Vec<_>>() {
            self.with(id, &act);
        }
    }

    /// What comes for a connection that has closed is dropped.
    fn with(&mut self, id: ConnectionId, act: impl FnOnce(&mut Connection, &mut Shared)) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let before = connection.next_wake();
        connection.set_time(self.shared.turn.now);
        act(connection, &mut self.shared);
        connection.deliver_mail(&mut self.shared);
        if !connection.has_upstream() && !connection.has_steps() {
            self.deserted.insert(id);
        }
        let after = connection.next_wake();
        if before != after {
            before.map(|at| self.wakes.remove(&(at, id)));
            self.wakes.extend(after.map(|at| (at, id)));
        }
    }
}
