//! A rule's `when`: a CEL expression over the call and what the model has seen.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program};

use super::arguments::{self, ArgumentsError, Census, Need};
use super::survey::{ConditionError, Survey};
use super::{Seen, paths};
use crate::model::call::{self, Call, CallError};
use crate::text;
use crate::wire::json::Canonical;

const MAX_SOURCE_BYTES: usize = 4096;
/// The most steps that a condition's loops may take. Past it, the call is refused.
const MAX_STEPS: u64 = 250_000;
/// A long text counts as one value for each this many bytes.
const BYTES_PER_STEP: usize = 256;
/// Up to this size, the arguments are built once for all conditions.
const BUILT_WHOLE_BYTES: usize = 16 << 10;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

pub struct Condition {
    source: String,
    program: Program,
    survey: Survey,
}

/// One call, as rules see it.
pub struct Facts<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    arguments: &'a str,
    seen: &'a Seen,
    /// Most calls meet no condition, approver or log, and never pay for these.
    canonical: OnceCell<Result<Canonical, CallError>>,
    census: OnceCell<Result<Census, ArgumentsError>>,
    whole: OnceCell<Result<Context<'static, 'static>, Failure>>,
}

/// Why a condition has no value for a call. It quotes no value, since one may be a secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Unreadable(#[from] CallError),
    #[error(transparent)]
    Arguments(#[from] ArgumentsError),
    #[error("with arguments of this size its loops could take more than {MAX_STEPS} steps")]
    TooManySteps,
    #[error("an argument key differs from {0:?} only in letter case")]
    RecasedKey(String),
    #[error("its value is a {0}, not true or false")]
    NotBoolean(String),
    #[error("{0}")]
    Interpreter(String),
}

impl<'a> Facts<'a> {
    /// `arguments` is JSON text.
    pub fn new(server: &'a str, tool: &'a str, arguments: &'a str, seen: &'a Seen) -> Self {
        let (canonical, census, whole) = Default::default();
        Self { server, tool, arguments, seen, canonical, census, whole }
    }

    pub fn arguments(&self) -> Result<&Canonical, CallError> {
        let read = || call::parse_arguments(self.tool, self.arguments);
        self.canonical.get_or_init(read).as_ref().map_err(Clone::clone)
    }

    pub fn call(&self) -> Result<Call, CallError> {
        Call::from_canonical(self.server, self.tool, self.arguments()?)
    }

    fn census(&self) -> Result<&Census, Failure> {
        let arguments = self.arguments()?;
        Ok(self.census.get_or_init(|| Census::of(arguments)).as_ref().map_err(Clone::clone)?)
    }

    fn context(&self, need: &Need) -> Result<Context<'static, 'static>, Failure> {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_as_val("args", arguments::build(self.arguments()?, need)?);
        context.add_variable_from_value("tool", self.tool);
        context.add_variable_from_value("server", self.server);
        context.add_variable_from_value("seen", self.seen.iter().cloned().collect::<Vec<_>>());
        context
            .add_function("under", paths::under)
            .map_err(|error| Failure::Interpreter(error.to_string()))?;
        Ok(context)
    }
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, ConditionError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(ConditionError::TooLong(MAX_SOURCE_BYTES));
        }
        let program = ENV.compile(source).map_err(|faults| match faults.errors.first() {
            Some(fault) if fault.msg.contains("Recursion limit") => ConditionError::TooDeep,
            Some(fault) => ConditionError::Syntax {
                column: fault.pos.1,
                why: text::shorten(&fault.msg, 100).into_owned(),
            },
            None => ConditionError::Invalid,
        })?;
        Ok(Self { source: source.to_owned(), survey: Survey::of(program.expression())?, program })
    }

    pub(super) fn labels(&self) -> &[String] {
        &self.survey.labels
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn holds(&self, facts: &Facts) -> Result<bool, Failure> {
        let census = facts.census()?;
        let size = census.values + (facts.arguments.len() / BYTES_PER_STEP) as u64;
        if size.saturating_pow(self.survey.degree) > MAX_STEPS {
            return Err(Failure::TooManySteps);
        }
        // An upstream that ignores case would read `Force`, where the condition found no `force`.
        for (folded, read) in &self.survey.keys {
            if census.has_key_that_folds_to(folded) && !read.iter().any(|key| census.has_key(key)) {
                return Err(Failure::RecasedKey(folded.clone()));
            }
        }
        if facts.arguments.len() > BUILT_WHOLE_BYTES {
            return self.run(&facts.context(&self.survey.needs)?);
        }
        self.run(
            facts.whole.get_or_init(|| facts.context(&Need::All)).as_ref().map_err(Clone::clone)?,
        )
    }

    fn run(&self, context: &Context) -> Result<bool, Failure> {
        // The arguments are a model's. A fault in the interpreter must cost one call, not the gate.
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(context))) {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(other)) => Err(Failure::NotBoolean(other.type_of().to_string())),
            Ok(Err(error)) => Err(Failure::Interpreter(self.describe(&error))),
            Err(_) => Err(Failure::Interpreter("the interpreter failed".to_owned())),
        }
    }

    /// Many of the interpreter's messages quote the values, which may be secrets.
    fn describe(&self, error: &ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if !self.source.contains(key.as_str()) => {
                "a key is missing".to_owned()
            }
            ExecutionError::FunctionError { function, message } if function == "under" => {
                message.clone()
            }
            ExecutionError::NoSuchKey(_) | ExecutionError::NoSuchOverload { .. } => {
                text::shorten(&error.to_string(), 200).into_owned()
            }
            _ => "a value has the wrong type or is out of range".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(source: &str, arguments: &str) -> Result<bool, String> {
        let seen = Seen::from(["web".to_owned()]);
        let condition = Condition::compile(source).map_err(|error| error.to_string())?;
        condition
            .holds(&Facts::new("pay", "refund", arguments, &seen))
            .map_err(|why| why.to_string())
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
            let error = evaluate("under(args.p, '/srv/secret')", &format!(r#"{{"p":"{path}"}}"#))
                .unwrap_err();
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
        let list =
            |count: u32| serde_json::json!({"l": (0..count).collect::<Vec<_>>()}).to_string();
        assert_eq!(evaluate("args.l.all(x, x >= 0)", &list(2000)), Ok(true));
        for quadratic in
            ["args.l.all(x, x in args.l)", "args.l.all(x, args.l.exists_one(y, y == x))"]
        {
            assert_eq!(evaluate(quadratic, &list(40)), Ok(true));
            assert!(evaluate(quadratic, &list(2000)).unwrap_err().contains("steps"));
        }
        assert!(
            Condition::compile("[1].all(a, [1].all(b, [1].all(c, [1].all(d, true))))").is_err()
        );
    }

    #[test]
    fn large_arguments_are_judged_as_small_ones_are() {
        let small = r#""a":{"b":[1,{"c":"x"}],"s":"é"},"l":["b",2],"n":2.5,"z":null"#;
        let padded = |bytes| format!(r#"{{{small},"pad":"{}"}}"#, "x".repeat(bytes));
        let sources = [
            "args.a.b[1].c == 'x'",
            "args['a']['s'] == 'é'",
            "args.a.b == [1, {'c': 'x'}]",
            "has(args.a.b) && !has(args.a.q)",
            "has(args.z) && args.z == null",
            "has(args.n.q)",
            "has(args.q.q)",
            "'b' in args.a",
            "'b' in args.l",
            "'q' in args.a",
            "'b' in args.n",
            "'n' in args && args.n > 2",
            "size(args.l) == 2",
            "args.a.size() == 2",
            "size(args.a.s) == 1",
            "size(args.n) == 0",
            "size(args) == 5",
            "size(args.l) == 2 && args.l[1] == 2",
            "size(args.a) == 2 && args.a.s == 'é'",
            "size(args.l + args.l) == 4",
            "args.l.exists(args, args == 2)",
            "args.exists(k, k == 'z')",
            "args[args.l[0] == 'b' ? 'n' : 'z'] > 2",
            "(has(args.a) ? args.a : args).s == 'é'",
            "[args][0].n > 2",
            "type(args.a) == map && has(args.a.s)",
            "args.q > 1",
            "args.l.q > 1",
        ];
        for source in sources {
            let [whole, in_part] =
                [0, BUILT_WHOLE_BYTES].map(|bytes| evaluate(source, &padded(bytes)));
            assert_eq!(in_part, whole, "{source}");
        }
        assert!(
            sources.iter().filter(|source| evaluate(source, &padded(0)) == Ok(true)).count() > 18
        );
    }

    #[test]
    fn only_the_values_that_a_condition_uses_are_limited() {
        let arguments = format!(r#"{{"n":1,"rows":[{}{{"Force":0}}]}}"#, "0,".repeat(300_000));
        assert_eq!(
            evaluate("args.n == 1 && has(args.rows) && size(args.rows) == 300001", &arguments),
            Ok(true)
        );
        assert!(
            evaluate("1 in args.rows", &arguments).unwrap_err().contains("more than 250000 values")
        );
        assert!(evaluate("has(args.force)", &arguments).unwrap_err().contains("letter case"));
    }
}
