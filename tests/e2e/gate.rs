//! Policy version 1, in both modes.

use serde_json::{Value, json};

use crate::support::*;

fn two_of_three(mode: &str) -> Value {
    policy_v1(json!({"mode": mode, "participants": ["alice", "bob", "carol"]}))
}

#[test]
fn two_of_three_approvals_run_the_call_once_under_a_hash_that_verifies() {
    for mode in [QUORUM, DECISION] {
        let world = World::new();
        let mut gate = world.gate(&two_of_three(mode));
        let request = gate.begin_call("write_note", json!({"text": "hello"}));
        let id = world.held();
        world.vote("alice", "approve", &id);
        world.vote("bob", "reject", &id);
        assert!(gate.settle().is_empty() && world.writes() == 0);
        world.vote("carol", "approve", &id);

        let proof = gate.reply(&request)["result"]["_meta"][COMMITMENT].clone();
        let hash = &proof["commitment_hash"];
        assert_eq!(
            proof,
            json!({"session_id": id, "mode": mode, "outcome": "approve", "commitment_hash": hash})
        );
        assert_eq!(std::fs::read_to_string(world.path("notes.txt")).unwrap(), "hello\n");
        let mut bob = world.server("bob");
        assert_eq!(
            bob.tool("verify", json!({"session_id": id, "commitment_hash": hash}))["outcome"],
            "match"
        );

        let commitment =
            bob.tool("get_commitment", json!({"session_id": id}))["commitment"].clone();
        assert_eq!(
            (&commitment["action"], &commitment["authority_scope"]),
            (&json!("macp.gate.approve"), &json!("tools/call:notes/write_note"))
        );
        let reason: Value = serde_json::from_str(commitment["reason"].as_str().unwrap()).unwrap();
        assert_eq!(
            reason["context_id"],
            macp_mcp::context_id("notes", "write_note", r#"{"text":"hello"}"#).unwrap()
        );
        assert_eq!(reason["ballots"][1], json!({"voter": "bob", "vote": "reject", "reason": ""}));

        gate.await_stderr("approved notes/write_note");
        assert_eq!(
            gate.stderr().lines().filter(|line| line.contains(&id)).count(),
            2,
            "{}",
            gate.stderr()
        );
    }
}

#[test]
fn a_call_is_denied_once_its_threshold_is_out_of_reach() {
    for mode in [QUORUM, DECISION] {
        let world = World::new();
        let mut gate = world.gate(&two_of_three(mode));
        let request = gate.begin_call("write_note", json!({}));
        let id = world.held();
        world
            .run(&["approvals", "reject", &id, "--as", "alice", "--reason", "not today"])
            .success();
        world.vote("bob", "abstain", &id);

        let result = gate.reply(&request)["result"].clone();
        let text = format!("POLICY_DENIED: tool call write_note denied by session {id}");
        assert_eq!(
            (&result["content"], &result["isError"]),
            (&json!([{"type": "text", "text": text}]), &json!(true))
        );
        assert_eq!(
            result["_meta"][REFUSAL]["ballots"][0],
            json!({"voter": "alice", "vote": "reject", "reason": "not today"})
        );
        assert_eq!((world.writes(), &world.show(&id)["state"]), (0, &json!("denied")));
    }
}

#[test]
fn an_expired_cancelled_or_overdue_session_refuses_the_call() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut grpc = Grpc::connect(runtime.address);
    let reply = world.gate(&policy_v1(json!({"ttl_ms": 300}))).call("write_note", json!({}));
    let id = &grpc.sessions()[0].session_id;
    assert_eq!(
        refusal(&reply),
        format!("SESSION_NOT_OPEN: session {id} ended EXPIRED without a commitment")
    );

    // A suspended session would never expire by itself.
    for (ttl_ms, interfere) in
        [(60_000, Grpc::cancel as fn(&mut Grpc, &str, &str)), (5000, Grpc::suspend)]
    {
        let mut gate = world.gate(&policy_v1(json!({"ttl_ms": ttl_ms})));
        let request = gate.begin_call("write_note", json!({}));
        let id = gate.held_session();
        interfere(&mut grpc, "mcp-agent", &id);
        assert_eq!(
            refusal(&gate.reply(&request)),
            format!("SESSION_NOT_OPEN: session {id} ended CANCELLED without a commitment")
        );
    }
    assert_eq!(world.writes(), 0);
}

#[test]
fn the_gates_own_identity_and_other_proposals_do_not_count() {
    let mut world = World::new();
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let mut gate = world.gate(&policy_v1(json!({"mode": DECISION})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let mut alice = world.server("alice");
    alice.tool("propose", json!({"session_id": id, "proposal_id": "other", "option": "x"}));
    alice.tool("vote", json!({"session_id": id, "proposal_id": "other", "vote": "APPROVE"}));
    world
        .server("mcp-agent")
        .tool("vote", json!({"session_id": id, "proposal_id": "call", "vote": "APPROVE"}));
    assert!(gate.settle().is_empty() && world.writes() == 0);

    alice.tool("vote", json!({"session_id": id, "proposal_id": "call", "vote": "APPROVE"}));
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], id);
}

#[test]
fn a_stricter_bound_policy_refuses_the_commitment_and_the_session_is_cancelled() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    runtime.register_policy("policy.all", DECISION, json!({"voting": {"algorithm": "unanimous"}}));
    let rule = json!({"mode": DECISION, "participants": ["alice", "bob"], "threshold": 1, "policy_version": "policy.all"});
    let mut gate = world.gate(&policy_v1(rule));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    world.vote("alice", "approve", &id);
    assert_eq!(refusal(&gate.reply(&request)), "POLICY_DENIED: PolicyDenied");
    assert_eq!((world.writes(), &world.show(&id)["state"]), (0, &json!("cancelled")));

    let mut gate = world.gate(&policy_v1(json!({"policy_version": "policy.unknown"})));
    assert_has(refusal(&gate.call("write_note", json!({}))), "UNKNOWN_POLICY_VERSION: ");
}

#[test]
fn ungated_and_unhashable_calls_need_no_runtime_and_the_token_is_withheld() {
    let mut world = World::new();
    world.connect(closed_port());
    world.set("MACP_AUTH_TOKEN", "s3cret");
    world.set("ORDINARY", "kept");
    let mut gate = world.gate(&policy_v1(json!({})));
    assert_eq!(text(&gate.call("probe", json!({"script": {"env": "MACP_AUTH_TOKEN"}}))), "(unset)");
    assert_eq!(text(&gate.call("probe", json!({"script": {"env": "ORDINARY"}}))), "kept");
    assert_has(
        refusal(&gate.call("write_note", json!({"n": [1e21]}))),
        "an integer outside ±(2^53−1)",
    );

    // A configured runtime that is down is never a reason to use the embedded one.
    assert_has(
        refusal(&gate.call("write_note", json!({}))),
        "UNAVAILABLE: cannot reach the runtime at 127.0.0.1:",
    );
    assert!(world.has_no_log_or_runtime() && world.writes() == 0);
}

#[test]
fn a_rule_that_matches_no_listed_tool_is_warned_of() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({"tool": "write_notes"})));
    gate.request("tools/list", json!({}));
    assert_has(&gate.await_stderr("matches no listed tool"), r#"the nearest is "write_note""#);
}
