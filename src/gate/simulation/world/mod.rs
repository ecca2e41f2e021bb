//! The driver, the upstreams and the runtime, played by hand.

mod runtime;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use proptest::sample::Index;
use serde_json::{Value, json};

use super::accounts::{self, Accounts, Client, Licence, Met, Needs, Request, TTL_MS, Warrant};
use super::permits::Permit;
use super::policies;
use super::steps::{IDS, Setting, Step};
use crate::evidence::audit::{Entry, Synced};
use crate::gate::limits::Limits;
use crate::gate::switchboard::{Event, Switchboard};
use crate::gate::turn::{Effect, StepId, Wait};
use crate::model::call::Call;
use crate::model::tally::Tally;
use crate::model::{CallNumber, Caller, ConnectionId, GateRun, ServerId, Upstream};
use crate::transport::lines::Line;
use crate::transport::stdio::CaughtUp;
use crate::wire::pb::Envelope;

const MAX_HELD: usize = 5;

struct Session {
    call: CallNumber,
    tally: Tally,
    history: Vec<Envelope>,
    /// What it gives if it is approved.
    licence: Licence,
    /// With each approval that was counted.
    permits_given: Vec<Option<u64>>,
    is_withdrawn: bool,
}

/// What the core is being told.
#[derive(Clone, Copy)]
enum Cause {
    Reload,
    /// With its call, if the record is a `forward`.
    Synced(Option<CallNumber>),
    CaughtUp(CallNumber),
    Other,
}

pub struct World {
    core: Switchboard,
    setting: Setting,
    accounts: Accounts,
    now: i64,
    /// Numbers requests and connections.
    serial: u64,
    sessions: Vec<Session>,
    at_upstream: Vec<(Upstream, Value)>,
    down: BTreeSet<Upstream>,
    came_back: BTreeSet<Upstream>,
    /// By connection.
    callers: BTreeMap<String, (ConnectionId, &'static str)>,
    redeeming: Vec<(String, CallNumber, Arc<Call>)>,
    disk_is_full: bool,
    syncing: Vec<(StepId, Option<CallNumber>)>,
    catching_up: Vec<(StepId, CallNumber)>,
    /// Ids that were cancelled or timed out, which the gate may keep from being used again.
    abandoned: BTreeMap<ConnectionId, BTreeSet<String>>,
}

fn line(message: Value) -> Line {
    Line::Whole(message.to_string().into_bytes())
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

impl World {
    pub fn new(setting: Setting) -> Self {
        let callers = setting.callers;
        let mut world = Self {
            core: Switchboard::new(
                policies::of(&setting, 0),
                Limits { max_held: MAX_HELD, ..Limits::DEFAULT },
                GateRun::default(),
                true,
            ),
            setting,
            accounts: Accounts::default(),
            now: 0,
            serial: 0,
            sessions: Vec::new(),
            at_upstream: Vec::new(),
            down: BTreeSet::new(),
            came_back: BTreeSet::new(),
            callers: BTreeMap::new(),
            redeeming: Vec::new(),
            disk_is_full: false,
            syncing: Vec::new(),
            catching_up: Vec::new(),
            abandoned: BTreeMap::new(),
        };
        world.accounts.clients = callers.iter().map(|caller| world.connect(caller)).collect();
        world
    }

    pub fn take(&mut self, step: Step) {
        let clients = self.accounts.clients.len();
        match step {
            Step::Call { client, id, server, tool, text, next_round } => {
                self.serial += 1;
                let request = Request { serial: self.serial, tool, text };
                self.call(
                    client.index(clients),
                    IDS[id],
                    self.upstream(client, server),
                    request,
                    next_round,
                );
            }
            Step::Cancel { client, id, is_read } => {
                let Client { awaited, unread, .. } = client.get_mut(&mut self.accounts.clients);
                unread.push((IDS[id].to_owned(), awaited.remove(IDS[id])));
                if is_read {
                    self.read_all(client.index(clients));
                }
            }
            Step::Reconnect { client } => {
                let Client { id, caller, .. } = self.accounts.clients[client.index(clients)];
                self.tell(Event::Closed(id), Cause::Other);
                self.accounts.clients[client.index(clients)] = self.connect(caller);
            }

            Step::Ballot { session, voter, vote, permit_ms } if !self.sessions.is_empty() => {
                self.vote(session.index(self.sessions.len()), voter, vote, permit_ms)
            }
            Step::Replay { session } if !self.sessions.is_empty() => {
                let session = session.get_mut(&mut self.sessions);
                assert!(
                    !session
                        .history
                        .iter()
                        .any(|ballot| session.tally.count(Default::default(), ballot)),
                    "a ballot counted twice"
                );
            }
            Step::Deliver { session } if !self.sessions.is_empty() => {
                self.deliver(session.index(self.sessions.len()))
            }
            Step::Expire { session } if !self.sessions.is_empty() => {
                self.expire(session.index(self.sessions.len()))
            }

            Step::Redeem { is_reachable } => self.redeem(is_reachable),
            Step::Revoke { permit, is_heard } if !self.accounts.permits.given.is_empty() => {
                let permit = permit.get_mut(&mut self.accounts.permits.given);
                permit.is_revoked = true;
                permit.gate_knows_it_is_over |= is_heard;
                let ended = Event::PermitEnded {
                    permit: permit.issued.permit.id.clone(),
                    why: String::new(),
                };
                is_heard.then(|| self.tell(ended, Cause::Other));
            }
            Step::Reload { is_edited } => {
                self.accounts.rewordings += u32::from(is_edited);
                self.tell(
                    Event::Reloaded(policies::of(&self.setting, self.accounts.rewordings)),
                    Cause::Reload,
                );
            }

            Step::Answer { request, wants_input } if !self.at_upstream.is_empty() => {
                self.answer(request.index(self.at_upstream.len()), wants_input);
            }
            Step::Forge { client, id, server } => {
                let (from, id) = (self.upstream(client, server), parse(IDS[id]));
                if !self.at_upstream.iter().any(|(at, request)| *at == from && request["id"] == id)
                {
                    let forged = json!({"jsonrpc": "2.0", "id": id, "result": {"serial": 0}});
                    self.tell(Event::Upstream(from, line(forged)), Cause::Other);
                }
            }
            Step::Die { client, server } => {
                let gone = self.upstream(client, server);
                self.down.insert(gone);
                self.at_upstream.retain(|(at, _)| *at != gone);
                self.accounts.licences.retain(|_, licence| licence.continues != Some(gone));
                self.tell(Event::UpstreamGone(gone), Cause::Other);
            }
            Step::ComeBack { client, server } => {
                let back = self.upstream(client, server);
                if self.down.remove(&back) {
                    self.came_back.insert(back);
                    self.tell(Event::UpstreamBack(back), Cause::Other);
                }
            }

            Step::Wait { ms } => {
                self.now += ms;
                self.tell(Event::Tick, Cause::Other);
                assert!(self.core.next_wake().is_none_or(|at| at > self.now));
            }
            Step::Disk { is_full } => self.disk_is_full = is_full,
            Step::Sync { fails: true } => {
                for (step, _) in std::mem::take(&mut self.syncing) {
                    self.tell(Event::Synced(step, Err(io::ErrorKind::Other.into())), Cause::Other);
                }
            }
            Step::Sync { fails: false } => {
                for (step, call) in std::mem::take(&mut self.syncing) {
                    self.tell(Event::Synced(step, Ok(Synced::without_log())), Cause::Synced(call));
                }
            }
            Step::CatchUp => self.catch_up(),
            _ => {}
        }
    }

    /// Lets every session and upstream end, after which nothing may be left waiting.
    pub fn finish(mut self) -> Vec<Met> {
        // Each call of a backlog waits for a time of its own.
        for _ in 0..4 * MAX_HELD {
            (0..self.sessions.len()).rev().for_each(|index| self.expire(index));
            self.redeem(true);
            self.take(Step::Wait { ms: TTL_MS });
        }
        self.take(Step::Wait { ms: 10 * TTL_MS });
        self.take(Step::Sync { fails: false });
        self.take(Step::CatchUp);
        self.take(Step::Wait { ms: 10 * TTL_MS });
        assert!(self.core.is_at_rest());
        self.accounts.close()
    }

    fn connect(&mut self, caller: &'static str) -> Client {
        self.serial += 1;
        let id = ConnectionId(self.serial);
        self.callers.insert(id.0.to_string(), (id, caller));
        self.tell(Event::Connected(id, Caller::new(caller), Default::default()), Cause::Other);
        Client { id, caller, awaited: BTreeMap::new(), unread: Vec::new(), has_seen_web: false }
    }

    fn upstream(&self, client: Index, server: Index) -> Upstream {
        Upstream {
            connection: client.get(&self.accounts.clients).id,
            server: ServerId(server.index(self.setting.servers)),
        }
    }

    fn call(&mut self, index: usize, id: &str, to: Upstream, request: Request, next_round: bool) {
        self.read_all(index);
        let prefix = if self.setting.servers == 1 { "" } else { ["a_", "b_"][to.server.0] };
        let meta = json!({"serial": request.serial, "progressToken": request.serial, "io.modelcontextprotocol/clientInfo": {"name": to.connection.0.to_string()}});
        let params = json!({"name": format!("{prefix}{}", request.tool), "arguments": {"text": request.text}, "_meta": meta, "requestState": next_round.then_some("s")});
        let event = Event::Client(
            to.connection,
            line(
                json!({"jsonrpc": "2.0", "id": parse(id), "method": "tools/call", "params": params}),
            ),
        );

        let Accounts { clients, licences, permits, met, .. } = &mut self.accounts;
        if clients[index].awaited.contains_key(id) {
            self.core.handle(event, self.now);
            let effects = std::iter::from_fn(|| self.core.next_effect());
            let replies: Vec<_> =
                effects.filter(|effect| !matches!(effect, Effect::Record(..))).collect();
            let is_error = |reply: &str| parse(reply)["error"].is_object();
            return assert!(
                matches!(&replies[..], [Effect::ToClient(at, reply)] if *at == to.connection && is_error(reply)),
                "{replies:?}"
            );
        }
        let context_id = accounts::context_id(to.server.0, &request);
        let is_anothers = |licence: &Licence| {
            licence.context_id == context_id
                && licence.caller != clients[index].caller
                && self.now < licence.until
        };
        met.extend(
            licences.values().any(is_anothers).then_some(Met::SameCallAsAnotherCallersApproval),
        );
        met.extend(
            clients
                .iter()
                .any(|other| other.awaited.contains_key(id))
                .then_some(Met::SameIdAsAnotherClient),
        );
        let is_anothers =
            |permit: &Permit| permit.caller != clients[index].caller && self.now < permit.until;
        met.extend(
            permits.given.iter().any(is_anothers).then_some(Met::CallBesideAnotherCallersPermit),
        );
        let runs_at_once = clients[index].needs(&request) == Needs::Nothing
            && !self.disk_is_full
            && !self.down.contains(&to)
            && !self.abandoned.entry(to.connection).or_default().contains(id);
        met.extend(
            (runs_at_once && !self.syncing.is_empty()).then_some(Met::UngatedCallDuringASync),
        );

        let serial = request.serial;
        clients[index].awaited.insert(id.to_owned(), request);
        self.tell(event, Cause::Other);
        assert!(
            !runs_at_once || self.accounts.forwarded.contains_key(&serial),
            "an ungated call had to wait"
        );
    }

    fn read_all(&mut self, client: usize) {
        let connection = self.accounts.clients[client].id;
        for (id, _) in std::mem::take(&mut self.accounts.clients[client].unread) {
            let cancellation = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": parse(&id)}});
            self.tell(Event::Client(connection, line(cancellation)), Cause::Other);
        }
    }

    fn catch_up(&mut self) {
        for client in 0..self.accounts.clients.len() {
            let Client { id, unread, .. } = &self.accounts.clients[client];
            let is_admitting = self.catching_up.iter().any(|(step, _)| step.connection == *id);
            if is_admitting && unread.iter().any(|(_, request)| request.is_some()) {
                self.accounts.met.push(Met::UnreadCancellationDuringAdmission);
            }
            self.read_all(client);
        }
        for (step, call) in std::mem::take(&mut self.catching_up) {
            self.tell(Event::CaughtUp(step, CaughtUp::simulated()), Cause::CaughtUp(call));
        }
    }

    fn answer(&mut self, index: usize, wants_input: bool) {
        let (from, request) = self.at_upstream.remove(index);
        let serial = request["params"]["_meta"]["serial"].as_u64().unwrap();
        let mut result = json!({"serial": serial});
        if wants_input {
            (result["resultType"], result["requestState"]) = (json!("input_required"), json!("s"));
        }
        let used = &self.accounts.forwarded[&serial];
        let is_gated = !matches!(used, Warrant::Allowed);
        if let (Warrant::Approved(call, licence), true) = (used, wants_input) {
            let next = Licence {
                continues: Some(from),
                context_id: licence.context_id.clone(),
                ..*licence
            };
            self.accounts.licences.insert(*call, next);
        }
        self.tell(
            Event::Upstream(
                from,
                line(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})),
            ),
            Cause::Other,
        );
        let mut awaited = self.accounts.clients.iter().flat_map(|client| client.awaited.values());
        assert!(
            is_gated || awaited.all(|request| request.serial != serial),
            "an ungated result had to wait"
        );
    }

    fn tell(&mut self, event: Event, cause: Cause) {
        self.core.handle(event, self.now);
        while let Some(effect) = self.core.next_effect() {
            self.perform(effect, cause);
        }
        let admitted = if let Cause::CaughtUp(call) = cause { Some(call) } else { None };
        for (to, text) in self.core.upstream_lines().collect::<Vec<_>>() {
            let message = parse(&text);
            if message["method"] == "notifications/cancelled" {
                self.abandoned
                    .entry(to.connection)
                    .or_default()
                    .insert(message["params"]["requestId"].to_string());
            } else {
                assert!(!self.down.contains(&to), "a call was sent to a server that is gone");
                self.accounts.on_forward(to, &message, admitted, self.now);
                self.accounts.met.extend(
                    (admitted.is_some() && self.came_back.contains(&to))
                        .then_some(Met::RunOnAServerThatCameBack),
                );
                self.at_upstream.push((to, message));
            }
        }
    }

    fn perform(&mut self, effect: Effect, cause: Cause) {
        match (effect, cause) {
            (Effect::ToClient(to, reply), _) => {
                self.accounts.on_reply(to, &parse(&reply), matches!(cause, Cause::Synced(_)))
            }
            (Effect::Progress(to, progress), _) => {
                let client = self.accounts.clients.iter().find(|client| client.id == to).unwrap();
                let mut own = client
                    .awaited
                    .values()
                    .chain(client.unread.iter().flat_map(|(_, request)| request));
                let token = &parse(&progress)["params"]["progressToken"];
                assert!(
                    own.any(|request| *token == request.serial),
                    "progress of another's request"
                );
            }
            (Effect::Record(entry, wait), _) => {
                self.accounts.on_record(&entry, !self.disk_is_full);
                let written =
                    if self.disk_is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) };
                let forwarded = if let Entry::Forward { call } = entry { Some(call) } else { None };
                match (wait, written) {
                    (Wait::Nobody, _) => {}
                    (Wait::Written(ticket), written) => {
                        self.core.handle(Event::Written(ticket, written), self.now)
                    }
                    (Wait::Synced { step, .. }, Err(error)) => {
                        self.core.handle(Event::Synced(step, Err(error)), self.now)
                    }
                    (Wait::Synced { step, .. }, Ok(())) => self.syncing.push((step, forwarded)),
                }
            }
            (Effect::CatchUp(step), Cause::Synced(Some(call))) => {
                self.catching_up.push((step, call))
            }
            (Effect::Seek(call, tally, source), _) => {
                let (asked_on, caller) = self.callers[source.host.as_ref().unwrap()];
                let (context_id, until) = (tally.call().context_id().to_owned(), self.now + TTL_MS);
                let rule = self.accounts.rule_with(tally.approval().approvers.len());
                let licence =
                    Licence { caller, asked_on, context_id, rule, until, continues: None };
                assert!(
                    self.sessions.iter().all(|session| session.call != call),
                    "two sessions for one call"
                );
                self.sessions.push(Session {
                    call,
                    tally,
                    history: Vec::new(),
                    licence,
                    permits_given: Vec::new(),
                    is_withdrawn: false,
                });
                let Accounts { permits, met, .. } = &mut self.accounts;
                permits.asked.insert(call);
                permits.redeemed.remove(&call);
                met.extend(matches!(cause, Cause::Reload).then_some(Met::AskedAgainAfterAReload));
                self.core.handle(
                    Event::Opened { call, session_id: call.to_string(), expires_at: until },
                    self.now,
                );
            }
            (Effect::Withdraw(call), _) => self
                .sessions
                .iter_mut()
                .for_each(|session| session.is_withdrawn |= session.call == call),
            (Effect::Redeem { permit, number, call }, _) => {
                let place = self.accounts.permits.place_of(&permit);
                let last_use =
                    std::mem::replace(&mut self.accounts.permits.given[place].last_use, number);
                assert!(last_use < number, "a permit's calls were used out of order");
                assert!(
                    self.sessions.iter().all(|session| session.call != number),
                    "its session is still open"
                );
                self.redeeming.push((permit, number, call));
            }
            (Effect::EndPermit(permit), _) => {
                let place = self.accounts.permits.place_of(&permit);
                self.accounts.permits.given[place].gate_knows_it_is_over = true;
            }
            // It comes back in a step of its own, or never.
            (Effect::Restart(server), _) => {
                assert!(self.down.contains(&server), "a running server was restarted")
            }
            (Effect::Observe(_), _) => {}
            (unprompted, _) => panic!("{unprompted:?}"),
        }
    }
}
