//! One client's open responses, and which of them each of the gate's lines belongs on.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tokio::sync::mpsc::UnboundedSender;

use super::message::Message;
use crate::transport::Charge;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, ErrorCode, Id};
use crate::wire::mcp;

/// Of what a server says while its client has no response open.
const MAX_UNSENT_BYTES: usize = 64 << 10;

/// Numbers the responses of the whole gateway.
pub type Key = u64;

pub struct Outgoing {
    pub line: String,
    pub charge: Charge,
    pub is_reply: bool,
}

pub struct Response {
    pub key: Key,
    pub lines: UnboundedSender<Outgoing>,
    /// Otherwise it takes only its reply.
    pub is_stream: bool,
}

struct Exchange {
    response: Response,
    /// As the gate knows them.
    id: Id,
    token: Option<Id>,
    /// As the client wrote them, if that differs.
    own: Option<(Id, Option<Id>)>,
    is_subscription: bool,
}

#[derive(Default)]
pub struct Exchanges {
    open: BTreeMap<Key, Exchange>,
    by_id: HashMap<Id, Key>,
    by_token: HashMap<Id, Key>,
    /// The answer to a GET.
    standing: Option<Response>,
    unsent: VecDeque<String>,
    unsent_bytes: usize,
}

impl Response {
    fn send(&self, line: String, charge: Charge, is_reply: bool) {
        if is_reply || self.is_stream {
            let _ = self.lines.send(Outgoing { line, charge, is_reply });
        }
    }

    pub fn fail(self, id: &Id, code: ErrorCode, why: &str) {
        self.send(jsonrpc::error(Some(id), code, why), None, true);
    }
}

impl Exchanges {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_listening(&self) -> bool {
        self.standing.is_some()
    }

    /// Gives the line for the gate. A stateless client's requests may all have one id, so each gets ours.
    pub fn begin(&mut self, request: Message, id: Id, response: Response) -> Option<String> {
        let (key, is_subscription) = (response.key, request.is("subscriptions/listen"));
        let (line, id, token, own) = if request.is_stateless {
            let (line, token) = mcp::renumbered(&request.line, &key.into());
            (line, key.into(), token.as_ref().map(|_| key.into()), Some((id, token)))
        } else {
            let token = json::get_in(&request.line, mcp::REQUEST_TOKEN).and_then(Id::parse);
            (request.line, id, token, None)
        };
        if self.by_id.contains_key(&id) {
            let why = format!("the id {id} belongs to a request that is still in flight");
            response.fail(&id, ErrorCode::InvalidRequest, &why);
            return None;
        }
        self.by_id.insert(id.clone(), key);
        token.iter().for_each(|token| _ = self.by_token.entry(token.clone()).or_insert(key));
        self.catch_up(&response);
        self.open.insert(key, Exchange { response, id, token, own, is_subscription });
        Some(line)
    }

    /// It takes the place of any that the client has left behind.
    pub fn listen(&mut self, response: Response) {
        self.catch_up(&response);
        self.standing = Some(response);
    }

    fn catch_up(&mut self, response: &Response) {
        if response.is_stream {
            self.unsent.drain(..).for_each(|line| response.send(line, None, false));
            self.unsent_bytes = 0;
        }
    }

    /// Gives the id of a request that was still waiting there.
    pub fn close(&mut self, key: Key) -> Option<Id> {
        self.standing.take_if(|response| response.key == key);
        self.take(key).map(|exchange| exchange.id)
    }

    /// False if it was not open.
    pub fn close_request(&mut self, id: &Id) -> bool {
        self.by_id.get(id).copied().and_then(|key| self.take(key)).is_some()
    }

    pub fn fail_all(&mut self, why: &str) {
        for key in self.open.keys().copied().collect::<Vec<_>>() {
            if let Some(Exchange { response, id, own, .. }) = self.take(key) {
                response.fail(&own.map_or(id, |(own, _)| own), ErrorCode::Internal, why);
            }
        }
    }

    fn take(&mut self, key: Key) -> Option<Exchange> {
        let exchange = self.open.remove(&key)?;
        self.by_id.remove(&exchange.id);
        exchange
            .token
            .as_ref()
            .filter(|it| self.by_token.get(it) == Some(&key))
            .map(|it| self.by_token.remove(it));
        Some(exchange)
    }

    /// Gives the gate's answer to a server's request that cannot reach the client.
    pub fn deliver(&mut self, line: String, charge: Charge, is_stateless: bool) -> Option<String> {
        let message = Object::parse(&line).unwrap_or_default();
        let (id, method) =
            (message.get("id").and_then(Id::parse), message.string("method").map(String::from));
        let Some(method) = method else {
            let Exchange { response, own, .. } = self.take(*self.by_id.get(&id?)?)?;
            let renamed = own.map(|(own, _)| mcp::as_reply_to(&line, &own));
            response.send(renamed.unwrap_or(line), charge, true);
            return None;
        };
        let is_delivered = match is_stateless {
            true => id.is_none() && self.tell_stateless(&method, line, charge).is_some(),
            false => self.tell_greeted(&method, line, charge),
        };
        let why = "the client has no open stream that could take this request";
        id.filter(|_| !is_delivered).map(|id| jsonrpc::error(Some(&id), ErrorCode::Internal, why))
    }

    /// A stdio server does not say which request a line is about. Any of this client's streams will do.
    fn tell_greeted(&mut self, method: &str, line: String, charge: Charge) -> bool {
        let token = json::get_in(&line, mcp::PROGRESS_TOKEN).and_then(Id::parse);
        let named = token.and_then(|token| self.open.get(self.by_token.get(&token)?));
        let newest = self.open.values().map(|it| &it.response).rfind(|it| it.is_stream);
        let is_general = method.ends_with("/list_changed") || method.ends_with("/updated");
        let standing = self.standing.as_ref();
        let response = if is_general { standing.or(newest) } else { newest.or(standing) };
        match named.map(|it| &it.response).or(response) {
            Some(response) => response.send(line, charge, false),
            None if self.unsent_bytes + line.len() > MAX_UNSENT_BYTES => return false,
            None => {
                self.unsent_bytes += line.len();
                self.unsent.push_back(line);
            }
        }
        true
    }

    /// What names no request goes to the only one that is open, or nowhere.
    fn tell_stateless(&mut self, method: &str, line: String, charge: Charge) -> Option<()> {
        let Some(place) = mcp::request_named_in(method, &line) else {
            let mut requests = self.open.values().filter(|it| !it.is_subscription);
            let only = requests
                .next()
                .filter(|_| requests.next().is_none() && method == "notifications/message")?;
            only.response.send(line, charge, false);
            return Some(());
        };
        let key = Id::parse(json::get_in(&line, place)?)?.number()?;
        if method == mcp::CANCELLED {
            return self.take(key).map(drop);
        }
        let Exchange { response, own, .. } = self.open.get(&key)?;
        let (id, token) = own.as_ref()?;
        let own = if place == mcp::PROGRESS_TOKEN { token.as_ref()? } else { id };
        response.send(json::set_in(&line, place, own.as_json()), charge, false);
        Some(())
    }
}
