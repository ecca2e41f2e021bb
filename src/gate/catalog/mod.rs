//! A connection's servers, one or many: which are up, what they offer, and where a message goes.
//!
//! It routes and merges, and cannot forward a call. With one server and no prefix there is nothing
//! to merge, so that server's ids and pages stay its own.

mod declared;
mod gather;
mod handshake;
mod list;
mod listing;
mod merge;
mod offers;
mod pins;
mod present;
mod questions;
mod remote;
mod route;
mod servers;
mod share;
mod subscriptions;
mod tags;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use hashlink::LruCache;

use self::gather::Gather;
use self::list::List;
use self::offers::Offers;
use self::pins::Findings;
pub use self::pins::Standing;
use self::present::Listed;
use self::questions::Question;
pub use self::route::{Route, Waiting};
use self::servers::Presence;
use super::classify::Ungated;
use super::limits::{Limits, REMEMBERED};
use crate::model::ServerId;
use crate::observe::Event;
use crate::policy::Policy;
use crate::wire::json;
use crate::wire::jsonrpc::Id;
use crate::wire::mcp::SUBSCRIPTION_ID;

/// What the catalog wants done.
#[derive(Default)]
pub struct Mail {
    pub to_servers: Vec<(ServerId, Ungated)>,
    pub to_client: Vec<String>,
    /// To requests that were [`Route::Gathered`].
    pub replies: Vec<(Id, String)>,
    /// Servers that it has given up, though they have not exited.
    pub lost: Vec<ServerId>,
    pub restarts: Vec<ServerId>,
    /// Tools that were found not to fit their pins, each with the part that differs.
    pub changed: Vec<(ServerId, String, &'static str)>,
    pub events: Vec<Event>,
    /// Whatever waits for the catalog should ask again.
    pub has_news: bool,
}

pub struct Catalog {
    mail: Option<Mail>,
    /// The time of the event in hand.
    now: i64,
    policy: Arc<Policy>,
    max_wait_ms: i64,
    is_merging: bool,
    servers: Vec<Presence>,
    /// By server.
    findings: Vec<Findings>,
    offers: Offers,
    listed: Listed,
    /// The lists that the client has asked for.
    wanted: HashSet<List>,
    /// Lists that went out without a late server's share, with its pages once they have come.
    missed: HashMap<(ServerId, List), Option<Vec<String>>>,
    gathers: BTreeMap<u64, Gather>,
    /// The catalog's own requests.
    asked: HashMap<Id, Question>,
    /// The client's subscriptions to the tool list that an only server has taken on.
    relayed_subscriptions: Vec<Id>,
    /// Keeps the catalog's ids apart from any that a client picks.
    id_prefix: String,
    last_number: u64,
    /// `None` for an id that two servers have used.
    task_owners: LruCache<String, Option<ServerId>>,
    /// The digests of what the user has been told, and is not to be told again.
    told: HashSet<String>,
    /// The client's `initialize`, for a server that comes back.
    greeting: Option<String>,
    /// What that, or a `server/discover`, says of the client.
    introduction: String,
    /// The client has sent `notifications/initialized`.
    client_is_ready: bool,
    /// The handshake declared every list, on behalf of a server that was not there.
    has_promised_lists: bool,
    has_routed: bool,
    is_stopping: bool,
}

impl Catalog {
    pub fn new(policy: Arc<Policy>, limits: Limits) -> Self {
        let servers = &policy.servers;
        Self {
            mail: None,
            now: 0,
            max_wait_ms: limits.max_wait_ms.into(),
            is_merging: servers.len() > 1 || servers.iter().any(|server| !server.prefix.is_empty()),
            servers: servers.iter().map(|_| Presence::default()).collect(),
            findings: servers.iter().map(|_| Findings::default()).collect(),
            policy,
            offers: Offers::default(),
            listed: Listed::default(),
            wanted: HashSet::new(),
            missed: HashMap::new(),
            gathers: BTreeMap::new(),
            asked: HashMap::new(),
            relayed_subscriptions: Vec::new(),
            id_prefix: format!("gate-{:08x}", uuid::Uuid::new_v4().as_fields().0),
            last_number: 0,
            task_owners: LruCache::new(REMEMBERED),
            told: HashSet::new(),
            greeting: None,
            introduction: String::new(),
            client_is_ready: false,
            has_promised_lists: false,
            has_routed: false,
            is_stopping: false,
        }
    }

    /// Before each event.
    pub fn set_time(&mut self, now: i64) {
        self.now = now;
    }

    pub fn next_deadline(&self) -> Option<i64> {
        let answers = self.asked.values().filter_map(|question| question.due);
        let acknowledgements = self.gathers.values().filter_map(Gather::acknowledge_by);
        answers.chain(acknowledgements).chain(self.next_retry()).min()
    }

    pub fn on_tick(&mut self) {
        self.expire_questions();
        self.acknowledge_subscriptions();
        self.retry_servers();
    }

    pub fn take_mail(&mut self) -> Option<Mail> {
        self.mail.take()
    }

    fn mail(&mut self) -> &mut Mail {
        self.mail.get_or_insert_default()
    }

    fn send(&mut self, server: ServerId, line: String) {
        self.mail().to_servers.extend(Ungated::unless_call(line).map(|frame| (server, frame)));
    }

    fn trouble(&mut self, message: String) {
        self.mail().events.push(Event::Trouble(message));
    }

    fn warn_once(&mut self, warning: impl FnOnce(&Policy) -> String) {
        if self.told.len() < REMEMBERED {
            let warning = warning(&self.policy);
            if self.told.insert(json::sha256(&warning)) {
                self.trouble(format!("warning: {warning}"));
            }
        }
    }

    fn new_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}
