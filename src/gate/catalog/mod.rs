//! A connection's servers, one or many: which are up, what they offer, and where a message goes.
//!
//! It routes and merges, and cannot forward a call. With one server and no prefix there is nothing
//! to merge, so that server's ids and pages stay its own.

mod gather;
mod list;
mod merge;
mod offers;
mod present;
mod route;
mod servers;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use hashlink::LruCache;

use self::gather::Gather;
use self::offers::Offers;
use self::present::Listed;
pub use self::present::introduce_gate;
pub use self::route::Route;
use self::servers::Presence;
use super::classify::Ungated;
use super::limits::REMEMBERED;
use crate::model::ServerId;
use crate::policy::Policy;
use crate::wire::jsonrpc::Id;

const SUBSCRIPTION_ID: &[&str] = &["params", "_meta", "io.modelcontextprotocol/subscriptionId"];

/// What the catalog wants done.
#[derive(Default)]
pub struct Mail {
    pub to_servers: Vec<(ServerId, Ungated)>,
    pub to_client: Vec<String>,
    /// To requests that were [`Route::Gathered`].
    pub replies: Vec<(Id, String)>,
    pub restarts: Vec<ServerId>,
    pub troubles: Vec<String>,
}

pub struct Catalog {
    mail: Option<Mail>,
    policy: Arc<Policy>,
    is_merging: bool,
    servers: Vec<Presence>,
    offers: Offers,
    listed: Listed,
    gathers: HashMap<u64, Gather>,
    /// The catalog's own requests, each with its gather and server.
    asked: HashMap<Id, (u64, ServerId)>,
    /// The client's subscriptions to the tool list that an only server has taken on.
    relayed_subscriptions: Vec<Id>,
    /// Keeps the catalog's ids apart from any that a client picks.
    id_prefix: String,
    last_number: u64,
    /// `None` for an id that two servers have used.
    task_owners: LruCache<String, Option<ServerId>>,
    /// The client's `initialize`, for a server that comes back.
    greeting: Option<String>,
    /// The client has followed it with `notifications/initialized`.
    client_is_ready: bool,
    has_routed: bool,
}

impl Catalog {
    pub fn new(policy: Arc<Policy>) -> Self {
        let servers = &policy.servers;
        Self {
            mail: None,
            is_merging: servers.len() > 1 || servers.iter().any(|server| !server.prefix.is_empty()),
            servers: servers.iter().map(|_| Presence::default()).collect(),
            policy,
            offers: Offers::default(),
            listed: Listed::default(),
            gathers: HashMap::new(),
            asked: HashMap::new(),
            relayed_subscriptions: Vec::new(),
            id_prefix: format!("gate-{:08x}", uuid::Uuid::new_v4().as_fields().0),
            last_number: 0,
            task_owners: LruCache::new(REMEMBERED),
            greeting: None,
            client_is_ready: false,
            has_routed: false,
        }
    }

    pub fn take_mail(&mut self) -> Option<Mail> {
        self.mail.take()
    }

    /// Whether it answers a request that the catalog made of that server.
    pub fn on_response(&mut self, server: ServerId, id: &Id, line: &str) -> bool {
        self.on_greeting_answered(server, id, line) || self.on_part(server, id, line)
    }

    fn mail(&mut self) -> &mut Mail {
        self.mail.get_or_insert_default()
    }

    fn send(&mut self, server: ServerId, line: String) {
        self.mail().to_servers.extend(Ungated::unless_call(line).map(|frame| (server, frame)));
    }

    fn new_id(&mut self) -> Id {
        self.last_number += 1;
        Id::from_string(&format!("{}-{}", self.id_prefix, self.last_number))
    }
}
