//! What a call acts on: a path, a URL or a recipient. It is a guess from the arguments' names, so
//! it orders and labels what is shown, and decides nothing.

use serde_json::Value;

use crate::text;

/// How far into objects and lists a target is looked for.
const MAX_DEPTH: usize = 3;

/// Each in lower case, without `_` and `-`, the most telling first.
const THINGS: &str = "path filepath absolutepath relativepath notebookpath targetfile file filename \
    paths filepaths files source src sourcepath oldpath url uri urls href endpoint to recipient \
    recipients email channel channelid cc bcc";
const DESTINATIONS: &str = "destination dest dst destinationpath newpath target targetpath";
const PLACES: &str = "directory dir dirpath folder repopath repo repository cwd workdir";

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    /// Such as `path` or `files[0]`.
    pub name: String,
    /// As it was sent, so not yet safe to show.
    pub value: String,
    /// Where a move or a copy puts it.
    pub destination: Option<String>,
    /// How many more the call names.
    pub others: usize,
    role: Role,
}

impl Target {
    /// For a row, with the end of each path. `None` if it is only where the call works, which says
    /// less than the other arguments do.
    pub fn brief(&self, chars: usize) -> Option<String> {
        let each = if self.destination.is_some() { chars / 2 } else { chars };
        let end = |path: &String| text::keep_end(path, each).into_owned();
        let short = Self {
            value: end(&self.value),
            destination: self.destination.as_ref().map(end),
            name: String::new(),
            ..*self
        };
        (self.role != Role::Place).then(|| short.to_string())
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.value)?;
        self.destination.iter().try_for_each(|to| write!(f, " → {to}"))?;
        if self.others > 0 { write!(f, " (+{} more)", self.others) } else { Ok(()) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Thing,
    Destination,
    Place,
}

fn rank(key: &str) -> Option<(Role, usize)> {
    let key = key.replace(['_', '-'], "").to_ascii_lowercase();
    [(Role::Thing, THINGS), (Role::Destination, DESTINATIONS), (Role::Place, PLACES)]
        .into_iter()
        .find_map(|(role, keys)| Some((role, keys.split(' ').position(|known| known == key)?)))
        .or_else(|| key.ends_with("path").then_some((Role::Thing, usize::MAX)))
        .or_else(|| key.ends_with("dir").then_some((Role::Place, usize::MAX)))
}

/// Whether an argument of this name says what is acted on.
pub fn is_named_by(key: &str) -> bool {
    rank(key).is_some()
}

#[derive(Default)]
struct Search<'a> {
    best: Option<((Role, usize, usize), String, &'a str)>,
    destination: Option<&'a str>,
    counts: [usize; 3],
    named: Vec<(Role, &'a str)>,
}

impl<'a> Search<'a> {
    fn visit(&mut self, name: &str, role: Option<(Role, usize)>, value: &'a Value, depth: usize) {
        match (value, role) {
            (Value::String(text), Some((role, rank))) if !text.is_empty() => {
                self.counts[role as usize] += 1;
                // A `source` of several lines is code.
                if text.contains('\n') {
                    return;
                }
                self.named.push((role, text));
                if role == Role::Destination {
                    self.destination.get_or_insert(text);
                }
                let order = (role, depth, rank);
                if self.best.as_ref().is_none_or(|(best, ..)| order < *best) {
                    self.best = Some((order, name.to_owned(), text));
                }
            }
            (Value::Array(items), _) if depth < MAX_DEPTH => {
                for (index, item) in items.iter().enumerate() {
                    self.visit(&format!("{name}[{index}]"), role, item, depth + 1);
                }
            }
            (Value::Object(members), _) if depth < MAX_DEPTH => {
                let dot = if depth == 0 { "" } else { "." };
                for (key, member) in members.iter().filter(|(key, _)| is_plain_key(key)) {
                    self.visit(&format!("{name}{dot}{key}"), rank(key), member, depth + 1);
                }
            }
            _ => {}
        }
    }
}

/// Whether `key` can stand unquoted in a name such as `edits[0].path`.
pub fn is_plain_key(key: &str) -> bool {
    (1..=64).contains(&key.len())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c))
}

pub fn of(arguments: &Value) -> Option<Target> {
    let mut search = Search::default();
    search.visit("", None, arguments, 0);
    let ((role, ..), name, value) = search.best?;
    let destination = search.destination.filter(|_| role == Role::Thing).map(str::to_owned);
    let [things, destinations, places] = search.counts;
    let named = if role == Role::Place { places } else { things + destinations };
    let others = named - 1 - usize::from(destination.is_some());
    Some(Target { name, value: value.to_owned(), destination, others, role })
}

/// Each value that names a path, a URL or a recipient, with whether it is a folder to work in.
pub fn all_named(arguments: &Value) -> Vec<(&str, bool)> {
    let mut search = Search::default();
    search.visit("", None, arguments, 0);
    search.named.into_iter().map(|(role, value)| (value, role == Role::Place)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_target_is_found_and_says_when_it_is_not_the_only_one() {
        for (arguments, name, shown) in [
            (json!({"content": "x", "path": "/a"}), "path", "/a"),
            (json!({"filePath": "/a", "path": "/decoy"}), "path", "/decoy (+1 more)"),
            (json!({"destination": "/b", "source": "/a"}), "source", "/a → /b"),
            (json!({"files": ["a", "b"], "repo_path": "/r"}), "files[0]", "a (+1 more)"),
            (json!({"message": "m", "repo_path": "/r"}), "repo_path", "/r"),
            (json!({"bcc": ["e@x"], "body": "", "to": "b@x"}), "to", "b@x (+1 more)"),
            (json!({"edits": [{"file": "/a"}]}), "edits[0].file", "/a"),
            (json!({"source": "a()\nb()", "url": "http://x"}), "url", "http://x (+1 more)"),
            (json!({"report_path": "/a"}), "report_path", "/a"),
        ] {
            let target = of(&arguments).unwrap();
            assert_eq!((target.name.as_str(), target.to_string().as_str()), (name, shown));
        }
        assert_eq!(of(&json!({"path": 1, "sql": "DROP TABLE t", "url": ""})), None);
    }

    #[test]
    fn a_row_keeps_both_ends_of_a_move_and_no_folder_hides_a_command() {
        let brief = |arguments| of(&arguments).unwrap().brief(20);
        let moved =
            brief(json!({"path": "/etc/key", "destination": "/a/very/long/way/to/go/notes"}));
        assert!(
            moved
                .as_ref()
                .is_some_and(|it| it.starts_with("/etc/key → …") && it.ends_with("/notes")),
            "{moved:?}"
        );
        assert_eq!(brief(json!({"command": "rm -rf ~", "workdir": "/a"})), None);
    }
}
