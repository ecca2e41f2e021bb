//! `receipt verify --policy`, against receipts that anyone could have written.

use macp_runtime::pb::CommitmentPayload;
use prost::Message;
use serde_json::{Value, json};

use super::{keys_of, policy, sign, world};
use crate::support::*;

pub fn export(world: &World, id: &str) -> Value {
    world.run(&["receipt", "export", id]).json()
}

/// Against the gate's policy file, and with no runtime's key.
pub fn verify(world: &World, file: &Value) -> Ran {
    world.write("receipt.json", file.to_string());
    world.run(&[
        "receipt",
        "verify",
        "receipt.json",
        "--policy",
        "gate.json",
        "--require",
        "signed",
    ])
}

fn approved(world: &World, policy: &Value, terms: &[&str]) -> Value {
    let mut gate = world.gate(policy);
    let path = world.path("notes/a.txt");
    let request = gate.begin_call("write_note", json!({"text": "small", "path": path}));
    let id = world.held();
    for name in ["alice", "bob"] {
        sign(world, name, &[&["approve", &id], terms].concat());
    }
    gate.reply(&request);
    export(world, &id)
}

/// A receipt that agrees with itself after `change` to its reason, as a forger would make it.
fn rewritten(genuine: &Value, change: impl Fn(&mut Value)) -> Value {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut file = genuine.clone();
    let wire = BASE64_STANDARD.decode(file["receipt"]["commitment_wire_b64"].as_str().unwrap());
    let mut payload = CommitmentPayload::decode(wire.unwrap().as_slice()).unwrap();
    let mut reason: Value = serde_json::from_str(&payload.reason).unwrap();
    change(&mut reason);
    payload.reason = reason.to_string();
    let wire = payload.encode_to_vec();
    file["ballots"] = reason["ballots"].take();
    file["receipt"]["commitment"]["reason"] = payload.reason.into();
    file["receipt"]["commitment_hash"] = macp_mcp::commitment_hash(&wire).into();
    file["receipt"]["commitment_wire_b64"] = BASE64_STANDARD.encode(wire).into();
    file["receipt"]["attestations"] = json!([]);
    file
}

#[test]
fn signatures_prove_a_call_with_no_runtime_and_nothing_else_does() {
    let world = world();
    let under = world.write("notes/a.txt", "").parent().unwrap().display().to_string();
    let genuine = approved(
        &world,
        &policy(json!({"permit_ms": 600_000})),
        &["--for", "1m", "--under", &under],
    );
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    world.run(&["runtime", "stop"]).success();
    let shown = verify(&world, &genuine).success();
    for part in [
        "VERIFIED: its approvers signed",
        "[signed] alice approved, with a permit",
        "SSH key SHA256:",
        "by rules[0]",
    ] {
        assert_has(&shown, part);
    }
    let with_keys = |more: &[&str]| {
        world.run(&[&["receipt", "verify", "receipt.json", "--keys", "keys.json"], more].concat())
    };
    assert_has(&with_keys(&["--policy", "gate.json"]).success(), "[signed] bob");
    assert!(!with_keys(&[]).success().contains("(signed)"));
    assert_has(&with_keys(&["--require", "signed"]).failure(1), "--policy");
    verify(&world, &rewritten(&genuine, |_| {})).success();
    assert_has(&with_keys(&["--policy", "gate.json"]).failure(1), "unsigned");

    let (few, wide) = ("of them signed an approval", "its permit is wider");
    type Change = fn(&mut Value);
    let forgeries: [(Change, &str); 10] = [
        (|it| _ = it["ballots"][1].as_object_mut().unwrap().remove("signature"), few),
        (|it| it["ballots"][1] = it["ballots"][0].clone(), few),
        (|it| it["ballots"][1]["signature"] = it["ballots"][0]["signature"].clone(), few),
        (|it| it["ballots"][1]["reason"] = "I read every line".into(), few),
        (|it| it["ballots"][1]["permit"]["for_ms"] = 600_000.into(), few),
        (
            |it| *it = merged(it.clone(), json!({"threshold": 1, "ballots": [it["ballots"][0]]})),
            few,
        ),
        (|it| it["permit"]["for_ms"] = 600_000.into(), wide),
        (|it| it["permit"]["under"] = json!([]), wide),
        (|it| it["permit"]["under"][0]["arguments"] = json!(["text"]), wide),
        (|it| it["permit"]["expires_at_unix_ms"] = json!(4_000_000_000_000_i64), wide),
    ];
    for (change, why) in forgeries {
        assert_has(&verify(&world, &rewritten(&genuine, change)).failure(1), why);
    }
    let other = macp_mcp::context_id("notes", "write_note", "{}").unwrap();
    let mut other_call = rewritten(&genuine, |it| it["context_id"] = other.clone().into());
    other_call["call"]["arguments"] = json!({});
    let mut other_session = rewritten(&genuine, |_| {});
    other_session["receipt"]["session_id"] = uuid::Uuid::new_v4().to_string().into();
    for file in [other_call, other_session] {
        assert_has(
            &verify(&world, &file).failure(1),
            "NOT PROVEN: its signature is not for this vote",
        );
    }
    assert_has(
        &verify(&world, &merged(genuine, json!({"call": null}))).failure(1),
        "leaves out the call",
    );
}

#[test]
fn the_policy_says_who_and_how_many_must_have_signed() {
    let world = world();
    let genuine = approved(&world, &policy(json!({})), &[]);
    let against = |policy: Value| {
        world.write("gate.json", policy.to_string());
        verify(&world, &genuine)
    };
    let mut replaced = policy(json!({}));
    replaced["approvers"]["bob"] = keys_of("mallory");
    assert_has(&against(replaced).failure(1), "a key that the policy does not list");
    world.write("keys.json", world.run(&["receipt", "keys"]).success());
    let trusting =
        ["receipt", "verify", "receipt.json", "--keys", "keys.json", "--policy", "gate.json"];
    assert_has(&world.run(&trusting).failure(1), "NOT VERIFIED");
    let elsewhere = merged(policy(json!({})), json!({"servers": {"other": {}}}));
    assert_has(&against(elsewhere).failure(1), "no rule of this policy");
    let vetoed = rewritten(&genuine, |it| {
        it["ballots"]
            .as_array_mut()
            .unwrap()
            .push(json!({"voter": "carol", "vote": "reject", "reason": ""}))
    });
    against(policy(json!({"participants": ["alice", "bob", "carol"], "veto": true}))).success();
    assert_has(&verify(&world, &vetoed).failure(1), "a veto");
    let three = json!({"participants": ["alice", "bob", "carol"], "threshold": 3});
    assert_has(&against(policy(three.clone())).failure(1), "needs 3 of alice, bob, carol, and 2");
    assert_has(
        &against(policy(json!({"tool": "erase_notes"}))).failure(1),
        "no rule of this policy",
    );

    let stricter_when = |when: &str| {
        let mut both = policy(merged(three.clone(), json!({"when": when})));
        both["rules"].as_array_mut().unwrap().push(policy(json!({}))["rules"][0].take());
        against(both)
    };
    for when in [
        "args.text == 'small'",
        "args.text == 'small' || 'unknown' in seen",
        "inside(args.path, args.path)",
    ] {
        stricter_when(when).failure(1);
    }
    assert_has(&stricter_when("args.text == 'large'").success(), "by rules[1]");
    assert_has(&stricter_when("'unknown' in seen").success(), "by rules[1]");

    let mut unless_a_link_leads_out = policy(json!({}));
    let allow = json!({"tool": "*", "when": "inside(args.path, args.path)", "effect": "allow"});
    unless_a_link_leads_out["rules"].as_array_mut().unwrap().insert(0, allow);
    assert_has(&against(unless_a_link_leads_out).success(), "by rules[1]");
}
