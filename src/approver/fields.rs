//! A call's arguments as a flat list that a person can read. Nothing is left out, and every
//! character can be seen.

use serde::Serialize;
use serde_json::Value;

use crate::{json, text};

/// Below this depth a value is shown as JSON, which keeps names short.
const MAX_DEPTH: usize = 4;
const MAX_NAME_BYTES: usize = 200;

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

/// For a terminal. Each line of a text is marked as such, so that it cannot pose as another field.
pub fn indented(arguments: &Value) -> String {
    let show = |Field { name, is_text, value }| match (is_text, value.contains('\n')) {
        (true, true) => format!("    {name}:\n      │ {}", value.replace('\n', "\n      │ ")),
        (true, false) => format!("    {name}: \"{value}\""),
        (false, _) => format!("    {name}: {value}"),
    };
    let lines: Vec<_> = fields(arguments).into_iter().map(show).collect();
    if lines.is_empty() { "    (none)".to_owned() } else { lines.join("\n") }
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
            "sizes": [1, 2.5],
        });
        crate::testing::assert_snapshot("argument_fields", &indented(&arguments));
    }
}
