//! Servers that are late, that go, and that come back.

use super::*;

#[test]
fn a_late_server_costs_one_wait_and_is_taken_in_without_displacing_a_name() {
    let mut bench = Bench::new(&["", ""]);
    bench.route("initialize", json!({}));
    bench.answer(B, hello());
    assert!(bench.news().is_empty());
    assert_eq!(bench.wait(), 7000);
    let capabilities = &bench.reply()["result"]["capabilities"];
    for list in ["tools", "prompts", "resources"] {
        assert_eq!(capabilities[list]["listChanged"], true);
    }
    bench.finish_handshake();
    bench.take(B);

    bench.route("ping", json!({}));
    bench.answer(B, json!({}));
    assert_eq!(bench.reply()["result"], json!({}));
    bench.route("prompts/list", json!({}));
    assert_eq!(bench.reply()["result"], json!({"prompts": []}));
    bench.route("tools/list", json!({}));
    bench.answer(B, tools(&["same"]));
    assert_eq!(bench.reply()["result"], tools(&["same"]));

    assert_eq!(bench.answer(A, hello())["method"], "initialize");
    assert_eq!(bench.take(A)["method"], "notifications/initialized");
    assert_eq!(bench.news(), [TOOLS_CHANGED]);
    let whole = bench.gather("tools/list", [tools(&["same", "own"]), tools(&["same"])]);
    assert_eq!(whole["result"], tools(&["own", "same"]));
    assert_eq!(bench.owner("tools/call", json!({"name": "same"})), Some(B));
}

#[test]
fn a_partial_list_is_not_to_be_kept_and_its_rest_is_announced() {
    let mut bench = Bench::new(&["", ""]).greeted();
    let kept = json!({"tools": [tool("t")], "ttlMs": 60_000});
    for patience in [7000, 0] {
        bench.route("tools/list", json!({}));
        bench.answer(A, kept.clone());
        assert_eq!(bench.wait(), patience);
        assert_eq!(bench.reply()["result"], json!({"tools": [tool("t")], "ttlMs": 0}));
    }
    let unanswered = id_of(&bench.sent[0].1);
    assert!(!bench.catalog.on_response(A, &unanswered, r#"{"result":{}}"#), "a answered for b");

    for _ in 0..2 {
        bench.answer(B, tools(&["slow"]));
    }
    assert_eq!(bench.news(), [TOOLS_CHANGED]);
    bench.route("tools/list", json!({}));
    bench.answer(A, kept);
    assert_eq!(bench.reply()["result"]["tools"], tools(&["t", "slow"])["tools"]);
    // What came late served once.
    assert_eq!(
        bench.gather("tools/list", [tools(&[]), tools(&["new"])])["result"],
        tools(&["new"])
    );
}

#[test]
fn a_call_does_not_wait_for_a_server_that_is_not_its_own() {
    let mut bench = Bench::new(&["", ""]).greeted();
    let call = json!({"name": "t"});
    let Route::Later(waiting) = bench.route("tools/call", call.clone()) else { panic!() };
    bench.answer(B, tools(&["t"]));
    assert!(matches!(bench.resume("tools/call", call, waiting), Route::To(B, _)));
}

#[test]
fn a_server_is_restarted_after_pauses_that_double_until_it_has_run_for_a_minute() {
    let mut bench = Bench::new(&["", ""]);
    let mut crash_after = |ms| {
        bench.catalog.set_time(bench.catalog.now + ms);
        bench.catalog.on_server_gone(A);
        assert!(bench.collect().restarts.is_empty());
        let pause = bench.wait();
        assert_eq!(std::mem::take(&mut bench.collect().restarts), [A]);
        bench.catalog.on_server_back(A);
        pause / 1000
    };
    assert_eq!(
        [0, 0, 0, 0, 0, 0, 59_000, 60_000].map(&mut crash_after),
        [1, 2, 4, 8, 16, 30, 30, 1]
    );
}

#[test]
fn with_no_server_up_only_an_optional_one_keeps_the_gate_going() {
    for optional in [false, true] {
        let mut policy = policy_with(&["", ""]);
        policy.servers[1].optional = optional;
        let mut bench = Bench::of(policy);
        bench.route("initialize", json!({"protocolVersion": "2025-06-18"}));
        [A, B].into_iter().for_each(|server| bench.catalog.on_server_gone(server));
        assert_eq!(bench.reply()["result"]["protocolVersion"] == "2025-06-18", optional);
        assert_eq!(bench.catalog.has_server(), optional);
        bench.wait();
        assert_eq!(bench.collect().restarts.len(), if optional { 2 } else { 0 });
    }
}

#[test]
fn a_server_that_refuses_the_probe_or_ignores_it_or_exits_on_it_is_greeted_all_the_same() {
    let refuses: fn(&mut Bench) = |bench| drop(bench.answer(B, json!({"code": -32601})));
    let ignores: fn(&mut Bench) = |bench| {
        bench.take(B);
        assert_eq!(bench.wait(), 7000);
    };
    let exits: fn(&mut Bench) = |bench| {
        bench.take(B);
        bench.catalog.on_server_gone(B);
    };
    for (behave, restarts) in [(refuses, &[A][..]), (ignores, &[A]), (exits, &[B, A])] {
        let mut bench = Bench::new(&["", ""]);
        bench.route("server/discover", json!({}));
        bench.answer(A, json!({"supportedVersions": ["2026-07-28"]}));
        behave(&mut bench);
        assert!(bench.reply()["error"].is_object());
        assert_eq!(bench.restarts, restarts);
        for server in restarts {
            assert!(matches!(bench.route("initialize", json!({})), Route::Later(_)));
            bench.catalog.on_server_back(*server);
        }
        let mut bench = bench.greeted();
        let listed = bench.gather("tools/list", [tools(&["a"]), tools(&["b"])]);
        assert_eq!(listed["result"], tools(&["a", "b"]));
    }
}

#[test]
fn a_server_that_comes_back_is_greeted_before_it_is_used_and_gets_no_stale_answer() {
    for prefixes in [&[""][..], &["", ""]] {
        let mut bench = Bench::new(prefixes);
        if let Route::Gathered = bench.route("initialize", json!({"capabilities": {"roots": {}}})) {
            bench.answer(A, json!({}));
            bench.answer(B, json!({}));
        }
        bench.finish_handshake();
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
