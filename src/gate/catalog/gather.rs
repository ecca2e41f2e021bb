//! One of the client's requests, put to every server that it concerns.

use super::list::List;
use super::questions::Purpose;
use super::share::Share;
use super::{Catalog, SUBSCRIPTION_ID};
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, Id};

pub const LISTEN: &str = "subscriptions/listen";

pub struct Gather {
    pub reply_to: Id,
    pub method: String,
    pub request: String,
    /// By server.
    pub shares: Vec<Share>,
    pub manner: Manner,
}

pub enum Manner {
    /// It is answered by a deadline, with what has come.
    Promptly,
    /// An unknown method may have side effects, so it goes to one server at a time.
    InTurn,
    Subscription {
        /// By server.
        acknowledgements: Vec<Option<String>>,
        /// Until the client has its acknowledgement: when that is due, and the news so far.
        early: Option<(i64, Vec<String>)>,
    },
}

impl Gather {
    pub fn acknowledge_by(&self) -> Option<i64> {
        match &self.manner {
            Manner::Subscription { early: Some((due, _)), .. } => Some(*due),
            _ => None,
        }
    }
}

pub fn is_prompt(method: &str) -> bool {
    List::from_method(method).is_some()
        || matches!(method, "initialize" | "server/discover" | "ping" | "logging/setLevel")
}

impl Catalog {
    /// `since` is when the client asked.
    pub(super) fn gather(&mut self, reply_to: Id, method: &str, request: &str, since: i64) {
        let manner = match method {
            LISTEN => Manner::Subscription {
                acknowledgements: vec![None; self.servers.len()],
                early: Some((since + self.max_wait_ms, Vec::new())),
            },
            _ if is_prompt(method) => Manner::Promptly,
            _ => Manner::InTurn,
        };
        let (number, list, mut shares) = (self.new_number(), List::from_method(method), Vec::new());
        for server in self.policy.server_ids() {
            let is_taken = shares.iter().any(Share::is_awaited);
            // Asked again, a server that is always slow would be left out again.
            let late = list.and_then(|list| self.missed.remove(&(server, list))).flatten();
            shares.push(match (late, &manner) {
                _ if !self.has_declared(server, method) => Share::Nothing,
                _ if !self.is_up(server) => Share::Absent,
                (Some(pages), _) => Share::Given(pages),
                (None, Manner::InTurn) if is_taken => Share::Nothing,
                (None, _) => {
                    let due = is_prompt(method).then(|| self.due(server, method, since));
                    self.ask(server, (method, request), Purpose::Gather(number), due);
                    Share::Awaited
                }
            });
        }
        let (method, request) = (method.to_owned(), request.to_owned());
        self.gathers.insert(number, Gather { reply_to, method, request, shares, manner });
        self.advance(number);
    }

    /// Asks a server that was not asked at first.
    pub(super) fn join(&mut self, number: u64, server: ServerId) {
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        gather.shares[server.0] = Share::Awaited;
        let (method, request) = (gather.method.clone(), gather.request.clone());
        self.ask(server, (&method, &request), Purpose::Gather(number), None);
    }

    pub(super) fn fill(&mut self, number: u64, server: ServerId, share: Share) {
        let Some(gather) = self.gathers.get_mut(&number) else { return };
        let asks_next = matches!(gather.manner, Manner::InTurn) && share.lacks_method();
        gather.shares[server.0] = share;
        if asks_next && let Some(next) = self.servers_up().into_iter().find(|next| *next > server) {
            self.join(number, next);
        }
        self.advance(number);
    }

    pub(super) fn fill_unanswered(&mut self, number: u64, server: ServerId, why: &str) {
        // A server that gives no answer to a probe may be one that only knows `initialize`.
        let is_dispensable = |gather: &Gather| {
            matches!(gather.manner, Manner::Promptly) && gather.method != "server/discover"
        };
        let share = match self.gathers.get(&number).is_some_and(is_dispensable) {
            true => Share::Absent,
            false => Share::failure(&format!("server {} {why}", self.policy.server(server).key)),
        };
        self.fill(number, server, share);
    }

    /// Sends whatever has become complete.
    fn advance(&mut self, number: u64) {
        self.acknowledge_subscriptions();
        let is_complete = |gather: &Gather| !gather.shares.iter().any(Share::is_awaited);
        let is_complete = self.gathers.get(&number).is_some_and(is_complete);
        let Some(Gather { reply_to: id, method, shares, .. }) =
            is_complete.then(|| self.gathers.remove(&number)).flatten()
        else {
            return;
        };
        let reply = match self.merge(&method, shares) {
            Err(error) => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#),
            Ok(result) if method == LISTEN => {
                jsonrpc::result(&id, json::set_in(&result, &SUBSCRIPTION_ID[1..], id.as_json()))
            }
            Ok(result) => jsonrpc::result(&id, result),
        };
        self.mail().replies.push((id, reply));
    }

    pub(super) fn is_gathering(&self, method: &str) -> bool {
        self.gathers.values().any(|gather| gather.method == method)
    }

    /// The client has cancelled its request `id`.
    pub fn cancel(&mut self, id: &Id) {
        let cancelled = self.gathers.iter().find(|(_, gather)| gather.reply_to == *id);
        let Some((&number, _)) = cancelled else { return };
        self.gathers.remove(&number);
        self.mail().has_news = true;
        let asked = self.asked.extract_if(|_, asked| asked.purpose == Purpose::Gather(number));
        for (id, question) in asked.collect::<Vec<_>>() {
            self.send(question.server, jsonrpc::cancellation(&id, "the client cancelled it"));
        }
    }
}
