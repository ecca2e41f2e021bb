//! Stepping through JSON text without building anything.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Splits JSON, and leaves each value to serde_json. Its own `RawValue` would do this, but refuses
/// ordinary JSON that happens to hold its private key.
#[derive(Clone)]
pub struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The first byte of what comes next.
    pub fn peek(&mut self) -> Option<u8> {
        self.0 = self.0.trim_start_matches([' ', '\t', '\n', '\r']);
        self.0.bytes().next()
    }

    pub fn take(&mut self, mark: u8) -> Option<()> {
        (self.peek() == Some(mark)).then(|| self.0 = &self.0[1..])
    }

    /// The next value as written, with its grammar checked at any depth and without recursion.
    pub fn value(&mut self) -> Option<&'a str> {
        self.peek();
        let length = self.short_plain_string().or_else(|| {
            let mut values = serde_json::Deserializer::from_str(self.0).into_iter::<IgnoredAny>();
            values.next()?.ok().map(|_| values.byte_offset())
        })?;
        let value;
        (value, self.0) = self.0.split_at(length);
        Some(value)
    }

    /// A member's key as written, and its colon.
    pub fn key(&mut self) -> Option<&'a str> {
        let key = self.value().filter(|key| key.starts_with('"'))?;
        self.take(b':').map(|()| key)
    }

    /// Inside a list or an object of valid JSON: moves to its next part, or else past its end.
    pub fn has_next(&mut self) -> bool {
        self.take(b',');
        self.take(b']').or_else(|| self.take(b'}')).is_none() && !self.0.is_empty()
    }

    /// Its length. Most of an envelope is such strings, which are not worth setting up a parser for.
    fn short_plain_string(&self) -> Option<usize> {
        let inside = self.0.strip_prefix('"')?.as_bytes();
        let end = inside.iter().take(32).position(|byte| matches!(byte, b'"' | b'\\' | ..0x20))?;
        (inside[end] == b'"').then_some(end + 2)
    }
}

/// The items of a JSON array, each as written.
pub fn items(text: &str) -> Option<impl Iterator<Item = &str> + Clone> {
    let mut cursor = Cursor::new(text);
    cursor.take(b'[')?;
    serde_json::from_str::<IgnoredAny>(text).ok()?;
    Some(std::iter::from_fn(move || cursor.has_next().then(|| cursor.value())?))
}

/// Decodes valid JSON text, if it is a string.
pub fn string(value: &str) -> Option<Cow<'_, str>> {
    match value.strip_prefix('"')?.strip_suffix('"')? {
        plain if !plain.contains('\\') => Some(plain.into()),
        _ => serde_json::from_str::<String>(value).ok().map(Cow::Owned),
    }
}
