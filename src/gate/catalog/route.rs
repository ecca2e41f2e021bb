//! Which server a client's request is for.

use super::Catalog;
use super::gather;
use super::list::{List, quoted};
use super::offers::APP_SCHEME;
use super::questions::{self, Purpose, Question};
use crate::gate::classify::Ungated;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{ErrorCode, Id};
use crate::wire::mcp::TASK_ID;

#[derive(Debug)]
pub enum Route {
    /// To one server, with a new line if a prefix had to go.
    To(ServerId, Option<Ungated>),
    /// The catalog asks the servers itself, and mails the reply.
    Gathered,
    /// Ask again with this, when the catalog has news.
    Later(Waiting),
    Error(ErrorCode, String),
}

/// How far the search for a request's server has come.
#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    since: i64,
    /// The servers have been asked what they offer, for this request.
    has_asked: bool,
    /// Its remote server has been tried again, for this request.
    has_retried: bool,
}

impl Waiting {
    pub fn since(now: i64) -> Self {
        Self { since: now, has_asked: false, has_retried: false }
    }
}

fn invalid(why: String) -> Route {
    Route::Error(ErrorCode::InvalidParams, why)
}

impl Catalog {
    pub fn route(&mut self, id: &Id, method: &str, line: &str, waiting: Waiting) -> Route {
        let text_at = |path: &[&str]| json::get_in(line, path).and_then(json::string);
        let (list, place): (List, &[&str]) = match method {
            _ if !self.is_merging => return self.route_to_the_only(id, method, line, waiting),
            "tools/call" => (List::Tools, &["params", "name"]),
            "prompts/get" => (List::Prompts, &["params", "name"]),
            "resources/read" | "resources/subscribe" | "resources/unsubscribe" => {
                (List::Resources, &["params", "uri"])
            }
            "completion/complete" if text_at(&["params", "ref", "uri"]).is_some() => {
                (List::Resources, &["params", "ref", "uri"])
            }
            "completion/complete" => (List::Prompts, &["params", "ref", "name"]),
            _ if method.starts_with("tasks/") && method != "tasks/list" => {
                return self.route_task(method, line, waiting);
            }
            _ if List::from_method(method).is_some()
                && text_at(&["params", "cursor"]).is_some_and(|c| !c.is_empty()) =>
            {
                return invalid(
                    "the gate lists everything on one page, so there is no such cursor".into(),
                );
            }
            _ => return self.route_to_all(id, method, line, waiting),
        };
        let Some(name) = text_at(place) else {
            return invalid(format!("{} must be a string", place.join(".")));
        };
        let server = match self.find_owner(list, &name, line, waiting) {
            Ok(server) => server,
            Err(route) => return route,
        };
        if let Some(waiting) = self.wait_for(server, waiting) {
            return Route::Later(waiting);
        }
        self.has_routed = true;
        let unprefixed =
            name.strip_prefix(&self.policy.server(server).prefix).filter(|_| list == List::Prompts);
        Route::To(
            server,
            unprefixed.and_then(|name| {
                Ungated::unless_call(json::set_in(line, place, &json::quote(name)))
            }),
        )
    }

    pub fn claim_task(&mut self, server: ServerId, task_id: &str) {
        if self.is_merging {
            let is_alone =
                self.task_owners.peek(task_id).is_none_or(|owner| *owner == Some(server));
            self.task_owners.insert(task_id.to_owned(), is_alone.then_some(server));
        }
    }

    fn route_to_the_only(&mut self, id: &Id, method: &str, line: &str, waiting: Waiting) -> Route {
        let server = ServerId::default();
        if let Some(waiting) = self.wait_for(server, waiting) {
            return Route::Later(waiting);
        }
        if gather::is_prompt(method) {
            if !self.is_up(server) && self.policy.server(server).may_be_away() {
                return self.route_to_all(id, method, line, waiting);
            }
            self.note_request(method, line);
        }
        Route::To(server, None)
    }

    fn route_to_all(&mut self, id: &Id, method: &str, line: &str, waiting: Waiting) -> Route {
        // A client that gave up on its probe must not overtake the restarts that the probe causes.
        if self.policy.server_ids().any(|server| self.is_restarting(server))
            || (method == "initialize" && self.is_gathering("server/discover"))
        {
            return Route::Later(waiting);
        }
        if self.is_merging {
            self.retry_remote_servers();
        }
        self.note_request(method, line);
        self.gather(id.clone(), method, line, waiting.since);
        Route::Gathered
    }

    /// A remote server that is away is tried again for each request, which waits a while for that.
    fn wait_for(&mut self, server: ServerId, waiting: Waiting) -> Option<Waiting> {
        if self.is_restarting(server) {
            return Some(waiting);
        }
        let until = waiting.since + self.max_wait_ms;
        let is_over = self.now >= until || (waiting.has_retried && self.is_down(server));
        if self.is_up(server) || !self.policy.server(server).is_remote() || is_over {
            return None;
        }
        self.retry_now(server);
        let awaited_until = &mut self.servers[server.0].awaited_until;
        *awaited_until = Some(awaited_until.map_or(until, |earlier| earlier.min(until)));
        Some(Waiting { has_retried: true, ..waiting })
    }

    fn note_request(&mut self, method: &str, line: &str) {
        self.wanted.extend(List::from_method(method));
        self.note_introduction(method, line);
        match method {
            "initialize" => self.greeting = Some(line.to_owned()),
            "server/discover" if self.greeting.is_none() && !self.has_routed => {
                for server in self.servers_up() {
                    // An only server that is not optional takes the gate with it.
                    let settings = self.policy.server(server);
                    self.servers[server.0].is_probed =
                        !settings.is_remote() && (self.is_merging || settings.optional);
                }
            }
            _ => {}
        }
    }

    /// It waits for no server once one has said that the name is its own.
    fn find_owner(
        &mut self,
        list: List,
        name: &str,
        request: &str,
        waiting: Waiting,
    ) -> Result<ServerId, Route> {
        if let Some(owner) = self.offers.given_to(list, name) {
            return Ok(owner);
        }
        let candidates = list.candidates(&self.policy, name);
        let candidates: Vec<_> =
            candidates.filter(|server| self.has_declared(*server, list.method())).collect();
        if let [only] = candidates[..] {
            return Ok(only);
        }
        let mut owners = self.listed_owners(list, name);
        if owners.is_empty() && list == List::Resources {
            owners = self.offers.by_app(name);
        }
        if let [owner] = owners[..] {
            self.offers.give(list, name, owner);
        } else if owners.is_empty() && list == List::Resources {
            owners = self.offers.by_template(name);
        }
        match owners[..] {
            [] => {}
            [owner] => return Ok(owner),
            [first, second, ..] => {
                return Err(invalid(list.collision(&self.policy, name, first, second)));
            }
        }

        // A tool that cannot be used goes to its server all the same, to be refused with the reason.
        let barred = candidates.iter().copied().find(|id| self.offers.lists(list, *id, name));
        let is_known = |id: &ServerId| !self.is_up(*id) || self.offers.is_current(list, *id);
        if barred.is_none() || !candidates.iter().all(is_known) {
            let lists: &[List] = match list {
                List::Resources if name.starts_with(APP_SCHEME) => {
                    &[list, List::Templates, List::Tools]
                }
                List::Resources => &[list, List::Templates],
                _ => &[list],
            };
            let inquiries: Vec<_> = lists
                .iter()
                .map(|list| (list.method(), questions::on_terms_of(request, list.method())))
                .collect();
            self.inquire(&candidates, &inquiries, waiting)?;
        }
        let owner = barred.or_else(|| match list {
            List::Resources => self.offers.guess(name),
            List::Tools => {
                candidates.iter().copied().find(|id| self.is_pinned_to_absent(*id, name))
            }
            _ => None,
        });
        let away =
            candidates.iter().find(|id| !self.is_up(**id) && self.policy.server(**id).is_remote());
        if let Some(waiting) =
            away.filter(|_| owner.is_none()).and_then(|id| self.wait_for(*id, waiting))
        {
            // Once it is there, it has yet to be asked.
            return Err(Route::Later(Waiting { has_asked: false, ..waiting }));
        }
        owner.ok_or_else(|| {
            let absent = candidates.iter().find(|id| !self.is_up(**id)).map(|&id| {
                format!(" now; server {} {}", self.policy.server(id).key, self.absence(id))
            });
            let (noun, absent) = (list.noun(), absent.unwrap_or_default());
            invalid(format!("no server offers the {noun} {}{absent}", quoted(name)))
        })
    }

    /// A task may be older than the gate. `tasks/get` changes nothing, so any server can be asked.
    fn route_task(&mut self, method: &str, line: &str, waiting: Waiting) -> Route {
        let task = json::get_in(line, TASK_ID).and_then(json::string).unwrap_or_default();
        let owner = self.task_owners.peek(&*task).copied();
        // What alters a task waits until no other server can claim it too.
        let is_reading = matches!(method, "tasks/get" | "tasks/result");
        if owner.is_none() || (waiting.has_asked && !is_reading) {
            let request = questions::on_terms_of(line, "tasks/get");
            let inquiry = ("tasks/get", json::set_in(&request, TASK_ID, &json::quote(&task)));
            let servers: Vec<_> = self.policy.server_ids().collect();
            if let Err(later) = self.inquire(&servers, &[inquiry], waiting) {
                return later;
            }
        }
        match owner {
            Some(Some(server)) => {
                self.has_routed = true;
                Route::To(server, None)
            }
            Some(None) => invalid(format!("two servers have a task {}", quoted(&task))),
            None => invalid(format!("no server has a task {}", quoted(&task))),
        }
    }

    /// Puts each method and request to `servers`, once. It succeeds when no more is to be learnt.
    fn inquire(
        &mut self,
        servers: &[ServerId],
        inquiries: &[(&str, String)],
        waiting: Waiting,
    ) -> Result<(), Route> {
        if !waiting.has_asked && servers.iter().any(|server| self.is_restarting(*server)) {
            return Err(Route::Later(waiting));
        }
        let mut is_awaited = false;
        for (&server, (method, request)) in
            servers.iter().flat_map(|server| inquiries.iter().map(move |it| (server, it)))
        {
            let is_same = |asked: &Question| {
                (asked.server, asked.purpose, &*asked.method) == (server, Purpose::Routing, *method)
                    && json::get_in(&asked.request, TASK_ID) == json::get_in(request, TASK_ID)
            };
            if self.asked.values().any(is_same) {
                is_awaited = true;
            } else if !waiting.has_asked && self.is_up(server) && self.has_declared(server, method)
            {
                let due = self.due(server, method, self.now);
                self.ask(server, (method, request), Purpose::Routing, Some(due));
                is_awaited = true;
            }
        }
        // Later requests may keep such questions open for ever.
        let is_over = waiting.has_asked && self.now >= waiting.since + self.max_wait_ms;
        match is_awaited && !is_over {
            true => Err(Route::Later(Waiting { has_asked: true, ..waiting })),
            false => Ok(()),
        }
    }
}
