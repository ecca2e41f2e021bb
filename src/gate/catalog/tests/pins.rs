//! When a pinned tool may be called, and when its server must be listed first.

use super::*;
use crate::observe::DriftKind;
use crate::policy::pins::Pins;

/// The first server has the pinned tool `t`, and the second has no pins.
fn pinned(prefixes: &[&str], definition: Value) -> Policy {
    let mut policy = policy_with(prefixes);
    let offer =
        serde_json::from_value(json!({"instructions": "Pinned.", "tools": {"t": definition}}))
            .unwrap();
    policy.servers[0].pins = Some(Pins::new(offer).into());
    policy
}

fn changed() -> Value {
    json!({"name": "t", "inputSchema": {"type": "object", "required": ["key"]}})
}

impl Bench {
    fn standing(&mut self, server: ServerId, has_waited: bool) -> String {
        match self.catalog.standing(server, "t", "{}", has_waited) {
            Standing::Clear => "clear".into(),
            Standing::Checking => "checking".into(),
            Standing::Barred(refusal) => refusal.text,
        }
    }

    /// What a call gets, given that it has the server listed.
    #[track_caller]
    fn check_against(&mut self, listed: Value) -> String {
        assert_eq!(self.standing(A, false), "checking");
        assert_eq!(self.answer(A, listed)["method"], "tools/list");
        self.standing(A, true)
    }
}

#[test]
fn a_server_is_listed_once_and_again_after_a_change_a_restart_or_new_pins() {
    for prefixes in [&[""][..], &["", ""]] {
        let mut bench = Bench::of(pinned(prefixes, tool("t")));
        assert_eq!(bench.check_against(tools(&["t"])), "clear");
        assert_eq!(bench.standing(A, false), "clear");

        bench.change_tools(A);
        let refusal = bench.check_against(json!({"tools": [changed()]}));
        assert!(refusal.contains("has changed its input schema"), "{refusal}");

        bench.catalog.on_reload(pinned(prefixes, changed()).into(), |_| true);
        assert_eq!(bench.check_against(json!({"tools": [changed()]})), "clear");

        bench.catalog.on_server_gone(A);
        bench.catalog.on_server_back(A);
        assert!(bench.check_against(tools(&[])).contains("no longer lists it"));
        assert!(bench.collect().sent.is_empty());
    }
}

#[test]
fn a_server_without_pins_is_not_listed_and_waits_for_none_that_is() {
    let mut bench = Bench::of(pinned(&["", "b_"], tool("t")));
    assert_eq!([A, B].map(|server| bench.standing(server, false)), ["checking", "clear"]);
    assert!(matches!(bench.collect().sent[..], [(A, _)]));
}

#[test]
fn a_late_servers_instructions_come_from_its_pins() {
    let mut bench = Bench::of(pinned(&["", ""], tool("t")));
    bench.route("initialize", json!({}));
    bench.answer(B, json!({"instructions": "Its own."}));
    bench.wait();
    assert_eq!(
        bench.reply()["result"]["instructions"],
        "From the server a:\nPinned.\n\nFrom the server b:\nIts own."
    );
}

#[test]
fn a_call_for_a_server_that_is_still_starting_is_not_called_unknown() {
    let mut bench = Bench::of(pinned(&["", ""], tool("t")));
    bench.route("initialize", json!({}));
    bench.answer(B, json!({"capabilities": {}}));
    bench.wait();
    bench.reply();
    assert_eq!(bench.owner("tools/call", json!({"name": "t"})), Some(A));
}

#[test]
fn a_list_that_fails_or_never_comes_or_keeps_changing_clears_nothing() {
    let mut bench = Bench::of(pinned(&[""], tool("t")));
    assert!(bench.check_against(json!({"code": -32603})).starts_with("UNAVAILABLE"));

    let mut standing = bench.standing(A, false);
    while standing == "checking" {
        bench.change_tools(A);
        bench.answer(A, tools(&["t"]));
        standing = bench.standing(A, true);
    }
    assert!(standing.starts_with("UNAVAILABLE"));

    assert_eq!(bench.standing(A, false), "checking");
    assert_eq!(bench.wait(), 30_000);
    assert!(bench.standing(A, true).starts_with("UNAVAILABLE"));
}

#[test]
fn of_two_definitions_under_one_name_the_changed_one_decides_on_whichever_page() {
    for [first, second] in [[tool("t"), changed()], [changed(), tool("t")]] {
        let mut bench = Bench::of(pinned(&[""], tool("t")));
        assert_eq!(bench.check_against(json!({"tools": [first], "nextCursor": "2"})), "checking");
        bench.answer(A, json!({"tools": [second]}));
        assert!(bench.standing(A, true).starts_with("POLICY_DENIED"));
    }
}

#[test]
fn an_unannounced_change_counts_once_the_client_lists_it_and_is_reported_once() {
    let mut bench = Bench::of(pinned(&[""], tool("t")));
    assert_eq!(bench.check_against(tools(&["t"])), "clear");
    for _ in 0..2 {
        let page = json!({"result": {"tools": [changed(), tool("extra")]}}).to_string();
        assert_eq!(parse(&bench.catalog.on_tool_page(A, true, page))["result"], tools(&[]));
        assert_ne!(bench.standing(A, false), "clear");
    }
    let drifts: Vec<_> = bench.collect().drifts.iter().map(|it| (it.kind, &*it.tool)).collect();
    assert_eq!(drifts, [(DriftKind::Changed("input schema"), "t"), (DriftKind::New, "extra")]);
}
