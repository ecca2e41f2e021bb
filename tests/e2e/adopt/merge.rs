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
        "remote": {"url": "http://localhost/mcp"},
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
