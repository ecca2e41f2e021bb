//! A call's arguments as a flat list that a person can read. Nothing is left out, and every
//! character can be seen.

use serde::Serialize;
use serde_json::Value;

use super::leaves::{Kind, Leaf, Leaves};
use crate::text;
use crate::wire::json;

#[derive(Debug, PartialEq, Serialize)]
pub struct Field {
    /// Such as `edits[0].path`.
    pub name: String,
    /// Whether `value` is a string's own text. Otherwise it is JSON.
    pub is_text: bool,
    /// Whether it is read in its own direction. A path or code is shown in its stored order.
    pub is_prose: bool,
    /// Exact, but for marks in place of hidden characters. Line feeds and tabs stay.
    pub value: String,
}

/// The target comes first.
pub fn fields(arguments: &Value) -> Vec<Field> {
    let field = |Leaf { name, value, kind, .. }| Field {
        name,
        is_text: value.is_string(),
        is_prose: kind == Kind::Prose,
        value: match value {
            Value::String(text) => kind.visible(text),
            other => text::visible(&json::canonical(other)).into_owned(),
        },
    };
    Leaves::of(arguments).all.into_iter().map(field).collect()
}
