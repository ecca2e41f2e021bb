//! Ballots that their voters did not sign. `contract/gate/signing-vectors.json` has every kind.

use macp_runtime::{decision_pb, pb, quorum_pb};
use prost::Message;
use serde_json::{Value, json};

use super::{policy, sign, votes_in, world};
use crate::support::*;

/// The message that approves `call`, as `approvals show --json` gives it.
pub fn approval(call: &Value, reason: &str) -> (&'static str, Vec<u8>) {
    let (request_id, reason) = (call["context_id"].as_str().unwrap().into(), reason.into());
    if call["mode"] == QUORUM {
        return ("Approve", quorum_pb::ApprovePayload { request_id, reason }.encode_to_vec());
    }
    let vote =
        decision_pb::VotePayload { proposal_id: "call".into(), vote: "APPROVE".into(), reason };
    ("Vote", vote.encode_to_vec())
}

fn envelope(ballot: &Value) -> String {
    merged(json!({"format": "macp-mcp-ballot/1"}), ballot.clone()).to_string()
}

#[test]
fn no_ballot_that_a_runtime_invents_or_moves_runs_a_call() {
    for mode in [QUORUM, DECISION] {
        let mut world = world();
        let runtime = StockRuntime::start(&mut world, StockOptions::default());
        let mut gate = world.gate(&policy(json!({"mode": mode, "permit_ms": 600_000})));
        let first = gate.begin_call("write_note", json!({"text": "harmless"}));
        let id = world.held();
        sign(&world, "alice", &["approve", &id]);
        sign(&world, "bob", &["reject", &id]);
        gate.reply(&first);
        let genuine = world.show(&id)["ballots"][0].take();

        type FromBobsBallot<'a> = &'a dyn Fn(&Value) -> String;
        let cases: [(&str, FromBobsBallot, &str); 5] = [
            ("harmless", &|_| "I have checked this".into(), "it has no signature"),
            ("harmless", &|_| envelope(&genuine), "not for this vote on this call"),
            ("harmful", &|_| envelope(&genuine), "not for this vote on this call"),
            ("harmful", &|bobs| envelope(bobs), "a key that the policy does not list"),
            (
                "harmful",
                &|bobs| envelope(bobs).replace("U1NIU0lH", &"A".repeat(9000)),
                "not for this vote on this call",
            ),
        ];
        for (text, reason, why) in cases {
            let request = gate.begin_call("write_note", json!({"text": text}));
            let id = world.held();
            sign(&world, "bob", &["approve", &id, "--for", "1m"]);
            let call = world.show(&id);
            runtime.invent("alice", &id, mode, approval(&call, &reason(&call["ballots"][0])));
            let reply = gate.reply(&request);
            assert_has(votes_in(&reply), "alice's approval is void, and has spent their vote");
            assert_has(votes_in(&reply), why);
            assert!(!reply.to_string().contains("I have checked"));
            world.await_state(&id, "denied");
        }
        assert_eq!(world.writes(), 0);
        assert_eq!(world.run(&["approvals", "permits", "--json", "--as", "bob"]).json(), json!([]));
    }
}

#[test]
fn a_void_approval_spends_one_vote_and_leaves_evidence() {
    for mode in [QUORUM, DECISION] {
        let mut world = world();
        let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
        world.connect(&runtime.address);
        let forge = |name: &str, id: &str| {
            let (kind, payload) = approval(&world.show(id), "");
            let mut grpc = Grpc::connect(&runtime.address);
            assert!(grpc.send_bytes(name, id, mode, kind, payload).ok);
        };
        let mut gate = world.gate(&policy(json!({"mode": mode, "threshold": 1})));
        let request = gate.begin_call("write_note", json!({"n": 1}));
        let id = world.held();
        forge("alice", &id);
        let late = world.run(&["approvals", "approve", &id, "--as", "alice", "--key", "alice"]);
        assert_has(&late.failure(1), "a void approval in that name has spent the vote");
        assert_eq!((world.show(&id)["approvals"].take(), gate.settle().len()), (json!(0), 0));
        sign(&world, "bob", &["approve", &id]);
        assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());

        let request = gate.begin_call("write_note", json!({"n": 2}));
        let id = world.held();
        ["alice", "bob"].iter().for_each(|name| forge(name, &id));
        assert_has(refusal(&gate.reply(&request)), "POLICY_DENIED");
        world.await_state(&id, "denied");
        world.write("keys.json", world.run(&["receipt", "keys"]).success());
        world.write("receipt.json", super::receipts::export(&world, &id).to_string());
        let shown =
            world.run(&["receipt", "verify", "receipt.json", "--keys", "keys.json"]).success();
        assert!(
            shown.contains("denied") && shown.contains("[witnessed] bob's approval is void"),
            "{shown}"
        );
        world.run(&["audit", "verify", "--runtime"]).success();
        assert_eq!(world.writes(), 1);
    }
}

#[test]
fn a_call_that_expires_after_a_void_approval_says_so() {
    let mut world = world();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut gate = world.gate(&policy(json!({"threshold": 1, "ttl_ms": 8000})));
    let request = gate.begin_call("write_note", json!({}));
    let context_id = macp_mcp::context_id("notes", "write_note", "{}").unwrap();
    let call = json!({"mode": QUORUM, "context_id": context_id});
    runtime.invent("alice", &gate.held_session(), QUORUM, approval(&call, ""));
    let reply = gate.reply(&request);
    assert_has(refusal(&reply), "EXPIRED");
    assert_has(votes_in(&reply), "alice's approval is void");
}

/// A second runtime stands in for the lying face of a corrupt one: it has the same session id.
#[test]
fn a_runtime_that_shows_one_call_gets_no_signature_for_another() {
    let mut world = world();
    let _real = StockRuntime::start(&mut world, StockOptions::default());
    let mut gate = world.gate(&policy(json!({"participants": ["alice"]})));
    gate.begin_call("write_note", json!({"text": "harmful"}));
    let id = gate.held_session();

    let liar = StockRuntime::start(&mut World::new(), StockOptions::default());
    let harmless = macp_mcp::Call::new("notes", "write_note", r#"{"text":"harmless"}"#).unwrap();
    let start = pb::SessionStartPayload {
        intent: "Approve MCP tool call notes/write_note".into(),
        participants: vec!["alice".into()],
        mode_version: "1.0.0".into(),
        configuration_version: "config.default".into(),
        ttl_ms: 600_000,
        context_id: harmless.context_id().into(),
        ..Default::default()
    };
    let request = quorum_pb::ApprovalRequestPayload {
        request_id: harmless.context_id().into(),
        action: "tools/call:write_note".into(),
        details: harmless.preimage().into(),
        required_approvals: 1,
        ..Default::default()
    };
    let mut grpc = Grpc::connect(liar.address);
    assert!(grpc.send("gate", &id, QUORUM, "SessionStart", start).ok);
    assert!(grpc.send("gate", &id, QUORUM, "ApprovalRequest", request).ok);
    let mut show = world.command(&["approvals", "show", &id, "--as", "alice"]);
    assert_has(
        &Ran::of(show.env("MACP_RUNTIME_TARGET", liar.address.to_string())).success(),
        "harmless",
    );

    for typed in [&id[..8], &id] {
        let approve =
            world.run(&["approvals", "approve", typed, "--as", "alice", "--key", "alice"]);
        assert_has(&approve.failure(1), "has also shown another call");
    }
    assert_eq!((gate.settle().len(), world.writes()), (0, 0));
}
