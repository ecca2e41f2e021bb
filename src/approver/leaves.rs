//! A call's arguments, flattened to named values, with what kind of text each is.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::model::target;
use crate::text;
use crate::wire::json;

/// Below this depth a value stays JSON, which keeps names short, unless it holds an edit.
const MAX_DEPTH: usize = 4;
const MAX_NAME_BYTES: usize = 200;

/// The word in which the keys of an old text and a new one differ.
const OLD_AND_NEW: [(&str, &str); 8] = [
    ("old", "new"),
    ("search", "replace"),
    ("search", "replacement"),
    ("find", "replace"),
    ("find", "replacement"),
    ("original", "new"),
    ("original", "modified"),
    ("original", "updated"),
];
/// Last words of keys.
const EXACT: &str = "path paths file files filename dir directory folder url urls uri id ids name \
    branch ref host command cmd args argv pattern glob key";
const CODE: &str = "sql query code script source patch diff expression html json";
const PROSE: &str = "body message subject title comment description summary note reason prompt";
const PROSE_FILES: [&str; 5] = [".md", ".markdown", ".txt", ".rst", ".adoc"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A path, an address or a command, where any hidden character makes it another.
    Exact,
    Code,
    Prose,
}

impl Kind {
    /// `file` is the target, if it has the look of a file.
    fn of(key: &str, value: &str, file: Option<&str>) -> Self {
        let last = last_word(key);
        let is_in = |words: &str| words.split(' ').any(|word| word == last);
        let is_one_word = !value.contains(char::is_whitespace);
        let is_address = value.starts_with(['/', '~']) && !value.contains('\n')
            || is_one_word && value.contains(['/', '\\', '@']);
        let is_prose = || match file {
            Some(file) => PROSE_FILES.iter().any(|ending| file.ends_with(ending)),
            None => !value.contains(['{', '}', ';', '=', '|', '$', '<', '\\', '/']),
        };
        match () {
            () if target::is_named_by(key) || is_in(EXACT) => Self::Exact,
            () if is_address && !value.starts_with("// ") && !value.starts_with("/*") => {
                Self::Exact
            }
            () if is_in(CODE) => Self::Code,
            () if is_in(PROSE) || is_prose() => Self::Prose,
            () => Self::Code,
        }
    }

    pub fn visible(self, text: &str) -> String {
        match self {
            Self::Exact => text::visible_lines(text),
            Self::Code | Self::Prose => text::visible_content(text),
        }
    }
}

/// Of `filePath` or `file_path`, `path`.
fn last_word(key: &str) -> String {
    let word = key.rsplit(['_', '-']).next().unwrap_or(key);
    let is_camel = word.contains(|c: char| c.is_ascii_lowercase());
    let start = word.rfind(|c: char| is_camel && c.is_ascii_uppercase()).unwrap_or(0);
    word[start..].to_ascii_lowercase()
}

pub struct Leaf<'a> {
    /// Such as `edits[0].path`.
    pub name: String,
    pub value: &'a Value,
    pub kind: Kind,
    pub names_target: bool,
}

/// An old text, and the new one that takes its place.
pub struct Edit<'a> {
    /// That of the object which holds both, or else of the new text.
    pub name: String,
    pub old: (String, &'a str),
    pub new: (String, &'a str),
    pub kind: Kind,
}

#[derive(Default)]
pub struct Leaves<'a> {
    pub all: Vec<Leaf<'a>>,
    pub edits: Vec<Edit<'a>>,
    file: Option<String>,
}

impl<'a> Leaves<'a> {
    /// The target comes first, then whatever else names one.
    pub fn of(arguments: &'a Value) -> Self {
        let target = target::of(arguments);
        let file = target.as_ref().map(|target| target.value.to_lowercase());
        let file = file.filter(|file| !file.contains("://") && !file.contains(['@', '#']));
        let mut leaves = Self { file, ..Self::default() };
        if let Some(members) = arguments.as_object() {
            leaves.open("", members, 1);
        }
        let first = target.map(|target| target.name);
        leaves.all.sort_by_key(|leaf| (Some(&leaf.name) != first.as_ref(), !leaf.names_target));
        leaves
    }

    fn open(&mut self, parent: &str, members: &'a Map<String, Value>, depth: usize) {
        let dot = if parent.is_empty() { "" } else { "." };
        let name = |key: &str| format!("{parent}{dot}{}", key_name(key));
        for [(old_key, old), (new_key, new)] in pairs(members) {
            let kinds = [old, new].map(|text| Kind::of(new_key, text, self.file.as_deref()));
            let kind = [Kind::Exact, Kind::Code].into_iter().find(|kind| kinds.contains(kind));
            self.edits.push(Edit {
                name: if parent.is_empty() { name(new_key) } else { parent.to_owned() },
                old: (name(old_key), old),
                new: (name(new_key), new),
                kind: kind.unwrap_or(Kind::Prose),
            });
        }
        for (key, member) in members {
            // No long key means anything, and each item of a list would read it again.
            self.add(name(key), if target::is_plain_key(key) { key } else { "" }, member, depth);
        }
    }

    fn add(&mut self, name: String, key: &str, value: &'a Value, depth: usize) {
        let opens = name.len() < MAX_NAME_BYTES && (depth != MAX_DEPTH || holds_edit(value));
        match value {
            Value::Object(members) if opens && !members.is_empty() => {
                self.open(&name, members, depth + 1);
            }
            Value::Array(items) if opens && items.iter().any(is_worth_a_name) => {
                for (index, item) in items.iter().enumerate() {
                    self.add(format!("{name}[{index}]"), key, item, depth + 1);
                }
            }
            _ => {
                let kind = value.as_str().map(|text| Kind::of(key, text, self.file.as_deref()));
                let names_target = depth <= 2 && kind.is_some() && target::is_named_by(key);
                self.all.push(Leaf {
                    name,
                    value,
                    kind: kind.unwrap_or(Kind::Exact),
                    names_target,
                });
            }
        }
    }
}

fn is_worth_a_name(item: &Value) -> bool {
    item.is_string() || item.is_object() || holds_edit(item)
}

fn holds_edit(value: &Value) -> bool {
    match value {
        Value::Object(members) => !pairs(members).is_empty() || members.values().any(holds_edit),
        Value::Array(items) => items.iter().any(holds_edit),
        _ => false,
    }
}

/// The keys and texts of each old and new pair. No member is in two, and a rename is no edit.
fn pairs(members: &Map<String, Value>) -> Vec<[(&str, &str); 2]> {
    let mut taken = HashSet::new();
    let texts = members.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
    let texts = texts.filter(|(key, _)| target::is_plain_key(key) && !target::is_named_by(key));
    let pair = |(old_key, old)| {
        OLD_AND_NEW.iter().find_map(|words| {
            let (new_key, new) = members.get_key_value(&swap_word(old_key, *words)?)?;
            let pair = [(old_key, old), (new_key.as_str(), new.as_str()?)];
            let is_free = !taken.contains(old_key) && taken.insert(new_key.as_str());
            is_free.then(|| taken.insert(old_key)).map(|_| pair)
        })
    };
    texts.filter_map(pair).collect()
}

/// `key` with its first or last word `old` made `new`, in the same style.
fn swap_word(key: &str, (old, new): (&str, &str)) -> Option<String> {
    let styled = |found: &str| match found.bytes().filter(u8::is_ascii_uppercase).count() {
        0 => new.to_owned(),
        1 => new[..1].to_ascii_uppercase() + &new[1..],
        _ => new.to_ascii_uppercase(),
    };
    let (first, rest) = key.split_at_checked(old.len())?;
    if first.eq_ignore_ascii_case(old) && !rest.starts_with(|c: char| c.is_ascii_lowercase()) {
        return Some(styled(first) + rest);
    }
    let (rest, last) = key.split_at_checked(key.len() - old.len())?;
    (last.eq_ignore_ascii_case(old) && last_word(key) == old)
        .then(|| format!("{rest}{}", styled(last)))
}

/// A key that could pass for a path is quoted.
fn key_name(key: &str) -> String {
    match target::is_plain_key(key) {
        true => key.to_owned(),
        false => text::visible(&json::quote(key)).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn pairs_are_found_in_each_style_and_at_any_depth() {
        let found = |arguments: Value| -> Vec<String> {
            let Leaves { all, edits, .. } = Leaves::of(&arguments);
            let names = edits.into_iter().flat_map(|edit| [edit.old.0, edit.new.0]);
            names.inspect(|name| assert!(all.iter().any(|leaf| leaf.name == *name))).collect()
        };
        for pair in [
            ["oldText", "newText"],
            ["old_string", "new_string"],
            ["old_str", "new_str"],
            ["OldValue", "NewValue"],
            ["text_old", "text_new"],
            ["search", "replace"],
        ] {
            assert_eq!(found(json!({pair[0]: "a", pair[1]: "b"})), pair);
        }
        let deep = json!({"a": {"b": {"c": {"d": [[{"old": "a", "new": "b"}]]}}}});
        assert_eq!(found(deep), ["a.b.c.d[0][0].old", "a.b.c.d[0][0].new"]);
        assert_eq!(found(json!({"find": "a", "search": "b", "replace": "c"})), ["find", "replace"]);
        let none =
            json!({"older": "", "newer": "", "old_path": "", "new_path": "", "old": "", "new": 1});
        assert_eq!(found(none), [""; 0]);
    }

    #[test]
    fn only_what_is_written_for_people_is_prose() {
        for (key, value, file, kind) in [
            ("path", "my notes", None, Kind::Exact),
            ("where", "files/عام/2024", None, Kind::Exact),
            ("shellCommand", "ls -l", None, Kind::Exact),
            ("sql", "DROP TABLE t", None, Kind::Code),
            ("content", "pass", Some("/a.py"), Kind::Code),
            ("content", "a = b", Some("/a.md"), Kind::Prose),
            ("message", "Fix a/b", Some("/repo"), Kind::Prose),
            ("text", "سلام دنیا", None, Kind::Prose),
        ] {
            assert_eq!(Kind::of(key, value, file), kind, "{key}: {value}");
        }
    }
}
