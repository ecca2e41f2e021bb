//! One level of a JSON object, with each value kept as the text that it arrived as.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::{Error, IgnoredAny};

use super::cursor::{Cursor, string};

#[derive(Default)]
pub struct Object<'a> {
    text: &'a str,
    /// Where each key and value is. Offsets keep an object of very many small members cheap.
    members: Vec<[Range<u32>; 2]>,
}

/// A key with its quotes and escapes.
#[derive(Clone, Copy)]
pub struct Key<'a>(pub &'a str);

impl<'a> Key<'a> {
    /// A key with a lone surrogate has no decoded form, and equals no name of ours.
    pub fn decoded(self) -> Cow<'a, str> {
        string(self.0).unwrap_or(self.0.into())
    }

    pub fn is(self, name: &str) -> bool {
        // Decoding only ever shortens it.
        self.0.len() >= name.len() + 2 && self.decoded() == name
    }
}

impl<'a> Object<'a> {
    /// Checks the grammar of all of `text`.
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        Self::split(text).ok_or_else(|| {
            let fault = serde_json::from_str::<IgnoredAny>(text).err();
            fault.unwrap_or_else(|| Error::custom("it is another kind of value"))
        })
    }

    fn split(text: &'a str) -> Option<Self> {
        u32::try_from(text.len()).ok()?;
        let place = |part: &str| {
            let start = (part.as_ptr().addr() - text.as_ptr().addr()) as u32;
            start..start + part.len() as u32
        };
        let (mut cursor, mut members) = (Cursor::new(text), Vec::new());
        cursor.take(b'{')?;
        while cursor.take(b'}').is_none() {
            if !members.is_empty() {
                cursor.take(b',')?;
            }
            members.push([place(cursor.key()?), place(cursor.value()?)]);
        }
        cursor.peek().is_none().then_some(Self { text, members })
    }

    pub fn members(
        &self,
    ) -> impl DoubleEndedIterator<Item = (Key<'a>, &'a str)> + ExactSizeIterator {
        self.members.iter().map(|places| self.at_places(places))
    }

    pub fn member(&self, index: usize) -> Option<(Key<'a>, &'a str)> {
        self.members.get(index).map(|places| self.at_places(places))
    }

    fn at_places(&self, [key, value]: &[Range<u32>; 2]) -> (Key<'a>, &'a str) {
        let part = |place: &Range<u32>| &self.text[place.start as usize..place.end as usize];
        (Key(part(key)), part(value))
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = Cow<'a, str>> {
        self.members().map(|(key, _)| key.decoded())
    }

    /// Of two equal keys the last counts, as in both official SDKs.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.members().rfind(|(key, _)| key.is(name)).map(|(_, value)| value)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != "null")
    }

    pub fn string(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name).and_then(string)
    }

    pub fn object(&self, name: &str) -> Option<Self> {
        Self::split(self.get(name)?)
    }

    /// The object at `path` in `text`.
    pub fn at(text: &'a str, path: &[&str]) -> Option<Self> {
        Self::split(get_in(text, path)?)
    }
}

/// The text of the value at `path`.
pub fn get_in<'a>(text: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(text, |text, key| Object::split(text)?.get(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded(4096))]

        #[test]
        fn it_accepts_exactly_the_objects_that_serde_json_does(
            text in r#"[ \x0c]?\{(("a"|"\\n"|1)[: ]{1,2}(0|01|-|1e|1\.5|"s"|"s{30,33}é?"|"\t"|"\\""|"\\"|"é|nul|null|\[1,?\]|\{\})[, ]{0,2}){0,3}\}[ }1]?"#,
        ) {
            let expected = serde_json::from_str::<serde_json::Map<_, _>>(&text).ok();
            let rebuilt = Object::parse(&text).ok().map(|object| object.members().map(|(key, value)| (key.decoded().into(), serde_json::from_str(value).unwrap())).collect());
            proptest::prop_assert_eq!(rebuilt, expected);
        }
    }
}
