//! Bad configuration exits 2 with one line, and files as people save them load.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn one_line(ran: Ran) -> String {
    assert!(ran.stdout.is_empty() && ran.stderr.lines().count() == 1, "{ran:?}");
    ran.failure(2)
}

#[test]
fn each_bad_variable_is_named() {
    let world = World::new();
    world.write("junk.pem", "junk");
    let cases: [&[(&str, &str)]; 10] = [
        &[("MACP_DEFAULT_TTL_MS", "0")],
        &[("MACP_DEFAULT_TTL_MS", "soon")],
        &[("MACP_REPLAY_IDLE_MS", "-5")],
        &[("MACP_TLS_CA_FILE", "junk.pem"), ("MACP_ALLOW_INSECURE", "Yes")],
        &[("MACP_TLS_CA_FILE", "absent.pem")],
        &[("MACP_TLS_CA_FILE", "junk.pem")],
        &[("MACP_RUNTIME_TARGET", "https://localhost:1")],
        &[("MACP_RUNTIME_TARGET", "me:s3cret@localhost:1")],
        &[("MACP_AUTH_TOKEN", "s3c\nret")],
        &[("MACP_AGENT_ID", "zoë")],
    ];
    let errors = cases
        .map(|variables| one_line(Ran::of(world.command(&[]).envs(variables.iter().copied()))));
    assert_snapshot("environment_errors", &errors.concat());
    Ran::of(world.command(&[]).env("MACP_DEFAULT_TTL_MS", " ").env("MACP_TLS_CA_FILE", ""))
        .success();
}

#[test]
fn each_bad_policy_is_named_with_its_place() {
    let world = World::new();
    let v1 = |changes| policy_v1(changes).to_string();
    let rule = |rule: Value| policy_v2(json!([rule])).to_string();
    let top = |changes| merged(policy_v2(json!([])), changes).to_string();
    let files = [
        String::new(),
        "[]".into(),
        "{\n  \"version\": 1,\n}".into(),
        "{\"version\": 1,\n \"server\": \"a\",\n \"server\": \"b\"}".into(),
        "{}".into(),
        "{\n  // rules\n}".into(),
        "```json\n{}\n```".into(),
        rule(json!({"tool": "write_note\u{a0}", "effect": "deny"})),
        r#"{"version": "1"}"#.into(),
        r#"{"version": 1, "server": "", "rules": []}"#.into(),
        r#"{"version": 1, "server": "s"}"#.into(),
        r#"{"version": 1, "server": "s", "rules": [], "default": "deny"}"#.into(),
        r#"{"version": 1, "server": "s", "rules": [["t"]]}"#.into(),
        v1(json!({"treshold": 1})),
        v1(json!({"mode": "quorum"})),
        v1(json!({"participants": []})),
        v1(json!({"participants": "alice"})),
        v1(json!({"participants": ["a", ""]})),
        v1(json!({"participants": ["a", "a"]})),
        v1(json!({"participants": ["mcp-agent"]})),
        v1(json!({"threshold": 0})),
        v1(json!({"threshold": 2})),
        v1(json!({"threshold": 1.5})),
        v1(json!({"threshold": null})),
        v1(json!({"ttl_ms": 86_400_001})),
        r#"{"version": 2, "servers": {"s": {}}, "rules": []}"#.into(),
        top(json!({"servers": {}})),
        top(json!({"servers": {"a": {}, "b": {}}})),
        top(json!({"servers": {"a": {"args": ["x"]}}})),
        top(json!({"servers": {"a": {"command": "sh"}}})),
        top(json!({"servers": {"a": {"env": {"macp_auth_token": "x"}}}})),
        top(json!({"servers": {"a": {"env_passthrough": ["Macp_Auth_Token"]}}})),
        top(json!({"servers": {"a": {"env_passthrough": ["NOT_SET_ANYWHERE"]}}})),
        top(json!({"hold_ms": -1})),
        top(json!({"mask": ["card"]})),
        rule(json!({"tool": "t", "effect": "approve"})),
        rule(json!({"tool": "t", "effect": "allow", "participants": ["a"]})),
        rule(json!({"tool": "t", "effect": "deny", "server": "note"})),
        rule(json!({"tool": "t", "effect": "deny", "when": "args.n >"})),
        rule(json!({"tool": "t", "effect": "deny", "when": "arg.n > 1"})),
        rule(json!({"tool": "t", "effect": "deny", "when": "args.p.startswith('/')"})),
        rule(json!({"tool": "t", "effect": "deny", "when": "args.p.matches('(')"})),
        rule(json!({"tool": "t", "effect": "alow"})),
        rule(
            json!({"tool": "t", "effect": "deny", "when": "(".repeat(2000) + "1" + &")".repeat(2000)}),
        ),
    ];
    let gate = |policy: &str, upstream: &[&str]| {
        one_line(world.run(&[&["gate", "--policy", policy], upstream].concat()))
    };
    let mut errors = Vec::new();
    for file in files.map(String::into_bytes).into_iter().chain([b"{\n\"\xe9\"}".to_vec()]) {
        world.write("gate.json", file);
        errors.push(gate("gate.json", &["--upstream", BIN]));
    }
    world.write("gate.json", v1(json!({})));
    errors.extend([
        gate("absent.json", &[]),
        gate("gate.json", &[]),
        gate("gate.json", &["--upstream", "no-such-server"]),
    ]);
    errors.push(gate("gate.json", &["--notify-env", "NOT_SET_ANYWHERE", "--upstream", BIN]));
    errors.push(gate("gate.json", &["--audit", "gate.json", "--upstream", BIN]));
    assert_snapshot("policy_errors", &errors.concat());
}

#[test]
fn a_policy_loads_however_an_editor_saved_it() {
    let world = World::new();
    let text = "{\r\n\t\"$schema\": \"./schema.json\", \"version\": 1.0, \"server\": \"notés\",\r\n\"rules\": [{\"tool\": \"w*\", \
        \"mode\": \"macp.mode.quorum.v1\", \"participants\": [\"a\", \"b\", \"c\"], \"threshold\": 3.0, \"ttl_ms\": 6e4}]}\r\n\r\n";
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), marked.as_bytes(), &utf16] {
        world.write("gate.json", bytes);
        assert_has(
            &world.run(&["explain", "--policy", "gate.json", "write"]).success(),
            "notés/write: approve (3 of a, b, c)",
        );
    }
}

#[cfg(unix)]
#[test]
fn everything_after_upstream_is_the_upstreams() {
    let world = World::new();
    world.write("gate.json", policy_v1(json!({})).to_string());
    let words = ["--help", "--policy", "--", "-V", "two words", ""];
    let upstream = [
        "gate",
        "--policy=gate.json",
        "--upstream",
        "sh",
        "-c",
        r#"printf '%s\n' "$@" >args"#,
        "sh",
    ];
    assert_eq!(
        Host::start(&mut world.command(&[&upstream[..], &words].concat())).exit_code(),
        Some(1)
    );
    assert_eq!(
        std::fs::read_to_string(world.path("args")).unwrap().lines().collect::<Vec<_>>(),
        words
    );
}
