//! Routing among servers. `tests/peers` does the same with real ones.

use serde_json::{Value, json};

use crate::support::*;

/// A gate over the built-in upstream twice, as `a` and `b`, each with its own journal.
fn gate(world: &World, tools: [&str; 2], prefix: &str, rules: Value) -> Host {
    let server = |key: &str, tools: &str| {
        world.write(&format!("{key}/.keep"), "");
        json!({"command": BIN, "args": ["upstream", "--dir", key, "--tools", tools, "--page-size", "1"]})
    };
    let servers = json!({"a": server("a", tools[0]), "b": merged(server("b", tools[1]), json!({"prefix": prefix}))});
    world.write(
        "gate.json",
        json!({"version": 2, "default": "allow", "servers": servers, "rules": rules}).to_string(),
    );
    Host::start(&mut world.command(&["gate", "--policy", "gate.json"])).initialized()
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
fn a_collision_is_an_error_that_names_both_servers() {
    let world = World::new();
    let mut gate = gate(&world, ["same,only_a", "same,only_b"], "", json!([]));
    for reply in [gate.request("tools/list", json!({})), gate.call("same", json!({}))] {
        assert_has(
            reply["error"]["message"].as_str().unwrap(),
            r#"the servers a and b both offer the tool "same""#,
        );
    }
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

#[test]
fn one_server_dying_leaves_the_other_running() {
    let world = World::new();
    let mut gate = gate(&world, ["t", "t"], "b_", json!([]));
    assert_has(refusal(&gate.call("b_t", json!({"script": {"exit": 1}}))), "unknown_outcome");
    gate.message("notifications/tools/list_changed");
    assert_has(refusal(&gate.call("b_t", json!({}))), "server b has exited");
    assert_eq!(tool_names(&mut gate), ["t"]);
    assert!(gate.call("t", json!({}))["result"]["isError"].is_null());

    gate.call("t", json!({"script": {"exit": 1}}));
    assert_eq!(gate.exit_code(), Some(1));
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
    world.write(
        "gate.json",
        json!({"version": 2, "default": "allow", "servers": servers, "rules": []}).to_string(),
    );
    let mut gate = Host::start(&mut world.command(&["gate", "--policy", "gate.json"]));
    assert!(gate.request("server/discover", json!({}))["error"].is_object());
    assert!(tool_names(&mut gate.initialized()).contains(&json!("own")));
}
