//! Calls while they are held.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn cancelling_one_held_id_leaves_its_lookalikes_alone() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    for id in [json!(1), json!("1"), json!(0)] {
        let params = json!({"name": "write_note", "arguments": {"text": id.to_string()}});
        gate.send(json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}));
    }
    world.await_held("alice", 3);
    gate.cancel(&json!("1"));
    world.await_held("alice", 2).iter().for_each(|id| world.vote("alice", "approve", id));
    for id in [json!(1), json!(0)] {
        assert_has(text(&gate.reply(&id)), &format!(r#""text":"{id}""#));
    }
    assert!(gate.settle().is_empty());
    assert_eq!(world.writes(), 2);
}

#[test]
fn a_cancelled_call_cannot_be_approved_and_nothing_is_sent() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    gate.cancel(&request);
    world.await_state(&id, "cancelled");
    assert_has(&world.run(&["approvals", "approve", &id, "--as", "alice"]).failure(1), "too late");
    assert!(gate.settle().is_empty());
    assert!(
        world
            .received()
            .iter()
            .all(|line| !line.contains("write_note") && !line.contains("cancelled"))
    );
}

#[test]
fn cancelling_a_running_call_is_passed_on() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("slow", json!({"script": {"silent": true}}));
    gate.cancel(&request);
    gate.settle();
    assert_has(&world.received().join("\n"), &format!(r#""requestId":{request}"#));
}

#[test]
fn progress_names_the_session_and_keeps_rising_into_the_upstreams() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({"participants": ["alice", "bob"]})));
    let progress = |value| json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": "p", "progress": value, "total": 2}});
    let arguments = json!({"script": {"emit": [progress(0).to_string(), progress(1).to_string()]}});
    let request = gate.begin(
        "tools/call",
        json!({"name": "write_note", "arguments": arguments, "_meta": {"progressToken": "p"}}),
    );
    let id = world.held();
    let mut seen: Vec<Value> = Vec::new();
    let mut await_progress = |gate: &mut Host, part: &str| {
        while !seen.last().is_some_and(|last| last.to_string().contains(part)) {
            seen.push(gate.message("notifications/progress"));
        }
    };
    await_progress(&mut gate, &format!("from alice, bob in session {id}"));
    world.vote("alice", "approve", &id);
    await_progress(&mut gate, "from bob in session");
    world.vote("bob", "approve", &id);
    await_progress(&mut gate, r#""progress":1,"#);
    gate.reply(&request);

    assert!(
        seen.windows(2)
            .all(|pair| pair[0]["params"]["progress"].as_f64()
                < pair[1]["params"]["progress"].as_f64()),
        "{seen:?}"
    );
    assert_eq!(seen.last(), Some(&progress(1)));
}

fn progress(value: u32) -> String {
    let params = json!({"progressToken": "p", "progress": value});
    json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params}).to_string()
}

#[test]
fn progress_ends_with_a_timeout_until_its_token_is_used_again() {
    let world = World::new();
    let policy = json!({"version": 2, "default": "allow", "servers": {"notes": {"timeout_ms": 500}}, "rules": []});
    let mut gate = world.gate(&policy);
    let call = |script| json!({"name": "t", "arguments": {"script": script}, "_meta": {"progressToken": "p"}});
    assert_has(refusal(&gate.request("tools/call", call(json!({"silent": true})))), "TIMED_OUT");
    gate.request("ping", json!({"script": {"emit": [progress(1)]}}));
    assert!(gate.settle().is_empty());
    gate.request("tools/call", call(json!({"emit": [progress(1)]})));
    gate.message("notifications/progress");
}

#[test]
fn a_tasks_progress_rises_from_the_gates() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let arguments = json!({"script": {"result": r#"{"task":{"taskId":"t"}}"#}});
    let params = json!({"name": "write_note", "arguments": arguments, "task": {}, "_meta": {"progressToken": "p"}});
    let request = gate.begin("tools/call", params);
    let first = gate.message("notifications/progress");
    world.vote("alice", "approve", &world.held());
    gate.reply(&request);
    let last = gate.settle().pop().unwrap_or(first);
    gate.request("ping", json!({"script": {"emit": [progress(0)]}}));
    let relayed = gate.message("notifications/progress");
    assert!(relayed["params"]["progress"].as_f64() > last["params"]["progress"].as_f64());
}
