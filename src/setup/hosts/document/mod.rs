//! A file's text, which edits change only where they must: comments, order and line ends stay.

mod jsonc;
mod toml;

use std::path::Path;

use serde_json::Value;

use self::jsonc::Jsonc;
pub use self::jsonc::verbatim;
use self::toml::Toml;
use super::host::Host;

#[derive(Clone, Copy)]
pub enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
}

impl Syntax {
    pub(super) fn of(file: &Path) -> Self {
        if file.extension().is_some_and(|it| it == "toml") { Self::Toml } else { Self::Json }
    }
}

/// It quotes nothing, since the line may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("line {line} column {column}: not valid {syntax}: {why}")]
pub struct SyntaxError {
    syntax: &'static str,
    line: usize,
    column: usize,
    why: String,
}

/// A path leads through objects. Setting a value makes those that are missing.
pub enum Document {
    Json(Jsonc),
    Toml(Toml),
}

/// The line and the column, from 1.
fn position(text: &str, offset: usize) -> (usize, usize) {
    let mut lines = text.get(..offset).unwrap_or(text).rsplit('\n');
    let column = lines.next().unwrap_or_default().chars().count();
    (lines.count() + 1, column + 1)
}

impl Document {
    pub fn empty(host: Host) -> Self {
        let (text, syntax) =
            if host == Host::Codex { ("", Syntax::Toml) } else { ("{}", Syntax::Json) };
        Self::parse(text, syntax).expect("both are valid")
    }

    pub fn parse(text: &str, syntax: Syntax) -> Result<Self, SyntaxError> {
        let (parsed, syntax) = match syntax {
            Syntax::Json => (Jsonc::parse(text).map(Self::Json), "JSON"),
            Syntax::Toml => (Toml::parse(text).map(Self::Toml), "TOML"),
        };
        parsed.map_err(|(offset, why)| {
            let (line, column) = position(text, offset);
            SyntaxError { syntax, line, column, why }
        })
    }

    pub fn value(&self) -> Value {
        match self {
            Self::Json(json) => json.value(),
            Self::Toml(toml) => toml.value(),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Json(json) => json.text(),
            Self::Toml(toml) => toml.text(),
        }
    }

    pub fn set(&mut self, path: &[&str], value: &Value) {
        let Some((key, parents)) = path.split_last() else { return };
        match self {
            Self::Json(json) => json.set(parents, key, value),
            Self::Toml(toml) => toml.set(parents, key, value),
        }
    }

    /// Sets what `source` has at `path`, with the comments in it.
    pub(super) fn copy(&mut self, path: &[&str], mut source: Self) {
        let Some((key, parents)) = path.split_last() else { return };
        self.set(path, &Value::Object(Default::default()));
        match (self, &mut source) {
            (Self::Json(json), Self::Json(source)) => json.copy(parents, key, source),
            (Self::Toml(toml), Self::Toml(source)) => toml.copy(path, source),
            _ => unreachable!("a file's copies have its syntax"),
        };
    }

    pub fn remove(&mut self, path: &[&str]) {
        let Some((key, parents)) = path.split_last() else { return };
        match self {
            Self::Json(json) => json.remove(parents, key),
            Self::Toml(toml) => toml.remove(parents, key),
        };
    }

    /// Puts `words` in place of the first `count` items of a list.
    pub(super) fn replace_start(&mut self, path: &[&str], count: usize, words: &[String]) {
        let found = match self {
            Self::Json(json) => json.replace_start(path, count, words),
            Self::Toml(toml) => toml.replace_start(path, count, words),
        };
        if found.is_none() && !words.is_empty() {
            self.set(path, &words.into());
        }
    }
}
