//! What a runtime that we host has acknowledged is on its disk, and takes little of it.

use std::process::Command;

use macp_runtime::storage::{FileBackend, StorageBackend};
use serde_json::{Value, json};

use crate::support::*;

const SERVE: [&str; 7] =
    ["runtime", "serve", "--dev", "--listen", "127.0.0.1:0", "--data", "disk/runtime"];

fn serve(world: &mut World, mut command: Command) -> Served {
    let runtime = Served::spawn(&mut command);
    world.connect(&runtime.address);
    runtime
}

fn restart(world: &mut World, runtime: Served) -> Served {
    drop(runtime);
    serve(world, world.command(&SERVE))
}

/// What was acknowledged of one call.
struct Told {
    session: String,
    voters: Vec<&'static str>,
    has_run: bool,
}

impl Told {
    /// Makes a call that needs alice and bob. Each tries twice.
    fn of_a_call(world: &World, gate: &mut Host, arguments: Value) -> Option<Self> {
        let earlier = world.waiting("alice");
        let request = gate.begin_call("write_note", arguments);
        let session = eventually(|| match gate.settle().is_empty() {
            true => world
                .waiting("alice")
                .into_iter()
                .find(|call| earlier.iter().all(|old| old["session_id"] != call["session_id"]))
                .map(Some),
            false => Some(None),
        });
        let session = session?["session_id"].as_str()?.to_owned();
        let votes = |name| {
            (0..2).any(|_| world.run(&["approvals", "approve", &session, "--as", name]).code == 0)
        };
        let voters: Vec<_> = ["alice", "bob"].into_iter().filter(|name| votes(name)).collect();
        let has_run = voters.len() == 2 && gate.reply(&request)["result"]["isError"].is_null();
        gate.cancel(&request);
        Some(Self { session, voters, has_run })
    }

    fn assert_kept(&self, world: &World) {
        let shown = world.show(&self.session);
        for voter in &self.voters {
            assert_has(&shown["ballots"].to_string(), voter);
        }
        assert!(!self.has_run || shown["commitment_hash"].is_string(), "{shown}");
        if self.has_run {
            world.run(&["receipt", "export", &self.session]).success();
        }
    }
}

fn two_approvers() -> Value {
    policy_v1(json!({"participants": ["alice", "bob"], "ttl_ms": 30_000}))
}

#[test]
fn a_write_that_fails_at_any_point_loses_nothing_that_was_acknowledged() {
    let keeper = World::new();
    let library = keeper.preload("failing_write");
    for point in 1.. {
        let mut world = World::new();
        let mut command = world.command(&SERVE);
        command.env("LD_PRELOAD", &library).env("FAIL_AT", point.to_string());
        let runtime = serve(&mut world, command);
        let told = Told::of_a_call(&world, &mut world.gate(&two_approvers()), json!({}));
        let _runtime = restart(&mut world, runtime);
        world.run(&["approvals", "list", "--all", "--as", "alice"]).success();
        told.iter().for_each(|told| told.assert_kept(&world));
        assert_eq!(world.writes(), usize::from(told.is_some_and(|told| told.has_run)));
        if !world.path("failed").exists() {
            return assert!(point > 10 && world.writes() == 1, "only {point} points");
        }
    }
}

/// Runs `script` with a file system of that size at `disk`.
fn on_small_disk(world: &World, size: &str, script: &str, args: &[&str]) -> Command {
    let script = format!("mkdir -p disk && mount -t tmpfs -o size={size} none disk && {script}");
    world.program("unshare", &[&["-Urm", "sh", "-c", &script, BIN], args].concat())
}

#[test]
#[ignore = "needs user namespaces"]
fn a_really_full_disk_loses_nothing_that_was_acknowledged() {
    let mut world = World::new();
    let command = on_small_disk(&world, "128k", r#"exec "$0" "$@""#, &SERVE);
    let runtime = serve(&mut world, command);
    let mut gate = world.gate(&two_approvers());
    // Their sizes put the end of a page in a different message each time.
    let call = |n: usize| Told::of_a_call(&world, &mut gate, json!({"text": "x".repeat(n * 45)}));
    let told: Vec<_> = (0..30).map(call).collect();
    assert!(told[0].as_ref().unwrap().has_run && told.iter().any(Option::is_none));
    drop(gate);
    let inside = format!("/proc/{}/cwd/disk/runtime", runtime.pid());
    Ran::of(&mut world.program("cp", &["-r", &inside, "disk"])).success();
    let _runtime = restart(&mut world, runtime);
    told.iter().flatten().for_each(|told| told.assert_kept(&world));
    assert_eq!(world.writes(), told.iter().flatten().filter(|told| told.has_run).count());
}

#[test]
#[ignore = "needs user namespaces"]
fn a_start_on_a_really_full_disk_says_so() {
    let world = World::new();
    let script =
        r#"{ cat /dev/zero >disk/filler 2>/dev/null; MACP_MCP_HOME=$PWD/disk "$0" receipt keys; }"#;
    assert_has(
        &Ran::of(&mut on_small_disk(&world, "16k", script, &[])).failure(1),
        "No space left",
    );
}

#[test]
fn a_call_takes_at_most_six_times_its_arguments_and_a_stock_runtime_can_replay_it() {
    let mut world = World::new();
    let command = world.command(&SERVE);
    let runtime = serve(&mut world, command);
    let text = "z".repeat(500_000);
    let told =
        Told::of_a_call(&world, &mut world.gate(&two_approvers()), json!({"text": text})).unwrap();
    let _runtime = restart(&mut world, runtime);
    told.assert_kept(&world);
    assert_eq!(world.show(&told.session)["arguments"]["text"], text);
    let used = Ran::of(&mut world.program("du", &["-sb", "disk"])).success();
    assert!(used.split('\t').next().unwrap().parse::<usize>().unwrap() < 6 * text.len(), "{used}");

    let stock = FileBackend::new(world.path("disk/runtime/data")).unwrap();
    let executor = tokio::runtime::Runtime::new().unwrap();
    assert_eq!(executor.block_on(stock.list_session_ids()).unwrap(), [told.session.as_str()]);
    let log = executor.block_on(stock.load_log(&told.session)).unwrap();
    let modes = macp_runtime::runtime::Runtime::new(
        std::sync::Arc::new(stock),
        Default::default(),
        Default::default(),
    );
    let replayed =
        macp_runtime::replay::replay_session(&told.session, &log, modes.mode_registry(), None)
            .unwrap();
    assert_eq!(replayed.state, macp_runtime::session::SessionState::Resolved);
}

#[test]
fn a_bad_byte_in_the_list_of_retired_sessions_stops_nothing() {
    let world = World::new();
    let id =
        crate::audit::approved_write(&world, &mut world.gate(&policy_v1(json!({}))), json!({}));
    world.run(&["runtime", "stop"]).success();
    world.write("home/runtime/retired", b"\xff\n");
    assert_eq!(world.show(&id)["state"], "approved");
}

#[test]
fn a_session_keeps_its_governance_policy_when_the_file_is_gone() {
    let world = World::new();
    let rules = json!({"voting": {"algorithm": "unanimous"}});
    let policy = json!({"policy_id": "all", "mode": DECISION, "description": "", "rules": rules, "schema_version": 1});
    let file = world.write("home/runtime/policies/all.json", policy.to_string());
    let rule = json!({"mode": DECISION, "participants": ["alice", "bob"], "threshold": 1, "policy_version": "all"});
    let mut gate = world.gate(&policy_v1(rule));
    let request = gate.begin_call("write_note", json!({}));
    let id = world.held();
    std::fs::remove_file(file).unwrap();
    world.run(&["runtime", "stop"]).success();
    world.vote("alice", "approve", &id);
    assert_has(refusal(&gate.reply(&request)), "POLICY_DENIED");
    assert_has(refusal(&gate.call("write_note", json!({}))), "UNKNOWN_POLICY_VERSION");
}

#[test]
fn a_vote_whose_sync_outlasts_the_deadline_is_reported_as_cast() {
    let mut world = World::new();
    let command = world.on_slow_disk(world.command(&SERVE), 0);
    let _runtime = serve(&mut world, command);
    let mut gate = world.gate(&policy_v1(json!({})));
    let request = gate.begin_call("write_note", json!({}));
    let (id, frozen) = (world.held(), world.write("frozen", ""));
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_secs(12));
        std::fs::remove_file(frozen).unwrap();
    });
    world.vote("alice", "approve", &id);
    assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());
}

#[test]
fn a_burst_of_approvals_on_a_slow_disk_fits_in_a_capped_address_space() {
    let mut world = World::new();
    let capped = ["-c", r#"ulimit -d 1048576; exec "$0" "$@""#, BIN];
    let command = world.on_slow_disk(world.program("sh", &[&capped[..], &SERVE].concat()), 20);
    let runtime = serve(&mut world, command);
    let mut gate = world.gate(&policy_v1(json!({})));
    let requests: Vec<_> =
        (0..300).map(|n| gate.begin_call("write_note", json!({"n": n}))).collect();
    world.await_held("alice", requests.len());
    Grpc::connect(&runtime.address).approve_all("alice");
    assert!(requests.iter().all(|request| gate.reply(request)["result"]["isError"].is_null()));
}
