//! Servers going, and coming back.

use super::Catalog;
use super::list::{CHANGE_NOTIFICATIONS, List};
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, Id};

#[derive(Default)]
pub struct Presence {
    state: State,
    /// How often it has come back.
    pub returns: usize,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Up,
    /// At the catalog's request, so requests wait for it.
    Restarting,
    /// It is back, and has been sent the client's `initialize` under this id.
    Greeted(Id),
    Down,
}

impl Catalog {
    /// Whether a request may be sent to it.
    pub fn is_up(&self, server: ServerId) -> bool {
        self.servers[server.0].state == State::Up
    }

    /// Whether a line from it is from the server as it is now.
    pub fn is_heard(&self, server: ServerId) -> bool {
        matches!(self.servers[server.0].state, State::Up | State::Greeted(_))
    }

    pub fn has_server(&self) -> bool {
        self.servers.iter().any(|server| server.state != State::Down)
    }

    pub fn on_server_gone(&mut self, server: ServerId) {
        let before = std::mem::replace(&mut self.servers[server.0].state, State::Down);
        self.relayed_subscriptions.clear();
        if before == State::Up {
            self.announce_change(|catalog, list| {
                list == List::Tools || catalog.offers.has(list, server)
            });
            self.fail_parts(|_, asked| asked == server, "has exited");
        }
    }

    pub fn on_server_back(&mut self, server: ServerId) {
        let was_restarted = self.servers[server.0].state == State::Restarting;
        self.servers[server.0].returns += 1;
        match self.greeting.clone() {
            Some(greeting) => {
                let id = self.new_id();
                self.send(server, json::set_in(&greeting, &["id"], id.as_json()));
                self.servers[server.0].state = State::Greeted(id);
            }
            None if was_restarted => self.servers[server.0].state = State::Up,
            None => self.welcome(server),
        }
    }

    pub(super) fn on_greeting_answered(&mut self, server: ServerId, id: &Id, line: &str) -> bool {
        if !matches!(&self.servers[server.0].state, State::Greeted(asked) if asked == id) {
            return false;
        }
        if let Some(error) = json::get_in(line, &["error"]) {
            self.servers[server.0].state = State::Down;
            let message =
                format!("server {} failed initialize: {error}", self.policy.server(server).key);
            self.mail().troubles.push(message);
            return true;
        }
        if self.client_is_ready {
            self.send(server, jsonrpc::notification("notifications/initialized", "{}"));
        }
        self.welcome(server);
        true
    }

    pub(super) fn restart(&mut self, server: ServerId) {
        self.servers[server.0].state = State::Restarting;
        self.mail().restarts.push(server);
        self.fail_parts(|_, asked| asked == server, "was restarted");
    }

    pub(super) fn is_restarting(&self) -> bool {
        self.servers.iter().any(|server| server.state == State::Restarting)
    }

    pub(super) fn servers_up(&self) -> Vec<ServerId> {
        self.policy.server_ids().filter(|server| self.is_up(*server)).collect()
    }

    fn welcome(&mut self, server: ServerId) {
        self.servers[server.0].state = State::Up;
        self.announce_change(|catalog, list| list == List::Tools || catalog.offers.is_known(list));
        self.offers.clear();
    }

    fn announce_change(&mut self, is_changed: impl Fn(&Self, List) -> bool) {
        for change @ (list, _) in CHANGE_NOTIFICATIONS {
            self.announce(change, is_changed(self, list));
        }
    }

    /// A subscriber asked for such news, so it hears of a change that is only possible.
    pub(super) fn announce(&mut self, (list, method): (List, &str), is_certain: bool) {
        if self.greeting.is_some() && is_certain && self.has_server() {
            self.mail().to_client.push(jsonrpc::notification(method, "{}"));
        }
        self.tell_subscribers(list, method);
    }
}
