//! What became of a call, as the terminal, the inbox's API and the approver's tools tell it.

mod feed;
mod history;

use serde_json::{Value, json};

use crate::audit::approved_write;
use crate::inbox::Inbox;
use crate::support::*;

/// `rule` changes the one rule, and `rest` the policy around it.
fn policy(rule: Value, rest: Value) -> Value {
    let usual = json!({"tool": "write_note", "effect": "approve", "participants": ["alice"]});
    merged(policy_v2(json!([merged(usual, rule)])), merged(json!({"hold_ms": 0}), rest))
}

fn plain_policy() -> Value {
    policy(json!({}), json!({}))
}

fn has(call: &Value, facts: &Value) -> bool {
    facts.as_object().unwrap().iter().all(|(key, fact)| call[key] == *fact)
}

/// The call's summary, once both the live feed and the terminal give `facts`.
#[track_caller]
fn await_facts(world: &World, inbox: &Inbox, id: &str, facts: Value) -> Value {
    let summary = inbox.call_where(|call| call["id"] == id && has(call, &facts));
    let shown = world.show(id);
    assert!(has(&shown, &facts), "{shown}");
    summary
}

#[track_caller]
fn notice<'a>(call: &'a Value, kind: &str) -> &'a str {
    let found = call["notices"].as_array().unwrap().iter().find(|notice| notice["kind"] == kind);
    found.and_then(|notice| notice["text"].as_str()).unwrap_or_else(|| panic!("no {kind}: {call}"))
}

fn post(inbox: &Inbox, path: &str, body: Value) -> u16 {
    inbox.send(&format!("POST {path}"), &[], &body.to_string()).status
}

fn logs(world: &World) -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(world.path("home/audit")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn answering(result: Value) -> Value {
    json!({"script": {"result": result.to_string()}})
}

#[test]
fn run_is_what_the_log_says_of_each_answer() {
    let world = World::new();
    let mut gate = world.gate_with(&plain_policy(), &["--audit", "elsewhere"]);
    let inbox = Inbox::start(&world);
    for (arguments, run, sentence) in [
        (json!({}), "succeeded", None),
        (answering(json!({"content": [], "isError": true})), "failed", Some("with an error")),
        (answering(json!({"resultType": "input_required"})), "unknown", Some("more input")),
        (answering(json!({"resultType": "task", "taskId": "t"})), "unknown", Some("a task")),
    ] {
        let request = gate.begin_call("write_note", arguments);
        let id = world.held();
        await_facts(&world, &inbox, &id, json!({"run": "not_run", "caller": "waiting"}));
        world.vote("alice", "approve", &id);
        gate.reply(&request);
        let call = await_facts(&world, &inbox, &id, json!({"state": "approved", "run": run}));
        assert_eq!(call["caller"], Value::Null);
        match sentence {
            Some(sentence) => assert_has(notice(&call, "run"), sentence),
            None => assert_eq!(call["notices"], json!([])),
        }
    }
    gate.begin_call("write_note", json!({"text": "no"}));
    let id = world.held();
    world.vote("alice", "reject", &id);
    await_facts(&world, &inbox, &id, json!({"state": "denied", "run": "not_run", "caller": null}));
}

#[test]
fn a_call_without_an_answer_runs_only_until_it_is_cancelled_or_its_gate_dies() {
    let world = World::new();
    let (mut gate, inbox) = (world.gate(&plain_policy()), Inbox::start(&world));
    let start = |gate: &mut Host| {
        let request = gate.begin_call("write_note", json!({"script": {"silent": true}}));
        let (id, writes) = (world.held(), world.writes());
        world.vote("alice", "approve", &id);
        eventually(|| (world.writes() > writes).then_some(()));
        await_facts(&world, &inbox, &id, json!({"run": "running"}));
        (request, id)
    };
    let in_doubt = |id: &str| await_facts(&world, &inbox, id, json!({"run": "unknown"}));
    let (request, id) = start(&mut gate);
    gate.cancel(&request);
    assert_has(notice(&in_doubt(&id), "run"), "then cancelled");
    let (_, id) = start(&mut gate);
    gate.kill();
    assert_has(notice(&in_doubt(&id), "run"), "no answer is on record");

    let mut gate =
        world.gate(&policy(json!({}), json!({"servers": {"notes": {"timeout_ms": 500}}})));
    let request = gate.begin_call("write_note", json!({"script": {"silent": true}}));
    let id = world.held();
    world.vote("alice", "approve", &id);
    gate.reply(&request);
    assert_has(notice(&in_doubt(&id), "run"), "did not answer in time");
}

#[test]
fn an_approval_runs_nothing_while_the_caller_is_away_or_the_gate_is_gone() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({}), json!({"keep_on_cancel": true})));
    let inbox = Inbox::start(&world);
    let facts = |id: &str, facts| await_facts(&world, &inbox, id, facts);
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    gate.cancel(&request);
    assert_has(
        notice(&facts(&id, json!({"caller": "left"})), "caller"),
        "only if the caller repeats",
    );
    let request = gate.begin_call("write_note", json!({}));
    facts(&id, json!({"caller": "waiting"}));
    gate.cancel(&request);
    facts(&id, json!({"caller": "left"}));
    world.vote("alice", "approve", &id);
    facts(&id, json!({"state": "approved", "run": "not_run", "caller": "left"}));
    gate.call("write_note", json!({}));
    facts(&id, json!({"run": "succeeded", "caller": null}));

    gate.begin_call("write_note", json!({"text": "orphan"}));
    let id = world.held();
    gate.kill();
    let orphan = facts(&id, json!({"state": "waiting", "run": "not_run", "caller": "gone"}));
    assert_has(notice(&orphan, "caller"), "will run nothing");
    assert_has(&inbox.vote(&orphan, "approve").body, r#""caller":"gone""#);
    assert_eq!(world.writes(), 1);
}

#[test]
fn without_a_sound_log_nothing_is_guessed() {
    let world = World::new();
    let mut gate = world.gate(&policy(json!({"permit_ms": 60_000}), json!({})));
    let inbox = Inbox::start(&world);
    let ran = approved_write(&world, &mut gate, json!({}));
    let request = gate.begin_call("write_note", json!({"text": "withdrawn"}));
    let cancelled = world.held();
    gate.cancel(&request);
    await_facts(&world, &inbox, &cancelled, json!({"state": "cancelled", "run": "not_run"}));
    await_facts(&world, &inbox, &ran, json!({"run": "succeeded"}));
    drop(gate);

    let log = logs(&world).remove(0);
    let text = std::fs::read_to_string(&log).unwrap();
    std::fs::write(&log, text.replace("succeeded", "failed")).unwrap();
    assert_eq!(world.show(&ran)["run"], "unknown");
    std::fs::remove_file(log).unwrap();
    let doubt = |id| await_facts(&world, &inbox, id, json!({"run": "unknown"}));
    assert_has(notice(&doubt(&ran), "run"), "no audit log");
    assert_has(notice(&doubt(&cancelled), "run"), "a permit or a reload may have released it");
}

#[test]
fn a_session_cannot_claim_another_calls_records_or_a_file_elsewhere() {
    use macp_runtime::{pb, quorum_pb};

    let mut world = World::new();
    let runtime = StockRuntime::start(&mut world, StockOptions::default());
    let mut gate = world.gate(&plain_policy());
    let real = world.show(&approved_write(&world, &mut gate, json!({})));
    assert_eq!(real["run"], "succeeded");
    let call = macp_mcp::Call::new("notes", "write_note", "{}").unwrap();
    let contract = std::fs::read(project_file("contract/gate/permit.json")).unwrap();
    let contract: Value = serde_json::from_slice(&contract).unwrap();
    let mut grpc = Grpc::connect(runtime.address);
    let mut open = |id: &str, source: &Value| {
        let key = contract["source_extension"].as_str().unwrap().to_owned();
        let start = pb::SessionStartPayload {
            participants: vec!["alice".into()],
            mode_version: "1.0.0".into(),
            configuration_version: "config.default".into(),
            ttl_ms: 600_000,
            context_id: call.context_id().into(),
            extensions: [(key, source.to_string().into_bytes())].into(),
            ..<_>::default()
        };
        let request = quorum_pb::ApprovalRequestPayload {
            request_id: call.context_id().into(),
            action: "tools/call:write_note".into(),
            details: call.preimage().into(),
            required_approvals: 1,
            ..<_>::default()
        };
        assert!(grpc.send("other", id, QUORUM, "SessionStart", start).ok);
        assert!(grpc.send("other", id, QUORUM, "ApprovalRequest", request).ok);
        let shown = world.show(id);
        assert_eq!(shown["source"], *source);
        shown["run"].clone()
    };
    assert_eq!(open(&uuid::Uuid::new_v4().to_string(), &real["source"]), "not_run");

    // With the real session forgotten, its id and its log bear out all but the path.
    std::fs::copy(logs(&world).remove(0), world.path("outside.jsonl")).unwrap();
    runtime.evict();
    let source = merged(real["source"].clone(), json!({"gate_run": "../../outside"}));
    assert_eq!(open(real["session_id"].as_str().unwrap(), &source), "not_run");
}

#[test]
fn a_call_whose_source_is_lost_is_found_by_its_commitments_anchor() {
    let mut world = World::new();
    let _runtime =
        StockRuntime::start(&mut world, StockOptions { durable: true, ..<_>::default() });
    let mut gate = world.gate(&plain_policy());
    let failed = approved_write(&world, &mut gate, answering(json!({"isError": true})));
    let succeeded = approved_write(&world, &mut gate, json!({}));
    for (id, run) in [(failed, "failed"), (succeeded, "succeeded")] {
        assert!(has(&world.show(&id), &json!({"source": null, "run": run})));
    }
}

#[test]
fn a_repeat_names_the_call_that_waits_has_run_or_was_rejected() {
    let world = World::new();
    let (mut gate, inbox) = (world.gate(&plain_policy()), Inbox::start(&world));
    let texts = ["same", "same", "same", "other"];
    let requests = texts.map(|text| gate.begin_call("write_note", json!({"text": text})));
    let ids = world.await_held("alice", 4);
    let repeats = |kind: &str, of: usize, sentence: &str| {
        let expected = json!({"kind": kind, "session_id": ids[of]});
        inbox.call_where(|call| {
            call["id"] == ids[2] && call["notices"].to_string().contains(sentence)
        });
        assert_eq!(world.show(&ids[2])["repeats"], expected);
        let listed = world.waiting("alice");
        assert_eq!(listed[listed.len() - 2]["repeats"], expected);
        assert_eq!(listed[listed.len() - 1]["repeats"], Value::Null);
    };
    repeats("waiting", 0, "already waiting");
    assert_eq!(world.show(&ids[0])["repeats"], Value::Null);
    let group = |n: usize| inbox.call_where(|call| call["id"] == ids[n])["group"].clone();
    assert!(group(0) == group(2) && group(0) != group(3));

    world.vote("alice", "approve", &ids[0]);
    gate.reply(&requests[0]);
    repeats("ran", 0, "has just run");
    world.vote("alice", "reject", &ids[1]);
    gate.reply(&requests[1]);
    repeats("rejected", 1, "was rejected");
}

#[test]
fn calls_are_listed_in_the_order_sent() {
    let world = World::new();
    let (mut gate, inbox) = (world.gate(&plain_policy()), Inbox::start(&world));
    (0..40).for_each(|n| drop(gate.begin_call("write_note", json!({"n": n}))));
    let ids = world.await_held("alice", 40);
    let listed = world.waiting("alice").into_iter().map(|call| call["arguments"]["n"].clone());
    assert_eq!(listed.collect::<Vec<_>>(), (0..40).map(Value::from).collect::<Vec<_>>());
    let place = |id: &String| {
        let call = inbox.call_where(|call| call["id"] == *id);
        (call["sent_at"].as_i64().unwrap(), call["number"].as_u64().unwrap())
    };
    assert!(ids.iter().map(place).is_sorted());
}

#[test]
fn an_agent_gets_the_same_facts_and_no_way_to_give_a_permit() {
    let world = World::new();
    let rule = json!({"participants": ["alice", "bob"], "threshold": 1, "veto": false, "permit_ms": 60_000});
    let mut gate = world.gate(&policy(rule, json!({})));
    let edit = json!({"path": "/a/b.txt", "oldText": "one\ntwo\n", "newText": "one\n2\n"});
    let request = gate.begin_call("write_note", edit);
    let id = world.held();
    world.run(&["approvals", "reject", &id, "--as", "bob", "--reason", "wrong file"]).success();

    let mut agent = Host::start(&mut world.command(&["approver", "--as", "alice"])).initialized();
    let tools = agent.request("tools/list", json!({}))["result"]["tools"].clone();
    let read = agent.tool("read_call", json!({"id": id}));
    jsonschema::validate(&tools[1]["outputSchema"], &read).unwrap();
    assert!(has(&read, &world.show(&id)));
    assert_eq!(
        (&read["target"], &read["diffs"][0]["diff"]),
        (&json!("/a/b.txt"), &json!(" one\n-two\n+2"))
    );
    assert_eq!(notice(&read, "rejection"), "bob rejected this call: wrong file");
    assert_eq!(agent.tool("list_calls", json!({}))["calls"][0]["notices"], read["notices"]);
    assert_eq!(Inbox::start(&world).waiting_call()["notices"], read["notices"]);

    let permit = json!({"id": id, "vote": "approve", "permit": {"for_ms": 1000}});
    assert_has(refusal(&agent.call("decide_call", permit)), "INVALID_ARGUMENT");
    agent.tool("decide_call", json!({"id": id, "vote": "approve"}));
    gate.reply(&request);
    let ended = agent.tool("read_call", json!({"id": id}));
    assert!(has(&ended, &json!({"run": "succeeded", "granted_permit": null, "notices": []})));
}
