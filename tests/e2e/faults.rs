//! Peers and runtimes that stop, die or refuse.

use std::time::Duration;

use serde_json::json;

use crate::support::*;

#[cfg(unix)]
#[test]
fn closing_input_or_a_signal_cancels_sessions_and_ends_the_whole_tree() {
    for ending in ["EOF", "TERM", "INT"] {
        let world = World::new();
        world.write("gate.json", policy_v1(json!({})).to_string());
        let stubborn = r#"trap '' TERM INT; (while :; do sleep 1; done) & echo $! $$ >pids; "$0" upstream; wait"#;
        let mut gate = Host::start(&mut world.command(&[
            "gate",
            "--policy",
            "gate.json",
            "--upstream",
            "sh",
            "-c",
            stubborn,
            BIN,
        ]))
        .initialized();
        gate.begin_call("write_note", json!({}));
        let id = world.held();
        match ending {
            "EOF" => gate.close_input(),
            name => signal(name, gate.pid()),
        }
        assert_eq!(gate.exit_code(), Some(0));
        assert_eq!(world.show(&id)["state"], "cancelled");
        for pid in std::fs::read_to_string(world.path("pids")).unwrap().split_whitespace() {
            eventually(|| (!is_alive(pid.parse().unwrap())).then_some(()));
        }
    }
}

#[test]
fn a_reply_that_is_under_way_when_input_closes_still_arrives() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin("ping", json!({}));
    gate.close_input();
    assert_eq!(gate.reply(&request)["result"], json!({}));
}

#[test]
fn when_the_upstream_dies_every_call_gets_an_error_and_the_gate_fails() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let held = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let reading = gate.begin("resources/read", json!({"script": {"silent": true}}));
    let running = gate.begin_call("crash", json!({"script": {"exit": 3}}));
    assert_has(refusal(&gate.reply(&held)), "was not run, because server notes has exited");
    assert_has(refusal(&gate.reply(&running)), "unknown_outcome");
    assert_eq!(gate.reply(&reading)["error"]["code"], -32603);
    assert_eq!(gate.exit_code(), Some(1));
    assert_eq!(world.show(&id)["state"], "cancelled");
}

#[test]
fn held_calls_outlive_a_killed_runtime_and_run_once() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    let address = runtime.address.clone();
    world.connect(&address);
    let mut gate = world.gate(&policy_v1(json!({"participants": ["alice", "bob"]})));
    let requests = [1, 2, 3].map(|n| gate.begin_call("write_note", json!({"n": n})));
    let ids = world.await_held("alice", 3);
    ids.iter().for_each(|id| world.vote("alice", "approve", id));

    drop(runtime);
    assert!(gate.settle().is_empty());
    let _runtime = Served::start(&world, &address, &["--dev"]);
    ids.iter().for_each(|id| world.vote("bob", "approve", id));
    for request in requests {
        assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["outcome"], "approve");
    }
    assert_eq!(world.writes(), 3);
}

#[cfg(unix)]
#[test]
fn a_frozen_runtime_ends_in_refusals_and_holds_up_no_ungated_call() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let mut gate = world.gate(&policy_v1(json!({"ttl_ms": 3000})));
    let held = gate.begin_call("write_note", json!({}));
    gate.await_stderr("holding");
    freeze(runtime.pid());
    let unopened = gate.begin_call("write_note", json!({}));
    gate.call("read_note", json!({}));
    assert!(gate.settle().is_empty(), "the ungated call was answered first");
    for request in [held, unopened] {
        assert_has(refusal(&gate.reply(&request)), "DEADLINE_EXCEEDED");
    }
    assert_eq!(world.writes(), 0);
}

#[test]
fn calls_over_the_rate_limit_wait_their_turn_within_their_ttl() {
    let mut world = World::new();
    // The default limit of 60, over a shorter window than the default minute.
    let start_limit = Some((60, Duration::from_secs(4)));
    let runtime =
        StockRuntime::start(&mut world, StockOptions { start_limit, ..Default::default() });
    let mut gate = world.gate(&policy_v1(json!({})));
    let requests: Vec<_> =
        (0..100).map(|n| gate.begin_call("write_note", json!({"n": n}))).collect();
    world.await_held("alice", 100);
    Grpc::connect(runtime.address).approve_all("alice");
    assert!(requests.iter().all(|request| gate.reply(request)["result"]["isError"].is_null()));
    assert_eq!(world.writes(), 100);

    let mut world = World::new();
    let start_limit = Some((1, Duration::from_secs(600)));
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { start_limit, ..Default::default() });
    let mut gate = world.gate(&policy_v1(json!({"ttl_ms": 1000})));
    assert_has(refusal(&gate.call("write_note", json!({}))), "EXPIRED");
    assert_has(refusal(&gate.call("write_note", json!({}))), "RATE_LIMITED");
}

#[test]
fn arguments_over_the_runtimes_limit_are_refused_by_size_and_leave_no_session_open() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut gate = world.gate(&policy_v1(json!({})));
    // The first two are refused by the runtime, and the last by its transport.
    for size in [(1 << 20) - 100, (1 << 20) + 100, 3 << 20] {
        let reply = gate.call("write_note", json!({"text": "x".repeat(size)}));
        assert_has(
            refusal(&reply),
            &format!("PAYLOAD_TOO_LARGE: tool call write_note is {} bytes", size + 62),
        );
    }
    let sessions = Grpc::connect(runtime.address).sessions();
    assert!(
        sessions.len() == 3
            && sessions
                .iter()
                .all(|session| session.state() == macp_runtime::pb::SessionState::Cancelled)
    );
}
