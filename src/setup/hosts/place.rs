//! Where an entry and its parts stand in a file.

use serde_json::Value;

use super::document::Document;
use super::host::Host;

/// Each path starts at the top.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub list: Vec<String>,
    pub name: String,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Usual,
    /// opencode's: `command` is the whole list.
    OneList,
    /// Older Zed's: `command` has `path`, `args` and `env`.
    Nested,
}

impl Place {
    /// For an entry that we write.
    pub fn new(host: Host, list: Vec<String>, name: &str) -> Self {
        let layout = if host == Host::Opencode { Layout::OneList } else { Layout::Usual };
        Self { list, name: name.to_owned(), layout }
    }

    pub(super) fn of(list: &[&str], name: &str, entry: &Value) -> Self {
        let layout = match entry["command"] {
            Value::Array(_) => Layout::OneList,
            Value::Object(_) => Layout::Nested,
            _ => Layout::Usual,
        };
        Self {
            list: list.iter().map(|key| key.to_string()).collect(),
            name: name.to_owned(),
            layout,
        }
    }

    pub fn at<'a>(&'a self, keys: &[&'a str]) -> Vec<&'a str> {
        let own = self.list.iter().chain([&self.name]).map(String::as_str);
        own.chain(keys.iter().copied()).collect()
    }

    /// `None` where the program is the first of the list.
    pub(super) fn program_keys(&self) -> Option<&'static [&'static str]> {
        match self.layout {
            Layout::Usual => Some(&["command"]),
            Layout::OneList => None,
            Layout::Nested => Some(&["command", "path"]),
        }
    }

    pub(super) fn list_keys(&self) -> &'static [&'static str] {
        match self.layout {
            Layout::Usual => &["args"],
            Layout::OneList => &["command"],
            Layout::Nested => &["command", "args"],
        }
    }

    pub fn env_keys(&self) -> &'static [&'static str] {
        match self.layout {
            Layout::Usual => &["env"],
            Layout::OneList => &["environment"],
            Layout::Nested => &["command", "env"],
        }
    }

    /// Puts `words` in place of the first `count` of the command line. The rest stay as written.
    pub fn replace_words(&self, document: &mut Document, count: usize, words: &[String]) {
        let list = self.at(self.list_keys());
        match (self.program_keys(), words) {
            (Some(program), [first, rest @ ..]) => {
                document.set(&self.at(program), &first.as_str().into());
                document.replace_start(&list, count.saturating_sub(1), rest);
            }
            _ => document.replace_start(&list, count, words),
        }
    }
}
