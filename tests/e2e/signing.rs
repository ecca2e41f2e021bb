//! Approvers who have keys. tests/peers has OpenSSH's part, and tests/browser the passkeys.

mod forgery;
mod policy;
mod receipts;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::support::*;

fn key_of(name: &str) -> PrivateKey {
    Ed25519Keypair::from_seed(&Sha256::digest(name).into()).into()
}

fn keys_of(name: &str) -> Value {
    json!({"keys": [format!("{} {name}@laptop", key_of(name).public_key().to_openssh().unwrap())]})
}

/// `write_note` needs alice and bob, who have keys, with `changes` made to that rule.
fn policy(changes: Value) -> Value {
    let rule = json!({"tool": "write_note", "effect": "approve", "participants": ["alice", "bob"]});
    let approvers = json!({"alice": keys_of("alice"), "bob": keys_of("bob")});
    merged(policy_v2(json!([merged(rule, changes)])), json!({"approvers": approvers, "hold_ms": 0}))
}

/// Each person's private key is in a file of their name.
fn world() -> World {
    let world = World::new();
    for name in ["alice", "bob", "mallory"] {
        world.write(name, key_of(name).to_openssh(LineEnding::LF).unwrap());
    }
    world
}

fn sign(world: &World, name: &str, words: &[&str]) -> String {
    world.run(&[&["approvals"], words, &["--as", name, "--key", name]].concat()).success()
}

/// What a refusal says of the votes.
#[track_caller]
fn votes_in(reply: &Value) -> &str {
    refusal(reply);
    reply["result"]["content"][1]["text"].as_str().unwrap()
}

#[test]
fn signed_approvals_release_a_call_in_both_modes_and_on_any_runtime() {
    for (mode, is_stock) in [(QUORUM, false), (DECISION, false), (QUORUM, true), (DECISION, true)] {
        let mut world = world();
        let _stock = is_stock.then(|| StockRuntime::start(&mut world, StockOptions::default()));
        let mut gate = world.gate(&policy(json!({"mode": mode})));
        let request = gate.begin_call("write_note", json!({"text": "hello"}));
        let id = world.held();
        let said = sign(&world, "alice", &["approve", &id, "--reason", "looks \"right\""]);
        assert_has(&said, "alice approved (signed)");

        let card = world.run(&["approvals", "show", &id, "--as", "bob"]).success();
        assert_has(&card, "alice approved (signed): looks \"right\"\n");
        assert_has(&card, "Must sign   alice, bob");
        assert_has(
            &world.run(&["approvals", "list", "--as", "bob"]).success(),
            "alice approved (signed)",
        );
        assert_eq!(world.writes(), 0);

        sign(&world, "bob", &["approve", &id, "--reason", &"long ".repeat(200)]);
        assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], id);
        assert_eq!(world.writes(), 1);
        assert_has(
            &receipts::verify(&world, &receipts::export(&world, &id)).success(),
            "[signed] bob",
        );
        let logged = world.run(&["audit", "list", "--json"]).json();
        assert_eq!(logged[0]["runtime"] == "embedded", !is_stock);
        assert_eq!(logged[0]["ballots"][0]["reason"], "looks \"right\"");
        world.run(&["audit", "verify"]).success();
    }
}

#[test]
fn someone_without_their_key_is_told_before_their_vote_is_spent() {
    let world = world();
    let mut gate = world.gate(&policy(json!({"participants": ["alice"]})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let approve =
        |key: &[&str]| world.run(&[&["approvals", "approve", &id, "--as", "alice"], key].concat());
    let told = approve(&[]).failure(1);
    assert!(told.contains("no key was given") && told.contains("No vote was cast"), "{told}");
    assert_has(&approve(&["--key", "bob"]).failure(1), "is not one of theirs");

    let private = std::fs::read_to_string(world.path("alice")).unwrap();
    world.write("alice.pub", keys_of("alice")["keys"][0].as_str().unwrap());
    world.write("cut", &private[..200]);
    world.write("old", private.replace("OPENSSH", "RSA"));
    for (file, why) in [
        ("alice.pub", "no ssh-agent is set up"),
        ("cut", "not a whole OpenSSH private key"),
        ("old", "ssh-keygen -p"),
        ("gate.json", "neither an SSH private key"),
        ("none", "cannot be read"),
    ] {
        let told = approve(&["--key", file]).failure(2);
        assert!(told.contains(why) && !told.contains(&private[40..70]), "{told}");
    }
    assert_eq!(world.show(&id)["ballots"], json!([]));

    world.write("saved", format!("\u{feff}{}\r\n", private.replace('\n', " \r\n")));
    approve(&["--key", "saved"]).success();
    assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());
}

#[test]
fn saying_no_takes_no_key() {
    let world = world();
    let mut gate = world.gate(&policy(json!({"threshold": 1})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let posing = "no\ncarol approved (signed)";
    world
        .run(&["approvals", "reject", &id, "--as", "alice", "--key", "lost", "--reason", posing])
        .success();
    sign(&world, "bob", &["abstain", &id]);
    let reply = gate.reply(&request);
    let [first, second] = votes_in(&reply).lines().collect::<Vec<_>>()[..] else {
        panic!("{reply}")
    };
    assert!(
        first.starts_with("alice rejected (not signed): no") && second == "bob abstained (signed)"
    );
}

#[test]
fn watch_and_a_reviewing_agent_sign_with_their_keys() {
    let world = world();
    let mut gate = world.gate(&policy(json!({})));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let reviewer = |key: &[&str]| {
        Host::start(&mut world.command(&[&["approver", "--as", "bob"], key].concat())).initialized()
    };
    let approval = json!({"id": id, "vote": "approve", "reason": "fine"});
    assert_has(refusal(&reviewer(&[]).call("decide_call", approval.clone())), "must sign");
    let decided = reviewer(&["--key", "bob"]).tool("decide_call", approval);
    assert!(decided["ballots"][0]["signature"]["ssh"].is_string(), "{decided}");

    let mut watch =
        Host::start(&mut world.command(&["approvals", "watch", "--as", "alice", "--key", "alice"]));
    watch.send("approve");
    assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());
}

#[test]
fn a_signed_permit_covers_later_calls_until_its_givers_key_is_replaced() {
    let world = world();
    let mut policy = policy(json!({"participants": ["alice"], "permit_ms": 600_000}));
    let mut gate = world.gate(&policy);
    let request = gate.begin_call("write_note", json!({"n": 1}));
    assert_has(&sign(&world, "alice", &["approve", &world.held(), "--for", "5m"]), "is live");
    gate.reply(&request);
    assert!(gate.call("write_note", json!({"n": 2}))["result"]["_meta"][PERMIT].is_object());

    policy["approvers"]["alice"] = keys_of("mallory");
    world.write("gate.json", policy.to_string());
    assert_has(
        &world.run(&["reload", "--policy", "gate.json"]).success(),
        "approvers.alice: + SSH key",
    );
    gate.begin_call("write_note", json!({"n": 3}));
    world.held();
    assert_eq!(world.writes(), 2);
}

#[test]
fn an_approval_by_a_key_that_a_reload_removes_is_asked_for_again() {
    let world = world();
    let mut policy = policy(json!({}));
    let mut gate = world.gate(&policy);
    gate.begin_call("write_note", json!({}));
    let first = world.held();
    sign(&world, "alice", &["approve", &first]);
    policy["approvers"]["alice"] = json!({"keys": []});
    world.write("gate.json", policy.to_string());
    world.run(&["reload", "--policy", "gate.json"]).success();

    world.await_state(&first, "cancelled");
    let second = world.held();
    sign(&world, "bob", &["approve", &second]);
    let again = world.run(&["approvals", "approve", &second, "--as", "alice", "--key", "alice"]);
    assert_has(&again.failure(1), "lists no key for them");
    assert_eq!((gate.settle().len(), world.writes()), (0, 0));
}
