//! A rule's `when`: a CEL expression over the call and what the model has seen.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program};
use serde_json::Value;

use super::Seen;
use crate::{call, json, text};

const MAX_SOURCE_BYTES: usize = 4096;
const VARIABLES: [&str; 4] = ["args", "tool", "server", "seen"];
const TYPE_NAMES: [&str; 11] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional",
    "string",
    "type",
    "uint",
];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

pub struct Condition {
    source: String,
    program: Program,
}

/// One call, as rules see it.
pub struct Facts<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    arguments: &'a str,
    seen: &'a Seen,
    /// Most calls meet no condition, and never pay for this.
    context: OnceCell<Result<Context<'static, 'static>, String>>,
}

impl<'a> Facts<'a> {
    /// `arguments` is JSON text.
    pub fn new(server: &'a str, tool: &'a str, arguments: &'a str, seen: &'a Seen) -> Self {
        Self { server, tool, arguments, seen, context: OnceCell::new() }
    }

    fn build_context(&self) -> Result<Context<'static, 'static>, String> {
        let arguments =
            call::parse_arguments(self.tool, self.arguments).map_err(|e| e.to_string())?;
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("args", to_cel(arguments)?);
        context.add_variable_from_value("tool", self.tool);
        context.add_variable_from_value("server", self.server);
        context.add_variable_from_value("seen", self.seen.iter().cloned().collect::<Vec<_>>());
        let under =
            |path: Arc<String>, dir: Arc<String>| is_under(Path::new(&*path), Path::new(&*dir));
        context.add_function("under", under).map_err(|error| error.to_string())?;
        Ok(context)
    }
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(format!("is longer than {MAX_SOURCE_BYTES} bytes"));
        }
        let program = ENV.compile(source).map_err(|faults| match faults.errors.first() {
            Some(fault) if fault.msg.contains("Recursion limit") => {
                "is nested too deeply".to_owned()
            }
            Some(fault) => format!("column {}: {}", fault.pos.1, text::shorten(&fault.msg, 100)),
            None => "is not valid CEL".to_owned(),
        })?;
        // A macro such as `all(x, …)` declares its own variable.
        let packed: String = source.split_whitespace().collect();
        let is_known = |name: &&str| {
            VARIABLES.contains(name)
                || TYPE_NAMES.contains(name)
                || name.starts_with('@')
                || packed.contains(&format!("({name},"))
        };
        let unknown =
            program.references().variables().into_iter().find(|n| !is_known(n)).map(str::to_owned);
        match unknown {
            Some(name) => {
                Err(format!("unknown variable {name:?}; there are {}", VARIABLES.join(", ")))
            }
            None => Ok(Self { source: source.to_owned(), program }),
        }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn holds(&self, facts: &Facts) -> Result<bool, String> {
        let context = facts.context.get_or_init(|| facts.build_context()).as_ref()?;
        // The arguments are a model's. A fault in the interpreter must cost one call, not the gate.
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(context))) {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(other)) => Err(format!("its value is a {}, not true or false", other.type_of())),
            Ok(Err(error)) => Err(describe(&error)),
            Err(_) => Err("the interpreter failed".to_owned()),
        }
    }
}

/// Many of the interpreter's messages quote the values, which may be secrets.
fn describe(error: &cel::ExecutionError) -> String {
    use cel::ExecutionError::{NoSuchKey, NoSuchOverload, UndeclaredReference};
    match error {
        NoSuchKey(_) | UndeclaredReference(_) | NoSuchOverload { .. } => {
            text::shorten(&error.to_string(), 200).into_owned()
        }
        _ => "a value has the wrong type or is out of range".to_owned(),
    }
}

fn to_cel(value: Value) -> Result<cel::Value, String> {
    Ok(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::String(string) => string.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::Array(items) => items.into_iter().map(to_cel).collect::<Result<Vec<_>, _>>()?.into(),
        Value::Object(members) => {
            // An upstream that ignores case could read the value that the condition did not.
            let mut folded = HashSet::new();
            if let Some(key) = members.keys().find(|key| !folded.insert(json::fold_case(key))) {
                let key = text::shorten(key, 50);
                return Err(format!("two argument keys differ only in letter case: {key:?}"));
            }
            let members = members.into_iter().map(|(key, value)| Ok((key, to_cel(value)?)));
            members.collect::<Result<HashMap<_, _>, String>>()?.into()
        }
    })
}

/// Whether `path` is `dir` or lies inside it, going by the text alone.
pub fn is_under(path: &Path, dir: &Path) -> bool {
    fn resolve(path: &Path) -> Vec<Component<'_>> {
        let mut parts = Vec::new();
        for part in path.components() {
            match (part, parts.last()) {
                (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
                (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        parts
    }
    let (path, dir) = (resolve(path), resolve(dir));
    let rest = path.strip_prefix(dir.as_slice());
    rest.is_some_and(|rest| rest.iter().all(|part| matches!(part, Component::Normal(_))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evaluate(source: &str, arguments: &str) -> Result<bool, String> {
        let seen = Seen::from(["web".to_owned()]);
        Condition::compile(source)?.holds(&Facts::new("pay", "refund", arguments, &seen))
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
    fn containment_is_by_resolved_components() {
        for (path, dir, expected) in [
            ("/srv/a/b", "/srv/a", true),
            ("/srv/a", "/srv/a/", true),
            ("/srv/./x/../a//b", "/srv/a", true),
            ("/../srv/a/b", "/srv/a", true),
            ("/srv/ab", "/srv/a", false),
            ("/srv/a/../b", "/srv/a", false),
            ("srv/a/b", "/srv/a", false),
            ("a/b", ".", true),
            ("a/../../b", ".", false),
            ("/etc", ".", false),
        ] {
            assert_eq!(is_under(Path::new(path), Path::new(dir)), expected, "{path} in {dir}");
        }
    }
}
