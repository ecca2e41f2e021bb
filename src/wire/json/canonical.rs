//! The RFC 8785 form. A tree of small values is up to a hundred times its text, so a peer's JSON
//! goes from text to text.

use std::cmp::Ordering;
use std::fmt::{self, Write};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::cursor::string;
use super::quote;
use super::strict::{MAX_SAFE_INTEGER, deeper, duplicate, read_all};

/// The form of a value of our own. An integer outside ±(2^53−1) is silently rounded.
pub fn canonical(value: &Value) -> String {
    serde_jcs::to_string(value).expect("a JSON value holds only finite numbers and string keys")
}

/// JSON that has been read strictly, and written again in its one form.
#[derive(Debug)]
pub struct Canonical {
    text: String,
    has_unsafe_integer: bool,
}

impl Canonical {
    pub fn of(text: &str) -> serde_json::Result<Self> {
        let form = Self { text: String::with_capacity(text.len()), has_unsafe_integer: false };
        let mut writer = Writer { form, members: Vec::new(), depth: 0 };
        read_all(text, &mut writer).map(|()| writer.form)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// RFC 8785 would round such a number, so it is left as it is, and the text is not that form.
    /// Every double past the bound is integral, so `1e21` counts too.
    pub fn has_unsafe_integer(&self) -> bool {
        self.has_unsafe_integer
    }
}

struct Writer {
    form: Canonical,
    /// Those of every object that is open.
    members: Vec<Member>,
    depth: usize,
}

/// Places in the form.
#[derive(Clone, Copy)]
struct Member {
    start: usize,
    key_length: u32,
    length: u32,
}

impl Member {
    fn key(self, form: &str) -> std::borrow::Cow<'_, str> {
        string(&form[self.start..][..self.key_length as usize]).unwrap_or_default()
    }

    fn order(self, other: Self, form: &str) -> Ordering {
        self.key(form).encode_utf16().cmp(other.key(form).encode_utf16())
    }
}

impl Writer {
    fn write<E: de::Error>(&mut self, text: impl fmt::Display) -> Result<(), E> {
        write!(self.form.text, "{text}").map_err(E::custom)
    }

    fn length_from<E: de::Error>(&self, start: usize) -> Result<u32, E> {
        (self.form.text.len() - start).try_into().map_err(|_| E::custom("a value over 4 GiB"))
    }

    /// Ends a list or an object, each part of which was followed by a comma.
    fn close(&mut self, mark: char) {
        if self.form.text.ends_with(',') {
            self.form.text.pop();
        }
        self.form.text.push(mark);
        self.depth -= 1;
    }

    /// Puts the members from `first` on in order.
    fn sort<E: de::Error>(&mut self, first: usize) -> Result<(), E> {
        let (form, members) = (&mut self.form.text, &mut self.members[first..]);
        let start = members[0].start;
        members.sort_unstable_by(|a, b| a.order(*b, form));
        if let Some(pair) = members.windows(2).find(|pair| pair[0].order(pair[1], form).is_eq()) {
            return Err(duplicate(&pair[0].key(form)));
        }
        let unsorted = form.split_off(start);
        form.extend(members.iter().map(|m| &unsorted[m.start - start..][..m.length as usize]));
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Writer {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Writer {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write("null")
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.form.has_unsafe_integer |= value.unsigned_abs() > MAX_SAFE_INTEGER as u64;
        self.write(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.form.has_unsafe_integer |= value > MAX_SAFE_INTEGER as u64;
        self.write(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if value.abs() <= MAX_SAFE_INTEGER {
            return self.write(canonical(&value.into()));
        }
        self.form.has_unsafe_integer = true;
        self.write(Value::from(value))
    }

    /// serde_json escapes strings as RFC 8785 does.
    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        match value.bytes().any(|byte| matches!(byte, b'"' | b'\\' | ..0x20)) {
            true => self.form.text.push_str(&quote(value)),
            false => self.form.text.extend(["\"", value, "\""]),
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        self.depth = deeper(self.depth)?;
        self.form.text.push('[');
        while seq.next_element_seed(&mut *self)?.is_some() {
            self.form.text.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.depth = deeper(self.depth)?;
        self.form.text.push('{');
        let (first, mut is_sorted) = (self.members.len(), true);
        let mut start = self.form.text.len();
        while map.next_key_seed(&mut *self)?.is_some() {
            let member = Member { start, key_length: self.length_from(start)?, length: 0 };
            match self.members[first..].last().map(|last| last.order(member, &self.form.text)) {
                Some(Ordering::Equal) => return Err(duplicate(&member.key(&self.form.text))),
                order => is_sorted &= order != Some(Ordering::Greater),
            }
            self.form.text.push(':');
            map.next_value_seed(&mut *self)?;
            self.form.text.push(',');
            self.members.push(Member { length: self.length_from(start)?, ..member });
            start = self.form.text.len();
        }
        if !is_sorted {
            self.sort(first)?;
        }
        self.members.truncate(first);
        self.close('}');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{json_value, seeded};
    use crate::wire::json::parse;

    /// With the members of each object in reverse.
    fn backwards(value: &Value) -> String {
        let join = |parts: Vec<String>| parts.join(" ,\n");
        match value {
            Value::Array(items) => format!("[{}]", join(items.iter().map(backwards).collect())),
            Value::Object(members) => {
                let member =
                    |(key, value): (&String, _)| format!("{}: {}", quote(key), backwards(value));
                format!("{{ {} }}", join(members.iter().rev().map(member).collect()))
            }
            plain => plain.to_string(),
        }
    }

    #[test]
    fn serde_jsons_private_key_is_an_ordinary_key() {
        let text = r#"{"$serde_json::private::RawValue":"1"}"#;
        assert_eq!(canonical(&parse(text).unwrap()), text);
        assert_eq!(Canonical::of(text).unwrap().as_str(), text);
    }

    #[test]
    fn keys_sort_by_their_utf_16_units_and_may_not_repeat() {
        let form = Canonical::of(r#"{"\uffff":1,"\ud83e\udd80":2,"\n":3,"!":4}"#).unwrap();
        assert_eq!(form.as_str(), "{\"\\n\":3,\"!\":4,\"🦀\":2,\"\u{ffff}\":1}");
        for repeated in [r#"{"a":1,"\u0061":2}"#, r#"[{"a":1,"b":{"a":0},"a":2}]"#] {
            let error = Canonical::of(repeated).unwrap_err().to_string();
            assert!(error.starts_with(r#"duplicate key "a""#), "{error}");
        }
    }

    #[test]
    fn an_unsafe_integer_keeps_its_digits() {
        for number in ["9007199254740993", "-9007199254740992", "18446744073709551615"] {
            let form = Canonical::of(number).unwrap();
            assert_eq!((form.as_str(), form.has_unsafe_integer()), (number, true));
        }
        assert!(Canonical::of("[1e21]").unwrap().has_unsafe_integer());
        assert!(
            !Canonical::of("[-9007199254740991,9007199254740991.0]").unwrap().has_unsafe_integer()
        );
    }

    proptest! {
        #![proptest_config(seeded(2048))]

        #[test]
        fn the_canonical_form_ignores_layout_and_keeps_the_value(value in json_value()) {
            let value = parse(&value.to_string()).unwrap();
            let form = canonical(&value);
            prop_assert_eq!(&canonical(&parse(&format!("{value:#}")).unwrap()), &form);
            for text in [format!("{value:#}"), backwards(&value)] {
                prop_assert_eq!(&Canonical::of(&text).unwrap().text, &form);
            }
            prop_assert_eq!(parse(&form).unwrap(), value);
        }
    }
}
