//! What only a remote server does: fail one request and not the next, and change while it stays.

use super::Catalog;
use super::list::List;
use crate::model::ServerId;
use crate::transport::{Change, Fate};
use crate::wire::jsonrpc::Id;

impl Catalog {
    /// The user is told once for each run of one fault.
    pub fn note_fault(&mut self, server: ServerId, why: &str, fate: Fate) {
        let before = self.servers[server.0].fault.replace((why.to_owned(), fate));
        if before.is_none_or(|(before, _)| before != why) && !self.is_stopping {
            self.trouble(format!("warning: server {} {why}", self.policy.server(server).key));
        }
    }

    pub fn clear_fault(&mut self, server: ServerId) {
        self.servers[server.0].fault = None;
    }

    /// Whether the unanswered request `id` is a handshake that the gate is to answer in its place.
    /// An only server that is down fails it, as it would without a gate.
    pub fn goes_on_without(&self, server: ServerId, id: &Id) -> bool {
        let needs_login = matches!(self.servers[server.0].fault, Some((_, Fate::NeedsLogin)));
        match self.asked.get(id) {
            Some(question) => question.server == server && question.method == "initialize",
            None if self.is_merging => false,
            None => self.is_greeting(id) && (needs_login || self.policy.server(server).optional),
        }
    }

    pub fn on_server_changed(&mut self, server: ServerId, change: Change) {
        if change == Change::SessionEnded {
            return self.findings[server.0].outdate();
        }
        if !self.is_up(server) {
            return self.retry_now(server);
        }
        // A new session picks the old one's ids again.
        self.servers[server.0].returns += usize::from(change == Change::Session);
        List::ANNOUNCED.into_iter().for_each(|list| self.on_list_changed(server, list));
        self.announce_lists_of(server);
    }

    /// Nothing waits for them: the client hears of their lists when they have come.
    pub(super) fn retry_remote_servers(&mut self) {
        for server in self.policy.server_ids() {
            if self.policy.server(server).is_remote() {
                self.retry_now(server);
            }
        }
    }
}
