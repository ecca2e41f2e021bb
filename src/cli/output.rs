//! Standard output, for people and for programs.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use serde::Serialize;

use crate::os::env;
use crate::text;

/// For text that is already safe to show. A reader that has left, as `head` does, is no error.
pub fn say(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// One line that may hold anyone's text.
pub fn say_line(line: impl AsRef<str>) {
    say(text::line(line.as_ref()));
}

/// Whether standard output takes escape sequences, and its user wants them.
pub fn has_colour() -> bool {
    let is_capable = env::variable("TERM").is_some_and(|name| name != "dumb");
    std::io::stdout().is_terminal() && is_capable && env::variable("NO_COLOR").is_none()
}

pub fn say_json(value: &impl Serialize) -> super::Outcome {
    say(text::visible_json(&serde_json::to_string_pretty(value)?));
    Ok(())
}
