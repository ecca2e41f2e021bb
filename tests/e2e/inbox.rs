//! The inbox over plain HTTP. `tests/browser` has the page.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Stdio};

use macp_runtime::{pb, quorum_pb};
use serde_json::{Value, json};

use crate::support::*;

/// A process that serves an inbox.
pub struct Inbox {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    host: String,
    secret: String,
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: String,
}

impl Inbox {
    pub fn start(world: &World) -> Self {
        Self::run(world, &["inbox", "--as", "alice", "--no-open"])
    }

    fn run(world: &World, args: &[&str]) -> Self {
        let mut child = world.command(args).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut inbox = Self { child, output, host: String::new(), secret: String::new() };
        let link = inbox.line_with("http://");
        let (host, secret) = link.trim()["http://".len()..].split_once("/#secret=").unwrap();
        (inbox.host, inbox.secret) = (host.to_owned(), secret.to_owned());
        inbox
    }

    fn line_with(&mut self, part: &str) -> String {
        self.output.by_ref().map(Result::unwrap).find(|line| line.contains(part)).expect(part)
    }

    /// `changes` replace the headers that the page would send. An empty value removes one.
    pub fn send(&self, request: &str, changes: &[(&str, &str)], body: &str) -> Reply {
        let (origin, bearer) = (format!("http://{}", self.host), format!("Bearer {}", self.secret));
        let mut headers = std::collections::BTreeMap::from([
            ("Host", self.host.as_str()),
            ("Origin", &origin),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
            ("Connection", "close"),
        ]);
        headers.extend(changes.iter().copied());
        let mut message = format!("{request} HTTP/1.1\r\nContent-Length: {}\r\n", body.len());
        for (name, value) in headers.into_iter().filter(|(_, value)| !value.is_empty()) {
            message += &format!("{name}: {value}\r\n");
        }
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{message}\r\n{body}").as_bytes()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn get(&self, path: &str) -> Value {
        let reply = self.send(&format!("GET {path}"), &[], "");
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str(&reply.body).unwrap()
    }

    fn status_for(&self, secret: &str) -> u16 {
        self.send("GET /api/calls", &[("Authorization", &format!("Bearer {secret}"))], "").status
    }

    /// Does what a page does with the credential in its link.
    fn trade(&self, credential: &str) -> String {
        let bearer = format!("Bearer {credential}");
        let reply = self.send("POST /api/secret", &[("Authorization", &bearer)], "");
        assert_eq!(reply.status, 200, "{}", reply.body);
        serde_json::from_str::<Value>(&reply.body).unwrap()["secret"].as_str().unwrap().to_owned()
    }

    fn port(&self) -> u16 {
        self.host.split_once(':').unwrap().1.parse().unwrap()
    }

    pub fn vote(&self, call: &Value, vote: &str) -> Reply {
        let request = format!("POST /api/calls/{}/vote", call["id"].as_str().unwrap());
        self.send(&request, &[], &json!({"vote": vote, "reason": "because"}).to_string())
    }

    pub fn call_where(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| {
            self.get("/api/calls")["changed"].as_array()?.iter().find(|call| wanted(call)).cloned()
        })
    }

    pub fn waiting_call(&self) -> Value {
        self.call_where(|call| call["waits_for_me"] == true)
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

const APPROVE: &str = r#"{"vote": "approve"}"#;

#[test]
fn only_the_page_with_the_secret_can_read_or_vote() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let held = gate.begin_call("write_note", json!({"text": "private"}));
    let inbox = Inbox::start(&world);
    assert!(inbox.host.starts_with("127.0.0.1:"));
    let call = inbox.waiting_call();
    let path = format!("/api/calls/{}", call["id"].as_str().unwrap());

    let port = inbox.host.split_once(':').unwrap().1;
    let rebound = format!("rebound.example:{port}");
    let (short, other) = (&inbox.secret[1..], Inbox::start(&world).secret.clone());
    let (short, other) = (format!("Bearer {short}"), format!("Bearer {other}"));
    let strangers: [(&[(&str, &str)], u16); 9] = [
        (&[("Authorization", "")], 401),
        (&[("Authorization", "Bearer ")], 401),
        (&[("Authorization", &short)], 401),
        (&[("Authorization", &other)], 401),
        (&[("Origin", "null")], 403),
        (&[("Origin", "http://127.0.0.1:1")], 403),
        (&[("Host", &rebound), ("Origin", &format!("http://{rebound}"))], 403),
        (&[("Host", "127.0.0.1"), ("Origin", "")], 403),
        (&[("Host", ""), ("Origin", "")], 403),
    ];
    for (headers, status) in strangers {
        for request in ["GET /api/calls", &format!("GET {path}"), &format!("POST {path}/vote")] {
            let reply = inbox.send(request, headers, APPROVE);
            assert_eq!(reply.status, status, "{request} {headers:?}");
            assert!(!reply.body.contains("private"));
        }
    }
    assert_eq!(inbox.send(&format!("GET {path}/vote?vote=approve"), &[], APPROVE).status, 405);
    let vote = format!("POST {path}/vote");
    assert_eq!(inbox.send(&vote, &[("Content-Type", "text/plain")], APPROVE).status, 415);
    assert_has(&inbox.send(&vote, &[], r#"{"vote": "yes"}"#).body, "unknown variant `yes`");
    let prefix = json!({"id": call["id"].as_str().unwrap()[..8]});
    assert_eq!(inbox.vote(&prefix, "approve").status, 404);
    assert_eq!(world.show(call["id"].as_str().unwrap())["ballots"], json!([]));

    let localhost = format!("localhost:{port}");
    let headers = [("Host", &*localhost), ("Origin", &format!("http://{localhost}"))];
    assert_eq!(inbox.send(&vote, &headers, APPROVE).status, 200);
    assert_has(text(&gate.reply(&held)), "private");
    let again = inbox.vote(&call, "reject");
    assert_eq!(again.status, 409);
    assert_has(&again.body, "already voted");
}

#[test]
fn every_response_carries_the_protective_headers_and_no_secret() {
    let world = World::new();
    let inbox = Inbox::start(&world);
    for (request, header, status) in [
        ("GET /", ("Authorization", ""), 200),
        ("GET /main.js", ("Authorization", ""), 200),
        ("GET /", ("Host", "rebound.example"), 403),
        ("GET /missing", ("Origin", ""), 404),
        ("GET /api/calls", ("Origin", ""), 200),
        ("GET /api/secret", ("Origin", ""), 405),
        ("POST /api/secret", ("Authorization", ""), 401),
    ] {
        let reply = inbox.send(request, &[header], "");
        assert_eq!(reply.status, status, "{request}");
        for part in ["default-src 'none'", "frame-ancestors 'none'", "no-store", "nosniff"] {
            assert_has(&reply.head, part);
        }
        assert!(!reply.head.contains("unsafe-") && !reply.head.contains("access-control"));
        assert!(!reply.body.contains(&inbox.secret));
    }
}

// Elsewhere `BROWSER` is not read.
#[cfg(target_os = "linux")]
#[test]
fn the_browser_gets_a_ticket_that_works_once() {
    let mut world = World::new();
    world.write("browser.sh", "echo \"$1\" > opening && mv opening opened");
    world.set("BROWSER", "sh browser.sh");
    let inbox = Inbox::run(&world, &["inbox", "--as", "alice"]);
    let link = eventually(|| std::fs::read_to_string(world.path("opened")).ok());
    assert!(!link.contains(&inbox.secret));
    let bearer = format!("Bearer {}", link.trim().split_once("/#ticket=").unwrap().1);
    let with_ticket = |request| inbox.send(request, &[("Authorization", &bearer)], "");

    assert_eq!(with_ticket("GET /api/calls").status, 401);
    assert_eq!(inbox.status_for(&inbox.trade(&bearer["Bearer ".len()..])), 200);
    assert_eq!(with_ticket("POST /api/secret").status, 401);
    assert_eq!(inbox.get("/api/calls")["me"], "alice");
}

#[test]
fn a_link_dies_when_a_page_uses_it_and_another_is_printed() {
    let world = World::new();
    let mut inbox = Inbox::start(&world);
    assert_eq!(inbox.status_for(&inbox.secret), 200);
    let of_page = inbox.trade(&inbox.secret);
    assert_eq!(inbox.status_for(&inbox.secret), 401);
    assert_eq!(inbox.send("POST /api/secret", &[], "").status, 401);

    let next = inbox.line_with("http://").split_once("#secret=").unwrap().1.to_owned();
    assert_ne!(next, of_page);
    assert_eq!(inbox.status_for(&inbox.trade(&next)), 200);
    assert_eq!((inbox.status_for(&next), inbox.status_for(&of_page)), (401, 200));
}

#[test]
fn the_usual_port_is_kept_and_another_taken_only_while_it_is_busy() {
    let mut world = World::new();
    let usual = closed_port().port();
    world.set("MACP_MCP_INBOX_PORT", usual);
    let first = Inbox::start(&world);
    assert_eq!((first.port(), first.status_for(&first.secret)), (usual, 200));
    let mut second = Host::start(&mut world.command(&["inbox", "--as", "bob", "--no-open"]));
    second.await_stderr(&format!("because {usual} is taken"));
    second.kill();
    drop(first);
    assert_eq!(Inbox::start(&world).port(), usual);

    world.set("MACP_MCP_INBOX_PORT", "http");
    assert_has(&world.run(&["inbox"]).failure(2), "MACP_MCP_INBOX_PORT must be a number");
}

#[cfg(target_os = "linux")]
#[test]
fn a_second_command_has_the_running_inbox_open_its_own_browser() {
    let mut world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    gate.begin_call("write_note", json!({"text": "private"}));
    let id = world.held();
    world.write("browser.sh", "echo \"$2\" >> $1");
    let opened = |world: &World, count: usize| {
        let links = || std::fs::read_to_string(world.path("persons")).unwrap_or_default();
        eventually(|| links().lines().nth(count - 1).map(str::to_owned))
    };
    world.set("BROWSER", "sh browser.sh persons");
    let (first, second) = (Inbox::start(&world), Inbox::start(&world));

    world.set("BROWSER", "sh browser.sh askers");
    let ran = world.run(&["inbox", "--as", "alice", "--call", &id[..8]]);
    let link = opened(&world, 1);
    let ticket = link.strip_prefix(&format!("http://{}/#ticket=", first.host)).unwrap();
    let ticket = ticket.strip_suffix(&format!("&call={id}")).unwrap();
    let said = format!("{ran:?}");
    assert!([ticket, &first.secret, &first.trade(ticket)].iter().all(|key| !said.contains(key)));
    assert_has(&ran.success(), &format!("already runs on port {}", first.port()));
    assert!(!world.path("askers").exists());

    // Another name, or another port, is another inbox.
    for args in [&["inbox", "--as", "bob"][..], &["inbox", "--as", "alice", "--port", "0"]] {
        assert_ne!(Inbox::run(&world, args).host, first.host);
    }
    assert_has(&world.run(&["inbox", "--call", "a&secret=b"]).failure(2), "only letters");

    drop(first);
    let doors = || std::fs::read_dir(world.path("home/inboxes")).unwrap().flatten();
    let answers = |door: std::fs::DirEntry| {
        std::os::unix::net::UnixStream::connect(door.path().join("socket")).is_ok()
    };
    eventually(|| doors().any(answers).then_some(()));
    world.run(&["inbox", "--as", "alice"]).success();
    assert_has(&opened(&world, 2), &second.host);
}

#[cfg(target_os = "linux")]
#[test]
fn it_serves_without_a_browser_and_stops_cleanly() {
    let mut world = World::new();
    world.set("PATH", world.path("nothing").display());
    world.set("BROWSER", "");
    let mut process = Host::start(&mut world.command(&["inbox", "--as", "alice"]));
    process.await_stderr("no browser could be opened");
    signal("INT", process.pid());
    assert_eq!(process.exit_code(), Some(0));
}

#[test]
fn a_taken_port_and_an_absent_runtime_are_named() {
    let mut world = World::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    let refused = world.run(&["inbox", "--no-open", "--port", &port]).failure(1);
    assert_has(&refused, &format!("cannot listen on 127.0.0.1:{port}"));

    let stopped = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]).address.clone();
    world.connect(stopped);
    assert_has(&world.run(&["inbox", "--no-open"]).failure(1), "cannot reach");
}

#[test]
fn a_poll_brings_only_what_changed_and_history_outlives_compaction() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions { durable: true, ..<_>::default() });
    let mut gate = world.gate(&policy_v1(json!({})));
    let inbox = Inbox::start(&world);
    let held = gate.begin_call("write_note", json!({"text": "first"}));
    let first = inbox.waiting_call();
    assert_eq!(inbox.vote(&first, "approve").status, 200);
    let hash = gate.reply(&held)["result"]["_meta"][COMMITMENT]["commitment_hash"].clone();
    let ended = inbox.call_where(|call| call["state"] == "approved");
    assert_eq!((&ended["commitment_hash"], &ended["flaw"]), (&hash, &Value::Null));
    assert_eq!(ended["preview"], "text: first");
    assert_eq!(ended["voters"][0]["reason"], "because");

    let since = format!("/api/calls?since={}", inbox.get("/api/calls")["version"]);
    gate.begin_call("write_note", json!({"text": "second"}));
    let second = inbox.waiting_call();
    let changes = inbox.get(&since);
    assert_eq!((&changes["changed"], &changes["kept"]), (&json!([second]), &Value::Null));

    runtime.evict();
    eventually(|| (inbox.get(&since)["kept"] == json!([second["id"]])).then_some(()));
}

#[test]
fn a_call_that_does_not_match_its_hash_is_flagged_and_cannot_be_approved() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut grpc = Grpc::connect(runtime.address);
    let id = uuid::Uuid::new_v4().to_string();
    let context_id = format!("sha256:{}", "0".repeat(64));
    let start = pb::SessionStartPayload {
        participants: vec!["gate".into(), "alice".into(), "bob\u{202e}".into()],
        mode_version: "1.0.0".into(),
        configuration_version: "config.default".into(),
        ttl_ms: 600_000,
        context_id: context_id.clone(),
        ..<_>::default()
    };
    assert!(grpc.send("gate", &id, QUORUM, "SessionStart", start).ok);
    let request = quorum_pb::ApprovalRequestPayload {
        request_id: context_id,
        action: "tools/call:harmless".into(),
        details: br#"{"arguments":{},"server":"notes","tool":"harmless"}"#.into(),
        required_approvals: 1,
        ..<_>::default()
    };
    assert!(grpc.send("gate", &id, QUORUM, "ApprovalRequest", request).ok);

    let inbox = Inbox::start(&world);
    let call = inbox.waiting_call();
    assert_has(call["flaw"].as_str().unwrap(), "does not match");
    assert_eq!(call["voters"][1]["name"], "bob⟨U+202E⟩");
    let request = inbox.get(&format!("/api/calls/{id}"));
    assert!(!format!("{call}{request}").contains("harmless"));
    assert_has(&inbox.vote(&call, "approve").body, "cannot be approved");
    assert_eq!(inbox.vote(&call, "reject").status, 200);
}

#[cfg(unix)]
#[test]
fn the_demo_reports_each_decision_and_leaves_nothing_behind() {
    let mut world = World::new();
    let scratch = world.path("tmp");
    std::fs::create_dir(&scratch).unwrap();
    world.set("TMPDIR", scratch.display());
    let mut demo = Inbox::run(&world, &["demo", "--inbox", "--no-open"]);
    let titled = |demo: &Inbox, title| demo.call_where(|call| call["title"] == title);

    demo.vote(&titled(&demo, "files/edit_file"), "approve");
    assert_has(&demo.line_with("files/edit_file was approved, and ran"), "sha256:");
    demo.vote(&titled(&demo, "mail/send_email"), "reject");
    assert_has(&demo.line_with("mail/send_email did not run"), "POLICY_DENIED");
    assert_has(&demo.line_with("your reason"), "because");

    let children = |parent: &u32| -> Vec<u32> {
        let table = world.program("ps", &["-A", "-o", "ppid=", "-o", "pid="]).output().unwrap();
        let table = String::from_utf8(table.stdout).unwrap();
        let ids: Vec<u32> = table.split_whitespace().map(|id| id.parse().unwrap()).collect();
        ids.chunks(2).filter(|row| row[0] == *parent).map(|row| row[1]).collect()
    };
    let gate = children(&demo.child.id());
    let servers: Vec<_> = gate.iter().flat_map(children).collect();
    assert_eq!((gate.len(), servers.len()), (1, 4));

    signal("INT", demo.child.id());
    assert!(demo.child.wait().unwrap().success());
    eventually(|| (!gate.iter().chain(&servers).any(|pid| is_alive(*pid))).then_some(()));
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!world.path("home").exists());
}
