//! The kinds of list that a server has.

use crate::model::ServerId;
use crate::policy::Policy;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

pub const TOOLS_CHANGED: (List, &str) = (List::Tools, "notifications/tools/list_changed");
pub const CHANGE_NOTIFICATIONS: [(List, &str); 3] = [
    TOOLS_CHANGED,
    (List::Prompts, "notifications/prompts/list_changed"),
    (List::Resources, "notifications/resources/list_changed"),
];

/// A peer's name for something, in a message.
pub fn quoted(name: &str) -> String {
    format!("{:?}", text::shorten(name, 500))
}

impl List {
    /// The method, the result's key, the key that identifies an item, and what an item is called.
    fn names(self) -> [&'static str; 4] {
        match self {
            Self::Tools => ["tools/list", "tools", "name", "tool"],
            Self::Prompts => ["prompts/list", "prompts", "name", "prompt"],
            Self::Resources => ["resources/list", "resources", "uri", "resource"],
            Self::Templates => {
                ["resources/templates/list", "resourceTemplates", "uriTemplate", "template"]
            }
            Self::Tasks => ["tasks/list", "tasks", "taskId", "task"],
        }
    }

    pub fn from_method(method: &str) -> Option<Self> {
        let all = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Tasks];
        all.into_iter().find(|list| list.method() == method)
    }

    pub fn method(self) -> &'static str {
        self.names()[0]
    }

    pub fn result_key(self) -> &'static str {
        self.names()[1]
    }

    pub fn item_key(self) -> &'static str {
        self.names()[2]
    }

    pub fn noun(self) -> &'static str {
        self.names()[3]
    }

    pub fn is_prefixed(self) -> bool {
        matches!(self, Self::Tools | Self::Prompts)
    }

    pub fn collision(
        self,
        policy: &Policy,
        name: &str,
        first: ServerId,
        second: ServerId,
    ) -> String {
        let (first, second) = (&policy.server(first).key, &policy.server(second).key);
        let hint =
            if self.is_prefixed() { "; give one of them a prefix in the policy" } else { "" };
        format!(
            "the servers {first} and {second} both offer the {} {}{hint}",
            self.noun(),
            quoted(name)
        )
    }
}
