//! Our `context_id` against JavaScript's and the Python twin's, over generated argument texts.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Command;

use macp_mcp::Call;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

const TEXTS: usize = 12_000;
const SERVER: &str = "bank \"é\"";
const TOOL: &str = "pay/🦀";

/// What an implementation makes of a text: a `context_id`, a refusal's text, or `invalid`.
fn ours(text: &str) -> String {
    match Call::new(SERVER, TOOL, text) {
        Ok(call) => call.context_id().to_owned(),
        Err(error) if error.to_string().contains("an integer outside") => error.to_string(),
        Err(_) => "invalid".to_owned(),
    }
}

/// The answers of Node and of the Python twin, from one process each.
fn theirs(texts: &[String]) -> Vec<(String, String)> {
    let world = World::new();
    let calls = texts.iter().map(|text| format!("{}\n", json!([SERVER, TOOL, text])));
    let input = world.write("calls.jsonl", calls.collect::<String>());
    let ask = |program: &str, script: &str| {
        let mut command = Command::new(program);
        command.arg(project_file(script)).stdin(File::open(&input).unwrap());
        let output = command.output().unwrap_or_else(|error| panic!("{program}: {error}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let answers: Vec<String> = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(answers.len(), texts.len());
        answers
    };
    let python = std::env::var("MACP_MCP_PYTHON")
        .expect("MACP_MCP_PYTHON names a Python that has tests/requirements.txt installed");
    let node = ask("node", "tests/twin/context_ids.mjs");
    node.into_iter().zip(ask(&python, "tests/twin/context_ids.py")).collect()
}

fn kind(answer: &str) -> &str {
    answer.split(':').next().unwrap()
}

fn pattern(regex: &str) -> BoxedStrategy<String> {
    proptest::string::string_regex(regex).unwrap().boxed()
}

fn number() -> impl Strategy<Value = String> {
    let finite = || any::<u64>().prop_map(f64::from_bits).prop_filter("finite", |n| n.is_finite());
    let edges = "-0 -0.0 0e0 1e-7 0.000001 1e21 1e20 5e-324 2e-324 1e-400 1.7976931348623157e308 \
        2.2250738585072011e-308 4503599627370496.5 9007199254740991.4 9007199254740991.5 1.10";
    prop_oneof![
        4 => any::<i32>().prop_map(|n| n.to_string()),
        6 => pattern(r"-?(0|[1-9][0-9]{0,8})\.[0-9]{1,25}([eE](-[0-9]{1,2}|\+?[0-6]))?"),
        3 => finite().prop_map(|n| format!("{:e}", if n.abs() > 1.0 { n.recip() } else { n })),
        1 => finite().prop_map(|n| format!("{n:e}")),
        1 => pattern(r"-?900719925474099[0-4](\.0|e0)?"),
        1 => pattern("-?[1-9][0-9]{13,22}"),
        1 => select(edges.split(' ').map(str::to_owned).collect::<Vec<_>>()),
    ]
}

/// A string, and one of its spellings in JSON.
fn string() -> impl Strategy<Value = (String, String)> {
    // Those whose escapes or whose UTF-16 order are easy to get wrong.
    let awkward = "\"\\/\0\u{8}\u{c}\n\r\t\u{1f}\u{7f}\u{80}é\u{2028}\u{d7ff}\u{e000}\u{feff}\u{ffff}\u{10000}🦀019aA";
    let letter = prop_oneof![any::<char>(), select(awkward.chars().collect::<Vec<_>>())];
    prop::collection::vec((letter, 0..5), 0..5).prop_map(|letters| {
        let spell = |&(letter, style): &(char, i32)| {
            let units = letter.encode_utf16(&mut [0; 2]).to_vec().into_iter();
            let usual = Value::from(letter.to_string()).to_string();
            match style {
                0 => units.map(|unit| format!("\\u{unit:04x}")).collect(),
                1 => units.map(|unit| format!("\\u{unit:04X}")).collect(),
                2 if letter == '/' => "\\/".to_owned(),
                _ => usual[1..usual.len() - 1].to_owned(),
            }
        };
        let spelling = format!("\"{}\"", letters.iter().map(spell).collect::<String>());
        (letters.iter().map(|(letter, _)| letter).collect(), spelling)
    })
}

/// Keys are distinct, and in any order.
fn object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let members = prop::collection::vec((string(), value), 0..5);
    (members, pattern("[ \t\r\n]{0,2}")).prop_map(|(members, gap)| {
        let mut keys = std::collections::HashSet::new();
        let distinct = members.into_iter().filter(|((key, _), _)| keys.insert(key.clone()));
        let members: Vec<_> =
            distinct.map(|((_, key), value)| format!("{key}{gap}:{value}")).collect();
        format!("{gap}{{{}{gap}}}", members.join(&format!(",{gap}")))
    })
}

fn arguments() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        40 => number(),
        25 => string().prop_map(|(_, spelling)| spelling),
        8 => pattern("true|false|null"),
        1 => pattern(r#"01|1\.|\.5|\+1|1e|0x1|NaN|-Infinity|tru|'a'|"\\x41"|"\\u12"|"\t"|\[1,\]|1 2"#),
    ];
    let value = leaf.prop_recursive(3, 16, 4, |inner| {
        let items = prop::collection::vec(inner.clone(), 0..4);
        prop_oneof![items.prop_map(|items| format!("[{}]", items.join(","))), object(inner)]
    });
    prop_oneof![60 => object(value), 1 => pattern(r#"null|\[\]|1|"a"|\{|\{\}x|"#)]
}

#[test]
#[ignore = "needs Node and Python; .ci/run runs it"]
fn generated_texts_get_the_same_answer_from_all_three() {
    let config = Config { rng_seed: RngSeed::Fixed(1), ..Config::default() };
    let (mut runner, strategy) = (TestRunner::new(config), arguments());
    let mut distinct = std::collections::BTreeSet::new();
    while distinct.len() < TEXTS {
        distinct.insert(strategy.new_tree(&mut runner).unwrap().current());
    }
    // Shortest first, in place of shrinking, which would need a process for each try.
    let mut texts = Vec::from_iter(distinct);
    texts.sort_by_key(String::len);

    let mut kinds = BTreeMap::<String, usize>::new();
    for (text, (node, python)) in texts.iter().zip(theirs(&texts)) {
        let ours = ours(text);
        assert_eq!(ours, node, "Node differs on {text}");
        assert_eq!(ours, python, "the Python twin differs on {text}");
        *kinds.entry(kind(&ours).to_owned()).or_default() += 1;
    }
    println!("{kinds:?}");
    assert!(kinds["sha256"] > TEXTS / 2, "{kinds:?}");
    assert!(kinds["INVALID_ARGUMENT"] > 500 && kinds["invalid"] > 200, "{kinds:?}");
}

#[test]
#[ignore = "needs Node and Python; .ci/run runs it"]
fn the_deliberate_differences_are_these() {
    let huge = format!(r#"{{"n":1{}}}"#, "0".repeat(400));
    // A text, and what we, Node and the Python twin make of it.
    let rows = [
        (r#"{"a":1,"a":2}"#, ["invalid", "sha256", "sha256"]),
        (r#"{"a":1,"\u0061":2}"#, ["invalid", "sha256", "sha256"]),
        (r#"{"x":[{"a":1e21,"a":2}]}"#, ["invalid", "sha256", "sha256"]),
        (r#"{"s":"\ud800"}"#, ["invalid", "invalid", "invalid"]),
        (r#"{"\udc00":1}"#, ["invalid", "invalid", "invalid"]),
        (r#"{"n":1e400}"#, ["invalid", "invalid", "invalid"]),
        (&huge, ["invalid", "invalid", "INVALID_ARGUMENT"]),
    ];
    let texts = rows.map(|(text, _)| text.to_owned());
    for ((text, expected), (node, python)) in rows.into_iter().zip(theirs(&texts)) {
        assert_eq!([kind(&ours(text)), kind(&node), kind(&python)], expected, "{text}");
    }
}
