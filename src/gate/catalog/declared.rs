//! What a server's handshake says that it can be asked.

use crate::wire::json;

const TASKS_EXTENSION: &[&str] = &["extensions", "io.modelcontextprotocol/tasks"];
/// Each method, and the capabilities of which it needs one.
const NEEDS: [(&str, &[&[&str]]); 7] = [
    ("tools/list", &[&["tools"]]),
    ("prompts/list", &[&["prompts"]]),
    ("resources/list", &[&["resources"]]),
    ("resources/templates/list", &[&["resources"]]),
    ("logging/setLevel", &[&["logging"]]),
    ("tasks/list", &[&["tasks", "list"]]),
    ("tasks/get", &[&["tasks"], TASKS_EXTENSION]),
];

/// Until a server has said otherwise, it may have anything.
#[derive(Default)]
pub struct Declared {
    lacking: Vec<&'static str>,
}

impl Declared {
    /// From the result of `initialize` or `server/discover`.
    pub fn of(handshake: &str) -> Self {
        let Some(capabilities) = json::get_in(handshake, &["capabilities"]) else {
            return Self::default();
        };
        let has = |path: &&[&str]| {
            json::get_in(capabilities, path).is_some_and(|it| !matches!(it, "null" | "false"))
        };
        let lacking = NEEDS.into_iter().filter(|(_, needs)| !needs.iter().any(has));
        Self { lacking: lacking.map(|(method, _)| method).collect() }
    }

    pub fn has(&self, method: &str) -> bool {
        !self.lacking.contains(&method)
    }
}
