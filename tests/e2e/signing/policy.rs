//! `approvers`, `groups` and `runtime`, and what `doctor` makes of them.

use serde_json::{Value, json};
use ssh_key::LineEnding;

use super::{key_of, keys_of, policy, sign, world};
use crate::support::*;

fn doctor(world: &World, policy: &Value, more: &[&str]) -> Value {
    world.write("gate.json", policy.to_string());
    let upstream = ["--upstream", BIN, "upstream"];
    let ran =
        world.run(&[&["doctor", "--policy", "gate.json", "--json"], more, &upstream].concat());
    serde_json::from_str(&ran.stdout).unwrap()
}

fn findings(report: &Value, code: &str) -> Vec<String> {
    let found = report["findings"].as_array().unwrap().iter().filter(|it| it["code"] == code);
    found.map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_group_stands_for_its_members_each_with_one_vote() {
    let world = world();
    let groups = json!({"groups": {"dba": ["alice", "bob"], "leads": ["bob", "carol"]}});
    let mut gate = world.gate(&merged(policy(json!({"participants": ["dba", "leads"]})), groups));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    let call = world.show(&id);
    assert_eq!(
        json!([call["approvers"], call["threshold"], call["must_sign"]]),
        json!([["alice", "bob", "carol"], 2, ["alice", "bob"]])
    );
    assert_has(
        &world.run(&["approvals", "approve", &id, "--as", "dba"]).failure(1),
        "not an approver",
    );
    sign(&world, "bob", &["approve", &id]);
    let said = world.run(&["approvals", "approve", &id, "--as", "carol", "--key", "mallory"]);
    assert_has(&said.success(), "The vote is not signed");
    assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());
}

#[test]
fn a_mistake_that_would_weaken_a_policy_does_not_load() {
    let world = World::new();
    let private = key_of("alice").to_openssh(LineEnding::LF).unwrap().to_string();
    let alices = keys_of("alice")["keys"][0].as_str().unwrap().to_owned();
    let with_key = |line: &str| json!({"approvers": {"alice": {"keys": [line]}}});
    for (changes, why) in [
        (
            json!({"approvers": {"alice": keys_of("bob"), "bob": keys_of("bob")}}),
            "approvers.bob.keys[0]: is also alice's",
        ),
        (json!({"approvers": {"Alice": keys_of("alice")}}), "only in letter case"),
        (json!({"approvers": {"alice ": keys_of("alice")}}), "stray space"),
        (json!({"approvers": {"alice": [[alices]]}}), "must be an object with \"keys\""),
        (json!({"approvers": {"alice": {}}}), "missing field `keys`"),
        (json!({"approvers": {"alice": {"keys": vec![&alices; 17]}}}), "more than 16"),
        (with_key(&private), "is a private key"),
        (with_key(&alices[..40]), "not a whole SSH public key"),
        (with_key(&format!("{alices}\n{alices}")), "more than one line"),
        (with_key("~/.ssh/id_ed25519.pub"), "neither the line of an SSH .pub file"),
        (with_key("passkey http://127.0.0.1:7466 AAAA AAAA"), "ORIGIN is"),
        (with_key("passkey http://localhost:7466 AAAA AAAA"), "KEY is not"),
        (json!({"groups": {"alice": ["bob"]}}), "also the name of \"alice\""),
        (json!({"approvers": {"alice": keys_of("alice"), "Alice": keys_of("bob")}}), "letter case"),
        (json!({"approvers": {"alice": private}}), "must be as in"),
        (json!({"approvers": {"alice": {"keys": private}}}), "must be as in"),
        (json!({"groups": {"dba": []}}), "at least one member"),
        (json!({"groups": {"all": ["dba"], "dba": ["bob"]}}), "groups.all[0]"),
        (json!({"approvers": {}, "groups": {"alice": ["mcp-agent"]}}), "the gate's own identity"),
        (json!({"runtime": "https://macp.example.com"}), "HOST:PORT"),
        (json!({"runtime": ""}), "HOST:PORT"),
    ] {
        let told =
            Ran::of(&mut world.gate_command(&merged(policy(json!({})), changes), &[])).failure(2);
        assert_has(&told, why);
        assert!(!told.contains(&private[40..70]), "{told}");
    }
    let report = doctor(&world, &merged(policy(json!({})), with_key(&private)), &[]);
    assert!(!report.to_string().contains(&private[40..70]), "{report}");
}

#[test]
fn a_gate_uses_no_runtime_but_its_policys() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    let on = |runtime: &str| merged(policy(json!({})), json!({"runtime": runtime}));
    let told = Ran::of(&mut world.gate_command(&on(&runtime.address), &[])).failure(2);
    assert_has(&told, &format!("MACP_RUNTIME_TARGET={}", runtime.address));
    assert_eq!(
        findings(&doctor(&world, &on(&runtime.address), &["--discover"]), "other_runtime").len(),
        1
    );
    assert!(!world.path("home/runtime").exists());
    world.gate(&on("embedded"));

    world.connect(&runtime.address);
    assert_has(&Ran::of(&mut world.gate_command(&on("embedded"), &[])).failure(2), "Unset");
    let mut gate = world.gate(&on(&runtime.address));
    gate.begin_call("write_note", json!({}));
    world.held();
    assert_eq!(world.run(&["audit", "list", "--json"]).json()[0]["runtime"], runtime.address);
    world.write("gate.json", on("embedded").to_string());
    assert_has(&world.run(&["reload", "--policy", "gate.json"]).failure(1), "keeps its old policy");
}

#[test]
fn doctor_rates_each_rule_and_asks_the_team_server_about_its_approvers() {
    let mut world = World::new();
    let rule =
        |tool, names: &[&str]| json!({"tool": tool, "effect": "approve", "participants": names});
    let rules = [
        rule("write_note", &["alice"]),
        rule("read_note", &["alice", "ci"]),
        rule("erase_notes", &["carol"]),
    ];
    let mixed = merged(policy(json!({})), json!({"rules": rules}));
    let strengths = |report: &Value| -> Value {
        report["approvals"].as_array().unwrap().iter().map(|it| it["strength"].clone()).collect()
    };
    let report = doctor(&world, &mixed, &[]);
    assert_eq!(strengths(&report), json!(["signed", "partly_signed", "name"]));
    assert_has(
        &findings(&report, "unsigned_rule").concat(),
        "rules[2] can be approved with no signature",
    );
    assert_has(&findings(&report, "idle_approver").concat(), "bob");
    assert!(findings(&report, "unnamed_runtime").is_empty());

    let [own, _, ci] = ["mcp-agent", "alice", "ci"]
        .map(|name| world.run(&["runtime", "token", "add", name]).success().trim().to_owned());
    let runtime = Served::start(&world, "127.0.0.1:0", &[]);
    world.connect(&runtime.address);
    world.set("MACP_AUTH_TOKEN", own);
    let mut as_ci = world.gate_command(&policy_v1(json!({})), &[]);
    let mut gate =
        Host::start(as_ci.env("MACP_AGENT_ID", "ci").env("MACP_AUTH_TOKEN", ci)).initialized();
    gate.begin_call("write_note", json!({}));
    gate.held_session();

    let report = doctor(&world, &mixed, &["--discover"]);
    assert_eq!(strengths(&report), json!(["signed", "partly_signed", "token"]));
    assert_has(&findings(&report, "unnamed_runtime").concat(), &runtime.address);
    for (code, name) in [("unknown_approver", "carol"), ("approver_is_gate", "ci")] {
        let [finding] = &*findings(&report, code) else { panic!("{report}") };
        assert_has(finding, &format!("approver {name}"));
    }
}

#[test]
fn init_keeps_to_a_policys_runtime_and_names_a_person() {
    let world = World::new();
    let entry =
        json!({"mcpServers": {"notes": {"command": BIN, "args": ["upstream"]}}}).to_string();
    let host_file = world.write("mcp.json", &entry);
    let init = |changes: Value| {
        let dba = merged(
            policy(json!({"participants": ["dba"]})),
            json!({"groups": {"dba": ["bob", "carol"]}}),
        );
        let policy = merged(dba, json!({"servers": {"other": {"command": BIN}}}));
        world.write("gate.json", merged(policy, changes).to_string());
        world.run(&["init", "--apply", "--host-config", "mcp.json", "--output", "gate.json"])
    };
    assert_has(&init(json!({"runtime": "macp.example.com:50051"})).failure(2), "its runtime is");
    assert_eq!(std::fs::read_to_string(host_file).unwrap(), entry);
    let ran = init(json!({"groups": {"dba": ["carol"]}}));
    assert_has(&ran.stderr, "can be approved with no signature");
    assert_has(&ran.success(), "inbox --as carol");
}
