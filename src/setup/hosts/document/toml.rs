//! TOML, whether an entry is a table, an inline table or dotted keys.

use std::ops::Range;

use serde_json::Value as Json;
use similar::{Algorithm, DiffOp};
use toml_edit::visit::Visit;
use toml_edit::{Document, DocumentMut, Formatted, InlineTable, Item, RawString, Table, Value};

/// Below the list and its entries, new tables are inline.
const HEADED_LEVELS: usize = 2;

pub struct Toml {
    document: DocumentMut,
    original: String,
}

impl Toml {
    pub fn parse(text: &str) -> Result<Self, (usize, String)> {
        let document = text.parse().map_err(|error: toml_edit::TomlError| {
            (error.span().unwrap_or_default().start, error.message().to_owned())
        })?;
        Ok(Self { document, original: text.to_owned() })
    }

    pub fn value(&self) -> Json {
        self.document.as_item().clone().into_value().map_or(Json::Null, |all| to_json(&all))
    }

    /// The editor ends every line with a line feed, so each gets back the end that it had.
    pub fn text(&self) -> String {
        let (edited, original) = (self.document.to_string(), &self.original);
        let [was, is] = [original, &edited].map(|text| text.lines().collect::<Vec<_>>());
        let whole: Vec<_> = original.split_inclusive('\n').collect();
        let mut ends = vec![if original.contains("\r\n") { "\r\n" } else { "\n" }; is.len()];
        for run in similar::capture_diff_slices(Algorithm::Patience, &was, &is) {
            let DiffOp::Equal { .. } = run else { continue };
            for (old, new) in run.old_range().zip(run.new_range()) {
                if whole[old].ends_with('\n') {
                    ends[new] = &whole[old][was[old].len()..];
                }
            }
        }
        // Inside a string, a line's end is a part of the value.
        let (strings, mut at) = (Strings::of(&edited), 0);
        for (index, line) in edited.split_inclusive('\n').enumerate() {
            at += line.len();
            if strings.surround(at) {
                ends[index] = &line[is[index].len()..];
            }
        }
        if let Some(last) = ends.last_mut().filter(|_| !original.ends_with('\n')) {
            *last = "";
        }
        is.into_iter().zip(ends).flat_map(|(line, end)| [line, end]).collect()
    }

    fn item(&mut self, path: &[&str]) -> Option<&mut Item> {
        let root = self.document.as_item_mut();
        path.iter().try_fold(root, |item, key| item.as_table_like_mut()?.get_mut(key))
    }

    pub fn set(&mut self, parents: &[&str], key: &str, value: &Json) {
        let mut item = self.document.as_item_mut();
        for (level, parent) in parents.iter().enumerate() {
            if !item.get(parent).is_some_and(Item::is_table_like) {
                put(item, parent, InlineTable::new().into(), level);
            }
            item = &mut item[parent];
        }
        put(item, key, from_json(value), parents.len());
    }

    pub fn copy(&mut self, path: &[&str], source: &mut Self) -> Option<()> {
        let (mut item, in_table) = (source.item(path)?.clone(), self.item(path)?.is_table());
        if !in_table {
            item.make_value();
        }
        *self.item(path)? = item;
        Some(())
    }

    pub fn remove(&mut self, parents: &[&str], key: &str) -> Option<()> {
        self.item(parents)?.as_table_like_mut()?.remove(key).map(drop)
    }

    pub fn replace_start(&mut self, path: &[&str], count: usize, words: &[String]) -> Option<()> {
        let list = self.item(path)?.as_array_mut()?;
        let before = |value: &Value| text_of(value.decor().prefix()).to_owned();
        let opening = list.get(0).map(before).unwrap_or_default();
        // Items stand one to a line, or all in a row.
        let line_start = opening.rfind('\n').map(|at| &opening[at..]);
        for _ in 0..count.min(list.len()) {
            list.remove(0);
        }
        for (index, word) in words.iter().enumerate() {
            list.insert_formatted(
                index,
                Value::from(word).decorated(line_start.unwrap_or(" "), ""),
            );
        }
        for (index, value) in list.iter_mut().enumerate().take(words.len() + 1) {
            if before(value).trim_matches(' ').is_empty() {
                let gap = if index == 0 { opening.as_str() } else { line_start.unwrap_or(" ") };
                value.decor_mut().set_prefix(gap);
            }
        }
        Some(())
    }
}

/// Where a text's strings stand, in order.
#[derive(Default)]
struct Strings(Vec<Range<usize>>);

impl Strings {
    fn of(text: &str) -> Self {
        let mut strings = Self::default();
        Document::parse(text).iter().for_each(|it| strings.visit_table(it.as_table()));
        strings.0.sort_unstable_by_key(|string| string.start);
        strings
    }

    fn surround(&self, at: usize) -> bool {
        let begun = self.0.partition_point(|string| string.start < at);
        self.0[..begun].last().is_some_and(|string| at < string.end)
    }
}

impl Visit<'_> for Strings {
    fn visit_string(&mut self, string: &Formatted<String>) {
        self.0.extend(string.span());
    }
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

/// A value that is replaced leaves its comment to the new one.
fn put(parent: &mut Item, key: &str, mut value: Value, level: usize) {
    if let Some(old) = parent.as_table_like_mut().and_then(|it| it.get_mut(key)?.as_value_mut()) {
        *value.decor_mut() = old.decor().clone();
        return *old = value;
    }
    // The space before an inline table's closing brace belongs to its last value.
    if let Some((_, last)) = parent.as_inline_table_mut().and_then(|it| it.iter_mut().last())
        && text_of(last.decor().suffix()) == " "
    {
        last.decor_mut().set_suffix("");
    }
    let is_headed = level < HEADED_LEVELS && parent.is_table();
    parent[key] = match value {
        Value::InlineTable(table) if is_headed => {
            let mut table: Table = table.into_table();
            table.set_implicit(true);
            table.into()
        }
        value => Item::Value(value),
    };
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::String(text) => text.value().as_str().into(),
        Value::Integer(number) => (*number.value()).into(),
        Value::Float(number) => (*number.value()).into(),
        Value::Boolean(flag) => (*flag.value()).into(),
        Value::Datetime(time) => time.value().to_string().into(),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::InlineTable(table) => table.iter().map(|(key, it)| (key, to_json(it))).collect(),
    }
}

fn from_json(value: &Json) -> Value {
    match value {
        Json::Null => "".into(),
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::from)
        }
        Json::String(text) => text.into(),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(members) => members.iter().map(|(key, it)| (key, from_json(it))).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_feed_inside_a_string_stays_one_in_a_file_of_crlf() {
        let mut toml = Toml::parse("args = ['a', '''b\nc''']\r\n").unwrap();
        toml.replace_start(&["args"], 1, &["gate".into()]);
        toml.set(&[], "key", &"d\ne".into());
        assert_eq!(toml.text(), "args = [\"gate\", '''b\nc''']\r\nkey = \"\"\"\nd\ne\"\"\"\r\n");
    }
}
