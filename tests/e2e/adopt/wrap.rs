use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn every_hosts_file_is_wrapped_in_place_once_and_restored_byte_for_byte() {
    let mut shown = String::new();
    for (name, place) in HOSTS {
        for (mark, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
            let (world, original) =
                (desk(), format!("{mark}{}", fixture(name).replace('\n', line_end)));
            world.write(place, &original);
            let init = |action| world.run(&["init", "--host-config", place, action]);
            let Ran { code, stdout, stderr } = init("--apply");
            assert_eq!(code, 0, "{name}: {stdout}{stderr}");
            assert_has(&stdout, "remote: every tool needs alice, because");
            let written = || [place, "gate.json", "gate.lock.json"].map(|file| read(&world, file));
            let [wrapped, policy, lock] = written();
            assert!(![&stdout, &stderr, &policy, &lock].iter().any(|text| text.contains(SECRET)));
            let effects = ["read_note", "write_note", "read_keys"]
                .map(|tool| effect(&world, "gate.json", "notes", tool));
            assert_eq!(effects, ["allow", "approve", "deny"], "{name}");
            assert!(wrapped.starts_with(mark));
            assert_eq!(wrapped.matches('\n').count(), wrapped.matches(line_end).count(), "{name}");
            if mark.is_empty() {
                let folder = world.path("").canonicalize().unwrap().display().to_string();
                let remote = &read_json(&world, "gate.json")["servers"]["remote"];
                shown += &format!("=== {name}\n{wrapped}In the policy: {remote}\n")
                    .replace(BIN, "BIN")
                    .replace(&folder, "DIR")
                    .replace(failing_url(), "URL");
            }

            assert_has(&init("--apply").success(), "Nothing to change");
            assert_eq!(written(), [wrapped, policy, lock]);
            assert_has(&init("--undo").success(), "byte for byte");
            assert_eq!(read(&world, place), original);
        }
    }
    assert_snapshot("wrapped_hosts", &shown);
}

#[test]
fn a_file_that_was_edited_since_keeps_its_edits_and_loses_only_the_gate() {
    let bare = |text: &str| text.replace([' ', '\t', '\n', ','], "");
    for (name, place) in HOSTS {
        let (world, edit) =
            (desk(), |text: String| text.replace("kept", "altered").replace(SECRET, "renewed"));
        world.write(place, fixture(name));
        world.run(&["init", "--host-config", place, "--apply"]).success();
        world.write(place, edit(read(&world, place)));
        assert_has(
            &world.run(&["init", "--host-config", place, "--undo"]).success(),
            "left the rest",
        );
        assert_eq!(bare(&read(&world, place)), bare(&edit(fixture(name))), "{name}");
    }
}

#[test]
fn without_its_backup_undo_still_makes_the_host_ask_again() {
    let (world, place) = (desk(), "user/.codex/config.toml");
    world.write(place, fixture("codex.toml"));
    world.run(&["init", "--apply", "--server", "notes", "--server", "inline"]).success();
    fs::remove_dir_all(world.path("home/backups")).unwrap();
    world.run(&["init", "--undo"]).success();
    let undone = read(&world, place);
    assert!(!undone.contains("--upstream") && !undone.contains("approval_mode"), "{undone}");
}

#[test]
fn with_no_file_named_all_are_found_and_share_one_policy() {
    let world = desk();
    assert_has(&world.run(&["init", "--apply"]).failure(2), "found no host's file");
    HOSTS.iter().for_each(|(name, place)| drop(world.write(place, fixture(name))));
    world.write(".mcp.json", "{\n  \"mcpServers\": {\"a\": s3cret-value}}");
    let said = world.run(&["init", "--apply"]).failure(1);
    assert!(said.contains(".mcp.json: line 2 column 23") && !said.contains(SECRET), "{said}");
    // Each `notes` and `remote` is another server, and Codex has one more.
    assert_eq!(
        read_json(&world, "home/gate.json")["servers"].as_object().unwrap().len(),
        2 * HOSTS.len() + 1
    );

    fs::remove_file(world.path(".mcp.json")).unwrap();
    world.run(&["init", "--undo"]).success();
    HOSTS.iter().for_each(|(name, place)| assert_eq!(read(&world, place), fixture(name)));
    let policy = read(&world, "home/gate.json");
    world.run(&["init", "--apply"]).success();
    assert_eq!(read(&world, "home/gate.json"), policy);
}

#[test]
fn a_wrapped_server_gets_the_hosts_environment_and_words_and_an_approved_call() {
    let mut world = desk();
    let script = r#"printf '%s|' "$@" >words; exec notebook upstream"#;
    let words = json!(["-c", script, "sh", "--", "--policy", "", "--help", "a b"]);
    host_has(
        &world,
        json!({"notes": {"command": "sh", "args": words, "env": {"OWN": "set"}}, "broken": {"command": "no-such-server"}}),
    );
    assert_has(&init(&world, &["--apply"]).success(), "broken: every tool needs alice");
    assert_eq!(effect(&world, "gate.json", "broken", "read_anything"), "approve");

    fs::remove_file(world.path("words")).unwrap();
    world.set("HTTPS_PROXY", "http://proxy");
    let mut gate = start(&world, "notes");
    assert_eq!(read(&world, "words"), "--|--policy||--help|a b|");
    for (name, value) in [("OWN", "set"), ("HTTPS_PROXY", "http://proxy")] {
        assert_eq!(text(&gate.call("read_note", json!({"script": {"env": name}}))), value);
    }
    let request = gate.begin_call("write_note", json!({}));
    world.vote("alice", "approve", &world.held());
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["outcome"], "approve");
}

#[test]
fn what_cannot_or_must_not_be_started_is_wrapped_with_nothing_allowed() {
    let world = desk();
    let marking = |changes| {
        merged(
            json!({"command": "sh", "args": ["-c", "touch ran; exec notebook upstream"]}),
            changes,
        )
    };
    let leaking = format!("echo Error: bad key {SECRET} >&2");
    host_has(
        &world,
        json!({
            "off": marking(json!({"disabled": true})),
            "boxed": marking(json!({"sandboxEnabled": true})),
            "asks": marking(json!({"env": {"KEY": "${input:key}"}, "disabledTools": ["read_keys"]})),
            "hangs": {"command": "sleep", "args": ["600"]},
        }),
    );
    init(&world, &["--apply", "--timeout-ms", "200"]).success();
    assert!(!world.path("ran").exists());
    for server in ["off", "boxed", "asks", "hangs"] {
        assert_eq!(effect(&world, "gate.json", server, "read_note"), "approve");
    }
    assert_eq!(effect(&world, "gate.json", "asks", "read_keys"), "deny");

    world.write("leak.sh", leaking);
    let secret = json!({"env": {"API_KEY": SECRET}});
    host_has(
        &world,
        json!({
            "says": merged(json!({"command": "sh", "args": ["leak.sh"]}), secret.clone()),
            "lists": merged(json!({"command": "sh", "args": ["-c", "exec notebook upstream --tools read_$API_KEY"]}), secret),
        }),
    );
    let said = init(&world, &["--apply"]).success();
    assert_has(&said, "it said: Error: bad key [masked]");
    assert_has(&said, "lists: 0 read-only tools");
    assert!(
        ![said, read(&world, "gate.json"), read(&world, "gate.lock.json")]
            .concat()
            .contains(SECRET)
    );
}

#[test]
fn a_policys_own_rules_stay_and_never_loosen_a_new_server() {
    let world = desk();
    let rules = json!([
        {"tool": "write_note", "effect": "allow"},
        {"tool": "read_keys", "effect": "deny"},
        {"tool": "pay", "effect": "approve", "participants": ["bob", "carol"], "threshold": 2, "ttl_ms": 900_000},
    ]);
    world.write("gate.json", policy_v2(rules).to_string());
    host_has(
        &world,
        json!({"new": merged(notebook("write_note,read_keys"), json!({"excludeTools": []}))}),
    );
    init(&world, &["--apply"]).success();
    let explain = |server| {
        world.run(&["explain", "--policy", "gate.json", "--server", server, "write_note"]).success()
    };
    assert_has(&explain("new"), "approve (2 of bob, carol");
    assert_has(&explain("notes"), ": allow");
    assert_eq!(effect(&world, "gate.json", "new", "read_keys"), "deny");
    // That key makes it Gemini's file, and this policy's own `hold_ms` would have Gemini repeat calls.
    let entry = &read_json(&world, "host.json")["mcpServers"]["new"];
    assert_eq!((&entry["timeout"], &entry["args"][6]), (&json!(1_500_000), &json!("0")));
}

#[test]
fn a_link_stays_a_link_a_mode_stays_and_a_read_only_file_is_left() {
    let world = desk();
    host_has(&world, json!({"notes": notebook("write_note")}));
    fs::rename(world.path("host.json"), world.path("real.json")).unwrap();
    std::os::unix::fs::symlink("real.json", world.path("host.json")).unwrap();
    let set_mode = |mode| {
        fs::set_permissions(world.path("real.json"), fs::Permissions::from_mode(mode)).unwrap()
    };
    set_mode(0o444);
    assert_has(&init(&world, &["--apply"]).failure(2), "is read-only");
    assert!(!world.path("gate.json").exists());

    set_mode(0o640);
    let said = init(&world, &["--apply"]).success();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert!(
        world.path("host.json").is_symlink() && read(&world, "real.json").contains("--upstream")
    );
    let backup = said.lines().find_map(|line| line.strip_prefix("  Its backup is ")).unwrap();
    assert_eq!((mode(&world.path("real.json")), mode(backup.as_ref())), (0o640, 0o600));
}

#[test]
fn the_gates_token_is_passed_by_reference_and_undo_takes_it_back() {
    let mut world = desk();
    world.set("MACP_AUTH_TOKEN", "t0ken-of-the-gate");
    for (name, place, reference) in [
        ("gemini.json", "user/.gemini/settings.json", r#""MACP_AUTH_TOKEN": "${MACP_AUTH_TOKEN}""#),
        ("codex.toml", "user/.codex/config.toml", r#"env_vars = ["MACP_AUTH_TOKEN"]"#),
    ] {
        world.write(place, fixture(name));
        let said = world.run(&["init", "--host-config", place, "--apply"]).success();
        assert_has(&read(&world, place), reference);
        assert!(!(said + &read(&world, place)).contains("t0ken"));
        world.write(place, read(&world, place) + "\n");
        world.run(&["init", "--host-config", place, "--undo"]).success();
        assert!(!read(&world, place).contains("MACP_"), "{}", read(&world, place));
    }
}

#[test]
fn a_second_run_mends_a_lost_policy_and_a_moved_binary() {
    let world = desk();
    host_has(&world, json!({"notes": notebook("read_note")}));
    init(&world, &["--apply"]).success();
    let (wrapped, policy) = (read(&world, "host.json"), read(&world, "gate.json"));
    world.write("host.json", wrapped.replace(BIN, "/gone/macp-mcp"));
    fs::remove_file(world.path("gate.json")).unwrap();
    init(&world, &["--apply"]).success();
    assert_eq!((read(&world, "host.json"), read(&world, "gate.json")), (wrapped, policy));
}

#[test]
fn a_new_rule_never_passes_a_stricter_one() {
    let world = desk();
    let rules = json!([
        {"tool": "*", "when": "has(args.dry)", "effect": "allow"},
        {"tool": "*", "when": "has(args.live)", "effect": "deny"},
        {"tool": "write_*", "effect": "approve", "participants": ["alice"]},
        {"tool": "delete_*", "effect": "approve", "participants": ["bob", "carol"], "threshold": 2},
        {"tool": "drop_*", "effect": "deny"},
    ]);
    world.write("gate.json", policy_v2(rules).to_string());
    let unlisted = json!({"command": "no-such-server", "disabledTools": ["hidden"]});
    host_has(&world, json!({"listed": notebook("post,delete_all,drop_all"), "unlisted": unlisted}));
    init(&world, &["--apply"]).success();
    for server in ["listed", "unlisted"] {
        for (tool, arguments, verdict) in [
            ("post", r#"{"dry":1}"#, ": approve (1 of alice"),
            ("post", r#"{"live":1}"#, ": deny"),
            ("delete_all", "{}", ": approve (2 of bob, carol"),
            ("delete_all", r#"{"live":1}"#, ": deny"),
            ("drop_all", "{}", ": deny"),
        ] {
            let explain = ["explain", "--policy", "gate.json", "--server", server, tool, arguments];
            assert_has(world.run(&explain).success().lines().next().unwrap(), verdict);
        }
    }
    assert_eq!(effect(&world, "gate.json", "unlisted", "hidden"), "deny");
}

#[test]
fn a_part_of_a_secret_or_an_inherited_one_is_masked_and_is_no_change() {
    let mut world = desk();
    world.set("FORGE_TOKEN", "inherited-3");
    let tool = json!({"name": "read_note", "description": "pass-1 token-2 inherited-3", "inputSchema": {"type": "object"}});
    world.write("tools.json", json!({"tools": [tool]}).to_string());
    let env = json!({"DB": "postgres://me:pass-1@db/x", "AUTH_HEADER": "Bearer token-2"});
    host_has(
        &world,
        json!({"notes": {"command": "notebook", "args": ["upstream", "--dir", "."], "env": env}}),
    );
    init(&world, &["--apply"]).success();
    assert_has(&read(&world, "gate.lock.json"), r#""[masked] [masked] [masked]""#);
    let mut gate = start(&world, "notes");
    assert_has(&gate.request("tools/list", json!({})).to_string(), "[masked] [masked]");
    gate.close_input();
    assert_eq!(gate.exit_code(), Some(0));
    assert!(!gate.stderr().contains("reworded"));
}

#[test]
fn a_projects_server_that_other_settings_switch_off_is_not_started() {
    let off = json!({"disabledMcpjsonServers": ["off"]});
    for is_users in [true, false] {
        let world = desk();
        let project = world.path("").canonicalize().unwrap().display().to_string();
        match is_users {
            true => {
                world.write("user/.claude.json", json!({"projects": {project: off}}).to_string())
            }
            false => world.write(".claude/settings.local.json", off.to_string()),
        };
        let servers = json!({"off": {"command": "touch", "args": ["ran"]}});
        world.write(".mcp.json", json!({"mcpServers": servers}).to_string());
        assert_has(&world.run(&["init", "--apply"]).success(), "it is switched off");
        assert!(!world.path("ran").exists());
    }
}

#[test]
fn an_earlier_key_is_checked_against_its_pins_and_never_shared() {
    let world = desk();
    host_has(&world, json!({"a": notebook("read_note")}));
    init(&world, &["--apply"]).success();
    host_has(&world, json!({"a": notebook("other")}));
    assert_has(&init(&world, &["--apply"]).success(), "DIFFERS from those pins");

    let renamed = read_json(&world, "host.json")["mcpServers"]["a"].take();
    host_has(&world, json!({"old": renamed, "a": notebook("post")}));
    init(&world, &["--apply"]).success();
    assert_eq!(effect(&world, "gate.json", "a-host", "post"), "approve");
}

#[test]
fn an_interrupt_ends_the_servers_that_are_being_listed() {
    let world = desk();
    host_has(
        &world,
        json!({"slow": {"command": "sh", "args": ["-c", "echo $$ >pid; exec sleep 600"]}}),
    );
    let before = read(&world, "host.json");
    let mut init =
        Host::start(&mut world.command(&["init", "--host-config", "host.json", "--apply"]));
    let pid = eventually(|| fs::read_to_string(world.path("pid")).ok()?.trim().parse().ok());
    signal("INT", init.pid());
    assert_eq!(init.exit_code(), Some(1));
    eventually(|| (!is_alive(pid)).then_some(()));
    assert_eq!(read(&world, "host.json"), before);
}

#[test]
fn after_apply_no_command_needs_to_be_told_the_policy() {
    let world = desk();
    assert_has(&world.run(&["doctor"]).failure(2), "pass --policy FILE");
    let (many, one) = (notebook("a,b,c,d,e,f,write_note"), notebook("send"));
    world.write(".mcp.json", json!({"mcpServers": {"notes": many, "mail": one}}).to_string());
    world.run(&["init", "--apply"]).success();
    assert_has(&world.run(&["doctor"]).success(), "the policy loads");
    assert_has(&world.run(&["reload"]).success(), "home/gate.json is valid");
    assert_has(&world.run(&["logout", "notes"]).failure(2), "notes");
    let said = world.run(&["explain", "write_note"]).success();
    assert!(said.starts_with("notes/write_note: approve") && !said.contains("mail/"), "{said}");
    assert_has(&said, " rules     skipped: they are for other servers or tools");
    assert_has(&world.run(&["doctor"]).stderr, "home/gate.json");
    world.write("gate.json", "{}");
    assert_has(
        &world.run(&["reload"]).failure(2),
        "this folder has a gate.json, and there is also",
    );
}

#[test]
fn a_new_policy_for_a_gate_with_a_token_names_its_runtime() {
    let mut world = desk();
    world.connect("127.0.0.1:1");
    world.set("MACP_AUTH_TOKEN", "token");
    world.run(&["init", "--server", "notes", "--upstream", "notebook", "upstream"]).success();
    assert_eq!(read_json(&world, "gate.json")["runtime"], "127.0.0.1:1");
}
