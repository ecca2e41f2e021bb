//! What the gate does not gate, it does not touch. `tests/peers` shows the same with real SDKs.

use serde_json::{Value, json};

use crate::support::*;

fn modern() -> Value {
    json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}})
}

fn answering(result: Value) -> Value {
    json!({"script": {"result": result.to_string()}})
}

#[test]
fn lines_pass_both_ways_exactly_as_written() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let odd = r#"{ "big":9223372036854775807, "n":1.10, "huge":1e999, "s":"\u00e9\/", "_meta":{"x":[]} }"#;
    let from_upstream = [
        format!(
            r#"{{"jsonrpc":"2.0", "id":"s-1","method":"sampling/createMessage","params":{odd}}}"#
        ),
        format!(
            r#"{{"method":"notifications/unheard_of","jsonrpc":"2.0","extra":1,"params":{odd}}}"#
        ),
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"?"}}"#.to_owned(),
    ];
    gate.begin("resources/read", json!({"script": {"emit": from_upstream, "result": odd}}));
    for expected in from_upstream {
        assert_eq!(gate.next_line(), expected);
    }
    assert_has(&gate.next_line(), &format!(r#""result":{odd}"#));

    // The built-in upstream cannot read so large a number, and would not answer.
    let readable = odd.replace("1e999", "1e9");
    let from_client = [
        format!(r#"{{"result":{odd}, "jsonrpc":"2.0","id":"s-1"}}"#),
        format!(
            r#"{{"jsonrpc":"2.0","method":"notifications/unheard_of","params":{odd},"extra":1}}"#
        ),
        format!(
            r#"{{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{{"name":"t","arguments":{readable}}}}}"#
        ),
    ];
    from_client.iter().for_each(|line| gate.send(line));
    assert_has(&gate.next_line(), r#""id":9007199254740993,"#);
    assert!(world.received().ends_with(&from_client));
}

#[test]
fn the_handshake_keeps_the_upstreams_capabilities_and_instructions() {
    let world = World::new();
    let hello = Host::start(&mut world.gate_command(&policy_v1(json!({})), &[])).initialize();
    assert_eq!(
        (&hello["serverInfo"]["name"], &hello["capabilities"]),
        (&json!("macp-mcp-gate"), &json!({"tools": {}}))
    );
    let instructions = hello["instructions"].as_str().unwrap();
    assert!(instructions.starts_with("A MACP gate") && instructions.ends_with("\n\nA notebook."));
}

#[test]
fn noise_from_the_upstream_goes_to_stderr_as_text() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let noise = [
        "Welcome\u{1b}[2J!",
        r#"{"level":"warn","id":$ID,"error":"retrying"}"#,
        r#"{"method":"GET"}"#,
        "started with API_TOKEN=hunter2",
        "[INFO] up",
        "",
    ];
    assert_eq!(
        gate.call("t", json!({"script": {"emit": noise, "result": "{}"}}))["result"],
        json!({})
    );
    assert!(gate.settle().is_empty());
    gate.await_stderr("[INFO] up");
    assert_has(&gate.stderr(), "Welcome⟨U+001B⟩[2J!");

    assert_has(&gate.stderr(), "API_TOKEN=[masked]");

    for cut in [
        r#"{"jsonrpc":"2.0","id":$ID,"#,
        r#"{"jsonrpc":"2.0","id":$ID,"res"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":"#,
        r#"{"jsonrpc":"2.0","id":$ID,"result":{"a":"b"#,
    ] {
        let reply = gate.call("t", json!({"script": {"emit": [cut], "silent": true}}));
        assert_has(refusal(&reply), "UNKNOWN_OUTCOME");
    }
    let batch = format!(r#"[{}{{"jsonrpc":"2.0","id":$ID,"result":{{}}}}]"#, "{},".repeat(2000));
    assert_eq!(
        gate.call("t", json!({"script": {"emit": [batch], "silent": true}}))["result"],
        json!({})
    );

    // A reply that is whole but is not JSON must not leave its caller waiting.
    assert_has(
        refusal(&gate.call("t", json!({"script": {"result": r#"{"n":NaN}"#}}))),
        "UNKNOWN_OUTCOME",
    );
}

#[test]
fn the_newer_revision_is_relayed_without_probing_or_side_effects() {
    let world = World::new();
    let policy = policy_v2(json!([{"tool": "read_note", "effect": "allow"}]));
    let mut gate = Host::start(&mut world.gate_command(&policy, &[]));
    assert_eq!(
        gate.request("server/discover", json!({"_meta": modern()}))["error"]["code"],
        -32601
    );
    let discovered = json!({"capabilities": {}, "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "n", "version": "1"}}});
    let result = gate.request("server/discover", answering(discovered))["result"].clone();
    assert_eq!(
        result["_meta"]["io.modelcontextprotocol/serverInfo"],
        json!({"name": "macp-mcp-gate", "version": "1"})
    );
    gate.begin("subscriptions/listen", json!({"script": {"silent": true}}));
    assert!(gate.settle().is_empty());
    assert_eq!(world.received().len(), 4);
    assert!(world.has_no_log_or_runtime());

    let refused =
        gate.request("tools/call", json!({"name": "write_note", "_meta": modern()}))["result"]
            .clone();
    assert_eq!(
        (&refused["resultType"], refused.get("structuredContent")),
        (&json!("complete"), None)
    );
    assert_eq!(gate.call("write_note", json!({}))["result"].get("resultType"), None);
}

#[test]
fn one_approval_covers_one_answer_to_input_required() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let arguments = answering(json!({"resultType": "input_required", "requestState": "s1"}));
    let round = |arguments: &Value, state: Value| json!({"name": "write_note", "arguments": arguments, "requestState": state, "_meta": modern()});
    let first = gate.begin("tools/call", round(&arguments, Value::Null));
    let id = world.held();
    world.vote("alice", "approve", &id);
    assert_eq!(gate.reply(&first)["result"]["resultType"], "input_required");

    // No state, another state and other arguments each need their own approval.
    gate.begin("tools/call", round(&arguments, Value::Null));
    gate.begin("tools/call", round(&arguments, json!("s2")));
    gate.begin("tools/call", round(&json!({}), json!("s1")));
    world.await_held("alice", 3);
    assert_eq!(world.writes(), 1);

    // Two at once: only one can use the continuation.
    let line = |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": round(&arguments, json!("s1"))});
    gate.send(format!("{}\n{}", line(1), line(2)));
    assert_eq!(gate.reply(&json!(1))["result"]["_meta"][COMMITMENT]["session_id"], id);
    world.await_held("alice", 4);
    assert_eq!(world.writes(), 2);
}

#[test]
fn a_task_is_approved_before_it_is_created_and_its_result_carries_the_commitment() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let older = json!({"name": "write_note", "task": {}, "arguments": answering(json!({"task": {"taskId": "t1"}}))});
    let newer = json!({"name": "write_note", "arguments": answering(json!({"resultType": "task", "taskId": "t2"}))});
    for (params, method, task_id, place) in [
        (older.clone(), "tasks/result", "t1", "/result"),
        (newer, "tasks/get", "t2", "/result/result"),
    ] {
        let (request, before) = (gate.begin("tools/call", params), world.writes());
        let id = world.held();
        assert_eq!(world.writes(), before);
        world.vote("alice", "approve", &id);
        gate.reply(&request);
        let script = json!({"result": r#"{"content":[],"result":{"content":[]}}"#});
        let done = gate.request(method, json!({"taskId": task_id, "script": script}));
        assert_eq!(done.pointer(place).unwrap()["_meta"][COMMITMENT]["session_id"], id);
    }

    let request = gate.begin("tools/call", older);
    world.vote("alice", "reject", &world.held());
    assert_has(gate.reply(&request)["error"]["message"].as_str().unwrap(), "POLICY_DENIED");
}
