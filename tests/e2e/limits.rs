//! Sizes, depths and crowds.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::support::*;

#[test]
fn large_and_deep_results_pass() {
    let world = World::new();
    let mut gate = world.gate_with(&policy_v1(json!({})), &["--audit", "audit"]);
    assert_eq!(text(&gate.call("t", json!({"script": {"bytes": 5 << 20}}))).len(), 5 << 20);

    let deep = format!(r#"{{"deep":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    gate.begin_call("write_note", json!({"script": {"result": deep}}));
    world.vote("alice", "approve", &world.held());
    let reply = gate.next_line();
    assert!(reply.contains(&deep[..deep.len() - 1]) && reply.contains(COMMITMENT));
}

#[test]
fn a_frame_over_the_cap_fails_only_its_own_request() {
    let world = World::new();
    let mut gate = world.gate_with(&policy_v1(json!({})), &["--max-frame-bytes", "100000"]);
    assert_has(
        refusal(&gate.call("t", json!({"script": {"bytes": 900_000}}))),
        "over the limit of 100000",
    );
    let params = json!({"name": "t", "arguments": {"id": 4, "text": "x".repeat(900_000)}});
    gate.send(format!(r#"{{"method":"tools/call","params":{params},"jsonrpc":"2.0","id":5}}"#));
    assert_has(
        gate.reply(&json!(5))["error"]["message"].as_str().unwrap(),
        "over the limit of 100000",
    );

    // The upstream, which waits for this response, is told too.
    gate.send(json!({"jsonrpc": "2.0", "id": "s-1", "result": params}));
    assert!(gate.settle().is_empty());
    assert!(world.received().iter().any(|line| line.contains(r#""id":"s-1","error""#)));
}

#[test]
fn nesting_is_limited_and_all_below_the_limit_works() {
    let world = World::new();
    let call = |depth: usize| {
        let arguments = format!(r#"{{"a":{}{}}}"#, "[".repeat(depth - 3), "]".repeat(depth - 3));
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"write_note","arguments":{arguments}}}}}"#
        )
    };
    let policy = policy_v2(
        json!([{"tool": "*", "when": "has(args.a)", "effect": "approve", "participants": ["alice"]}]),
    );
    let mut gate = world.gate_with(&policy, &["--max-nesting", "1000"]);
    for depth in [1001, 1_000_000] {
        gate.send(call(depth));
        assert_has(&gate.next_line(), "deeper than the limit of 1000");
    }
    gate.send(call(1000));
    let id = gate.held_session();
    world.vote("alice", "approve", &id);
    assert_has(&gate.next_line(), COMMITMENT);
    world.run(&["audit", "verify"]).success();
}

#[test]
fn calls_past_the_held_and_in_flight_limits_are_refused_and_the_rest_carry_on() {
    let world = World::new();
    let mut gate =
        world.gate_with(&policy_v1(json!({})), &["--max-held", "2", "--max-in-flight", "3"]);
    let held = [1, 2].map(|n| gate.begin_call("write_note", json!({"n": n})));
    assert_has(refusal(&gate.call("write_note", json!({}))), "limit of 2 calls");
    gate.begin("slow", json!({"script": {"silent": true}}));
    assert_has(&gate.request("ping", json!({})).to_string(), "limit of 3 unanswered requests");
    world.await_held("alice", 2).iter().for_each(|id| world.vote("alice", "approve", id));
    assert!(held.iter().all(|request| gate.reply(request)["result"]["isError"].is_null()));
}

#[test]
fn held_calls_are_limited_in_size_alone_and_together() {
    let world = World::new();
    let mut gate = world.gate_with(
        &policy_v1(json!({})),
        &["--max-gated-bytes", "5000", "--max-held-bytes", "6000"],
    );
    let text = |bytes| json!({"text": "x".repeat(bytes)});
    assert_has(refusal(&gate.call("write_note", text(5000))), "over the limit of 5000");
    gate.begin_call("write_note", text(4000));
    assert_has(refusal(&gate.call("write_note", text(4000))), "limit of 6000 bytes");
}

#[test]
fn a_cancellation_that_back_pressure_has_left_unread_still_wins() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let held = gate.begin_call("write_note", json!({}));
    let id = world.held();
    gate.begin_call("busy", json!({"script": {"stall_ms": 4000}}));
    // The first fills the budget, and the gate stops reading at the second.
    for bytes in [5 << 20, 10_000] {
        gate.begin_call("large", json!({"pad": "x".repeat(bytes), "script": {"bytes": 1}}));
    }
    gate.cancel(&held);
    world.run(&["approvals", "approve", &id, "--as", "alice"]);
    gate.settle();
    assert!(gate.settle().is_empty() && world.writes() == 0);
}

#[test]
fn two_thousand_held_calls_share_a_runtime_with_128_streams_a_connection() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut gate = world.gate(&policy_v1(json!({})));
    for n in 0..2000 {
        gate.begin_call("write_note", json!({"text": n.to_string()}));
    }
    eventually(|| (gate.stderr().matches("holding").count() == 2000).then_some(()));
    assert_eq!(world.waiting("alice").len(), 2000, "listing reads every page");
    Grpc::connect(runtime.address).approve_all("alice");
    for _ in 0..2000 {
        assert_has(&gate.next_line(), COMMITMENT);
    }
    let notes = std::fs::read_to_string(world.path("notes.txt")).unwrap();
    assert_eq!((notes.lines().count(), notes.lines().collect::<HashSet<_>>().len()), (2000, 2000));
}

#[test]
fn a_client_that_does_not_read_is_slowed_down_and_loses_nothing() {
    let world = World::new();
    let mut gate = world
        .gate_command(&policy_v1(json!({})), &[])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, output) = (gate.stdin.take().unwrap(), gate.stdout.take().unwrap());
    let (total, written) = (200, AtomicUsize::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in 0..total {
                let params = json!({"name": "t", "arguments": {"pad": "x".repeat(200_000), "script": {"bytes": 200_000}}});
                writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})).unwrap();
                written.fetch_add(1, Ordering::Relaxed);
            }
        });
        let mut before = 0;
        let stalled_at = eventually(|| {
            std::thread::sleep(Duration::from_millis(500));
            let now = written.load(Ordering::Relaxed);
            (std::mem::replace(&mut before, now) == now && now > 0).then_some(now)
        });
        assert!(stalled_at < total / 2, "the gate buffered {stalled_at} calls");
        assert_eq!(
            BufReader::new(output)
                .lines()
                .take(total)
                .filter(|line| line.as_ref().unwrap().len() > 200_000)
                .count(),
            total
        );
    });
    drop(input);
    gate.wait().unwrap();
}

#[cfg(unix)]
#[test]
fn an_upstream_that_does_not_read_can_still_be_heard() {
    let world = World::new();
    world.write("gate.json", policy_v1(json!({})).to_string());
    let talker = r#"while :; do echo '{"jsonrpc":"2.0","method":"notifications/message"}'; sleep 0.05; done"#;
    let mut command =
        world.command(&["gate", "--policy", "gate.json", "--upstream", "sh", "-c", talker]);
    let mut gate = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = gate.stdin.take().unwrap();
    let line = json!({"jsonrpc": "2.0", "method": "notifications/x", "params": {"pad": "x".repeat(1 << 20)}});
    let flood = std::thread::spawn(move || {
        (0..100).take_while(|_| writeln!(input, "{line}").is_ok()).count()
    });
    assert_eq!(BufReader::new(gate.stdout.take().unwrap()).lines().take(60).count(), 60);
    // Its output is now closed, which ends the gate and with it the flood.
    gate.wait().unwrap();
    assert!(flood.join().unwrap() < 20);
}
