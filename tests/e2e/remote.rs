//! What a policy may say of a remote server. `tests/remote` has the real servers.

use serde_json::{Value, json};

use crate::support::*;

fn with(server: Value) -> Value {
    json!({"version": 2, "default": "allow", "servers": {"bank": server}, "rules": []})
}

#[test]
fn each_mistake_is_named_with_its_place_and_without_its_secret() {
    let mut world = World::new();
    world.set("BROKEN", "s3cret\nvalue");
    world.set("PLAIN", "http://bank.example/s3cret");
    world.write("empty.pem", "s3cret");
    let at_url = |more: Value| merged(json!({"url": failing_url()}), more);
    let credentials = json!({"grant": "client_credentials", "client_id": "me"});
    let mistakes = [
        json!({"url": "bank.example/mcp"}),
        json!({"url": "ws://bank.example/mcp"}),
        json!({"url": "http://bank.example/mcp"}),
        json!({"url": "http://localhost.bank.example/mcp"}),
        json!({"url": "https://${HOST}/mcp"}),
        json!({"url_env": "PLAIN"}),
        json!({"url_env": "UNSET"}),
        json!({"command": BIN, "bearer_env": "KEY"}),
        at_url(json!({"url_env": "PLAIN"})),
        at_url(json!({"command": BIN})),
        at_url(json!({"headers": {"X Key": "a"}})),
        at_url(json!({"headers": {"Mcp-Session-Id": "a"}})),
        at_url(json!({"headers": {"X-Key": "a\nb"}})),
        at_url(json!({"headers": {"X-Key": "${KEY}"}})),
        at_url(json!({"headers": {"X-Key": "a"}, "headers_env": {"x-key": "KEY"}})),
        at_url(json!({"headers_env": {"X-Key": "BROKEN"}})),
        at_url(json!({"headers_env": {"Authorization": "KEY"}, "bearer_env": "KEY"})),
        at_url(json!({"bearer_env": "$KEY"})),
        at_url(json!({"bearer_env": "UNSET"})),
        at_url(json!({"bearer_env": "MACP_AUTH_TOKEN"})),
        at_url(json!({"ca_file": "none.pem"})),
        at_url(json!({"ca_file": "empty.pem"})),
        at_url(json!({"oauth": []})),
        at_url(json!({"oauth": credentials})),
        at_url(json!({"oauth": {"client_secret_env": "KEY"}})),
        at_url(json!({"oauth": {"redirect_uri": "https://bank.example/back"}})),
        at_url(json!({"oauth": {"client_metadata_url": "https://me.example"}})),
    ];
    let said = mistakes.map(|server| {
        world.write("gate.json", with(server).to_string());
        let said = world.run(&["gate", "--policy", "gate.json"]).failure(2);
        assert!(!said.contains("s3cret"), "{said}");
        let folder = world.path("").canonicalize().unwrap().display().to_string();
        said[said.find("servers.bank").unwrap()..].replace(&folder, "DIR")
    });
    assert_snapshot("remote_mistakes", &said.concat());
}

#[test]
fn login_and_upstream_say_when_a_server_has_no_use_for_them() {
    let world = World::new();
    for (server, key, expected) in [
        (json!({"command": BIN}), "bank", "has no url"),
        (json!({"url": failing_url(), "bearer_env": "KEY"}), "bank", "has no login"),
        (json!({"url": failing_url()}), "bnak", "there are bank"),
    ] {
        world.write("gate.json", with(server).to_string());
        for command in ["login", "logout"] {
            assert_has(&world.run(&[command, key, "--policy", "gate.json"]).failure(2), expected);
        }
    }
    let gate = ["gate", "--policy", "gate.json", "--upstream", BIN];
    assert_has(&world.run(&gate).failure(2), "--upstream cannot be used");
}

#[test]
fn an_optional_server_that_lacks_its_variable_holds_up_no_other() {
    let world = World::new();
    let mut policy = with(json!({"url": failing_url(), "bearer_env": "UNSET", "optional": true}));
    policy["servers"]["notes"] = json!({"command": BIN, "args": ["upstream"]});
    world.write("gate.json", policy.to_string());
    let mut gate =
        Host::start(&mut world.command(&["gate", "--policy", "gate.json"])).initialized();
    assert_ne!(gate.call("read_note", json!({}))["result"]["isError"], true);
    gate.await_stderr("servers.bank.bearer_env: UNSET is not set");
}

#[test]
fn a_reload_cannot_move_a_server() {
    let world = World::new();
    world.write("gate.json", with(json!({"url": failing_url(), "optional": true})).to_string());
    let _gate = Host::start(&mut world.command(&["gate", "--policy", "gate.json"])).initialized();
    let moved = json!({"url": format!("{}/other", failing_url()), "optional": true});
    world.write("gate.json", with(moved).to_string());
    assert_has(&world.run(&["reload", "--policy", "gate.json"]).failure(1), "takes a restart");
}
