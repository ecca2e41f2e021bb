//! What a case's `expect` means.

use regex::Regex;
use serde_json::Value;

use super::report::Mismatch;
use crate::json;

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
        ("$exact", _) => actual.is_some_and(|actual| equal(operand, actual)),
        ("$same_surface", _) => actual.is_some_and(|it| equal(&surface(operand), &surface(it))),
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

/// A tool or a schema without its prose, and with `required` as a set.
fn surface(value: &Value) -> Value {
    let Value::Object(fields) = value else { return value.clone() };
    let kept = fields.iter().filter_map(|(key, field)| match (key.as_str(), field) {
        ("description" | "title", Value::String(_)) => None,
        ("required", Value::Array(names)) => {
            let mut names = names.clone();
            names.sort_by_key(Value::to_string);
            Some((key, names.into()))
        }
        _ => Some((key, surface(field))),
    });
    kept.collect()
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
        ] {
            assert!(check(&pattern, &good).is_ok(), "{pattern} {good}");
            assert!(check(&pattern, &bad).is_err(), "{pattern} {bad}");
        }
        assert!(check(&json!({"$misspelt": 1}), &json!(1)).is_err());
    }
}
