//! A rule's `when`: a CEL expression over the call and what the model has seen.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Component, Path};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program};
use serde_json::Value;

use super::Seen;
use super::survey::Survey;
use crate::{call, json, text};

const MAX_SOURCE_BYTES: usize = 4096;
/// The most steps that a condition's loops may take. Past it, the call is refused.
const MAX_STEPS: u64 = 250_000;
/// A long text counts as one value for each this many bytes.
const BYTES_PER_STEP: usize = 256;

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
    /// Most calls meet no condition, and never pay for this.
    scope: OnceCell<Result<Scope, String>>,
}

struct Scope {
    context: Context<'static, 'static>,
    census: Census,
}

/// Taken of the arguments while they are converted.
#[derive(Default)]
struct Census {
    values: u64,
    /// Every key at any depth, by its case-folded form.
    keys: HashMap<String, BTreeSet<String>>,
}

impl<'a> Facts<'a> {
    /// `arguments` is JSON text.
    pub fn new(server: &'a str, tool: &'a str, arguments: &'a str, seen: &'a Seen) -> Self {
        Self { server, tool, arguments, seen, scope: OnceCell::new() }
    }

    fn build_scope(&self) -> Result<Scope, String> {
        let arguments =
            call::parse_arguments(self.tool, self.arguments).map_err(|e| e.to_string())?;
        let mut context = Context::with_env(ENV.clone());
        let mut census = Census::default();
        context.add_variable_from_value("args", to_cel(arguments, &mut census)?);
        context.add_variable_from_value("tool", self.tool);
        context.add_variable_from_value("server", self.server);
        context.add_variable_from_value("seen", self.seen.iter().cloned().collect::<Vec<_>>());
        context.add_function("under", under).map_err(|error| error.to_string())?;
        Ok(Scope { context, census })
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
        Ok(Self { source: source.to_owned(), survey: Survey::of(program.expression())?, program })
    }

    pub(super) fn labels(&self) -> &[String] {
        &self.survey.labels
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn holds(&self, facts: &Facts) -> Result<bool, String> {
        let Scope { context, census } = facts.scope.get_or_init(|| facts.build_scope()).as_ref()?;
        let size = census.values + (facts.arguments.len() / BYTES_PER_STEP) as u64;
        if size.saturating_pow(self.survey.degree) > MAX_STEPS {
            return Err(format!(
                "with arguments of this size its loops could take more than {MAX_STEPS} steps"
            ));
        }
        // An upstream that ignores case would read `Force`, where the condition found no `force`.
        for (folded, read) in &self.survey.keys {
            if census.keys.get(folded).is_some_and(|given| given.is_disjoint(read)) {
                return Err(format!("an argument key differs from {folded:?} only in letter case"));
            }
        }
        // The arguments are a model's. A fault in the interpreter must cost one call, not the gate.
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(context))) {
            Ok(Ok(cel::Value::Bool(holds))) => Ok(holds),
            Ok(Ok(other)) => Err(format!("its value is a {}, not true or false", other.type_of())),
            Ok(Err(error)) => Err(self.describe(&error)),
            Err(_) => Err("the interpreter failed".to_owned()),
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

/// A server resolves a relative path against a folder that we do not know, so "no" would be a guess.
fn under(path: Arc<String>, dir: Arc<String>) -> Result<bool, ExecutionError> {
    let (path, dir) = (Path::new(&*path), Path::new(&*dir));
    match origin(path).is_some_and(|from| origin(dir) == Some(from)) {
        true => Ok(is_under(path, dir)),
        false => Err(ExecutionError::function_error(
            "under",
            "give the path in the same form as the folder, usually absolute, and without a `..` that leaves where it starts",
        )),
    }
}

#[derive(PartialEq)]
enum Origin<'a> {
    Root,
    /// `~` or `~name`.
    Home(Component<'a>),
    WorkingFolder,
}

/// `None` if `..` climbs out of an unknown folder: the path could come back down anywhere.
fn origin(path: &Path) -> Option<Origin<'_>> {
    if path.has_root() {
        return Some(Origin::Root);
    }
    let mut parts = path.components().peekable();
    let home = parts.next_if(|first| first.as_os_str().as_encoded_bytes().starts_with(b"~"));
    parts.try_fold(0_usize, |depth, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        _ => Some(depth + 1),
    })?;
    Some(home.map_or(Origin::WorkingFolder, Origin::Home))
}

fn to_cel(value: Value, census: &mut Census) -> Result<cel::Value, String> {
    census.values += 1;
    Ok(match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => flag.into(),
        Value::String(string) => string.into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::Array(items) => items
            .into_iter()
            .map(|item| to_cel(item, census))
            .collect::<Result<Vec<_>, _>>()?
            .into(),
        Value::Object(members) => {
            // An upstream that ignores case could read the value that the condition did not.
            let mut folded = HashSet::new();
            if let Some(key) = members.keys().find(|key| !folded.insert(json::fold_case(key))) {
                let key = text::shorten(key, 50);
                return Err(format!("two argument keys differ only in letter case: {key:?}"));
            }
            let members = members.into_iter().map(|(key, value)| {
                census.keys.entry(json::fold_case(&key)).or_default().insert(key.clone());
                Ok((key, to_cel(value, census)?))
            });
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
