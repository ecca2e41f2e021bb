//! The kinds of list that a server has.

use crate::model::ServerId;
use crate::policy::Policy;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

/// A peer's name for something, in a message.
pub fn quoted(name: &str) -> String {
    format!("{:?}", text::shorten(name, 500))
}

impl List {
    /// Those that have a notification of their own.
    pub const ANNOUNCED: [Self; 3] = [Self::Tools, Self::Prompts, Self::Resources];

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

    /// The list under which a change of this one is announced, and the notification's method.
    pub fn change_notification(self) -> Option<(Self, &'static str)> {
        match self {
            Self::Tools => Some((self, "notifications/tools/list_changed")),
            Self::Prompts => Some((self, "notifications/prompts/list_changed")),
            Self::Resources | Self::Templates => {
                Some((Self::Resources, "notifications/resources/list_changed"))
            }
            Self::Tasks => None,
        }
    }

    pub fn changed_by(method: &str) -> Option<Self> {
        Self::ANNOUNCED.into_iter().find(|list| list.change_notification() == Some((*list, method)))
    }

    fn is_prefixed(self) -> bool {
        matches!(self, Self::Tools | Self::Prompts)
    }

    pub fn prefix(self, policy: &Policy, server: ServerId) -> &str {
        if self.is_prefixed() { &policy.server(server).prefix } else { "" }
    }

    /// The servers whose prefix lets them have `name`.
    pub fn candidates(self, policy: &Policy, name: &str) -> impl Iterator<Item = ServerId> {
        policy.server_ids().filter(move |server| name.starts_with(self.prefix(policy, *server)))
    }

    /// Whether the policy leaves any use for `name`, which has the server's prefix.
    pub fn can_reach(self, policy: &Policy, server: ServerId, name: &str) -> bool {
        let server = policy.server(server);
        self != Self::Tools
            || name.strip_prefix(&server.prefix).is_some_and(|it| policy.can_reach(&server.key, it))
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
