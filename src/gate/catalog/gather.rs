//! One request put to every server, with each server's pages followed to their end.

use super::list::List;
use super::merge::{self, Merged, Share};
use super::{Catalog, SUBSCRIPTION_ID};
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

/// Long enough for `npx` to fetch a server. After it, the others' answers go out without this one's.
const ANSWER_WITHIN_MS: i64 = 45_000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;
const LISTEN: &str = "subscriptions/listen";
const MAX_RELAYED_SUBSCRIPTIONS: usize = 64;
const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";

pub struct Gather {
    /// The client's request. `None` when the catalog asks for itself.
    reply_to: Option<Id>,
    pub method: String,
    /// One for each of the policy's servers.
    parts: Vec<Part>,
    request: String,
    deadline: Option<i64>,
    /// An unknown method may have side effects, so it goes to one server at a time.
    in_turn: bool,
    /// Notifications that came before every server had acknowledged the subscription.
    early_news: Option<Vec<String>>,
}

#[derive(Default)]
struct Part {
    waiting_for: Option<Id>,
    acknowledgement: Option<String>,
    share: Share,
}

impl Gather {
    pub fn is_refresh(&self) -> bool {
        self.reply_to.is_none()
    }

    fn acknowledgements(&self) -> impl Iterator<Item = &str> + Clone {
        self.parts.iter().filter_map(|part| part.acknowledgement.as_deref())
    }
}

impl Catalog {
    pub(super) fn gather(&mut self, reply_to: Option<Id>, method: &str, request: &str, now: i64) {
        let is_prompt = List::from_method(method).is_some()
            || matches!(method, "initialize" | "server/discover" | "ping" | "logging/setLevel");
        let gather = Gather {
            reply_to,
            method: method.to_owned(),
            parts: self.servers.iter().map(|_| Part::default()).collect(),
            request: request.to_owned(),
            deadline: is_prompt.then_some(now + ANSWER_WITHIN_MS),
            in_turn: !is_prompt && method != LISTEN,
            early_news: (method == LISTEN).then(Vec::new),
        };
        let count = if gather.in_turn { 1 } else { usize::MAX };
        self.last_number += 1;
        let number = self.last_number;
        self.gathers.insert(number, gather);
        for server in self.servers_up().into_iter().take(count) {
            self.ask(number, server, None);
        }
        self.advance(number);
    }

    fn ask(&mut self, number: u64, server: ServerId, cursor: Option<&str>) {
        let id = self.new_id();
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        let mut line = json::set_in(&gather.request, &["id"], id.as_json());
        if let Some(cursor) = cursor {
            line = json::set_in(&line, &["params", "cursor"], cursor);
        }
        gather.parts[server.0].waiting_for = Some(id.clone());
        self.asked.insert(id, (number, server));
        self.send(server, line);
    }

    /// The gather in which `server` was asked `id`.
    fn gather_of(&mut self, server: ServerId, id: &Id) -> Option<(u64, &mut Gather)> {
        let (number, _) = *self.asked.get(id).filter(|(_, asked)| *asked == server)?;
        Some((number, self.gathers.get_mut(&number)?))
    }

    pub(super) fn on_part(&mut self, server: ServerId, id: &Id, line: &str) -> bool {
        let Some((number, gather)) = self.gather_of(server, id) else { return false };
        let Part { waiting_for, share, .. } = &mut gather.parts[server.0];
        *waiting_for = None;
        let has_ended = share.had_ended(&gather.method, line);
        let cursor = json::get_in(line, &["result", "nextCursor"])
            .filter(|cursor| *cursor != "null" && !has_ended);
        let is_endless = share.pages.len() >= MAX_PAGES
            || share.pages.iter().map(String::len).sum::<usize>() > MAX_LIST_BYTES;
        match json::get_in(line, &["result"]) {
            _ if has_ended => {}
            Some(_) if is_endless => {
                share.error =
                    Some(jsonrpc::error_object(ErrorCode::Internal, "its list does not end"))
            }
            Some(result) => share.add_page(&gather.method, result),
            None => share.error = json::get_in(line, &["error"]).map(str::to_owned),
        }
        let cursor =
            cursor.filter(|_| share.error.is_none() && List::from_method(&gather.method).is_some());
        let asks_next = gather.in_turn && share.lacks_method();
        self.asked.remove(id);
        if cursor.is_some() {
            self.ask(number, server, cursor);
        } else if asks_next
            && let Some(next) = self.servers_up().into_iter().find(|next| *next > server)
        {
            self.ask(number, next, None);
        }
        self.advance(number);
        true
    }

    /// A notification on the catalog's `subscription` with one server. That may have ended.
    pub(super) fn on_subscription_news(
        &mut self,
        server: ServerId,
        subscription: &Id,
        method: &str,
        line: &str,
    ) {
        let Some((number, gather)) = self.gather_of(server, subscription) else { return };
        let Some(client_id) = &gather.reply_to else { return };
        let line = json::set_in(line, SUBSCRIPTION_ID, client_id.as_json());
        match &mut gather.early_news {
            _ if method == ACKNOWLEDGED => gather.parts[server.0].acknowledgement = Some(line),
            Some(early) if early.len() < MAX_PAGES => early.push(line),
            _ => self.mail().to_client.push(line),
        }
        self.advance(number);
    }

    pub(super) fn note_relayed_subscription(&mut self, method: &str, line: &str) {
        let at = |path| json::get_in(line, path);
        if method == ACKNOWLEDGED
            && at(&["params", "notifications", "toolsListChanged"]) == Some("true")
        {
            let ids = &mut self.relayed_subscriptions;
            ids.extend(at(SUBSCRIPTION_ID).and_then(Id::parse).filter(|id| !ids.contains(id)));
            ids.drain(..ids.len().saturating_sub(MAX_RELAYED_SUBSCRIPTIONS));
        }
    }

    /// Announces a change of the gate's own making to each subscription that asked for such news.
    pub(super) fn tell_subscribers(&mut self, list: List, method: &str) {
        let filter = format!("{}ListChanged", list.result_key());
        let agrees =
            |line| json::get_in(line, &["params", "notifications", &filter]) == Some("true");
        let subscriptions = self.gathers.values().filter(|gather| {
            gather.method == LISTEN
                && gather.early_news.is_none()
                && gather.acknowledgements().any(agrees)
        });
        let news = |id: &Id| {
            json::set_in(&jsonrpc::notification(method, "{}"), SUBSCRIPTION_ID, id.as_json())
        };
        let relayed = self.relayed_subscriptions.iter().filter(|_| list == List::Tools);
        let lines: Vec<_> = subscriptions
            .filter_map(|gather| gather.reply_to.as_ref())
            .chain(relayed)
            .map(news)
            .collect();
        self.mail().to_client.extend(lines);
    }

    /// Sends whatever has become complete.
    fn advance(&mut self, number: u64) {
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        let is_complete = gather.parts.iter().all(|part| part.waiting_for.is_none());
        if gather
            .parts
            .iter()
            .all(|part| part.waiting_for.is_none() || part.acknowledgement.is_some())
            && let Some(early) = gather.early_news.take()
        {
            let acknowledgement = merge::acknowledgements(gather.acknowledgements());
            self.mail().to_client.extend(acknowledgement.into_iter().chain(early));
        }
        let Some(Gather { reply_to, method, parts, .. }) =
            is_complete.then(|| self.gathers.remove(&number)).flatten()
        else {
            return;
        };
        let merged = self.merge(&method, parts.into_iter().map(|part| part.share).collect());
        let Some(id) = reply_to else { return };
        let reply = match merged {
            Merged::Error(error) => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#),
            Merged::Result(result) if method == LISTEN => {
                jsonrpc::result(&id, json::set_in(&result, &SUBSCRIPTION_ID[1..], id.as_json()))
            }
            Merged::Result(result) => jsonrpc::result(&id, result),
        };
        self.mail().replies.push((id, reply));
    }

    /// The client has cancelled its request `id`.
    pub fn cancel(&mut self, id: &Id) {
        let cancelled =
            self.gathers.extract_if(|_, gather| gather.reply_to.as_ref() == Some(id)).next();
        let parts = cancelled.into_iter().flat_map(|(_, gather)| gather.parts);
        for (server, part) in self.policy.server_ids().zip(parts) {
            if let Some(asked) = part.waiting_for {
                self.asked.remove(&asked);
                self.send(server, jsonrpc::cancellation(&asked, "the client cancelled it"));
            }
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

    pub(super) fn fail_parts(&mut self, fails: impl Fn(&Gather, ServerId) -> bool, why: &str) {
        let is_failing = |(number, server): &(u64, ServerId)| {
            self.gathers.get(number).is_some_and(|gather| fails(gather, *server))
        };
        let failing = self.asked.iter().filter(|(_, part)| is_failing(part));
        for (id, server) in
            failing.map(|(id, (_, server))| (id.clone(), *server)).collect::<Vec<_>>()
        {
            let message = format!("server {} {why}", self.policy.server(server).key);
            self.on_part(server, &id, &jsonrpc::error(Some(&id), ErrorCode::Internal, message));
        }
    }
}
