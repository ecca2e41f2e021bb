//! Why a policy file does not load, and where in it.

use std::fmt;
use std::path::PathBuf;

use crate::json::{self, Object};
use crate::text;

const EXCERPT_CHARS: usize = 60;

/// It displays as one line.
pub struct PolicyFault {
    file: PathBuf,
    /// The line and the column, from 1.
    position: Option<(usize, usize)>,
    message: String,
    line: String,
}

impl PolicyFault {
    pub(super) fn in_file(file: PathBuf, message: String) -> Self {
        Self { file, position: None, message, line: String::new() }
    }

    pub(super) fn at(file: PathBuf, text: &str, offset: usize, message: String) -> Self {
        let before = text.get(..offset).unwrap_or(text);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let position = (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1);
        let line = text[line_start..].lines().next().unwrap_or_default().to_owned();
        Self { file, position: Some(position), message, line }
    }

    /// For a `message` that starts with a place in the document, such as `rules[2].tool: `.
    pub(super) fn at_place(file: PathBuf, text: &str, message: String) -> Self {
        let (mut value, mut rest) = (text.trim(), message.as_str());
        while let Some((child, tail)) = step(value, rest) {
            (value, rest) = (child, tail.strip_prefix('.').unwrap_or(tail));
        }
        Self::at(file, text, value.as_ptr().addr() - text.as_ptr().addr(), with_hint(message))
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
        return Some((json::items(value)?.get(index.parse::<usize>().ok()?)?, rest));
    }
    let object = Object::parse(value).ok()?;
    let fits =
        |key: &&str| place.strip_prefix(*key).is_some_and(|rest| rest.starts_with(['.', '[', ':']));
    let key = object.keys().filter(fits).max_by_key(|key| key.len())?;
    Some((json::get_in(value, &[key])?, &place[key.len()..]))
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
