//! A call's arguments as a flat list that a person can read. Nothing is left out, and every
//! character can be seen.

use serde::Serialize;
use serde_json::Value;

use crate::text;
use crate::wire::json;

/// Below this depth a value is shown as JSON, which keeps names short.
const MAX_DEPTH: usize = 4;
const MAX_NAME_BYTES: usize = 200;
/// With the margin, this fits 80 columns.
const ROW_COLUMNS: usize = 72;

#[derive(Debug, PartialEq, Serialize)]
pub struct Field {
    /// Such as `edits[0].path`.
    pub name: String,
    /// Whether `value` is a string's own text. Otherwise it is JSON.
    pub is_text: bool,
    /// Only line breaks and tabs are left unescaped.
    pub value: String,
}

pub fn fields(arguments: &Value) -> Vec<Field> {
    let mut fields = Vec::new();
    for (key, value) in arguments.as_object().into_iter().flatten() {
        collect(&mut fields, key_name(key), value, 1);
    }
    fields
}

fn collect(fields: &mut Vec<Field>, name: String, value: &Value, depth: usize) {
    let opens = depth < MAX_DEPTH && name.len() < MAX_NAME_BYTES;
    match value {
        Value::Object(members) if opens && !members.is_empty() => {
            members.iter().for_each(|(key, member)| {
                collect(fields, format!("{name}.{}", key_name(key)), member, depth + 1)
            });
        }
        Value::Array(items)
            if opens && items.iter().any(|item| item.is_string() || item.is_object()) =>
        {
            items.iter().enumerate().for_each(|(index, item)| {
                collect(fields, format!("{name}[{index}]"), item, depth + 1)
            });
        }
        Value::String(string) => {
            let line =
                |line: &str| line.split('\t').map(text::visible).collect::<Vec<_>>().join("\t");
            fields.push(Field {
                name,
                is_text: true,
                value: string.split('\n').map(line).collect::<Vec<_>>().join("\n"),
            });
        }
        other => fields.push(Field {
            name,
            is_text: false,
            value: text::visible(&json::canonical(other)).into_owned(),
        }),
    }
}

/// A key that could pass for a path is quoted.
fn key_name(key: &str) -> String {
    match !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "_-$".contains(c)) {
        true => key.to_owned(),
        false => text::visible(&json::quote(key)).into_owned(),
    }
}

/// For a terminal. Each row of a long value is marked as such, and is broken before the terminal
/// would wrap it, so that no value can pose as another field.
pub fn indented(arguments: &Value) -> String {
    let show = |Field { name, is_text, value }| {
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
