//! The catalog's own requests: each to one server, with its pages followed to their end.

use super::Catalog;
use super::list::List;
use super::share::{self, Pages, Paging, Share};
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, Id};

/// For a server that has said nothing since it missed a deadline.
const GRACE_MS: i64 = 1000;

pub struct Question {
    pub server: ServerId,
    pub method: String,
    pub request: String,
    pub purpose: Purpose,
    pub due: Option<i64>,
    /// The server has said since that this list has changed.
    pub is_outdated: bool,
    number: u64,
    pages: Pages,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Gather(u64),
    /// A request waits to learn whether it is this server's.
    Routing,
    /// A call waits to learn whether its tool fits its pin.
    Pins {
        retries: u8,
    },
    /// Nothing waits for it, and its answer is still taken.
    Late,
}

/// A request on the client's own terms: from 2026-07-28, each carries its version in `_meta`.
pub fn on_terms_of(request: &str, method: &str) -> String {
    let meta = json::get_in(request, &["params", "_meta"])
        .filter(|meta| meta.starts_with('{'))
        .unwrap_or("{}");
    let without_token = json::remove_in(meta, &["progressToken"]);
    let params = json::set_in("{}", &["_meta"], without_token.as_deref().unwrap_or(meta));
    jsonrpc::notification(method, params)
}

impl Catalog {
    pub(super) fn ask(
        &mut self,
        server: ServerId,
        (method, request): (&str, &str),
        purpose: Purpose,
        due: Option<i64>,
    ) {
        let question = Question {
            server,
            method: method.to_owned(),
            request: request.to_owned(),
            purpose,
            due,
            is_outdated: false,
            number: self.new_number(),
            pages: Pages::new(),
        };
        self.put(question, None);
    }

    pub(super) fn put(&mut self, question: Question, cursor: Option<&str>) {
        let number = self.new_number();
        let id = Id::from_string(&format!("{}-{number}", self.id_prefix));
        let mut line = json::set_in(&question.request, &["id"], id.as_json());
        if let Some(cursor) = cursor {
            line = json::set_in(&line, &["params", "cursor"], cursor);
        }
        self.send(question.server, line);
        self.asked.insert(id, question);
    }

    /// One that has kept the client waiting does not get to do so again.
    pub(super) fn due(&self, server: ServerId, method: &str, since: i64) -> i64 {
        let usual = since + self.max_wait_ms;
        match self.late_questions(server, method).next() {
            Some(_) => self.now,
            None if self.servers[server.0].is_silent => usual.min(self.now + GRACE_MS),
            None => usual,
        }
    }

    /// Whether it answers a request that the catalog made of that server.
    pub fn on_response(&mut self, server: ServerId, id: &Id, line: &str) -> bool {
        if self.asked.get(id).is_some_and(|question| question.server != server) {
            return false;
        }
        let Some(mut question) = self.asked.remove(id) else {
            // It may be one that was given up.
            return id.as_json().trim_start_matches('"').starts_with(&self.id_prefix);
        };
        self.servers[server.0].is_silent = false;
        match share::add_page(&mut question.pages, &question.method, line) {
            Paging::Next(cursor) => self.put(question, Some(cursor)),
            Paging::Done(share) => self.on_answer(question, share),
        }
        true
    }

    fn on_answer(&mut self, question: Question, share: Share) {
        let Question { server, ref method, purpose, number, .. } = question;
        self.mail().has_news = true;
        self.forget_late(server, method, |late| late < number);
        match &share {
            // Some refuse it after a probe. It is put to the next process.
            Share::Failed(_) if method == "initialize" && self.servers[server.0].is_probed => {
                self.restart(server);
                return self.put_aside(question);
            }
            // A fault has been told already.
            Share::Failed(_) if self.servers[server.0].fault.is_some() => {}
            // No task of that id is the usual answer.
            Share::Failed(error) if !share.lacks_method() && method != "tasks/get" => {
                let key = &self.policy.server(server).key;
                self.trouble(format!("server {key} failed {method}: {error}"));
            }
            _ => {}
        }
        match (method.as_str(), List::from_method(method), &share) {
            ("initialize", ..) => self.on_greeting_answered(server, &share, purpose),
            ("server/discover", _, Share::Given(pages)) => self.take_handshake(server, &pages[0]),
            ("tasks/get", _, Share::Given(pages)) => {
                if let Some(task) = json::get_in(&pages[0], &["taskId"]).and_then(json::string) {
                    self.claim_task(server, &task);
                }
            }
            (_, Some(list), Share::Given(pages)) => self.take_listing(list, &question, pages),
            _ => {}
        }
        if let Purpose::Gather(gather) = purpose {
            self.fill(gather, server, share);
        }
    }

    /// Keeps it, under an id that was never sent, for when its server is back.
    fn put_aside(&mut self, question: Question) {
        self.asked.insert(Id::from_string(&format!("aside-{}", question.number)), question);
    }

    pub(super) fn expire_questions(&mut self) {
        let now = self.now;
        let expired = self.asked.values_mut().filter_map(|question| {
            question.due.take_if(|at| *at <= now)?;
            let purpose = std::mem::replace(&mut question.purpose, Purpose::Late);
            Some((question.server, question.method.clone(), purpose))
        });
        let mut expired: Vec<_> = expired.collect();
        expired.sort_by_key(|(server, ..)| *server);
        for (server, method, purpose) in expired {
            self.mail().has_news = true;
            self.on_late(server, &method);
            // The oldest may be about to be answered, and the newest may be the only one that is.
            let numbers = || self.late_questions(server, &method).map(|late| late.number);
            let kept = [numbers().min(), numbers().max()];
            self.forget_late(server, &method, |late| !kept.contains(&Some(late)));
            let Purpose::Gather(gather) = purpose else { continue };
            if let Some(list) = List::from_method(&method) {
                self.missed.entry((server, list)).or_default();
            }
            self.fill_unanswered(gather, server, "did not answer in time");
        }
    }

    /// All but a handshake that is to be put to the server's next process.
    pub(super) fn fail_questions(&mut self, server: ServerId, keeps_greeting: bool, why: &str) {
        let failed = self.asked.extract_if(|_, question| {
            question.server == server && !(keeps_greeting && question.method == "initialize")
        });
        for purpose in failed.map(|(_, question)| question.purpose).collect::<Vec<_>>() {
            if let Purpose::Gather(gather) = purpose {
                self.fill_unanswered(gather, server, why);
            }
        }
    }

    fn late_questions(&self, server: ServerId, method: &str) -> impl Iterator<Item = &Question> {
        self.asked.values().filter(move |question| question.is_late(server, method))
    }

    fn forget_late(&mut self, server: ServerId, method: &str, is_needless: impl Fn(u64) -> bool) {
        self.asked.retain(|_, asked| !(asked.is_late(server, method) && is_needless(asked.number)));
    }
}

impl Question {
    fn is_late(&self, server: ServerId, method: &str) -> bool {
        self.purpose == Purpose::Late && self.server == server && self.method == method
    }
}
