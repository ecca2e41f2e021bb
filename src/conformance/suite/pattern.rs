//! What a case's `expect` means.

use regex::Regex;
use serde_json::{Map, Value};

use super::mismatch::Mismatch;
use crate::wire::json;

/// Deeper than any schema of the contract. It ends a `$ref` that leads to itself.
const MAX_SCHEMA_DEPTH: usize = 12;

pub fn check(pattern: &Value, actual: &Value) -> Result<(), Mismatch> {
    compare(pattern, Some(actual))
}

/// `actual` is `None` for a key that is not there.
fn compare(pattern: &Value, actual: Option<&Value>) -> Result<(), Mismatch> {
    match (pattern, actual) {
        (Value::Object(fields), _) if fields.keys().any(|key| key.starts_with('$')) => {
            fields.iter().try_for_each(|(operator, operand)| {
                require(holds(operator, operand, actual)?, pattern, actual)
            })
        }
        (Value::Object(fields), Some(Value::Object(found))) => {
            fields.iter().try_for_each(|(key, field)| {
                compare(field, found.get(key)).map_err(|mismatch| match found.contains_key(key) {
                    true => mismatch.under(key),
                    false => require(false, pattern, actual).err().unwrap_or(mismatch),
                })
            })
        }
        (Value::Array(items), Some(Value::Array(found))) if items.len() == found.len() => {
            let mut pairs = items.iter().zip(found).enumerate();
            pairs.try_for_each(|(index, (item, found))| {
                check(item, found).map_err(|mismatch| mismatch.under(index))
            })
        }
        _ => require(actual.is_some_and(|actual| equal(pattern, actual)), pattern, actual),
    }
}

fn holds(operator: &str, operand: &Value, actual: Option<&Value>) -> Result<bool, Mismatch> {
    let text = actual.and_then(Value::as_str);
    let items = actual.and_then(Value::as_array);
    let any_item = |items: &Vec<Value>| items.iter().any(|item| check(operand, item).is_ok());
    Ok(match (operator, operand) {
        ("$absent", Value::Bool(true)) => actual.is_none(),
        ("$exact", _) => identical(Some(operand), actual).map(|()| true)?,
        ("$same_surface", _) => {
            identical(Some(&surface(operand)), actual.map(surface).as_ref()).map(|()| true)?
        }
        ("$contains", Value::String(part)) => text.is_some_and(|text| text.contains(part)),
        ("$lacks", Value::String(part)) => text.is_some_and(|text| !text.contains(part)),
        ("$regex", Value::String(regex)) => {
            let regex = Regex::new(regex).map_err(Mismatch::malformed)?;
            text.is_some_and(|text| regex.is_match(text))
        }
        ("$some", _) => items.is_some_and(any_item),
        ("$none", _) => items.is_some_and(|items| !any_item(items)),
        ("$length", _) => items.map(Vec::len).or(text.map(str::len)).is_some_and(|n| *operand == n),
        _ => return Err(Mismatch::malformed(format!("{operator} {operand} is no operator"))),
    })
}

/// Names the first place where the two differ.
fn identical(expected: Option<&Value>, actual: Option<&Value>) -> Result<(), Mismatch> {
    let show = |value: Option<&Value>| value.map_or("nothing".to_owned(), Value::to_string);
    match (expected, actual) {
        (Some(Value::Object(expected)), Some(Value::Object(actual))) => {
            expected.keys().chain(actual.keys()).try_for_each(|key| {
                identical(expected.get(key), actual.get(key)).map_err(|found| found.under(key))
            })
        }
        (Some(expected), Some(actual)) if equal(expected, actual) => Ok(()),
        _ => Err(Mismatch::new(show(expected), show(actual))),
    }
}

fn require(is_met: bool, pattern: &Value, actual: Option<&Value>) -> Result<(), Mismatch> {
    match actual {
        _ if is_met => Ok(()),
        Some(actual) => Err(Mismatch::new(pattern, actual)),
        None => Err(Mismatch::new(pattern, "nothing")),
    }
}

/// As JSON has it, where `1` and `1.0` are one number.
pub fn equal(left: &Value, right: &Value) -> bool {
    json::canonical(left) == json::canonical(right)
}

/// A tool without its prose, and with each schema in one spelling.
fn surface(tool: &Value) -> Value {
    plain(tool, tool, MAX_SCHEMA_DEPTH)
}

/// `root` is the schema in which a `$ref` is looked up.
fn plain(value: &Value, root: &Value, depth: usize) -> Value {
    let (Value::Object(fields), 1..) = (value, depth) else { return value.clone() };
    let root = if fields.contains_key("$defs") { value } else { root };
    let as_set = |mut items: Vec<Value>| {
        items.sort_by_key(Value::to_string);
        Value::from(items)
    };
    let bare_type =
        |schema: &Value| schema.as_object().filter(|s| s.len() == 1)?.get("type").cloned();
    let target = |link: &str| root.pointer(link.strip_prefix('#')?);
    let mut kept = Map::new();
    for (key, field) in fields {
        let types = field.as_array().and_then(|options| options.iter().map(bare_type).collect());
        let linked = field.as_str().and_then(target).filter(|_| key == "$ref");
        let linked = linked.map(|schema| plain(schema, root, depth - 1));
        match (key.as_str(), field, types, linked) {
            ("$defs", ..) | ("description" | "title", Value::String(_), ..) => {}
            (.., Some(Value::Object(schema))) => kept.extend(schema),
            ("anyOf", _, Some(types), _) => kept.extend([("type".to_owned(), as_set(types))]),
            ("required" | "type", Value::Array(items), ..) => {
                kept.insert(key.clone(), as_set(items.clone()));
            }
            _ => kept.extend([(key.clone(), plain(field, root, depth - 1))]),
        }
    }
    kept.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_of_pattern_accepts_and_refuses() {
        for (pattern, good, bad) in [
            (json!({"a": 1}), json!({"a": 1.0, "b": 2}), json!({"b": 2})),
            (json!({"a": null}), json!({"a": null}), json!({})),
            (json!({}), json!({"a": 1}), json!([])),
            (json!([{}]), json!([{"a": 1}]), json!([{}, {}])),
            (json!({"a": {"$absent": true}}), json!({}), json!({"a": null})),
            (json!({"$exact": {"a": 1}}), json!({"a": 1}), json!({"a": 1, "b": 2})),
            (json!({"$contains": "b", "$lacks": "z"}), json!("abc"), json!("bz")),
            (json!({"$contains": "b"}), json!("abc"), json!("ac")),
            (json!({"$lacks": "z"}), json!("a"), json!(null)),
            (json!({"$regex": "^a+$"}), json!("aa"), json!("ab")),
            (json!({"$some": 1}), json!([0, 1]), json!([])),
            (json!({"$none": 1}), json!([0]), json!([0, 1])),
            (json!({"$length": 1}), json!([0]), json!("ab")),
            (
                json!({"$same_surface": {"title": "A", "required": ["a", "b"]}}),
                json!({"description": "B", "required": ["b", "a"]}),
                json!({"description": {"type": "string"}, "required": ["a", "b"]}),
            ),
            (
                json!({"$same_surface": {"items": {"type": ["string", "null"]}}}),
                json!({"items": {"$ref": "#/$defs/A"}, "$defs": {"A": {"anyOf": [{"type": "null"}, {"type": "string"}]}}}),
                json!({"items": {"$ref": "#/$defs/A"}, "$defs": {"A": {"$ref": "#/$defs/A"}}}),
            ),
        ] {
            assert!(check(&pattern, &good).is_ok(), "{pattern} {good}");
            assert!(check(&pattern, &bad).is_err(), "{pattern} {bad}");
        }
        assert!(check(&json!({"$misspelt": 1}), &json!(1)).is_err());
    }
}
