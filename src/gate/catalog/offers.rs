//! Which server offers which tool, prompt and resource.

use std::collections::HashMap;
use std::ops::Range;

use super::list::{CHANGE_NOTIFICATIONS, List};
use crate::model::ServerId;
use crate::policy::{Glob, Policy};

/// One list as last merged. The names share one string, since there may be millions.
#[derive(Default)]
pub struct Index {
    names: String,
    /// Each name as the client sees it, and its server.
    owners: Vec<(Range<usize>, ServerId)>,
    /// The servers that have this kind of list, even an empty one.
    pub servers: Vec<ServerId>,
}

impl Index {
    pub fn add(&mut self, name: &str, server: ServerId) {
        self.owners.push((self.names.len()..self.names.len() + name.len(), server));
        self.names.push_str(name);
    }

    /// A name that two servers offer.
    pub fn collision(&self) -> Option<(&str, ServerId, ServerId)> {
        let mut pairs = self.entries().zip(self.entries().skip(1));
        let ((name, first), (_, second)) = pairs.find(|(a, b)| a.0 == b.0 && a.1 != b.1)?;
        Some((name, first, second))
    }

    fn entries(&self) -> impl Iterator<Item = (&str, ServerId)> {
        self.owners.iter().map(|(place, server)| (&self.names[place.clone()], *server))
    }

    fn owners_of(&self, name: &str) -> Vec<ServerId> {
        let first = self.owners.partition_point(|(place, _)| self.names[place.clone()] < *name);
        let same =
            self.owners[first..].iter().take_while(|(place, _)| self.names[place.clone()] == *name);
        same.map(|(_, server)| *server).collect()
    }
}

#[derive(Default)]
pub struct Offers {
    lists: HashMap<List, Index>,
}

impl Offers {
    pub fn replace(&mut self, list: List, mut index: Index) -> &Index {
        let Index { names, owners, .. } = &mut index;
        owners.sort_unstable_by_key(|(place, server)| (&names[place.clone()], *server));
        self.lists.entry(list).insert_entry(index).into_mut()
    }

    pub fn clear(&mut self) {
        self.lists.clear();
    }

    pub fn on_notification(&mut self, method: &str) {
        for (list, _) in CHANGE_NOTIFICATIONS.iter().filter(|(_, name)| *name == method) {
            self.lists.remove(list);
            if *list == List::Resources {
                self.lists.remove(&List::Templates);
            }
        }
    }

    pub fn is_known(&self, list: List) -> bool {
        self.lists.contains_key(&list)
    }

    pub fn has(&self, list: List, server: ServerId) -> bool {
        self.lists.get(&list).is_some_and(|index| index.servers.contains(&server))
    }

    /// The servers that `name` may belong to. Only lists that are `fresh` are guessed from.
    pub fn owners(&self, policy: &Policy, list: List, name: &str, fresh: bool) -> Vec<ServerId> {
        let could_own = |server: &ServerId| {
            !list.is_prefixed() || name.starts_with(&policy.server(*server).prefix)
        };
        let candidates: Vec<_> = policy.server_ids().filter(could_own).collect();
        if candidates.len() <= 1 {
            return candidates;
        }
        let listed = self.matching(&[list], |index| index.owners_of(name));
        if !listed.is_empty() || list != List::Resources {
            return listed;
        }
        let by_template = self.where_name(&[List::Templates], |template| {
            template == name || as_glob(template).matches(name)
        });
        if !by_template.is_empty() || !fresh {
            return by_template;
        }
        // A tool may link to a resource that no list has.
        let same_scheme = |uri: &str| uri.split(':').next() == name.split(':').next();
        let by_scheme = self.where_name(&[List::Resources, List::Templates], same_scheme);
        let with_resources = self.matching(&[List::Resources], |index| index.servers.clone());
        [by_scheme, with_resources]
            .into_iter()
            .find(|servers| servers.len() == 1)
            .unwrap_or_default()
    }

    fn where_name(&self, lists: &[List], test: impl Fn(&str) -> bool) -> Vec<ServerId> {
        self.matching(lists, |index| {
            index.entries().filter(|(name, _)| test(name)).map(|(_, server)| server).collect()
        })
    }

    fn matching(&self, lists: &[List], select: impl Fn(&Index) -> Vec<ServerId>) -> Vec<ServerId> {
        let mut servers: Vec<_> =
            lists.iter().filter_map(|list| self.lists.get(list)).flat_map(select).collect();
        servers.sort_unstable();
        servers.dedup();
        servers
    }
}

/// Each `{expression}` of a URI template may stand for any text.
fn as_glob(template: &str) -> Glob {
    Glob::new(&template.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("*"))
}
