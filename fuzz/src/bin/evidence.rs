//! No changed receipt verifies, and an audit log reads the same whole as while it grows.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use macp_mcp::fuzzing::audit::reader::{Cursor, walk};
use macp_mcp::fuzzing::audit::{query, summary::Summary};
use macp_mcp::fuzzing::receipt::{self, Signature, Signatures};
use macp_mcp::fuzzing::{Policy, json};
use macp_mcp_fuzz::{files_in, in_repository, scratch_file, target, tree, utf8};
use serde_json::Value;

const FOLDERS: [&str; 6] = ["", "audit-1", "gateway-1/audit", "permit-1", "vote-1", "witness-1"];
const HASH_KEY: &str = r#","hash":""#;
const PREV_KEY: &str = r#""prev":""#;

fn fixtures() -> impl Iterator<Item = Vec<u8>> {
    FOLDERS.into_iter().flat_map(|folder| files_in(&format!("tests/fixtures/formats/{folder}")))
}

static GENUINE: LazyLock<Vec<Value>> = LazyLock::new(|| {
    fixtures()
        .filter_map(|file| tree(utf8(&file)?))
        .filter(|it| it["receipt"].is_object())
        .collect()
});

fn receipts(input: &[u8]) -> Option<()> {
    static POLICY: LazyLock<Policy> = LazyLock::new(|| {
        Policy::load(&in_repository("tests/fixtures/formats/vote-1/gate.json"), "gate").unwrap()
    });
    static KEYS: LazyLock<macp_core::receipt::TrustedKeys> = LazyLock::new(|| {
        let paths =
            FOLDERS.map(|it| in_repository(&format!("tests/fixtures/formats/{it}/keys.json")));
        paths
            .iter()
            .filter(|path| path.exists())
            .flat_map(|path| receipt::read_keys(path).unwrap())
            .collect()
    });

    let checked = receipt::check(&json::parse(utf8(input)?).ok()?, &KEYS).ok()?;
    let has_its_call = |file: &Value| {
        checked.call.as_ref().is_none_or(|call| call.preimage() == json::canonical(&file["call"]))
    };
    // The approvers' signatures must hold by themselves, whoever signed the receipt.
    if Signatures::of(&checked, &POLICY.keys, Some(&POLICY)).rule.is_ok() {
        let is_this = |file: &Value| file["receipt"]["session_id"] == checked.receipt["session_id"];
        assert!(GENUINE.iter().any(|file| is_this(file) && has_its_call(file)));
    }
    (checked.signature == Signature::Valid).then_some(())?;
    let signed = |receipt: &Value| json::remove_in(&json::canonical(receipt), &["attestations"]);
    let claimed = signed(&checked.receipt);
    assert!(GENUINE.iter().any(|file| has_its_call(file) && signed(&file["receipt"]) == claimed));
    Some(())
}

fn log(input: &[u8]) -> Option<&[u8]> {
    Some(input).filter(|input| input.starts_with(br#"{"s"#))
}

/// The reader shows only the file's first lines, each with a true hash and a true link.
fn edited_logs(input: &[u8]) -> Option<()> {
    let (mut rest, mut head) = (log(input)?, None::<String>);
    let chain = walk(&scratch_file("edited.jsonl", input), |record, hash, line| {
        rest = rest.strip_prefix(line).unwrap();
        assert_eq!(json::sha256(utf8(line).unwrap().rsplit_once(HASH_KEY).unwrap().0), hash);
        assert!(head.replace(hash.to_owned()).is_none_or(|before| before == record.prev));
    });
    assert!(rest.is_empty() || chain.fault.is_some() || chain.torn_last_line);
    head.map(drop)
}

/// With true hashes and links, as whoever forges a log would give it. No mutation finds those.
fn resealed(log: &str) -> String {
    let (mut sealed, mut head) = (String::new(), None::<String>);
    for line in log.lines() {
        let body = line.rsplit_once(HASH_KEY).map_or(line, |(body, _)| body);
        let relink = || {
            let (before, prev) = body.split_once(PREV_KEY)?;
            Some(format!("{before}{PREV_KEY}{}\"{}", head.as_ref()?, prev.split_once('"')?.1))
        };
        let body = relink().unwrap_or_else(|| body.to_owned());
        sealed.extend([&body, HASH_KEY, head.insert(json::sha256(&body)), "\"}\n"]);
    }
    sealed
}

fn forged_logs(input: &[u8]) -> Option<()> {
    let log = resealed(utf8(log(input)?)?);
    let path = scratch_file("forged.jsonl", log.as_bytes());
    let (calls, whole) = query::calls_in(&path, |_| true);
    assert_eq!(Summary::of(&calls).counts.calls, calls.len());
    whole.fault.is_none().then_some(())?;

    let (mut cursor, mut records) = (Cursor::default(), 0);
    let cut = input.iter().map(|byte| usize::from(*byte)).sum::<usize>() % log.len();
    for end in [cut, log.len() - 1, log.len()] {
        fs::write(&path, &log.as_bytes()[..end]).unwrap();
        cursor.finish(&path, |_, _, _| records += 1);
        assert_eq!(cursor.chain.fault, None);
    }
    assert_eq!(records, log.lines().count());
    assert_eq!(format!("{:?}", cursor.chain), format!("{whole:?}"));
    calls.first().map(drop)
}

fn borrowed() -> Vec<Vec<u8>> {
    let bare = GENUINE.iter().map(|file| &file["receipt"]);
    let receipts = GENUINE.iter().chain(bare).map(|it| it.to_string().into_bytes());
    receipts.chain(fixtures().filter(|file| log(file).is_some())).collect()
}

target!(checks: [receipts, edited_logs, forged_logs], borrowed: borrowed());
