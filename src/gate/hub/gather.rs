//! One request put to every server, with each server's pages followed to their end.

use super::catalog::List;
use super::{Hub, SUBSCRIPTION_ID, merge};
use crate::json;
use crate::jsonrpc::{self, INTERNAL_ERROR, Id, METHOD_NOT_FOUND};

/// Long enough for `npx` to fetch a server. After it, the others' answers go out without this one's.
const ANSWER_WITHIN_MS: i64 = 45_000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;
const LISTEN: &str = "subscriptions/listen";
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

pub struct Gather {
    /// The client's request. `None` when the hub asks for its own catalog.
    pub reply_to: Option<Id>,
    pub method: String,
    pub parts: Vec<Part>,
    request: String,
    deadline: Option<i64>,
    /// An unknown method may have side effects, so it goes to one server at a time.
    in_turn: bool,
    /// Notifications that came before every server had acknowledged the subscription.
    early_news: Option<Vec<String>>,
}

/// One server's share.
#[derive(Default)]
pub struct Part {
    waiting_for: Option<Id>,
    acknowledgement: Option<String>,
    /// The `result` of each page.
    pub pages: Vec<String>,
    pub error: Option<String>,
}

impl Gather {
    pub fn is_refresh(&self) -> bool {
        self.reply_to.is_none()
    }
}

impl Part {
    pub fn lacks_method(&self) -> bool {
        let code = self.error.as_ref().and_then(|error| json::get_in(error, &["code"]));
        code == Some(&METHOD_NOT_FOUND.to_string())
    }
}

impl Hub {
    pub(super) fn gather(&mut self, reply_to: Option<Id>, method: &str, request: &str, now: i64) {
        let is_prompt = List::from_method(method).is_some()
            || matches!(method, "initialize" | "server/discover" | "ping" | "logging/setLevel");
        let gather = Gather {
            reply_to,
            method: method.to_owned(),
            parts: self.alive.iter().map(|_| Part::default()).collect(),
            request: request.to_owned(),
            deadline: is_prompt.then_some(now + ANSWER_WITHIN_MS),
            in_turn: !is_prompt && method != LISTEN,
            early_news: (method == LISTEN).then(Vec::new),
        };
        let count = if gather.in_turn { 1 } else { usize::MAX };
        self.last_number += 1;
        let number = self.last_number;
        self.gathers.insert(number, gather);
        for server in self.alive_from(0).into_iter().take(count) {
            self.ask(number, server, None);
        }
        self.advance(number);
    }

    fn alive_from(&self, first: usize) -> Vec<usize> {
        (first..self.alive.len()).filter(|server| self.alive[*server]).collect()
    }

    fn ask(&mut self, number: u64, server: usize, cursor: Option<&str>) {
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        self.last_number += 1;
        let id = Id::from_string(&format!("{}-{}", self.id_prefix, self.last_number));
        let mut line = json::set_in(&gather.request, &["id"], id.as_json());
        if let Some(cursor) = cursor {
            line = json::set_in(&line, &["params", "cursor"], cursor);
        }
        gather.parts[server].waiting_for = Some(id.clone());
        self.asked.insert(id, (number, server));
        self.mail.to_servers.push((server, line));
    }

    pub fn asked(&self, server: usize, id: &Id) -> bool {
        self.asked.get(id).is_some_and(|(_, asked)| *asked == server)
    }

    pub fn on_response(&mut self, id: &Id, line: &str) {
        let Some((number, server)) = self.asked.remove(id) else { return };
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        let part = &mut gather.parts[server];
        part.waiting_for = None;
        let cursor = json::get_in(line, &["result", "nextCursor"])
            .filter(|cursor| !["null", "\"\""].contains(cursor));
        let cursor = cursor.filter(|_| List::from_method(&gather.method).is_some());
        let is_endless = part.pages.len() >= MAX_PAGES
            || part.pages.iter().map(String::len).sum::<usize>() > MAX_LIST_BYTES;
        match json::get_in(line, &["result"]) {
            Some(_) if is_endless => part.error = Some(error_object("its list does not end")),
            Some(result) => part.pages.push(result.to_owned()),
            None => part.error = json::get_in(line, &["error"]).map(str::to_owned),
        }
        if part.error.is_none() && cursor.is_some() {
            self.ask(number, server, cursor);
        } else if gather.in_turn
            && part.lacks_method()
            && let Some(&next) = self.alive_from(server + 1).first()
        {
            self.ask(number, next, None);
        }
        self.advance(number);
    }

    /// A notification on the hub's `subscription` with one server.
    pub(super) fn on_subscription_news(&mut self, subscription: &Id, method: &str, line: &str) {
        let Some(&(number, server)) = self.asked.get(subscription) else { return };
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        let Some(client_id) = &gather.reply_to else { return };
        let line = json::set_in(line, SUBSCRIPTION_ID, client_id.as_json());
        match &mut gather.early_news {
            _ if method == ACKNOWLEDGED => gather.parts[server].acknowledgement = Some(line),
            Some(early) if early.len() < MAX_PAGES => early.push(line),
            _ => self.mail.to_client.push(line),
        }
        self.advance(number);
    }

    /// Announces a change of the gate's own making to each subscription that asked for such news.
    pub(super) fn tell_subscribers(&mut self, list: List, method: &str) {
        let filter = format!("{}ListChanged", list.result_key());
        for gather in self
            .gathers
            .values()
            .filter(|gather| gather.method == LISTEN && gather.early_news.is_none())
        {
            let mut acknowledgements =
                gather.parts.iter().filter_map(|part| part.acknowledgement.as_ref());
            let is_agreed = acknowledgements.any(|line| {
                json::get_in(line, &["params", "notifications", &filter]) == Some("true")
            });
            if let Some(id) = gather.reply_to.as_ref().filter(|_| is_agreed) {
                self.mail.to_client.push(json::set_in(
                    &jsonrpc::notification(method, "{}"),
                    SUBSCRIPTION_ID,
                    id.as_json(),
                ));
            }
        }
    }

    /// Sends whatever has become complete.
    fn advance(&mut self, number: u64) {
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        if gather
            .parts
            .iter()
            .all(|part| part.waiting_for.is_none() || part.acknowledgement.is_some())
            && let Some(early) = gather.early_news.take()
        {
            let acknowledgements: Vec<_> =
                gather.parts.iter().filter_map(|part| part.acknowledgement.as_deref()).collect();
            self.mail
                .to_client
                .extend(merge::acknowledgements(&acknowledgements).into_iter().chain(early));
        }
        if gather.parts.iter().all(|part| part.waiting_for.is_none())
            && let Some(gather) = self.gathers.remove(&number)
        {
            let merged = self.merge(&gather);
            if let Some(id) = gather.reply_to {
                let (key, body) =
                    merged.map_or_else(|error| ("error", error), |result| ("result", result));
                let mut reply = format!(r#"{{"jsonrpc":"2.0","id":{id},"{key}":{body}}}"#);
                if gather.method == LISTEN && key == "result" {
                    reply = json::set_in(
                        &reply,
                        &["result", "_meta", SUBSCRIPTION_ID[2]],
                        id.as_json(),
                    );
                }
                self.mail.replies.push((id, reply));
            }
        }
    }

    /// The client has cancelled its request `id`.
    pub fn cancel(&mut self, id: &Id) {
        let number = self
            .gathers
            .iter()
            .find(|(_, gather)| gather.reply_to.as_ref() == Some(id))
            .map(|(number, _)| *number);
        let parts = number
            .and_then(|number| self.gathers.remove(&number))
            .into_iter()
            .flat_map(|gather| gather.parts);
        for (server, asked) in
            parts.enumerate().filter_map(|(server, part)| Some((server, part.waiting_for?)))
        {
            self.asked.remove(&asked);
            self.mail
                .to_servers
                .push((server, jsonrpc::cancellation(&asked, "the client cancelled it")));
        }
    }

    pub fn next_deadline(&self) -> Option<i64> {
        self.gathers.values().filter_map(|gather| gather.deadline).min()
    }

    pub fn on_tick(&mut self, now: i64) {
        self.fail_parts(
            |gather, _| gather.deadline.is_some_and(|at| at <= now),
            "did not answer in time",
        );
    }

    pub(super) fn fail_parts(&mut self, fails: impl Fn(&Gather, usize) -> bool, why: &str) {
        let is_failing = |(number, server): &(u64, usize)| {
            self.gathers.get(number).is_some_and(|gather| fails(gather, *server))
        };
        let failing: Vec<_> = self
            .asked
            .iter()
            .filter(|(_, part)| is_failing(part))
            .map(|(id, (_, server))| (id.clone(), *server))
            .collect();
        for (id, server) in failing {
            let message = format!("server {} {why}", self.policy.servers[server].key);
            self.on_response(&id, &jsonrpc::error(Some(&id), INTERNAL_ERROR, &message));
        }
    }
}

pub fn error_object(message: &str) -> String {
    serde_json::json!({"code": INTERNAL_ERROR, "message": message}).to_string()
}
