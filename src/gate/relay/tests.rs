//! The gate's invariant, under random interleavings in virtual time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::*;
use crate::audit::Entry;
use crate::pb::{Envelope, SessionState};
use crate::tally::tests::envelope;
use crate::tally::{Mode, Verdict, Vote};
use crate::testing::{policy, seeded};

const TTL_MS: i64 = 30_000;
const IDS: [&str; 4] = ["0", "1", r#""1""#, r#""a""#];

#[derive(Clone, Debug)]
enum Step {
    Call {
        id: usize,
        gated: bool,
        on_b: bool,
        text: u8,
        next_round: bool,
    },
    Cancel {
        id: usize,
    },
    Ballot {
        session: Index,
        voter: &'static str,
        vote: Vote,
    },
    /// The stream is lost, and the history comes again from its start.
    Replay {
        session: Index,
    },
    /// The session's news reaches the relay, perhaps long after it was made.
    Deliver {
        session: Index,
    },
    Expire {
        session: Index,
    },
    Answer {
        request: Index,
        wants_input: bool,
    },
    Forge {
        id: usize,
        server: usize,
    },
    Wait {
        ms: i64,
    },
    Disk {
        is_full: bool,
    },
    Die {
        server: usize,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let (id, session, rarely) = (0..IDS.len(), any::<Index>, || prop::bool::weighted(0.25));
    let vote =
        prop_oneof![4 => Just(Vote::Approve), 1 => Just(Vote::Reject), 1 => Just(Vote::Abstain)];
    let voter = prop::sample::select(&["alice", "bob", "carol", "mallory"][..]);
    prop_oneof![
        16 => (id.clone(), prop::bool::weighted(0.7), any::<bool>(), 0..2u8, rarely())
            .prop_map(|(id, gated, on_b, text, next_round)| Step::Call { id, gated, on_b, text, next_round }),
        4 => id.clone().prop_map(|id| Step::Cancel { id }),
        30 => (session(), voter, vote).prop_map(|(session, voter, vote)| Step::Ballot { session, voter, vote }),
        3 => session().prop_map(|session| Step::Replay { session }),
        14 => session().prop_map(|session| Step::Deliver { session }),
        2 => session().prop_map(|session| Step::Expire { session }),
        12 => (session(), rarely()).prop_map(|(request, wants_input)| Step::Answer { request, wants_input }),
        2 => (id, 0..2usize).prop_map(|(id, server)| Step::Forge { id, server }),
        5 => (0..15_000i64).prop_map(|ms| Step::Wait { ms }),
        2 => rarely().prop_map(|is_full| Step::Disk { is_full }),
        1 => (0..2usize).prop_map(|server| Step::Die { server }),
    ]
}

#[derive(Default)]
struct Disk {
    is_full: AtomicBool,
    /// `Forward` records: written, and synced.
    forwards: Mutex<(usize, usize)>,
}

impl Recorder for Disk {
    fn append(&self, entry: &Entry) -> io::Result<()> {
        if self.is_full.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.forwards.lock().unwrap().0 += usize::from(matches!(entry, Entry::Forward { .. }));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut forwards = self.forwards.lock().unwrap();
        forwards.1 = forwards.0;
        Ok(())
    }
}

struct Session {
    call: CallNumber,
    tally: Tally,
    history: Vec<Envelope>,
    expires_at: i64,
}

/// The client, the upstreams and the runtime, each keeping its own account.
struct Simulation {
    relay: Relay,
    disk: Arc<Disk>,
    servers: usize,
    now: i64,
    sessions: Vec<Session>,
    /// By request id: the serial number and arguments of the request that awaits a reply.
    awaited: BTreeMap<String, (u64, Value)>,
    serial: u64,
    at_upstream: Vec<(usize, Value)>,
    forwarded: BTreeSet<u64>,
    /// What may still run, and until when: one entry for each grant and each `input_required`.
    permits: Vec<(String, i64)>,
    gated_runs: usize,
}

impl Simulation {
    fn new(servers: usize, hold_ms: u64, keep_on_cancel: bool) -> Self {
        let server = |prefix: &str| json!({"command": "x", "prefix": prefix, "timeout_ms": 20_000});
        let keyed = if servers == 1 {
            json!({"a": server("")})
        } else {
            json!({"a": server("a_"), "b": server("b_")})
        };
        let rule = json!({"tool": "write", "effect": "approve", "participants": ["alice", "bob", "carol"], "ttl_ms": TTL_MS});
        let document = json!({"version": 2, "default": "allow", "hold_ms": hold_ms, "keep_on_cancel": keep_on_cancel, "servers": keyed, "rules": [rule]});
        let disk = Arc::new(Disk::default());
        Self {
            relay: Relay::new(
                Arc::new(policy(document)),
                Limits { max_held: 5, ..Limits::DEFAULT },
                Some(disk.clone()),
            ),
            disk,
            servers,
            now: 0,
            sessions: Vec::new(),
            awaited: BTreeMap::new(),
            serial: 0,
            at_upstream: Vec::new(),
            forwarded: BTreeSet::new(),
            permits: Vec::new(),
            gated_runs: 0,
        }
    }

    fn take(&mut self, step: Step) {
        let line = |message: Value| Line::Whole(message.to_string().into_bytes());
        let id_of = |id: usize| serde_json::from_str::<Value>(IDS[id]).unwrap();
        match step {
            Step::Call { id, gated, on_b, text, next_round } => {
                self.serial += 1;
                let prefix = if self.servers == 1 {
                    ""
                } else if on_b {
                    "b_"
                } else {
                    "a_"
                };
                let name = format!("{prefix}{}", if gated { "write" } else { "read" });
                let meta = json!({"serial": self.serial, "progressToken": self.serial});
                let params = json!({"name": name, "arguments": {"text": text}, "_meta": meta, "requestState": next_round.then_some("s")});
                let request = Event::Client(line(
                    json!({"jsonrpc": "2.0", "id": id_of(id), "method": "tools/call", "params": params}),
                ));
                if self.awaited.contains_key(IDS[id]) {
                    self.relay.handle(request, self.now);
                    let replies = std::mem::take(&mut self.relay.out.client);
                    assert!(replies.len() == 1 && replies[0].contains(r#""error""#), "{replies:?}");
                    return self.observe();
                }
                self.awaited.insert(IDS[id].to_owned(), (self.serial, json!({"text": text})));
                self.handle(request);
            }
            Step::Cancel { id } => {
                self.awaited.remove(IDS[id]);
                self.handle(Event::Client(line(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id_of(id)}}))));
            }
            Step::Ballot { session, voter, vote } if !self.sessions.is_empty() => {
                let session = session.get_mut(&mut self.sessions);
                let ballot = envelope(Mode::Quorum, session.tally.call().context_id(), voter, vote);
                session.tally.count(&ballot);
                session.history.push(ballot);
            }
            Step::Replay { session } if !self.sessions.is_empty() => {
                let session = session.get_mut(&mut self.sessions);
                assert!(
                    !session.history.iter().any(|ballot| session.tally.count(ballot)),
                    "a ballot counted twice"
                );
            }
            Step::Deliver { session } if !self.sessions.is_empty() => {
                let index = session.index(self.sessions.len());
                if self.sessions[index].tally.verdict().is_some() {
                    let Session { call, tally, expires_at, .. } = self.sessions.remove(index);
                    if tally.verdict() == Some(Verdict::Approve) {
                        self.permits.push((tally.call().context_id().to_owned(), expires_at));
                    }
                    let decision = Grant::uncommitted(&tally, "id")
                        .ok_or(Refusal::by_approvers("write", "id"));
                    self.handle(Event::Decided { call, decision });
                }
            }
            Step::Expire { session } if !self.sessions.is_empty() => {
                let call = self.sessions.remove(session.index(self.sessions.len())).call;
                self.handle(Event::Decided {
                    call,
                    decision: Err(Refusal::session_ended("id", SessionState::Expired)),
                });
            }
            Step::Answer { request, wants_input } if !self.at_upstream.is_empty() => {
                let (server, request) =
                    self.at_upstream.remove(request.index(self.at_upstream.len()));
                let mut result = json!({"serial": request["params"]["_meta"]["serial"]});
                if wants_input {
                    (result["resultType"], result["requestState"]) =
                        (json!("input_required"), json!("s"));
                    self.permits.push((context_id(server, &request), self.now + TTL_MS));
                }
                self.handle(Event::Upstream(
                    server,
                    line(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})),
                ));
            }
            Step::Forge { id, server } => {
                let server = server % self.servers;
                if !self
                    .at_upstream
                    .iter()
                    .any(|(at, request)| *at == server && request["id"] == id_of(id))
                {
                    self.handle(Event::Upstream(
                        server,
                        line(json!({"jsonrpc": "2.0", "id": id_of(id), "result": {"serial": 0}})),
                    ));
                }
            }
            Step::Wait { ms } => {
                self.now += ms;
                self.handle(Event::Tick { client_is_behind: false });
                assert!(self.relay.next_wake().is_none_or(|at| at > self.now));
            }
            Step::Disk { is_full } => self.disk.is_full.store(is_full, Ordering::Relaxed),
            Step::Die { server } => {
                let server = server % self.servers;
                self.at_upstream.retain(|(at, _)| *at != server);
                self.handle(Event::UpstreamGone(server));
            }
            _ => {}
        }
    }

    fn handle(&mut self, event: Event) {
        self.relay.handle(event, self.now);
        self.observe();
    }

    fn observe(&mut self) {
        let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap();
        for server in 0..self.servers {
            let requests: Vec<_> = self.relay.out.servers[server].drain().map(parse).collect();
            requests
                .into_iter()
                .filter(|line| line["method"] == "tools/call")
                .for_each(|request| self.on_forward(server, request));
        }
        for reply in
            self.relay.out.client.drain(..).map(parse).filter(|line| line["method"].is_null())
        {
            let (serial, _) =
                self.awaited.remove(&reply["id"].to_string()).expect("a reply that nobody awaits");
            assert!(
                reply["result"].get("serial").is_none_or(|answered| *answered == serial),
                "another request's reply"
            );
        }
        for effect in std::mem::take(&mut self.relay.out.effects) {
            if let Effect::Seek(call, tally) = effect {
                let expires_at = self.now + TTL_MS;
                self.sessions.push(Session { call, tally, history: Vec::new(), expires_at });
                self.handle(Event::Opened { call, session_id: "id".into(), expires_at });
            }
        }
    }

    fn on_forward(&mut self, server: usize, request: Value) {
        let (serial, arguments) =
            self.awaited.get(&request["id"].to_string()).expect("it ran with nobody waiting");
        assert_eq!(
            (&request["params"]["_meta"]["serial"], &request["params"]["arguments"]),
            (&json!(serial), arguments)
        );
        assert!(self.forwarded.insert(*serial), "a forward was repeated");
        if request["params"]["name"] == "write" {
            let fitting = self.permits.iter().enumerate().filter(|(_, (id, until))| {
                *id == context_id(server, &request) && self.now <= *until
            });
            let (index, _) =
                fitting.min_by_key(|(_, (_, until))| *until).expect("it ran without a live grant");
            self.permits.remove(index);
            self.gated_runs += 1;
            assert_eq!(
                self.disk.forwards.lock().unwrap().1,
                self.gated_runs,
                "it ran before its record was on disk"
            );
        }
        self.at_upstream.push((server, request));
    }

    /// Lets every session and upstream end, after which nothing may be left waiting.
    fn finish(&mut self) {
        while let Some(Session { call, .. }) = self.sessions.pop() {
            self.handle(Event::Decided {
                call,
                decision: Err(Refusal::session_ended("id", SessionState::Expired)),
            });
        }
        self.take(Step::Wait { ms: 10 * TTL_MS });
        assert_eq!(self.awaited, BTreeMap::new(), "requests without a reply");
        assert!(
            self.relay.requests.is_empty()
                && self.relay.holds.len() == 0
                && self.relay.timers.is_empty()
        );
        assert!(self.relay.progress_floors.is_empty());
    }
}

fn context_id(server: usize, request: &Value) -> String {
    let params = &request["params"];
    crate::context_id(
        ["a", "b"][server],
        params["name"].as_str().unwrap(),
        &params["arguments"].to_string(),
    )
    .unwrap()
}

#[test]
fn a_gated_call_runs_at_most_once_with_its_grant_and_every_request_gets_one_reply() {
    let setting = (1..=2usize, prop::sample::select(&[0, 8000][..]), any::<bool>());
    let gated_runs = std::cell::Cell::new(0);
    proptest!(seeded(1000), |((servers, hold_ms, keep) in setting, steps in prop::collection::vec(step(), 0..120))| {
        let mut simulation = Simulation::new(servers, hold_ms, keep);
        steps.into_iter().for_each(|step| simulation.take(step));
        simulation.finish();
        gated_runs.set(gated_runs.get() + simulation.gated_runs);
    });
    // A gate that ran nothing would pass all of the above.
    assert!(gated_runs.get() > 200, "only {} gated calls ran", gated_runs.get());
}
