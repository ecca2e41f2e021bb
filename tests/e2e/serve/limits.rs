//! What one caller, or a stranger, can take.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::support::gateway::*;
use crate::support::*;

#[test]
fn a_caller_cannot_bury_the_approvers() {
    let gateway =
        Gateway::start(&team_policy(json!({})), &["--caller-held", "2", "--caller-asks", "3"]);
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let write = |agent: &Agent, id: u64| agent.begin_call(id, "write_note", json!({"text": id}));
    let _held = [write(&bot, 1), write(&gateway.stateless("bot"), 2)];
    gateway.await_held("alice", 2);
    assert_has(refusal(&write(&bot, 3).reply()), "limit of 2 calls that wait");
    let cancel = |id: u64| {
        bot.notify("notifications/cancelled", json!({"requestId": id}));
        gateway.await_held("alice", 1);
    };
    cancel(1);
    let _third = write(&bot, 4);
    gateway.await_held("alice", 2);
    cancel(4);
    assert_has(refusal(&write(&bot, 5).reply()), "limit of 3 requests for approval in a minute");
    let _others = write(&other, 1);
    gateway.await_held("alice", 2);
}

#[test]
fn an_unused_session_gives_way_and_one_in_use_does_not() {
    let gateway = Gateway::start(&team_policy(json!({})), &["--caller-sessions", "2"]);
    let (first, second) = (gateway.session("bot"), gateway.session("bot"));
    let _stream = first.listen();
    let third = gateway.session("bot");
    assert_eq!(second.request(1, "ping", json!({})).send().unwrap().status(), 404);
    let _held = third.begin_call(1, "write_note", json!({}));
    assert_eq!(gateway.stateless("bot").greet().status(), 429);
    assert!(
        [first, gateway.session("other")]
            .iter()
            .all(|it| it.ask("ping", json!({}))["result"].is_object())
    );
}

#[test]
fn a_caller_over_its_rate_can_still_cancel_and_slows_no_other() {
    let gateway = Gateway::start(
        &team_policy(json!({})),
        &["--caller-rate", "2", "--max-request-bytes", "50000000"],
    );
    let bot = gateway.session("bot");
    let _held = bot.begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    // It leaves a debt of minutes.
    let large =
        json!({"jsonrpc": "2.0", "id": 2, "result": {"padding": "x".repeat(24 << 20)}}).to_string();
    eventually(|| bot.post(&large).send().ok().filter(|it| it.status() == 202));
    let refused = bot.request(3, "ping", json!({})).send().unwrap();
    assert_eq!(
        (refused.status().as_u16(), refused.headers()["retry-after"].to_str().unwrap()),
        (429, "1")
    );
    assert_eq!(Messages::of(refused).reply()["id"], 3);
    assert_eq!(bot.notify("notifications/cancelled", json!({"requestId": 1})), 202);
    eventually(|| (gateway.show("alice", &id)["state"] == "cancelled").then_some(()));
    assert!(gateway.session("other").ask("ping", json!({}))["result"].is_object());
}

#[test]
fn long_ids_endless_answers_and_a_loop_of_sessions_are_refused() {
    let gateway =
        Gateway::start(&team_policy(json!({})), &["--caller-rate", "1", "--caller-sessions", "1"]);
    let long = "x".repeat(300);
    let bot = gateway.session("bot");
    for (id, token) in [(json!(long), json!(1)), (json!(1), json!(long))] {
        let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping", "params": {"_meta": {"progressToken": token}}});
        assert_has(&bot.post(ping).send().unwrap().text().unwrap(), "at most 256 bytes");
    }
    let answer = json!({"jsonrpc": "2.0", "id": 7, "result": {}});
    let taken = (0..2000).take_while(|_| bot.post(&answer).send().unwrap().status() == 202);
    assert!((128..2000).contains(&taken.count()));
    assert_eq!(bot.notify("notifications/cancelled", json!({"requestId": 1})), 202);

    let gateway = Gateway::start(&team_policy(json!({})), &["--caller-sessions", "1"]);
    let bot = gateway.stateless("bot");
    let greet = || bot.greet().text().unwrap();
    eventually(|| {
        let answers =
            std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(greet)).map(|it| it.join()));
        answers.into_iter().flatten().find(|it| it.contains("limit of 1 new sessions a second"))
    });
}

#[test]
fn slow_oversized_and_unauthenticated_requests_are_refused_without_their_bodies() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let head = |token: &str, rest: &str| {
        format!(
            "POST /mcp HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\nauthorization: Bearer {token}\r\n{rest}"
        )
    };
    let token = &gateway.tokens["bot"];
    let cases = [
        (head("wrong", "content-length: 999999\r\n\r\n"), "HTTP/1.1 401"),
        (head(token, "content-length: 9999999999\r\n\r\n"), "HTTP/1.1 413"),
        (head(token, "content-length: 100\r\n\r\n{"), "HTTP/1.1 408"),
        (head(token, "x-never-ends: "), ""),
        ("POST /api/sign-in HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: 9\r\n\r\n".to_owned(), "HTTP/1.1 408"),
        (String::new(), ""),
    ];
    let open = |(request, status): &(String, &'static str)| {
        let mut stream = TcpStream::connect(&gateway.address).unwrap();
        stream
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| stream.write_all(request.as_bytes()))
            .unwrap();
        (stream, *status)
    };
    let streams = cases.each_ref().map(open);
    assert!(gateway.session("bot").ask("ping", json!({}))["result"].is_object());
    for (mut stream, status) in streams {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).expect("the gateway closes the connection");
        assert_eq!(answer.get(..12).unwrap_or_default(), status);
    }
    let endless = reqwest::blocking::Body::new(std::io::repeat(b' ').take(64 << 20));
    let sent = gateway.stateless("bot").post("").body(endless).send();
    assert!(sent.map_or(true, |response| response.status() == 413));
}
