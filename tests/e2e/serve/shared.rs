//! One server for all callers.

use serde_json::{Value, json};

use super::{emitting, notification, progress};
use crate::support::gateway::*;
use crate::support::*;

fn sharing() -> Gateway {
    let mut policy = team_policy(json!({}));
    policy["servers"]["notes"]["shared"] = true.into();
    Gateway::start(&policy, &[])
}

fn received(gateway: &Gateway, part: &str) -> Vec<Value> {
    let lines = gateway.world.received().into_iter().filter(|line| line.contains(part));
    lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
}

#[test]
fn it_is_greeted_once_and_each_client_hears_only_its_own() {
    let gateway = sharing();
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let mut others_news = other.listen();
    let mut waiting = other.begin_call(1, "read_more", emitting(&[progress("other's")], true));
    assert_eq!(
        waiting.next().unwrap()["params"],
        json!({"progressToken": 1, "progress": 1, "message": "other's"})
    );

    let said = [
        notification("notifications/message", json!({"level": "info", "data": "bot's secret"})),
        notification("notifications/resources/updated", json!({"uri": "bot:secret"})),
        json!({"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": {"message": "bot's secret"}}),
        progress("bot's"),
        notification("notifications/prompts/list_changed", json!({})),
    ];
    let heard: Vec<_> = bot
        .begin_call(1, "read_more", emitting(&said, false))
        .map(|it| it["method"].clone())
        .collect();
    assert_eq!(heard, [said[3]["method"].clone(), said[4]["method"].clone(), Value::Null]);
    assert_eq!(others_news.next().unwrap(), said[4]);
    eventually(|| received(&gateway, "this server is shared").pop());

    // The same id, which is not in flight for this client.
    bot.notify("notifications/cancelled", json!({"requestId": 1}));
    bot.ask("ping", json!({}));
    assert!(received(&gateway, "notifications/cancelled").is_empty());
    other.notify("notifications/cancelled", json!({"requestId": 1}));
    let cancelled = eventually(|| received(&gateway, "notifications/cancelled").pop());
    assert_eq!(cancelled["params"]["requestId"], received(&gateway, "other's")[0]["id"]);
    assert_eq!(waiting.next(), None);
    assert_eq!(received(&gateway, r#""initialize""#).len(), 1);
}

#[test]
fn a_task_is_known_only_to_the_client_that_made_it() {
    let gateway = sharing();
    for (bot, other) in [
        (gateway.session("bot"), gateway.session("other")),
        (gateway.stateless("bot"), gateway.stateless("other")),
    ] {
        let made = json!({"resultType": "task", "taskId": "t1", "status": "working"}).to_string();
        assert_eq!(
            bot.call("read_more", json!({"script": {"result": made}}))["result"]["taskId"],
            "t1"
        );
        let get = json!({"taskId": "t1", "script": {"result": made}});
        assert_eq!(bot.ask("tasks/get", get.clone())["result"]["status"], "working");
        let related = json!({"_meta": {"io.modelcontextprotocol/related-task": {"taskId": "t1"}}});
        let before = gateway.world.received().len();
        for (method, params) in [
            ("tasks/get", get.clone()),
            ("tasks/cancel", get.clone()),
            ("Tasks/Get", get),
            ("tasks/get", json!({"TaskId": "t1"})),
            ("tasks/list", json!({})),
            ("ping", related),
        ] {
            assert!(other.ask(method, params)["error"].is_object(), "{method}");
        }
        assert_eq!(gateway.world.received().len(), before);
    }
}

#[test]
fn when_it_dies_nothing_is_sent_again_and_the_next_call_starts_another() {
    let gateway = sharing();
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let running = other.begin_call(1, "write_note", emitting(&[progress("begun")], true));
    gateway.vote("alice", "approve", &gateway.held("alice"));
    eventually(|| (gateway.world.writes() == 1).then_some(()));
    bot.call("read_more", json!({"script": {"exit": 1}}));
    assert_has(refusal(&running.reply()), "UNKNOWN_OUTCOME");
    for agent in [&bot, &other] {
        eventually(|| agent.ask("ping", json!({}))["result"].as_object().map(drop));
    }
    assert_eq!((gateway.world.writes(), received(&gateway, r#""initialize""#).len()), (1, 2));
}

#[test]
fn a_client_that_reads_nothing_holds_up_no_other() {
    let gateway = sharing();
    let (bot, other) = (gateway.session("bot"), gateway.session("other"));
    let large = json!({"script": {"bytes": 12 << 20}});
    let unread: Vec<_> = (0..5).map(|id| bot.begin_call(id, "read_more", large.clone())).collect();
    assert_has(text(&other.call("read_more", json!({}))), "read_more");
    let last = unread.into_iter().map(Messages::reply).last().unwrap();
    assert_has(refusal(&last), "left too much unread");
}
