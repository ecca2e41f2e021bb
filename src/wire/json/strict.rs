//! Parsing that refuses whatever two parsers could read differently.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::text;

/// The deepest JSON that is ever built into a tree, which bounds recursion.
pub const MAX_NESTING: usize = 1000;
pub const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// What the grammar allows and we do not.
#[derive(Debug, thiserror::Error)]
pub enum TextFault {
    #[error("it nests deeper than the limit of {0} levels")]
    TooDeep(usize),
    #[error("a string holds a lone surrogate")]
    LoneSurrogate,
}

/// Refuses duplicate keys, and reads `2.0` as the integer that it is.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    read_all(text, Strict { depth: 0 })
}

/// `seed` must bound its own recursion, with [`deeper`].
pub fn read_all<'de, S: DeserializeSeed<'de>>(
    text: &'de str,
    seed: S,
) -> serde_json::Result<S::Value> {
    let mut parser = serde_json::Deserializer::from_str(text);
    parser.disable_recursion_limit();
    let value = seed.deserialize(&mut parser)?;
    parser.end().map(|()| value)
}

pub fn deeper<E: de::Error>(depth: usize) -> Result<usize, E> {
    match depth {
        MAX_NESTING => Err(E::custom(format!("nesting deeper than {MAX_NESTING} levels"))),
        _ => Ok(depth + 1),
    }
}

pub fn duplicate<E: de::Error>(key: &str) -> E {
    E::custom(format!("duplicate key {:?}", text::shorten(key, 200)))
}

/// What decoders that ignore case make of a key. Go's also folds `ſ` and the Kelvin sign.
pub fn fold_case(key: &str) -> String {
    let fold = |c: char| c.to_uppercase().next().and_then(|upper| upper.to_lowercase().next());
    key.chars().filter_map(fold).collect()
}

/// Checks grammatical JSON, without building a tree.
pub fn check_text(text: &str, max_nesting: usize) -> Result<(), TextFault> {
    let bytes = text.as_bytes();
    let (mut at, mut depth) = (0, 0);
    while let Some(byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == max_nesting => return Err(TextFault::TooDeep(max_nesting)),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => at = string_end(text, at).ok_or(TextFault::LoneSurrogate)?,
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
        let inner = Self { depth: deeper(self.depth)? };
        let mut items = Vec::new();
        while let Some(item) = seq.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let inner = Self { depth: deeper(self.depth)? };
        let mut members = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if members.contains_key(&key) {
                return Err(duplicate(&key));
            }
            members.insert(key, map.next_value_seed(inner)?);
        }
        Ok(members.into())
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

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
}
