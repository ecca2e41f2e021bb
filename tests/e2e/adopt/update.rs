use super::*;

fn update(world: &World, answers: &str) -> Ran {
    world.write("answers", answers);
    let line = "notebook init --update --host-config host.json <answers";
    Ran::of(&mut world.program("sh", &["-c", line]))
}

fn repin(world: &World, tool: &str, changes: Value) {
    let mut lock = read_json(world, "gate.lock.json");
    let pin = &mut lock["servers"]["notes"]["offer"]["tools"][tool];
    *pin = merged(pin.take(), changes);
    world.write("gate.lock.json", lock.to_string());
}

#[test]
fn only_what_is_accepted_is_written() {
    let world = desk();
    host_has(&world, json!({"notes": upgradable(&world, "read_note,write_note,old")}));
    init(&world, &["--apply", "--approver", "bob"]).success();
    assert_has(&update(&world, "").success(), "Nothing has changed");

    world.write("tools", "read_note,write_note,read_more,wipe");
    let files = || ["gate.json", "gate.lock.json"].map(|file| read(&world, file));
    let before = files();
    assert_has(&update(&world, "").failure(1), "3 changes got no answer");
    assert_eq!(files(), before);

    let said = update(&world, "n\ny\ny\n").success();
    for part in
        ["read_more is new", r#"+  "name": "wipe""#, "wipe will need approval", "old is gone"]
    {
        assert_has(&said, part);
    }
    let effects =
        ["read_more", "wipe", "old"].map(|tool| effect(&world, "gate.json", "notes", tool));
    assert_eq!(effects, ["deny", "approve", "deny"]);
    assert_has(
        &read(&world, "gate.json"),
        r#""tool": "wipe", "effect": "approve", "participants": ["bob"]"#,
    );
    assert_eq!(update(&world, "a\n").success().matches(" is new").count(), 1);
    assert_has(&update(&world, "").success(), "Nothing has changed");
}

#[test]
fn a_tool_that_stops_being_read_only_loses_its_free_pass_in_the_running_gate() {
    let world = desk();
    host_has(&world, json!({"notes": notebook("write_note")}));
    init(&world, &["--apply"]).success();
    repin(&world, "write_note", json!({"annotations": {"readOnlyHint": true}}));
    let mut policy = read_json(&world, "gate.json");
    policy["rules"] = json!([{"server": "notes", "tool": "write_note", "effect": "allow"}]);
    world.write("gate.json", policy.to_string());
    let mut gate = start(&world, "notes");
    assert_has(text(&gate.call("write_note", json!({}))), "init --update");

    let said = update(&world, "y\n").success();
    for part in ["has changed its annotations", r#"-    "readOnlyHint": true"#, "the pins of notes"]
    {
        assert_has(&said, part);
    }
    let request = gate.begin_call("write_note", json!({}));
    world.vote("alice", "approve", &world.held());
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["outcome"], "approve");
}

#[test]
fn a_mended_server_gets_its_rules_and_a_new_one_its_gate() {
    let world = desk();
    host_has(&world, json!({"notes": upgradable(&world, "--broken")}));
    init(&world, &["--apply", "--approver", "bob"]).success();
    assert_has(&update(&world, "").failure(1), "notes was not checked");

    world.write("tools", "read_note,write_note");
    let servers = read_json(&world, "host.json")["mcpServers"].take();
    host_has(&world, merged(servers, json!({"new": notebook("post"), "unwanted": notebook("x")})));
    update(&world, "y\ny\nn\n").success();
    let policy = read_json(&world, "gate.json");
    let approve = |server, tool| json!({"server": server, "tool": tool, "effect": "approve", "participants": ["bob"], "permit_ms": 3_600_000});
    let allow = json!({"server": "notes", "tool": "read_note", "effect": "allow"});
    assert_eq!(
        policy["rules"],
        json!([allow, approve("notes", "write_note"), approve("new", "post")])
    );
    let servers = &read_json(&world, "host.json")["mcpServers"];
    assert_eq!((&servers["new"]["command"], &servers["unwanted"]), (&json!(BIN), &notebook("x")));
}

#[test]
fn a_policy_without_a_lock_or_a_hosts_file_can_be_updated_too() {
    let world = desk();
    world.write(
        "gate.json",
        policy_v2(json!([{"tool": "write_note", "effect": "allow"}])).to_string(),
    );
    let command = [
        "init",
        "--update",
        "--yes",
        "--upstream",
        "notebook",
        "upstream",
        "--tools",
        "write_note,wipe",
    ];
    assert_has(
        &world.run(&command).success(),
        "write_note will be allowed by your rule, though it is NOT read-only",
    );
    assert_eq!(
        ["write_note", "wipe"].map(|tool| effect(&world, "gate.json", "notes", tool)),
        ["allow", "approve"]
    );
    assert_has(&world.run(&command).success(), "Nothing has changed");
}

#[test]
fn a_first_pinning_asks_apart_about_what_is_hidden_and_gets_round_no_condition() {
    let world = desk();
    let rules = json!([{"tool": "read_note", "when": "has(args.id)", "effect": "allow"}]);
    world.write("gate.json", policy_v2(rules.clone()).to_string());
    let line = "printf 'y\\nn\\n' | notebook init --update --upstream notebook upstream --tools read_note,read_keys";
    let said = Ran::of(&mut world.program("sh", &["-c", line])).success();
    for part in ["has 1 tool in use", "read_keys is new", "No gate enforces them until"] {
        assert_has(&said, part);
    }
    assert_eq!(read_json(&world, "gate.json")["rules"], rules);
}

#[test]
fn a_lost_lock_unpins_nothing() {
    let world = desk();
    host_has(&world, json!({"notes": notebook("read_note,write_note")}));
    init(&world, &["--apply"]).success();
    fs::remove_file(world.path("gate.lock.json")).unwrap();
    assert_has(&init(&world, &["--apply"]).failure(2), "pins are missing");
    update(&world, "y\ny\nn\n").success();
    assert_has(text(&start(&world, "notes").call("write_note", json!({}))), "not among the pinned");
}

#[test]
fn the_advised_command_finds_the_policy_and_greets_the_server_as_its_host_did() {
    let world = desk();
    // It has another tool for a client that cannot sample.
    let script = r#"read -r hello; case $hello in *sampling*) tools=read_note;; *) tools=read_plain;; esac
        { printf '%s\n' "$hello"; cat; } | notebook upstream --tools $tools"#;
    host_has(&world, json!({"notes": {"command": "sh", "args": ["-c", script]}}));
    init(&world, &["--apply", "--output", "own.json"]).success();
    let mut gate = start(&world, "notes");
    gate.request("tools/list", json!({}));
    assert_has(text(&gate.call("read_plain", json!({}))), "`macp-mcp init --update`");

    let update = || Some(world.run(&["init", "--update", "--yes"])).filter(|ran| ran.code == 0);
    assert_has(&eventually(update).stdout, "read_plain is new");
    assert!(gate.call("read_plain", json!({}))["result"]["isError"].is_null());
}

#[test]
fn a_strangers_entry_is_not_started_and_an_undone_one_is_not_gated_again() {
    let (world, place) = (desk(), "user/.cursor/mcp.json");
    let servers = json!({"a": notebook("read_note"), "b": notebook("read_note")});
    world.write(place, json!({"mcpServers": servers}).to_string());
    world.run(&["init", "--apply"]).success();
    world.run(&["init", "--undo", "--server", "b"]).success();
    let undone = read(&world, place);
    for policy in [json!("gate.json"), json!(world.path("home/gate.json"))] {
        let args =
            json!(["gate", "--policy", policy, "--server", "b", "--upstream", "touch", "ran"]);
        world.write(
            ".mcp.json",
            json!({"mcpServers": {"b": {"command": BIN, "args": args}}}).to_string(),
        );
        world.run(&["init", "--update", "--yes"]).success();
        assert!(!world.path("ran").exists());
    }
    assert_eq!(read(&world, place), undone);
}
