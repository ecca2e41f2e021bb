//! The inbox's live feed, through permits and through trouble with the runtime.

use serde_json::{Value, json};

use super::{await_facts, has, notice, plain_policy, policy, post};
use crate::inbox::Inbox;
use crate::support::*;

fn await_feed(inbox: &Inbox, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(|| Some(inbox.get("/api/calls")).filter(&wanted))
}

#[test]
fn votes_and_cancellations_after_a_restart_are_seen() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    let address = runtime.address.clone();
    world.connect(&address);
    let rule = json!({"participants": ["alice", "bob", "carol"], "threshold": 3});
    let (mut gate, inbox) = (world.gate(&policy(rule, json!({}))), Inbox::start(&world));
    let requests = [0, 1].map(|n| gate.begin_call("write_note", json!({"n": n})));
    let ids = world.await_held("alice", 2);
    world.vote("bob", "approve", &ids[0]);
    await_facts(&world, &inbox, &ids[0], json!({"approvals": 1}));
    await_facts(&world, &inbox, &ids[1], json!({"state": "waiting"}));

    drop(runtime);
    let _runtime = Served::start(&world, &address, &["--dev"]);
    world.vote("alice", "approve", &ids[0]);
    gate.cancel(&requests[1]);
    assert_eq!(
        await_facts(&world, &inbox, &ids[0], json!({"approvals": 2}))["waits_for_me"],
        false
    );
    await_facts(&world, &inbox, &ids[1], json!({"state": "cancelled"}));
    await_feed(&inbox, |feed| feed["problem"].is_null());
}

#[cfg(unix)]
#[test]
fn a_stalled_runtime_is_an_outage_in_which_nothing_expires() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let (mut gate, inbox) = (world.gate(&policy_v1(json!({"ttl_ms": 8000}))), Inbox::start(&world));
    gate.begin_call("write_note", json!({}));
    let call = inbox.waiting_call();

    freeze(runtime.pid());
    let feed = await_feed(&inbox, |feed| feed["problem_kind"] == "outage");
    assert_has(feed["problem"].as_str().unwrap(), "did not answer in time");
    // With no change to report, a poll still ends.
    inbox.get(&format!("/api/calls?since={}", feed["version"]));
    let late =
        |feed: &Value| feed["now"].as_i64() > call["expires_at"].as_i64().map(|at| at + 1500);
    let cut_off = await_feed(&inbox, late)["changed"][0].clone();
    assert!(has(&cut_off, &json!({"state": "waiting", "run": "unknown"})), "{cut_off}");
    assert_has(notice(&cut_off, "run"), "since the runtime last answered");

    signal("CONT", runtime.pid());
    let is_over = |call: &Value| call["state"] != "waiting" && call["run"] == "not_run";
    await_feed(&inbox, |feed| feed["problem_kind"].is_null() && is_over(&feed["changed"][0]));
}

#[test]
fn a_revoked_token_is_no_outage() {
    let mut world = World::new();
    let token = world.run(&["runtime", "token", "add", "alice"]).success();
    let runtime = Served::start(&world, "127.0.0.1:0", &[]);
    world.connect(&runtime.address);
    world.set("MACP_AUTH_TOKEN", token.trim());
    let inbox = Inbox::start(&world);
    assert_eq!(inbox.get("/api/calls")["problem_kind"], Value::Null);
    world.run(&["runtime", "token", "revoke", "alice"]).success();
    let feed = await_feed(&inbox, |feed| feed["problem_kind"] == "token");
    assert_has(feed["problem"].as_str().unwrap(), "refuses your token");
    assert_has(&inbox.send("GET /api/history", &[], "").body, "refuses your token");
}

#[test]
fn a_permit_is_given_counted_and_revoked_through_the_api() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({"permit_ms": 600_000}), json!({})));
    let inbox = Inbox::start(&world);
    let folder = world.write("project/a.txt", "").parent().unwrap().display().to_string();
    let file = |name: &str| json!({"path": std::path::Path::new(&folder).join(name)});
    let requests = ["a.txt", "b.txt"].map(|name| gate.begin_call("write_note", file(name)));
    let ids = world.await_held("alice", 2);
    let path = format!("/api/calls/{}", ids[0]);
    let request = inbox.get(&path);
    assert_eq!(request["target_field"], "path");
    assert_eq!(
        (&request["permit"]["max_ms"], &request["permit"]["folders"][0]),
        (&json!(600_000), &json!(folder))
    );
    let covers = inbox.get(&format!("{path}/permit?for_ms=60000&under="));
    assert_has(covers["covers"].as_str().unwrap(), "any arguments");
    for (query, status) in
        [("for_ms=600001", 409), ("for_ms=1&under=/else", 409), ("for_ms=soon", 400)]
    {
        let reply = inbox.send(&format!("GET {path}/permit?{query}"), &[], "");
        assert!(reply.status == status && reply.body.starts_with(r#"{"error":"#), "{}", reply.body);
    }

    let ballot = |vote| json!({"vote": vote, "permit": {"for_ms": 600_000, "under": folder}});
    assert_eq!(post(&inbox, &format!("{path}/vote"), ballot("reject")), 422);
    assert_eq!(post(&inbox, &format!("{path}/vote"), ballot("approve")), 200);
    requests.iter().for_each(|request| drop(gate.reply(request)));
    gate.call("write_note", file("c.txt"));
    let permit = await_feed(&inbox, |feed| feed["permits"][0]["uses"] == 2)["permits"][0].clone();
    assert!(has(&permit, &json!({"granted_by": ["alice"], "granted_in": ids[0], "host": "test"})));
    let approved =
        await_facts(&world, &inbox, &ids[0], json!({"run": "succeeded", "permit": null}));
    assert_eq!(approved["granted_permit"]["id"], permit["id"]);
    assert_has(approved["voters"][0]["permit"].as_str().unwrap(), &folder);
    let facts = json!({"state": "cancelled", "run": "succeeded", "permit": permit["id"]});
    assert_has(notice(&await_facts(&world, &inbox, &ids[1], facts), "run"), "ran under permit");

    let revoke = format!("/api/permits/{}/revoke", permit["id"].as_str().unwrap());
    assert_eq!([(); 2].map(|()| post(&inbox, &revoke, json!({}))), [200, 409]);
    let feed = await_feed(&inbox, |feed| feed["permits"] == json!([]));
    assert_eq!(feed["changed"].as_array().unwrap().len(), 2);
}

#[test]
fn a_permit_leaves_the_feed_when_its_time_or_its_gate_ends() {
    let world = World::new();
    let inbox = Inbox::start(&world);
    for (for_ms, is_killed) in [(6000, false), (600_000, true)] {
        let mut gate = world.gate(&policy(json!({"permit_ms": 600_000}), json!({})));
        gate.begin_call("write_note", json!({}));
        let ballot = json!({"vote": "approve", "permit": {"for_ms": for_ms}});
        assert_eq!(post(&inbox, &format!("/api/calls/{}/vote", world.held()), ballot), 200);
        await_feed(&inbox, |feed| feed["permits"][0]["uses"] == 0);
        if is_killed {
            gate.kill();
        }
        await_feed(&inbox, |feed| feed["permits"] == json!([]));
    }
    let mut gate = world.gate(&plain_policy());
    gate.begin_call("write_note", json!({}));
    assert_eq!(inbox.get(&format!("/api/calls/{}", world.held()))["permit"], Value::Null);
}
