//! What the terminal commands show of a call, and how they give permits.

use serde_json::{Value, json};

use crate::support::*;

fn policy(changes: Value) -> Value {
    let rule = json!({"tool": "write_note", "effect": "approve", "participants": ["alice"]});
    policy_v2(json!([{"tool": "read_note", "effect": "allow"}, merged(rule, changes)]))
}

fn alice(world: &World, args: &[&str]) -> Ran {
    world.run(&[&["approvals"], args, &["--as", "alice"]].concat())
}

/// Reads up to the line that has `part`, and returns that line.
#[track_caller]
fn await_line(watch: &mut Host, part: &str) -> String {
    loop {
        match watch.next_line() {
            line if line.contains(part) => return line,
            _ => {}
        }
    }
}

/// The world's folder, as a gate that runs in it knows it.
fn project(world: &World) -> std::path::PathBuf {
    let folder = world.path("");
    if cfg!(unix) { folder.canonicalize().unwrap() } else { folder.components().collect() }
}

#[test]
fn a_card_has_the_target_first_a_diff_and_what_the_hash_leaves_out() {
    let world = World::new();
    let rule =
        json!({"participants": ["alice", "bob", "carol"], "description": "Notes are public."});
    let mut gate = world.gate(&policy(rule));
    let edits = json!([{"oldText": "let n = 1;\r\n", "newText": "let n = 2;\r\n"}]);
    gate.begin_call("write_note", json!({"edits": edits, "path": "/files/عام/2024/10"}));
    let id = world.held();
    world
        .run(&["approvals", "reject", &id, "--as", "bob", "--reason", "Use a constant."])
        .success();

    let card = alice(&world, &["show", &id]).success();
    let left = regex::Regex::new(r"\d+m \d+s left").unwrap();
    let card = left.replace(&card, "[time] left").replace(&id, "[id]").replace(&id[..8], "[id]");
    let card = card.replace(project(&world).to_str().unwrap(), "[project]");
    assert_snapshot("terminal_card", &card);
    let raw = alice(&world, &["show", &id, "--raw"]).success();
    assert_has(&raw, "edits[0].oldText:\n      │ let n = 1;␍");
    let list = alice(&world, &["list"]).success();
    assert_has(&list, "bob rejected");
    assert_has(&list, "  + let n = 2;");
}

#[test]
fn rows_keep_the_order_sent_and_the_end_of_a_path_and_identical_ones_fold() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({})));
    for name in ["one", "two", "one", "three", "one"] {
        gate.begin_call("write_note", json!({"path": format!("{}/{name}.rs", "/deep".repeat(30))}));
    }
    let ids = world.await_held("alice", 5);
    let table = alice(&world, &["list"]).success();
    let rows: Vec<_> = table.lines().skip(1).collect();
    for (row, end) in rows.iter().zip(["/one.rs", "/two.rs", "/three.rs"]) {
        assert!(row.ends_with(end), "{table}");
    }
    assert_has(rows[0], "×3");
    assert_eq!(rows[3], format!("3 identical calls: {:.8} {:.8} {:.8}", ids[0], ids[2], ids[4]));

    // One id that is wrong spares none of the others.
    let said = alice(&world, &["reject", &ids[0], "nonsense", &ids[2]]).failure(1);
    assert_has(&said, "no call's id starts with \"nonsense\"");
    assert_eq!(world.await_held("alice", 3), [&*ids[1], &ids[3], &ids[4]]);
    alice(&world, &["reject"]).failure(2);
    assert_eq!(alice(&world, &["reject", "--all"]).success().lines().count(), 3);
    assert!(world.waiting("alice").is_empty());
    assert_eq!(alice(&world, &["list", "--all"]).success().matches("not run").count(), 5);
    assert_eq!(world.writes(), 0);
}

#[test]
fn an_approval_that_will_run_nothing_says_so() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({"permit_ms": 60_000})));
    gate.begin_call("write_note", json!({}));
    let id = world.held();
    gate.kill();
    // A host that restarts sends the call again, and that one must not hide behind the dead one.
    let mut gate = world.gate(&policy(json!({})));
    gate.begin_call("write_note", json!({}));
    world.await_held("alice", 2);
    let list = alice(&world, &["list"]).success();
    let are_gone: Vec<_> = list.lines().skip(1).map(|row| row.contains("gate gone")).collect();
    assert_eq!(are_gone, [true, false], "{list}");
    let said = alice(&world, &["approve", &id, "--for", "1m"]).success();
    assert_has(&said, "An approval will run nothing");
    assert_has(&said, "No permit came about");
}

#[test]
fn an_approval_for_a_caller_that_has_left_says_what_it_waits_for() {
    let world = World::new();
    let mut gate = world.gate(&merged(policy(json!({})), json!({"hold_ms": 100})));
    gate.call("write_note", json!({}));
    let id = world.held();
    eventually(|| alice(&world, &["list"]).success().contains("caller left").then_some(()));
    assert_has(&alice(&world, &["approve", &id]).success(), "only if the caller repeats it");
}

#[test]
fn a_permit_is_given_listed_shown_in_the_log_and_revoked() {
    let world = World::new();
    world.write("src/a.rs", "");
    let mut gate = world.gate(&policy(json!({"permit_ms": 3_600_000})));
    let file = |name: &str| json!({"path": project(&world).join("src").join(name)});
    let request = gate.begin_call("write_note", file("a.rs"));
    let second = gate.begin_call("write_note", file("b.rs"));
    let ids = world.await_held("alice", 2);
    let id = ids[0].clone();
    assert_has(&alice(&world, &["approve", &id, "--for", "2h"]).failure(1), "up to 1h");
    alice(&world, &["approve", &id, "--for", "5m", "--under", "elsewhere"]).failure(1);
    alice(&world, &["approve", &id, "--under", "src"]).failure(2);
    alice(&world, &["approve", &id, "--for", "soon"]).failure(2);
    assert_has(&alice(&world, &["show", &id]).success(), "--for 30m --under ");

    let said = alice(&world, &["approve", &id, "--for", "30m", "--under", "./src/"]).success();
    let permits = alice(&world, &["permits", "--json"]).json();
    let permit = permits[0]["id"].as_str().unwrap();
    assert_has(&said, &format!("Permit {permit} is live"));
    assert_has(&said, &format!("path inside {} run", project(&world).join("src").display()));
    gate.reply(&request);
    gate.reply(&second);
    world.await_state(&ids[1], "cancelled");
    let table = alice(&world, &["list", "--all"]).success();
    assert_has(table.lines().last().unwrap(), &format!("under permit {permit:.8}  succeeded"));
    assert_has(&alice(&world, &["permits"]).success(), &permit[..8]);

    let log = world.run(&["audit", "list"]).success();
    let row = log.lines().last().unwrap();
    assert!(row.ends_with(&format!("under permit {permit:.8}")) && row.contains("b.rs"), "{log}");
    let shown = world.run(&["audit", "show", row.split(' ').next().unwrap()]).success();
    assert_has(&shown, &format!("{permit}, with no approval of its own"));
    let summary = world.run(&["audit", "list", "--summary", "--json"]).json();
    assert_eq!([&summary["approved"], &summary["permitted"], &summary["decisions"]], [1, 1, 1]);

    assert_has(&alice(&world, &["revoke", &permit[..6]]).success(), "revoked permit");
    assert_eq!(alice(&world, &["permits", "--json"]).json(), json!([]));
    assert_has(&alice(&world, &["revoke", permit]).failure(1), "no live permit");
}

#[test]
fn no_permit_is_claimed_where_the_rule_or_a_colleague_gave_none() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({})));
    gate.begin_call("write_note", json!({}));
    let id = world.held();
    assert_has(&alice(&world, &["approve", &id, "--for", "1m"]).failure(1), "offers none");
    world.vote("alice", "reject", &id);

    let mut gate =
        world.gate(&policy(json!({"participants": ["alice", "bob"], "permit_ms": 60_000})));
    gate.begin_call("write_note", json!({}));
    assert_has(
        &alice(&world, &["approve", &world.held(), "--for", "1m"]).success(),
        "no permit yet",
    );
    gate.begin_call("write_note", json!({"n": 2}));
    let id = world.held();
    world.vote("bob", "approve", &id);
    assert_has(
        &alice(&world, &["approve", &id, "--for", "1m"]).success(),
        "bob approved without one",
    );
}

#[test]
fn watch_counts_the_queue_hints_and_asks_before_it_gives_a_permit() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({"permit_ms": 3_600_000})));
    let edit = |name: &str| json!({"path": project(&world).join(name), "old": "a", "new": "b"});
    let requests = ["one", "one", "two"].map(|name| gate.begin_call("write_note", edit(name)));
    world.await_held("alice", 3);
    let mut watch = Host::start(&mut world.command(&["approvals", "watch", "--as", "alice"]));
    await_line(&mut watch, "reject-same (all 2)");
    watch.send("no use a constant");
    assert_has(&watch.next_line(), "3 waiting");
    assert_has(&watch.next_line(), "type: reject use a constant");
    watch.send("raw");
    await_line(&mut watch, "old: \"a\"");
    watch.send("reject-same twice");
    for request in &requests[..2] {
        assert_eq!(
            gate.reply(request)["result"]["_meta"][REFUSAL]["ballots"][0]["reason"],
            "twice"
        );
    }

    watch.send("p\nyes please");
    assert_has(&await_line(&mut watch, "For 30m"), project(&world).to_str().unwrap());
    await_line(&mut watch, "That was no vote");
    assert_eq!(world.waiting("alice").len(), 1);
    watch.send("p 5m anywhere\ny");
    assert_has(&await_line(&mut watch, "is live"), "any arguments");
    assert_eq!(alice(&world, &["permits", "--json"]).json()[0]["for_ms"], 300_000);
    watch.kill();
}

#[test]
fn the_log_says_what_was_done_where_and_adds_it_up() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({})));
    gate.call("read_note", json!({"path": "/notes/a"}));
    gate.call("erase", json!({"url": "https://example.com/all"}));
    for (verb, path) in [("approve", "/notes/a"), ("approve", "/notes/a"), ("reject", "/notes/b")] {
        let request = gate.begin_call("write_note", json!({"path": path}));
        alice(&world, &[verb, &world.held(), "--reason", "I looked."]).success();
        gate.reply(&request);
    }
    let list = |flags: &[&str]| world.run(&[&["audit", "list"], flags].concat());
    let calls = list(&["--since", "yesterday", "--json"]).json();
    assert_eq!(
        [&calls[1]["target"], &calls[1]["host"], &calls[1]["project"]],
        ["https://example.com/all", "test", project(&world).to_str().unwrap()]
    );
    assert_eq!(list(&["--until", "yesterday", "--json"]).json(), json!([]));
    assert_has(&list(&["--until", "yesterday", "--summary"]).success(), "No logged calls");
    assert_has(&list(&[]).success(), "https://example.com/all");

    let summary =
        list(&["--summary"]).success().replace(project(&world).to_str().unwrap(), "[project]");
    let varying = regex::Regex::new(r"\d{4}-\S+Z|\b[0-9a-f]{8}\b|(\d+m )?\b\d+s\b").unwrap();
    let summary = varying.replace_all(&summary, "[…]");
    assert_snapshot(
        "audit_summary",
        &regex::Regex::new("  +").unwrap().replace_all(&summary, "  "),
    );
}
