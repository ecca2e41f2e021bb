//! What MCP over HTTP demands of a server.

use std::sync::mpsc;

use reqwest::Method;
use serde_json::{Value, json};

use super::{emitting, notification, progress};
use crate::support::gateway::*;
use crate::support::*;

fn outcome(request: reqwest::blocking::RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    (response.status().as_u16(), Messages::of(response).next().unwrap_or_default())
}

#[test]
fn no_header_of_a_clients_reaches_a_server() {
    let (listener, (sender, heads)) =
        (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let executor = tokio::runtime::Runtime::new().unwrap();
    executor.spawn(async move {
        let answer = async move |headers: axum::http::HeaderMap, body: String| {
            sender.send(format!("{headers:?} {body}")).unwrap();
            let id = serde_json::from_str::<Value>(&body).unwrap_or_default()["id"].take();
            axum::Json(json!({"jsonrpc": "2.0", "id": id, "result": {"tools": [], "content": []}}))
        };
        axum::serve(
            tokio::net::TcpListener::from_std(listener).unwrap(),
            axum::Router::new().fallback(answer),
        )
        .await
    });
    let mut world = World::new();
    world.set("BANK_KEY", "the-gateways-own");
    let servers = json!({"servers": {"bank": {"url": url, "bearer_env": "BANK_KEY"}}});
    let gateway = Gateway::start_in(world, &merged(team_policy(json!({})), servers), &[]);
    let bot = gateway.stateless("bot");
    let (status, reply) = outcome(
        bot.calling(1, "read_note", json!({})).header("cookie", "crumb").header("x-team", "crumb"),
    );
    assert_eq!((status, &reply["result"]["content"]), (200, &json!([])));
    let heard: String = heads.try_iter().collect();
    assert!(heard.contains("read_note") && heard.contains("Bearer the-gateways-own"), "{heard}");
    assert!(!heard.contains(&bot.token) && !heard.contains("crumb"), "{heard}");
}

#[test]
fn a_foreign_origin_or_host_is_refused_before_anything_else() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (bot, port) = (gateway.stateless("bot"), gateway.address.rsplit(':').next().unwrap());
    let with = |name: &str, value: &str| {
        outcome(bot.calling(1, "read_note", json!({})).header(name, value)).0
    };
    for (name, value) in [
        ("origin", "https://evil.example"),
        ("origin", "null"),
        ("origin", "http://localhost:1"),
        ("host", "evil.example"),
        ("host", "localhost.evil.example"),
        ("host", "192.0.2.1"),
    ] {
        assert_eq!(with(name, value), 403, "{name}: {value}");
        for path in ["/", "/metrics", "/api/calls", "/records"] {
            assert_eq!(outcome(gateway.http.get(gateway.url(path)).header(name, value)).0, 403);
        }
    }
    assert_eq!(gateway.world.received(), [""; 0]);
    assert_eq!(
        [
            with("origin", &format!("http://localhost:{port}")),
            with("host", "LOCALHOST"),
            with("x-no-origin", "")
        ],
        [200; 3]
    );
}

#[test]
fn requests_with_one_id_each_get_only_their_own() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (bot, other) = (gateway.stateless("bot"), gateway.stateless("other"));
    let clients = [bot.clone(), bot, other, gateway.session("bot"), gateway.session("bot")];
    let begin = |(index, client): (usize, &Agent)| {
        let mut arguments = emitting(&[progress(&format!("for {index}"))], false);
        arguments["text"] = index.into();
        client.begin_call(1, "write_note", arguments)
    };
    let responses: Vec<_> = clients.iter().enumerate().map(begin).collect();
    gateway.await_held("alice", 5).iter().rev().for_each(|id| gateway.vote("alice", "approve", id));
    for (index, response) in responses.into_iter().enumerate() {
        let mut messages: Vec<_> = response.collect();
        let reply = messages.pop().unwrap();
        assert_eq!(reply["id"], 1);
        assert_has(text(&reply), &format!(r#""text":{index}"#));
        assert!(messages.iter().all(|it| it["params"]["progressToken"] == 1), "{messages:?}");
        let said = messages
            .iter()
            .filter_map(|it| it["params"]["message"].as_str().filter(|it| it.starts_with("for ")));
        assert_eq!(Vec::from_iter(said), [format!("for {index}")]);
    }
}

#[test]
fn a_servers_request_goes_to_its_own_session_and_its_answer_comes_back() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (one, two) = (gateway.session("bot"), gateway.session("bot"));
    let asking = |who| {
        emitting(
            &[json!({"jsonrpc": "2.0", "id": 7, "method": "roots/list", "params": {"who": who}})],
            true,
        )
    };
    let mut responses =
        [(&one, "one"), (&two, "two")].map(|(it, who)| it.begin_call(1, "read_note", asking(who)));
    assert_eq!(
        responses.each_mut().map(|it| it.next().unwrap()["params"]["who"].take()),
        ["one", "two"]
    );
    assert_eq!(outcome(one.calling(1, "read_note", json!({}))).1["error"]["code"], -32600);
    assert_eq!(
        outcome(two.post(json!({"jsonrpc": "2.0", "id": 7, "result": {"roots": ["mine"]}}))).0,
        202
    );
    eventually(|| gateway.world.received().into_iter().find(|line| line.contains("mine")));

    // With nothing open, it waits for the next stream.
    let three = gateway.session("bot");
    let news =
        emitting(&[notification("notifications/resources/updated", json!({"uri": "a:b"}))], false);
    assert_eq!(three.notify("notifications/poke", news), 202);
    assert_eq!(three.listen().next().unwrap()["params"]["uri"], "a:b");
}

#[test]
fn a_call_on_a_line_of_its_own_inside_a_ping_stays_a_ping() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let call = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write_note"}}"#;
    for line_break in ["\n", "\r\n", "\r"] {
        let ping = format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"x":{line_break}{call}{line_break}}}}}"#
        );
        assert_eq!(outcome(gateway.session("bot").post(ping)).1["result"], json!({}));
    }
    let carriers: Vec<_> =
        gateway.world.received().into_iter().filter(|line| line.contains("write_note")).collect();
    assert!(
        carriers.len() == 3
            && carriers
                .iter()
                .all(|line| line.contains(r#""method":"ping""#) && !line.contains('\r'))
    );
}

#[test]
fn headers_must_agree_with_the_body() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let schema = json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}});
    gateway.world.write(
        "tools.json",
        json!({"tools": [{"name": "read_in", "inputSchema": schema}]}).to_string(),
    );
    let (bot, session) = (gateway.stateless("bot"), gateway.session("bot"));
    bot.ask("tools/list", json!({}));
    let edited = |client: &Agent, tool: &str, name: &'static str, values: &[&str]| {
        let (http, request) = client.calling(1, tool, json!({"region": "eu"})).build_split();
        let mut request = request.unwrap();
        request.headers_mut().remove(name);
        values.iter().for_each(|it| _ = request.headers_mut().append(name, it.parse().unwrap()));
        let response = http.execute(request).unwrap();
        (response.status().as_u16(), Messages::of(response).reply()["error"]["code"].as_i64())
    };
    for (client, tool, name, values) in [
        (&bot, "write_note", "mcp-name", &["read_note"][..]),
        (&bot, "write_note", "mcp-name", &["write_note", "read_note"]),
        (&bot, "write_note", "mcp-name", &[]),
        (&bot, "write_note", "mcp-method", &["ping"]),
        (&bot, "write_note", "mcp-protocol-version", &["2025-11-25"]),
        (&session, "write_note", "mcp-name", &["read_note"]),
        (&bot, "read_in", "mcp-param-region", &["us"]),
        (&bot, "read_in", "mcp-param-region", &[]),
    ] {
        assert_eq!(edited(client, tool, name, values), (400, Some(-32020)), "{name}: {values:?}");
    }
    assert!(gateway.logged().is_empty());
    assert_eq!(edited(&bot, "read_in", "mcp-param-region", &["=?base64?ZXU=?="]), (200, None));
    assert_eq!(edited(&session, "read_note", "mcp-protocol-version", &["1999-01-01"]).0, 400);
}

#[test]
fn a_session_is_its_callers_alone_until_it_is_deleted() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (bot, mut thief) = (gateway.session("bot"), gateway.stateless("other"));
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    assert_eq!(
        [outcome(thief.post(&ping)).0, outcome(thief.with_method(Method::GET)).0],
        [400, 405]
    );
    thief.session = bot.session.clone();
    for request in
        [thief.post(&ping), thief.with_method(Method::GET), thief.with_method(Method::DELETE)]
    {
        assert_eq!(outcome(request).0, 404);
    }
    for (body, code) in
        [("{", -32700), ("[]", -32600), (r#"{"id":1,"method":"ping","Method":"x"}"#, -32600)]
    {
        let (status, reply) = outcome(bot.post(body));
        assert_eq!((status, &reply["error"]["code"]), (400, &json!(code)));
    }
    assert_eq!(outcome(bot.with_method(Method::POST).body(ping.to_string())).0, 415);

    let held = bot.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    assert_eq!(
        [outcome(bot.with_method(Method::DELETE)).0, outcome(bot.post(&ping)).0],
        [200, 404]
    );
    assert_has(held.reply()["error"]["message"].as_str().unwrap(), "was not run");
    eventually(|| (gateway.show("alice", &id)["state"] == "cancelled").then_some(()));
}

#[test]
fn a_dropped_response_cancels_a_stateless_call_and_puts_a_sessions_by() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let held = gateway.stateless("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    drop(held);
    eventually(|| (gateway.show("alice", &id)["state"] == "cancelled").then_some(()));

    let session = gateway.session("bot");
    let held = session.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    drop(held);
    eventually(|| {
        (gateway.world.run(&["audit", "verify", "home/server/audit", "--json"]).json()["logs"][0]["records"] == 8).then_some(())
    });
    gateway.vote("alice", "approve", &id);
    eventually(|| gateway.logged()[1]["commitment_hash"].as_str().map(drop));
    session.ask("ping", json!({}));
    assert_eq!(gateway.world.writes(), 0);
    assert_eq!(
        gateway.session("bot").call("write_note", json!({}))["result"]["_meta"][COMMITMENT]["session_id"],
        id
    );

    let held = session.begin_call(2, "write_note", json!({}));
    let id = gateway.held("alice");
    assert_eq!(session.notify("notifications/cancelled", json!({"requestId": 2})), 202);
    assert!(held.into_iter().all(|message| message["method"] == "notifications/progress"));
    eventually(|| (gateway.show("alice", &id)["state"] == "cancelled").then_some(()));
    assert_eq!(gateway.world.writes(), 1);
}
