//! One process or session of a shared server. It sees a single client, and ids that are ours.
//!
//! What cannot be traced to one tenant is not passed on: its log, and its requests to a client.

use std::collections::HashMap;
use std::process::ExitStatus;

use hashlink::LruCache;
use serde_json::json;
use tokio::sync::mpsc::UnboundedSender;

use crate::transport::lines::{Line, Outlet};
use crate::transport::news::Listener;
use crate::transport::{Allowance, Charge, Fate, News, Order, Unanswered};
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, ErrorCode, Id, Outline, Waiter};
use crate::wire::{SERVER_NAME, mcp};

/// A tenant that leaves more than this unread loses replies, so that it holds up no other.
const UNREAD_BYTES: u32 = 32 << 20;
const TASKS_REMEMBERED: usize = 100_000;
const GREETING_ID: u64 = 0;
const TASKS: &str = "io.modelcontextprotocol/tasks";

pub type TenantId = u64;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Greeted,
    Stateless,
}

impl Style {
    fn shares(self, method: &str) -> bool {
        match method {
            "initialize" | "logging/setlevel" | "tasks/list" => false,
            "resources/subscribe" | "resources/unsubscribe" => false,
            "tasks/result" => self == Self::Greeted,
            _ => true,
        }
    }
}

fn declares_tasks(request: &str) -> bool {
    json::get_in(request, &["params", "_meta", mcp::CAPABILITIES_KEY, "extensions", TASKS])
        .is_some()
}

pub struct Instance {
    key: String,
    pub style: Style,
    outlet: Outlet,
    /// Dropping it stops the server.
    _orders: UnboundedSender<Order>,
    tenants: HashMap<TenantId, Tenant>,
    /// By the id that the server was given, which is also its progress token.
    requests: HashMap<u64, Request>,
    last_id: u64,
    greeting: Greeting,
    tasks: LruCache<String, TenantId>,
    has_served: bool,
}

struct Tenant {
    hear: Listener,
    unread: Allowance,
    requests: HashMap<Id, u64>,
}

struct Request {
    tenant: TenantId,
    id: Id,
    progress_token: Option<Id>,
}

enum Greeting {
    /// Each with the revision that it asked for. The server has been asked unless there are none.
    Awaited(Vec<(TenantId, Id, String)>),
    Answered(String),
}

impl Instance {
    pub fn new(key: &str, style: Style, outlet: Outlet, orders: UnboundedSender<Order>) -> Self {
        Self {
            key: key.to_owned(),
            style,
            outlet,
            _orders: orders,
            tenants: HashMap::new(),
            requests: HashMap::new(),
            last_id: GREETING_ID,
            greeting: Greeting::Awaited(Vec::new()),
            tasks: LruCache::new(TASKS_REMEMBERED),
            has_served: false,
        }
    }

    pub fn admit(&mut self, tenant: TenantId, hear: Listener) {
        let unread = Allowance::new(UNREAD_BYTES);
        self.tenants.insert(tenant, Tenant { hear, unread, requests: HashMap::new() });
    }

    pub fn has(&self, tenant: TenantId) -> bool {
        self.tenants.contains_key(&tenant)
    }

    /// One that has only refused, as a server does that lacks this style, ends with its last tenant.
    pub fn goes_on_without(&mut self, tenant: TenantId) -> bool {
        for id in self.tenants.remove(&tenant).into_iter().flat_map(|it| it.requests.into_values())
        {
            self.requests.remove(&id);
            self.write(jsonrpc::cancellation(&Id::from(id), "its client has left"));
        }
        self.has_served || !self.tenants.is_empty()
    }

    pub fn end(self, mut status: Option<ExitStatus>) {
        self.tenants.values().for_each(|tenant| (tenant.hear)(News::Gone(status.take())));
    }

    pub fn send(&mut self, tenant: TenantId, line: &str, charge: Charge) {
        let message = Object::parse(line).unwrap_or_default();
        let method = json::fold_case(message.string("method").unwrap_or_default().trim());
        let Some(id) = message.get("id").and_then(Id::parse).filter(|_| !method.is_empty()) else {
            return self.cancel(tenant, &method, line);
        };
        let text_at = |path: &[&str]| json::get_in(line, path).and_then(json::string);
        let task = text_at(&["params", "taskId"]).filter(|_| method.starts_with("tasks/"));
        let task = task.or_else(|| text_at(mcp::RELATED_TASK));
        let is_own = task.as_ref().map(|task| self.tasks.peek(&**task) == Some(&tenant));
        let refuse = |code, why| jsonrpc::error(Some(&id), code, why);
        let reply = match (&*method, is_own) {
            ("initialize", _) if self.style == Style::Greeted => {
                return self.greet(
                    tenant,
                    id,
                    text_at(&["params", "protocolVersion"]).unwrap_or_default().into(),
                );
            }
            ("logging/setlevel", _) if self.style == Style::Greeted => jsonrpc::result(&id, "{}"),
            (method, _) if !self.style.shares(method) => {
                refuse(ErrorCode::MethodNotFound, "a shared server does not offer that")
            }
            (_, Some(false)) if self.style == Style::Stateless && !declares_tasks(line) => {
                let error =
                    refuse(ErrorCode::MissingCapability, "this client has not declared tasks");
                let needed = json!({"requiredCapabilities": {"extensions": {TASKS: {}}}});
                json::set_in(&error, &["error", "data"], &needed.to_string())
            }
            (_, Some(false)) => refuse(ErrorCode::InvalidParams, "this client has no such task"),
            (_, None) if method.starts_with("tasks/") => {
                refuse(ErrorCode::InvalidParams, "params.taskId must be a string")
            }
            _ => return self.forward(tenant, id, line, charge),
        };
        self.tell(tenant, None, reply);
    }

    fn forward(&mut self, tenant: TenantId, id: Id, line: &str, charge: Charge) {
        self.last_id += 1;
        let (line, progress_token) = mcp::renumbered(line, &Id::from(self.last_id));
        self.tenants.get_mut(&tenant).map(|it| it.requests.insert(id.clone(), self.last_id));
        self.requests.insert(self.last_id, Request { tenant, id, progress_token });
        let _ = self.outlet.send((line, charge));
    }

    /// No other notification or response of a tenant's is the server's concern.
    fn cancel(&mut self, tenant: TenantId, method: &str, line: &str) {
        let named = json::get_in(line, mcp::CANCELLED_ID).and_then(Id::parse);
        let ours = named
            .filter(|_| method == mcp::CANCELLED)
            .and_then(|id| self.tenants.get_mut(&tenant)?.requests.remove(&id));
        if let Some(id) = ours {
            self.requests.remove(&id);
            self.write(json::set_in(line, mcp::CANCELLED_ID, &id.to_string()));
        }
    }

    fn greet(&mut self, tenant: TenantId, id: Id, version: String) {
        match &mut self.greeting {
            Greeting::Answered(reply) => {
                // Revisions are dates, and a server speaks all that are older than its answer.
                let place = ["result", "protocolVersion"];
                let newest = json::get_in(reply, &place).and_then(json::string).unwrap_or_default();
                let is_older = mcp::GREETED_REVISIONS.contains(&&*version) && *version < *newest;
                let reply = json::set_in(
                    reply,
                    &place,
                    &json::quote(if is_older { &version } else { &newest }),
                );
                self.tell(tenant, None, json::set_in(&reply, &["id"], id.as_json()));
            }
            Greeting::Awaited(waiting) => {
                waiting.push((tenant, id, version));
                if waiting.len() == 1 {
                    let client = json!({"name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION")});
                    let params = json!({"protocolVersion": mcp::GREETED_REVISIONS.last(), "capabilities": {}, "clientInfo": client});
                    self.write(json::set_in(
                        &jsonrpc::notification("initialize", params),
                        &["id"],
                        &GREETING_ID.to_string(),
                    ));
                }
            }
        }
    }

    fn take_greeters(&mut self) -> Vec<(TenantId, Id, String)> {
        match &mut self.greeting {
            Greeting::Awaited(waiting) => std::mem::take(waiting),
            Greeting::Answered(_) => Vec::new(),
        }
    }

    fn on_greeted(&mut self, reply: &str) {
        let waiting = self.take_greeters();
        if json::get_in(reply, &["result"]).is_none() || waiting.is_empty() {
            let fail = |(tenant, id, _): &(_, Id, _)| {
                self.tell(*tenant, None, json::set_in(reply, &["id"], id.as_json()))
            };
            return waiting.iter().for_each(fail);
        }
        let lacking: [&[&str]; 3] = [&["logging"], &["resources", "subscribe"], &["tasks", "list"]];
        let without = |reply: String, path: &[&str]| {
            json::remove_in(&reply, &[&["result", "capabilities"], path].concat()).unwrap_or(reply)
        };
        self.greeting = Greeting::Answered(lacking.into_iter().fold(reply.to_owned(), without));
        self.has_served = true;
        self.write(jsonrpc::notification("notifications/initialized", "{}"));
        waiting.into_iter().for_each(|(tenant, id, version)| self.greet(tenant, id, version));
    }

    pub fn hear(&mut self, news: News) {
        match news {
            News::Line(Line::Whole(bytes), _) => match str::from_utf8(&bytes) {
                Ok(line) => match json::items(line) {
                    Some(batch) => batch.for_each(|message| self.on_message(message)),
                    None => self.on_message(line),
                },
                Err(_) => self.on_unusable(Outline::of(&bytes).waiter(), "is not UTF-8"),
            },
            News::Line(Line::Oversized { bytes, waiter }, _) => {
                self.on_unusable(waiter, &format!("is {bytes} bytes, over the limit"))
            }
            News::Unanswered(request) => self.fail(request),
            News::Changed(change) => {
                self.tenants.values().for_each(|it| (it.hear)(News::Changed(change)))
            }
            News::Gone(_) | News::Back(_) => {}
        }
    }

    fn on_unusable(&mut self, waiter: Waiter, fault: &str) {
        let why = format!("wrote a line that {fault}");
        tracing::warn!("server {} {why}", self.key);
        if let Waiter::Receiver(id) = waiter {
            self.fail(Unanswered { id, why, fate: Fate::Unknown });
        }
    }

    fn fail(&mut self, Unanswered { id, why, fate }: Unanswered) {
        let failed = match id.number() {
            Some(GREETING_ID) => {
                self.take_greeters().into_iter().map(|(tenant, id, _)| (tenant, id)).collect()
            }
            number => Vec::from_iter(self.take_request(number).map(|it| (it.tenant, it.id))),
        };
        for (tenant, id) in failed {
            let news = News::Unanswered(Unanswered { id, why: why.clone(), fate });
            if let Some(Tenant { hear, .. }) = self.tenants.get(&tenant) {
                hear(news)
            }
        }
    }

    fn take_request(&mut self, id: Option<u64>) -> Option<Request> {
        let request = self.requests.remove(&id?)?;
        self.tenants.get_mut(&request.tenant)?.requests.remove(&request.id);
        Some(request)
    }

    fn on_message(&mut self, line: &str) {
        let Ok(message) = Object::parse(line) else {
            return self.on_unusable(Outline::of(line.as_bytes()).waiter(), "is not a JSON object");
        };
        match (message.get("id").and_then(Id::parse), message.string("method")) {
            (Some(id), Some(method)) if method == "ping" => self.write(jsonrpc::result(&id, "{}")),
            (Some(id), Some(_)) => {
                let why = "this server is shared, so the gateway cannot tell which client to ask";
                self.write(jsonrpc::error(Some(&id), ErrorCode::MethodNotFound, why))
            }
            (None, Some(method)) => _ = self.on_notification(&method, line),
            (Some(id), None) if id.number() == Some(GREETING_ID) => self.on_greeted(line),
            (Some(id), None) => {
                let Some(Request { tenant, id, .. }) = self.take_request(id.number()) else {
                    return;
                };
                let result = message.object("result");
                self.has_served |= result.is_some();
                let task = result.and_then(|it| {
                    json::string(
                        it.get("taskId").or_else(|| json::get_in(it.get("task")?, &["taskId"]))?,
                    )
                });
                if let Some(task) = task.filter(|task| !self.tasks.contains_key(&**task)) {
                    self.tasks.insert(task.into_owned(), tenant);
                }
                self.tell(tenant, Some(&id), mcp::as_reply_to(line, &id));
            }
            (None, None) => {}
        }
    }

    fn on_notification(&self, method: &str, line: &str) -> Option<()> {
        let task = json::get_in(line, &["params", "taskId"])
            .filter(|_| method.starts_with("notifications/tasks"));
        let task_owner = task.map(|task| self.tasks.peek(&*json::string(task)?).copied());
        let Some(place) = mcp::request_named_in(method, line) else {
            match task_owner {
                Some(owner) => self.tell(owner?, None, line.to_owned()),
                None if method.ends_with("/list_changed") => {
                    self.tenants.keys().for_each(|tenant| self.tell(*tenant, None, line.to_owned()))
                }
                None => {}
            }
            return None;
        };
        let request = self.requests.get(&Id::parse(json::get_in(line, place)?)?.number()?)?;
        let own = if place == mcp::PROGRESS_TOKEN {
            request.progress_token.as_ref()?
        } else {
            &request.id
        };
        (task_owner.is_none_or(|owner| owner == Some(request.tenant)))
            .then(|| self.tell(request.tenant, None, json::set_in(line, place, own.as_json())))
    }

    /// `answers` is the request that fails if there is no room for the line.
    fn tell(&self, tenant: TenantId, answers: Option<&Id>, line: String) {
        let Some(Tenant { hear, unread, .. }) = self.tenants.get(&tenant) else { return };
        match (unread.try_charge(line.len()), answers) {
            (None, Some(id)) => {
                let why = "answered, but this client has left too much unread".to_owned();
                hear(News::Unanswered(Unanswered { id: id.clone(), why, fate: Fate::Unknown }))
            }
            (None, None) => {}
            (charge, _) => hear(News::Line(Line::Whole(line.into_bytes()), charge)),
        }
    }

    fn write(&self, line: String) {
        let _ = self.outlet.send((line, None));
    }
}
