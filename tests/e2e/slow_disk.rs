//! While the audit log's syncs do not return.

use serde_json::{Value, json};

use crate::audit::only_log;
use crate::support::*;

struct Slow {
    gate: Host,
    grpc: Grpc,
    _runtime: StockRuntime,
    world: World,
}

impl Slow {
    /// With `hold_ms` 0, and `changes` made to the policy.
    fn start(changes: Value, ttl_ms: u64) -> Self {
        let mut world = World::new();
        let runtime = StockRuntime::start(&mut world, StockOptions::default());
        let rules = json!([
            {"tool": "read_note", "effect": "allow", "result_label": "none"},
            {"tool": "fetch", "effect": "allow", "result_label": "web"},
            {"tool": "write_note", "when": "'web' in seen", "effect": "deny"},
            {"tool": "write_note", "effect": "approve", "participants": ["alice"], "ttl_ms": ttl_ms},
        ]);
        let policy = merged(merged(policy_v2(rules), json!({"hold_ms": 0})), changes);
        let gate =
            Host::start(&mut world.on_slow_disk(world.gate_command(&policy, &[]), 0)).initialized();
        Self { gate, grpc: Grpc::connect(runtime.address), _runtime: runtime, world }
    }

    fn records(&self, kind: &str) -> usize {
        std::fs::read_to_string(only_log(&self.world))
            .unwrap()
            .matches(&format!(r#""type":"{kind}""#))
            .count()
    }

    fn thaw(&self) {
        std::fs::remove_file(self.world.path("frozen")).unwrap();
    }

    /// Leaves each call approved and parked, repeats it, and returns once every `forward` record
    /// is written and none is synced. It needs `keep_on_cancel`.
    fn stuck(&mut self, calls: &[Value]) -> Vec<Value> {
        for arguments in calls {
            let request = self.gate.begin_call("write_note", arguments.clone());
            self.gate.cancel(&request);
        }
        self.world.await_held("alice", calls.len());
        self.grpc.approve_all("alice");
        eventually(|| (self.records("decision") == calls.len()).then_some(()));
        self.world.write("frozen", "");
        let requests = calls
            .iter()
            .map(|arguments| self.gate.begin_call("write_note", arguments.clone()))
            .collect();
        eventually(|| (self.records("forward") == calls.len()).then_some(()));
        requests
    }

    fn logged(&self) -> Value {
        self.world.run(&["audit", "list", "--json", "--tool", "write_note"]).json()[0].take()
    }
}

fn keeping() -> Slow {
    Slow::start(json!({"keep_on_cancel": true}), 300_000)
}

#[test]
fn an_ungated_call_waits_for_no_sync_not_even_the_first() {
    let mut slow = keeping();
    slow.world.write("frozen", "");
    slow.gate.call("read_note", json!({}));
    eventually(|| (slow.world.syncs() == 1).then_some(()));
    assert!(slow.gate.call("read_note", json!({}))["result"]["isError"].is_null());
    assert_eq!((slow.records("outcome"), slow.world.syncs()), (2, 1));
    slow.thaw();
}

#[test]
fn approved_calls_wait_for_their_records_and_share_syncs() {
    let mut slow = keeping();
    let requests = slow
        .stuck(&(0..40).map(|n| json!({"n": n, "script": {"silent": true}})).collect::<Vec<_>>());
    let before = slow.world.syncs();
    assert!(slow.gate.call("read_note", json!({}))["result"]["isError"].is_null());
    assert_eq!(slow.world.writes(), 0);
    slow.thaw();
    eventually(|| (slow.world.writes() == 40).then_some(()));

    slow.world.write("frozen", "");
    let results = requests.iter().map(|id| {
        json!({"jsonrpc": "2.0", "id": id, "result": {"pad": "x".repeat(200_000)}}).to_string()
    });
    slow.gate.request("ping", json!({"script": {"emit": results.collect::<Vec<_>>()}}));
    assert!(
        slow.gate.call("read_note", json!({"script": {"bytes": 200_000}}))["result"]["isError"]
            .is_null()
    );
    assert!(slow.gate.settle().is_empty(), "a result was released before its record was on disk");
    slow.thaw();
    assert!(
        requests
            .iter()
            .all(|request| slow.gate.reply(request)["result"]["_meta"][COMMITMENT].is_object())
    );
    assert!(
        slow.world.syncs() - before <= 8,
        "{} syncs for 80 records",
        slow.world.syncs() - before
    );
}

#[test]
fn a_cancellation_during_the_sync_wins_and_the_log_says_so() {
    let mut slow = keeping();
    let requests = slow.stuck(&[json!({})]);
    slow.gate.cancel(&requests[0]);
    slow.thaw();
    eventually(|| (slow.logged()["outcome"] == "pending").then_some(()));
    assert!(
        slow.gate.settle().is_empty()
            && slow.world.writes() == 0
            && slow.logged()["forwarded_at_unix_ms"].is_null()
    );

    assert!(slow.gate.call("write_note", json!({}))["result"]["_meta"][COMMITMENT].is_object());
    assert_eq!((slow.world.writes(), &slow.logged()["outcome"]), (1, &json!("succeeded")));
    slow.world.run(&["audit", "verify", "--runtime"]).success();
}

#[test]
fn what_the_model_sees_during_the_sync_still_counts() {
    let mut slow = keeping();
    let requests = slow.stuck(&[json!({})]);
    slow.gate.call("fetch", json!({}));
    slow.thaw();
    assert_has(refusal(&slow.gate.reply(&requests[0])), "denied by rules[2]");
    assert!(slow.world.writes() == 0 && slow.logged()["forwarded_at_unix_ms"].is_null());
}

#[test]
fn a_sync_that_outlasts_the_ttl_or_fails_ends_in_a_refusal() {
    let mut slow = Slow::start(json!({"keep_on_cancel": true}), 8000);
    let requests = slow.stuck(&[json!({})]);
    assert_has(refusal(&slow.gate.reply(&requests[0])), "its TTL ran out");
    slow.thaw();
    assert!(slow.gate.settle().is_empty() && slow.world.writes() == 0);

    let mut slow = keeping();
    let requests = slow.stuck(&[json!({})]);
    slow.world.write("failing", "");
    slow.thaw();
    for reply in [slow.gate.reply(&requests[0]), slow.gate.call("read_note", json!({}))] {
        assert_has(refusal(&reply), "was not run, because the audit log cannot be written");
    }
    assert_eq!(slow.world.writes(), 0);
}

#[test]
fn a_stopping_gate_releases_a_result_only_if_its_record_gets_to_the_disk() {
    for (thaws, told) in [(true, COMMITMENT), (false, "ran, but its result is withheld")] {
        let mut slow = keeping();
        let requests = slow.stuck(&[json!({"script": {"silent": true}})]);
        slow.thaw();
        eventually(|| (slow.world.writes() == 1).then_some(()));
        slow.world.write("frozen", "");
        let result = json!({"jsonrpc": "2.0", "id": requests[0], "result": {}}).to_string();
        match thaws {
            true => {
                slow.gate.request("ping", json!({"script": {"emit": [result], "exit": 0}}));
                slow.thaw();
            }
            false => {
                slow.gate.request("ping", json!({"script": {"emit": [result]}}));
                slow.gate.close_input();
            }
        }
        assert_has(&slow.gate.reply_line(&requests[0]), told);
        assert_eq!(slow.gate.exit_code(), Some(i32::from(thaws)));
    }
}

#[test]
fn hold_ms_answers_a_request_whose_record_is_slow_and_its_approval_is_kept() {
    let mut slow = Slow::start(json!({"keep_on_cancel": true, "hold_ms": 1}), 300_000);
    let requests = slow.stuck(&[json!({})]);
    assert_has(
        refusal(&slow.gate.reply(&requests[0])),
        "is approved, but this request was not forwarded",
    );
    slow.thaw();
    assert!(slow.gate.call("write_note", json!({}))["result"]["_meta"][COMMITMENT].is_object());
    assert_eq!(slow.world.writes(), 1);
}
