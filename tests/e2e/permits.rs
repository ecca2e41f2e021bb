//! Permits: one approval that also covers calls like it, for a while.

use serde_json::{Value, json};

use crate::support::*;

fn offering(changes: Value) -> Value {
    let rule = json!({"tool": "*", "effect": "approve", "participants": ["alice"], "permit_ms": 3_600_000});
    policy_v2(json!([merged(rule, changes)]))
}

fn permit_as(world: &World, name: &str, id: &str, terms: &[&str]) -> Ran {
    world.run(&[&["approvals", "approve", id, "--as", name], terms].concat())
}

fn live(world: &World) -> Vec<Value> {
    world
        .run(&["approvals", "permits", "--json", "--as", "alice"])
        .json()
        .as_array()
        .unwrap()
        .clone()
}

/// Has alice permit calls like this one, and gives the permit's id.
fn given(world: &World, gate: &mut Host, arguments: Value, terms: &[&str]) -> String {
    let call = gate.begin_call("write_note", arguments);
    let session = world.held();
    permit_as(world, "alice", &session, terms).success();
    assert_eq!(gate.reply(&call)["result"]["_meta"][COMMITMENT]["session_id"], session);
    let permits = live(world);
    permits.iter().find(|it| it["granted_in"] == session).unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[track_caller]
fn assert_permitted(reply: &Value, permit: &str) {
    let meta = &reply["result"]["_meta"];
    assert_eq!((&meta[PERMIT]["id"], &meta[COMMITMENT]), (&json!(permit), &Value::Null), "{reply}");
}

/// The call is put before alice, who rejects it.
#[track_caller]
fn assert_asks(world: &World, gate: &mut Host, tool: &str, arguments: Value) {
    let call = gate.begin_call(tool, arguments.clone());
    let session = eventually(|| {
        assert!(
            gate.settle().iter().all(|message| message["id"] != call),
            "{arguments} was not held"
        );
        world.waiting("alice").pop()
    });
    world.vote("alice", "reject", session["session_id"].as_str().unwrap());
    assert_has(refusal(&gate.reply(&call)), "denied by session");
}

#[test]
fn a_permit_covers_its_tool_on_its_gate_until_it_is_revoked() {
    for mode in [QUORUM, DECISION] {
        let (world, policy) = (World::new(), offering(json!({"mode": mode})));
        let mut gate = world.gate(&policy);
        let permit = given(&world, &mut gate, json!({"text": "first"}), &["--for", "30m"]);
        for text in ["second", "third"] {
            assert_permitted(&gate.call("write_note", json!({"text": text})), &permit);
        }
        assert_eq!(live(&world)[0]["uses"], 2);
        assert_asks(&world, &mut gate, "other_tool", json!({}));
        assert_asks(&world, &mut world.gate(&policy), "write_note", json!({}));

        assert_has(
            &world.run(&["approvals", "revoke", &permit, "--as", "mallory"]).failure(1),
            "no live permit",
        );
        world.run(&["approvals", "revoke", &permit[..8], "--as", "alice"]).success();
        assert_asks(&world, &mut gate, "write_note", json!({"text": "fourth"}));
        gate.await_stderr("alice revoked it");
        assert_eq!((live(&world).len(), world.writes()), (0, 3));
    }
}

#[test]
fn the_commitment_holds_the_permit_and_the_log_each_use() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({})));
    let permit = given(&world, &mut gate, json!({}), &["--for", "30m", "--reason", "routine"]);
    gate.call("write_note", json!({"text": "second"}));
    let session = live(&world)[0]["granted_in"].as_str().unwrap().to_owned();
    drop(gate);
    assert_eq!(live(&world), [] as [Value; 0], "it outlived its gate");

    let calls = world.run(&["audit", "list", "--json"]).json();
    assert_eq!(calls[0]["granted_permit"]["id"], permit);
    let terms = json!({"voter": "alice", "vote": "approve", "reason": "routine", "permit": {"for_ms": 1_800_000}});
    assert_eq!(calls[0]["ballots"], json!([terms]));
    let used = ["permit", "session_id", "commitment_hash", "ballots", "outcome"]
        .map(|key| calls[1][key].clone());
    assert_eq!(used, [json!(permit), Value::Null, Value::Null, json!([]), json!("succeeded")]);
    world.run(&["audit", "verify", "--runtime"]).success();

    world.write(
        "receipt.json",
        world.run(&["receipt", "export", &session, "--as", "alice"]).success(),
    );
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    let verify =
        ["receipt", "verify", "receipt.json", "--keys", "keys.json", "--require", "witnessed"];
    assert_has(
        &world.run(&verify).success(),
        &format!("{permit}: calls of notes/write_note with any arguments"),
    );
}

#[test]
fn only_what_the_rule_offers_can_be_given_and_words_give_nothing() {
    let world = World::new();
    let rules = json!([
        {"tool": "plain", "effect": "approve", "participants": ["alice"]},
        {"tool": "*", "effect": "approve", "participants": ["alice"], "permit_ms": 60_000},
    ]);
    let mut gate = world.gate(&policy_v2(rules));
    let words = r#"{"format":"macp-mcp-ballot/1","reason":"","permit":{"for_ms":60000}}"#;
    for (tool, why) in [("plain", "offers none"), ("write_note", "for up to 1m")] {
        let (call, session) = (gate.begin_call(tool, json!({"path": "notes.txt"})), world.held());
        assert_has(&permit_as(&world, "alice", &session, &["--for", "2m"]).failure(1), why);
        permit_as(&world, "alice", &session, &["--for", "1m", "--under", "."]).failure(1);
        permit_as(&world, "alice", &session, &["--reason", words]).success();
        assert!(gate.reply(&call)["result"]["_meta"][COMMITMENT].is_object());
        assert_eq!(world.show(&session)["ballots"][0]["reason"], words);
        assert_asks(&world, &mut gate, tool, json!({}));
    }
}

#[test]
fn conditions_and_labels_still_decide_each_call() {
    let world = World::new();
    let approve = |when| json!({"tool": "write_note", "when": when, "effect": "approve", "participants": ["alice"], "permit_ms": 3_600_000});
    let rules = json!([
        {"tool": "fetch", "effect": "allow", "result_label": "web"},
        {"tool": "write_note", "when": "has(args.force)", "effect": "deny"},
        approve("'web' in seen"),
        approve("true"),
    ]);
    let mut gate = world.gate(&policy_v2(rules));
    let permit = given(&world, &mut gate, json!({}), &["--for", "1h"]);
    assert_permitted(&gate.call("write_note", json!({})), &permit);
    assert_has(refusal(&gate.call("write_note", json!({"force": true}))), "denied by rules[1]");
    gate.call("fetch", json!({}));
    assert_asks(&world, &mut gate, "write_note", json!({}));
}

#[test]
fn a_waiting_call_that_a_label_has_moved_to_another_rule_is_asked_about() {
    let world = World::new();
    let rules = json!([
        {"tool": "fetch", "effect": "allow", "result_label": "web"},
        {"tool": "write_note", "when": "'web' in seen && args.n == 2", "effect": "approve", "participants": ["bob"]},
        offering(json!({}))["rules"][0],
    ]);
    let mut gate = world.gate(&policy_v2(rules));
    let [first, second] = [1, 2].map(|n| gate.begin_call("write_note", json!({"n": n})));
    let sessions = world.await_held("alice", 2);
    gate.call("fetch", json!({}));
    permit_as(&world, "alice", &sessions[0], &["--for", "1h"]).success();
    gate.reply(&first);
    let session = world.await_held("bob", 1).remove(0);
    assert_eq!(world.writes(), 1);
    world.vote("bob", "approve", &session);
    assert_eq!(gate.reply(&second)["result"]["_meta"][COMMITMENT]["session_id"], session);
}

#[test]
fn a_permit_ends_with_its_thousandth_call() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let mut gate =
        world.gate_with(&merged(offering(json!({})), json!({"hold_ms": 0})), &["--no-audit"]);
    let permit = given(&world, &mut gate, json!({}), &["--for", "1h"]);
    let calls: Vec<_> = (0..1001).map(|n| gate.begin_call("write_note", json!({"n": n}))).collect();
    calls[..1000].iter().for_each(|call| assert_permitted(&gate.reply(call), &permit));
    assert_eq!(world.show(&world.held())["arguments"]["n"], 1000);
    gate.await_stderr("its 1000 calls are used");
    eventually(|| live(&world).is_empty().then_some(()));
}

#[cfg(unix)]
#[test]
fn paths_must_stay_in_the_folder_with_links_followed() {
    use std::os::unix::fs::symlink;
    let world = World::new();
    let at = |name: &str| world.path(name).display().to_string();
    world.write("work/src/a", "");
    world.write("private/key", "");
    symlink(at("private"), at("work/src/out")).unwrap();
    let mut gate = world.gate(&offering(json!({})));
    let first = json!({"path": at("work/src/a"), "also": [at("work/b")], "text": "/etc/passwd"});
    let permit = given(&world, &mut gate, first.clone(), &["--for", "1h", "--under", "work"]);
    assert_eq!(live(&world)[0]["under"][0]["arguments"], json!(["also[]", "path"]));

    let like = |changes| merged(first.clone(), changes);
    let covered = like(json!({"path": at("work/new/file"), "text": "/another", "dry_run": true}));
    assert_permitted(&gate.call("write_note", covered.clone()), &permit);
    for changes in [
        json!({"path": at("private/key")}),
        json!({"path": at("workshop/a")}),
        json!({"path": at("work/../private/key")}),
        json!({"path": at("work/src/out/key")}),
        json!({"path": "src/a"}),
        json!({"path": null}),
        json!({"path": {}}),
        json!({"Path": "key"}),
        json!({"also": [at("work/b"), at("private/key")]}),
        json!({"also": []}),
        json!({"copy_to": at("private/key")}),
        json!({"copy_to": "../private/key\n"}),
        json!({"copy_to": " \"/etc/passwd\""}),
        json!({"copy_to": "FILE:///etc/passwd"}),
    ] {
        assert_asks(&world, &mut gate, "write_note", like(changes));
    }
    std::fs::rename(at("work"), at("moved")).unwrap();
    symlink(at("private"), at("work")).unwrap();
    assert_asks(&world, &mut gate, "write_note", covered);
}

#[test]
fn several_approvers_give_the_narrowest_permit_and_only_if_each_gives_one() {
    let world = World::new();
    let at = |name: &str| world.path(name).display().to_string();
    let mut gate = world.gate(&offering(json!({"participants": ["alice", "bob", "carol"]})));
    let arguments = json!({"path": at("a/b/file")});

    let (call, session) = (gate.begin_call("write_note", arguments.clone()), world.held());
    permit_as(&world, "alice", &session, &["--for", "1h"]).success();
    world.vote("bob", "approve", &session);
    gate.reply(&call);
    assert_eq!(live(&world).len(), 0);

    let (call, session) = (gate.begin_call("write_note", arguments), world.held());
    permit_as(&world, "alice", &session, &["--for", "10m", "--under", "a"]).success();
    let said = permit_as(&world, "bob", &session, &["--for", "1h", "--under", "a/b"]).success();
    assert_has(
        &said,
        &format!("for calls of notes/write_note with path inside {}. To end", at("a/b")),
    );
    gate.reply(&call);
    let permit = live(&world).remove(0);
    assert_eq!(
        (&permit["for_ms"], &permit["granted_by"]),
        (&json!(600_000), &json!(["alice", "bob"]))
    );
    assert_permitted(
        &gate.call("write_note", json!({"path": at("a/b/other")})),
        permit["id"].as_str().unwrap(),
    );
    gate.begin_call("write_note", json!({"path": at("a/other")}));
    world.held();
    // Any approver of the rule may end it.
    world.run(&["approvals", "revoke", permit["id"].as_str().unwrap(), "--as", "carol"]).success();
    assert_eq!(live(&world).len(), 0);
}

#[test]
fn waiting_calls_are_released_in_the_order_sent_but_not_over_a_rejection() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({"participants": ["alice", "bob"], "threshold": 1})));
    let calls: Vec<_> =
        (0..20).map(|n| gate.begin_call("write_note", json!({"text": n.to_string()}))).collect();
    world.await_held("alice", 20);
    let session_of = |text: &str| {
        let call =
            world.waiting("alice").into_iter().find(|call| call["arguments"]["text"] == text);
        call.unwrap()["session_id"].as_str().unwrap().to_owned()
    };
    let (first, contested) = (session_of("0"), session_of("7"));
    world.vote("bob", "reject", &contested);
    permit_as(&world, "alice", &first, &["--for", "5m"]).success();

    let released = (0..20).filter(|n| *n != 7);
    released.clone().for_each(|n| assert_ne!(gate.reply(&calls[n])["result"]["isError"], true));
    let expected: String = released.map(|n| format!("{n}\n")).collect();
    assert_eq!(std::fs::read_to_string(world.path("notes.txt")).unwrap(), expected);
    assert_eq!(world.held(), contested);
    let log = std::fs::read_dir(world.path("home/audit")).unwrap().next().unwrap().unwrap().path();
    let log = std::fs::read_to_string(log).unwrap();
    let kinds =
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].clone());
    let runs: Vec<_> = kinds.filter(|kind| kind == "forward" || kind == "outcome").collect();
    assert_eq!(runs, ["forward", "outcome"].repeat(19), "each waits for the answer before it");

    gate.cancel(&calls[7]);
    world.await_held("alice", 0);
    let again = gate.begin_call("write_note", json!({"text": "7"}));
    world.vote("alice", "approve", &world.held());
    gate.reply(&again);
    assert!(gate.call("write_note", json!({"text": "7"}))["result"]["_meta"][PERMIT].is_object());
}

#[test]
fn a_permit_leaves_a_contested_call_waiting_though_its_twin_was_approved() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({"participants": ["alice", "bob"], "threshold": 1})));
    let calls =
        ["same", "same", "other"].map(|it| gate.begin_call("write_note", json!({"text": it})));
    let ids = world.await_held("alice", 3);
    world.vote("bob", "reject", &ids[1]);
    assert_eq!(world.waiting("alice")[0]["repeats"]["kind"], "rejected");
    world.vote("alice", "approve", &ids[0]);
    gate.reply(&calls[0]);
    permit_as(&world, "alice", &ids[2], &["--for", "5m"]).success();
    gate.reply(&calls[2]);
    assert!(gate.call("write_note", json!({}))["result"]["_meta"][PERMIT].is_object());

    world.vote("alice", "approve", &ids[1]);
    assert_eq!(gate.reply(&calls[1])["result"]["_meta"][COMMITMENT]["session_id"], ids[1]);
}

#[test]
fn a_call_that_never_answers_does_not_hold_up_those_released_behind_it() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({})));
    gate.begin_call("write_note", json!({"script": {"silent": true}}));
    let behind = gate.begin_call("write_note", json!({}));
    permit_as(&world, "alice", &world.await_held("alice", 2)[0], &["--for", "5m"]).success();
    assert!(gate.reply(&behind)["result"]["_meta"][PERMIT].is_object());
}

#[test]
fn a_caller_that_had_stopped_waiting_runs_under_the_permit_when_it_comes_back() {
    let world = World::new();
    let mut gate = world.gate(&merged(offering(json!({})), json!({"hold_ms": 50})));
    for text in ["one", "two"] {
        assert_has(refusal(&gate.call("write_note", json!({"text": text}))), "macp-mcp inbox");
    }
    permit_as(&world, "alice", &world.await_held("alice", 2)[0], &["--for", "5m"]).success();
    world.await_held("alice", 0);
    assert_eq!(world.writes(), 0);
    let permit = live(&world).remove(0);
    let reply = eventually(|| {
        Some(gate.call("write_note", json!({"text": "two"})))
            .filter(|reply| reply["result"]["isError"] != true)
    });
    assert_permitted(&reply, permit["id"].as_str().unwrap());
    assert_eq!(world.writes(), 1);
}

#[test]
fn a_permit_ends_at_its_time_and_with_a_killed_gate() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({})));
    let call = gate.begin_call("write_note", json!({}));
    permit_as(&world, "alice", &world.held(), &["--for", "2s"]).success();
    gate.reply(&call);
    gate.await_stderr("has ended");
    assert_asks(&world, &mut gate, "write_note", json!({}));

    given(&world, &mut gate, json!({}), &["--for", "1h"]);
    gate.kill();
    assert_eq!(live(&world).len(), 0);
}

#[test]
fn a_permit_ends_when_its_rule_changes_and_outlives_other_edits() {
    let (world, mut policy) = (World::new(), offering(json!({})));
    let mut gate = world.gate(&policy);
    let permit = given(&world, &mut gate, json!({}), &["--for", "1h"]);
    let reload = |policy: &Value| {
        world.write("gate.json", policy.to_string());
        world.run(&["reload", "--policy", "gate.json"]).success();
    };
    policy["rules"].as_array_mut().unwrap().insert(0, json!({"tool": "drop", "effect": "deny"}));
    reload(&policy);
    assert_permitted(&gate.call("write_note", json!({})), &permit);
    policy["rules"][1]["ttl_ms"] = 200_000.into();
    reload(&policy);
    assert_asks(&world, &mut gate, "write_note", json!({}));
    eventually(|| live(&world).is_empty().then_some(()));
}

#[test]
fn a_permit_is_suspended_while_the_runtime_is_down() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    let address = runtime.address.clone();
    world.connect(&address);
    let mut gate = world.gate(&offering(json!({})));
    let permit = given(&world, &mut gate, json!({}), &["--for", "1h"]);
    drop(runtime);
    assert_has(refusal(&gate.call("write_note", json!({}))), "UNAVAILABLE");
    assert_eq!(world.writes(), 1);
    let _runtime = Served::start(&world, &address, &["--dev"]);
    assert_permitted(&gate.call("write_note", json!({})), &permit);
}

#[cfg(unix)]
#[test]
fn a_stock_runtime_refuses_a_use_after_a_revocation_that_the_gate_has_not_heard() {
    let mut world = World::new();
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let mut gate = world.gate(&offering(json!({})));
    let permit = given(&world, &mut gate, json!({}), &["--for", "1h"]);
    assert_permitted(&gate.call("write_note", json!({})), &permit);
    freeze(gate.pid());
    let call = gate.begin_call("write_note", json!({}));
    world.run(&["approvals", "revoke", &permit, "--as", "alice"]).success();
    signal("CONT", gate.pid());
    let is_answered = |gate: &mut Host| gate.settle().iter().any(|message| message["id"] == call);
    eventually(|| (is_answered(&mut gate) || !world.waiting("alice").is_empty()).then_some(()));
    assert_eq!(world.writes(), 2);
}

#[cfg(unix)]
#[test]
fn a_covered_call_is_not_said_to_wait_for_a_person() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let mut gate = world.gate(&merged(offering(json!({})), json!({"hold_ms": 50})));
    gate.call("write_note", json!({}));
    permit_as(&world, "alice", &world.held(), &["--for", "1h"]).success();
    gate.await_stderr("alice permitted");
    freeze(runtime.pid());
    assert_has(refusal(&gate.call("write_note", json!({"n": 2}))), "for the runtime to confirm");
    signal("CONT", runtime.pid());
}

#[cfg(unix)]
#[test]
fn the_folder_that_is_suggested_is_where_the_paths_really_are() {
    let world = World::new();
    let mut gate = world.gate(&offering(json!({})));
    for (arguments, suggested) in [
        (
            json!({"file_path": "/srv/src/a", "old_string": "// TODO", "new_string": "/x"}),
            "--under /srv/src ",
        ),
        (json!({"files": [{"path": "/srv/src/a"}, {"path": "/srv/lib/b"}]}), "--under /srv "),
        (json!({"path": "/srv/src/../../etc/x"}), "--under /etc "),
        (json!({"path": "/srv/src/../../x"}), "--for 30m --as"),
    ] {
        let (call, session) = (gate.begin_call("write_note", arguments), world.held());
        assert_has(
            &world.run(&["approvals", "show", &session, "--as", "alice"]).success(),
            suggested,
        );
        world.vote("alice", "reject", &session);
        gate.reply(&call);
    }
}
