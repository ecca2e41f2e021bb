//! One level of a JSON object, with each value kept as the text that it arrived as.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

#[derive(Default)]
pub struct Object<'a> {
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    key: Cow<'a, str>,
    written_key: Cow<'a, str>,
    value: Cow<'a, str>,
}

impl<'a> Object<'a> {
    /// Checks the grammar of all of `text`, at any depth and without recursion.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|member| &*member.key)
    }

    /// Of two equal keys the last counts, as in both official SDKs.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.members.iter().rfind(|member| member.key == key).map(|member| &*member.value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value != "null")
    }

    pub fn string(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key).and_then(string)
    }

    pub fn object(&self, key: &str) -> Option<Object<'_>> {
        Object::parse(self.get(key)?).ok()
    }

    /// The items of an array member, each as written.
    pub fn items(&self, key: &str) -> Option<Vec<&str>> {
        let items: Vec<&RawValue> = serde_json::from_str(self.get(key)?).ok()?;
        Some(items.into_iter().map(RawValue::get).collect())
    }

    /// `value` is JSON text. It takes the place of every member named `key`.
    pub fn set(&mut self, key: &'a str, value: impl Into<Cow<'a, str>>) {
        let place = self.members.iter().position(|member| member.key == key);
        self.remove(key);
        let member =
            Member { key: key.into(), written_key: super::quote(key).into(), value: value.into() };
        self.members.insert(place.unwrap_or(self.members.len()), member);
    }

    pub fn remove(&mut self, key: &str) -> bool {
        let before = self.members.len();
        self.members.retain(|member| member.key != key);
        self.members.len() < before
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("{")?;
        for (index, member) in self.members.iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            write!(f, "{comma}{}:{}", member.written_key, member.value)?;
        }
        f.write_str("}")
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut members = Vec::new();
                while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    // A key with a lone surrogate has no decoded form, and equals no name of ours.
                    let written = key.get();
                    let key = string(written).unwrap_or(written.into());
                    members.push(Member {
                        key,
                        written_key: written.into(),
                        value: value.get().into(),
                    });
                }
                Ok(Object { members })
            }
        }

        deserializer.deserialize_map(Members)
    }
}

/// Decodes valid JSON text, if it is a string.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => serde_json::from_str::<String>(value).ok().map(Cow::Owned),
    }
}

/// The text of the value at `path`.
pub fn get_in<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(text, |text, key| {
        let members = Object::parse(text).ok()?.members;
        match members.into_iter().rfind(|member| member.key == *key)?.value {
            Cow::Borrowed(value) => Some(value),
            Cow::Owned(_) => None,
        }
    })
}

/// `text` with `value` at `path`. Whatever lies on the way and is not an object becomes one.
pub fn set_in(text: &str, path: &[&str], value: &str) -> String {
    let Some((key, rest)) = path.split_first() else { return value.to_owned() };
    let mut object = Object::parse(text).unwrap_or_default();
    let inner = set_in(object.get(key).unwrap_or("{}"), rest, value);
    object.set(key, inner);
    object.to_string()
}

/// `text` without the value at `path`, under every duplicate of each key. `None` if it has none.
pub fn remove_in(text: &str, path: &[&str]) -> Option<String> {
    let (key, rest) = path.split_first()?;
    let mut object = Object::parse(text).ok()?;
    let mut changed = rest.is_empty() && object.remove(key);
    for member in object.members.iter_mut().filter(|member| member.key == *key) {
        if let Some(inner) = remove_in(&member.value, rest) {
            member.value = inner.into();
            changed = true;
        }
    }
    changed.then(|| object.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_values_as_written() {
        let text = r#"{"n":1.10,"r":{"big":9223372036854775807,"\ud800":0}}"#;
        assert_eq!(
            set_in(text, &["r", "_meta", "k"], "true"),
            r#"{"n":1.10,"r":{"big":9223372036854775807,"\ud800":0,"_meta":{"k":true}}}"#
        );
    }

    #[test]
    fn removal_reaches_duplicate_and_escaped_keys() {
        let text = r#"{"m":{"k":1,"\u006b":2,"z":3},"m":{"k":4}}"#;
        assert_eq!(remove_in(text, &["m", "k"]).unwrap(), r#"{"m":{"z":3},"m":{}}"#);
        assert_eq!(remove_in(text, &["m", "absent"]), None);
    }
}
