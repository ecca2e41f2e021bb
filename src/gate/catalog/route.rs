//! Which server a client's request is for.

use super::Catalog;
use super::list::{List, quoted};
use crate::gate::classify::Ungated;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

#[derive(Debug)]
pub enum Route {
    /// To one server, with a new line if a prefix had to go.
    To(ServerId, Option<Ungated>),
    /// The catalog asks the servers itself, and mails the reply.
    Gathered,
    /// Ask again with this, once the catalog is no longer [busy](Catalog::is_busy).
    Later {
        is_refreshed: bool,
    },
    Error(ErrorCode, String),
}

fn invalid(why: String) -> Route {
    Route::Error(ErrorCode::InvalidParams, why)
}

impl Catalog {
    /// `is_refreshed` says that the servers have just been asked what they offer, for this request.
    pub fn route(
        &mut self,
        id: &Id,
        method: &str,
        line: &str,
        is_refreshed: bool,
        now: i64,
    ) -> Route {
        // A client that gave up on its probe must not overtake the restarts that the probe causes.
        if self.is_restarting() || (method == "initialize" && self.is_probing()) {
            return Route::Later { is_refreshed };
        }
        if method == "initialize" {
            self.greeting = Some(line.to_owned());
        }
        let text_at = |path: &[&str]| json::get_in(line, path).and_then(json::string);
        let (list, place): (List, &[&str]) = match method {
            _ if !self.is_merging => return Route::To(ServerId::default(), None),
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
                return self.route_task(&text_at(&["params", "taskId"]).unwrap_or_default());
            }
            _ if List::from_method(method).is_some()
                && text_at(&["params", "cursor"]).is_some_and(|c| !c.is_empty()) =>
            {
                return invalid(
                    "the gate lists everything on one page, so there is no such cursor".into(),
                );
            }
            _ => {
                self.gather(Some(id.clone()), method, line, now);
                return Route::Gathered;
            }
        };
        let Some(name) = text_at(place) else {
            return invalid(format!("{} must be a string", place.join(".")));
        };
        let server = match self.offers.owners(&self.policy, list, &name, is_refreshed).as_slice() {
            [] if is_refreshed => {
                return invalid(format!("no server offers the {} {}", list.noun(), quoted(&name)));
            }
            [] => {
                self.refresh(list, line, now);
                return Route::Later { is_refreshed: true };
            }
            [server] => *server,
            [first, second, ..] => {
                return invalid(list.collision(&self.policy, &name, *first, *second));
            }
        };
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

    /// Whether a request that was told [`Route::Later`] must go on waiting.
    pub fn is_busy(&self) -> bool {
        self.is_restarting()
            || self.is_probing()
            || self.gathers.values().any(|gather| gather.is_refresh())
    }

    pub fn claim_task(&mut self, server: ServerId, task_id: &str) {
        if self.is_merging {
            let is_alone =
                self.task_owners.peek(task_id).is_none_or(|owner| *owner == Some(server));
            self.task_owners.insert(task_id.to_owned(), is_alone.then_some(server));
        }
    }

    fn route_task(&mut self, task_id: &str) -> Route {
        match self.task_owners.peek(task_id) {
            Some(Some(server)) => {
                self.has_routed = true;
                Route::To(*server, None)
            }
            Some(None) => invalid(format!("two servers have a task {}", quoted(task_id))),
            None => invalid(format!("no server has a task {}", quoted(task_id))),
        }
    }

    fn is_probing(&self) -> bool {
        self.gathers.values().any(|gather| gather.method == "server/discover")
    }

    /// Lists on the client's own terms: from 2026-07-28, each request carries its version in `_meta`.
    fn refresh(&mut self, list: List, request: &str, now: i64) {
        let meta = json::get_in(request, &["params", "_meta"])
            .filter(|meta| meta.starts_with('{'))
            .unwrap_or("{}");
        let without_token = json::remove_in(meta, &["progressToken"]);
        let params = json::set_in("{}", &["_meta"], without_token.as_deref().unwrap_or(meta));
        let lists = if list == List::Resources { vec![list, List::Templates] } else { vec![list] };
        for method in lists.into_iter().map(List::method) {
            if !self.gathers.values().any(|gather| gather.is_refresh() && gather.method == method) {
                self.gather(None, method, &jsonrpc::notification(method, &params), now);
            }
        }
    }
}
