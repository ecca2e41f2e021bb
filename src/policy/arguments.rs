//! A call's arguments as a condition sees them. Values cost many times their text, so of large
//! arguments only what the condition uses is built.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use cel::common::traits::Sizer;
use cel::common::types::{
    self, CelBool, CelDouble, CelInt, CelList, CelMap, CelNull, CelString, Type,
};
use cel::common::value::Val;

use crate::text;
use crate::wire::json::{self, Canonical, Cursor};

/// As many as a loop may go through.
const MAX_BUILT_VALUES: u32 = 250_000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ArgumentsError {
    #[error("two argument keys differ only in letter case: {0:?}")]
    AlikeKeys(String),
    #[error("it reads more than {MAX_BUILT_VALUES} values of the arguments")]
    TooManyValues,
}

/// How much of a value is used.
#[derive(Default)]
pub enum Need {
    #[default]
    Presence,
    Size,
    Members(HashMap<String, Need>),
    All,
}

impl Need {
    pub fn at(key: &str, need: Self) -> Self {
        Self::Members(HashMap::from([(key.to_owned(), need)]))
    }

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (_, Self::Presence) | (Self::Size, Self::Size) => {}
            (this @ Self::Presence, other) => *this = other,
            (Self::Members(these), Self::Members(others)) => {
                others.into_iter().for_each(|(key, need)| these.entry(key).or_default().add(need));
            }
            (this, _) => *this = Self::All,
        }
    }
}

/// What holds for all of the arguments, whatever is used of them.
#[derive(Default)]
pub struct Census {
    pub values: u64,
    /// Keys at any depth are kept as keyed hashes, since there may be millions.
    hasher: RandomState,
    written: HashSet<u64>,
    /// Only where folding changed the key.
    folded: HashSet<u64>,
}

impl Census {
    pub fn of(arguments: &Canonical) -> Result<Self, ArgumentsError> {
        let mut census = Self::default();
        census.count(&mut Cursor::new(arguments.as_str())).map(|()| census)
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.written.contains(&self.hasher.hash_one(key))
    }

    pub fn has_key_that_folds_to(&self, folded: &str) -> bool {
        self.has_key(folded) || self.folded.contains(&self.hasher.hash_one(folded))
    }

    fn count(&mut self, cursor: &mut Cursor) -> Result<(), ArgumentsError> {
        self.values += 1;
        if cursor.take(b'[').is_some() {
            while cursor.has_next() {
                self.count(cursor)?;
            }
        } else if cursor.take(b'{').is_some() {
            let mut siblings = HashSet::new();
            while let Some(key) = next_key(cursor) {
                let [written, folded] =
                    [&*key, &json::fold_case(&key)].map(|key| self.hasher.hash_one(key));
                // An upstream that ignores case could read the value that the condition did not.
                if !siblings.insert(folded) {
                    return Err(ArgumentsError::AlikeKeys(text::shorten(&key, 50).into_owned()));
                }
                self.written.insert(written);
                self.folded.extend((folded != written).then_some(folded));
                self.count(cursor)?;
            }
        } else {
            cursor.value();
        }
        Ok(())
    }
}

fn next_key<'a>(cursor: &mut Cursor<'a>) -> Option<Cow<'a, str>> {
    json::string(cursor.has_next().then(|| cursor.key())??)
}

type Built = Result<Box<dyn Val>, ArgumentsError>;

/// The arguments, as far as `need` asks for them.
pub fn build(arguments: &Canonical, need: &Need) -> Built {
    Builder { cursor: Cursor::new(arguments.as_str()), room: MAX_BUILT_VALUES }.build(need)
}

struct Builder<'a> {
    cursor: Cursor<'a>,
    room: u32,
}

impl Builder<'_> {
    fn build(&mut self, need: &Need) -> Built {
        self.room = self.room.checked_sub(1).ok_or(ArgumentsError::TooManyValues)?;
        match (need, self.cursor.peek()) {
            (Need::Presence, _) => {
                self.cursor.value();
                Ok(Box::new(CelNull))
            }
            (Need::Size, Some(mark @ (b'[' | b'{'))) => Ok(self.length(mark)),
            (_, Some(b'[')) => self.list(),
            (_, Some(b'{')) => self.map(need),
            _ => Ok(scalar(self.cursor.value().unwrap_or("null"))),
        }
    }

    fn length(&mut self, mark: u8) -> Box<dyn Val> {
        self.cursor.take(mark);
        let mut length = 0;
        while self.cursor.has_next() {
            if mark == b'{' {
                self.cursor.key();
            }
            self.cursor.value();
            length += 1;
        }
        Box::new(Length(length))
    }

    fn list(&mut self) -> Built {
        self.cursor.take(b'[');
        let mut items = Vec::new();
        while self.cursor.has_next() {
            items.push(self.build(&Need::All)?);
        }
        Ok(Box::new(CelList::from(items)))
    }

    fn map(&mut self, need: &Need) -> Built {
        self.cursor.take(b'{');
        let mut members = HashMap::new();
        while let Some(key) = next_key(&mut self.cursor) {
            let need = match need {
                Need::Members(needed) => needed.get(&*key),
                _ => Some(&Need::All),
            };
            match need {
                Some(need) => _ = members.insert(key.into_owned().into(), self.build(need)?),
                None => _ = self.cursor.value(),
            }
        }
        Ok(Box::new(CelMap::from(members)))
    }
}

fn scalar(text: &str) -> Box<dyn Val> {
    match (text, json::string(text), text.parse::<i64>()) {
        ("null", ..) => Box::new(CelNull),
        ("true" | "false", ..) => Box::new(CelBool::from(text == "true")),
        (_, Some(string), _) => Box::new(CelString::from(string.into_owned())),
        (.., Ok(whole)) => Box::new(CelInt::from(whole)),
        _ => Box::new(CelDouble::from(text.parse().unwrap_or(f64::NAN))),
    }
}

/// Stands for a list or a map that is only ever given to `size`.
#[derive(Clone, Debug)]
struct Length(i64);

impl Val for Length {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &types::LIST_TYPE
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }
}

impl Sizer for Length {
    fn size(&self) -> CelInt {
        self.0.into()
    }
}
