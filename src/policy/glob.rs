//! Patterns for the names of servers and tools.

use wildmatch::WildMatch;

/// A whole name, in which only `*` and `?` are special.
pub struct Glob {
    text: String,
    pattern: WildMatch,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), pattern: WildMatch::new(text) }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.matches(name)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// True only if every name that `other` matches is matched by this too.
    pub fn covers(&self, other: &Glob) -> bool {
        // Our `?` would match their `*` as a character, though it may stand for many.
        self.matches(&other.text) && !(self.text.contains('?') && other.text.contains('*'))
    }
}
