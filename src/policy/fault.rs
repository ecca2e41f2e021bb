//! Why a policy file does not load, and where in it.

use std::fmt;
use std::path::{Path, PathBuf};

use miette::{SourceCode, SourceSpan};

use crate::text;
use crate::wire::json::{self, Object};

const EXCERPT_CHARS: usize = 60;

/// What is wrong at one place in a policy document.
#[derive(Debug, thiserror::Error)]
#[error("{place}{}{why}", if .place.is_empty() { "" } else { ": " })]
pub struct Flaw {
    /// Such as `rules[2].tool`. Empty for the whole.
    place: String,
    why: String,
}

impl Flaw {
    pub(super) fn at(place: impl Into<String>, why: impl ToString) -> Self {
        Self { place: place.into(), why: why.to_string() }
    }

    pub(super) fn under(self, outer: impl fmt::Display) -> Self {
        Self { place: format!("{outer}.{}", self.place), ..self }
    }
}

/// It displays as one line.
#[derive(Debug, thiserror::Error)]
pub struct PolicyFault {
    file: PathBuf,
    /// The line and the column, from 1.
    position: Option<(usize, usize)>,
    message: String,
    line: String,
}

impl PolicyFault {
    pub fn in_file(file: &Path, why: impl ToString) -> Self {
        Self {
            file: file.to_owned(),
            position: None,
            message: why.to_string(),
            line: String::new(),
        }
    }

    pub(super) fn at(file: &Path, text: &str, offset: usize, why: impl ToString) -> Self {
        let fault = Self::in_file(file, why);
        let Ok(place) = text.read_span(&SourceSpan::from(offset), 0, 0) else { return fault };
        let rest = text.get(offset - place.column()..).unwrap_or_default();
        // miette counts a column in bytes, and people in characters.
        let column = rest.char_indices().take_while(|(at, _)| *at < place.column()).count();
        let line = rest.lines().next().unwrap_or_default().to_owned();
        Self { position: Some((place.line() + 1, column + 1)), line, ..fault }
    }

    pub(super) fn of_flaw(file: &Path, text: &str, flaw: Flaw) -> Self {
        let (mut value, mut rest) = (text.trim(), flaw.place.as_str());
        while let Some((child, tail)) = step(value, rest) {
            (value, rest) = (child, tail.strip_prefix('.').unwrap_or(tail));
        }
        let offset = value.as_ptr().addr() - text.as_ptr().addr();
        Self::at(file, text, offset, Flaw { why: with_hint(flaw.why), ..flaw })
    }

    /// The line, and under it a mark at the column. A line that may hold a secret is not shown.
    pub fn excerpt(&self) -> Option<[String; 2]> {
        let (number, column) = self
            .position
            .filter(|_| !text::has_secret(&self.line) && !self.line.contains("\"env"))?;
        let skipped = column.saturating_sub(EXCERPT_CHARS + 1);
        let part = |from, count| {
            text::visible(
                &self.line.chars().skip(from).take(count).collect::<String>().replace('\t', " "),
            )
            .into_owned()
        };
        let (before, after) =
            (part(skipped, column - 1 - skipped), part(column - 1, EXCERPT_CHARS));
        Some([
            format!("{number:>5} | {before}{after}"),
            format!("      | {}^", " ".repeat(before.chars().count())),
        ])
    }
}

/// The child of `value` that `place` starts with, and the rest of `place`.
fn step<'v, 'p>(value: &'v str, place: &'p str) -> Option<(&'v str, &'p str)> {
    if let Some((index, rest)) = place.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return Some((json::items(value)?.nth(index.parse().ok()?)?, rest));
    }
    let object = Object::parse(value).ok()?;
    let rests = object
        .members()
        .filter_map(|(key, child)| Some((child, place.strip_prefix(&*key.decoded())?)));
    let is_whole_key =
        |rest: &str| !place.is_empty() && (rest.is_empty() || rest.starts_with(['.', '[']));
    rests.filter(|(_, rest)| is_whole_key(rest)).min_by_key(|(_, rest)| rest.len())
}

/// serde lists every name that it knows. One that is close is the better hint.
fn with_hint(message: String) -> String {
    let Some((start, known)) =
        message.split_once(", expected ").filter(|(start, _)| start.contains("unknown "))
    else {
        return message;
    };
    let given = start.rsplit('`').nth(1).unwrap_or_default();
    match text::nearest(given, known.split('`').skip(1).step_by(2)) {
        Some(name) if strsim::damerau_levenshtein(&given.to_lowercase(), name) <= 2 => {
            format!("{start}; did you mean `{name}`?")
        }
        _ => message,
    }
}

impl fmt::Display for PolicyFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position =
            self.position.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        write!(f, "{}{position}: {}", self.file.display(), self.message)
    }
}
