//! A permit's folder: which arguments it binds, and whether a later call keeps to it.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::condition::{Budget, destination, inside, is_under};
use crate::model::permit::Bound;
use crate::text;
use crate::wire::json::{self, Object};

/// A call with more places than this that lie in the folder is no pattern for others.
const MAX_BOUND: usize = 16;
/// Deeper than this, nothing is bound.
const MAX_DEPTH: usize = 32;
const MAX_NAME_CHARS: usize = 60;
const VALUE_STEPS: usize = 10;
const BYTES_A_STEP: usize = 32;

#[derive(Debug)]
pub struct Folder {
    dir: String,
    /// Where it led when the permit was given. A link put in its place must not move the permit.
    real: Option<PathBuf>,
    arguments: Place,
}

#[derive(Debug, thiserror::Error)]
pub enum Unbindable {
    #[error("{0} must be an absolute path with no `..`")]
    Unclear(String),
    #[error("none of its arguments is an absolute path in {0}")]
    NoPath(String),
    #[error("more than {MAX_BOUND} of its arguments are paths in {0}")]
    TooManyPaths(String),
    #[error("its arguments are too many or too deep to be held to a folder")]
    TooLarge,
}

/// What the approved call had in one place. All items of a list share one.
#[derive(Debug, Default)]
struct Place {
    members: HashMap<String, Place>,
    items: Option<Box<Place>>,
    had_value: bool,
    is_bound: bool,
    /// The keys of `members` that are bound, or lead to a place that is.
    keys_to_bound: Vec<String>,
}

/// One look at a call's arguments, which costs no more than a condition may.
struct Look<'a> {
    dir: &'a str,
    budget: Budget,
}

impl Folder {
    /// `arguments` is JSON text.
    pub fn binding(arguments: &str, dir: &str) -> Result<Self, Unbindable> {
        let climbs = Path::new(dir).components().any(|part| part == Component::ParentDir);
        if climbs || !Path::new(dir).is_absolute() {
            return Err(Unbindable::Unclear(dir.to_owned()));
        }
        let (look, mut top) = (Look { dir, budget: Budget::new() }, Place::default());
        look.learn(&mut top, arguments, 0).ok_or(Unbindable::TooLarge)?;
        let real = destination(Path::new(dir), &Budget::new());
        let folder = Self { dir: dir.to_owned(), real, arguments: top };
        match folder.bound().arguments.len() {
            0 => Err(Unbindable::NoPath(folder.dir)),
            1..=MAX_BOUND => Ok(folder),
            _ => Err(Unbindable::TooManyPaths(folder.dir)),
        }
    }

    /// False in doubt, as when `arguments` would take too long to check.
    pub fn holds(&self, arguments: &str) -> bool {
        let look = Look { dir: &self.dir, budget: Budget::new() };
        self.real.is_some()
            && destination(Path::new(&self.dir), &look.budget) == self.real
            && look.allows(&self.arguments, arguments, 0)
    }

    pub fn bound(&self) -> Bound {
        let mut arguments = Vec::new();
        self.arguments.name_bound("", &mut arguments);
        arguments.sort();
        Bound { dir: self.dir.clone(), arguments }
    }
}

impl Place {
    fn binds(&self) -> bool {
        self.is_bound || !self.keys_to_bound.is_empty() || self.binds_items()
    }

    fn binds_items(&self) -> bool {
        self.items.as_deref().is_some_and(Self::binds)
    }

    fn name_bound(&self, name: &str, names: &mut Vec<String>) {
        names.extend(self.is_bound.then(|| name.to_owned()));
        for key in &self.keys_to_bound {
            let (dot, short) =
                (if name.is_empty() { "" } else { "." }, text::shorten(key, MAX_NAME_CHARS));
            self.members[key].name_bound(&format!("{name}{dot}{short}"), names);
        }
        self.items.iter().for_each(|items| items.name_bound(&format!("{name}[]"), names));
    }
}

impl Look<'_> {
    fn learn(&self, place: &mut Place, value: &str, depth: usize) -> Option<()> {
        self.read(value, depth)?;
        if let Some(object) = object(value) {
            for (key, member) in object.members() {
                let key = key.decoded();
                let within = place.members.entry(key.to_string()).or_default();
                let did_bind = within.binds();
                self.learn(within, member, depth + 1)?;
                place.keys_to_bound.extend((within.binds() && !did_bind).then(|| key.into_owned()));
            }
        } else if let Some(mut items) = json::items(value) {
            let within = place.items.get_or_insert_default();
            items.try_for_each(|item| self.learn(within, item, depth + 1))?;
        } else {
            let path = json::string(value)
                .filter(|it| Path::new(&**it).is_absolute() && !it.contains('\n'));
            place.had_value = true;
            place.is_bound = place.is_bound
                || path.is_some_and(|path| {
                    is_under(Path::new(&*path), Path::new(self.dir)) || self.is_inside(&path)
                });
        }
        self.budget.spend(0).ok()
    }

    /// Whatever is bound must be there, and inside. So must a path where the approved call had
    /// nothing. A key that differs from a bound one only in case might be read in its place.
    fn allows(&self, place: &Place, value: &str, depth: usize) -> bool {
        let is_inside = || json::string(value).is_some_and(|path| self.is_inside(&path));
        let unknown = Place::default();
        if self.read(value, depth).is_none() {
            false
        } else if place.is_bound {
            is_inside()
        } else if let Some(object) = object(value) {
            let bound: Vec<_> = place.keys_to_bound.iter().map(|key| folded(key)).collect();
            let mut present = 0;
            let is_allowed = object.members().all(|(key, member)| {
                let key = key.decoded();
                let within = place.members.get(&*key).unwrap_or(&unknown);
                present += usize::from(within.binds());
                (within.binds() || !bound.contains(&folded(&key)))
                    && self.allows(within, member, depth + 1)
            });
            is_allowed && present == bound.len() && !place.binds_items()
        } else if let Some(mut items) = json::items(value) {
            let within = place.items.as_deref().unwrap_or(&unknown);
            place.keys_to_bound.is_empty()
                && !(within.binds() && items.clone().next().is_none())
                && items.all(|item| self.allows(within, item, depth + 1))
        } else {
            let could_leave = || json::string(value).is_some_and(|text| could_leave(&text));
            !place.binds() && (place.had_value || !could_leave() || is_inside())
        }
    }

    fn read(&self, value: &str, depth: usize) -> Option<()> {
        self.budget
            .spend(VALUE_STEPS + value.len() / BYTES_A_STEP)
            .ok()
            .filter(|()| depth <= MAX_DEPTH)
    }

    fn is_inside(&self, path: &str) -> bool {
        inside(path, self.dir, &self.budget)
    }
}

fn object(value: &str) -> Option<Object<'_>> {
    value.starts_with('{').then(|| Object::parse(value).ok())?
}

fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

/// Some servers trim spaces and quotes from a path, or take a URL for one.
fn could_leave(text: &str) -> bool {
    let is_trimmed = |c: char| c.is_whitespace() || "\"'\u{feff}".contains(c);
    let text = text.trim_matches(is_trimmed);
    text.starts_with(['/', '\\', '~'])
        || Path::new(text).is_absolute()
        || text.get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"))
        || text.split(['/', '\\']).any(|part| part == "..")
}

#[cfg(all(test, unix))]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn what_would_take_long_to_check_is_neither_bound_nor_covered() {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().to_str().unwrap();
        let call =
            |paths: Vec<String>, other: Value| json!({"paths": paths, "other": other}).to_string();
        let (near, deep) = (format!("{dir}/a"), format!("{dir}{}", "/a".repeat(1500)));
        let folder = Folder::binding(&call(vec![near.clone()], json!(0)), dir).unwrap();
        assert!(folder.holds(&call(vec![near.clone(); 200], json!("x".repeat(4 << 20)))));
        assert!(folder.holds(&call(vec![deep.clone()], json!(0))));
        assert!(!folder.holds(&call(vec![deep; 20], json!(0))));
        let crowded = call(vec![near.clone()], json!(vec![0; 200_000]));
        assert!(!folder.holds(&crowded));
        assert!(matches!(Folder::binding(&crowded, dir), Err(Unbindable::TooLarge)));
        let many: serde_json::Map<_, _> = (0..17).map(|n| (n.to_string(), json!(near))).collect();
        assert!(matches!(
            Folder::binding(&json!(many).to_string(), dir),
            Err(Unbindable::TooManyPaths(_))
        ));
    }

    #[test]
    fn every_item_of_a_list_needs_its_bound_key() {
        let folder =
            Folder::binding(r#"{"edits":[{"file":"/tmp/a","text":"/etc"}]}"#, "/tmp").unwrap();
        assert_eq!(folder.bound().arguments, ["edits[].file"]);
        assert!(matches!(
            Folder::binding(r#"{"a":"/etc/a"}"#, "/tmp/.."),
            Err(Unbindable::Unclear(_))
        ));
        let holds =
            |second: &str| folder.holds(&format!(r#"{{"edits":[{{"file":"/tmp/b"}},{second}]}}"#));
        assert!(holds(r#"{"file":"/tmp/c","text":"/usr"}"#));
        for second in
            ["{}", r#""a""#, r#"{"file":"/etc/a"}"#, r#"{"FILE":"a","file":"/tmp/c"}"#, "[]"]
        {
            assert!(!holds(second), "{second}");
        }
    }
}
