//! A gateway's logs over time: parts, following, exports, pruning, and a new signing key.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::gateway::*;
use crate::support::*;

const LOGS: &str = "home/server/audit";
const SMALL_PARTS: &[&str] = &["--log-part-bytes", "4096"];

fn files(gateway: &Gateway, folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        fs::read_dir(gateway.world.path(folder)).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    files
}

fn fill_parts(agent: &Agent) {
    (0..4).for_each(|_| drop(agent.call("read_more", json!({"padding": "x".repeat(1900)}))));
}

/// A call whose records lie in several parts. Gives its session.
fn approve_one(gateway: &Gateway, flags: &[&str]) -> String {
    let bot = gateway.session("bot");
    let held = bot.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    fill_parts(&bot);
    gateway.run_as("alice", &[&["approvals", "approve", &id], flags].concat()).success();
    assert_has(text(&held.reply()), "write_note");
    fill_parts(&bot);
    id
}

/// A time after all that has happened, and before all that will.
fn now() -> String {
    let pause = || std::thread::sleep(std::time::Duration::from_millis(5));
    pause();
    let now = jiff::Timestamp::now().to_string();
    pause();
    now
}

#[test]
fn a_log_goes_on_in_parts_and_none_can_be_taken_out() {
    let gateway = Gateway::start(&team_policy(json!({})), SMALL_PARTS);
    let mut follower = Host::start(
        &mut gateway
            .world
            .command(&["audit", "list", LOGS, "--follow", "--json", "--tool", "write*"]),
    );
    let id = approve_one(&gateway, &[]);
    let followed: Value = serde_json::from_str(&follower.next_line()).unwrap();
    follower.kill();
    assert_eq!((&followed["outcome"], &followed), (&json!("succeeded"), &gateway.logged()[0]));
    let shown = Ran::of(
        gateway
            .command_as("alice", &["approvals", "show", &id, "--json"])
            .env("MACP_MCP_HOME", gateway.world.path("home")),
    );
    assert_eq!(shown.json()["run"], "succeeded");

    let verify = || gateway.run_as("audit", &["audit", "verify", LOGS, "--runtime"]);
    assert_has(&verify().success(), "receipts checked: 1");
    let parts = files(&gateway, LOGS);
    assert!(parts.len() > 3);
    for (part, fault) in [(&parts[0], "is missing"), (&parts[1], "is missing")] {
        let bytes = fs::read(part).unwrap();
        fs::remove_file(part).unwrap();
        assert_has(&verify().failure(1), fault);
        fs::write(part, bytes).unwrap();
    }
    let whole = fs::read_to_string(&parts[1]).unwrap();
    fs::write(&parts[1], &whole[..=whole.trim_end().rfind('\n').unwrap()]).unwrap();
    assert_has(&verify().failure(1), "000003.jsonl: line 1");
}

#[test]
fn an_auditor_exports_a_period_and_any_change_to_it_shows() {
    let gateway = Gateway::start(&team_policy(json!({})), SMALL_PARTS);
    let earlier = approve_one(&gateway, &[]);
    // Whole parts are exported, so the calls on either side must lie a part away.
    let leave_part = || fill_parts(&gateway.session("bot"));
    leave_part();
    let since = now();
    let wanted = approve_one(&gateway, &[]);
    let until = now();
    leave_part();
    approve_one(&gateway, &[]);
    gateway.world.run(&["runtime", "rotate-key"]).success();
    let export = ["audit", "export", "--since", &since, "--until", &until, "--out", "out"];
    assert_has(&gateway.run_as("alice", &export).failure(1), "needs the token of an auditor");
    assert_has(&gateway.run_as("audit", &export).success(), "Exported 1 receipt");
    assert_has(&gateway.run_as("audit", &export).failure(1), "is not empty");
    gateway.world.write("trusted.json", gateway.run_as("audit", &["receipt", "keys"]).success());
    let verify = || gateway.world.run(&["audit", "verify", "out", "--keys", "trusted.json"]);
    assert_has(&verify().success(), "VERIFIED: the export");
    let listed = gateway.world.run(&["audit", "list", "out/logs", "--json"]).success();
    assert!(listed.contains(&wanted) && !listed.contains(&earlier));

    let (manifest, logs) = (gateway.world.path("out/export.json"), files(&gateway, "out/logs"));
    let without_last_line =
        |text: &str| Some(text[..=text.trim_end().rfind('\n').unwrap()].to_owned());
    type Change<'a> = &'a dyn Fn(&str) -> Option<String>;
    let changes: [(&PathBuf, Change, &str); 5] = [
        (logs.last().unwrap(), &without_last_line, "not as it was exported"),
        (&logs[0], &|_| None, logs[0].file_name().unwrap().to_str().unwrap()),
        (&files(&gateway, "out/access")[0], &without_last_line, "not as it was exported"),
        (&files(&gateway, "out/receipts")[0], &|_| None, "no sound receipt"),
        (&manifest, &|text| Some(text.replace(&wanted, &earlier)), "changed after it was signed"),
    ];
    for (path, change, fault) in changes {
        let original = fs::read_to_string(path).unwrap();
        change(&original)
            .map_or_else(|| fs::remove_file(path), |text| fs::write(path, text))
            .unwrap();
        assert_has(&verify().failure(1), fault);
        fs::write(path, original).unwrap();
    }
    for path in ["logs/..%2Ftokens.json", "..%2F/tokens.json", "logs/pruned.json"] {
        let asked = gateway
            .http
            .get(gateway.url(&format!("/records/{path}")))
            .bearer_auth(&gateway.tokens["audit"]);
        assert_eq!(asked.send().unwrap().status(), 404);
    }
}

#[test]
fn an_export_cannot_lose_a_veto_or_its_signature() {
    let rule = json!({"participants": ["alice", "bob"], "threshold": 1, "veto": true});
    let gateway = Gateway::start(&team_policy(rule), &[]);
    let held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    gateway.vote("alice", "reject", &id);
    held.reply();
    gateway.run_as("audit", &["audit", "export", "--out", "out"]).success();
    let verify = |flags: &[&str]| {
        gateway.world.run(&[&["audit", "verify", "out", "--keys", "out/keys.json"], flags].concat())
    };
    let path = gateway.world.path("out/export.json");
    let signed = fs::read_to_string(&path).unwrap();
    let mut list: Value = signed.parse().unwrap();
    list.as_object_mut().unwrap().remove("attestations").unwrap();
    fs::write(&path, list.to_string()).unwrap();
    assert_has(&verify(&[]).failure(1), "no gateway has signed it");
    verify(&["--partial"]).success();

    fs::write(&path, signed).unwrap();
    verify(&[]).success();
    fs::remove_file(gateway.world.path(&format!("out/receipts/{id}.json"))).unwrap();
    gateway.world.write("out/access/2020-01-01.jsonl", "");
    let said = verify(&[]).failure(1);
    assert!(said.contains("no sound receipt") && said.contains("no part of the export"), "{said}");
}

#[test]
fn what_a_prune_leaves_verifies_while_the_gateway_runs_and_after() {
    let mut gateway = Gateway::start(&team_policy(json!({"permit_ms": 600_000})), SMALL_PARTS);
    let old = approve_one(&gateway, &[]);
    gateway.kill_and_start_again(SMALL_PARTS);
    let permit = approve_one(&gateway, &["--for", "5m"]);
    let before = now();
    let bot = gateway.session("bot");
    assert!(bot.call("write_note", json!({}))["result"]["_meta"][PERMIT].is_object());
    gateway.world.write("home/server/access/2020-01-01.jsonl", "");

    let count = files(&gateway, LOGS).len();
    assert_has(
        &gateway.world.run(&["prune", "--before", &before, "--dry-run"]).success(),
        "Would remove",
    );
    assert_eq!(files(&gateway, LOGS).len(), count);
    assert_has(
        &gateway.world.run(&["prune", "--before", &before]).success(),
        "2 sessions and 1 day",
    );
    assert!(files(&gateway, LOGS).len() < count - 2);
    assert_has(
        &gateway.run_as("audit", &["receipt", "export", &old]).failure(1),
        "SESSION_NOT_FOUND",
    );
    assert!(
        [old, permit]
            .iter()
            .all(|id| !gateway.world.path(&format!("home/server/data/sessions/{id}")).exists())
    );
    fill_parts(&bot);
    for out in ["running", "restarted"] {
        let said = gateway.run_as("audit", &["audit", "verify", LOGS, "--runtime"]).success();
        assert_has(&said, "were pruned");
        gateway.run_as("audit", &["audit", "export", "--out", out]).success();
        gateway.world.run(&["audit", "verify", out]).success();
        gateway.kill_and_start_again(SMALL_PARTS);
        approve_one(&gateway, &[]);
    }
    fs::remove_file(gateway.world.path(LOGS).join("pruned.json")).unwrap();
    assert_has(&gateway.world.run(&["audit", "verify", LOGS]).failure(1), "is missing");
    assert_has(
        &gateway.world.run(&["prune", "--before", "2999-01-01"]).failure(2),
        "in the future",
    );
}

#[test]
fn a_new_signing_key_takes_over_at_once_and_old_receipts_still_verify() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    let export = |gateway: &Gateway, name: &str| {
        let id = approve_one(gateway, &[]);
        gateway.world.write(
            &format!("{name}.json"),
            gateway.run_as("alice", &["receipt", "export", &id]).success(),
        );
        gateway.world.write(
            &format!("{name}-keys.json"),
            gateway.run_as("alice", &["receipt", "keys"]).success(),
        );
    };
    export(&gateway, "first");
    gateway.world.run(&["runtime", "rotate-key"]).success();
    export(&gateway, "second");
    gateway.world.run(&["runtime", "rotate-key"]).success();
    gateway.kill_and_start_again(&[]);
    export(&gateway, "third");
    let verify = |receipt: &str, keys: &str| {
        gateway.world.run(&[
            "receipt",
            "verify",
            &format!("{receipt}.json"),
            "--keys",
            &format!("{keys}-keys.json"),
            "--require",
            "witnessed",
        ])
    };
    let issuers = ["first", "second", "third"].map(|it| {
        verify(it, "third").success().lines().find(|it| it.contains("Issuer")).unwrap().to_owned()
    });
    assert!(issuers.iter().all(|it| *it == issuers[0]));
    assert_has(&verify("second", "first").failure(1), "unknown key");
    assert!(
        !fs::read_to_string(gateway.world.path("home/server/retired-keys.json"))
            .unwrap()
            .contains(r#""d""#)
    );
}

#[test]
fn a_laptops_logs_and_receipts_export_too() {
    let world = World::new();
    let mut gate = world
        .gate(&policy_v2(json!([{"tool": "*", "effect": "approve", "participants": ["alice"]}])));
    let request = gate.begin_call("write_note", json!({}));
    world.vote("alice", "approve", &world.held());
    gate.reply(&request);
    assert_has(
        &world.run(&["audit", "export", "--since", "1h", "--out", "out"]).success(),
        "1 receipt and 1 log file",
    );
    assert_has(&world.run(&["audit", "verify", "out"]).success(), "no gateway has signed it");
}
