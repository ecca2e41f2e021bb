//! One approval, and several requests: retries, and answers to `input_required`.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

fn policy(ttl_ms: u64, changes: Value) -> Value {
    let rule = json!({"tool": "write_note", "effect": "approve", "participants": ["alice"], "ttl_ms": ttl_ms});
    merged(policy_v2(json!([rule])), changes)
}

fn insatiable() -> Value {
    let result = json!({"resultType": "input_required", "requestState": "s"});
    json!({"script": {"result": result.to_string()}})
}

fn next_round() -> Value {
    json!({"name": "write_note", "arguments": insatiable(), "requestState": "s"})
}

#[test]
fn an_approval_covers_sixteen_rounds() {
    let world = World::new();
    let mut gate = world.gate(&policy(300_000, json!({})));
    crate::audit::approved_write(&world, &mut gate, insatiable());
    (1..16).for_each(|_| drop(gate.request("tools/call", next_round())));
    gate.begin("tools/call", next_round());
    world.held();
    assert_eq!(world.writes(), 16);
}

#[test]
fn a_round_does_not_renew_the_ttl() {
    let world = World::new();
    let mut gate = world.gate(&policy(6000, json!({})));
    let request = gate.begin_call("write_note", insatiable());
    let id = world.held();
    std::thread::sleep(Duration::from_secs(2));
    world.vote("alice", "approve", &id);
    gate.reply(&request);
    let expiry = world.show(&id)["expires_at_unix_ms"].as_u64().unwrap();
    let expiry = std::time::UNIX_EPOCH + Duration::from_millis(expiry + 100);
    eventually(|| expiry.elapsed().ok());
    gate.begin("tools/call", next_round());
    world.held();
    assert_eq!(world.writes(), 1);
}

#[test]
fn a_retry_runs_on_whichever_identical_hold_is_approved() {
    for (approved, retries_first) in [(0, false), (1, false), (0, true), (1, true)] {
        let world = World::new();
        let mut gate = world.gate(&policy(300_000, json!({"keep_on_cancel": true, "hold_ms": 0})));
        let requests = [(); 2].map(|()| gate.begin_call("write_note", json!({})));
        let ids = world.await_held("alice", 2);
        requests.iter().for_each(|request| gate.cancel(request));
        let early = retries_first.then(|| gate.begin_call("write_note", json!({})));
        gate.settle();
        world.vote("alice", "approve", &ids[approved]);
        world.await_state(&ids[approved], "approved");
        let retry = early.unwrap_or_else(|| gate.begin_call("write_note", json!({})));
        assert_eq!(gate.reply(&retry)["result"]["_meta"][COMMITMENT]["session_id"], ids[approved]);

        let another = gate.begin_call("write_note", json!({}));
        assert!(gate.settle().is_empty() && world.writes() == 1);
        world.vote("alice", "approve", &ids[1 - approved]);
        gate.reply(&another);
        assert_eq!(world.writes(), 2);
    }
}

#[test]
fn a_retrys_bytes_count_as_held() {
    let world = World::new();
    let mut gate =
        world.gate_with(&policy(300_000, json!({"hold_ms": 1})), &["--max-held-bytes", "2000"]);
    assert_has(refusal(&gate.call("write_note", json!({}))), "APPROVAL_PENDING");
    let padded = json!({"name": "write_note", "arguments": {}, "_meta": {"pad": "x".repeat(2000)}});
    assert_has(refusal(&gate.request("tools/call", padded)), "RESOURCE_EXHAUSTED");
    world.vote("alice", "approve", &world.held());
    eventually(|| gate.call("write_note", json!({}))["result"]["isError"].is_null().then_some(()));
}
