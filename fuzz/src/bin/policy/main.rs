//! A policy that loads is sound, and conditions and patterns agree with other evaluators.
//!
//! An input is a policy file, or `?`, a condition and a line of arguments, or `/`, a pattern and a line of text.
#![no_main]

mod conditions;

use std::collections::HashSet;
use std::path::Path;

use macp_mcp::fuzzing::{Effect, Policy, json};
use macp_mcp_fuzz::{files_in, scratch_file, target, tree, utf8};
use serde_json::Value;

use self::conditions::{conditions, patterns};

const GATE: &str = "gate";

/// By enough different people, of whom the gate is none.
fn assert_can_be_met(rule: &Value, policy: &Policy) {
    let named = rule["participants"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let members = |name: &str| policy.groups.get(name).cloned().unwrap_or(vec![name.to_owned()]);
    let people: HashSet<_> = named.flat_map(members).collect();
    let voters = people.len() + usize::from(rule["owner"] == "ask");
    assert!((1.0..=voters as f64).contains(&rule["threshold"].as_f64().unwrap_or(1.0)));
    assert!(!people.contains(GATE));
}

fn files(input: &[u8]) -> Option<()> {
    input.first().filter(|first| !b"?/".contains(first))?;
    let policy = match Policy::load_unpinned(&scratch_file("gate.json", input), GATE) {
        Ok(policy) => policy,
        Err(fault) => {
            assert!(!fault.excerpt().unwrap_or_default().concat().contains(char::is_control));
            return None;
        }
    };
    // Warnings quote the file, and must not fail at any.
    drop((policy.idle_labels(), policy.unsigned_rules(), policy.ownerless_rules()));
    let written = tree(utf8(input)?)?;
    let rules = written["rules"].as_array().map_or(&[][..], Vec::as_slice);
    assert_eq!(policy.rules.len(), rules.len());
    for (rule, written) in policy.rules.iter().zip(rules) {
        assert_eq!(rule.tool.as_str(), written["tool"]);
        assert_eq!(rule.when.as_ref().map(|it| it.source()), written["when"].as_str());
        assert_eq!(rule.effect == Effect::Allow, written["effect"] == "allow");
        if let Effect::Approve(_) = rule.effect {
            assert_can_be_met(written, &policy);
        }
    }
    // A rule is known by its text across reloads, so layout and order must not change that.
    let relaid = json::parse(&written.to_string()).unwrap();
    let again = Policy::from_json(&relaid, String::new(), Path::new("/"), GATE).unwrap();
    assert!(policy.rules.iter().map(|it| &it.text).eq(again.rules.iter().map(|it| &it.text)));
    Some(())
}

fn borrowed() -> Vec<Vec<u8>> {
    let folders = [
        "examples",
        "tests/fixtures/formats",
        "tests/fixtures/formats/vote-1",
        "tests/fixtures/formats/login-1",
    ];
    let is_policy =
        |file: &Vec<u8>| utf8(file).and_then(tree).is_some_and(|it| it["version"].is_u64());
    folders.into_iter().flat_map(files_in).filter(is_policy).collect()
}

target!(checks: [files, conditions, patterns], borrowed: borrowed());
