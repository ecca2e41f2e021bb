//! Deciding from a terminal, and from an agent.

use macp_runtime::pb::SessionStartPayload;
use macp_runtime::quorum_pb::ApprovalRequestPayload;
use serde_json::json;

use crate::support::*;

#[test]
fn a_call_is_listed_shown_and_decided_by_any_unique_prefix() {
    for mode in [QUORUM, DECISION] {
        let world = World::new();
        let rule = json!({"mode": mode, "participants": ["alice", "bob"], "description": "Notes are public."});
        let mut gate = world.gate(&policy_v1(rule));
        let arguments = json!({"text": "one\ntwo\u{1b}[2J\u{202e}", "pad": "x".repeat(100)});
        let request = gate.begin_call("write_note", arguments.clone());
        let id = world.held();
        let alice = |args: &[&str]| {
            Ran::of(world.command(&[&["approvals"], args].concat()).env("MACP_AGENT_ID", "alice"))
        };

        let listed = &world.waiting("alice")[0];
        assert_eq!(
            (&listed["server"], &listed["tool"], &listed["arguments"]),
            (&json!("notes"), &json!("write_note"), &arguments)
        );
        assert_eq!(
            listed["context_id"],
            macp_mcp::context_id("notes", "write_note", &arguments.to_string()).unwrap()
        );
        let (table, card, json) = (
            alice(&["list"]).success(),
            alice(&["show", &id[..3]]).success(),
            alice(&["list", "--json"]).success(),
        );
        ["notes/write_note", "mcp-agent", "0/2", " left", " more)"]
            .iter()
            .for_each(|part| assert_has(&table, part));
        ["│ two⟨U+001B⟩[2J⟨U+202E⟩", "Notes are public.", "mcp-agent", &"x".repeat(72)]
            .iter()
            .for_each(|part| assert_has(&card, part));
        assert!(![table, card, json].concat().contains(['\u{1b}', '\u{202e}']));

        assert!(world.waiting("mallory").is_empty());
        for outsider in ["mallory", "mcp-agent"] {
            assert_has(
                &world.run(&["approvals", "approve", &id[..8], "--as", outsider]).failure(1),
                "is not an approver",
            );
        }
        assert_has(&alice(&["approve", &id[..3]]).success(), "1/2");
        assert_has(&alice(&["reject", &id]).failure(1), "alice has already voted");
        assert_has(&alice(&["list"]).success(), "No calls are waiting for alice");
        assert_eq!(alice(&["list", "--all", "--json"]).json()[0]["approvals"], 1);
        world.vote("bob", "approve", &id);
        let hash = gate.reply(&request)["result"]["_meta"][COMMITMENT]["commitment_hash"].clone();
        assert_eq!(
            (&world.show(&id)["state"], &world.show(&id)["commitment_hash"]),
            (&json!("approved"), &hash)
        );
    }
}

#[test]
fn an_ambiguous_prefix_decides_nothing_and_an_expired_call_is_not_listed() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    (0..17).for_each(|n| drop(gate.begin_call("write_note", json!({"n": n}))));
    let ids = world.await_held("alice", 17);
    let shared = ids
        .iter()
        .map(|id| &id[..1])
        .find(|digit| ids.iter().filter(|id| id.starts_with(digit)).count() > 1)
        .unwrap();
    assert_has(
        &world.run(&["approvals", "approve", shared, "--as", "alice"]).failure(1),
        "give more of it",
    );
    assert_has(
        &world.run(&["approvals", "approve", "", "--as", "alice"]).failure(1),
        "no call's id",
    );

    // With its gate gone, nothing makes the runtime notice the expiry before its next sweep.
    let mut gate = world.gate(&policy_v1(json!({"participants": ["bob"], "ttl_ms": 2000})));
    gate.begin_call("write_note", json!({}));
    let id = gate.held_session();
    gate.kill();
    std::thread::sleep(std::time::Duration::from_millis(2000));
    assert!(world.waiting("bob").is_empty());
    assert_has(&world.run(&["approvals", "approve", &id, "--as", "bob"]).failure(1), "has expired");
}

#[test]
fn only_the_hashed_preimage_is_shown_and_a_mismatch_cannot_be_approved() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let real = macp_mcp::Call::new("bank", "pay", r#"{"amount":9000}"#).unwrap();
    let ask = |details: &str| {
        let (mut grpc, id) = (Grpc::connect(runtime.address), uuid::Uuid::new_v4().to_string());
        let start = SessionStartPayload {
            intent: "Approve MCP tool call bank/balance".into(),
            participants: vec!["alice".into()],
            mode_version: "1.0.0".into(),
            configuration_version: "config.default".into(),
            ttl_ms: 600_000,
            context_id: real.context_id().into(),
            ..Default::default()
        };
        let request = ApprovalRequestPayload {
            request_id: real.context_id().into(),
            action: "tools/call:balance".into(),
            summary: "bank/balance".into(),
            details: details.into(),
            required_approvals: 1,
        };
        assert!(
            grpc.send("liar", &id, QUORUM, "SessionStart", start).ok
                && grpc.send("liar", &id, QUORUM, "ApprovalRequest", request).ok
        );
        id
    };
    let mislabelled =
        world.run(&["approvals", "show", &ask(real.preimage()), "--as", "alice"]).success();
    assert!(
        mislabelled.contains("bank/pay")
            && mislabelled.contains("liar")
            && !mislabelled.contains("balance")
    );

    let id = ask(&real.preimage().replace("9000", "1"));
    assert!(world.show(&id)["arguments"].is_null());
    assert_has(&world.run(&["approvals", "list", "--as", "alice"]).success(), "does not match");
    assert_has(
        &world.run(&["approvals", "approve", &id, "--as", "alice"]).failure(1),
        "cannot be approved",
    );
    world.vote("alice", "reject", &id);
}

#[test]
fn watch_prompts_for_each_call_as_it_arrives() {
    let world = World::new();
    let mut watch = Host::start(&mut world.command(&["approvals", "watch", "--as", "alice"]));
    let mut gate = world.gate(&policy_v1(json!({})));
    let mut answer = |text: &str, answer: &str| {
        let request = gate.begin_call("write_note", json!({"text": text}));
        while !watch.next_line().contains(text) {}
        watch.send(answer);
        gate.reply(&request)["result"]["_meta"].clone()
    };
    assert_eq!(answer("first", "what?\na")[COMMITMENT]["outcome"], "approve");
    assert_eq!(
        answer("second", "a moment please\nno idea\nreject too risky")[REFUSAL]["ballots"][0]["reason"],
        "too risky"
    );
    watch.kill();
}

#[test]
fn an_agent_decides_through_its_own_three_tools() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("write_note", json!({"text": "hi"}));
    let id = world.held();
    assert_has(&world.run(&["approver"]).failure(2), "--as NAME");
    let mut agent = Host::start(&mut world.command(&["approver", "--as", "alice"])).initialized();
    let tools = agent.request("tools/list", json!({}))["result"]["tools"].clone();
    let mut use_tool = |index: usize, arguments| {
        let output = agent.tool(tools[index]["name"].as_str().unwrap(), arguments);
        jsonschema::validate(&tools[index]["outputSchema"], &output).unwrap();
        output
    };
    assert_eq!(use_tool(0, json!({}))["calls"][0]["session_id"], id);
    assert_eq!(use_tool(1, json!({"id": &id[..6]}))["arguments"], json!({"text": "hi"}));
    assert_eq!(use_tool(2, json!({"id": id, "vote": "approve"}))["approvals"], 1);
    assert_has(
        refusal(&agent.call("decide_call", json!({"id": id, "vote": "reject"}))),
        "already voted",
    );
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], id);
}

#[test]
fn a_compacted_call_still_shows_its_outcome_and_votes() {
    let mut world = World::new();
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let mut gate =
        world.gate(&policy_v1(json!({"participants": ["alice", "bob"], "threshold": 1})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    world.vote("bob", "approve", &id);
    gate.reply(&request);
    assert_eq!(world.show(&id)["ballots"][0]["voter"], "bob");
    assert_has(
        &world.run(&["approvals", "reject", &id, "--as", "alice"]).failure(1),
        "was already approved",
    );
}
