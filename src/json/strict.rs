//! Parsing that refuses whatever two parsers could read differently.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The deepest JSON that is ever built into a tree, which bounds recursion.
pub const MAX_NESTING: usize = 1000;
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Refuses duplicate keys, and reads `2.0` as the integer that it is.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let value = Strict { depth: 0 }.deserialize(&mut parser)?;
    parser.end()?;
    Ok(value)
}

/// A JSON file as an editor saved it. The error does not name the file.
pub fn read_file(path: &Path) -> Result<Value, String> {
    parse_file(&read_text(path)?.0)
        .map_err(|(error, why)| format!("line {} column {}: {why}", error.line(), error.column()))
}

/// A file's text, and its bytes.
pub fn read_text(path: &Path) -> Result<(String, Vec<u8>), String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(format!(
            "line {line} is not valid {}: save the file as UTF-8",
            encoding.name()
        ));
    }
    match text.trim().is_empty() {
        true => Err("is empty".to_owned()),
        false => Ok((text.into_owned(), bytes)),
    }
}

/// The error comes with its cause in words, and a hint where people often make that mistake.
pub fn parse_file(text: &str) -> Result<Value, (serde_json::Error, String)> {
    parse(text).map_err(|error| {
        let hint = match text.get(offset_of(&error, text)..).and_then(|rest| rest.chars().next()) {
            Some('/' | '#') => "; JSON has no comments",
            Some('`') => "; remove the Markdown fence",
            Some('\'' | '“' | '”') => "; JSON takes only straight double quotes",
            _ => "",
        };
        let why = error.to_string();
        let why = why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why);
        (error, format!("not valid JSON: {why}{hint}"))
    })
}

pub fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines_before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    lines_before.map(str::len).sum::<usize>() + error.column().saturating_sub(1)
}

/// The RFC 8785 form. Check [`has_unsafe_integer`] first: such a number is silently rounded.
pub fn canonical(value: &Value) -> String {
    serde_jcs::to_string(value).expect("a JSON value holds only finite numbers and string keys")
}

/// Every double past this bound is integral, so `1e21` counts too.
pub fn has_unsafe_integer(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_none_or(|n| n.abs() > MAX_SAFE_INTEGER),
        Value::Array(items) => items.iter().any(has_unsafe_integer),
        Value::Object(members) => members.values().any(has_unsafe_integer),
        _ => false,
    }
}

/// What decoders that ignore case make of a key. Go's also folds `ſ` and the Kelvin sign.
pub fn fold_case(key: &str) -> String {
    let fold = |c: char| c.to_uppercase().next().and_then(|upper| upper.to_lowercase().next());
    key.chars().filter_map(fold).collect()
}

/// Finds in grammatical JSON what the grammar allows and we do not, without building a tree.
pub fn check_text(text: &str, max_nesting: usize) -> Result<(), String> {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == max_nesting => {
                return Err(format!("it nests deeper than the limit of {max_nesting} levels"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => at = string_end(text, at).ok_or("a string holds a lone surrogate")?,
            _ => {}
        }
    }
    Ok(())
}

/// Where the string that is open at `at` ends, unless it has a lone surrogate.
fn string_end(text: &str, mut at: usize) -> Option<usize> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    loop {
        at += memchr::memchr2(b'"', b'\\', text.as_bytes().get(at..)?)?;
        if text.as_bytes()[at] == b'"' {
            return Some(at + 1);
        }
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => return None,
            _ => 2,
        };
    }
}

#[derive(Clone, Copy)]
struct Strict {
    depth: usize,
}

impl Strict {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_NESTING {
            return Err(E::custom(format!("nesting deeper than {MAX_NESTING} levels")));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Strict {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Strict {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let whole = value.fract() == 0.0 && value.abs() <= MAX_SAFE_INTEGER;
        Ok(if whole { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut members = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if members.contains_key(&key) {
                return Err(de::Error::custom(format!("duplicate key {key:?}")));
            }
            members.insert(key, map.next_value_seed(inner)?);
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{json_value, seeded};

    #[test]
    fn serde_jsons_private_key_is_an_ordinary_key() {
        let text = r#"{"$serde_json::private::RawValue":"1"}"#;
        assert_eq!(canonical(&parse(text).unwrap()), text);
    }

    #[test]
    fn whole_numbers_are_integers() {
        assert_eq!(parse("[2.0,-0.0,1e2,0.5]").unwrap(), json!([2, 0, 100, 0.5]));
    }

    #[test]
    fn surrogates_must_pair() {
        assert!(check_text(r#"["\ud83e\udd80","\\ud800"]"#, 9).is_ok());
        for lone in [r#""\ud800""#, r#""\udc00\ud800""#, r#""\ud800\u0041""#, r#"{"\udfff":1}"#] {
            assert!(check_text(lone, 9).is_err(), "{lone}");
        }
    }

    #[test]
    fn nesting_is_counted_outside_strings() {
        assert!(check_text(r#"[["[[[\"[["]]"#, 2).is_ok());
        assert!(check_text("[[[]]]", 2).is_err());
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn the_canonical_form_ignores_layout_and_keeps_the_value(value in json_value()) {
            let value = parse(&value.to_string()).unwrap();
            prop_assume!(!has_unsafe_integer(&value));
            let form = canonical(&value);
            prop_assert_eq!(&canonical(&parse(&format!("{value:#}")).unwrap()), &form);
            prop_assert_eq!(parse(&form).unwrap(), value);
        }
    }
}
