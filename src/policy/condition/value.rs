//! What an expression comes to. A list or a map of the arguments stays text, with an index.

use std::borrow::Cow;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::failure::Failure;
use crate::wire::json::{Cursor, Object};

#[derive(Clone)]
pub struct Value<'a> {
    pub data: Data<'a>,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Condition,
    /// With the condition's own name for it, or for what it is in.
    Argument(&'a str),
    /// A key of the arguments, which a server may read in another letter case.
    Key,
}

#[derive(Clone)]
pub enum Data<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Text<'a>),
    Bytes(Rc<[u8]>),
    Type(&'static str),
    List(Rc<Vec<Value<'a>>>),
    Map(Rc<Vec<[Value<'a>; 2]>>),
    JsonList(Rc<Items<'a>>),
    JsonMap(Rc<Object<'a>>),
}

#[derive(Clone)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Made(Rc<String>),
}

/// A JSON list, and where each item starts.
pub struct Items<'a> {
    text: &'a str,
    starts: Vec<u32>,
}

impl<'a> Items<'a> {
    /// `text` is canonical.
    pub fn of(text: &'a str) -> Self {
        let (mut cursor, mut starts) = (Cursor::new(text), Vec::new());
        cursor.take(b'[');
        while let Some(item) = cursor.has_next().then(|| cursor.value()).flatten() {
            starts.push((item.as_ptr().addr() - text.as_ptr().addr()) as u32);
        }
        Self { text, starts }
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn get(&self, index: usize) -> Option<&'a str> {
        let start = *self.starts.get(index)? as usize;
        let next = self.starts.get(index + 1).map_or(self.text.len(), |next| *next as usize);
        Some(&self.text[start..next - 1])
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Made(text) => text,
        }
    }
}

impl<'a> Data<'a> {
    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text(match text.into() {
            Cow::Borrowed(text) => Text::Borrowed(text),
            Cow::Owned(text) => Text::Made(text.into()),
        })
    }

    /// Values of one kind can be compared.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Uint(_) | Self::Double(_) => "a number",
            Self::Text(_) => "a string",
            Self::Bytes(_) => "bytes",
            Self::Type(_) => "a type",
            Self::List(_) | Self::JsonList(_) => "a list",
            Self::Map(_) | Self::JsonMap(_) => "a map",
        }
    }

    /// As CEL names it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) => "string",
            Self::Bytes(_) => "bytes",
            Self::Type(_) => "type",
            Self::List(_) | Self::JsonList(_) => "list",
            Self::Map(_) | Self::JsonMap(_) => "map",
        }
    }

    /// Of a list or a map.
    pub fn len(&self) -> Option<usize> {
        match self {
            Self::List(items) => Some(items.len()),
            Self::Map(entries) => Some(entries.len()),
            Self::JsonList(items) => Some(items.len()),
            Self::JsonMap(object) => Some(object.members().len()),
            _ => None,
        }
    }

    pub fn whole(&self) -> Option<i128> {
        match *self {
            Self::Int(whole) => Some(whole.into()),
            Self::Uint(whole) => Some(whole.into()),
            Self::Double(real) if real.fract() == 0.0 && real.abs() < 1e38 => Some(real as i128),
            _ => None,
        }
    }

    pub fn real(&self) -> Option<f64> {
        match *self {
            Self::Int(whole) => Some(whole as f64),
            Self::Uint(whole) => Some(whole as f64),
            Self::Double(real) => Some(real),
            _ => None,
        }
    }
}

impl<'a> From<Data<'a>> for Value<'a> {
    fn from(data: Data<'a>) -> Self {
        Self { data, source: Source::Condition }
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Data::Bool(truth).into()
    }
}

impl Value<'_> {
    pub fn is_argument(&self) -> bool {
        !matches!(self.source, Source::Condition)
    }

    pub fn is_key(&self) -> bool {
        matches!(self.source, Source::Key)
    }

    pub fn subject(&self) -> Arc<str> {
        match self.source {
            Source::Condition => "a value".into(),
            Source::Argument(name) => format!("the argument `{name}`").into(),
            Source::Key => "an argument key".into(),
        }
    }

    pub fn is_not(&self, wanted: &'static str) -> Failure {
        Failure::WrongType { subject: self.subject(), found: self.data.kind(), wanted }
    }

    pub fn as_bool(&self) -> Result<bool, Failure> {
        if let Data::Bool(truth) = self.data {
            Ok(truth)
        } else {
            Err(self.is_not("true or false"))
        }
    }

    pub fn as_text(&self) -> Result<&str, Failure> {
        if let Data::Text(text) = &self.data { Ok(text) } else { Err(self.is_not("a string")) }
    }
}
