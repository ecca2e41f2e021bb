//! Routing among servers. `tests/peers` does the same with real ones.

use serde_json::{Value, json};

use crate::support::*;

/// However slow the machine, no server is late.
const PATIENT: &str = "120000";
#[cfg(unix)]
const CHANGED: &str = "notifications/tools/list_changed";

fn start(world: &World, servers: Value, rules: Value, max_wait_ms: &str) -> Host {
    let policy =
        json!({"version": 2, "default": "allow", "hold_ms": 0, "servers": servers, "rules": rules});
    world.write("gate.json", policy.to_string());
    Host::start(&mut world.command(&[
        "gate",
        "--policy",
        "gate.json",
        "--max-wait-ms",
        max_wait_ms,
    ]))
}

/// A gate over the built-in upstream twice, as `a` and `b`, each with its own journal.
fn gate(world: &World, tools: [&str; 2], prefix: &str, rules: Value) -> Host {
    let server = |key: &str, tools: &str| {
        world.write(&format!("{key}/.keep"), "");
        json!({"command": BIN, "args": ["upstream", "--dir", key, "--tools", tools, "--page-size", "1"]})
    };
    let servers = json!({"a": server("a", tools[0]), "b": merged(server("b", tools[1]), json!({"prefix": prefix}))});
    start(world, servers, rules, PATIENT).initialized()
}

fn tool_names(gate: &mut Host) -> Vec<Value> {
    let result = gate.request("tools/list", json!({}))["result"].clone();
    assert_eq!(result.get("nextCursor"), None);
    result["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

#[test]
fn lists_are_merged_and_rules_use_the_servers_key_and_the_unprefixed_name() {
    let world = World::new();
    let rules = json!([{"tool": "hidden", "effect": "deny"}, {"server": "b", "tool": "write_note", "effect": "approve", "participants": ["alice"]}]);
    let mut gate =
        gate(&world, ["write_note,b_own,hidden", "write_note,hidden,read_note"], "b_", rules);
    // Before any listing, and under a name that only looks prefixed.
    gate.call("b_own", json!({}));
    assert_has(world.received_in("a").last().unwrap(), r#""name":"b_own""#);
    assert_eq!(tool_names(&mut gate), ["write_note", "b_own", "b_write_note", "b_read_note"]);
    assert_has(refusal(&gate.call("b_hidden", json!({}))), "denied by rules[0]");
    assert_eq!(gate.call("b_nonesuch", json!({}))["error"]["code"], -32602);

    gate.call("write_note", json!({"text": "to a"}));
    let request = gate.begin_call("b_write_note", json!({"text": "to b"}));
    let id = world.held();
    assert_eq!(
        world.show(&id)["context_id"],
        macp_mcp::context_id("b", "write_note", r#"{"text":"to b"}"#).unwrap()
    );
    world.vote("alice", "approve", &id);
    gate.reply(&request);
    for key in ["a", "b"] {
        assert_eq!(
            std::fs::read_to_string(world.path(key).join("notes.txt")).unwrap(),
            format!("to {key}\n")
        );
    }
}

#[test]
fn a_collision_loses_that_tool_and_names_both_servers() {
    let world = World::new();
    let mut gate = gate(&world, ["same,only_a", "same,only_b"], "", json!([]));
    assert_eq!(tool_names(&mut gate), ["only_a", "only_b"]);
    let collision = r#"the servers a and b both offer the tool "same""#;
    gate.await_stderr(collision);
    assert_has(gate.call("same", json!({}))["error"]["message"].as_str().unwrap(), collision);
    assert_has(text(&gate.call("only_b", json!({}))), "only_b");
}

#[test]
fn the_servers_own_requests_and_replies_do_not_cross() {
    let world = World::new();
    let mut gate = gate(&world, ["t", "t"], "b_", json!([]));
    let asking = json!({"script": {"emit": [r#"{"jsonrpc":"2.0","id":0,"method":"roots/list","params":{"_meta":{"progressToken":0}}}"#], "silent": true}});
    let running = ["t", "b_t"].map(|tool| {
        let running = gate.begin_call(tool, asking.clone());
        let request = gate.message("roots/list");
        gate.send(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": request["params"]["_meta"]}));
        gate.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"for": tool}}));
        running
    });
    gate.call("b_t", json!({"script": {"emit": [format!(r#"{{"jsonrpc":"2.0","id":{},"result":{{}}}}"#, running[0])]}}));
    gate.cancel(&running[0]);
    assert!(gate.settle().is_empty(), "b cannot answer for a");

    for (key, tool, cancellations) in [("a", "t", 1), ("b", "b_t", 0)] {
        let received = world.received_in(key).join("\n");
        assert_has(
            &received,
            &format!(r#"{{"id":0,"jsonrpc":"2.0","result":{{"for":"{tool}"}}}}"#),
        );
        let count = |part| received.matches(part).count();
        assert_eq!(
            (
                count(r#""for":"#),
                count(r#""params":{"progressToken":0}"#),
                count("notifications/cancelled")
            ),
            (1, 1, cancellations)
        );
    }
}

/// The built-in upstream as `key`, with the one tool `key`, after a shell's `prelude`.
#[cfg(unix)]
fn after(world: &World, prelude: &str, key: &str) -> Value {
    world.write(&format!("{key}/.keep"), "");
    let script = format!(r#"{prelude}; exec "$0" upstream --dir {key} --tools {key}"#);
    json!({"command": "sh", "args": ["-c", script, BIN]})
}

#[cfg(unix)]
fn await_tools(gate: &mut Host, names: &[&str]) {
    while tool_names(gate) != names {
        gate.message(CHANGED);
    }
}

#[cfg(unix)]
#[test]
fn a_hung_server_is_left_out_until_it_arrives() {
    let world = World::new();
    let hung = after(&world, "until test -e go; do sleep 0.1; done", "hung");
    let servers = json!({"hung": hung, "ready": after(&world, ":", "ready")});
    let mut gate = start(&world, servers, json!([]), "1000");
    assert_eq!(gate.initialize()["capabilities"]["tools"]["listChanged"], true);
    await_tools(&mut gate, &["ready"]);
    assert_eq!(gate.request("ping", json!({}))["result"], json!({}));
    assert_has(text(&gate.call("ready", json!({}))), r#""tool":"ready""#);
    gate.await_stderr("server hung did not answer initialize in time");

    world.write("go", "");
    gate.message(CHANGED);
    await_tools(&mut gate, &["hung", "ready"]);
    assert_has(text(&gate.call("hung", json!({}))), r#""tool":"hung""#);
}

#[cfg(unix)]
#[test]
fn a_crashed_server_comes_back_and_gets_no_call_from_before() {
    let world = World::new();
    let b = after(&world, "while test -e stay_down; do sleep 0.1; done", "b");
    let servers = json!({"a": after(&world, ":", "a"), "b": b});
    let rules = json!([{"tool": "b", "when": "has(args.ask)", "effect": "approve", "participants": ["alice"]}]);
    let mut gate = start(&world, servers, rules, PATIENT).initialized();
    let held = gate.begin_call("b", json!({"ask": true}));
    world.held();
    world.write("stay_down", "");
    assert_has(refusal(&gate.call("b", json!({"script": {"exit": 1}}))), "unknown_outcome");
    assert_has(refusal(&gate.reply(&held)), "server b has exited");
    gate.message(CHANGED);
    assert_has(refusal(&gate.call("b", json!({}))), "server b has exited");
    assert_eq!(tool_names(&mut gate), ["a"]);
    assert!(gate.call("a", json!({}))["result"]["isError"].is_null());

    std::fs::remove_file(world.path("stay_down")).unwrap();
    gate.message(CHANGED);
    assert_eq!(tool_names(&mut gate), ["a", "b"]);
    let received = world.received_in("b").join("\n");
    let count = |part| received.matches(part).count();
    assert_eq!(
        [r#""initialize""#, "notifications/initialized", "tools/call"].map(count),
        [2, 2, 1]
    );
    assert!(gate.call("b", json!({}))["result"]["isError"].is_null());
}

#[cfg(unix)]
#[test]
fn the_gate_exits_when_no_server_is_up_and_none_is_optional() {
    let world = World::new();
    let servers = json!({"a": after(&world, "exit 1", "a"), "b": after(&world, "exit 1", "b")});
    assert_eq!(start(&world, servers, json!([]), PATIENT).exit_code(), Some(1));
}

#[cfg(unix)]
#[test]
fn an_optional_server_that_cannot_start_is_taken_in_once_it_can() {
    for others in [&[][..], &["a"]] {
        let world = World::new();
        let mut servers =
            Value::from_iter(others.iter().map(|key| (*key, after(&world, ":", key))));
        let (command, args) = (world.path("uninstalled"), ["upstream", "--tools", "b"]);
        servers["b"] = json!({"command": command, "args": args, "optional": true});
        let mut gate = start(&world, servers, json!([]), PATIENT).initialized();
        assert_eq!(tool_names(&mut gate), others);
        gate.await_stderr("uninstalled");

        std::os::unix::fs::symlink(BIN, command).unwrap();
        await_tools(&mut gate, &[others, &["b"]].concat());
        assert_has(text(&gate.call("b", json!({}))), r#""tool":"b""#);
        gate.close_input();
        assert_eq!(gate.exit_code(), Some(0));
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_ignores_the_probe_or_exits_on_it_still_works() {
    let exits = "mkdir probed 2>/dev/null && { read -r probe; exit 1; }";
    for prelude in ["read -r probe", exits] {
        let world = World::new();
        let servers = json!({"a": after(&world, ":", "a"), "b": after(&world, prelude, "b")});
        let mut gate = start(&world, servers, json!([]), "1000");
        assert!(gate.request("server/discover", json!({}))["error"].is_object());
        await_tools(&mut gate.initialized(), &["a", "b"]);
    }
}

#[cfg(unix)]
#[test]
fn a_server_that_exits_after_answering_a_probe_is_started_again() {
    let world = World::new();
    let discovers = r#"test -e probed && exec "$0" upstream --tools own
        head -n 1 | sed 's/"params":{/&"script":{"result":"{}"}/' | "$0" upstream; touch probed"#;
    let late = r#"until test -e probed; do sleep 0.1; done; sleep 0.3; exec "$0" upstream"#;
    let server = |script: &str| json!({"command": "sh", "args": ["-c", script, BIN]});
    let servers = json!({"a": server(discovers), "b": server(late)});
    let mut gate = start(&world, servers, json!([]), PATIENT);
    assert!(gate.request("server/discover", json!({}))["error"].is_object());
    assert!(tool_names(&mut gate.initialized()).contains(&json!("own")));
}
