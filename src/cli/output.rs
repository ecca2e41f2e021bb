//! Standard output, for people and for programs.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;

use crate::text;

/// For text that is already safe to show. A reader that has left, as `head` does, is no error.
pub fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// One line that may hold anyone's text.
pub fn say_line(line: impl AsRef<str>) {
    say(text::visible(line.as_ref()));
}

pub fn say_json(value: &impl Serialize) -> super::Outcome {
    say(text::visible_json(&serde_json::to_string_pretty(value)?));
    Ok(())
}
