//! Merging answers, and finding a request's server.

use super::*;

#[test]
fn one_server_keeps_its_own_ids_and_pages() {
    let mut bench = Bench::new(&[""]);
    for method in ["initialize", "tools/list", "tools/call", "tasks/get", "unheard/of"] {
        assert!(matches!(bench.route(method, json!({"cursor": "2"})), Route::To(A, None)));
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
        assert!(matches!(bench.route("tools/call", call.clone()), Route::Later(_)));
    }
    assert_eq!(bench.answer(A, tools(&["t"]))["params"], json!({"_meta": {"version": 2}}));
    bench.answer(B, json!({"tools": [], "nextCursor": "2"}));
    assert_eq!(bench.answer(B, tools(&["late"]))["params"]["cursor"], "2");
    assert!(bench.collect().sent.is_empty() && bench.heard.is_empty());
    assert_eq!(
        ["t", "late", "none"].map(|name| bench.owner("tools/call", json!({"name": name}))),
        [Some(A), Some(B), None]
    );

    bench.change_tools(B);
    assert!(matches!(bench.route("tools/call", call), Route::To(B, _)), "it keeps its name");
}

#[test]
fn an_empty_cursor_is_followed_until_the_list_starts_again() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("tools/list", json!({}));
    let page = |name| json!({"tools": [tool(name)], "nextCursor": ""});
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
    let Route::To(B, Some(line)) = bench.route("prompts/get", json!({"name": "b_p"})) else {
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
    bench.route("unheard/of", json!({}));
    bench.answer(A, json!({"done": true}));
    assert!(bench.collect().sent.is_empty());
    assert_eq!(
        bench.gather("unheard/of", [json!({"code": -32601}), json!({"by": "b"})])["result"]["by"],
        "b"
    );
}

#[test]
fn a_cancelled_listing_is_cancelled_with_each_server_that_still_works_on_it() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("tools/list", json!({}));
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
        json!({"logging": {}, "prompts": {"listChanged": true}, "tools": {"listChanged": true}})
    );

    let merged = bench
        .gather("initialize", [hello("1", json!({"x": vec![0; 20_000]})), hello("2", json!({}))]);
    assert_eq!(merged["result"]["protocolVersion"], "2");
    assert!(bench.troubles[0].contains("server a failed initialize"));
}

#[test]
fn a_collision_or_an_invalid_schema_loses_that_tool_alone_with_one_warning() {
    let mut bench = Bench::new(&["", ""]).greeted();
    let mut second = tools(&["same", "hidden", "own", "bad_input", "bad_output"]);
    second["tools"][3]["inputSchema"] = json!({"type": "string"});
    second["tools"][4]["outputSchema"] = json!({"type": "array"});
    for _ in 0..2 {
        let reply = bench.gather("tools/list", [tools(&["z", "same", "hidden"]), second.clone()]);
        assert_eq!(reply["result"], tools(&["z", "own"]));
    }
    let count = |part| bench.troubles.iter().filter(|warning| warning.contains(part)).count();
    let parts = [r#"a and b both offer the tool "same""#, "bad_input", "bad_output", "both offer"];
    assert_eq!(parts.map(count), [1; 4]);
    assert_eq!(
        ["same", "z", "own"].map(|name| bench.owner("tools/call", json!({"name": name}))),
        [None, Some(A), Some(B)]
    );
}

#[test]
fn a_tool_that_is_denied_on_one_server_collides_with_nothing() {
    let servers = json!({"a": {"command": "x"}, "b": {"command": "x"}});
    let rules = json!([{"server": "a", "tool": "same", "effect": "deny"}]);
    let document = json!({"version": 2, "default": "allow", "servers": servers, "rules": rules});
    let mut bench = Bench::of(policy(document));
    let reply = bench.gather("tools/list", [tools(&["same"]), tools(&["same"])]);
    assert_eq!((&reply["result"], bench.troubles.len()), (&tools(&["same"]), 0));
    assert_eq!(bench.owner("tools/call", json!({"name": "same"})), Some(B));
}

#[test]
fn a_server_is_asked_only_for_what_it_declared() {
    let mut bench = Bench::new(&["", ""]);
    bench.gather("initialize", [hello(), json!({"capabilities": {"prompts": {}}})]);
    bench.route("prompts/list", json!({}));
    bench.answer(B, json!({"prompts": []}));
    assert_eq!(bench.reply()["result"], json!({"prompts": []}));
    bench.route("resources/list", json!({}));
    assert_eq!(bench.reply()["error"]["code"], -32601);
    assert_eq!(bench.owner("tools/call", json!({"name": "unlisted"})), Some(A));
    assert!(bench.sent.is_empty());
}

#[test]
fn an_unlisted_page_goes_to_the_server_whose_tool_named_it() {
    let mut bench = Bench::new(&["", ""]);
    let read = json!({"uri": "ui://chart"});
    let Route::Later(waiting) = bench.route("resources/read", read.clone()) else { panic!() };
    let mut chart = tools(&["chart"]);
    chart["tools"][0]["_meta"] = json!({"ui": {"resourceUri": "ui://chart"}});
    for (server, listed) in [(A, tools(&["t"])), (B, chart)] {
        bench.answer(server, json!({"resources": []}));
        bench.answer(server, json!({"resourceTemplates": []}));
        bench.answer(server, listed);
    }
    assert!(matches!(bench.resume("resources/read", read, waiting), Route::To(B, _)));
}

#[test]
fn a_task_that_is_older_than_the_gate_is_found_by_asking_and_outlasts_a_restart() {
    let mut bench = Bench::new(&["", ""]);
    let task = json!({"taskId": "old"});
    let Route::Later(waiting) = bench.route("tasks/cancel", task.clone()) else { panic!() };
    assert_eq!(bench.answer(B, task.clone())["method"], "tasks/get");
    assert!(matches!(bench.resume("tasks/cancel", task.clone(), waiting), Route::Later(_)));
    bench.answer(A, json!({"code": -32602}));
    assert!(matches!(bench.resume("tasks/cancel", task.clone(), waiting), Route::To(B, _)));

    bench.catalog.on_server_gone(B);
    bench.catalog.on_server_back(B);
    assert!(matches!(bench.route("tasks/get", task), Route::To(B, _)));
}
