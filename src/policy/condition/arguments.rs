//! Reading the arguments. Every key that a condition asks for is looked up here.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::budget::{Budget, MAX_STEPS};
use super::failure::Failure;
use super::value::{Data, Items, Source, Value};
use crate::policy::facts::Facts;
use crate::wire::json::{self, Canonical, Object};

/// A longer value is read once for all of a call's conditions, as a part of reading the call.
const READ_ONCE_BYTES: usize = 1024;

/// One call before the rules.
pub struct Trial<'a> {
    pub facts: &'a Facts<'a>,
    /// By address.
    read: RefCell<HashMap<usize, Data<'a>>>,
    /// Whether a string that spells other JSON is taken as that, wherever either would do.
    converts: Cell<bool>,
    met_convertible: Cell<bool>,
    pub(super) inside: Inside,
}

/// How `inside` is answered.
#[derive(Clone, Copy)]
pub enum Inside {
    OnDisk,
    AsUnder,
    Never,
}

impl<'a> Trial<'a> {
    pub fn new(facts: &'a Facts<'a>) -> Self {
        let (read, converts, met_convertible) = Default::default();
        Self { facts, read, converts, met_convertible, inside: Inside::OnDisk }
    }

    /// Of a call that was made at another time, or on another machine.
    pub fn without_disk(facts: &'a Facts<'a>, inside: Inside) -> Self {
        Self { inside, ..Self::new(facts) }
    }

    /// Whether a server that converts strings could have another verdict.
    pub fn met_convertible(&self) -> bool {
        self.met_convertible.get()
    }

    pub fn converts(&self) -> bool {
        self.converts.get()
    }

    pub fn set_converts(&self, converts: bool) {
        self.converts.set(converts);
    }
}

/// The JSON that a string spells, such as `"[1]"` or `"9"`.
pub struct Converted {
    pub type_name: &'static str,
    pub len: Option<usize>,
    /// If it is a number or null.
    pub scalar: Option<Data<'static>>,
}

/// One evaluation's way to the arguments.
pub struct Reader<'t, 'a> {
    pub trial: &'t Trial<'a>,
    pub budget: Budget,
}

impl<'a> Reader<'_, 'a> {
    pub fn root(&self) -> Result<Value<'a>, Failure> {
        let arguments = self
            .trial
            .facts
            .arguments()
            .map_err(|error| Failure::Unreadable(error.to_string().into()))?;
        self.value(arguments.as_str(), Source::Argument("args"))
    }

    /// The item of a list, or the key of a map, at `index`.
    pub fn nth(&self, of: &Value<'a>, index: usize) -> Result<Option<Value<'a>>, Failure> {
        self.budget.spend(1)?;
        Ok(match &of.data {
            Data::List(items) => items.get(index).cloned(),
            Data::Map(entries) => entries.get(index).map(|[key, _]| key.clone()),
            Data::JsonList(items) => {
                items.get(index).map(|item| self.value(item, of.source)).transpose()?
            }
            Data::JsonMap(object) => {
                object.member(index).map(|(key, _)| self.value(key.0, Source::Key)).transpose()?
            }
            _ => return Err(of.is_not("a list or a map")),
        })
    }

    /// The member's text. A server that ignores case could read another member as this one.
    pub fn member(&self, object: &Object<'a>, key: &Value) -> Result<Option<&'a str>, Failure> {
        let (name, mut found) = (key.as_text()?, None);
        for (written, value) in object.members() {
            self.budget.spend(1 + written.0.len() / 16)?;
            let other = written.decoded();
            if other == name {
                found = Some(value);
            } else if self.is_recased(&other, name)? {
                return Err(recased(key));
            }
        }
        Ok(found)
    }

    pub fn is_recased(&self, one: &str, other: &str) -> Result<bool, Failure> {
        if one.is_ascii() && other.is_ascii() {
            self.budget.spend(other.len() / 256)?;
            return Ok(one.eq_ignore_ascii_case(other));
        }
        self.budget.spend(one.len() + other.len())?;
        Ok(json::fold_case(one) == json::fold_case(other))
    }

    /// `text` is a part of the canonical arguments.
    pub fn value(&self, text: &'a str, source: Source<'a>) -> Result<Value<'a>, Failure> {
        let data = if text.len() > READ_ONCE_BYTES {
            self.trial
                .read
                .borrow_mut()
                .entry(text.as_ptr().addr())
                .or_insert_with(|| read(text))
                .clone()
        } else {
            self.budget.spend(if text.starts_with(['[', '{']) {
                3 + text.len() / 3
            } else {
                1 + text.len() / 16
            })?;
            read(text)
        };
        Ok(Value { data, source })
    }

    /// The types that a value has, with spaces between them. In the second reading, an argument
    /// has each that a lenient server would convert it to.
    pub fn types(&self, value: &Value<'a>) -> Result<&'static str, Failure> {
        const TRUTHS: [&str; 10] = ["true", "false", "yes", "no", "on", "off", "t", "f", "y", "n"];
        let strictly = self.converted(value)?.map(|converted| converted.type_name);
        let leniently = match &value.data {
            _ if !matches!(value.source, Source::Argument(_)) => None,
            Data::Int(0 | 1) => Some("int bool"),
            Data::Text(text) => {
                let text = self.trimmed(text)?;
                self.budget.spend((text.len() / 16).min(MAX_STEPS / 4))?;
                let is_number = || {
                    text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
                        && text.replace('_', "").parse::<f64>().is_ok()
                };
                match text {
                    "0" | "1" => Some("int bool"),
                    _ if strictly.is_some() => strictly,
                    _ if text.starts_with('[') => Some("string list"),
                    _ if text.starts_with('{') => Some("string map"),
                    _ if TRUTHS.iter().any(|word| text.eq_ignore_ascii_case(word)) => {
                        Some("string bool")
                    }
                    _ => is_number().then_some("string int double"),
                }
            }
            _ => None,
        };
        self.trial.met_convertible.set(self.trial.met_convertible() || leniently.is_some());
        Ok(leniently.filter(|_| self.trial.converts()).unwrap_or(value.data.type_name()))
    }

    fn trimmed<'t>(&self, text: &'t str) -> Result<&'t str, Failure> {
        let trimmed = text.trim();
        self.budget.spend((text.len() - trimmed.len()) / 8)?;
        Ok(trimmed)
    }

    /// What a server may make of a string of the arguments, if this evaluation is to go by that.
    pub fn converted(&self, value: &Value<'a>) -> Result<Option<Converted>, Failure> {
        let (Data::Text(text), Source::Argument(_)) = (&value.data, value.source) else {
            return Ok(None);
        };
        let text = self.trimmed(text)?;

        if !text.starts_with(|first: char| "[{-tfn".contains(first) || first.is_ascii_digit()) {
            return Ok(None);
        }
        // It costs no more than reading the call did, but a loop must not do it for ever.
        self.budget.spend((4 + text.len() / 3).min(MAX_STEPS / 4))?;
        let Ok(canonical) = Canonical::of(text) else { return Ok(None) };
        self.trial.met_convertible.set(true);
        let data = read(canonical.as_str());
        let scalar = match data {
            Data::Null => Some(Data::Null),
            Data::Int(whole) => Some(Data::Int(whole)),
            Data::Double(real) => Some(Data::Double(real)),
            _ => None,
        };
        Ok(self.trial.converts().then(|| Converted {
            type_name: data.type_name(),
            len: data.len(),
            scalar,
        }))
    }
}

pub fn recased(key: &Value) -> Failure {
    Failure::RecasedKey(match key.as_text() {
        Ok(name) if !key.is_argument() => format!("{:?}", crate::text::shorten(name, 50)).into(),
        _ => "another".into(),
    })
}

fn read(text: &str) -> Data<'_> {
    match text.as_bytes().first() {
        Some(b'[') => Data::JsonList(Items::of(text).into()),
        Some(b'{') => Data::JsonMap(Object::parse(text).unwrap_or_default().into()),
        Some(b'"') => Data::text(json::string(text).unwrap_or_default()),
        Some(b't' | b'f') => Data::Bool(text == "true"),
        _ => text
            .parse()
            .map(Data::Int)
            .or_else(|_| text.parse().map(Data::Double))
            .unwrap_or(Data::Null),
    }
}
