use super::*;

/// Each as its code and its message.
fn findings(world: &World, file: &str, options: &[&str]) -> Vec<String> {
    let ran = world.run(&[&["doctor", "--json", "--host-config", file], options].concat());
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    let line = |it: &Value| {
        format!("{} {}", it["code"].as_str().unwrap(), it["message"].as_str().unwrap())
    };
    report["findings"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_start_with(findings: &[String], starts: &[&str]) {
    let fits = |(finding, start): (&String, &&str)| finding.starts_with(start);
    assert!(
        findings.len() == starts.len() && findings.iter().zip(starts).all(fits),
        "{findings:#?}"
    );
}

#[test]
fn every_entry_that_is_not_gated_is_listed_in_every_format() {
    let (notes, remote) =
        (r#"not_gated the host's entry "notes""#, r#"not_gated the host's entry "remote""#);
    for (name, place) in HOSTS {
        let world = desk();
        world.write(place, fixture(name));
        let before = findings(&world, place, &[]);
        assert_start_with(&before[before.len() - 2..], &[notes, remote]);
        world.run(&["init", "--host-config", place, "--apply"]).success();
        assert_start_with(&findings(&world, place, &[]), &[]);
        world.run(&["init", "--host-config", place, "--undo", "--server", "remote"]).success();
        assert_start_with(&findings(&world, place, &["--server", "notes"]), &[remote]);
        let doctor = ["doctor", "--host-config", place, "--server", "notes"];
        assert!(!world.run(&doctor).success().contains("Sound"));
    }
}

#[test]
fn one_server_is_known_under_any_spelling_and_two_are_not_confused() {
    let world = desk();
    let uv = |script: &str| json!({"command": "uv", "args": ["run", "--env-file", ".env", script]});
    let script = world.write("a.py", "");
    let gate = json!({"command": BIN, "args": ["gate", "--policy", "gate.json", "--upstream", "uv", "run", "--env-file", ".env", script]});
    world.write("gate.json", policy_v1(json!({})).to_string());
    let servers =
        json!({"gated": gate, "other": uv("b.py"), "same": uv("${workspaceFolder}/a.py")});
    world.write(".vscode/mcp.json", json!({"servers": servers}).to_string());
    assert_start_with(
        &findings(&world, ".vscode/mcp.json", &[]),
        &[
            r#"not_gated the host's entry "other""#,
            r#"registered_directly the host's entry "same""#,
        ],
    );
}

#[test]
fn seen_across_gates_a_short_timeout_and_a_changed_tool_are_warned_of() {
    for (action, expected) in [
        (
            &["--apply"][..],
            &[
                "split_seen rules[1] reads `seen` for pay, which never has the labels from web",
                "short_timeout",
                "changed_tool web/read_page is new",
            ][..],
        ),
        (&["--apply", "--merge"], &["short_timeout", "changed_tool"]),
    ] {
        let world = desk();
        host_has(
            &world,
            json!({"web": merged(notebook("read_page"), json!({"excludeTools": []})), "pay": notebook("refund")}),
        );
        init(&world, action).success();
        assert_start_with(&findings(&world, "host.json", &["--discover"]), &[]);

        let (mut policy, mut lock) =
            (read_json(&world, "gate.json"), read_json(&world, "gate.lock.json"));
        policy["rules"] = json!([
            {"server": "web", "tool": "read_page", "effect": "allow", "result_label": "public"},
            {"server": "pay", "tool": "refund", "when": "'public' in seen", "effect": "approve", "participants": ["alice"], "ttl_ms": 3_600_000},
        ]);
        lock["servers"]["web"]["offer"]["tools"] = json!({});
        world.write("gate.json", policy.to_string());
        world.write("gate.lock.json", lock.to_string());
        assert_start_with(&findings(&world, "host.json", &["--discover"]), expected);
    }
}

#[test]
fn an_entry_whose_gate_cannot_start_is_an_error() {
    let world = desk();
    host_has(&world, json!({"notes": notebook("read_note")}));
    init(&world, &["--apply"]).success();
    let wrapped = read(&world, "host.json");
    for (was, is, why) in [
        (BIN, "/gone/macp-mcp", "/gone/macp-mcp is gone"),
        ("\"notes\",", "\"other\",", "the policy has no server \"other\""),
    ] {
        world.write("host.json", wrapped.replace(was, is));
        assert_has(&findings(&world, "host.json", &[])[0], &format!("cannot start, because {why}"));
    }
}
