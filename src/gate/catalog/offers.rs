//! Which server offers which tool, prompt and resource.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hashlink::LruCache;
use memchr::memmem;

use super::list::List;
use crate::gate::limits::REMEMBERED;
use crate::model::ServerId;
use crate::policy::Glob;
use crate::wire::json::{self, Cursor};

/// The scheme of an MCP app's page, which need be in no list.
pub const APP_SCHEME: &str = "ui://";
const MAX_KEPT_NAME_BYTES: usize = 2048;

/// One server's list, by the names that the client sees. They share one string, since there may be
/// millions.
#[derive(Default)]
pub struct Index {
    names: String,
    places: Vec<Range<usize>>,
    /// The server has not said since that it has changed.
    is_current: bool,
}

impl Index {
    pub fn add(&mut self, prefix: &str, name: &str) {
        let start = self.names.len();
        self.names.extend([prefix, name]);
        self.places.push(start..self.names.len());
    }

    fn has(&self, name: &str) -> bool {
        self.places.binary_search_by(|place| self.names[place.clone()].cmp(name)).is_ok()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.places.iter().map(|place| &self.names[place.clone()])
    }
}

pub struct Offers {
    /// Each as last listed. It outlasts its server, so that no other takes its names meanwhile.
    lists: BTreeMap<(List, ServerId), Index>,
    /// The names that the client knows, of those that another server could offer too.
    given: HashMap<List, HashMap<String, ServerId>>,
    /// The servers whose tools or results have named each app's page.
    apps: LruCache<String, Vec<ServerId>>,
}

impl Default for Offers {
    fn default() -> Self {
        Self { lists: BTreeMap::new(), given: HashMap::new(), apps: LruCache::new(REMEMBERED) }
    }
}

impl Offers {
    pub fn replace(&mut self, list: List, server: ServerId, mut index: Index, is_current: bool) {
        let Index { names, places, .. } = &mut index;
        places.sort_unstable_by_key(|place| &names[place.clone()]);
        self.lists.insert((list, server), Index { is_current, ..index });
    }

    pub fn outdate(&mut self, list: List, server: ServerId) {
        self.lists.entry((list, server)).and_modify(|index| index.is_current = false);
    }

    /// Whether it has this kind of list, even an empty one.
    pub fn has(&self, list: List, server: ServerId) -> bool {
        self.lists.contains_key(&(list, server))
    }

    pub fn is_current(&self, list: List, server: ServerId) -> bool {
        self.lists.get(&(list, server)).is_some_and(|index| index.is_current)
    }

    pub fn lists(&self, list: List, server: ServerId, name: &str) -> bool {
        self.lists.get(&(list, server)).is_some_and(|index| index.has(name))
    }

    pub fn give(&mut self, list: List, name: &str, server: ServerId) {
        let given = self.given.entry(list).or_default();
        if given.len() < REMEMBERED
            && name.len() <= MAX_KEPT_NAME_BYTES
            && !given.contains_key(name)
        {
            given.insert(name.to_owned(), server);
        }
    }

    pub fn given_to(&self, list: List, name: &str) -> Option<ServerId> {
        self.given.get(&list)?.get(name).copied()
    }

    /// Frees the names that `server` no longer offers, or that are no longer `usable`.
    pub fn release(&mut self, list: List, server: ServerId, usable: impl Fn(&str) -> bool) {
        let (Some(given), Some(index)) =
            (self.given.get_mut(&list), self.lists.get(&(list, server)))
        else {
            return;
        };
        given.retain(|name, owner| {
            *owner != server || (index.has(name) && usable(name)) || self.apps.contains_key(name)
        });
    }

    /// Notes each string in the JSON `text` that is the address of an app's page.
    pub fn note_apps(&mut self, server: ServerId, text: &str) {
        for start in memmem::find_iter(text.as_bytes(), "\"ui:") {
            let is_quoted_within_a_string = text[..start].ends_with('\\');
            let value = (!is_quoted_within_a_string).then(|| Cursor::new(&text[start..]).value());
            let Some(uri) = value.flatten().and_then(json::string) else { continue };
            if uri.starts_with(APP_SCHEME) && uri.len() <= MAX_KEPT_NAME_BYTES {
                let mut servers = self.apps.remove(&*uri).unwrap_or_default();
                servers.extend((!servers.contains(&server)).then_some(server));
                self.apps.insert(uri.into_owned(), servers);
            }
        }
    }

    pub fn by_app(&self, uri: &str) -> Vec<ServerId> {
        self.apps.peek(uri).cloned().unwrap_or_default()
    }

    pub fn by_template(&self, uri: &str) -> Vec<ServerId> {
        let fits = |template: &str| template == uri || as_glob(template).matches(uri);
        self.servers_where(&[List::Templates], |index| index.names().any(fits))
    }

    /// A tool may link to a resource that no list has.
    pub fn guess(&self, uri: &str) -> Option<ServerId> {
        let same_scheme = |other: &str| other.split(':').next() == uri.split(':').next();
        let by_scheme = self.servers_where(&[List::Resources, List::Templates], |index| {
            index.names().any(same_scheme)
        });
        let with_resources = self.servers_where(&[List::Resources], |_| true);
        [by_scheme, with_resources].into_iter().find(|servers| servers.len() == 1)?.pop()
    }

    fn servers_where(&self, lists: &[List], test: impl Fn(&Index) -> bool) -> Vec<ServerId> {
        let found = self.lists.iter().filter(|((list, _), it)| lists.contains(list) && test(it));
        let mut servers: Vec<_> = found.map(|((_, server), _)| *server).collect();
        servers.sort_unstable();
        servers.dedup();
        servers
    }
}

/// Each `{expression}` of a URI template may stand for any text.
fn as_glob(template: &str) -> Glob {
    Glob::new(&template.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("*"))
}
