//! A call's arguments as a flat list that a person can read. Nothing is left out, and every
//! character can be seen.

use serde::Serialize;
use serde_json::Value;

use super::leaves::{Kind, Leaf, Leaves};
use crate::text;
use crate::wire::json;

/// With the margin, this fits 80 columns.
const ROW_COLUMNS: usize = 72;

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

/// For a terminal. Each row of a long value is marked as such, and is broken before the terminal
/// would wrap it, so that no value can pose as another field.
pub fn indented(arguments: &Value) -> String {
    let show = |Field { name, is_text, value, .. }| {
        let quote = if is_text { "\"" } else { "" };
        let line = format!("    {name}: {quote}{value}{quote}");
        if rows(&line).len() == 1 && !(is_text && value.contains(['"', '\n'])) {
            return line;
        }
        let body = value
            .split('\n')
            .map(|line| rows(line).join("\n      ┊ "))
            .collect::<Vec<_>>()
            .join("\n      │ ");
        format!(
            "    {}{}:\n      │ {body}",
            rows(&name).join("\n    ┊ "),
            if is_text { "" } else { " (JSON)" }
        )
    };
    let lines: Vec<_> = fields(arguments).into_iter().map(show).collect();
    if lines.is_empty() { "    (none)".to_owned() } else { lines.join("\n") }
}

/// `line` in pieces that fit a row, taking each character at the widest that it can be.
fn rows(line: &str) -> Vec<String> {
    let (mut rows, mut row, mut width) = (Vec::new(), String::new(), 0);
    for character in line.chars() {
        let own = match character {
            '\t' => 8,
            ' '..='~' | '⟨' | '⟩' => 1,
            _ => 2,
        };
        if width + own > ROW_COLUMNS {
            rows.push(std::mem::take(&mut row));
            width = 0;
        }
        row.push(character);
        width += own;
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_value_is_shown_and_none_can_pose_as_another() {
        let arguments = json!({
            "a": {"b": "1"},
            "a.b": 1,
            "body": "one\u{1b}[1A\n    path: \"/safe\"\r",
            "deep": {"x": {"y": {"z": {"w": ["\u{202e}"]}}}},
            "edits": [{"old": ""}, {}],
            "note": format!("x{}    command: ls", " ".repeat(71)), "quoted": "a\" b", "sizes": [1, 2.5],
        });
        crate::testing::assert_snapshot("argument_fields", &indented(&arguments));
    }
}
