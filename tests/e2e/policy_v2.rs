//! Deny, conditions, influence, veto and outliving the host's timeout.

use serde_json::{Value, json};

use crate::support::*;

fn approve(changes: Value) -> Value {
    merged(json!({"tool": "write_note", "effect": "approve", "participants": ["alice"]}), changes)
}

fn impatient(rule: Value, changes: Value) -> Value {
    merged(merged(policy_v2(json!([rule])), json!({"hold_ms": 300})), changes)
}

#[test]
fn the_first_matching_rule_decides_and_a_failing_condition_refuses() {
    let world = World::new();
    let mut gate = world.gate(&policy_v2(json!([
        {"tool": "write_note", "when": "args.amount > 1000", "effect": "deny", "description": "Ask finance."},
        {"tool": "write_note", "when": "args.amount <= 50", "effect": "allow"},
        approve(json!({})),
    ])));
    assert!(gate.call("write_note", json!({"amount": 49.5}))["result"]["_meta"].is_null());
    assert_eq!(
        refusal(&gate.call("write_note", json!({"amount": 1000.5}))),
        "POLICY_DENIED: tool call write_note denied by rules[0]: Ask finance."
    );
    for arguments in [json!({}), json!({"amount": "1"}), json!({"amount": 1, "Amount": 5000})] {
        assert_has(
            refusal(&gate.call("write_note", arguments)),
            "the condition of rules[0] cannot be evaluated",
        );
    }
    assert_has(refusal(&gate.call("read_note", json!({}))), "denied by the policy's default");
    gate.begin_call("write_note", json!({"amount": 51}));
    world.held();
    assert_eq!(world.writes(), 1);

    let tools = gate.request("tools/list", json!({}))["result"]["tools"].clone();
    assert_eq!(
        tools.as_array().unwrap().iter().map(|tool| &tool["name"]).collect::<Vec<_>>(),
        ["write_note"]
    );
}

#[test]
fn what_the_model_has_seen_changes_later_calls_and_those_already_held() {
    let world = World::new();
    let mut gate = world.gate(&policy_v2(json!([
        {"tool": "fetch", "effect": "allow", "result_label": "web"},
        {"tool": "quiet", "effect": "allow", "result_label": "none"},
        {"tool": "innocent", "when": "size(seen) == 0", "effect": "allow", "result_label": "none"},
        {"tool": "write_note", "when": "'web' in seen && args.text == 'a'", "effect": "deny"},
        approve(json!({"when": "'web' in seen", "participants": ["alice", "bob"]})),
        approve(json!({})),
    ])));
    gate.call("quiet", json!({}));
    assert!(gate.call("innocent", json!({}))["result"]["isError"].is_null());
    let requests = ["a", "b"].map(|text| gate.begin_call("write_note", json!({"text": text})));
    let ids = world.await_held("alice", 2);
    gate.call("fetch", json!({"script": {"result": r#"{"content":[],"isError":true}"#}}));
    refusal(&gate.call("innocent", json!({})));

    ids.iter().for_each(|id| world.vote("alice", "approve", id));
    assert_has(refusal(&gate.reply(&requests[0])), "denied by rules[3]");
    assert_has(refusal(&gate.reply(&requests[1])), "needs another approval");
    assert_eq!(world.writes(), 0);
}

#[test]
fn unlabelled_results_resources_and_prompts_count_as_unknown() {
    let world = World::new();
    let policy = policy_v2(
        json!([{"tool": "t", "effect": "allow"}, {"tool": "p", "when": "seen == ['unknown']", "effect": "allow"}]),
    );
    for method in ["tools/call", "resources/read", "prompts/get"] {
        let mut gate = world.gate(&policy);
        refusal(&gate.call("p", json!({})));
        gate.request(method, json!({"name": "t"}));
        assert!(gate.call("p", json!({}))["result"]["isError"].is_null(), "{method}");
    }
}

#[test]
fn one_veto_ends_it_and_the_caller_learns_why() {
    for mode in [QUORUM, DECISION] {
        let world = World::new();
        let mut gate = world.gate(&policy_v2(json!([approve(
            json!({"mode": mode, "participants": ["alice", "bob"], "threshold": 1, "veto": true})
        )])));
        let request = gate.begin_call("write_note", json!({}));
        let id = world.held();
        world
            .run(&["approvals", "reject", &id, "--as", "bob", "--reason", "over budget"])
            .success();
        let reply = gate.reply(&request);
        assert_eq!(
            refusal(&reply),
            format!("POLICY_DENIED: tool call write_note denied by session {id}")
        );
        assert_eq!(reply["result"]["content"][1]["text"], "bob rejected: over budget");
        assert!(world.waiting("alice").is_empty());
    }
}

#[test]
fn a_repeated_call_attaches_to_its_session_and_runs_once_for_each_approval() {
    let world = World::new();
    let mut gate = world.gate(&impatient(approve(json!({})), json!({})));
    assert_has(refusal(&gate.call("write_note", json!({"a": 1, "b": 2}))), "APPROVAL_PENDING");
    let id = gate.held_session();
    assert_has(refusal(&gate.call("write_note", json!({"b": 2, "a": 1.0}))), &id);
    world.vote("alice", "approve", &world.held());
    gate.await_stderr("approved notes/write_note");
    assert!(gate.settle().is_empty() && world.writes() == 0, "nobody is waiting");

    assert_eq!(
        gate.call("write_note", json!({"a": 1, "b": 2}))["result"]["_meta"][COMMITMENT]["session_id"],
        id
    );
    assert_has(refusal(&gate.call("write_note", json!({"a": 1, "b": 2}))), "APPROVAL_PENDING");
    world.vote("alice", "reject", &world.held());
    gate.await_stderr("refused notes/write_note");
    assert_has(refusal(&gate.call("write_note", json!({"a": 1, "b": 2}))), "POLICY_DENIED");
    assert_eq!(world.writes(), 1);
}

#[test]
fn an_unclaimed_approval_lapses_with_its_ttl() {
    let world = World::new();
    world.waiting("alice");
    let mut gate = world.gate(&impatient(approve(json!({"ttl_ms": 6000})), json!({})));
    refusal(&gate.call("write_note", json!({})));
    world.vote("alice", "approve", &gate.held_session());
    eventually(|| {
        (world.run(&["audit", "list", "--json"]).json()[0]["outcome"] == "expired").then_some(())
    });
    assert_has(refusal(&gate.call("write_note", json!({}))), "APPROVAL_PENDING");
    assert_eq!(world.writes(), 0);
}

#[test]
fn a_cancelled_call_keeps_its_session_only_when_the_policy_says_so() {
    for (keep, state) in [(false, "cancelled"), (true, "waiting")] {
        let world = World::new();
        let mut gate = world
            .gate(&impatient(approve(json!({})), json!({"hold_ms": 0, "keep_on_cancel": keep})));
        let request = gate.begin_call("write_note", json!({}));
        let id = world.held();
        gate.cancel(&request);
        gate.settle();
        world.await_state(&id, state);
        let again = gate.begin_call("write_note", json!({}));
        world.vote("alice", "approve", &world.held());
        assert_eq!(gate.reply(&again)["result"]["_meta"][COMMITMENT]["session_id"] == id, keep);
    }
}

#[test]
fn an_upstream_gets_only_the_listed_environment_and_a_slow_call_times_out() {
    let mut world = World::new();
    world.set("PASSED", "yes");
    world.set("PRIVATE", "no");
    world.write("work/.keep", "");
    let server = json!({"command": BIN, "args": ["upstream", "--dir", "."], "cwd": "../work", "env": {"SET": "here"}, "env_passthrough": ["PASSED"], "timeout_ms": 3000});
    world.write(
        "etc/gate.json",
        json!({"version": 2, "default": "allow", "servers": {"notes": server}, "rules": []})
            .to_string(),
    );
    let mut gate =
        Host::start(&mut world.command(&["gate", "--policy", "etc/gate.json"])).initialized();
    for (name, value) in [
        ("SET", "here"),
        ("PASSED", "yes"),
        ("PRIVATE", "(unset)"),
        ("PATH", &std::env::var("PATH").unwrap()),
    ] {
        assert_eq!(text(&gate.call("t", json!({"script": {"env": name}}))), value);
    }

    assert_has(
        refusal(&gate.call("write_note", json!({"script": {"stall_ms": 4000}}))),
        "timed_out",
    );
    assert!(gate.settle().is_empty(), "the late reply is dropped");
    let received = world.received_in("work").join("\n");
    assert_eq!(
        (
            received.matches("write_note").count(),
            received.matches("notifications/cancelled").count()
        ),
        (1, 1)
    );
}
