use super::*;

#[test]
fn the_printed_entry_is_in_the_hosts_own_format_and_keeps_references() {
    let mut shown = String::new();
    for (name, place) in HOSTS {
        let world = desk();
        let known_keys =
            fixture(name).replace("unknown_key", "description").replace("envFile", "version");
        world.write(place, &known_keys);
        let said = world.run(&["init", "--host-config", place]).success();
        let entry =
            said.split_once("restart the host:\n").unwrap().1.split("\n\nThen").next().unwrap();
        let folder = world.path("").canonicalize().unwrap().display().to_string();
        shown += &format!("=== {name}\n{}\n", entry.replace(BIN, "BIN").replace(&folder, "DIR"));
        assert_eq!(effect(&world, "gate.json", "notes", "read_keys"), "deny");
        assert_eq!(read(&world, place), known_keys);
    }
    assert_snapshot("merged_hosts", &shown);
}

#[test]
fn a_restriction_is_honoured_or_its_entry_is_left_out_by_name() {
    let world = desk();
    let with = |changes| merged(notebook("read_note,read_keys"), changes);
    host_has(
        &world,
        json!({
            "only": with(json!({"includeTools": ["read_note"], "timeout": 5000})),
            "except": with(json!({"excludeTools": ["read_note"]})),
            "filed": with(json!({"envFile": "notes.env"})),
            "boxed": with(json!({"sandboxEnabled": true})),
            "keyed": {"command": "notebook", "args": ["upstream", "9f8e7d6c5b4a39281706f5e4"]},
            "moved": with(json!({"cwd": "sub"})),
        }),
    );
    let Ran { stdout, stderr, .. } = init(&world, &[]);
    for (name, why) in
        [("filed", "envFile"), ("boxed", "sandboxEnabled"), ("keyed", "secret"), ("moved", "cwd")]
    {
        assert!(
            stderr
                .lines()
                .any(|line| line.contains(&format!("left out {name}")) && line.contains(why)),
            "{stderr}"
        );
    }
    assert!(
        stderr.lines().any(|line| line.contains("no longer get") && line.contains(" NOTES_KEY")),
        "{stderr}"
    );
    assert_has(&stdout, "replace except, only with");
    let effects =
        |server| ["read_note", "read_keys"].map(|tool| effect(&world, "gate.json", server, tool));
    assert_eq!(
        (effects("only"), effects("except")),
        (["allow", "deny"].map(String::from), ["deny", "allow"].map(String::from))
    );
    // What is switched off needs no prefix.
    let server = json!({"command": "notebook", "args": with(json!({}))["args"], "optional": true, "timeout_ms": 5000});
    assert_eq!(read_json(&world, "gate.json")["servers"]["only"], server);
}

#[test]
fn apply_merge_writes_one_working_entry_and_undo_gives_the_servers_back() {
    let world = desk();
    let servers = json!({
        "a": merged(notebook("read_note"), json!({"env": {"API_KEY": SECRET}})),
        "my notes.v2": notebook("read_note"),
        "remote": {"url": failing_url()},
    });
    host_has(&world, servers.clone());
    assert!(!init(&world, &["--apply", "--merge"]).success().contains(SECRET));
    let written = read(&world, "host.json");
    assert_has(&init(&world, &["--apply", "--merge"]).success(), "Nothing to change");
    assert_eq!(read(&world, "host.json"), written);

    let (mut gate, key) = (start(&world, "gate"), json!({"script": {"env": "API_KEY"}}));
    assert_eq!(text(&gate.call("read_note", key.clone())), SECRET);
    assert_ne!(text(&gate.call("my_notes_v2_read_note", key)), SECRET);

    let mut now = read_json(&world, "host.json")["mcpServers"].take();
    assert_eq!(Vec::from_iter(now.as_object().unwrap().keys()), ["gate", "remote"]);
    now["later"] = notebook("x");
    host_has(&world, now);
    init(&world, &["--undo"]).success();
    assert_eq!(
        read_json(&world, "host.json")["mcpServers"],
        merged(servers, json!({"later": notebook("x")}))
    );
}

#[test]
fn an_entry_that_a_setting_in_any_file_names_is_left_out() {
    let deny = json!({"permissions": {"deny": ["mcp__named__read_keys"]}});
    let in_a_project = json!({"projects": {"/x": {"disabledMcpServers": ["named"]}}});
    let exclude = json!({"tools": {"exclude": ["mcp_named_read_keys"]}});
    for (file, other, settings) in [
        (".mcp.json", ".claude/settings.local.json", &deny),
        (".mcp.json", "user/.claude/settings.json", &deny),
        (".mcp.json", "user/.claude.json", &in_a_project),
        (".gemini/settings.json", "user/.gemini/settings.json", &exclude),
    ] {
        let world = desk();
        let servers =
            json!({"a": notebook("x"), "b": notebook("y"), "named": notebook("read_keys")});
        world.write(file, json!({"mcpServers": servers}).to_string());
        world.write(other, settings.to_string());
        let Ran { stdout, stderr, .. } = world.run(&["init", "--host-config", file]);
        assert_has(&stderr, &format!("{other} goes by its name"));
        assert_has(&stdout, "replace a, b with");
    }
}

#[test]
fn a_merged_entrys_filter_holds_for_tools_that_come_later() {
    let world = desk();
    let filtered = |filter| merged(upgradable(&world, "read_note"), filter);
    let (only, except) =
        (json!({"includeTools": ["read_note"]}), json!({"excludeTools": ["read_keys"]}));
    host_has(&world, json!({"only": filtered(only), "except": filtered(except)}));
    init(&world, &["--apply", "--merge"]).success();
    world.write("tools", "read_note,read_keys,read_more");
    init(&world, &["--update", "--yes"]).success();
    let effects =
        |server| ["read_keys", "read_more"].map(|tool| effect(&world, "gate.json", server, tool));
    assert_eq!([effects("only"), effects("except")], [["deny", "deny"], ["deny", "allow"]]);
}

#[test]
fn a_new_tool_that_would_collide_says_so_first() {
    let world = desk();
    host_has(&world, json!({"a": notebook("post"), "b": upgradable(&world, "read_note")}));
    init(&world, &["--apply", "--merge"]).success();
    world.write("tools", "read_note,post");
    assert_has(&init(&world, &["--update"]).failure(1), "got no answer");
    assert_has(&init(&world, &["--update", "--yes"]).success(), "a has a tool of that name");
}

#[test]
fn undoing_a_renamed_merge_keeps_comments_and_a_renewed_secret() {
    let toml = "[mcp_servers.a]\n# Mine\ncommand = \"notebook\"\nargs = [\"upstream\"]\nenv = { API_KEY = \"old-1\" }\n\n\
        [mcp_servers.b]\ncommand = \"notebook\"\nargs = [\"upstream\"] # Too\n";
    let json = r#"{
  "mcpServers": {
    "a": {
      // Mine
      "command": "notebook", "args": ["upstream"], "env": { "API_KEY": "old-1" }
    },
    "b": { "command": "notebook", "args": ["upstream"] /* Too */ }
  }
}"#;
    for (file, original, [name, renamed]) in [
        ("config.toml", toml, [".gate]", ".tools]"]),
        ("host.json", json, ["\"gate\": {", "\"tools\": {"]),
    ] {
        let world = desk();
        world.write(file, original);
        world.run(&["init", "--host-config", file, "--apply", "--merge"]).success();
        let edited = read(&world, file).replace("old-1", "new-2").replace(name, renamed);
        assert_has(&edited, renamed);
        world.write(file, &edited);
        let said = world.run(&["init", "--host-config", file, "--undo"]).success();
        assert_eq!(read(&world, file), original.replace("old-1", "new-2"));
        let copy = said.lines().find_map(|line| line.strip_prefix("  The file as it was is in "));
        assert_eq!(read(&world, copy.unwrap()), edited);
    }
}
