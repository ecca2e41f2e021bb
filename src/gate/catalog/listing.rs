//! Servers' lists: taking each as it comes, and making one of them.

use std::borrow::Cow;

use super::Catalog;
use super::list::{List, quoted};
use super::merge::with_strictest_caching;
use super::offers::Index;
use super::questions::{Purpose, Question};
use super::share::{Answers, Pages};
use crate::model::ServerId;
use crate::wire::json;

/// Each item that has a name, with that name.
fn items(list: List, pages: &Pages) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let arrays = pages.iter().filter_map(move |page| json::get_in(page, &[list.result_key()]));
    arrays.filter_map(json::items).flatten().filter_map(move |item| {
        Some((json::string(json::get_in(item, &[list.item_key()])?)?, item))
    })
}

impl Catalog {
    /// All of one server's pages, whoever asked for them.
    pub(super) fn take_listing(&mut self, list: List, question: &Question, pages: &Pages) {
        let (server, policy) = (question.server, self.policy.clone());
        let mut index = Index::default();
        for (name, item) in items(list, pages) {
            match list {
                List::Tasks => self.claim_task(server, &name),
                List::Tools => self.note_tool(server, &name, item),
                _ => {}
            }
            match self.invalid_schema(list, item) {
                None => index.add(list.prefix(&policy, server), &name),
                Some(key) if policy.can_reach(&policy.server(server).key, &name) => {
                    self.warn_once(|policy| {
                        let (tool, server) = (quoted(&name), &policy.server(server).key);
                        format!(
                            "the tool {tool} of server {server} is left out, because its {key} is not a schema of type \"object\""
                        )
                    })
                }
                Some(_) => {}
            }
        }
        self.offers.replace(list, server, index, !question.is_outdated);
        if list == List::Tools {
            self.check_listing(question, items(list, pages));
            let is_known = |id| !self.has_declared(id, list.method()) || self.offers.has(list, id);
            if policy.server_ids().all(is_known) {
                self.warn_of_idle_rules();
            }
        }
        if matches!(question.purpose, Purpose::Gather(_)) {
            self.missed.remove(&(server, list));
        } else if let Some(late) = self.missed.get_mut(&(server, list)) {
            let is_news = late.is_none();
            *late = (!question.is_outdated).then(|| pages.clone());
            if is_news {
                self.announce(list, true);
            }
        }
    }

    /// What was known of that list, or is on its way, may no longer hold.
    pub(super) fn on_list_changed(&mut self, server: ServerId, list: List) {
        for list in [list].into_iter().chain((list == List::Resources).then_some(List::Templates)) {
            self.offers.outdate(list, server);
            self.missed.entry((server, list)).and_modify(|late| *late = None);
            let asked = self.asked.values_mut();
            asked
                .filter(|question| question.server == server && question.method == list.method())
                .for_each(|question| question.is_outdated = true);
        }
        if list == List::Tools {
            self.findings[server.0].outdate();
        }
    }

    pub(super) fn merge_list(&mut self, list: List, answers: &Answers, is_partial: bool) -> String {
        let (policy, mut shown) = (self.policy.clone(), String::from("["));
        for (server, _) in answers {
            self.offers.release(list, *server, |name| list.can_reach(&policy, *server, name));
        }
        for (server, pages) in answers {
            for (name, item) in items(list, pages) {
                let item = match list {
                    List::Tools => self.as_shown(*server, &name, item),
                    _ => Some(item.into()),
                };
                let Some(item) = item.filter(|item| self.invalid_schema(list, item).is_none())
                else {
                    continue;
                };
                let exposed = [list.prefix(&policy, *server), &name].concat();
                if self.may_show(list, *server, &exposed) {
                    let item = json::set_in(&item, &[list.item_key()], &json::quote(&exposed));
                    shown.extend([if shown.len() == 1 { "" } else { "," }, &item]);
                }
            }
        }
        // The rest of the first page is edited before the items join it.
        let rest = json::set_in(&answers[0].1[0], &[list.result_key()], "[]");
        let rest = ["nextCursor", "_meta"]
            .iter()
            .fold(rest, |rest, key| json::remove_in(&rest, &[key]).unwrap_or(rest));
        let rest = with_strictest_caching(rest, answers, is_partial);
        json::set_in(&rest, &[list.result_key()], &(shown + "]"))
    }

    /// Whether the name is this server's alone. If so, it stays that server's.
    fn may_show(&mut self, list: List, server: ServerId, name: &str) -> bool {
        if matches!(list, List::Templates | List::Tasks)
            || list.candidates(&self.policy, name).nth(1).is_none()
        {
            return true;
        }
        let owners = self.listed_owners(list, name);
        let Some(other) = owners.iter().copied().find(|owner| *owner != server) else {
            self.offers.give(list, name, server);
            return true;
        };
        self.warn_once(|policy| {
            let collision = list.collision(policy, name, server.min(other), server.max(other));
            match owners.len() {
                1 => format!("{collision}. It stays with {}", policy.server(other).key),
                _ => format!("{collision}. It is left out"),
            }
        });
        false
    }

    /// The server that the client knows `name` from, or else each that lists it for use.
    pub(super) fn listed_owners(&self, list: List, name: &str) -> Vec<ServerId> {
        if let Some(owner) = self.offers.given_to(list, name) {
            return vec![owner];
        }
        let is_usable = |server: &ServerId| {
            let own_name = self.policy.server(*server).own_name(name);
            self.offers.lists(list, *server, name)
                && list.can_reach(&self.policy, *server, name)
                && (list != List::Tools || !self.is_withheld(*server, own_name))
        };
        list.candidates(&self.policy, name).filter(is_usable).collect()
    }

    /// Hosts reject a whole list for one such tool. An only server's would cost no other anything.
    fn invalid_schema(&self, list: List, item: &str) -> Option<&'static str> {
        if list != List::Tools || self.servers.len() == 1 {
            return None;
        }
        // The revisions that have no `initialize` allow any output schema.
        let output = self.greeting.as_ref().map(|_| "outputSchema");
        ["inputSchema"].into_iter().chain(output).find(|key| match json::get_in(item, &[key]) {
            None => *key == "inputSchema",
            Some(schema) => {
                json::get_in(schema, &["type"]).and_then(json::string).as_deref() != Some("object")
            }
        })
    }
}
