//! The eight tools.

use serde_json::{Value, json};

use crate::support::*;

fn start(host: &mut Host, participants: Value) -> Value {
    host.tool("start_session", json!({"intent": "choose", "participants": participants}))["session_id"].clone()
}

/// A resolved session of lead's with bob, and its hash.
fn resolved(lead: &mut Host) -> (Value, Value) {
    let id = start(lead, json!(["bob"]));
    lead.tool("propose", json!({"session_id": id, "proposal_id": "p", "option": "ship"}));
    lead.tool(
        "commit",
        json!({"session_id": id, "action": "ship", "authority_scope": "all", "reason": "why not"}),
    );
    let hash = lead.tool("get_commitment", json!({"session_id": id}))["commitment_hash"].clone();
    (id, hash)
}

#[test]
fn it_serves_exactly_the_contract_and_starts_no_runtime_to_do_so() {
    let world = World::new();
    let contract: Value =
        serde_json::from_slice(&std::fs::read(project_file("contract/tools.json")).unwrap())
            .unwrap();
    let mut host = Host::start(&mut world.command(&[]));
    assert_eq!(host.initialize()["serverInfo"]["name"], "macp-mcp");
    assert_eq!(host.request("tools/list", json!({}))["result"]["tools"], contract["tools"]);
    assert!(!world.path("home").exists());
    host.close_input();
    assert_eq!(host.exit_code(), Some(0));
}

#[test]
fn two_agents_reach_a_commitment_that_verifies() {
    let mut world = World::new();
    world.set("MACP_DEFAULT_TTL_MS", " 90000 ");
    // Were there an idle wait, this would hang the test.
    world.set("MACP_REPLAY_IDLE_MS", "86400000");
    let (mut lead, mut bob) = (world.server("lead"), world.server("bob"));
    let started = lead.tool(
        "start_session",
        json!({"intent": "choose", "participants": [" bob ", "bob", ""], "ttl_ms": 0.0}),
    );
    assert_eq!(
        (&started["participants"], &started["ttl_ms"]),
        (&json!(["lead", "bob"]), &json!(90000))
    );
    let id = &started["session_id"];

    for proposal in ["a", "b", "c"] {
        lead.tool(
            "propose",
            json!({"session_id": id, "proposal_id": proposal, "option": proposal}),
        );
    }
    bob.tool(
        "evaluate",
        json!({"session_id": id, "proposal_id": "a", "recommendation": "REVIEW", "confidence": 1}),
    );
    bob.tool("vote", json!({"session_id": id, "proposal_id": "a", "vote": "APPROVE"}));
    bob.tool("vote", json!({"session_id": id, "proposal_id": "b", "vote": "REJECT"}));
    assert_eq!(bob.tool("get_session", json!({"session_id": id}))["majority_winner"], Value::Null);
    lead.tool("vote", json!({"session_id": id, "proposal_id": "a", "vote": "APPROVE"}));
    lead.tool("vote", json!({"session_id": id, "proposal_id": "b", "vote": "ABSTAIN"}));
    let session = bob.tool("get_session", json!({"session_id": id}));
    assert_eq!(session["approve_totals"], json!({"a": 2, "b": 0}));
    assert_eq!(
        (&session["majority_winner"], &session["phase"], &session["you"]),
        (&json!("a"), &json!("Voting"), &json!("bob"))
    );
    assert_eq!(
        bob.tool("get_commitment", json!({"session_id": id})),
        json!({"session_id": id, "state": "OPEN", "found": false})
    );

    let terms =
        json!({"session_id": id, "action": "chose", "authority_scope": "all", "reason": "a won"});
    assert_eq!(refusal(&bob.call("commit", terms.clone())), "FORBIDDEN: Forbidden");
    assert_eq!(lead.tool("commit", terms.clone())["session_state"], "RESOLVED");
    assert_eq!(refusal(&lead.call("commit", terms)), "SESSION_NOT_OPEN: SessionNotOpen");

    let found = bob.tool("get_commitment", json!({"session_id": id}));
    assert_eq!(
        (&found["sender"], &found["commitment"]["reason"]),
        (&json!("lead"), &json!("a won"))
    );
    let (hash, bytes) = (&found["commitment_hash"], &found["payload_b64"]);
    for (claim, outcome) in [
        (json!({"commitment_hash": hash, "session_id": id}), "match"),
        (json!({"commitment_hash": hash, "payload_b64": bytes}), "match"),
        (
            json!({"commitment_hash": hash.as_str().unwrap().to_uppercase(), "session_id": id}),
            "mismatch",
        ),
        (json!({"commitment_hash": hash, "payload_b64": "/w=="}), "cannot_verify"),
    ] {
        assert_eq!(bob.tool("verify", claim)["outcome"], outcome);
    }
}

#[test]
fn each_error_is_a_tool_error_and_the_process_carries_on() {
    let world = World::new();
    let (mut lead, mut stranger) = (world.server("lead"), world.server("stranger"));
    let id = start(&mut lead, json!([]));
    let unknown = "00000000-0000-4000-8000-000000000000";
    lead.send(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"verify","arguments":{"a":"\ud83d"}}}"#);
    assert_eq!(lead.reply(&json!(1))["error"]["code"], -32700);
    let mut texts: Vec<_> = [
        ("vote", json!({"session_id": id, "proposal_id": "none", "vote": "APPROVE"})),
        ("vote", json!({"session_id": id, "proposal_id": "p", "vote": "maybe"})),
        ("vote", json!({"session_id": unknown, "proposal_id": "p", "vote": "APPROVE"})),
        ("evaluate", json!({"session_id": id, "proposal_id": "p", "recommendation": "BLOCK", "confidence": 1.5})),
        ("start_session", json!({"participants": [1], "ttl_ms": -1})),
        ("get_session", json!({"session_id": unknown})),
        ("get_commitment", json!({"session_id": unknown})),
        ("verify", json!({"commitment_hash": "h"})),
        ("verify", json!({"commitment_hash": "h", "payload_b64": "%"})),
        ("verify", json!({"commitment_hash": "h", "session_id": id})),
        ("nonesuch", json!({})),
    ]
    .map(|(tool, arguments)| refusal(&lead.call(tool, arguments)).to_owned())
    .into();
    texts.push(
        refusal(&stranger.call("verify", json!({"commitment_hash": "h", "session_id": id})))
            .to_owned(),
    );
    assert_snapshot("tool_errors", &texts.join("\n").replace(id.as_str().unwrap(), "SID"));
}

#[test]
fn a_commitment_outlives_compaction_and_eviction() {
    let mut world = World::new();
    let runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let (mut lead, mut stranger) = (world.server("lead"), world.server("stranger"));
    let (id, hash) = resolved(&mut lead);
    for gone in ["HISTORY_UNAVAILABLE", "SESSION_NOT_FOUND"] {
        assert_has(refusal(&lead.call("get_session", json!({"session_id": id}))), gone);
        let found = lead.tool("get_commitment", json!({"session_id": id}));
        assert_eq!((&found["commitment_hash"], &found["state"]), (&hash, &json!("RESOLVED")));
        let claim = json!({"session_id": id, "commitment_hash": hash});
        assert_eq!(lead.tool("verify", claim.clone())["outcome"], "match");
        assert_has(refusal(&stranger.call("verify", claim)), "FORBIDDEN");
        runtime.evict();
    }
}

#[test]
fn a_session_that_a_stock_runtime_has_compacted_says_so_in_ours() {
    let mut world = World::new();
    let stock =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let (id, hash) = resolved(&mut world.server("lead"));
    drop(stock);
    std::fs::create_dir(world.path("ours")).unwrap();
    std::fs::rename(world.path("stock"), world.path("ours/data")).unwrap();
    let ours = Served::start(&world, "127.0.0.1:0", &["--dev", "--data", "ours"]);
    world.connect(&ours.address);
    let (mut lead, session) = (world.server("lead"), json!({"session_id": id}));
    assert_has(refusal(&lead.call("get_session", session.clone())), "HISTORY_UNAVAILABLE");
    assert_eq!(lead.tool("get_commitment", session)["commitment_hash"], hash);
}

#[test]
fn tls_and_tokens_work_with_a_private_ca_and_with_system_roots() {
    let (mut world, tls) = (World::new(), Tls::new());
    let ca = world.write("ca.pem", &tls.ca);
    let other_ca = world.write("other.pem", Tls::new().ca);
    let tokens = Some(json!([{"token": "s3cret", "sender": "lead"}]));
    let _runtime = StockRuntime::start(
        &mut world,
        StockOptions { tls: Some(tls), tokens, ..Default::default() },
    );
    let attempt = |trust: &str, roots: &std::path::Path, token: &str| {
        let mut command = world.command(&[]);
        command.env("MACP_AGENT_ID", "lead").env("MACP_AUTH_TOKEN", token).env(trust, roots);
        let mut host = Host::start(&mut command).initialized();
        let reply = host.call("start_session", json!({"intent": "i", "participants": []}));
        assert!(!format!("{reply}{}", host.stderr()).contains(token));
        text(&reply).to_owned()
    };
    // SSL_CERT_FILE is how the system's roots are replaced.
    for trust in ["MACP_TLS_CA_FILE", "SSL_CERT_FILE"] {
        assert_has(&attempt(trust, &ca, "s3cret"), r#""session_state":"OPEN""#);
        assert_has(&attempt(trust, &ca, "wr0ng"), "UNAUTHENTICATED");
        assert_has(&attempt(trust, &other_ca, "s3cret"), "certificate");
    }
}
