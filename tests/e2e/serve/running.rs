//! Starting, changing and stopping a gateway.

use serde_json::{Value, json};

use super::{emitting, progress};
use crate::support::gateway::*;
use crate::support::*;

fn get(gateway: &Gateway, path: &str) -> (u16, String) {
    let response = gateway.http.get(gateway.url(path)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[test]
fn it_says_why_it_does_not_start() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let world = &gateway.world;
    world.write("bad.pem", "not a certificate");
    for (options, why) in [
        ("--listen 0.0.0.0:0", "off loopback, so it needs TLS"),
        ("--data new --listen 0.0.0.0:0 --behind-proxy", "pass --url"),
        (
            "--data new --listen 127.0.0.1:0 --url http://gate.example",
            "browsers offer passkeys nowhere else",
        ),
        ("--data new --listen 127.0.0.1:0 --url https://gate.example/inbox", "no path"),
        (
            "--data new --tls-cert bad.pem --tls-key bad.pem",
            "are not a PEM certificate and its key",
        ),
        ("--data new --listen 127.0.0.1:0 --policy none.json", "none.json"),
        ("--listen 127.0.0.1:0", "another runtime is using"),
        (&format!("--data new --listen {}", gateway.address), "cannot listen"),
    ] {
        assert_has(
            &world
                .run(&[&["serve"], &options.split(' ').collect::<Vec<_>>()[..]].concat())
                .failure(2),
            why,
        );
    }
    assert_has(&gateway.run_as("alice", &["serve"]).failure(2), "which needs --policy");
    assert_has(
        &world.run(&["runtime", "token", "add", "x", "--owner", "alice"]).failure(1),
        "only an agent has an owner",
    );
    assert_has(
        &world.run(&["runtime", "token", "invite", "x", "--data", "new"]).failure(2),
        "pass --url",
    );
}

#[test]
fn without_a_policy_it_is_the_inbox_and_the_runtime_and_with_a_runtime_elsewhere_only_mcp() {
    let mut world = World::new();
    let [gate, alice] = [("gateway", "gate"), ("alice", "approver")].map(|(name, role)| {
        world
            .run(&["runtime", "token", "add", name, "--role", role, "--data", "hub"])
            .success()
            .trim()
            .to_owned()
    });
    let hub =
        Served::spawn(&mut world.command(&["serve", "--listen", "127.0.0.1:0", "--data", "hub"]));
    world.connect(&hub.address);
    world.set("MACP_AUTH_TOKEN", gate);
    let mut gateway = Gateway::start_in(world, &team_policy(json!({})), &[]);
    assert_eq!(
        [get(&gateway, "/").0, get(&gateway, "/api/calls").0, get(&gateway, "/healthz").0],
        [404, 404, 200]
    );
    let held = gateway.session("bot").begin_call(1, "write_note", json!({}));

    let own = std::mem::replace(&mut gateway.address, hub.address.clone());
    gateway.tokens.insert("alice".to_owned(), alice);
    assert_eq!([get(&gateway, "/").0, get(&gateway, "/mcp").0], [200, 404]);
    gateway.vote("alice", "approve", &gateway.held("alice"));
    assert_has(text(&held.reply()), "write_note");

    gateway.address = own;
    drop(hub);
    eventually(|| get(&gateway, "/healthz").1.contains("degraded").then_some(()));
    let bot = gateway.session("bot");
    assert_has(refusal(&bot.call("write_note", json!({}))), "UNAVAILABLE");
    assert_has(text(&bot.call("read_more", json!({}))), "read_more");
}

#[test]
fn the_policy_and_the_certificate_change_under_a_held_call() {
    let (world, old, new) = (World::new(), Tls::new(), Tls::new());
    world.write("cert.pem", &old.certificate);
    world.write("key.pem", &old.key);
    let gateway = Gateway::start_in(
        world,
        &team_policy(json!({})),
        &["--tls-cert", "cert.pem", "--tls-key", "key.pem"],
    );
    let authority = |tls: &Tls| reqwest::Certificate::from_pem(tls.ca.as_bytes()).unwrap();
    let trusting = |tls: &Tls| http_client().tls_certs_only([authority(tls)]).build().unwrap();
    let trusting_both = http_client().tls_certs_only([&old, &new].map(authority)).build().unwrap();
    let url = |path| gateway.url(path).replace("http:", "https:");
    let bot = Agent::new(trusting_both, url("/mcp"), &gateway.tokens["bot"]).greeted();
    let held = bot.begin_call(1, "write_note", json!({}));
    let id = gateway.process.await_stderr("holding").split(' ').nth(9).unwrap().to_owned();
    assert!(gateway.token(&["invite", "dana"]).starts_with("https://localhost:"));

    gateway.world.write("cert.pem", &new.certificate);
    gateway.process.await_stderr("the old certificate stays in use");
    assert!(trusting(&old).get(url("/healthz")).send().is_ok());
    gateway.world.write("key.pem", &new.key);
    eventually(|| trusting(&new).get(url("/healthz")).send().ok());

    let expired = Tls::made(|it| it.not_after = rcgen::date_time_ymd(2001, 1, 1));
    let misnamed = Tls::made(|it| drop(it.subject_alt_names.remove(0)));
    for (unfit, why) in [(expired, "has expired"), (misnamed, "is not for localhost")] {
        gateway.world.write("cert.pem", unfit.certificate);
        gateway.world.write("key.pem", unfit.key);
        gateway.process.await_stderr(why);
        assert!(trusting(&new).get(url("/healthz")).send().is_ok());
    }

    gateway.world.write("gate.json", "{");
    signal("HUP", gateway.process.pid());
    gateway.process.await_stderr("did not reload the policy");
    let mut policy = team_policy(json!({}));
    policy["rules"][1]["effect"] = "deny".into();
    gateway.world.write("gate.json", policy.to_string());
    signal("HUP", gateway.process.pid());
    gateway.process.await_stderr("reloaded the policy");
    assert_has(refusal(&bot.call("read_note", json!({}))), "POLICY_DENIED");
    gateway.world.write("gate.json", team_policy(json!({})).to_string());
    assert_has(
        &gateway.world.run(&["reload", "--policy", "gate.json"]).success(),
        "took these changes",
    );

    let mut approve = gateway.command_as("alice", &["approvals", "approve", &id]);
    Ran::of(
        approve
            .env_remove("MACP_ALLOW_INSECURE")
            .env("MACP_TLS_CA_FILE", gateway.world.write("ca.pem", new.ca)),
    )
    .success();
    assert_eq!(held.reply()["result"]["_meta"][COMMITMENT]["session_id"], id);
}

#[test]
fn its_health_tells_of_a_runtime_that_cannot_store() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let status = || {
        let answer = gateway.http.get(gateway.url("/healthz")).send().unwrap().text().unwrap();
        answer.parse::<serde_json::Value>().unwrap()["status"].clone()
    };
    let sessions = gateway.world.path("home/server/data/sessions");
    std::fs::remove_dir(&sessions).and_then(|()| std::fs::write(&sessions, "")).unwrap();
    assert_has(refusal(&gateway.session("bot").call("write_note", json!({}))), "StorageFailed");
    assert_eq!(status(), "degraded");
    std::fs::remove_file(&sessions).and_then(|()| std::fs::create_dir(&sessions)).unwrap();
    let _held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    gateway.held("alice");
    assert_eq!(status(), "ok");
}

#[test]
fn tokens_overlap_in_a_rotation_and_a_revoked_agent_loses_all() {
    let gateway =
        Gateway::start(&merged(team_policy(json!({})), json!({"keep_on_cancel": true})), &[]);
    let old = gateway.session("bot");
    let status =
        |agent: &Agent| agent.request(9, "ping", json!({})).send().unwrap().status().as_u16();
    let with = |token: String| {
        let mut agent = old.clone();
        agent.token = token;
        agent
    };
    let new = with(gateway.token(&["rotate", "bot"]));
    assert_eq!([status(&old), status(&new)], [200, 200]);
    let newest = with(gateway.token(&["rotate", "bot", "--overlap", "0s"]));
    assert_eq!([status(&old), status(&new), status(&newest)], [401, 401, 200]);

    drop(gateway.stateless("other").begin_call(1, "write_note", json!({})));
    let kept = gateway.held("alice");
    let held = newest.begin_call(1, "write_note", json!({}));
    let ids = gateway.await_held("alice", 2);
    gateway.token(&["revoke", "bot"]);
    gateway.run_as("alice", &["approvals", "approve", &ids[1]]);
    assert_has(&held.reply().to_string(), "not run");
    assert_eq!(
        status(&with(gateway.token(&["add", "bot", "--role", "agent", "--owner", "alice"]))),
        404
    );
    gateway.token(&["revoke", "other"]);
    eventually(|| (gateway.show("alice", &kept)["state"] == "cancelled").then_some(()));
    assert_eq!(gateway.world.writes(), 0);
}

#[test]
fn a_stop_lets_running_calls_end_and_a_kill_leaves_nothing_to_approve() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    let _held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    gateway.kill_and_start_again(&[]);
    assert_eq!(gateway.show("alice", &id)["state"], "cancelled");

    let mut slow = emitting(&[progress("begun")], false);
    slow["script"]["stall_ms"] = 2500.into();
    let held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    let running = gateway.session("bot").begin_call(1, "read_more", slow);
    signal("TERM", gateway.process.pid());
    assert_has(refusal(&held.reply()), "the gate is shutting down");
    assert_has(text(&running.reply()), "read_more");
    assert_eq!(gateway.process.exit_code(), Some(0));
    assert_eq!(
        gateway.world.run(&["audit", "verify", "home/server/audit", "--json"]).json()["logs"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["closed"] == true)
            .count(),
        1
    );
    gateway.kill_and_start_again(&[]);
    assert_eq!(
        (gateway.show("alice", &id)["state"].as_str(), gateway.world.writes()),
        (Some("cancelled"), 0)
    );
}

#[test]
fn health_metrics_and_json_logs_tell_what_happens() {
    let mut policy = team_policy(json!({}));
    let noisy = format!("echo 'API_TOKEN=hunter2hunter2 \u{1b}[2J' >&2; exec '{BIN}' upstream");
    policy["servers"]["notes"] = json!({"command": "sh", "args": ["-c", noisy]});
    let mut gateway = Gateway::start(&policy, &["--json-logs"]);
    let bot = gateway.session("bot");
    let held = bot.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    assert_has(&get(&gateway, "/metrics").1, "macp_held_calls 1\n");
    gateway.vote("alice", "reject", &id);
    held.reply();
    gateway.stateless("alice").greet();
    let metrics = get(&gateway, "/metrics").1;
    for line in [
        "macp_held_calls 0",
        r#"macp_decisions_total{outcome="rejected"} 1"#,
        "macp_failed_sign_ins_total 1",
        r#"{route="mcp",status="403"} 1"#,
        "macp_sessions 1",
    ] {
        assert_has(&metrics, line);
    }
    ["sign_in_failed", "server_said"]
        .iter()
        .for_each(|part| drop(gateway.process.await_stderr(part)));
    let said = gateway.process.stderr();
    let lines: Vec<Value> = said.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let decided = lines.iter().find(|line| line["event"] == "decided").unwrap();
    assert_eq!(
        [&decided["caller"], &decided["outcome"], &decided["session_id"]],
        ["bot", "rejected", &id]
    );
    assert!(
        !said.contains("hunter2") && !said.contains(&bot.token) && !said.contains('\u{1b}'),
        "{said}"
    );

    assert_eq!(get(&gateway, "/healthz").0, 200);
    let tokens = std::fs::read(gateway.world.path("home/server/tokens.json")).unwrap();
    gateway.world.write("home/server/tokens.json", "{");
    assert_eq!([get(&gateway, "/healthz").0, bot.greet().status().as_u16()], [503, 503]);
    gateway.world.write("home/server/tokens.json", tokens);
    std::fs::remove_dir_all(gateway.world.path("home/server/audit")).unwrap();
    bot.call("read_more", json!({}));
    assert_has(
        &eventually(|| Some(get(&gateway, "/healthz")).filter(|it| it.0 == 503)).1,
        "its audit log",
    );

    gateway.kill_and_start_again(&["--behind-proxy", "--url", "https://gate.example"]);
    let with_token = gateway
        .http
        .get(gateway.url("/metrics"))
        .header("host", "gate.example")
        .bearer_auth(&gateway.tokens["audit"]);
    assert_eq!(
        [get(&gateway, "/metrics").0, with_token.send().unwrap().status().as_u16()],
        [401, 200]
    );
}

#[test]
fn a_command_that_misses_the_gateway_says_how_to_reach_it() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let said = |args: &[&str]| gateway.world.run(args).stderr;
    assert_has(&said(&["approvals", "list", "--as", "alice"]), "set MACP_RUNTIME_TARGET");
    assert_has(&said(&["audit", "list"]), "home/server/audit");
    assert_eq!(gateway.run_as("alice", &["approvals", "list"]).stderr, "");
    let mut with_tls = gateway.command_as("alice", &["approvals", "list"]);
    with_tls.env_remove("MACP_ALLOW_INSECURE");
    with_tls.env("MACP_TLS_CA_FILE", gateway.world.write("ca.pem", Tls::new().ca));
    assert_has(&Ran::of(&mut with_tls).failure(1), "it does not speak TLS");
}
