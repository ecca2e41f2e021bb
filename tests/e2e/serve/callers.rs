//! Who calls, what their token lets them do, and that nothing of theirs crosses to another.

use serde_json::{Value, json};

use crate::notifications::receiver;
use crate::support::gateway::*;
use crate::support::*;

#[test]
fn each_role_does_only_its_own_job() {
    let mut gateway = Gateway::start(
        &team_policy(
            json!({"participants": ["alice", "bot", "audit", "ci", "old"], "threshold": 1}),
        ),
        &[],
    );
    gateway.add_member("ci", &["--role", "gate"]);
    gateway.add_member("old", &[]);
    for name in ["alice", "audit", "ci", "old"] {
        assert_eq!(gateway.stateless(name).greet().status(), 403, "{name}");
    }
    let mut stranger = gateway.stateless("bot");
    stranger.token.pop();
    assert_eq!(stranger.greet().headers()["www-authenticate"], "Bearer");

    let held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    for args in [
        &["approvals", "list"][..],
        &["approvals", "approve", &id],
        &["receipt", "keys"],
        &["audit", "export", "--out", "out"],
    ] {
        assert_has(&gateway.run_as("bot", args).failure(1), "only for /mcp");
    }
    for (path, status) in
        [("/metrics", 403), ("/records?since=0&until=1", 403), ("/api/calls", 401)]
    {
        assert_eq!(
            gateway
                .http
                .get(gateway.url(path))
                .bearer_auth(&gateway.tokens["bot"])
                .send()
                .unwrap()
                .status(),
            status
        );
    }
    assert_has(&gateway.run_as("audit", &["approvals", "approve", &id]).failure(1), "only reads");
    assert_has(
        &gateway.run_as("ci", &["approvals", "approve", &id]).failure(1),
        "has the role gate",
    );
    let start = json!({"intent": "x", "participants": ["alice", "bob"]});
    let mut as_alice = Host::start(&mut gateway.command_as("alice", &[])).initialized();
    assert_has(refusal(&as_alice.call("start_session", start)), "POLICY_DENIED");
    assert_eq!(gateway.show("audit", &id)["approvals"], 0);

    gateway.vote("old", "approve", &id);
    assert_eq!(held.reply()["result"]["_meta"][COMMITMENT]["session_id"], id);
    gateway.add_member("gateway", &[]);
    assert_has(
        &gateway.run_as("gateway", &["approvals", "show", &id]).failure(1),
        "the gateway's own",
    );
}

#[test]
fn cards_webhooks_receipts_and_the_log_name_the_caller() {
    let mut world = World::new();
    let posts = receiver(&mut world, &[200, 200]);
    let gateway = Gateway::start_in(world, &team_policy(json!({})), &["--notify-env", "HOOK"]);
    let held = gateway.stateless("bot").begin_call(1, "write_note", json!({}));
    let (id, bot) = (gateway.held("alice"), json!({"id": "bot", "owner": "alice"}));
    assert_eq!(gateway.show("alice", &id)["source"]["caller"], bot);
    assert_has(
        &gateway.run_as("alice", &["approvals", "show", &id]).success(),
        "bot (owner alice) via gateway",
    );
    gateway.vote("alice", "approve", &id);
    held.reply();

    let link =
        format!("http://localhost:{}/#call={id}", gateway.address.rsplit(':').next().unwrap());
    let [held, decided] = [(); 2].map(|()| posts.recv_timeout(PATIENCE).unwrap());
    assert_has(held["text"].as_str().unwrap(), "notes/write_note from bot (owner alice)");
    assert!(held["text"].as_str().unwrap().ends_with(&link));
    assert_eq!(
        [&held["macp"]["caller"], &decided["macp"]["caller"], &gateway.logged()[0]["caller"]],
        [&bot; 3]
    );
    gateway
        .world
        .write("receipt.json", gateway.run_as("audit", &["receipt", "export", &id]).success());
    gateway.world.write("keys.json", gateway.run_as("audit", &["receipt", "keys"]).success());
    let verify =
        ["receipt", "verify", "receipt.json", "--keys", "keys.json", "--require", "witnessed"];
    assert_has(&gateway.world.run(&verify).success(), "bot (owner alice)");
    for (name, count) in [("alice", 1), ("bot", 1), ("other", 0)] {
        let calls = gateway
            .world
            .run(&["audit", "list", "home/server/audit", "--json", "--caller", name])
            .json();
        assert_eq!(calls.as_array().unwrap().len(), count);
    }
}

#[test]
fn a_rule_can_ask_the_owner_exclude_them_or_go_by_the_caller() {
    let rules = json!([
        {"tool": "mine", "effect": "approve", "owner": "ask"},
        {"tool": "four_eyes", "effect": "approve", "participants": ["Alice", "bob"], "owner": "exclude"},
        {"tool": "both", "effect": "approve", "participants": ["alice", "bob"], "threshold": 2, "owner": "exclude"},
        {"tool": "deploy", "when": "caller.id == 'bot' && caller.owner == 'alice'", "effect": "allow"},
    ]);
    let gateway = Gateway::start(&merged(team_policy(json!({})), json!({"rules": rules})), &[]);
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    for (tool, asked) in [("mine", "alice"), ("four_eyes", "bob")] {
        let held = bot.begin_call(1, tool, json!({}));
        let id = gateway.held(asked);
        assert_eq!(gateway.show(asked, &id)["approvers"], json!([asked]));
        gateway.vote(asked, "approve", &id);
        assert_has(text(&held.reply()), tool);
    }
    assert_has(
        refusal(&bot.call("both", json!({}))),
        "excludes the caller's owner, alice, which leaves too few",
    );
    assert_has(refusal(&other.call("mine", json!({}))), "this caller has none");
    assert_has(refusal(&other.call("deploy", json!({}))), "POLICY_DENIED");
    assert_has(text(&bot.call("deploy", json!({}))), r#""tool":"deploy""#);
    let explained = gateway.world.run(&[
        "explain",
        "--policy",
        "gate.json",
        "mine",
        "--caller",
        "bot",
        "--owner",
        "carol",
    ]);
    assert_has(&explained.success(), "approve (1 of carol)");
}

#[test]
fn an_approval_and_a_permit_serve_only_the_caller_who_asked() {
    let policy = merged(team_policy(json!({"permit_ms": 600_000})), json!({"hold_ms": 1}));
    let gateway = Gateway::start(&policy, &[]);
    let (bot, other) = (gateway.session("bot"), gateway.stateless("other"));
    let write = |agent: &Agent, text: &str| agent.call("write_note", json!({"text": text}));
    let until_run = |agent: &Agent, text: &str| {
        eventually(|| Some(write(agent, text)).filter(|it| it["result"]["isError"] != true))
    };
    assert_has(refusal(&write(&bot, "same")), "APPROVAL_PENDING");
    let id = gateway.held("alice");
    gateway.run_as("alice", &["approvals", "approve", &id, "--for", "5m"]).success();
    eventually(|| gateway.logged()[0]["granted_permit"].as_object().map(drop));

    assert_has(refusal(&write(&other, "same")), "APPROVAL_PENDING");
    assert_ne!(gateway.held("alice"), id);
    assert_eq!(gateway.world.writes(), 0);
    assert_eq!(
        until_run(&gateway.stateless("bot"), "same")["result"]["_meta"][COMMITMENT]["session_id"],
        id
    );
    assert_has(refusal(&write(&other, "more")), "APPROVAL_PENDING");
    gateway.await_held("alice", 2);
    assert_eq!(gateway.world.writes(), 1);
}

#[test]
fn a_server_that_takes_all_callers_for_one_is_asked_only_about_their_own_tasks() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let made = json!({"resultType": "task", "taskId": "t1", "status": "working"});
    bot.call("read_more", json!({"script": {"result": made.to_string()}}));
    let list = json!({"script": {"result": json!({"tasks": [made]}).to_string()}});
    assert_eq!(bot.ask("tasks/list", list.clone())["result"]["tasks"], json!([made]));
    assert_eq!(other.ask("tasks/list", list)["result"]["tasks"], json!([]));

    let asked = |agent: &Agent, method: &str, params: Value| {
        let before = gateway.world.received().len();
        agent.ask(method, params);
        json!(gateway.world.received()[before..]).to_string().contains("t1")
    };
    assert!(asked(&gateway.session("bot"), "tasks/get", json!({"taskId": "t1"})));
    let before = gateway.world.received().len();
    other.notify("tasks/cancel", json!({"taskId": "t1"}));
    other.ask("ping", json!({}));
    assert_eq!(gateway.world.received().len(), before + 1);
    for method in ["tasks/get", "tasks/result", "tasks/cancel", "Tasks/Get"] {
        assert!(!asked(&other, method, json!({"taskId": "t1"})), "{method}");
        assert!(!asked(&other, method, json!({"TaskId": "t1"})), "{method}");
    }
    let news = json!({"jsonrpc": "2.0", "method": "notifications/tasks/status", "params": made});
    let hears = |agent: &Agent| {
        let script = json!({"script": {"emit": [news.to_string()]}});
        agent.begin_call(5, "read_more", script).any(|message| message == news)
    };
    assert!(hears(&bot) && !hears(&other));
}

fn server_pids(gateway: &Gateway) -> Vec<u32> {
    let children = Ran::of(
        std::process::Command::new("pgrep").args(["-P", &gateway.process.pid().to_string()]),
    );
    children.stdout.lines().map(|pid| pid.parse().unwrap()).filter(|pid| is_alive(*pid)).collect()
}

#[test]
fn each_client_has_servers_that_stop_when_it_rests_and_its_seen_outlasts_them() {
    let rules = json!([
        {"tool": "read_web", "effect": "allow", "result_label": "web"},
        {"tool": "send", "when": "!('web' in seen)", "effect": "allow", "result_label": "none"},
        {"tool": "write_note", "effect": "approve", "participants": ["alice"]},
    ]);
    let gateway = Gateway::start(
        &merged(team_policy(json!({})), json!({"rules": rules})),
        &["--idle-ms", "300"],
    );
    let clients = [
        gateway.session("bot"),
        gateway.stateless("bot"),
        gateway.session("bot"),
        gateway.stateless("other"),
    ];
    let _stream = clients[0].listen();
    clients[..2].iter().for_each(|it| drop(it.call("read_web", json!({}))));
    let held: Vec<_> = clients.iter().map(|it| it.begin_call(1, "write_note", json!({}))).collect();
    let ids = gateway.await_held("alice", 4);
    assert_eq!(server_pids(&gateway).len(), 4);
    ids.iter().for_each(|id| gateway.vote("alice", "reject", id));
    held.into_iter().for_each(|it| drop(it.reply()));

    eventually(|| server_pids(&gateway).is_empty().then_some(()));
    let may_send = |agent: &Agent| agent.call("send", json!({}))["result"]["isError"] != true;
    assert_eq!(clients.each_ref().map(may_send), [false, false, true, true]);
}

#[test]
fn a_server_that_dies_fails_its_own_clients_call_and_is_back_for_the_next() {
    let mut world = World::new();
    world.set("DB_PASSWORD", "only-here");
    let gateway = Gateway::start_in(world, &team_policy(json!({})), &[]);
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let held = other.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    assert_has(refusal(&bot.call("read_more", json!({"script": {"exit": 3}}))), "UNKNOWN_OUTCOME");
    let secret = || Some(bot.call("read_more", json!({"script": {"env": "DB_PASSWORD"}})));
    let reply: Value = eventually(|| {
        secret().filter(|it| it["result"].is_object() && it["result"]["isError"] != true)
    });
    assert_eq!(text(&reply), "(unset)");
    gateway.vote("alice", "approve", &id);
    assert_has(text(&held.reply()), "write_note");
}
