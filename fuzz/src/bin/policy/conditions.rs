//! Where the gate reaches a verdict, the `cel` and `regex` crates reach no other.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use macp_mcp::fuzzing::{Caller, Facts, Fit, Policy, Seen, Trial, json};
use macp_mcp_fuzz::utf8;
use regex::{Regex, RegexBuilder};
use serde_json::{Value, json};

fn policy(condition: &str) -> Option<Policy> {
    let rule = json!({"tool": "*", "when": condition, "effect": "allow"});
    let policy = json!({"version": 2, "default": "deny", "servers": {"s": {}}, "rules": [rule]});
    Policy::from_json(&policy, String::new(), Path::new("/"), "gate").ok()
}

fn verdict(policy: &Policy, arguments: &str) -> Option<bool> {
    let (caller, seen) = (Caller::new("gate"), Seen::from(["web".to_owned()]));
    let facts = Facts::new("s", "t", arguments, (&caller, &seen));
    match policy.rules[0].fit(&Trial::new(&facts)) {
        Fit::Matches => Some(true),
        Fit::ConditionFalse => Some(false),
        _ => None,
    }
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(it) => it.as_i64().map_or_else(|| it.as_f64().unwrap().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => members
            .iter()
            .map(|(key, it)| (key.clone(), to_cel(it)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn crates_verdict(condition: &str, arguments: &Value) -> Option<bool> {
    static ENV: LazyLock<Arc<cel::Env>> = LazyLock::new(|| {
        let mut env = cel::Env::stdlib();
        cel::extensions::strings(&mut env).unwrap();
        env.into()
    });
    let mut context = cel::Context::with_env(ENV.clone());
    let variables = json!({"args": arguments, "server": "s", "tool": "t", "seen": ["web"]});
    for (name, value) in variables.as_object()? {
        context.add_variable_from_value(name, to_cel(value));
    }
    match ENV.compile(condition).ok()?.execute(&context).ok()? {
        cel::Value::Bool(truth) => Some(truth),
        other => panic!("the gate took {other:?} for a verdict"),
    }
}

pub fn conditions(input: &[u8]) -> Option<()> {
    // `inside` would look at this machine's files.
    let input = utf8(input)?.strip_prefix('?').filter(|it| !it.contains("inside"))?;
    let (condition, arguments) = input.split_once('\n')?;
    let ours = verdict(&policy(condition)?, arguments)?;
    // The gate divides arguments exactly, and has RE2's patterns. The crate's maps have no order.
    let differs = ["/", "matches", "map", "filter"].iter().any(|word| condition.contains(word));
    let arguments = json::parse(arguments).ok().filter(|it| it.is_object() && !differs)?;
    assert_eq!(ours, crates_verdict(condition, &arguments)?);
    Some(())
}

pub fn patterns(input: &[u8]) -> Option<()> {
    static MATCHES: LazyLock<Policy> =
        LazyLock::new(|| policy("args.text.matches(args.pattern)").unwrap());
    /// What RE2 reads otherwise: operators in a class, a class in a class, edges of words, and blanks.
    static DIFFERS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"&&|--|~~|\[.*\[|\\[<>]|\\b\{|[\s#]").unwrap());

    let (pattern, text) = utf8(input)?.strip_prefix('/')?.split_once('\n')?;
    let matches =
        |pattern: &str| verdict(&MATCHES, &json!({"pattern": pattern, "text": text}).to_string());
    if !pattern.contains(r"\E") {
        assert!(matches(&format!(r"\Q{pattern}\E")).is_none_or(|it| it == text.contains(pattern)));
    }
    let ours = matches(pattern)?;
    // RE2's `\w`, `\d` and `\b` know only ASCII, and its `\s` has no vertical tab.
    (text.is_ascii() && !text.contains('\x0b') && !DIFFERS.is_match(pattern)).then_some(())?;
    let theirs = RegexBuilder::new(pattern).octal(true).size_limit(1 << 18).build().ok()?;
    assert_eq!(ours, theirs.is_match(text));
    Some(())
}
