//! Invitations, sign-ins and revocation, with a passkey in software. `tests/browser` has Chromium's.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::gateway::*;
use crate::support::*;

/// What comes before an Ed25519 key in its SubjectPublicKeyInfo.
const KEY_PREFIX: &str = "302a300506032b6570032100";

struct Phone<'a> {
    gateway: &'a Gateway,
    origin: String,
    key: SigningKey,
    secret: String,
}

impl<'a> Phone<'a> {
    fn new(gateway: &'a Gateway, seed: u8) -> Self {
        let origin = gateway.url("").replace("127.0.0.1", "localhost");
        Self { gateway, origin, key: SigningKey::from_bytes(&[seed; 32]), secret: String::new() }
    }

    fn enrolled(gateway: &'a Gateway, name: &str, seed: u8) -> Self {
        let mut phone = Self::new(gateway, seed);
        assert_eq!(phone.enrol(&gateway.token(&["invite", name])), 200);
        phone
    }

    fn id(&self) -> String {
        BASE64.encode(&self.key.verifying_key().as_bytes()[..9])
    }

    fn line(&self) -> String {
        let key =
            [&hex::decode(KEY_PREFIX).unwrap()[..], self.key.verifying_key().as_bytes()].concat();
        format!("passkey {} {} {}", self.origin, self.id(), BASE64.encode(key))
    }

    fn sign(&self, statement: &str) -> Value {
        let client = json!({"type": "webauthn.get", "challenge": BASE64.encode(Sha256::digest(statement)), "origin": self.origin}).to_string();
        let authenticator = [&Sha256::digest("localhost")[..], &[0b101, 0, 0, 0, 0]].concat();
        let signature = self.key.sign(&[&authenticator[..], &Sha256::digest(&client)].concat());
        json!({"credential_id": self.id(), "authenticator_data": BASE64.encode(authenticator), "client_data_json": BASE64.encode(client), "signature": BASE64.encode(signature.to_bytes())})
    }

    fn ask(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let (http, url) = (&self.gateway.http, self.gateway.url(&format!("/api/{path}")));
        let request = body.map_or(http.get(&url), |body| {
            http.post(&url).header("content-type", "application/json").body(body.to_string())
        });
        let response = request.bearer_auth(&self.secret).send().unwrap();
        (response.status().as_u16(), serde_json::from_str(&response.text().unwrap()).unwrap())
    }

    fn enter(&mut self, path: &str, body: Value) -> u16 {
        let (status, answer) = self.ask(path, Some(body));
        self.secret = answer["secret"].as_str().unwrap_or_default().to_owned();
        status
    }

    fn enrol(&mut self, link: &str) -> u16 {
        self.enter(
            "enrol",
            json!({"invitation": link.split_once("#invitation=").unwrap().1, "line": self.line()}),
        )
    }

    fn answer_to_a_challenge(&self) -> Value {
        let challenge = self.ask("sign-in/challenge", Some(json!({}))).1["challenge"].take();
        json!({"passkey": self.sign(&format!("macp-mcp-sign-in/1 {}", challenge.as_str().unwrap())), "challenge": challenge})
    }

    fn sign_in(&mut self) -> u16 {
        self.enter("sign-in", self.answer_to_a_challenge())
    }

    fn approve(&self, id: &str) -> (u16, Value) {
        let to_sign = self.ask(&format!("calls/{id}"), None).1["to_sign"].take();
        let context_id = format!(
            "sha256:{}",
            hex::encode(Sha256::digest(to_sign["preimage"].as_str().unwrap()))
        );
        let statement = json!({"context_id": context_id, "expires_at_unix_ms": to_sign["expires_at_unix_ms"], "format": to_sign["format"], "reason": "", "session_id": id, "vote": "approve", "voter": to_sign["voter"]});
        let passkey = self.sign(&serde_jcs::to_string(&statement).unwrap());
        self.ask(&format!("calls/{id}/vote"), Some(json!({"vote": "approve", "passkey": passkey})))
    }
}

fn access_log(gateway: &Gateway) -> Vec<String> {
    let files = std::fs::read_dir(gateway.world.path("home/server/access")).unwrap();
    let text: String =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let brief = |line: &str| {
        let record: Value = serde_json::from_str(line).unwrap();
        format!("{} {}", record["event"].as_str().unwrap(), record["name"].as_str().unwrap_or("-"))
    };
    assert!(!text.contains("macp_"));
    text.lines().map(brief).collect()
}

#[test]
fn an_invitation_works_once_and_a_sign_in_cannot_be_replayed_or_borrowed() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let (replaced, lapsed) =
        (gateway.token(&["invite", "dana"]), gateway.token(&["invite", "bob", "--for", "0s"]));
    let link = gateway.token(&["invite", "dana"]);
    let (mut dana, mut thief) = (Phone::new(&gateway, 1), Phone::new(&gateway, 2));
    let mut elsewhere = Phone { origin: "https://evil.example".into(), ..Phone::new(&gateway, 1) };
    assert_eq!([thief.enrol(&replaced), thief.enrol(&lapsed), elsewhere.enrol(&link)], [403; 3]);
    assert_eq!(
        [dana.enrol(&link), thief.enrol(&link), thief.sign_in(), elsewhere.sign_in()],
        [200, 403, 403, 403]
    );
    assert_eq!(Phone::new(&gateway, 1).enrol(&gateway.token(&["invite", "bob"])), 403);

    let answer = dana.answer_to_a_challenge();
    assert_eq!([dana.enter("sign-in", answer.clone()), thief.enter("sign-in", answer)], [200, 403]);
    assert_eq!(
        (dana.ask("calls", None).1["me"].as_str(), thief.ask("calls", None).0),
        (Some("dana"), 401)
    );
    dana.ask("sign-out", Some(json!({})));
    assert_eq!(
        [dana.ask("calls", None).0, dana.sign_in(), dana.ask("calls", None).0],
        [401, 200, 200]
    );
    gateway.token(&["revoke", "dana"]);
    assert_eq!([dana.ask("calls", None).0, dana.sign_in()], [401, 403]);

    let log = access_log(&gateway);
    for line in [
        "token_added bot",
        "invited dana",
        "enrolled dana",
        "signed_in dana",
        "sign_in_failed dana",
        "sign_in_failed -",
        "revoked dana",
    ] {
        assert!(log.contains(&line.to_owned()), "{line} in {log:?}");
    }
    assert_has(
        &gateway.world.run(&["runtime", "token", "invite", "bot"]).failure(1),
        "has the role agent",
    );
}

#[test]
fn an_enrolled_approver_must_sign_and_their_receipts_outlive_their_access() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let alice = Phone::enrolled(&gateway, "alice", 1);
    let held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.held("alice");
    assert_has(&gateway.run_as("alice", &["approvals", "approve", &id]).failure(1), "must sign");
    assert_eq!(alice.ask(&format!("calls/{id}/vote"), Some(json!({"vote": "approve"}))).0, 409);
    assert_eq!(alice.approve(&id).0, 200);
    held.reply();
    eventually(|| {
        (alice.ask(&format!("calls/{id}/summary"), None).1["run"] == "succeeded").then_some(())
    });

    for ring in ["approvers", "former_approvers"] {
        let keys = gateway.run_as("audit", &["receipt", "keys"]).json();
        assert_eq!(keys[ring], json!({"alice": [alice.line()]}));
        gateway.world.write("keys.json", keys.to_string());
        gateway
            .world
            .write("receipt.json", gateway.run_as("audit", &["receipt", "export", &id]).success());
        let verify =
            ["receipt", "verify", "receipt.json", "--keys", "keys.json", "--require", "signed"];
        for policy in [&[][..], &["--policy", "gate.json"]] {
            assert_has(
                &gateway.world.run(&[&verify, policy].concat()).success(),
                "[signed] alice approved",
            );
        }
        gateway.world.run(&["runtime", "token", "revoke", "alice"]);
    }
}

#[test]
fn a_gate_elsewhere_takes_enrolled_keys_unless_its_policy_lists_its_own() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    gateway.add_member("ci", &["--role", "gate"]);
    let alice = Phone::enrolled(&gateway, "alice", 1);
    let start = |policy: Value| {
        gateway.world.write("far.json", policy.to_string());
        gateway.gate_as("ci", "far.json")
    };
    let mut gate = start(team_policy(json!({})));
    let request = gate.begin_call("write_note", json!({}));
    assert_eq!(alice.approve(&gate.held_session()).1["voters"][0]["seal"]["kind"], "signed");
    assert_has(text(&gate.reply(&request)), "write_note");

    let own = json!({"approvers": {"alice": {"keys": [Phone::new(&gateway, 2).line()]}}});
    let mut gate = start(merged(team_policy(json!({})), own));
    gate.begin_call("write_note", json!({}));
    assert_eq!(alice.approve(&gate.held_session()).0, 409);
}

#[test]
fn an_approver_sees_only_what_is_put_to_them() {
    let rules = json!([
        {"tool": "*", "when": "caller.id == 'bot'", "effect": "approve", "participants": ["alice"], "permit_ms": 600_000},
        {"tool": "*", "effect": "approve", "participants": ["bob"]},
    ]);
    let gateway = Gateway::start(&merged(team_policy(json!({})), json!({"rules": rules})), &[]);
    let first = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let (hers, alice, bob) = (
        gateway.held("alice"),
        Phone::enrolled(&gateway, "alice", 1),
        Phone::enrolled(&gateway, "bob", 2),
    );
    // She had no passkey when it was held, so her sign-in is enough.
    alice.ask(
        &format!("calls/{hers}/vote"),
        Some(json!({"vote": "approve", "permit": {"for_ms": 60_000}})),
    );
    first.reply();
    let _same = gateway.session("other").begin_call(1, "write_note", json!({}));
    let his = gateway.held("bob");
    let permit =
        eventually(|| alice.ask("calls", None).1["permits"][0]["id"].as_str().map(str::to_owned));

    let seen =
        eventually(|| Some(bob.ask("calls", None).1).filter(|it| it["kept"] == json!([his])));
    let seen = [seen, bob.ask("history", None).1, bob.ask(&format!("calls/{his}/summary"), None).1]
        .map(|it| it.to_string())
        .concat();
    assert!(!seen.contains(&hers[..8]) && !seen.contains(&permit), "{seen}");
    for path in ["", "/summary", "/receipt"] {
        assert_eq!(
            [&alice, &bob].map(|it| it.ask(&format!("calls/{hers}{path}"), None).0),
            [200, 404]
        );
    }
    assert_eq!(alice.ask(&format!("calls/{his}/vote"), Some(json!({"vote": "reject"}))).0, 404);
    assert_eq!(bob.ask(&format!("permits/{permit}/revoke"), Some(json!({}))).0, 409);
}

#[test]
fn a_revoked_approvers_ballot_is_dropped_and_nobody_waits_for_them() {
    for mode in [QUORUM, DECISION] {
        let gateway = Gateway::start(
            &team_policy(json!({"mode": mode, "participants": ["alice", "bob", "carol"]})),
            &[],
        );
        let bot = gateway.session("bot");
        let [passes, fails] =
            [1, 2].map(|id| bot.begin_call(id, "write_note", json!({"text": id})));
        let ids = gateway.await_held("alice", 2);
        gateway.vote("alice", "approve", &ids[0]);
        gateway.vote("bob", "reject", &ids[1]);
        gateway.token(&["revoke", "alice"]);
        // Her ballot stays dropped, though she is back before the gate has looked.
        gateway.token(&["invite", "alice"]);
        gateway.vote("bob", "approve", &ids[0]);
        assert_has(&fails.reply().to_string(), "alice was revoked, and has no vote");
        let shown = gateway.show("carol", &ids[0]);
        assert_eq!(
            (&shown["state"], &shown["approvals"], gateway.world.writes()),
            (&json!("waiting"), &json!(1), 0)
        );

        gateway.vote("carol", "approve", &ids[0]);
        assert_has(text(&passes.reply()), "write_note");
        gateway.run_as("audit", &["audit", "export", "--out", "out"]).success();
        gateway.world.run(&["audit", "verify", "out"]).success();
        for id in &ids {
            let said = gateway.world.run(&[
                "receipt",
                "verify",
                &format!("out/receipts/{id}.json"),
                "--keys",
                "out/keys.json",
            ]);
            assert_has(&said.success(), "[witnessed] alice was revoked");
        }
    }
}

#[test]
fn the_runtime_refuses_a_commitment_that_counts_someone_revoked() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    gateway.add_member("ci", &["--role", "gate"]);
    let mut gate = gateway.gate_as("ci", "gate.json");
    gate.begin_call("write_note", json!({}));
    let id = gate.held_session();
    gate.kill();
    gateway.vote("alice", "approve", &id);
    let shown = gateway.show("alice", &id);
    let reason = json!({"format": "macp-gate-reason/1", "context_id": shown["context_id"], "threshold": 1, "approvers": ["alice"], "ballots": shown["ballots"]});
    gateway.token(&["revoke", "alice"]);
    // As a gate that knows nothing of revocation would send it.
    let commitment = macp_runtime::pb::CommitmentPayload {
        authority_scope: "tools/call:notes/write_note".into(),
        reason: reason.to_string(),
        outcome_positive: true,
        ..Default::default()
    };
    let ack = Grpc::connect(&gateway.address).send(
        &gateway.tokens["ci"],
        &id,
        QUORUM,
        "Commitment",
        commitment,
    );
    assert_has(&String::from_utf8(ack.error.unwrap().details).unwrap(), "access was revoked");
}

#[test]
fn a_stream_that_was_opened_with_a_token_ends_with_it() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let mut grpc = Grpc::connect(&gateway.address);
    let (stream, await_end) = grpc.open_stream(&gateway.tokens["alice"]);
    gateway.token(&["rotate", "alice", "--overlap", "0s"]);
    let _held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let id = gateway.process.await_stderr("holding").split(' ').nth(9).unwrap().to_owned();
    let vote = send_request("", &id, QUORUM, "Approve", ()).into_inner().envelope;
    stream
        .send(macp_runtime::pb::StreamSessionRequest { envelope: vote, ..Default::default() })
        .unwrap();
    await_end();
    assert_eq!(gateway.show("audit", &id)["approvals"], 0);
}

#[test]
fn a_gate_elsewhere_holds_more_calls_in_turn_than_a_connection_has_streams() {
    let mut gateway = Gateway::start(&team_policy(json!({})), &[]);
    gateway.add_member("ci", &["--role", "gate"]);
    let mut gate = gateway.gate_as("ci", "gate.json");
    for number in 0..210 {
        let request = gate.begin_call("write_note", json!({"text": number}));
        gateway.vote("alice", "approve", &gateway.held("alice"));
        assert!(gate.reply(&request)["result"]["_meta"][COMMITMENT].is_object());
    }
}

#[test]
fn a_stream_that_its_client_never_ends_gives_a_whole_session_and_ends_with_it() {
    let gateway = Gateway::start(&team_policy(json!({})), &[]);
    let _held = gateway.session("bot").begin_call(1, "write_note", json!({}));
    let (id, mut grpc) = (gateway.held("alice"), Grpc::connect(&gateway.address));
    let whole = ["SessionStart", "ApprovalRequest", "Approve", "Commitment"];
    let await_end = grpc.follow(&gateway.tokens["alice"], &id);
    gateway.vote("alice", "approve", &id);
    assert_eq!(await_end(), whole);
    assert_eq!(grpc.follow(&gateway.tokens["alice"], &id)(), whole);
}

#[test]
fn a_permit_ends_with_the_access_of_whoever_gave_it() {
    let gateway = Gateway::start(
        &team_policy(
            json!({"participants": ["alice", "bob"], "threshold": 1, "permit_ms": 600_000}),
        ),
        &[],
    );
    let bot = gateway.session("bot");
    let first = bot.begin_call(1, "write_note", json!({}));
    gateway
        .run_as("alice", &["approvals", "approve", &gateway.held("alice"), "--for", "5m"])
        .success();
    first.reply();
    assert!(
        bot.call("write_note", json!({"text": "covered"}))["result"]["_meta"][PERMIT].is_object()
    );
    gateway.token(&["revoke", "alice"]);
    let _held = bot.begin_call(2, "write_note", json!({"text": "not covered"}));
    gateway.held("bob");
    gateway.process.await_stderr("someone who gave it has lost their access");
    assert_eq!(gateway.world.writes(), 2);
}
