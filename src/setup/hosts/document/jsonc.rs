//! JSON with comments and trailing commas.

use std::sync::LazyLock;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::wire::json;

/// JavaScript writes half of a surrogate pair where it has cut a text short. The parser refuses one.
static LONE_SURROGATE: LazyLock<Regex> = LazyLock::new(|| {
    let escapes = r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u(?<lone>[dD][89a-fA-F]\w\w)";
    Regex::new(escapes).expect("the pattern is valid")
});

pub struct Jsonc {
    root: CstRootNode,
    /// Stands for the `\u` of a lone surrogate, and is as long. The text has it nowhere.
    stand_in: String,
}

impl Jsonc {
    pub fn parse(text: &str) -> Result<Self, (usize, String)> {
        let stand_in = ('\u{700}'..'\u{800}').find(|c| !text.contains(*c));
        let stand_in = stand_in.map_or(r"\u".to_owned(), String::from);
        let readable = LONE_SURROGATE.replace_all(text, |found: &Captures| {
            found
                .name("lone")
                .map_or(found[0].to_owned(), |lone| [&stand_in, lone.as_str()].concat())
        });
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..ParseOptions::default()
        };
        let root = CstRootNode::parse(&readable, &options);
        let root = root.map_err(|error| (error.range().start, error.kind().to_string()))?;
        Ok(Self { root, stand_in })
    }

    pub fn value(&self) -> Value {
        self.root.to_serde_value().unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.root.to_string().replace(&self.stand_in, r"\u")
    }

    fn object(&self, path: &[&str]) -> Option<CstObject> {
        let root = self.root.object_value()?;
        path.iter().try_fold(root, |object, key| members(&object, key).pop()?.object_value())
    }

    pub fn set(&mut self, parents: &[&str], key: &str, value: &Value) {
        let step = |object: CstObject, key: &&str| match members(&object, key).pop() {
            Some(member) => member.object_value_or_set(),
            None => object.object_value_or_set(key),
        };
        let object = parents.iter().fold(self.root.object_value_or_set(), step);
        match members(&object, key).pop() {
            Some(member) => member.set_value(input(value)),
            None => drop(object.append(key, input(value))),
        }
    }

    pub fn copy(&mut self, parents: &[&str], key: &str, source: &Self) -> Option<()> {
        let text = members(&source.object(parents)?, key).pop()?.value()?.to_string();
        let text = text.replace(&source.stand_in, &self.stand_in);
        members(&self.object(parents)?, key).pop()?.set_value(verbatim(text));
        // What was put in as text can be edited only once it is parsed.
        *self = Self::parse(&self.text()).ok()?;
        Some(())
    }

    pub fn remove(&mut self, parents: &[&str], key: &str) -> Option<()> {
        members(&self.object(parents)?, key).into_iter().for_each(CstObjectProp::remove);
        Some(())
    }

    pub fn replace_start(&mut self, path: &[&str], count: usize, words: &[String]) -> Option<()> {
        let (key, parents) = path.split_last()?;
        let list = members(&self.object(parents)?, key).pop()?.array_value()?;
        let items = list.elements();
        // The editor would indent the item that it inserts before, even in the middle of a line.
        if !list.to_string().contains('\n') && !list.children().iter().any(|it| it.is_comment()) {
            let kept = items.iter().skip(count).map(ToString::to_string);
            let all: Vec<_> = words.iter().map(|word| json::quote(word)).chain(kept).collect();
            list.replace_with(verbatim(format!("[{}]", all.join(", "))));
            return Some(());
        }
        items.into_iter().take(count).for_each(|item| item.remove());
        for (index, word) in words.iter().enumerate() {
            list.insert(index, word.as_str().into());
        }
        Some(())
    }
}

/// JSON text as it is. The editor lays out all else itself, but takes a number unread.
pub fn verbatim(text: String) -> CstInputValue {
    CstInputValue::Number(text)
}

/// A key may be repeated. Hosts take the last.
fn members(object: &CstObject, key: &str) -> Vec<CstObjectProp> {
    let all = object.properties().into_iter();
    all.filter(|member| member.decoded_name().as_deref() == Some(key)).collect()
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
