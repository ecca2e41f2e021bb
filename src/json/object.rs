//! One level of a JSON object, with each value kept as the text that it arrived as.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Error, IgnoredAny};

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
        let members = Cursor(text).sequence('{', '}', |cursor| {
            let written = cursor.value().filter(|key| key.starts_with('"'))?;
            cursor.take(':')?;
            // A key with a lone surrogate has no decoded form, and equals no name of ours.
            let key = string(written).unwrap_or(written.into());
            Some(Member { key, written_key: written.into(), value: cursor.value()?.into() })
        });
        members.map(|members| Self { members }).ok_or_else(|| {
            let fault = serde_json::from_str::<IgnoredAny>(text).err();
            fault.unwrap_or_else(|| Error::custom("it is another kind of value"))
        })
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
        items(self.get(key)?)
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

/// Splits one level of JSON, and leaves each value to serde_json. Its own `RawValue` would do this,
/// but refuses ordinary JSON that happens to hold its private key.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn skip_space(&mut self) {
        self.0 = self.0.trim_start_matches([' ', '\t', '\n', '\r']);
    }

    fn take(&mut self, mark: char) -> Option<()> {
        self.skip_space();
        self.0.strip_prefix(mark).map(|rest| self.0 = rest)
    }

    fn value(&mut self) -> Option<&'a str> {
        self.skip_space();
        let length = self.short_plain_string().or_else(|| {
            let mut values = serde_json::Deserializer::from_str(self.0).into_iter::<IgnoredAny>();
            values.next()?.ok().map(|_| values.byte_offset())
        })?;
        let value;
        (value, self.0) = self.0.split_at(length);
        Some(value)
    }

    /// Its length. Most of an envelope is such strings, which are not worth setting up a parser for.
    fn short_plain_string(&self) -> Option<usize> {
        let inside = self.0.strip_prefix('"')?.as_bytes();
        let end = inside.iter().take(32).position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        (inside[end] == b'"').then_some(end + 2)
    }

    /// All of the text, as parts between `open` and `close`.
    fn sequence<T>(
        mut self,
        open: char,
        close: char,
        part: impl Fn(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.take(open)?;
        let mut parts = Vec::new();
        while self.take(close).is_none() {
            if !parts.is_empty() {
                self.take(',')?;
            }
            parts.push(part(&mut self)?);
        }
        self.skip_space();
        self.0.is_empty().then_some(parts)
    }
}

/// The items of a JSON array, each as written.
pub fn items(text: &str) -> Option<Vec<&str>> {
    Cursor(text).sequence('[', ']', Cursor::value)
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

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(4096))]

        #[test]
        fn it_accepts_exactly_the_objects_that_serde_json_does(
            text in r#"[ \x0c]?\{(("a"|"\\n"|1)[: ]{1,2}(0|01|-|1e|1\.5|"s"|"s{30,33}é?"|"\t"|"\\""|"\\"|"é|nul|null|\[1,?\]|\{\})[, ]{0,2}){0,3}\}[ }1]?"#,
        ) {
            let expected = serde_json::from_str::<serde_json::Map<_, _>>(&text).ok();
            let rebuilt = Object::parse(&text).ok().map(|object| serde_json::from_str(&object.to_string()).unwrap());
            proptest::prop_assert_eq!(rebuilt, expected);
        }
    }

    #[test]
    fn removal_reaches_duplicate_and_escaped_keys() {
        let text = r#"{"m":{"k":1,"\u006b":2,"z":3},"m":{"k":4}}"#;
        assert_eq!(remove_in(text, &["m", "k"]).unwrap(), r#"{"m":{"z":3},"m":{}}"#);
        assert_eq!(remove_in(text, &["m", "absent"]), None);
    }
}
