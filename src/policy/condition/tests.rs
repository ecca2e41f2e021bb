use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::{Agent, Caller};
use crate::policy::{Effect, Facts, Seen};
use crate::testing::{policy, seeded};

fn evaluate(source: &str, arguments: &str) -> Result<bool, String> {
    let seen = Seen::from(["web".to_owned()]);
    let condition = Condition::compile(source).map_err(|error| error.to_string())?;
    let caller = Caller::Agent(Agent { id: "ci".into(), owner: Some("alice".into()) });
    let facts = Facts::new("pay", "refund", arguments, (&caller, &seen));
    condition.holds(&Trial::new(&facts)).map_err(|why| why.to_string())
}

#[test]
fn a_condition_sees_the_caller_and_its_owner() {
    assert_eq!(evaluate("caller.id == 'ci' && caller.owner in ['alice']", "{}"), Ok(true));
    assert_eq!(evaluate("caller.owner == 'bob' || caller.id.startsWith('x')", "{}"), Ok(false));
    assert!(evaluate("caller.ownr == ''", "{}").unwrap_err().contains("nearest is \"owner\""));
}

#[test]
fn whole_and_fractional_numbers_compare() {
    for (source, amount, expected) in [
        ("args.n > 1000", "1000.5", true),
        ("args.n > 1000", "1e3", false),
        ("args.n <= 50.5", "50", true),
        ("args.n == 2.0", "2", true),
        ("args.n > 1000", "18446744073709551615", true),
        ("args.n + 1 == 3", "2.0", true),
    ] {
        assert_eq!(evaluate(source, &format!(r#"{{"n":{amount}}}"#)), Ok(expected), "{source}");
    }
}

#[test]
fn every_variable_and_macros_work() {
    let source = "server == 'pay' && tool == 'refund' && 'web' in seen && !has(args.x) \
            && args.paths.all( p , under(p, '/srv')) && args.paths[0].matches('^/s')";
    assert_eq!(evaluate(source, r#"{"paths":["/srv/a"]}"#), Ok(true));
}

#[test]
fn doubt_is_an_error() {
    for arguments in
        ["{}", r#"{"n":"secret"}"#, r#"{"n":null}"#, r#"{"n":1,"N":9}"#, r#"{"n":1,"n":9}"#]
    {
        let error = evaluate("args.n > 5", arguments).unwrap_err();
        assert!(!error.contains("secret"), "{error}");
    }
    assert!(evaluate("args.n", r#"{"n":1}"#).is_err());
    assert!(evaluate("under(args.n, '/')", r#"{"n":1}"#).is_err());
}

#[test]
fn what_a_server_could_read_otherwise_is_an_error() {
    assert_eq!(evaluate("has(args.force)", r#"{"other":true}"#), Ok(false));
    assert!(evaluate("has(args.force)", r#"{"Force":true}"#).is_err());
    for path in ["secret/key", "~/secret/key"] {
        let error =
            evaluate("under(args.p, '/srv/secret')", &format!(r#"{{"p":"{path}"}}"#)).unwrap_err();
        assert!(error.contains("usually absolute"), "{error}");
    }
    assert_eq!(
        evaluate("{'a': true}[args.n]", r#"{"n":"hunter2"}"#),
        Err("a key is missing".into())
    );
}

#[test]
fn a_path_that_leaves_an_unknown_folder_is_neither_inside_nor_outside() {
    for (path, dir, expected) in [
        ("~/notes/x/../secret/k", "~/notes/secret", Some(true)),
        ("~/notes/../k", "~/notes", Some(false)),
        ("./a/../secret/k", "secret", Some(true)),
        ("~/../me/notes/secret/k", "~/notes/secret", None),
        ("~/drafts/../../~/drafts/x", "~/drafts", None),
        ("~me/notes/k", "~/notes", None),
        ("../notes/secret/k", "secret", None),
        ("secret/k", "../notes/secret", None),
    ] {
        let arguments = serde_json::json!({"p": path, "d": dir}).to_string();
        assert_eq!(evaluate("under(args.p, args.d)", &arguments).ok(), expected, "{path}");
    }
}

#[test]
fn the_cost_of_loops_is_bounded_by_the_size_of_the_arguments() {
    let list = |count: u32| serde_json::json!({"l": (0..count).collect::<Vec<_>>()}).to_string();
    assert_eq!(evaluate("args.l.all(x, x >= 0)", &list(2000)), Ok(true));
    for quadratic in ["args.l.all(x, x in args.l)", "args.l.all(x, args.l.exists_one(y, y == x))"] {
        assert_eq!(evaluate(quadratic, &list(40)), Ok(true));
        assert!(evaluate(quadratic, &list(2000)).unwrap_err().contains("steps"));
    }
    assert!(Condition::compile("[1].all(a, [1].all(b, [1].all(c, [1].all(d, true))))").is_err());
}

#[test]
#[rustfmt::skip]
fn the_language_has_its_usual_values() {
    let arguments = json!({"a": {"b": [1, {"c": "x"}], "s": " É,b "}, "l": ["b", "c"], "n": 2.5, "i": 1, "z": null, "cents": 10_099, "e": "\"\n"});
    for source in [
        "args.a.b[args.i].c == 'x'", "args['a']['b'][0.0] == 1", "args.a.b == [1.0, {'c': 'x'}]", "args.l != ['b']", "args.e == '\"\\n'",
        "has(args.a.b) && !has(args.a.q)", "has(args.z) && args.z == null", "args.n != null && args.z != 'x'",
        "'b' in args.a && 'b' in args.l && !('q' in args.a) && !('q' in args.l)", "args.i in {1: 'x'}", "{'k': 2}.k == 2",
        "size(args.l) == 2 && args.a.size() == 2 && size(args.a.s) == 5 && size(b'ab' + b'c') == 3", "args.l + ['d'] == ['b', 'c', 'd']",
        "args.cents / 100 > 100", "(args.cents + 1) / 100 == 101", "-args.cents / 100 < -100", "int(args.cents) / 100 == 100", "7 / 2 == 3",
        "3 * 9.5 == 28.5", "args.cents % 100 == 99", "args.n % 1 == 0.5", "args.l[args.cents / 10099] == 'c'", "2u + 1u == 3",
        "args.l.map(x, x + '!') == ['b!', 'c!']", "args.l.filter(x, x > 'b') == ['c']", "args.l.map(x, x == 'b', [x]) == [['b']]",
        "args.l.exists_one(x, x == 'c')", "args.l.map(x, args.l.map(y, x + y)) == [['bb', 'bc'], ['cb', 'cc']]",
        "args.l.exists(args, args == 'c')", "args.exists(k, k == 'z')", "args.a.b.exists(x, x == 1)", "!args.a.b.all(x, x.c == 'y')",
        "args.q > 1 || true", "!(args.q > 1 && false)", "(has(args.q) ? args.q : 3) == 3",
        "type(args.a) == map && type(args.i) == int && type(args.n) == double && dyn(1) == 1",
        "string(args.i) == '1' && int('7') == 7 && double(args.i) == 1.0 && bool('true') && uint(1) == 1u",
        "args.a.s.trim().lowerAscii() == 'É,b'", "'aB'.upperAscii() == 'AB'", "args.a.s.split(',')[1] == 'b '", "args.l.join('-') == 'b-c'",
        "'abab'.replace('a', '').reverse() == 'bb'", "'éab'.indexOf('b') == 2 && 'aa'.lastIndexOf('a') == 1", "'éab'.substring(1, 2) == 'éab'.charAt(1)",
        "'abc'.contains('b') && 'abc'.startsWith('a') && 'abc'.endsWith('c') && matches('abc', args.l[0])",
    ] {
        assert_eq!(evaluate(source, &arguments.to_string()), Ok(true), "{source}");
        assert_eq!(evaluate(&format!("!({source})"), &arguments.to_string()), Ok(false), "{source}");
    }
    for source in ["args.i / 0 > 0", "args.n / 0 > 0", "args.l[2] == ''", "args.l[-1] == ''", "9223372036854775807 + 1 > 0", "double('NaN') > 0", "args.l.all(x, x > 0)", "args.i.all(x, true)"] {
        assert!(evaluate(source, &arguments.to_string()).is_err(), "{source}");
    }
}

#[test]
#[rustfmt::skip]
fn a_value_of_another_kind_or_a_key_in_another_case_is_refused_by_name() {
    let recased = r#"an argument key differs from "force" only in letter case"#;
    for (source, arguments, cause) in [
        ("args.force == true", json!({"force": "true"}), "the argument `force` is a string, and is compared with a boolean"),
        ("args.port in [22]", json!({"port": "22"}), "the argument `port` is a string, and is compared with a number"),
        ("22 in args['ports']", json!({"ports": [80, "22"]}), "the argument `ports` is a string, and is compared with a number"),
        ("args.o != {'n': 1}", json!({"o": {"n": true}}), "the argument `o` is a boolean, and is compared with a number"),
        ("has(args.o.force)", json!({"o": "{}"}), "the argument `o` is a string, where a map is needed"),
        ("has(args.force)", json!({"Force": true, "x": {"force": 0}}), recased),
        ("'force' in args.options", json!({"options": {"Force": true}}), recased),
        ("args['for' + 'ce']", json!({"force": false, "FORCE": true}), recased),
        ("args.exists(k, k in ['force'])", json!({"Force": true}), recased),
        ("args.exists(k, k.startsWith('force'))", json!({"ForceIt": true}), recased),
        ("args.exists(k, k.matches('force'))", json!({"Force": true}), recased),
                ("args.map(k, k).join(',').contains('force')", json!({"Force": true}), recased),
        ("args.exists(k, size(k.split('force')) > 1)", json!({"Force": true}), recased),
        ("args.exists(k, k.replace('force', '') == '')", json!({"Force": true}), recased),
        ("args.exists(k, k.trim() == 'force')", json!({"Force": true}), recased),
    ] {
        assert_eq!(evaluate(source, &arguments.to_string()), Err(cause.to_owned()), "{source}");
    }
    assert_eq!(evaluate("args.exists(k, k.lowerAscii() == 'force')", r#"{"Force":1}"#), Ok(true));
    assert_eq!(evaluate(r"!args.to.matches('^\\w+@example\\.com$')", r#"{"to":"\u0430lice@example.com"}"#), Ok(true));
}

#[test]
fn large_arguments_cost_only_what_is_done_with_them() {
    let to: Vec<_> = (0..500).map(|n| format!("user.{n}@example.com")).collect();
    let arguments =
        json!({"n": 1, "rows": vec![0; 600_000], "text": "a\n".repeat(500_000), "to": to, "blank": " ".repeat(60_000)})
            .to_string();
    let cheap = r"args.n == 1 && size(args.rows) == 600000 && !args.text.contains('b') && !args.text.matches('a{3}')
        && args.to.all(t, t.matches('^[\\w.+-]{1,64}@example\\.com$') && size(args.rows) > 0) && size(args.to.map(t, t.lowerAscii())) == 500";
    assert_eq!(evaluate(cheap, &arguments), Ok(true));
    for costly in [
        "1 in args.rows || true",
        "args.to.exists(t, args.text.contains(t))",
        "args.text.replace('a', args.text) == ''",
        "args.to.exists(t, 'x'.matches(t))",
        "size(args.to.map(t, args.text + t)) == 0",
        "args.to.exists(t, t == args.blank)",
    ] {
        assert!(evaluate(costly, &arguments).unwrap_err().contains("steps"), "{costly}");
    }
}

/// Each reads something in [`arguments`].
#[rustfmt::skip]
const TESTS: [&str; 24] = [
    "args.force == true", "args.force", "args.force in [true]", "has(args.force)", "'force' in args", "args['force'] != false",
    "args.port in [22, 'ssh']", "args.port > 21", "args.port / 2 == 11", "args.port > args.limit", "args.port in {22: 1}", "type(args.port) == int",
    "'force' in args.o", "has(args.o.force) && args.o.force", "args.o == {'force': true}", "size(args.o) == 0",
    "args.o.exists(k, k == 'force')", "args.o.exists(k, k.endsWith('rce'))", "args.o.exists(k, k.matches('^f'))",
    "22 in args.l", "args.l.exists(p, p == 22)", "size(args.l) < 2", "args.l == [22]", "args.none == null",
];

fn arguments() -> impl Strategy<Value = Value> {
    let number = || prop::sample::select(&[9, 22, 100][..]);
    let optional = || prop::option::of(any::<bool>());
    (optional(), number(), number(), optional(), prop::collection::vec(number(), 0..3)).prop_map(
        |(force, port, limit, inner, list)| {
            let with_force =
                |force: Option<bool>| Value::from_iter(force.map(|force| ("force", force)));
            let mut arguments = with_force(force);
            (arguments["port"], arguments["limit"], arguments["o"]) =
                (port.into(), limit.into(), with_force(inner));
            (arguments["l"], arguments["none"]) = (list.into(), Value::Null);
            arguments
        },
    )
}

/// As a host or a model might send the same thing. `dice` pick what is changed, and how.
fn respelled(value: &Value, dice: &mut impl Iterator<Item = u8>, is_root: bool) -> Value {
    match (value, dice.next().filter(|_| !is_root)) {
        (_, Some(0)) => value.to_string().into(),
        (Value::Bool(truth), Some(1)) => u8::from(*truth).into(),
        (Value::Array(items), _) => items.iter().map(|item| respelled(item, dice, false)).collect(),
        (Value::Object(members), _) => {
            let respell = |(key, member): (&String, _)| {
                let key = if dice.next() == Some(0) { key.to_uppercase() } else { key.clone() };
                (key, respelled(member, dice, false))
            };
            members.iter().map(respell).collect()
        }
        _ => value.clone(),
    }
}

#[test]
fn retyping_or_recasing_what_a_condition_reads_never_turns_deny_or_approve_into_allow() {
    let test = || {
        (prop::sample::select(&TESTS[..]), any::<bool>())
            .prop_map(|(test, negated)| format!("{}({test})", if negated { "!" } else { "" }))
    };
    let when = (test(), prop::option::of((prop::sample::select(&["&&", "||"][..]), test())))
        .prop_map(|(first, more)| {
            more.map_or(first.clone(), |(joint, second)| format!("{first} {joint} {second}"))
        });
    let guarded = std::cell::Cell::new(0);
    proptest!(seeded(1500), |(when in when, effect in 0..3, arguments in arguments(), dice in prop::collection::vec(prop::collection::vec(0..5u8, 20), 8))| {
        let mut rule = json!({"tool": "t", "when": when, "effect": (["allow", "deny", "approve"][effect as usize])});
        if effect == 2 {
            rule["participants"] = json!(["alice"]);
        }
        let policy = policy(json!({"version": 2, "default": if effect == 0 { "deny" } else { "allow" }, "servers": {"s": {}}, "rules": [rule]}));
        let allows = |arguments: &Value| {
            let decider = policy.decide(&Facts::new("s", "t", &arguments.to_string(), (&Caller::new("g"), &Seen::new())));
            decider.ok().map(|decider| *policy.effect(decider) == Effect::Allow)
        };
        for dice in dice.into_iter().filter(|_| allows(&arguments) == Some(false)) {
            let changed = respelled(&arguments, &mut dice.into_iter(), true);
            guarded.set(guarded.get() + usize::from(changed != arguments));
            prop_assert_ne!(allows(&changed), Some(true), "{} with {}", when, changed);
        }
    });
    assert!(guarded.get() > 3000, "only {} were tried", guarded.get());
}

#[test]
fn a_guard_by_type_holds_for_what_a_lenient_server_converts() {
    let approve = |when: &str, name: &str| json!({"tool": "t", "when": when, "effect": "approve", "participants": [name]});
    let policy = policy(json!({"version": 2, "default": "allow", "servers": {"s": {}}, "rules": [
        {"tool": "t", "when": "has(args.b) && type(args.b) == bool && args.b", "effect": "deny"},
        {"tool": "t", "when": "has(args.n) && type(args.n) == int && args.n > 100", "effect": "deny"},
        {"tool": "t", "when": "has(args.l) && type(args.l) == list", "effect": "deny"},
        approve("has(args.z) && args.z == null", "alice"),
        approve("has(args.z)", "bob"),
    ]}));
    let decide = |key: &str, value: Value| {
        policy
            .decide(&Facts::new(
                "s",
                "t",
                &json!({key: value}).to_string(),
                (&Caller::new("g"), &Seen::new()),
            ))
            .ok()
    };
    let allows =
        |key, value| decide(key, value).is_some_and(|rule| *policy.effect(rule) == Effect::Allow);
    for (key, spellings) in [
        ("b", ["True", "yes", "1"]),
        ("n", ["+500", "0500", "5_00"]),
        ("l", ["[NaN]", " []", "[1]"]),
    ] {
        assert!(spellings.iter().all(|spelling| !allows(key, json!(spelling))), "{key}");
        assert!(allows(key, json!("other")));
    }
    assert!(!allows("b", json!(1)) && allows("n", json!(1)));
    assert!(decide("z", json!("null")).is_none() && decide("z", json!("x")).is_some());
}
