//! The runtime that starts by itself.

use serde_json::{Value, json};

use crate::support::*;

fn start(host: &mut Host) -> Value {
    host.tool("start_session", json!({"intent": "i", "participants": ["lead"]}))["session_id"]
        .clone()
}

#[cfg(unix)]
fn resolve(host: &mut Host, id: &Value) {
    host.tool("propose", json!({"session_id": id, "proposal_id": "p", "option": "o"}));
    host.tool(
        "commit",
        json!({"session_id": id, "action": "a", "authority_scope": "s", "reason": "r"}),
    );
}

#[test]
fn ten_processes_share_one_runtime_that_outlives_them() {
    let world = World::new();
    assert_eq!(world.runtime_pid(), None);
    let mut hosts: Vec<_> = (0..10).map(|n| world.server(&format!("agent-{n}"))).collect();
    let requests: Vec<_> = hosts
        .iter_mut()
        .map(|host| {
            host.begin_call("start_session", json!({"intent": "i", "participants": ["lead"]}))
        })
        .collect();
    let ids: Vec<_> = hosts
        .iter_mut()
        .zip(&requests)
        .map(|(host, id)| host.reply(id)["result"]["structuredContent"]["session_id"].clone())
        .collect();
    let pid = world.runtime_pid().unwrap();
    drop(hosts);

    let mut lead = world.server("lead");
    for id in ids {
        assert_eq!(lead.tool("get_session", json!({"session_id": id}))["state"], "OPEN");
    }
    assert_eq!(world.runtime_pid(), Some(pid));
    assert_eq!(std::fs::read_to_string(world.path("home/runtime/runtime.log")).unwrap(), "");
    assert_has(&world.run(&["runtime", "stop"]).success(), "has stopped");
    assert_has(&world.run(&["runtime", "status"]).success(), "not running");
}

#[cfg(unix)]
#[test]
fn after_kill_9_the_next_use_restarts_it_with_full_history() {
    let world = World::new();
    let mut lead = world.server("lead");
    let (ended, open) = (start(&mut lead), start(&mut lead));
    resolve(&mut lead, &ended);
    let before = lead.tool("get_session", json!({"session_id": ended}));
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("write_note", json!({}));
    let held = world.held();

    // As if it had been killed in the middle of a write.
    let log =
        world.path(&format!("home/runtime/data/sessions/{}/log.jsonl", open.as_str().unwrap()));
    std::fs::write(&log, std::fs::read_to_string(&log).unwrap() + r#"{"message_id":"to"#).unwrap();
    let kill = || {
        let pid = eventually(|| world.runtime_pid());
        signal("KILL", pid);
        eventually(|| (!is_alive(pid)).then_some(()));
    };
    kill();
    assert_eq!(lead.tool("get_session", json!({"session_id": ended})), before);
    lead.tool("propose", json!({"session_id": open, "proposal_id": "kept", "option": "o"}));
    kill();
    assert_eq!(
        lead.tool("get_session", json!({"session_id": open}))["proposals"][0]["proposal_id"],
        "kept"
    );
    world.vote("alice", "approve", &held);
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], held);
}

#[cfg(unix)]
#[test]
fn only_its_user_can_reach_it_also_under_a_long_path() {
    use std::os::unix::fs::PermissionsExt;
    let mut world = World::new();
    let home = world.path(&format!("{0}/{0} é", "long".repeat(50)));
    world.set("MACP_MCP_HOME", home.display());
    start(&mut world.server("lead"));

    let endpoint: Value =
        serde_json::from_slice(&std::fs::read(home.join("runtime/endpoint.json")).unwrap())
            .unwrap();
    let socket = std::path::PathBuf::from(endpoint["address"].as_str().unwrap());
    for private in [
        &home.join("runtime"),
        &home.join("runtime/receipt-key.jwk"),
        &socket,
        socket.parent().unwrap(),
    ] {
        assert_eq!(private.metadata().unwrap().permissions().mode() & 0o077, 0, "{private:?}");
    }
    world.run(&["runtime", "stop"]).success();
    assert!(!socket.parent().unwrap().exists());
}

#[test]
fn it_exits_when_idle_and_has_no_rate_limit() {
    let mut world = World::new();
    world.set("MACP_MCP_IDLE_MS", "300");
    let mut lead = world.server("lead");
    (0..100).for_each(|_| drop(start(&mut lead)));
    std::thread::sleep(std::time::Duration::from_millis(900));
    assert!(world.runtime_pid().is_some(), "a client is connected");
    drop(lead);
    eventually(|| (!world.path("home/runtime/endpoint.json").exists()).then_some(()));
}

#[test]
fn a_retired_session_is_left_on_disk_until_it_is_named() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("write_note", json!({"text": "old"}));
    let id = world.held();
    world.vote("alice", "approve", &id);
    gate.reply(&request);
    drop(gate);
    world.run(&["runtime", "stop"]).success();

    // A thousand newer sessions: copies of that one, under other ids and a minute later.
    let sessions = world.path("home/runtime/data/sessions");
    let log = std::fs::read_to_string(sessions.join(&id).join("log.jsonl")).unwrap();
    let mut start: Value = serde_json::from_str(log.lines().next().unwrap()).unwrap();
    let expiry = json!({"message_id": "", "received_at_ms": 0, "sender": "_runtime", "message_type": "TtlExpired", "raw_payload": [], "entry_kind": "Internal"});
    start["received_at_ms"] = (start["received_at_ms"].as_i64().unwrap() + 60_000).into();
    for copy in (0..1000).map(|_| uuid::Uuid::new_v4().to_string()) {
        world.write(
            &format!("home/runtime/data/sessions/{copy}/log.jsonl"),
            format!("{start}\n{expiry}\n").replace(&id, &copy),
        );
    }
    let retired =
        || std::fs::read_to_string(world.path("home/runtime/retired")).unwrap_or_default();
    eventually(|| {
        (world.waiting("alice").is_empty() && retired() == format!("{id}\n")).then_some(())
    });

    world.run(&["runtime", "stop"]).success();
    assert_has(
        &world.run(&["approvals", "show", &id[..13], "--as", "alice"]).failure(1),
        "no call's id starts with",
    );
    assert_eq!(world.show(&id)["arguments"], json!({"text": "old"}));
}

#[test]
fn a_folder_from_a_later_release_is_refused_by_name() {
    let world = World::new();
    world.write("home/runtime/format", "macp-mcp-runtime/9\n");
    assert_has(
        &world.run(&["approvals", "list", "--as", "alice"]).failure(1),
        "its format is macp-mcp-runtime/9",
    );
}
