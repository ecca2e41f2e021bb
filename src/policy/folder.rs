//! A permit's folder: which arguments it binds, and whether a later call keeps to it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::condition::{Budget, destination, inside, is_under};
use crate::model::permit::Bound;

/// A call with more places than this that lie in the folder is no pattern for others.
const MAX_BOUND: usize = 16;

#[derive(Debug)]
pub struct Folder {
    dir: String,
    /// Where it led when the permit was given. A link put in its place must not move the permit.
    real: Option<PathBuf>,
    bound: BTreeSet<Place>,
    /// Every place of the approved call that held a value.
    known: BTreeSet<Place>,
}

/// Keys from the top of the arguments. `None` stands for every item of a list.
type Place = Vec<Option<String>>;

impl Folder {
    /// `None` unless some of `arguments` are paths in `dir`.
    pub fn binding(arguments: &Value, dir: &str) -> Option<Self> {
        let (budget, mut bound, mut known) = (Budget::new(), BTreeSet::new(), BTreeSet::new());
        all_leaves(arguments, &mut Place::new(), &mut |place, value| {
            let is_in = |path: &str| {
                is_under(Path::new(path), Path::new(dir)) || inside(path, dir, &budget)
            };
            if as_path(value).is_some_and(is_in) {
                bound.insert(place.clone());
            }
            known.insert(place.clone());
            true
        });
        let is_usable = Path::new(dir).is_absolute() && (1..=MAX_BOUND).contains(&bound.len());
        let real = destination(Path::new(dir), &budget);
        is_usable.then(|| Self { dir: dir.to_owned(), real, bound, known })
    }

    /// Every bound argument must be there, and inside. So must a path where the approved call had
    /// nothing, or a key that differs from a bound one only in case: a server may prefer either.
    pub fn holds(&self, arguments: &Value) -> bool {
        let budget = Budget::new();
        let mut missing = self.bound.clone();
        let stays = |value: &Value| {
            budget.spend(LOOKUP_STEPS).is_ok()
                && value.as_str().is_some_and(|path| inside(path, &self.dir, &budget))
        };
        self.real.is_some()
            && destination(Path::new(&self.dir), &budget) == self.real
            && all_leaves(arguments, &mut Place::new(), &mut |place, value| {
                missing.remove(place);
                let is_bound = self.bound.iter().any(|bound| overlaps(bound, place));
                let is_new_path = || !self.known.contains(place) && could_leave(value);
                !(is_bound || is_new_path()) || stays(value)
            })
            && missing.is_empty()
    }

    pub fn bound(&self) -> Bound {
        let name = |place: &Place| {
            let part = |key: &Option<String>| {
                key.as_ref().map_or("[]".to_owned(), |key| format!(".{key}"))
            };
            place.iter().map(part).collect::<String>().replacen('.', "", 1)
        };
        Bound { dir: self.dir.clone(), arguments: self.bound.iter().map(name).collect() }
    }
}

/// What a look at the file system costs of a call's budget, which keeps a long list from stalling the gate.
const LOOKUP_STEPS: usize = 500;

fn as_path(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| Path::new(text).is_absolute() && !text.contains('\n'))
}

fn could_leave(value: &Value) -> bool {
    let climbs =
        |text: &str| text.starts_with('~') || text.split(['/', '\\']).any(|part| part == "..");
    as_path(value).is_some()
        || value.as_str().is_some_and(|text| !text.contains('\n') && climbs(text))
}

/// Whether one place is the other or lies within it, in any letter case.
fn overlaps(one: &Place, other: &Place) -> bool {
    let fold = |key: &Option<String>| key.as_ref().map(|key| key.to_uppercase().to_lowercase());
    one.iter().zip(other).all(|(one, other)| one == other || fold(one) == fold(other))
}

fn all_leaves(
    value: &Value,
    place: &mut Place,
    test: &mut impl FnMut(&Place, &Value) -> bool,
) -> bool {
    let mut within = |key: Option<&String>, value| {
        place.push(key.cloned());
        let holds = all_leaves(value, place, test);
        place.pop();
        holds
    };
    match value {
        Value::Object(members) => members.iter().all(|(key, member)| within(Some(key), member)),
        Value::Array(items) => items.iter().all(|item| within(None, item)),
        leaf => test(place, leaf),
    }
}
