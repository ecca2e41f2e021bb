//! The catalog alone, with its servers played by hand.

use serde_json::{Value, json};

use super::*;
use crate::testing::policy;
use crate::wire::jsonrpc::ErrorCode;

const A: ServerId = ServerId(0);
const B: ServerId = ServerId(1);

struct Bench {
    catalog: Catalog,
    /// What servers have been sent, and no test has taken.
    sent: Vec<(ServerId, Value)>,
    /// Replies and notifications.
    heard: Vec<Value>,
    restarts: Vec<ServerId>,
    troubles: Vec<String>,
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn id_of(message: &Value) -> Id {
    Id::parse(&message["id"].to_string()).unwrap()
}

fn frame(message: Value) -> Ungated {
    Ungated::unless_call(message.to_string()).unwrap()
}

fn tools(names: &[&str]) -> Value {
    json!({"tools": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()})
}

impl Bench {
    /// A server for each prefix. The tool `hidden` is denied.
    fn new(prefixes: &[&str]) -> Self {
        let servers = ["a", "b"]
            .into_iter()
            .zip(prefixes)
            .map(|(key, prefix)| (key, json!({"command": "x", "prefix": prefix})));
        let rules =
            json!([{"tool": "hidden", "effect": "deny"}, {"tool": "misspelt", "effect": "deny"}]);
        let document = json!({"version": 2, "default": "allow", "servers": Value::from_iter(servers), "rules": rules});
        let (sent, heard, restarts, troubles) = Default::default();
        Self { catalog: Catalog::new(policy(document).into()), sent, heard, restarts, troubles }
    }

    fn collect(&mut self) -> &mut Self {
        let mail = self.catalog.take_mail().unwrap_or_default();
        self.sent
            .extend(mail.to_servers.iter().map(|(server, line)| (*server, parse(line.as_str()))));
        self.heard.extend(
            mail.to_client
                .iter()
                .chain(mail.replies.iter().map(|(_, line)| line))
                .map(|line| parse(line)),
        );
        self.restarts.extend(mail.restarts);
        self.troubles.extend(mail.troubles);
        self
    }

    fn route(&mut self, method: &str, params: Value, is_refreshed: bool) -> Route {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.catalog.route(&id_of(&request), method, &request.to_string(), is_refreshed, 0)
    }

    fn owner(&mut self, method: &str, params: Value) -> Option<ServerId> {
        match self.route(method, params, true) {
            Route::To(server, _) => Some(server),
            Route::Error(ErrorCode::InvalidParams, _) => None,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn take(&mut self, server: ServerId) -> Value {
        let first = self
            .collect()
            .sent
            .iter()
            .position(|(to, _)| *to == server)
            .expect("it was sent nothing");
        self.sent.remove(first).1
    }

    /// Answers what `server` was sent first, and gives that request. A `code` makes it an error.
    #[track_caller]
    fn answer(&mut self, server: ServerId, body: Value) -> Value {
        let (request, key) =
            (self.take(server), if body["code"].is_null() { "result" } else { "error" });
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], key: body});
        assert!(self.catalog.on_response(server, &id_of(&request), &reply.to_string()));
        request
    }

    fn gather(&mut self, method: &str, answers: [Value; 2]) -> Value {
        assert!(matches!(self.route(method, json!({}), false), Route::Gathered));
        [A, B].into_iter().zip(answers).for_each(|(server, body)| drop(self.answer(server, body)));
        self.collect().heard.pop().unwrap()
    }

    fn ask_client(&mut self, server: ServerId) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "roots/list"});
        parse(
            &self
                .catalog
                .on_server_request(
                    server,
                    Some(&id_of(&request)),
                    "roots/list",
                    request.to_string(),
                )
                .unwrap(),
        )
    }

    fn answer_server(&mut self, request: &Value) {
        self.catalog.on_client_response(
            Some(&id_of(request)),
            frame(json!({"id": request["id"], "result": {}})),
        );
    }
}

#[test]
fn one_server_keeps_its_own_ids_and_pages() {
    let mut bench = Bench::new(&[""]);
    for method in ["initialize", "tools/list", "tools/call", "tasks/get", "unheard/of"] {
        assert!(matches!(bench.route(method, json!({"cursor": "2"}), false), Route::To(A, None)));
    }
    let request = bench.ask_client(A);
    bench.answer_server(&request);
    assert_eq!((&request["id"], &bench.take(A)["id"]), (&json!(0), &json!(0)));
    let page = r#"{"result": {"tools": [ {"name": "t"} ], "nextCursor": "2"}}"#;
    assert_eq!(bench.catalog.on_tool_page(A, true, page.into()), page);
}

#[test]
fn one_server_or_many_hide_the_same_tools_and_warn_once() {
    let (mut one, mut many) = (Bench::new(&[""]), Bench::new(&["", "b_"]));
    for _ in 0..2 {
        let page = one.catalog.on_tool_page(
            A,
            true,
            json!({"result": tools(&["hidden", "t"])}).to_string(),
        );
        assert_eq!(parse(&page)["result"], tools(&["t"]));
        let merged = many.gather("tools/list", [tools(&["hidden", "t"]), tools(&["t", "hidden"])]);
        assert_eq!(merged["result"], tools(&["t", "b_t"]));
    }
    for mut bench in [one, many] {
        let troubles = &bench.collect().troubles;
        assert!(matches!(&troubles[..], [warning] if warning.contains("rules[1]")), "{troubles:?}");
    }
}

#[test]
fn an_unknown_name_waits_for_one_listing_that_follows_every_page() {
    let mut bench = Bench::new(&["", ""]);
    let call = json!({"name": "late", "_meta": {"progressToken": 1, "version": 2}});
    for _ in 0..2 {
        assert!(matches!(
            bench.route("tools/call", call.clone(), false),
            Route::Later { is_refreshed: true }
        ));
    }
    assert_eq!(bench.answer(A, tools(&["t"]))["params"], json!({"_meta": {"version": 2}}));
    bench.answer(B, json!({"tools": [], "nextCursor": "2"}));
    assert!(bench.catalog.is_busy());
    assert_eq!(bench.answer(B, tools(&["late"]))["params"]["cursor"], "2");
    assert!(!bench.catalog.is_busy() && bench.collect().sent.is_empty() && bench.heard.is_empty());
    assert_eq!(
        ["t", "late", "none"].map(|name| bench.owner("tools/call", json!({"name": name}))),
        [Some(A), Some(B), None]
    );

    bench
        .catalog
        .on_server_request(B, None, "notifications/tools/list_changed", "{}".into())
        .unwrap();
    assert!(matches!(bench.route("tools/call", call, false), Route::Later { .. }));
}

#[test]
fn an_empty_cursor_is_followed_until_the_list_starts_again() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("tools/list", json!({}), false);
    let page = |name| json!({"tools": [{"name": name}], "nextCursor": ""});
    bench.answer(A, page("first"));
    assert_eq!(bench.answer(A, tools(&["second"]))["params"]["cursor"], "");
    bench.answer(B, page("only"));
    bench.answer(B, page("only"));
    assert!(bench.collect().sent.is_empty());
    assert_eq!(
        ["second", "only"].map(|name| bench.owner("tools/call", json!({"name": name}))),
        [Some(A), Some(B)]
    );
}

#[test]
fn a_name_that_two_servers_offer_goes_to_neither() {
    let mut bench = Bench::new(&["", ""]);
    let reply = bench.gather("tools/list", [tools(&["z", "same", "z"]), tools(&["same", "own"])]);
    assert!(
        reply["error"]["message"]
            .as_str()
            .unwrap()
            .contains(r#"a and b both offer the tool "same""#)
    );
    assert_eq!(
        ["same", "z", "own"].map(|name| bench.owner("tools/call", json!({"name": name}))),
        [None, Some(A), Some(B)]
    );
}

#[test]
fn a_resource_goes_by_its_uri_then_a_template_then_its_scheme() {
    let mut bench = Bench::new(&["", ""]);
    let listing = |uri| json!({"resources": [{"uri": uri}]});
    bench.gather("resources/list", [listing("db://users/1"), listing("file:///a")]);
    let templates = json!({"resourceTemplates": [{"uriTemplate": "db://users/{id}"}]});
    bench.gather("resources/templates/list", [json!({"code": -32601}), templates]);
    let uris = ["db://users/1", "db://users/2", "file:///b", "db://other", "mail://x"];
    assert_eq!(
        uris.map(|uri| bench.owner("resources/read", json!({"uri": uri}))),
        [Some(A), Some(B), Some(B), None, None]
    );
}

#[test]
fn a_prompt_loses_its_prefix_and_a_task_goes_to_its_one_owner() {
    let mut bench = Bench::new(&["a_", "b_"]);
    let Route::To(B, Some(line)) = bench.route("prompts/get", json!({"name": "b_p"}), false) else {
        panic!()
    };
    assert_eq!(parse(line.as_str())["params"]["name"], "p");
    [(A, "both"), (B, "both"), (B, "own")]
        .into_iter()
        .for_each(|(server, task)| bench.catalog.claim_task(server, task));
    assert_eq!(
        ["own", "both", "none"].map(|task| bench.owner("tasks/get", json!({"taskId": task}))),
        [Some(B), None, None]
    );
}

#[test]
fn an_unknown_method_goes_to_one_server_at_a_time() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("unheard/of", json!({}), false);
    bench.answer(A, json!({"done": true}));
    assert!(bench.collect().sent.is_empty());
    assert_eq!(
        bench.gather("unheard/of", [json!({"code": -32601}), json!({"by": "b"})])["result"]["by"],
        "b"
    );
}

#[test]
fn a_silent_server_is_left_out_and_cannot_be_answered_for() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("tools/list", json!({}), false);
    bench.answer(A, tools(&["t"]));
    let unanswered = id_of(&bench.take(B));
    assert!(!bench.catalog.on_response(A, &unanswered, r#"{"result":{}}"#));
    bench.catalog.on_tick(bench.catalog.next_deadline().unwrap());
    assert_eq!(bench.collect().heard[0]["result"], tools(&["t"]));
    assert!(
        bench.catalog.next_deadline().is_none() && !bench.catalog.on_response(B, &unanswered, "{}")
    );
}

#[test]
fn a_cancelled_listing_is_cancelled_with_each_server_that_still_works_on_it() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("tools/list", json!({}), false);
    bench.answer(A, tools(&[]));
    let unanswered = bench.take(B);
    bench.catalog.cancel(&Id::parse("1").unwrap());
    assert_eq!(bench.take(B)["params"]["requestId"], unanswered["id"]);
    assert!(bench.sent.is_empty() && bench.heard.is_empty());
}

#[test]
fn handshakes_merge_and_one_that_is_too_large_for_a_tree_is_left_out() {
    let hello =
        |version, capabilities| json!({"protocolVersion": version, "capabilities": capabilities});
    let mut bench = Bench::new(&["", ""]);
    let merged = bench.gather(
        "initialize",
        [hello("2025-11-25", json!({"prompts": {}})), hello("2025-06-18", json!({"logging": {}}))],
    );
    assert_eq!(merged["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(
        merged["result"]["capabilities"],
        json!({"logging": {}, "prompts": {}, "tools": {"listChanged": true}})
    );

    let merged = bench
        .gather("initialize", [hello("1", json!({"x": vec![0; 20_000]})), hello("2", json!({}))]);
    assert_eq!(merged["result"]["protocolVersion"], "2");
    assert!(bench.troubles[0].contains("server a failed initialize"));
}

#[test]
fn requests_wait_for_the_restart_that_a_failed_probe_causes() {
    let mut bench = Bench::new(&["", ""]);
    let reply = bench.gather(
        "server/discover",
        [json!({"supportedVersions": ["2026-07-28"]}), json!({"code": -32601})],
    );
    assert_eq!((&reply["error"]["code"], &bench.restarts[..]), (&json!(-32601), &[A][..]));
    assert!(matches!(
        bench.route("initialize", json!({}), false),
        Route::Later { is_refreshed: false }
    ));
    assert!(bench.catalog.is_busy() && !bench.catalog.is_heard(A));
    bench.catalog.on_server_back(A);
    assert!(!bench.catalog.is_busy() && bench.collect().sent.is_empty());
    assert!(bench.gather("initialize", [json!({}), json!({})])["result"].is_object());
}

#[test]
fn a_server_that_comes_back_is_greeted_before_it_is_used_and_gets_no_stale_answer() {
    for prefixes in [&[""][..], &["", ""]] {
        let mut bench = Bench::new(prefixes);
        if let Route::Gathered =
            bench.route("initialize", json!({"capabilities": {"roots": {}}}), false)
        {
            bench.answer(A, json!({}));
            bench.answer(B, json!({}));
        }
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        bench.catalog.on_client_notification("notifications/initialized", frame(ready));
        let old_question = bench.ask_client(A);

        bench.catalog.on_server_gone(A);
        assert_eq!(bench.catalog.has_server(), prefixes.len() > 1);
        bench.collect().sent.clear();
        bench.heard.clear();
        bench.catalog.on_server_back(A);
        assert!(!bench.catalog.is_up(A));
        assert_eq!(bench.answer(A, json!({}))["params"], json!({"capabilities": {"roots": {}}}));
        assert_eq!(bench.take(A)["method"], "notifications/initialized");
        assert!(bench.catalog.is_up(A));
        assert_eq!(
            bench.heard,
            [json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed", "params": {}})]
        );

        let new_question = bench.ask_client(A);
        bench.answer_server(&old_question);
        assert!(bench.collect().sent.is_empty());
        bench.answer_server(&new_question);
        assert_eq!(bench.take(A)["id"], 0);

        bench.catalog.on_server_gone(A);
        bench.catalog.on_server_back(A);
        bench.answer(A, json!({"code": -32603}));
        assert!(!bench.catalog.is_heard(A));
    }
}
