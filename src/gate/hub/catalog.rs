//! Which server offers which tool, prompt and resource.

use std::collections::HashMap;

use crate::policy::{Glob, Policy};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

pub const CHANGE_NOTIFICATIONS: [(List, &str); 3] = [
    (List::Tools, "notifications/tools/list_changed"),
    (List::Prompts, "notifications/prompts/list_changed"),
    (List::Resources, "notifications/resources/list_changed"),
];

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

    pub fn collision(self, policy: &Policy, name: &str, first: usize, second: usize) -> String {
        let (first, second) = (&policy.servers[first].key, &policy.servers[second].key);
        let hint =
            if self.is_prefixed() { "; give one of them a prefix in the policy" } else { "" };
        format!("the servers {first} and {second} both offer the {} {name:?}{hint}", self.noun())
    }
}

/// One list as last merged.
#[derive(Default)]
pub struct Offers {
    /// By the name that the client sees.
    pub owners: HashMap<String, Vec<usize>>,
    /// The servers that have this kind of list, even an empty one.
    pub servers: Vec<usize>,
}

#[derive(Default)]
pub struct Catalog {
    lists: HashMap<List, Offers>,
}

impl Catalog {
    pub fn replace(&mut self, list: List, offers: Offers) {
        self.lists.insert(list, offers);
    }

    pub fn on_notification(&mut self, method: &str) {
        for (list, _) in CHANGE_NOTIFICATIONS.iter().filter(|(_, name)| *name == method) {
            self.lists.remove(list);
            if *list == List::Resources {
                self.lists.remove(&List::Templates);
            }
        }
    }

    pub fn offers(&self, list: List, server: usize) -> bool {
        self.lists.get(&list).is_some_and(|offers| offers.servers.contains(&server))
    }

    /// The servers that `name` may belong to. Only a `fresh` catalog is guessed from.
    pub fn owners(&self, policy: &Policy, list: List, name: &str, fresh: bool) -> Vec<usize> {
        let could_own = |server: &usize| {
            !list.is_prefixed() || name.starts_with(&policy.servers[*server].prefix)
        };
        let candidates: Vec<_> = (0..policy.servers.len()).filter(could_own).collect();
        if candidates.len() <= 1 {
            return candidates;
        }
        let listed = self.matching(list, |offers| {
            offers.owners.get(name).into_iter().flatten().copied().collect()
        });
        if !listed.is_empty() || list != List::Resources {
            return listed;
        }
        let by_template = self.where_key(List::Templates, |template| {
            template == name || as_glob(template).matches(name)
        });
        if !by_template.is_empty() || !fresh {
            return by_template;
        }
        // A tool may link to a resource that no list has.
        let same_scheme = |uri: &str| uri.split(':').next() == name.split(':').next();
        let mut by_scheme = [List::Resources, List::Templates]
            .map(|list| self.where_key(list, same_scheme))
            .concat();
        by_scheme.sort_unstable();
        by_scheme.dedup();
        let with_resources = self.matching(List::Resources, |offers| offers.servers.clone());
        [by_scheme, with_resources]
            .into_iter()
            .find(|servers| servers.len() == 1)
            .unwrap_or_default()
    }

    fn where_key(&self, list: List, test: impl Fn(&str) -> bool) -> Vec<usize> {
        self.matching(list, |offers| {
            offers
                .owners
                .iter()
                .filter(|(key, _)| test(key))
                .flat_map(|(_, owners)| owners)
                .copied()
                .collect()
        })
    }

    fn matching(&self, list: List, select: impl Fn(&Offers) -> Vec<usize>) -> Vec<usize> {
        let mut servers = self.lists.get(&list).map(select).unwrap_or_default();
        servers.sort_unstable();
        servers.dedup();
        servers
    }
}

/// Each `{expression}` of a URI template may stand for any text.
fn as_glob(template: &str) -> Glob {
    Glob::new(&template.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("*"))
}
