//! A running gate takes an edited policy when `reload` asks, and only then.

use serde_json::{Value, json};

use crate::support::*;

fn rule(tool: &str, effect: &str) -> Value {
    match effect {
        "approve" => json!({"tool": tool, "effect": effect, "participants": ["alice"]}),
        _ => json!({"tool": tool, "effect": effect}),
    }
}

fn reload(world: &World, policy: &Value) -> Ran {
    world.write("gate.json", policy.to_string());
    world.run(&["reload", "--policy", "gate.json"])
}

fn tools(gate: &mut Host) -> Vec<Value> {
    let listed = gate.request("tools/list", json!({}));
    listed["result"]["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
}

#[test]
fn an_edit_alone_changes_nothing_and_is_mentioned_once() {
    let world = World::new();
    let mut gate = world.gate(&policy_v2(json!([])));
    world.write("gate.json", policy_v2(json!([rule("*", "allow")])).to_string());
    let mut is_denied = || refusal(&gate.call("write_note", json!({}))).contains("POLICY_DENIED");
    assert!(is_denied());
    for _ in 0..3 {
        std::thread::sleep(std::time::Duration::from_millis(600));
        assert!(is_denied());
    }
    assert_has(&gate.await_stderr("has changed"), "macp-mcp reload --policy gate.json");
    assert_eq!((gate.stderr().matches("has changed").count(), world.writes()), (1, 0));

    reload(&world, &policy_v2(json!([]))).success();
    world.write("gate.json", "{}");
    eventually(|| {
        (gate.settle().is_empty() && gate.stderr().matches("has changed").count() == 2)
            .then_some(())
    });
}

#[test]
fn each_gate_on_the_file_takes_it_and_tells_its_host_of_a_changed_list() {
    let world = World::new();
    let before = policy_v2(json!([rule("read_note", "allow")]));
    world.write("other.json", before.to_string());
    let upstream = ["--upstream", BIN, "upstream"];
    let mut other = Host::start(
        &mut world.command(&[&["gate", "--policy", "other.json"][..], &upstream].concat()),
    );
    assert_eq!(other.initialize()["capabilities"]["tools"]["listChanged"], true);
    let mut gates = [world.gate(&before), world.gate(&before)];
    gates.iter_mut().for_each(|gate| assert_eq!(tools(gate), ["read_note"]));

    let after = merged(
        policy_v2(json!([rule("read_note", "allow"), rule("write_note", "allow")])),
        json!({"hold_ms": 0}),
    );
    let printed = reload(&world, &after).success();
    assert_has(
        &printed,
        "  hold_ms: 50000 → 0\n  + rules[1] {\"effect\":\"allow\",\"tool\":\"write_note\"}\n",
    );
    assert_eq!(printed.matches("Gate ").count(), 2, "{printed}");
    for gate in &mut gates {
        gate.message("notifications/tools/list_changed");
        assert_eq!(tools(gate).len(), 2);
        assert_ne!(gate.call("write_note", json!({}))["result"]["isError"], true);
    }
    assert_has(refusal(&other.call("write_note", json!({}))), "POLICY_DENIED");

    assert_has(&reload(&world, &after).success(), "nothing changed");
    reload(&world, &merged(after, json!({"hold_ms": 1}))).success();
    assert_eq!(gates[0].settle(), [] as [Value; 0], "its list is the same");
    assert!(!gates[0].stderr().contains("has changed"), "{}", gates[0].stderr());
}

#[test]
fn an_edited_rule_is_reported_by_its_keys_and_another_rule_whole() {
    let world = World::new();
    let only = |rule: Value| policy_v2(json!([rule]));
    let mut gate = world.gate(&only(rule("read_note", "allow")));
    assert_eq!(tools(&mut gate), ["read_note"]);
    let edited = merged(rule("read_note", "deny"), json!({"description": "Private."}));
    assert_has(
        &reload(&world, &only(edited)).success(),
        "changes:\n  rules[0].description, for \"read_note\": none → \"Private.\"\n  \
         rules[0].effect, for \"read_note\": \"allow\" → \"deny\"\n",
    );
    let printed = reload(&world, &only(rule("write_note", "allow"))).success();
    assert_has(&printed, "  - rules[0] {");
    assert_has(&printed, "  + rules[0] {\"effect\":\"allow\",\"tool\":\"write_note\"}\n");
}

#[test]
fn held_calls_are_judged_again() {
    let world = World::new();
    let names = ["kept", "denied", "allowed", "moved"];
    let mut gate = world.gate(&policy_v2(names.map(|tool| rule(tool, "approve")).into()));
    let call =
        |tool| json!({"name": tool, "arguments": {"n": 1.5}, "_meta": {"progressToken": tool}});
    let [kept, denied, allowed, moved] = names.map(|tool| gate.begin("tools/call", call(tool)));
    let sessions = world.await_held("alice", 4);

    let to_bob = merged(rule("moved", "approve"), json!({"participants": ["bob"]}));
    let after = policy_v2(json!([
        rule("denied", "deny"),
        rule("allowed", "allow"),
        to_bob,
        rule("kept", "approve")
    ]));
    reload(&world, &after).success();
    assert_has(refusal(&gate.reply(&denied)), "denied by rules[0]");
    assert_eq!(text(&gate.reply(&allowed)), r#"{"arguments":{"n":1.5},"tool":"allowed"}"#);
    assert_eq!(world.held(), sessions[0]);
    world.vote("alice", "approve", &sessions[0]);
    world.vote("bob", "approve", &world.await_held("bob", 1)[0]);
    for id in [kept, moved] {
        assert!(gate.reply(&id)["result"]["_meta"][COMMITMENT].is_object());
    }
    let progress = gate.settle().into_iter().filter(|it| it["params"]["progressToken"] == "moved");
    let progress: Vec<_> = progress.map(|it| it["params"]["progress"].as_f64().unwrap()).collect();
    assert!(progress.len() > 1 && progress.is_sorted_by(|a, b| a < b), "{progress:?}");

    let allowed = world.show(&sessions[2]);
    assert_eq!((&allowed["state"], &allowed["run"]), (&json!("cancelled"), &json!("unknown")));
    assert_has(
        &world.run(&["audit", "list", "--summary"]).success(),
        "4: 1 allowed, 2 approved, 1 denied",
    );

    drop(gate);
    world.run(&["audit", "verify", "--runtime"]).success();
    let calls = world.run(&["audit", "list", "--json"]).json();
    assert_ne!(calls[0]["policy_digest"], calls[4]["policy_digest"]);
    assert_eq!(calls.as_array().unwrap().len(), 7);
}

#[test]
fn a_policy_that_cannot_be_taken_leaves_the_old_one_in_force() {
    let world = World::new();
    let open = policy_v2(json!([rule("*", "allow")]));
    assert_has(&reload(&world, &open).success(), "none of your gates");
    let mut gate = world.gate(&policy_v2(json!([])));

    assert_has(
        &reload(&world, &merged(open.clone(), json!({"default": "maybe"}))).failure(2),
        "default",
    );
    let with_secret = json!({"servers": {"notes": {"env": {"KEY": "hunter2"}}}});
    let printed = reload(&world, &merged(open.clone(), with_secret)).failure(1);
    assert_has(&printed, "(notes), which takes a restart");
    assert!(!printed.contains("hunter2"));
    assert_has(&reload(&world, &policy_v1(json!({}))).failure(1), "version");
    let itself = merged(rule("*", "approve"), json!({"participants": ["mcp-agent"]}));
    assert_has(&reload(&world, &policy_v2(json!([itself]))).failure(1), "own identity");
    assert_has(refusal(&gate.call("write_note", json!({}))), "POLICY_DENIED");

    gate.kill();
    assert_has(&reload(&world, &open).success(), "none of your gates");
}

#[test]
fn a_subscriber_of_an_only_server_hears_of_a_changed_list() {
    let world = World::new();
    let mut gate = Host::start(&mut world.gate_command(&policy_v2(json!([])), &[]));
    let params = r#"{"_meta":{"io.modelcontextprotocol/subscriptionId":$ID},"notifications":{"toolsListChanged":true}}"#;
    let acknowledgement = format!(
        r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{params}}}"#
    );
    let id = gate.begin(
        "subscriptions/listen",
        json!({"script": {"emit": [acknowledgement], "silent": true}}),
    );
    assert_eq!(tools(&mut gate).len(), 0);
    reload(&world, &policy_v2(json!([rule("*", "allow")]))).success();
    let news = gate.message("notifications/tools/list_changed");
    assert_eq!(news["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], id);
}

#[test]
fn the_deepest_condition_that_a_gate_starts_with_is_also_taken_by_a_running_one() {
    let world = World::new();
    let mut gate = world.gate(&policy_v2(json!([])));
    let when = format!("size({}1{}) == 1", "{1:".repeat(90), "}".repeat(90));
    let deep = merged(rule("write_note", "allow"), json!({"when": when}));
    assert_has(&reload(&world, &policy_v2(json!([deep]))).success(), "took these changes");
    assert_eq!(tools(&mut gate), ["write_note"]);
}
