//! `doctor`, `explain` and `init`.

use serde_json::{Value, json};

use crate::support::*;

/// The exit code and the report, which must fit its schema.
fn doctor(world: &World, policy: &Value, options: &[&str]) -> (i32, Value) {
    world.write("etc/gate.json", policy.to_string());
    let ran = world.run(&[&["doctor", "--json", "--policy", "etc/gate.json"], options].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let schema = std::fs::read(project_file("contract/doctor-report.schema.json")).unwrap();
    jsonschema::validate(&serde_json::from_slice(&schema).unwrap(), &report).unwrap();
    assert!(!report["unverified"].as_array().unwrap().is_empty());
    (ran.code, report)
}

fn findings(report: &Value) -> Vec<String> {
    let word = |value: &Value| value.as_str().unwrap().to_owned();
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| word(&finding["severity"]) + " " + &word(&finding["code"]))
        .collect()
}

#[test]
fn by_default_the_doctor_starts_nothing_and_finds_faults_in_the_set_up() {
    let world = World::new();
    world.write("work/.keep", "");
    let (code, report) =
        doctor(&world, &policy_v1(json!({})), &["--upstream", BIN, "upstream", "--dir", "work"]);
    assert_eq!((code, findings(&report)), (0, vec![]));
    assert!(!world.path("work/received.jsonl").exists() && !world.path("home").exists());

    let servers = json!({"a": {"command": "no-such-server", "env_passthrough": ["NOT_SET_ANYWHERE"]}, "b": {"command": BIN, "args": ["--root=."]}});
    let rules = json!([
        {"tool": "write_*", "effect": "allow"},
        {"tool": "write_file", "effect": "approve", "participants": ["alice"]},
        {"tool": "write_log", "effect": "allow"},
        {"tool": "x", "when": "has(args.a)", "effect": "allow"},
        {"server": "a", "tool": "x", "effect": "deny"},
        {"tool": "x", "effect": "deny"},
    ]);
    let (code, report) = doctor(
        &world,
        &json!({"version": 2, "default": "deny", "servers": servers, "rules": rules}),
        &[],
    );
    let expected = [
        "error cannot_start",
        "error cannot_start",
        "error shadowed_rule",
        "warning shadowed_rule",
        "error exposed_path",
        "error exposed_path",
    ];
    assert_eq!((code, findings(&report)), (1, expected.map(String::from).to_vec()));

    assert_eq!(findings(&doctor(&world, &json!({"version": 3}), &[]).1), ["error invalid_policy"]);
    world.run(&["doctor"]).failure(2);
}

#[test]
fn discovery_shows_what_governs_each_tool_and_calls_none() {
    let mut world = World::new();
    world.write("work/.keep", "");
    let upstream =
        ["--discover", "--upstream", BIN, "upstream", "--dir", "work", "--page-size", "1"];
    let (code, report) = doctor(&world, &policy_v1(json!({})), &upstream);
    assert_eq!(
        (code, &report["tools"][1]["rules"]),
        (0, &json!([{"rule": "rules[0]", "effect": "approve", "when": null}])),
        "{report}"
    );

    let (code, report) = doctor(
        &world,
        &policy_v1(json!({"tool": "wirte_note", "policy_version": "policy.absent"})),
        &upstream,
    );
    assert_eq!(
        (code, findings(&report)),
        (
            1,
            ["error unguarded_tool", "error idle_rule", "error unknown_runtime_policy"]
                .map(String::from)
                .to_vec()
        )
    );
    assert_has(
        report["findings"][1]["message"].as_str().unwrap(),
        r#"the nearest is "write_note""#,
    );
    assert!(world.received_in("work").iter().all(|line| !line.contains("tools/call")));

    let _runtime = StockRuntime::start(
        &mut world,
        StockOptions {
            tokens: Some(json!([{"token": "t", "sender": "other"}])),
            ..Default::default()
        },
    );
    world.set("MACP_AUTH_TOKEN", "t");
    let (_, report) =
        doctor(&world, &policy_v1(json!({})), &["--discover", "--upstream", BIN, "--version"]);
    assert_eq!(
        findings(&report),
        ["warning unnamed_runtime", "error discovery_failed", "error runtime_unusable"]
    );
    #[cfg(unix)]
    assert_has(
        &doctor(
            &world,
            &policy_v1(json!({})),
            &["--discover", "--timeout-ms", "200", "--upstream", "sleep", "600"],
        )
        .1
        .to_string(),
        "did not answer within",
    );
}

#[test]
fn a_gated_server_that_the_host_also_runs_directly_is_flagged() {
    let world = World::new();
    let gate = json!({"command": "macp-mcp", "args": ["gate", "--policy", "gate.json", "--upstream", "npx", "-y", "@x/files", "/srv"]});
    let mut servers = json!({"gated": gate, "other": {"command": "npx", "args": ["-y", "@x/clock"]}, "remote": {"url": "http://localhost"}});
    let ungated = vec!["warning not_gated"; 2];
    for expected in [ungated.clone(), [vec!["error registered_directly"], ungated].concat()] {
        world.write("host.json", json!({"mcpServers": servers}).to_string());
        assert_eq!(
            findings(&doctor(&world, &policy_v1(json!({})), &["--host-config", "host.json"]).1),
            expected
        );
        servers["files"] = json!({"command": "npx", "args": ["@x/files@2", "/srv/sub"]});
    }
}

#[test]
fn the_doctor_takes_variables_from_the_hosts_entry_for_this_very_policy() {
    let world = World::new();
    let mut policy = policy_v2(json!([]));
    policy["servers"]["notes"] = json!({"command": BIN, "env_passthrough": ["NOTES_KEY"]});
    world.write("other/gate.json", "{}");
    for (file, value, expected) in [
        ("etc/gate.json", "x", vec![]),
        ("etc/gate.json", "PASTE THE VALUE HERE", vec!["error cannot_start"]),
        ("other/gate.json", "x", vec!["error cannot_start", "warning not_registered"]),
    ] {
        let gate = json!({"command": BIN, "args": ["gate", "--policy", world.path(file)], "env": {"NOTES_KEY": value}});
        world.write("host.json", json!({"mcpServers": {"gate": gate}}).to_string());
        assert_eq!(findings(&doctor(&world, &policy, &["--host-config", "host.json"]).1), expected);
    }
}

#[test]
fn explain_shows_the_deciding_rule_and_why_earlier_ones_did_not() {
    let world = World::new();
    let policy = project_file("examples/payments.json");
    let explain = |args: &[&str]| {
        world.run(&[&["explain", "--policy", policy.to_str().unwrap()], args].concat())
    };
    let cases: [&[&str]; 5] = [
        &["refund", r#"{"amount": 20}"#],
        &["refund", r#"{"amount": 20}"#, "--seen", "public_untrusted"],
        &["refund"],
        &["web_fetch"],
        &["close_account"],
    ];
    assert_snapshot("explain", &cases.map(|args| explain(args).success()).join("\n"));
    assert_has(&explain(&["refund", "{"]).failure(2), "line 1 column 1");
}

#[test]
fn the_example_policies_decide_as_they_say() {
    let (world, web) = (World::new(), "public_untrusted");
    for (example, tool, arguments, seen, verdict) in [
        ("filesystem", "read_text_file", json!({}), "", "allow"),
        ("filesystem", "edit_file", json!({"path": "/srv/project/drafts/a"}), "", "allow"),
        (
            "filesystem",
            "write_file",
            json!({"path": "/srv/project/drafts/../a"}),
            "",
            "approve (1 of",
        ),
        ("filesystem", "move_file", json!({}), "", "approve (2 of"),
        ("filesystem", "delete_file", json!({}), "", "deny"),
        ("payments", "refund", json!({"amount": 1000.01}), "", "deny"),
        ("browse-then-send", "mail_send", json!({"to": ["a@example.com"]}), "", "allow"),
        ("browse-then-send", "mail_send", json!({"to": ["a@example.com"]}), web, "approve"),
        ("browse-then-send", "mail_send", json!({"to": ["a@example.org"]}), "", "approve"),
        (
            "browse-then-send",
            "mail_send",
            json!({"to": ["a@example.com", "a@example.org"]}),
            web,
            "deny",
        ),
    ] {
        let policy = project_file(&format!("examples/{example}.json"));
        let shown = world
            .run(&[
                "explain",
                "--policy",
                policy.to_str().unwrap(),
                tool,
                &arguments.to_string(),
                "--seen",
                seen,
            ])
            .success();
        assert_has(shown.lines().next().unwrap(), &format!(": {verdict}"));
    }
}

#[test]
fn the_doctor_shows_a_policy_error_in_its_line_and_finds_a_misspelt_label() {
    let world = World::new();
    world.write(
        "gate.json",
        std::fs::read_to_string(project_file("examples/payments.json"))
            .unwrap()
            .replace("\"veto\"", "\"vetoe\""),
    );
    assert_snapshot(
        "doctor_policy_error",
        &world.run(&["doctor", "--policy", "gate.json"]).failure(1),
    );

    let rules = json!([{"tool": "a", "effect": "allow", "result_label": "web"}, {"tool": "b", "when": "'wbe' in seen", "effect": "deny"}]);
    assert_eq!(findings(&doctor(&world, &policy_v2(rules), &[]).1), ["error idle_label"]);
}

#[test]
fn init_goes_from_a_hosts_file_to_an_approved_call_and_copies_no_secret() {
    let world = World::new();
    let servers = json!({
        "a": {"command": BIN, "args": ["upstream"], "env": {"API_KEY": "s3cret"}},
        "b": {"command": BIN, "args": ["upstream", "--tools", "write_note,read*"]},
        "db": {"command": BIN, "args": ["upstream", "--tools", "postgres://me:s3cret@db"]},
        "off": {"command": BIN, "disabled": true},
        "remote": {"url": failing_url()},
    });
    let host_file = json!({"mcpServers": servers}).to_string();
    world.write("claude.json", &host_file);
    let init = || world.run(&["init", "--host-config", "claude.json", "--approver", "alice"]);
    let Ran { code, stdout, stderr } = init();
    let policy = std::fs::read_to_string(world.path("gate.json")).unwrap();
    assert!(
        code == 0 && ![&stdout, &stderr, &policy].iter().any(|text| text.contains("s3cret")),
        "{stdout}{stderr}"
    );
    ["db", "off", "remote"]
        .iter()
        .for_each(|name| assert_has(&stderr, &format!("left out {name}")));
    assert_snapshot("init_policy", &policy.replace(&json!(BIN).to_string(), "BIN"));
    assert_has(&init().failure(2), "already exists");
    assert_eq!(std::fs::read_to_string(world.path("claude.json")).unwrap(), host_file);

    let printed: Value =
        serde_json::from_str(&stdout[stdout.find('{').unwrap()..=stdout.rfind('}').unwrap()])
            .unwrap();
    let entry = &printed["mcpServers"]["gate"];
    let args: Vec<_> =
        entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let env = entry["env"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| (name, value.as_str().unwrap()));
    let mut gate = Host::start(world.program(entry["command"].as_str().unwrap(), &args).envs(env))
        .initialized();
    assert!(gate.call("read_note", json!({}))["result"]["isError"].is_null());
    let request = gate.begin_call("b_write_note", json!({}));
    world.vote("alice", "approve", &world.held());
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["outcome"], "approve");
}

#[test]
fn init_leaves_a_command_with_a_secret_in_the_hosts_entry() {
    let world = World::new();
    let printed = world
        .run(&[
            "init",
            "--approver",
            "alice",
            "--upstream",
            BIN,
            "upstream",
            "--tools",
            "token=s3cret",
        ])
        .success();
    assert!(
        printed.contains("--upstream")
            && printed.contains("PASTE THE VALUE HERE")
            && !printed.contains("s3cret")
    );
    let policy: Value =
        serde_json::from_slice(&std::fs::read(world.path("gate.json")).unwrap()).unwrap();
    assert_eq!(policy["servers"], json!({"notebook": {}}));
}
