//! No changed ballot counts as signed, and ballots, keys and Commitments survive a round trip.
#![no_main]

use std::sync::LazyLock;

use macp_mcp::commitment_hash;
use macp_mcp::fuzzing::PROPOSAL_ID;
use macp_mcp::fuzzing::commitment::Reason;
use macp_mcp::fuzzing::keys::Key;
use macp_mcp::fuzzing::pb::{CommitmentPayload, CommitmentRef, Envelope};
use macp_mcp::fuzzing::poll::{Poll, Signing};
use macp_mcp::fuzzing::signature::Signed;
use macp_mcp::fuzzing::tally::{Ballot, Cast, Mode, Vote};
use macp_mcp_fuzz::{target, tree, utf8};
use prost::Message;
use serde_json::{Value, json};

const VECTORS_TEXT: &str = include_str!("../../../contract/gate/signing-vectors.json");
const RECEIPT: &str = include_str!("../../../tests/fixtures/formats/permit-1/receipt.json");
static VECTORS: LazyLock<Value> = LazyLock::new(|| tree(VECTORS_TEXT).unwrap());
static SIGNING: LazyLock<Signing> = LazyLock::new(|| serde_json::from_str(VECTORS_TEXT).unwrap());

fn cases() -> impl Iterator<Item = &'static Value> {
    VECTORS["cases"].as_array().unwrap().iter()
}

fn poll(mode: Mode) -> Poll<'static> {
    let text = |key| VECTORS[key].as_str().unwrap();
    let sitting = SIGNING.sitting(text("session_id"));
    Poll { sitting, mode, context_id: text("context_id"), offers_permit: true, keys: &SIGNING.keys }
}

fn read(poll: &Poll, voter: &str, (kind, payload): (&str, Vec<u8>)) -> Option<Ballot> {
    let envelope = Envelope {
        message_type: kind.into(),
        sender: voter.into(),
        payload,
        ..Envelope::default()
    };
    poll.read(&envelope).map(Ballot::from)
}

/// The first byte picks the mode and the vote, and the rest is the reason.
fn cast(input: &[u8], voter: &str) -> Option<(Poll<'static>, Ballot)> {
    let (choice, reason) = input.split_first()?;
    let poll = poll([Mode::Quorum, Mode::Decision][usize::from(choice % 2)]);
    let vote = [Vote::Approve, Vote::Reject, Vote::Abstain][usize::from(choice % 3)];
    let subject = if poll.mode == Mode::Quorum { poll.context_id } else { PROPOSAL_ID };
    let ballot = read(&poll, voter, vote.message(poll.mode, subject, utf8(reason)?)).unwrap();
    Some((poll, ballot))
}

fn signed_ballots(input: &[u8]) -> Option<()> {
    let (poll, ballot) = cast(input, "alice")?;
    assert!(ballot.vote != Vote::Approve || ballot.signature().is_some());
    let (signature, statement) =
        (ballot.signature()?, poll.sitting.statement(poll.context_id, &ballot));
    let is_this = |case: &Value| match &signature.by {
        Signed::Ssh(_) => true,
        Signed::Passkey(it) => {
            let made = &case["envelope"]["signature"]["passkey"];
            made["authenticator_data"] == it.authenticator_data
                && made["client_data_json"] == it.client_data_json
        }
    };
    assert!(cases().any(|case| case["finding"] == "signed"
        && case["statement"] == statement
        && is_this(case)));
    assert_eq!(signature.expires_at_unix_ms, SIGNING.expires_at_unix_ms);
    assert_eq!(serde_json::from_value::<Ballot>(json!(ballot)).unwrap(), ballot);
    Some(())
}

/// Whatever words someone gives, even those of an envelope, arrive as words.
fn unsigned_ballots(input: &[u8]) -> Option<()> {
    let (poll, mut ballot) = cast(input, "keyless")?;
    ballot.reason = utf8(&input[1..])?.to_owned();
    ballot.fit_reason();
    let message = poll.message(&Cast { ballot: ballot.clone(), signature: None });
    assert_eq!(read(&poll, "keyless", message), Some(ballot));
    Some(())
}

fn keys(input: &[u8]) -> Option<()> {
    let key: Key = utf8(input)?.parse().ok()?;
    let line = key.to_string();
    assert!(!line.contains(char::is_control));
    assert_eq!(line.parse::<Key>().unwrap(), key);
    Some(())
}

fn commitments(input: &[u8]) -> Option<()> {
    let hash = commitment_hash(input)?;
    let mut payload = CommitmentPayload::decode(input).unwrap();
    assert_eq!(commitment_hash(&payload.encode_to_vec()).as_ref(), Some(&hash));
    // Field 10, and field 3 of `supersedes`, which no hash covers.
    for unknown in [&[0x50, 1][..], &[0x4a, 2, 0x18, 1]] {
        assert_eq!(commitment_hash(&[input, unknown].concat()), None);
    }
    payload.outcome_positive ^= true;
    assert_ne!(commitment_hash(&payload.encode_to_vec()), Some(hash));
    Some(())
}

fn reasons(input: &[u8]) -> Option<()> {
    let reason = Reason::parse(utf8(input)?)?;
    let again = Reason::parse(&reason.to_text()).unwrap();
    assert_eq!((&again.ballots, &again.permit), (&reason.ballots, &reason.permit));
    assert_eq!(again.to_text(), reason.to_text());
    reason.permit.iter().for_each(|permit| drop(permit.scope()));
    reason.ballots.iter().for_each(|ballot| drop(ballot.to_string()));
    Some(())
}

fn borrowed() -> Vec<Vec<u8>> {
    // A mismatch is a true signature of something else, which a mutation could bring back.
    let ballots = cases().filter(|case| case["finding"] != "mismatch").map(|case| {
        format!("{}{}", if case["vote"] == "approve" { 0 } else { 1 }, case["envelope"])
    });
    let keys = SIGNING.keys.of("alice").unwrap().iter().map(Key::to_string);
    let reason =
        tree(RECEIPT).unwrap()["receipt"]["commitment"]["reason"].as_str().unwrap().to_owned();
    let prior = CommitmentRef { session_id: "s".into(), commitment_hash: "h".into() };
    let commitment =
        CommitmentPayload { action: "a".into(), supersedes: Some(prior), ..Default::default() };
    ballots.chain(keys).chain([reason]).map(Vec::from).chain([commitment.encode_to_vec()]).collect()
}

target!(checks: [signed_ballots, unsigned_ballots, keys, commitments, reasons], borrowed: borrowed());
