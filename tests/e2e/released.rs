//! This build beside the last release, whose binary `MACP_MCP_RELEASED` names.

use serde_json::{Value, json};

use crate::support::gateway::{Gateway, team_policy};
use crate::support::*;

fn released() -> String {
    std::env::var("MACP_MCP_RELEASED").expect("MACP_MCP_RELEASED names the released binary")
}

/// Objects may have gained keys.
fn assert_kept(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().for_each(|(key, value)| {
            let place = format!("{place}.{key}");
            assert_kept(value, now.get(key).unwrap_or_else(|| panic!("{place} is gone")), &place)
        }),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_kept(then, now, place))
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn verify_receipt(world: &World, id: &str, approver: impl Fn(&[&str]) -> Ran) {
    world.write("receipt.json", approver(&["receipt", "export", id]).success());
    world.write("keys.json", approver(&["receipt", "keys"]).success());
    let verified = approver(&["receipt", "verify", "receipt.json", "--keys", "keys.json"]);
    assert_has(&verified.success(), "alice approved");
}

/// One call runs and one is refused. Gives the session of the first.
fn approve_and_reject(gate: &mut Host, approver: impl Fn(&[&str]) -> Ran) -> String {
    let mut decide = |verb: &str| {
        let request = gate.begin_call("write_note", json!({"text": verb, "password": "é\n"}));
        let waiting = || approver(&["approvals", "list", "--json"]).json();
        let id = eventually(|| waiting()[0]["session_id"].as_str().map(str::to_owned));
        approver(&["approvals", verb, &id, "--reason", "Read it."]).success();
        (gate.reply(&request), id)
    };
    let (reply, id) = decide("approve");
    assert_eq!(reply["result"]["_meta"][COMMITMENT]["session_id"], id);
    assert_has(refusal(&decide("reject").0), "POLICY_DENIED");
    id
}

fn as_alice(world: &World, args: &[&str]) -> Ran {
    Ran::of(world.command(args).env("MACP_AGENT_ID", "alice"))
}

fn policies() -> [Value; 2] {
    let rule = json!({"tool": "write_note", "effect": "approve", "participants": ["alice"]});
    [policy_v1(json!({"mode": DECISION})), policy_v2(json!([rule]))]
}

#[test]
#[ignore = "needs the released binary"]
fn what_it_stored_opens_whole_and_its_json_keeps_every_key() {
    let mut world = World::new();
    world.use_program(released());
    let run_calls = |policy| {
        let mut gate = world.gate_with(&policy, &["--audit", "audit"]);
        let id = approve_and_reject(&mut gate, |args| as_alice(&world, args));
        gate.close_input();
        assert_eq!(gate.exit_code(), Some(0));
        id
    };
    let [first, second] = policies().map(run_calls);
    let start = json!({"intent": "Plan", "participants": ["alice"]});
    let open = world.server("lead").tool("start_session", start)["session_id"].take();
    let commands: [&[&str]; 8] = [
        &["approvals", "list", "--all", "--json"],
        &["approvals", "show", &second, "--json"],
        &["audit", "list", "audit", "--json"],
        &["audit", "show", &first, "audit", "--json"],
        &["audit", "verify", "audit", "--runtime", "--json"],
        &["receipt", "export", &first],
        &["receipt", "export", &second],
        &["receipt", "keys"],
    ];
    let read = |world: &World| {
        let session = world.server("lead").tool("get_session", json!({"session_id": open}));
        (commands.map(|args| as_alice(world, args).json()), session)
    };
    let (then, session) = read(&world);
    assert_eq!(then[0].as_array().unwrap().len(), 4);

    world.use_program(BIN);
    // First from the released runtime, which an upgrade leaves running, and then from its files.
    for _ in 0..2 {
        let now = read(&world);
        for ((then, now), args) in then.iter().zip(&now.0).zip(commands) {
            assert_kept(then, now, &args.join(" "));
        }
        assert_kept(&session, &now.1, "get_session");
        world.run(&["runtime", "stop"]).success();
    }
    let proposal = json!({"session_id": open, "proposal_id": "p", "option": "Go on"});
    world.server("lead").tool("propose", proposal);
    assert_eq!(world.writes(), 2);
}

#[test]
#[ignore = "needs the released binary"]
fn its_gate_and_approver_work_with_this_gateway() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    gateway.add_member("desk", &["--role", "gate"]);
    gateway.world.use_program(released());
    for policy in policies() {
        gateway.world.write("desk.json", policy.to_string());
        let line = ["gate", "--policy", "desk.json", "--upstream", BIN, "upstream", "--dir", "."];
        let mut gate = Host::start(&mut gateway.command_as("desk", &line)).initialized();
        let approver = |args: &[&str]| gateway.run_as("alice", args);
        verify_receipt(&gateway.world, &approve_and_reject(&mut gate, approver), approver);
    }
    assert_eq!(gateway.world.writes(), 2);
}

#[test]
#[ignore = "needs the released binary"]
fn this_gate_and_approver_work_with_its_server_whose_folder_this_server_then_opens() {
    let mut world = World::new();
    world.use_program(released());
    let [desk, alice] = ["desk", "alice"]
        .map(|name| world.run(&["runtime", "token", "add", name]).success().trim().to_owned());
    let mut earlier_sessions = Vec::new();
    // The first is the released one.
    for _ in 0..2 {
        let server = Served::start(&world, "127.0.0.1:0", &[]);
        world.use_program(BIN);
        world.connect(&server.address);
        world.set("MACP_AGENT_ID", "desk");
        world.set("MACP_AUTH_TOKEN", &desk);
        let approver = |args: &[&str]| {
            let who = [("MACP_AGENT_ID", "alice"), ("MACP_AUTH_TOKEN", &alice)];
            Ran::of(world.command(args).envs(who))
        };
        for policy in policies() {
            earlier_sessions.push(approve_and_reject(&mut world.gate(&policy), approver));
        }
        earlier_sessions.iter().for_each(|id| verify_receipt(&world, id, approver));
    }
    assert_eq!(world.writes(), 4);
}

#[test]
#[ignore = "needs the released binary"]
fn each_of_its_commands_and_flags_is_still_there() {
    let (then, now) = (World::new(), World::new());
    Ran::of(&mut then.program(&released(), &["man", "."])).success();
    now.run(&["man", "."]).success();
    let flag = regex::Regex::new(r"(?m)(?:^|, )\\fB(\\-[\\a-zA-Z-]+)\\fR").unwrap();
    let mut flags = 0;
    for page in std::fs::read_dir(then.path(".")).unwrap().flatten() {
        let name = page.file_name().display().to_string();
        let read = |world: &World| std::fs::read_to_string(world.path(&name)).expect(&name);
        let (then, now) = (read(&then), read(&now));
        for found in flag.captures_iter(&then) {
            assert!(now.contains(&format!(r"\fB{}\fR", &found[1])), "{name}: {}", &found[1]);
            flags += 1;
        }
    }
    assert!(flags > 100, "{flags}");
}
