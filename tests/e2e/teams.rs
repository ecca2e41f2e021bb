//! `runtime serve` with TLS and tokens.

use std::process::Command;

use serde_json::json;

use crate::support::*;

#[test]
fn each_token_is_one_identity_and_the_gates_cannot_vote() {
    let (mut world, tls) = (World::new(), Tls::new());
    let [gate_token, alice, bob] = ["gate", "alice", "bob"]
        .map(|name| world.run(&["runtime", "token", "add", name]).success().trim().to_owned());
    assert_has(&world.run(&["runtime", "token", "add", "bob"]).failure(1), "already has a token");
    let stored = std::fs::read_to_string(world.path("home/server/tokens.json")).unwrap();
    let listed = world.run(&["runtime", "token", "list"]).success();
    assert!(listed.contains("alice") && !(listed + &stored).contains(&alice));

    world.write("cert.pem", tls.certificate);
    world.write("key.pem", tls.key);
    let runtime =
        Served::start(&world, "127.0.0.1:0", &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    world.set("MACP_RUNTIME_TARGET", &runtime.address);
    world.set("MACP_TLS_CA_FILE", world.write("ca.pem", tls.ca).display());
    let acting = |mut command: Command, name: &str, token: &str| {
        command.env("MACP_AGENT_ID", name).env("MACP_AUTH_TOKEN", token);
        command
    };

    let policy = policy_v1(json!({"mode": DECISION, "participants": ["alice", "bob"]}));
    let mut gate = Host::start(&mut acting(world.gate_command(&policy, &[]), "gate", &gate_token))
        .initialized();
    let request = gate.begin_call("write_note", json!({}));
    let id = gate.held_session();
    let approve = |name, token| {
        Ran::of(&mut acting(world.command(&["approvals", "approve", &id]), name, token))
    };
    let digest =
        serde_json::from_str::<serde_json::Value>(&stored).unwrap()["tokens"]["bob"]["digest"]
            .as_str()
            .unwrap()
            .to_owned();
    for token in [&alice, &gate_token, "bob", &digest] {
        assert_has(&approve("bob", token).failure(1), "UNAUTHENTICATED");
    }
    let mut as_gate =
        Host::start(&mut acting(world.command(&[]), "gate", &gate_token)).initialized();
    assert_has(
        refusal(
            &as_gate
                .call("vote", json!({"session_id": id, "proposal_id": "call", "vote": "APPROVE"})),
        ),
        "POLICY_DENIED",
    );
    approve("alice", &alice).success();

    world.run(&["runtime", "token", "revoke", "bob"]).success();
    assert_has(&approve("bob", &bob).failure(1), "UNAUTHENTICATED");
    assert!(gate.settle().is_empty());
    approve("bob", world.run(&["runtime", "token", "add", "bob"]).success().trim()).success();
    assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["session_id"], id);
}

#[test]
fn an_address_off_loopback_needs_both_tokens_and_tls() {
    let (world, tls) = (World::new(), Tls::new());
    world.write("cert.pem", tls.certificate);
    world.write("key.pem", tls.key);
    let serve = |options: &[&str]| {
        world.run(&[&["runtime", "serve", "--listen", "0.0.0.0:0"], options].concat()).failure(2)
    };
    assert_has(&serve(&["--dev"]), "only on loopback");
    assert_has(&serve(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]), "there are no tokens");
    world.run(&["runtime", "token", "add", "alice"]).success();
    assert_has(&serve(&[]), "needs tokens and TLS");

    let _first = Served::start(&world, "127.0.0.1:0", &["--dev"]);
    assert_has(
        &world.run(&["runtime", "serve", "--listen", "127.0.0.1:0", "--dev"]).failure(2),
        "another runtime is using",
    );
}
