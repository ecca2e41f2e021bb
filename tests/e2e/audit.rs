//! The audit log.

use std::path::PathBuf;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::*;

pub fn policy() -> Value {
    let rules = json!([
        {"tool": "read*", "effect": "allow", "result_label": "notes"},
        {"tool": "write_note", "effect": "approve", "participants": ["alice", "bob"], "threshold": 1, "veto": true},
    ]);
    merged(policy_v2(rules), json!({"mask": ["/card/number"]}))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

pub fn only_log(world: &World) -> PathBuf {
    let mut logs =
        std::fs::read_dir(world.path("home/audit")).unwrap().map(|entry| entry.unwrap().path());
    logs.next().filter(|_| logs.next().is_none()).unwrap()
}

/// Has alice approve one write, and returns its session id.
pub fn approved_write(world: &World, gate: &mut Host, arguments: Value) -> String {
    let request = gate.begin_call("write_note", arguments);
    let id = world.held();
    world.run(&["approvals", "approve", &id, "--as", "alice", "--reason", "fine by me"]).success();
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], id);
    id
}

fn logged(world: &World, filter: &[&str]) -> Vec<Value> {
    world.run(&[&["audit", "list", "--json"], filter].concat()).json().as_array().unwrap().clone()
}

#[test]
fn every_call_is_logged_with_its_decision_and_what_the_model_saw() {
    let world = World::new();
    let mut gate = world.gate(&policy());
    let result = r#"{"content":[],"isError":true}"#;
    gate.call(
        "read_note",
        json!({"$serde_json::private::RawValue": "[", "script": {"result": result}}),
    );
    let arguments =
        json!({"text": "x".repeat(5000), "apiKey": "s3cret", "card": {"number": "4242s3cret"}});
    let id = approved_write(&world, &mut gate, arguments.clone());
    gate.call("erase", json!({}));
    let request = gate.begin_call("write_note", json!({}));
    world.vote("bob", "reject", &world.held());
    gate.reply(&request);
    let request = gate.begin_call("write_note", json!({}));
    gate.cancel(&request);
    gate.call("read_note", json!({"script": {"exit": 1}}));
    gate.exit_code();

    let text = world.run(&["audit", "list", "--json"]).success().replace("$serde_json", "");
    let calls: Vec<Value> = serde_json::from_str(&text).unwrap();
    let outcomes: Vec<_> = calls.iter().map(|call| &call["outcome"]).collect();
    assert_eq!(
        outcomes,
        ["failed", "succeeded", "denied", "rejected", "cancelled", "unknown_outcome"]
    );
    assert_eq!(
        calls[0]["result"],
        json!({"sha256": sha256(result), "bytes": result.len(), "label": "notes"})
    );
    let write = &calls[1];
    assert_eq!(write["policy_digest"], sha256(std::fs::read(world.path("gate.json")).unwrap()));
    assert_eq!(
        write["context_id"],
        macp_mcp::context_id("notes", "write_note", &arguments.to_string()).unwrap()
    );
    assert_eq!(
        (&write["rule"], &write["commitment_hash"]),
        (&json!("rules[1]"), &world.show(&id)["commitment_hash"])
    );
    assert_eq!(
        write["ballots"],
        json!([{"voter": "alice", "vote": "approve", "reason": "fine by me"}])
    );
    assert_eq!(write["arguments"]["text"]["sha256"], sha256("x".repeat(5000)));
    assert!(!std::fs::read_to_string(only_log(&world)).unwrap().contains("s3cret"));
    assert_eq!(world.received().join("").matches("s3cret").count(), 2);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&only_log(&world).metadata().unwrap()) & 0o777,
        0o600
    );

    for (filter, count) in [
        (["--tool", "write*"], 3),
        (["--outcome", "denied"], 1),
        (["--approver", "bob"], 1),
        (["--until", "1h"], 0),
        (["--since", "2999-01-01"], 0),
    ] {
        assert_eq!(logged(&world, &filter).len(), count, "{filter:?}");
    }
    assert_eq!(world.run(&["audit", "list", "--since", "1h"]).success().lines().count(), 7);
    for name in [write["id"].as_str().unwrap(), &id[..8]] {
        assert_has(&world.run(&["audit", "show", name]).success(), "alice approved: fine by me");
    }
}

#[test]
fn version_1_logs_only_when_asked() {
    let world = World::new();
    world.gate(&policy_v1(json!({}))).call("read_note", json!({}));
    world.gate_with(&policy(), &["--no-audit"]).call("read_note", json!({}));
    assert!(world.has_no_log_or_runtime());
    world.gate_with(&policy_v1(json!({})), &["--audit", "logs"]).call("read_note", json!({}));
    assert_eq!(logged(&world, &["logs"])[0]["outcome"], "succeeded");
}

#[test]
fn verify_names_the_first_edited_removed_or_reordered_record() {
    let world = World::new();
    let mut gate = world.gate(&policy());
    (0..3).for_each(|n| drop(gate.call("read_note", json!({"n": n}))));
    drop(gate);
    let (log, verify) = (only_log(&world), || world.run(&["audit", "verify"]));
    let text = std::fs::read_to_string(&log).unwrap();
    assert_has(&verify().success(), "8 records");

    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let arranged = |order: &[usize]| order.iter().map(|index| lines[*index]).collect::<String>();
    for (changed, place) in [
        (text.replace(r#"{"n":1}"#, r#"{"n":9}"#), "line 4 (record 3): it was edited"),
        (
            text.replace(r#""end""#, r#""End""#).trim_end().to_owned(),
            "line 8 (record 7): it was edited",
        ),
        (arranged(&[0, 1, 2, 5, 6, 7]), "line 4 (record 3): record 5 stands here"),
        (arranged(&[0, 2, 1, 3, 4, 5, 6, 7]), "line 2 (record 1): record 2 stands here"),
        (arranged(&[1, 2]), "line 1 (record 0)"),
    ] {
        std::fs::write(&log, changed).unwrap();
        assert_has(&verify().failure(1), place);
        world.run(&["audit", "list"]).failure(1);
    }

    // Wherever a write is torn, the records before it stand.
    let whole = arranged(&[0, 1]).len();
    for cut in [1, lines[2].len() / 2, lines[2].len() - 2] {
        std::fs::write(&log, &text[..whole + cut]).unwrap();
        assert_has(&verify().success(), "its last line is torn");
        assert_eq!(logged(&world, &[])[0]["outcome"], "unknown_outcome");
    }
}

/// A limit on file size fails writes as a full disk does, partial write included, and needs no root.
#[cfg(unix)]
#[test]
fn when_the_disk_is_full_nothing_runs_or_is_released_unrecorded() {
    let world = World::new();
    world.waiting("alice");
    world.write("gate.json", policy().to_string());
    let limited = r#"trap '' XFSZ; ulimit -S -f 8; exec "$0" gate --policy gate.json --audit "$1" --upstream sh -c 'ulimit -S -f unlimited; exec "$0" upstream --dir .' "$0""#;
    let mut messages = std::collections::BTreeSet::new();
    // Each length of padding makes the disk fill up at another record.
    for (tool, padding) in ["read_note", "write_note"]
        .into_iter()
        .flat_map(|tool| (0..1500).step_by(150).map(move |n| (tool, n)))
    {
        let folder = format!("audit-{tool}-{padding}");
        let mut gate =
            Host::start(&mut world.program("sh", &["-c", limited, BIN, &folder])).initialized();
        let runs = || world.received().iter().filter(|line| line.contains(tool)).count();
        let (before, mut released) = (runs(), 0);
        let message = loop {
            let request = gate.begin_call(tool, json!({"text": "x".repeat(padding)}));
            let reply = eventually(|| {
                let waiting =
                    if tool == "write_note" { world.waiting("alice") } else { Vec::new() };
                waiting.iter().for_each(|call| {
                    world.vote("alice", "approve", call["session_id"].as_str().unwrap())
                });
                gate.settle().into_iter().find(|reply| reply["id"] == request)
            });
            match reply["result"]["isError"] == true {
                true => break text(&reply).to_owned(),
                false => released += 1,
            }
        };
        let ran = message.contains(" ran, but its result is withheld");
        assert!(
            message.starts_with("AUDIT_FAILED") && (ran || message.contains("was not run")),
            "{message}"
        );
        assert_eq!(runs() - before, released + usize::from(ran));
        messages.insert((tool, ran));
        drop(gate);
        assert!(!world.run(&["audit", "verify", &folder]).success().contains("torn"));
        assert_eq!(logged(&world, &[&folder, "--outcome", "succeeded"]).len(), released);
    }
    assert_eq!(
        messages.len(),
        4,
        "both ways to fail are met, for both kinds of call: {messages:?}"
    );
}

#[test]
fn after_kill_9_at_any_point_the_log_verifies_and_owns_up_to_every_forward() {
    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut grpc = Grpc::connect(runtime.address);
    let mut seed = 1u64;
    let mut released = 0;
    for round in 0..20 {
        let mut gate = world.gate(&policy());
        for n in 0..20 {
            gate.begin_call(
                if n % 4 == 0 { "write_note" } else { "read_note" },
                json!({"n": round * 100 + n, "script": {"stall_ms": 2}}),
            );
        }
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let replies = seed >> 33 & 15;
        if round % 2 == 0 {
            eventually(|| (gate.stderr().matches("holding").count() == 5).then_some(()));
            grpc.approve_all("alice");
        }
        (0..replies + if round % 2 == 0 { 4 } else { 0 }).for_each(|_| drop(gate.next_line()));
        released += replies;
        gate.kill();
    }
    world.run(&["audit", "verify"]).success();
    let calls = logged(&world, &[]);
    let outcome_of = |n: &Value| {
        &calls.iter().find(|call| call["arguments"]["n"] == *n).expect("it ran unrecorded")["outcome"]
    };
    for request in world
        .received()
        .iter()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|line| line["method"] == "tools/call")
    {
        let outcome = outcome_of(&request["params"]["arguments"]["n"]);
        assert!(outcome == "succeeded" || outcome == "unknown_outcome", "{outcome}");
    }
    let count =
        |outcome: &str| calls.iter().filter(|call| call["outcome"] == outcome).count() as u64;
    assert!(count("succeeded") >= released && count("unknown_outcome") > 0);
}

#[cfg(unix)]
#[test]
fn nothing_runs_once_the_open_log_is_deleted_replaced_or_cut() {
    let harms: [fn(PathBuf); 4] = [
        |log| {
            std::fs::rename(&log, log.with_extension("moved")).unwrap();
            std::fs::write(log, "x".repeat(100_000)).unwrap();
        },
        |log| std::fs::remove_file(log).unwrap(),
        |log| {
            std::fs::copy(&log, log.with_extension("copy")).unwrap();
            std::fs::rename(log.with_extension("copy"), log).unwrap();
        },
        |log| std::fs::write(log, "").unwrap(),
    ];
    for harm in harms {
        let world = World::new();
        let mut gate = world.gate(&policy());
        let request = gate.begin_call("write_note", json!({}));
        let id = world.held();
        harm(only_log(&world));
        world.run(&["approvals", "approve", &id, "--as", "alice"]);
        for reply in [gate.reply(&request), gate.call("read_note", json!({}))] {
            assert_has(refusal(&reply), "AUDIT_FAILED");
        }
        assert!(!world.received().concat().contains("tools/call"));
    }
}
