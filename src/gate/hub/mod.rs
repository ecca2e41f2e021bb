//! Makes several servers look like one. It routes and merges; the relay alone judges and forwards calls.

mod catalog;
mod gather;
mod merge;

use std::collections::HashMap;
use std::sync::Arc;

use self::catalog::{CHANGE_NOTIFICATIONS, Catalog, List};
use self::gather::Gather;
use super::classify::Ungated;
use super::recent::Recent;
use crate::json::{self, Object};
use crate::jsonrpc::{self, INVALID_PARAMS, Id};
use crate::policy::Policy;

const SUBSCRIPTION_ID: &[&str] = &["params", "_meta", "io.modelcontextprotocol/subscriptionId"];
const REQUEST_TOKEN: &[&str] = &["params", "_meta", "progressToken"];
const PROGRESS_TOKEN: &[&str] = &["params", "progressToken"];
const CANCELLED_ID: &[&str] = &["params", "requestId"];

pub enum Route {
    /// To one server, with a new line if a prefix had to go.
    To(usize, Option<Ungated>),
    /// The hub asks the servers itself, and mails the reply.
    Gathered,
    /// Ask again once the hub has finished refreshing.
    Later,
    Error(i32, String),
}

/// What the hub wants done.
#[derive(Default)]
pub struct Mail {
    pub to_servers: Vec<(usize, String)>,
    pub to_client: Vec<String>,
    pub replies: Vec<(Id, String)>,
    pub restarts: Vec<usize>,
    pub notes: Vec<String>,
}

pub struct Hub {
    pub mail: Mail,
    policy: Arc<Policy>,
    alive: Vec<bool>,
    catalog: Catalog,
    gathers: HashMap<u64, Gather>,
    /// The hub's own requests, each with its gather and server.
    asked: HashMap<Id, (u64, usize)>,
    /// Keeps the hub's ids apart from any that a client picks.
    id_prefix: String,
    last_number: u64,
    /// `None` for an id that two servers have used.
    task_owners: Recent<String, Option<usize>>,
    is_initialized: bool,
    has_routed: bool,
    has_warned: bool,
}

impl Hub {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            mail: Mail::default(),
            alive: vec![true; policy.servers.len()],
            policy,
            catalog: Catalog::default(),
            gathers: HashMap::new(),
            asked: HashMap::new(),
            id_prefix: format!("gate-{:08x}", uuid::Uuid::new_v4().as_fields().0),
            last_number: 0,
            task_owners: Recent::new(),
            is_initialized: false,
            has_routed: false,
            has_warned: false,
        }
    }

    /// `fresh` says that the catalog has just been refreshed for this request.
    pub fn route(&mut self, id: &Id, method: &str, line: &str, fresh: bool, now: i64) -> Route {
        let text_at = |path: &[&str]| json::get_in(line, path).and_then(json::string);
        let (list, place): (List, &[&str]) = match method {
            "tools/call" => (List::Tools, &["params", "name"]),
            "prompts/get" => (List::Prompts, &["params", "name"]),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                (List::Resources, &["params", "uri"])
            }
            "completion/complete" if text_at(&["params", "ref", "uri"]).is_some() => {
                (List::Resources, &["params", "ref", "uri"])
            }
            "completion/complete" => (List::Prompts, &["params", "ref", "name"]),
            // A client that gave up on its probe must not overtake the restarts that the probe causes.
            "initialize" if self.is_probing() => return Route::Later,
            _ if method.starts_with("tasks/") && method != "tasks/list" => {
                return self
                    .route_task(text_at(&["params", "taskId"]).unwrap_or_default().into_owned());
            }
            _ if List::from_method(method).is_some()
                && text_at(&["params", "cursor"]).is_some_and(|c| !c.is_empty()) =>
            {
                return Route::Error(
                    INVALID_PARAMS,
                    "the gate lists everything on one page, so there is no such cursor".into(),
                );
            }
            _ => {
                self.gather(Some(id.clone()), method, line, now);
                return Route::Gathered;
            }
        };
        let Some(name) = text_at(place) else {
            return Route::Error(INVALID_PARAMS, format!("{} must be a string", place.join(".")));
        };
        let server = match self.catalog.owners(&self.policy, list, &name, fresh).as_slice() {
            [] if fresh => {
                return Route::Error(
                    INVALID_PARAMS,
                    format!("no server offers the {} {name:?}", list.noun()),
                );
            }
            [] => {
                self.refresh(list, line, now);
                return Route::Later;
            }
            [server] => *server,
            [first, second, ..] => {
                return Route::Error(
                    INVALID_PARAMS,
                    list.collision(&self.policy, &name, *first, *second),
                );
            }
        };
        self.has_routed = true;
        let unprefixed = name
            .strip_prefix(&self.policy.servers[server].prefix)
            .filter(|_| list == List::Prompts);
        Route::To(
            server,
            unprefixed.and_then(|name| {
                Ungated::unless_call(json::set_in(line, place, &json::quote(name)))
            }),
        )
    }

    fn route_task(&self, task_id: String) -> Route {
        match self.task_owners.get(&task_id) {
            Some(Some(server)) => Route::To(*server, None),
            Some(None) => {
                Route::Error(INVALID_PARAMS, format!("two servers have a task {task_id:?}"))
            }
            None => Route::Error(INVALID_PARAMS, format!("no server has a task {task_id:?}")),
        }
    }

    pub fn claim_task(&mut self, server: usize, task_id: &str) {
        let task_id = task_id.to_owned();
        let is_alone = self.task_owners.get(&task_id).is_none_or(|owner| *owner == Some(server));
        self.task_owners.insert(task_id, is_alone.then_some(server));
    }

    /// Lists on the client's own terms: from 2026-07-28, each request carries its version in `_meta`.
    fn refresh(&mut self, list: List, request: &str, now: i64) {
        let mut meta = json::get_in(request, &["params", "_meta"])
            .and_then(|meta| Object::parse(meta).ok())
            .unwrap_or_default();
        meta.remove("progressToken");
        let lists = if list == List::Resources { vec![list, List::Templates] } else { vec![list] };
        for method in lists.into_iter().map(List::method) {
            if !self.gathers.values().any(|gather| gather.is_refresh() && gather.method == method) {
                self.gather(
                    None,
                    method,
                    &jsonrpc::notification(method, format!(r#"{{"_meta":{meta}}}"#)),
                    now,
                );
            }
        }
    }

    /// Whether a request that was told [`Route::Later`] must go on waiting.
    pub fn is_refreshing(&self) -> bool {
        self.gathers.values().any(Gather::is_refresh) || self.is_probing()
    }

    fn is_probing(&self) -> bool {
        self.gathers.values().any(|gather| gather.method == "server/discover")
    }

    pub fn on_client_notification(&mut self, method: &str, line: &str) {
        match method {
            // The relay has passed on each that names a running request.
            "notifications/cancelled" => {}
            "notifications/progress" => {
                self.mail.to_servers.extend(self.untag(line, PROGRESS_TOKEN))
            }
            _ => {
                let servers = (0..self.alive.len()).filter(|server| self.alive[*server]);
                self.mail.to_servers.extend(servers.map(|server| (server, line.to_owned())));
            }
        }
    }

    pub fn on_client_response(&mut self, id: Option<&Id>, line: &str) {
        match self.untag(line, &["id"]) {
            Some(response) => self.mail.to_servers.push(response),
            None => {
                let id = id.map_or("null", Id::as_json);
                self.mail.notes.push(format!(
                    "the client answered the id {id}, which no server asked; dropped"
                ));
            }
        }
    }

    /// Servers pick ids and progress tokens independently, so each is tagged with its server.
    pub fn on_server_request(
        &mut self,
        server: usize,
        id: Option<&Id>,
        method: &str,
        line: String,
    ) {
        let own_request = |path| {
            let id = Id::parse(json::get_in(&line, path)?)?;
            self.asked.get(&id).is_some_and(|(_, asked)| *asked == server).then_some(id)
        };
        let line = if id.is_some() {
            tag(server, tag(server, line, &["id"]), REQUEST_TOKEN)
        } else if method == "notifications/cancelled" {
            match own_request(CANCELLED_ID) {
                Some(id) => {
                    return self.on_response(
                        &id,
                        &jsonrpc::error(
                            Some(&id),
                            jsonrpc::INTERNAL_ERROR,
                            "the server cancelled it",
                        ),
                    );
                }
                None => tag(server, line, CANCELLED_ID),
            }
        } else {
            self.catalog.on_notification(method);
            // Every subscription is the hub's, so news of any other is of one that has ended.
            match own_request(SUBSCRIPTION_ID) {
                Some(subscription) => {
                    return self.on_subscription_news(&subscription, method, &line);
                }
                None if json::get_in(&line, SUBSCRIPTION_ID).is_some() => return,
                None => line,
            }
        };
        self.mail.to_client.push(line);
    }

    pub fn on_server_gone(&mut self, server: usize) {
        self.alive[server] = false;
        for (list, method) in CHANGE_NOTIFICATIONS {
            let was_offered = list == List::Tools || self.catalog.offers(list, server);
            if self.is_initialized && was_offered && self.alive.contains(&true) {
                self.mail.to_client.push(jsonrpc::notification(method, "{}"));
            }
            self.tell_subscribers(list, method);
        }
        self.fail_parts(|_, asked| asked == server, "has exited");
    }

    /// The server that a tagged id at `path` came from, and `line` with the id as that server wrote it.
    fn untag(&self, line: &str, path: &[&str]) -> Option<(usize, String)> {
        let tagged = json::string(json::get_in(line, path)?)?;
        let (server, id) = tagged.split_once(':')?;
        let server = server.parse().ok().filter(|server| self.alive.get(*server) == Some(&true))?;
        // The tag is the client's to echo, so what is in it may hold anything, line breaks too.
        let id = Id::parse(id.trim())?;
        Some((server, json::set_in(line, path, id.as_json())))
    }
}

fn tag(server: usize, line: String, path: &[&str]) -> String {
    match json::get_in(&line, path) {
        Some(id) => json::set_in(&line, path, &json::quote(&format!("{server}:{id}"))),
        None => line,
    }
}
