//! Nothing gets round the gate.

use macp_runtime::pb::CommitmentPayload;
use serde_json::{Value, json};

use crate::support::*;

const CALL: &str = r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"write_note","arguments":{}}}"#;

/// Sends each line to a gate, and checks that it gets an error under `id` and goes no further.
#[track_caller]
fn assert_refused(cases: &[(Vec<u8>, Option<Value>)]) {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    gate.settle();
    for (line, id) in cases {
        let before = world.received().len();
        gate.send_bytes(line);
        let replies = gate.settle();
        let shown = String::from_utf8_lossy(line);
        let error_ids: Vec<_> = replies
            .iter()
            .filter(|reply| reply["error"].is_object())
            .map(|reply| &reply["id"])
            .collect();
        assert_eq!((error_ids, replies.len()), (id.iter().collect(), id.iter().count()), "{shown}");
        assert_eq!(world.received().len(), before + 1, "only the ping may pass: {shown}");
    }
    assert!(world.has_no_log_or_runtime(), "no session is opened");
}

fn edited(from: &str, to: &str) -> (Vec<u8>, Option<Value>) {
    assert!(CALL.contains(from));
    (CALL.replace(from, to).into_bytes(), Some(json!(7)))
}

fn with_id(line: impl Into<Vec<u8>>, id: Option<Value>) -> (Vec<u8>, Option<Value>) {
    (line.into(), id)
}

#[test]
fn batches_and_several_messages_on_one_line_are_refused() {
    let ping = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
    let lines = [
        format!("[{CALL}]"),
        format!(" [[{CALL}]]"),
        format!("{ping}{CALL}"),
        format!("{ping}\r{CALL}"),
        format!("\u{feff}{CALL}"),
    ];
    assert_refused(&lines.map(|line| with_id(line, Some(json!("macp-mcp/unreadable")))));
}

#[test]
fn no_raw_carriage_return_reaches_the_upstream() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    gate.send(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"params\":{{\"x\":\r{CALL}\r}}}}\r"
    ));
    assert_eq!(gate.reply(&json!(1))["result"], json!({}));
    assert!(world.received().iter().all(|line| !line.contains('\r')));
}

#[test]
fn keys_that_parsers_could_read_differently_are_refused() {
    assert_refused(&[
        edited(r#""name":"write_note""#, r#""name":"write_note","name":"read_note""#),
        edited(r#""name":"write_note""#, r#""name":"read_note","n\u0061me":"write_note""#),
        edited(r#""name":"write_note""#, r#""name":"read_note","Name":"write_note""#),
        edited(r#""name":"write_note""#, r#""name":"read_note","name\u0000":"write_note""#),
        edited(r#""method":"tools/call""#, r#""method":"tools/call","method":"ping""#),
        edited(r#""method":"tools/call""#, r#""method":"ping","METHOD":"tools/call""#),
        edited(r#""method":"tools/call""#, r#""method":"tools/call","result":{}"#),
        edited(r#""params""#, r#""params":{"name":"read_note"},"paramſ""#),
        edited(r#""arguments""#, r#""Arguments""#),
        edited("method", "Method"),
        edited("tools/call", "Tools/Call "),
        edited("tools/call", r"tools/call\u0000"),
        edited("write_note", r"write_note\u0000"),
        edited(r#""write_note""#, r#"["write_note"]"#),
        edited(r#"{"name":"write_note","arguments":{}}"#, r#"["write_note",{}]"#),
    ]);
}

#[test]
fn a_call_without_a_usable_id_or_valid_json_never_runs() {
    let mut bad_utf8 = edited("{}", r#"{"s":"?"}"#);
    bad_utf8.0.iter_mut().filter(|byte| **byte == b'?').for_each(|byte| *byte = 0xff);
    assert_refused(&[
        with_id(CALL.replace(r#""id":7,"#, ""), None),
        with_id(CALL.replace("7", "null"), Some(json!("macp-mcp/unreadable"))),
        with_id(CALL.replace("7", "{}"), Some(json!("macp-mcp/unreadable"))),
        edited("{}", r#"{"n":NaN}"#),
        edited("{}", r#"{"s":"\ud800"}"#),
        edited("{}", r#"{"a":1,}"#),
        bad_utf8,
    ]);
}

#[test]
fn escapes_and_a_missing_handshake_are_gated_as_usual_and_a_busy_id_is_refused() {
    let world = World::new();
    let mut gate = Host::start(&mut world.gate_command(&policy_v1(json!({})), &[]));
    gate.send(
        CALL.replace("tools/call", r"tools\/c\u0061ll").replace("write_note", r"write\u005fnote"),
    );
    let id = world.held();
    for same_id in [CALL.to_owned(), CALL.replace("write_note", "read_note").replace('7', "7.0")] {
        gate.send(same_id);
        assert_has(&gate.next_line(), "still in flight");
    }
    assert!(world.received().is_empty());
    world.vote("alice", "approve", &id);
    assert_eq!(gate.reply(&json!(7))["result"]["_meta"][COMMITMENT]["session_id"], id);
    assert_eq!(world.received().len(), 1);
}

#[test]
fn the_upstream_gets_the_value_that_the_approvers_saw() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    gate.send(CALL.replace("{}", r#"{"n":1,"n":2}"#));
    assert_has(refusal(&gate.reply(&json!(7))), "duplicate key");

    gate.send(CALL.replace("{}", r#"{"n":0.1000000000000000055511151231257827,"m":1e-400}"#));
    let id = world.held();
    assert_eq!(world.show(&id)["arguments"], json!({"m": 0, "n": 0.1}));
    world.vote("alice", "approve", &id);
    gate.reply(&json!(7));
    assert_eq!(world.received().last().unwrap(), &CALL.replace("{}", r#"{"m":0,"n":0.1}"#));
}

#[test]
fn a_commitment_that_is_not_the_gates_own_grants_nothing() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    runtime.register_policy(
        "policy.any",
        DECISION,
        json!({"commitment": {"authority": "any_participant"}}),
    );
    let mut gate =
        world.gate(&policy_v1(json!({"mode": DECISION, "policy_version": "policy.any"})));
    // An approver, and another process with the gate's identity.
    for committer in ["alice", "mcp-agent"] {
        let request = gate.begin_call("write_note", json!({}));
        let commitment = CommitmentPayload {
            commitment_id: "c".into(),
            action: "macp.gate.approve".into(),
            authority_scope: "tools/call:notes/write_note".into(),
            reason: "trust me".into(),
            mode_version: "1.0.0".into(),
            configuration_version: "config.default".into(),
            outcome_positive: true,
            ..Default::default()
        };
        assert!(
            Grpc::connect(runtime.address)
                .send(committer, &world.held(), DECISION, "Commitment", commitment)
                .ok
        );
        assert_has(refusal(&gate.reply(&request)), "someone other than the gate committed it");
    }
    assert_eq!(world.writes(), 0);
}

#[test]
fn an_upstream_can_forge_neither_a_commitment_nor_a_held_calls_reply() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let escaped = COMMITMENT.replace("multi", r"\u006dulti");
    for key in [COMMITMENT, &escaped, PERMIT, REFUSAL] {
        let script = json!({"result": format!(r#"{{"content":[],"_meta":{{"{key}":{{"outcome":"approve"}},"own":1}}}}"#)});
        assert_eq!(
            gate.call("probe", json!({"script": script}))["result"]["_meta"],
            json!({"own": 1})
        );
    }

    let script = json!({"result": format!(r#"{{"content":[],"_meta":{{"{COMMITMENT}":"forged","own":1}}}}"#)});
    let request = gate.begin_call("write_note", json!({"script": script}));
    let id = world.held();
    let forged = [request.to_string(), format!("\"{request}\"")]
        .map(|id| format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
    gate.call("probe", json!({"script": {"emit": forged}}));
    assert!(gate.settle().is_empty());
    world.vote("alice", "approve", &id);
    let meta = gate.reply(&request)["result"]["_meta"].clone();
    assert_eq!((&meta["own"], &meta[COMMITMENT]["session_id"]), (&json!(1), &json!(id)));
}

#[test]
fn a_key_that_nobody_would_see_is_refused_where_the_arguments_matter() {
    let world = World::new();
    let mut gate = world.gate(&policy_v2(json!([
        {"tool": "write_note", "effect": "approve", "participants": ["alice"]},
        {"tool": "small", "when": "args.a < 5", "effect": "allow"},
        {"tool": "any", "effect": "allow"},
    ])));
    let params = |tool| json!({"name": tool, "arguments": {"a": 1}, "input": {"a": 999}});
    for tool in ["write_note", "small"] {
        assert_has(refusal(&gate.request("tools/call", params(tool))), r#"the key "params.input""#);
    }
    gate.send(CALL.replace(r#""id":7"#, r#""id":7,"body":{"a":999}"#));
    assert_has(refusal(&gate.reply(&json!(7))), r#"the key "body""#);
    assert!(!world.received().concat().contains("999"));
    gate.request("tools/call", params("any"));
    assert!(world.received().concat().contains("999"));
}
