//! What an earlier release stored still opens. The files in `tests/fixtures/formats` are never
//! regenerated: a new format version adds its own.

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

const ALICES_TOKEN: &str = "macp_afc678c24e5c37b65d6620be62235e2339d654122347eb1a0074f9e49904a538";
const AUDITORS_TOKEN: &str =
    "macp_7a43f97a99a0ba6ed44b7f7731d483590c55899af7030cf684b7454afd8080ea";
const APPROVED_SESSION: &str = "cda7bb00-0468-4f0d-a54d-29ce606d20c2";

fn world() -> World {
    fn copy(world: &World, folder: &Path, to: &str) {
        for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let name = format!("{to}/{}", entry.file_name().display());
            match entry.path().is_dir() {
                true => copy(world, &entry.path(), &name),
                false => drop(world.write(&name, std::fs::read(entry.path()).unwrap())),
            }
        }
    }
    let world = World::new();
    copy(&world, &project_file("tests/fixtures/formats"), ".");
    world
}

#[test]
fn policies_of_both_versions() {
    let world = world();
    for policy in ["policy-1.json", "policy-2.json"] {
        assert_has(
            &world.run(&["explain", "--policy", policy, "write_note"]).success(),
            "approve (1 of alice, bob",
        );
    }
}

#[test]
fn a_lock_file() {
    let world = world();
    let doctor =
        ["doctor", "--policy", "lock-1/gate.json", "--discover", "--upstream", BIN, "upstream"];
    let said = world.run(&[&doctor[..], &["--tools", "read_note,write_note,read_more"]].concat());
    assert_has(&said.stdout, "notes/read_more is new");
    assert_eq!(said.stdout.matches("init --update").count(), 1, "{said:?}");
}

#[test]
fn the_backup_of_a_hosts_file() {
    let world = world();
    let stored = |name: &str| std::fs::read(world.path(&format!("backup-1/{name}"))).unwrap();
    let file = world.write("host.json", stored("applied")).canonicalize().unwrap();
    let digest = hex::encode(Sha256::digest(file.as_os_str().as_encoded_bytes()));
    let folder = format!("home/backups/{}", &digest[48..]);
    for name in ["applied", "original"] {
        world.write(&format!("{folder}/{name}"), stored(name));
    }
    world.run(&["init", "--undo", "--host-config", "host.json"]).success();
    assert_eq!(std::fs::read(file).unwrap(), stored("original"));
    // Only an undo that has used the backup removes it.
    assert!(!world.path(&folder).exists());
}

#[test]
fn a_login() {
    let mut world = world();
    world.set("MACP_MCP_HOME", world.path("login-1").display());
    assert_has(
        &world.run(&["logout", "bank", "--policy", "login-1/gate.json"]).success(),
        "Its tokens are deleted here",
    );
}

#[test]
fn an_audit_log_and_a_receipt() {
    let world = world();
    assert_has(
        &world.run(&["receipt", "verify", "receipt-1.json", "--keys", "keys.json"]).success(),
        "alice approved: checked",
    );
    let report = world
        .run(&[
            "audit",
            "verify",
            "audit-1",
            "--receipts",
            "receipt-1.json",
            "--keys",
            "keys.json",
            "--json",
        ])
        .json();
    assert_eq!(report["logs"][0]["receipts"], 1);
    assert_snapshot(
        "audit_list_json",
        &world.run(&["audit", "list", "audit-1", "--json"]).success(),
    );
}

#[test]
fn a_runtimes_sessions_key_and_tokens() {
    let mut world = world();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--data", "runtime-1"]);
    world.connect(&runtime.address);
    world.set("MACP_AGENT_ID", "alice");
    world.set("MACP_AUTH_TOKEN", ALICES_TOKEN);
    assert_eq!(
        world.show(APPROVED_SESSION)["arguments"],
        json!({"text": "hello", "password": "example"})
    );
    assert_snapshot(
        "approvals_list_json",
        &world.run(&["approvals", "list", "--all", "--json"]).success(),
    );
    let stored = |file| std::fs::read_to_string(world.path(file)).unwrap();
    assert_eq!(world.run(&["receipt", "keys"]).success(), stored("keys.json"));
    assert_eq!(
        world.run(&["receipt", "export", APPROVED_SESSION]).success(),
        stored("receipt-1.json")
    );
}

#[test]
fn a_gateways_roles_retired_key_and_pruned_log_in_parts() {
    let mut world = world();
    let members = world.run(&["runtime", "token", "list", "--data", "gateway-1"]).success();
    assert!(
        ["bot", "agent", "carol", "1 passkey"].iter().all(|it| members.contains(it)),
        "{members}"
    );
    world.run(&["explain", "--policy", "gateway-1/gate.json", "read_note"]).success();
    let mut gateway = Host::start(&mut world.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--data",
        "gateway-1",
    ]));
    world.connect(gateway.next_line().split(' ').nth(2).unwrap());
    world.set("MACP_AGENT_ID", "audit");
    world.set("MACP_AUTH_TOKEN", AUDITORS_TOKEN);
    let stored = std::fs::read_to_string(world.path("export-1/keys.json")).unwrap();
    assert_eq!(
        world.run(&["receipt", "keys"]).json(),
        stored.parse::<serde_json::Value>().unwrap()
    );
    let said = world.run(&["audit", "verify", "gateway-1/audit", "--runtime"]).success();
    gateway.kill();
    assert!(said.contains("receipts checked: 1") && said.contains("were pruned"), "{said}");
}

#[test]
fn an_export_with_its_access_log() {
    let world = world();
    assert_has(&world.run(&["audit", "verify", "export-1"]).success(), "VERIFIED: the export");
    let calls = world.run(&["audit", "list", "export-1/logs", "--tool", "write*", "--json"]).json();
    assert_eq!(calls[0]["caller"], json!({"id": "bot", "owner": "alice"}));
}

#[test]
fn a_witnessed_receipt_and_a_veto() {
    let world = world();
    let verify =
        |file| world.run(&["receipt", "verify", file, "--keys", "witness-1/keys.json"]).success();
    assert_has(&verify("witness-1/receipt.json"), "[witnessed] alice approved");
    assert_has(&verify("witness-1/veto.json"), "[witnessed] alice rejected");
}

#[test]
fn signed_votes_in_a_receipt_and_a_log() {
    let world = world();
    let (receipt, keys) = ("vote-1/receipt.json", "vote-1/keys.json");
    let verified = world.run(&[
        "receipt",
        "verify",
        receipt,
        "--policy",
        "vote-1/gate.json",
        "--require",
        "signed",
    ]);
    assert_has(&verified.success(), "[signed] alice approved, with a permit for 1m 00s: Fine.");
    world.run(&["audit", "verify", "vote-1", "--receipts", receipt, "--keys", keys]).success();
    assert_has(&world.run(&["audit", "list", "vote-1"]).success(), "bob approved (signed)");
}

#[test]
fn a_permit_in_a_receipt_and_its_uses_in_a_log() {
    let world = world();
    let (receipt, keys) = ("permit-1/receipt.json", "permit-1/keys.json");
    let verified = world.run(&["receipt", "verify", receipt, "--keys", keys]).success();
    assert_has(&verified, "calls of notes/write_note with path inside /srv/notes");
    world.run(&["audit", "verify", "permit-1", "--receipts", receipt, "--keys", keys]).success();
    let calls = world.run(&["audit", "list", "permit-1", "--json"]).json();
    assert!(calls[1]["permit"].is_string());
    assert_eq!(calls[1]["permit"], calls[0]["granted_permit"]["id"]);
    assert_ne!(calls[1]["policy_digest"], calls[2]["policy_digest"]);
}

#[test]
fn a_sessions_log_with_lines_that_a_full_disk_has_torn() {
    let mut world = world();
    let path = format!("runtime-1/data/sessions/{APPROVED_SESSION}/log.jsonl");
    let log = std::fs::read_to_string(world.path(&path)).unwrap();
    let lines: Vec<_> = log.split_inclusive('\n').collect();
    let glued = format!("{}{}\0\0\0\n", &lines[2][..60], lines[2]);
    world.write(&path, [&lines[..2], &[&glued], &lines[2..]].concat().concat());
    let runtime = Served::start(&world, "127.0.0.1:0", &["--data", "runtime-1"]);
    world.connect(&runtime.address);
    world.set("MACP_AUTH_TOKEN", ALICES_TOKEN);
    assert_eq!(world.show(APPROVED_SESSION)["state"], "approved");
}
