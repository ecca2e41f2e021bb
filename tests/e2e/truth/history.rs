//! Paging and searching the inbox's History.

use serde_json::{Value, json};

use super::{has, plain_policy};
use crate::audit::approved_write;
use crate::inbox::Inbox;
use crate::support::*;

/// Every page's calls, and the last page's note.
fn search(inbox: &Inbox, words: &str) -> (Vec<Value>, Value) {
    let (mut calls, mut before) = (Vec::new(), String::new());
    loop {
        let page = inbox.get(&format!("/api/history?q={words}&before={before}"));
        assert!(page["calls"].as_array().unwrap().len() <= 50);
        calls.extend(page["calls"].as_array().unwrap().clone());
        match page["next"].as_str() {
            Some(next) => before = next.to_owned(),
            None => return (calls, page["note"].clone()),
        }
    }
}

#[test]
fn a_decision_and_its_receipt_outlast_all_that_the_runtime_lists() {
    const LATER: usize = 1020;
    let world = World::new();
    let mut gate = world.gate(&plain_policy());
    let id = approved_write(&world, &mut gate, json!({"text": "The Needle"}));
    // The runtime retires sessions by whole seconds.
    std::thread::sleep(std::time::Duration::from_secs(2));
    let mut later = world.gate(&plain_policy());
    let requests: Vec<_> =
        (0..LATER).map(|n| later.begin_call("write_note", json!({"n": n}))).collect();
    eventually(|| (later.stderr().matches("holding").count() == LATER).then_some(()));
    requests.iter().for_each(|request| later.cancel(request));
    world.await_held("alice", 0);
    // Asking the runtime again and again would keep the session listed.
    let retired = || std::fs::read_to_string(world.path("home/runtime/retired")).ok();
    eventually(|| retired().filter(|ids| ids.contains(&id)));
    let by_prefix = ["approvals", "show", &id[..20], "--as", "alice"];
    assert_has(&world.run(&by_prefix).failure(1), "no call's id");
    gate.begin_call("write_note", json!({"text": "a needle that waits"}));
    world.held();

    let inbox = Inbox::start(&world);
    let (found, note) = search(&inbox, "NEEDLE+write_note");
    assert!(
        found.len() == 1 && has(&found[0], &json!({"id": id, "run": "succeeded"})),
        "{found:?}"
    );
    assert_has(note.as_str().unwrap(), "only if an audit log on this machine names them");
    assert_eq!(inbox.get(&format!("/api/calls/{id}/summary")), found[0]);
    assert_eq!(inbox.get(&format!("/api/calls/{id}"))["fields"][0]["value"], "The Needle");
    assert_has(inbox.get(&format!("/api/calls/{id}/receipt")).as_str().unwrap(), "The Needle");

    let (all, _) = search(&inbox, "");
    let ids: std::collections::HashSet<_> = all.iter().map(|call| &call["id"]).collect();
    assert_eq!((all.len(), ids.len(), &all[LATER]["id"]), (LATER + 1, LATER + 1, &json!(id)));
}

#[test]
fn history_has_only_my_calls_and_refuses_what_is_no_cursor_or_id() {
    let world = World::new();
    let mut gate = world.gate(&policy_v1(json!({"participants": ["alice", "bob"]})));
    gate.begin_call("write_note", json!({}));
    let mine = world.held();
    let mut others = world.gate(&policy_v1(json!({"participants": ["bob"]})));
    let request = others.begin_call("write_note", json!({}));
    let bobs = others.held_session();
    world.vote("bob", "approve", &bobs);
    others.reply(&request);

    let inbox = Inbox::start(&world);
    assert_eq!(search(&inbox, ""), (Vec::new(), Value::Null));
    assert_eq!(inbox.vote(&json!({"id": mine}), "approve").status, 200);
    assert_eq!(search(&inbox, "because").0[0]["id"], mine);
    assert!(search(&inbox, "because+unsaid").0.is_empty());
    assert_eq!(inbox.send("GET /api/history?before=then", &[], "").status, 400);
    for id in [&bobs, &mine[..8], &uuid::Uuid::new_v4().to_string(), &"%C3%A9".repeat(18)] {
        assert_eq!(inbox.send(&format!("GET /api/calls/{id}/summary"), &[], "").status, 404);
    }
}
