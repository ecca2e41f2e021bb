use super::*;

#[test]
fn an_entry_that_only_its_host_can_honour_is_left_out_by_name() {
    let world = desk();
    let at_url = |more| merged(json!({"url": failing_url()}), more);
    let servers = json!({
        "helped": at_url(json!({"headersHelper": "token.sh"})),
        "odd": at_url(json!({"oauth": {"audiences": ["a"]}})),
        "both": at_url(json!({"headers": {"Authorization": SECRET}, "oauth": {"clientId": "a"}})),
        "login": {"url": failing_url().replace("//", &format!("//me:{SECRET}@"))},
        "socket": {"type": "ws", "url": failing_url().replace("http", "ws")},
    });
    host_has(&world, servers.clone());
    let said = init(&world, &["--apply"]).failure(1);
    for name in servers.as_object().unwrap().keys() {
        assert_has(&said, &format!("left out {name} in"));
    }
    assert!(!said.contains(SECRET), "{said}");
}

#[test]
fn an_entry_that_has_changed_since_it_was_undone_keeps_its_rules_and_not_its_address() {
    let world = desk();
    let moved = format!("{}/v2", failing_url());
    let with_key = json!({"X-Key": SECRET});
    for (url, headers) in
        [(failing_url(), json!({})), (failing_url(), with_key), (&moved, json!({}))]
    {
        host_has(&world, json!({"bank": {"url": url, "headers": headers}}));
        init(&world, &["--apply"]).success();
        assert_eq!(read_json(&world, "host.json")["mcpServers"]["bank"]["args"][4], "bank");
        let server = &read_json(&world, "gate.json")["servers"]["bank"];
        assert_eq!(server["url"], url);
        assert_eq!(server["headers_env"]["X-Key"].is_null(), headers["X-Key"].is_null());
        init(&world, &["--undo"]).success();
    }
}

#[test]
fn a_long_part_of_a_path_stays_out_of_the_policy_and_an_entry_that_is_off_is_no_error() {
    let world = desk();
    let url = format!("{}/abcdefghij-klmnopqrstuv", failing_url());
    host_has(&world, json!({"bank": {"url": url, "disabled": true}}));
    let said = init(&world, &["--apply"]).success();
    assert!(!format!("{said}{}", read_json(&world, "gate.json")).contains("abcdefghij"), "{said}");
    world.run(&["doctor", "--host-config", "host.json"]).success();
}

#[test]
fn undo_keeps_later_settings_and_says_when_it_has_no_backup() {
    let world = desk();
    let bank = json!({"type": "sse", "url": failing_url(), "headers": {"X-Key": SECRET}});
    for has_backup in [true, false] {
        host_has(&world, json!({"bank": bank}));
        init(&world, &["--apply"]).success();
        let mut now = read_json(&world, "host.json")["mcpServers"].take();
        now["bank"]["disabled"] = true.into();
        host_has(&world, now.clone());
        if has_backup {
            init(&world, &["--undo"]).success();
            now["bank"] = merged(bank.clone(), json!({"disabled": true}));
        } else {
            fs::remove_dir_all(world.path("home/backups")).unwrap();
            assert_has(&init(&world, &["--undo"]).failure(1), "keeps its gate");
        }
        assert_eq!(read_json(&world, "host.json")["mcpServers"], now);
    }
}

#[test]
fn the_doctor_finds_a_gated_server_that_the_host_also_reaches_directly() {
    let world = desk();
    let bank = json!({"url": format!("{}?key={SECRET}", failing_url())});
    host_has(&world, json!({"bank": bank}));
    init(&world, &["--apply"]).success();
    let mut now = read_json(&world, "host.json")["mcpServers"].take();
    now["again"] = json!({"url": format!("{}/", failing_url())});
    now["bridged"] = json!({"command": "npx", "args": ["mcp-remote", failing_url()]});
    host_has(&world, now);
    let said = world.run(&["doctor", "--host-config", "host.json"]).failure(1);
    assert_has(&said, r#""again" reaches the gated server bank directly"#);
    assert_has(&said, r#""bridged" starts the gated server bank directly"#);
}
