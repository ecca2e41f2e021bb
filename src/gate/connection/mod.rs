//! One client: its ids, progress, tasks and `seen`, and its own upstreams.
//!
//! It owns every request from its arrival to its one reply, so whether a held call is cancelled or
//! forwarded is a single choice, made here.

mod calls;
mod held;
mod incoming;
mod pins;
mod reload;
mod replies;
mod requests;
mod state;
mod tasks;

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

use hashlink::LruCache;

use self::state::{Held, InFlight, Origin, Progress, Step, Timer};
use super::authority::{Authority, Reached};
use super::catalog::Catalog;
use super::classify::Ungated;
use super::limits::{Limits, REMEMBERED};
use super::refusal::{Refusal, ReplyStyle};
use super::turn::{Effect, StepId, Turn};
use super::writer::UpstreamWriter;
use crate::evidence::audit::Synced;
use crate::model::{CallNumber, Caller, ConnectionId, ServerId, Upstream};
use crate::policy::{Policy, Seen, Version};
use crate::transport::Change;
use crate::transport::stdio::CaughtUp;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

/// All that a connection can reach outside itself.
pub struct Shared {
    pub authority: Authority,
    pub turn: Turn,
    pub writer: UpstreamWriter,
}

pub struct Connection {
    id: ConnectionId,
    caller: Caller,
    /// The name that the client gave itself.
    host: OnceCell<Option<Arc<str>>>,
    policy: Arc<Policy>,
    limits: Limits,
    catalog: Catalog,
    seen: Seen,
    requests: HashMap<Id, InFlight>,
    unrouted: Vec<Id>,
    held: BTreeMap<CallNumber, Box<Held>>,
    steps: HashMap<StepId, Step>,
    last_step: u64,
    /// Forwarded requests that nobody waits for. A late reply must not pass for another's.
    abandoned: LruCache<Id, ()>,
    timers: BTreeMap<(i64, CallNumber), Timer>,
    progress: LruCache<Id, Progress>,
    tasks: LruCache<(ServerId, String), Origin>,
}

impl Connection {
    pub fn new(id: ConnectionId, caller: Caller, seen: Seen, authority: &Authority) -> Self {
        Self {
            id,
            caller,
            host: OnceCell::new(),
            policy: authority.policy.clone(),
            limits: authority.limits,
            catalog: Catalog::new(authority.policy.clone(), authority.limits),
            seen,
            requests: HashMap::new(),
            unrouted: Vec::new(),
            held: BTreeMap::new(),
            steps: HashMap::new(),
            last_step: 0,
            abandoned: LruCache::new(REMEMBERED),
            timers: BTreeMap::new(),
            progress: LruCache::new(REMEMBERED),
            tasks: LruCache::new(REMEMBERED),
        }
    }

    /// Before each event.
    pub fn set_time(&mut self, now: i64) {
        self.catalog.set_time(now);
    }

    pub fn has_upstream(&self) -> bool {
        self.catalog.has_server()
    }

    pub fn seen(&self) -> &Seen {
        &self.seen
    }

    pub fn has_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    pub fn next_wake(&self) -> Option<i64> {
        let timer = self.timers.first_key_value().map(|((at, _), _)| *at);
        timer.into_iter().chain(self.catalog.next_deadline()).min()
    }

    pub fn on_tick(&mut self, cx: &mut Shared) {
        while let Some(timer) =
            self.timers.first_entry().filter(|timer| timer.key().0 <= cx.turn.now)
        {
            match timer.remove_entry() {
                ((_, call), Timer::Held) => self.on_held_timer(cx, call),
                (_, Timer::Timeout(id)) => self.on_timeout(cx, id),
            }
        }
        self.catalog.on_tick();
    }

    pub fn on_written(&mut self, cx: &mut Shared, step: StepId, result: io::Result<()>) {
        match self.steps.remove(&step) {
            Some(Step::Pass { id, server, frame }) => self.pass(cx, &id, server, frame, result),
            Some(Step::Release(release)) => self.release(cx, release, result),
            _ => {}
        }
    }

    pub fn on_synced(&mut self, cx: &mut Shared, step: StepId, result: io::Result<Synced>) {
        match self.steps.remove(&step) {
            Some(Step::Record(call, judged)) => self.on_recorded(cx, call, *judged, result),
            Some(Step::Release(release)) => self.release(cx, release, result.map(drop)),
            _ => {}
        }
    }

    pub fn on_caught_up(&mut self, cx: &mut Shared, step: StepId, proof: CaughtUp) {
        if let Some(Step::CatchUp(call, recorded)) = self.steps.remove(&step) {
            self.forward(cx, call, *recorded, proof);
        }
    }

    pub fn on_upstream_gone(&mut self, cx: &mut Shared, server: ServerId) {
        self.lose(cx, server);
        self.catalog.on_server_gone(server);
    }

    /// Ends all that was sent to the server, or held for it. None of it goes to its successor.
    fn lose(&mut self, cx: &mut Shared, server: ServerId) {
        let (key, why) =
            (self.policy.server(server).key.clone(), self.catalog.loss(server).to_owned());
        let refusal = |tool: &str| Refusal::server_absent(tool, &key, &why);
        let gone = self.upstream(server);
        cx.authority.drop_parked(&mut cx.turn, |hold| hold.upstream == gone, refusal);
        self.drop_held(cx, Some(server), refusal);
        self.cut_off_all(cx, server);
    }

    pub fn on_upstream_back(&mut self, cx: &mut Shared, server: ServerId) {
        // Whatever was sent to it before is lost, even if its going was never reported.
        if self.catalog.is_heard(server) {
            self.on_upstream_gone(cx, server);
        }
        self.catalog.on_server_back(server);
    }

    pub fn on_upstream_changed(&mut self, server: ServerId, change: Change) {
        self.catalog.on_server_changed(server, change);
    }

    /// Answers every request that has not gone upstream.
    pub fn stop_waiting(&mut self, cx: &mut Shared, why: &str) {
        self.catalog.stop();
        self.drop_held(cx, None, |tool| Refusal::cancelled(tool, why));
        for id in std::mem::take(&mut self.unrouted) {
            if self.take_unrouted(&id).is_some() {
                self.fail(cx, &id, ErrorCode::Internal, why);
            }
        }
    }

    /// Answers every request. What is parked stays, for the same caller's next connection.
    pub fn close(&mut self, cx: &mut Shared) {
        for call in self.held.keys().copied().collect::<Vec<_>>() {
            self.on_held_cancelled(cx, call, "its client has left");
        }
        self.stop_waiting(cx, "the client has left");
        for server in self.policy.server_ids() {
            self.cut_off_all(cx, server);
            self.catalog.on_server_gone(server);
        }
        for (_, step) in std::mem::take(&mut self.steps) {
            if let Step::Release(release) = step {
                self.release(cx, release, Err(io::Error::other("the disk did not answer in time")));
            }
        }
    }

    #[cfg(test)]
    pub fn is_at_rest(&self) -> bool {
        self.requests.is_empty() && self.held.is_empty() && self.steps.is_empty()
    }

    fn host(&self) -> Option<&Arc<str>> {
        self.host.get()?.as_ref()
    }

    fn upstream(&self, server: ServerId) -> Upstream {
        Upstream { connection: self.id, server }
    }

    fn add_step(&mut self, step: Step) -> StepId {
        self.last_step += 1;
        let id = StepId { connection: self.id, number: self.last_step };
        self.steps.insert(id, step);
        id
    }

    fn send(&self, cx: &mut Shared, line: String) {
        cx.turn.ask(Effect::ToClient(self.id, line));
    }

    fn fail(&self, cx: &mut Shared, id: &Id, code: ErrorCode, message: &str) {
        self.send(cx, jsonrpc::error(Some(id), code, message));
    }

    /// Records the refusal, and sends it even when the log cannot be written.
    fn refuse(
        &self,
        cx: &mut Shared,
        call: CallNumber,
        (id, style): (&Id, ReplyStyle),
        refusal: &Refusal,
        reached: Reached,
    ) {
        let reply = refusal.reply(id, style, self.policy.version == Version::V2);
        cx.authority.record_end(&mut cx.turn, call, refusal, Some(&reply), reached);
        self.send(cx, reply);
    }

    /// Sends upstream a line that the gate made.
    fn send_own(&self, cx: &mut Shared, server: ServerId, line: String) {
        if let Some(frame) = Ungated::unless_call(line) {
            cx.writer.pass(self.upstream(server), frame);
        }
    }
}
