//! Signed receipts, and logs checked against them.

use serde_json::{Value, json};

use crate::audit::{approved_write, only_log, policy, sha256};
use crate::support::*;

fn verify(world: &World, file: &Value) -> Ran {
    world.write("receipt.json", file.to_string());
    world.run(&["receipt", "verify", "receipt.json", "--keys", "keys.json"])
}

/// `receipt verify --require level`, of the session's receipt.
fn require(world: &World, id: &str, level: &str) -> Ran {
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    world.write("receipt.json", world.run(&["receipt", "export", id]).success());
    world.run(&["receipt", "verify", "receipt.json", "--keys", "keys.json", "--require", level])
}

fn leaves(value: &Value, pointer: String) -> Vec<String> {
    match value {
        Value::Object(members) => members
            .iter()
            .flat_map(|(key, member)| leaves(member, format!("{pointer}/{key}")))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| leaves(item, format!("{pointer}/{index}")))
            .collect(),
        _ => vec![pointer],
    }
}

#[test]
fn a_receipt_shows_offline_who_approved_what_and_any_change_fails() {
    let world = World::new();
    let id =
        approved_write(&world, &mut world.gate(&policy()), json!({"text": "ship it", "copies": 2}));
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    world.run(&["runtime", "stop"]).success();
    let file = world.run(&["receipt", "export", &id[..8]]).json();
    assert_has(
        &world.run(&["receipt", "export", &id, "--as", "mallory"]).failure(1),
        "took no part",
    );
    world.run(&["runtime", "stop"]).success();

    let shown = verify(&world, &file).success();
    for part in [
        r#"text: "ship it""#,
        "[witnessed] alice approved: fine by me",
        "Attested by the runtime",
        "Attested by the gate",
    ] {
        assert_has(&shown, part);
    }
    assert_eq!(world.runtime_pid(), None);

    for pointer in leaves(&file, String::new()) {
        let mut changed = file.clone();
        let leaf = changed.pointer_mut(&pointer).unwrap();
        *leaf = match &*leaf {
            Value::String(text) => format!("x{text}").into(),
            Value::Bool(flag) => (!flag).into(),
            _ => 77.into(),
        };
        assert_eq!(verify(&world, &changed).code, 1, "{pointer}");
    }
    assert_has(
        &verify(&world, &merged(file.clone(), json!({"note": "added"}))).failure(1),
        "changed",
    );
    assert_has(
        &verify(&world, &merged(file.clone(), json!({"call": null}))).failure(1),
        "leaves out the call",
    );
    let unsigned = merged(file["receipt"].clone(), json!({"attestations": []}));
    assert_has(
        &verify(&world, &merged(file.clone(), json!({"receipt": unsigned}))).failure(1),
        "is unsigned",
    );
    world.write("keys.json", World::new().run(&["receipt", "keys"]).success());
    assert_has(&verify(&world, &file).failure(1), "unknown key");
}

#[test]
fn a_commitment_with_a_free_text_reason_is_said_to_bind_no_arguments() {
    let world = World::new();
    let mut lead = world.server("mcp-agent");
    let id = lead.tool("start_session", json!({"intent": "i", "participants": []}))["session_id"]
        .clone();
    assert_has(
        &world.run(&["receipt", "export", id.as_str().unwrap()]).failure(1),
        "has no receipt",
    );
    lead.tool("propose", json!({"session_id": id, "proposal_id": "call", "option": "o"}));
    lead.tool("commit", json!({"session_id": id, "action": "macp.gate.approve", "authority_scope": "tools/call:s/t", "reason": "voted"}));
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    let file = world.run(&["receipt", "export", id.as_str().unwrap()]).json();
    assert_has(&verify(&world, &file).success(), "does not bind the arguments");
    verify(&world, &merged(file, json!({"call": {"server": "s", "tool": "t", "arguments": {}}})))
        .failure(1);
}

#[test]
fn a_call_that_the_runtime_has_compacted_is_taken_from_the_audit_log() {
    let mut world = World::new();
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let id = approved_write(&world, &mut world.gate(&policy()), json!({"text": "kept"}));
    assert_eq!(
        world.run(&["receipt", "export", &id]).json()["call"]["arguments"],
        json!({"text": "kept"})
    );
}

/// What a forger would do: give each line the hashes that make the chain hold again.
fn rechain(log: &str) -> String {
    let mut previous = String::new();
    let reseal = |line: &str| {
        let body = line.rsplit_once(r#","hash":"#).unwrap().0;
        let (start, rest) = body.split_once(r#""prev":""#).unwrap();
        let body = format!(r#"{start}"prev":"{previous}"{}"#, rest.split_once('"').unwrap().1);
        previous = sha256(&body);
        format!("{body},\"hash\":\"{previous}\"}}\n")
    };
    log.lines().map(reseal).collect()
}

#[test]
fn receipts_expose_a_rewritten_truncated_or_deleted_log() {
    let world = World::new();
    let mut gate = world.gate(&policy());
    gate.call("read_note", json!({"what": "incriminating"}));
    let id = approved_write(&world, &mut gate, json!({}));
    drop(gate);
    world.write("proof/receipt.json", world.run(&["receipt", "export", &id]).success());
    world.write("proof/keys.json", world.run(&["receipt", "keys"]).success());
    let sources: [&[&str]; 2] =
        [&["--receipts", "proof", "--keys", "proof/keys.json"], &["--runtime"]];
    let verify = |source: &[&str]| world.run(&[&["audit", "verify"], source].concat());
    for source in sources {
        let log = &verify(&[source, &["--json"]].concat()).json()["logs"][0];
        // The hold is recorded while the vote goes on, so the receipt may or may not pin it.
        assert!(
            log["receipts"] == 1 && (log["unanchored"] == 4 || log["unanchored"] == 5),
            "{log}"
        );
    }

    let (log, text) = (only_log(&world), std::fs::read_to_string(only_log(&world)).unwrap());
    for (forged, finding) in [
        (rechain(&text.replace("incriminating", "harmless")), "the chain was rewritten"),
        (rechain(&text.replace("alice", "bob")), "it differs from the receipt"),
        (text.split_inclusive('\n').take(3).collect(), "it was truncated"),
    ] {
        std::fs::write(&log, forged).unwrap();
        assert_has(&verify(&[]).success(), "No receipt was checked");
        sources.iter().for_each(|source| assert_has(&verify(source).failure(1), finding));
    }
    let mut as_approver = world.command(&["audit", "verify", "--runtime"]);
    assert_has(&Ran::of(as_approver.env("MACP_AGENT_ID", "alice")).failure(1), "it was truncated");

    // No receipt can pin what follows its own Commitment.
    for (last_kept, is_noted) in [("held", true), ("forward", true), ("end", false)] {
        let record = text.find(&format!(r#""type":"{last_kept}""#)).unwrap();
        std::fs::write(&log, &text[..=record + text[record..].find('\n').unwrap()]).unwrap();
        assert_eq!(verify(sources[0]).success().contains("the call may have run"), is_noted);
    }

    // A second call under the number of the first, after all that the receipt pins.
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let last = lines.len() - 1;
    lines[last] = lines[1].replace(r#""seq":1,"#, &format!(r#""seq":{last},"#));
    std::fs::write(&log, rechain(&lines.join("\n"))).unwrap();
    assert_has(&verify(&[]).failure(1), "the number of call 1 again");

    std::fs::write(&log, "").unwrap();
    assert_has(&verify(&[log.to_str().unwrap(), "--runtime"]).failure(1), "it was truncated");
    std::fs::remove_file(log).unwrap();
    sources.iter().for_each(|source| assert_has(&verify(source).failure(1), "is missing"));
}

/// Commits a session with a hand-written reason that says alice approved.
fn forge(world: &World) -> (String, Value) {
    let mut forger = world.server("mcp-agent");
    let id = forger.tool("start_session", json!({"intent": "i", "participants": []}))["session_id"]
        .take();
    forger.tool("propose", json!({"session_id": id, "proposal_id": "call", "option": "o"}));
    let reason = json!({
        "format": "macp-gate-reason/1", "context_id": macp_mcp::context_id("s", "t", "{}").unwrap(),
        "threshold": 1, "approvers": ["alice"], "ballots": [{"voter": "alice", "vote": "approve", "reason": ""}],
    });
    let commit = json!({"session_id": id, "action": "macp.gate.approve", "authority_scope": "tools/call:s/t", "reason": reason.to_string()});
    (id.as_str().unwrap().to_owned(), forger.call("commit", commit))
}

#[test]
fn a_hand_written_reason_is_refused_by_our_runtime_and_only_claimed_on_another() {
    let mut world = World::new();
    let (id, reply) = forge(&world);
    assert_has(refusal(&reply), "POLICY_DENIED");
    assert_has(&world.run(&["receipt", "export", &id]).failure(1), "has no receipt");
    let honest = approved_write(&world, &mut world.gate(&policy()), json!({}));
    require(&world, &honest, "witnessed").success();
    assert_has(&require(&world, &honest, "signed").failure(1), "NOT VERIFIED");
    world.run(&["runtime", "stop"]).success();

    // As if an earlier release had stored it.
    let stock =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..Default::default() });
    let (id, reply) = forge(&world);
    text(&reply);
    drop(stock);
    let other = World::new();
    other.run(&["receipt", "keys"]).success();
    other.run(&["runtime", "stop"]).success();
    let log = std::fs::read(world.path(&format!("stock/sessions/{id}/log.jsonl"))).unwrap();
    other.write(&format!("home/runtime/data/sessions/{id}/log.jsonl"), log);
    other.write("keys.json", other.run(&["receipt", "keys"]).success());
    let call = json!({"call": {"server": "s", "tool": "t", "arguments": {}}});
    let shown =
        verify(&other, &merged(other.run(&["receipt", "export", &id]).json(), call)).success();
    assert!(shown.starts_with("VOTES NOT PROVEN") && shown.contains("[claimed] alice"), "{shown}");
    let requiring = |level| {
        other.run(&["receipt", "verify", "receipt.json", "--keys", "keys.json", "--require", level])
    };
    requiring("claimed").success();
    assert_has(&requiring("witnessed").failure(1), "NOT VERIFIED");
}

#[test]
fn a_veto_leaves_evidence_that_verifies_and_is_no_approval() {
    let world = World::new();
    let mut gate = world.gate(&policy());
    let request = gate.begin_call("write_note", json!({"text": "risky"}));
    let id = world.held();
    world.run(&["approvals", "reject", &id, "--as", "bob", "--reason", "no"]).success();
    refusal(&gate.reply(&request));
    world.await_state(&id, "denied");
    assert_has(&require(&world, &id, "claimed").failure(1), "NOT VERIFIED");
    let file = world.run(&["receipt", "export", &id]).json();
    let shown = verify(&world, &file).success();
    for part in ["vetoed", "[witnessed] bob rejected: no", "risky"] {
        assert_has(&shown, part);
    }
    let changed = serde_json::from_str(&file.to_string().replace("bob", "eve")).unwrap();
    verify(&world, &changed).failure(1);
    world.run(&["audit", "verify", "--runtime"]).success();
}

#[test]
fn a_log_that_a_restored_runtime_does_not_know_is_unconfirmed_and_not_forged() {
    let world = World::new();
    let id = approved_write(&world, &mut world.gate(&policy()), json!({}));
    world.run(&["runtime", "stop"]).success();
    std::fs::remove_dir_all(world.path(&format!("home/runtime/data/sessions/{id}"))).unwrap();
    let said = world.run(&["audit", "verify", "--runtime"]).failure(1);
    assert!(
        said.contains("UNCONFIRMED") && said.contains("backup") && !said.contains("forged"),
        "{said}"
    );
}

#[test]
fn a_check_against_the_runtime_says_when_it_cannot_see_old_sessions() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    world.connect(&runtime.address);
    approved_write(&world, &mut world.gate(&policy()), json!({}));
    assert_has(&world.run(&["audit", "verify", "--runtime"]).success(), "NOT CHECKED");
}
