//! Servers being late, going, and coming back.

use super::Catalog;
use super::declared::Declared;
use super::list::List;
use super::questions::Purpose;
use super::share::Share;
use crate::model::ServerId;
use crate::policy::Server;
use crate::transport::Fate;
use crate::wire::jsonrpc;

const FIRST_PAUSE_MS: i64 = 1000;
const LONGEST_PAUSE_MS: i64 = 30_000;
/// A server that ran this long before it went starts again with the first pause.
const HEALTHY_MS: i64 = 60_000;

#[derive(Default)]
pub struct Presence {
    state: State,
    pub declared: Declared,
    /// How often it has come back.
    pub returns: usize,
    /// It has missed a deadline, and answered nothing since.
    pub is_silent: bool,
    /// It was sent a `server/discover` that has led nowhere yet, and may not survive that.
    pub is_probed: bool,
    /// Why a remote server left its last request unanswered, unless it has been heard since.
    pub fault: Option<(String, Fate)>,
    /// When the first of the requests that wait for it to come back stops waiting.
    pub awaited_until: Option<i64>,
    came_back_at: Option<i64>,
    last_pause_ms: i64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Up,
    /// It runs, and has yet to answer the client's `initialize`.
    Greeted,
    /// Because of a probe. That takes a moment, so requests wait for it.
    Restarting,
    Down {
        retry_at: Option<i64>,
    },
    /// Its pause is over, and it has been ordered back.
    Retrying,
}

impl Catalog {
    /// Whether a request may be sent to it.
    pub fn is_up(&self, server: ServerId) -> bool {
        self.servers[server.0].state == State::Up
    }

    /// Whether a line from it is from the server as it is now.
    pub fn is_heard(&self, server: ServerId) -> bool {
        matches!(self.servers[server.0].state, State::Up | State::Greeted)
    }

    /// Why it is not up, to follow its name.
    pub fn absence(&self, server: ServerId) -> &str {
        match self.servers[server.0] {
            Presence { fault: Some(_), .. } => self.loss(server),
            Presence { state: State::Greeted, returns: 0, .. } => "is still starting",
            Presence { state: State::Greeted, .. } => "has exited, and is starting again",
            _ => self.loss(server),
        }
    }

    /// Why it went, to follow its name.
    pub fn loss(&self, server: ServerId) -> &str {
        match &self.servers[server.0].fault {
            Some((why, _)) => why,
            None if self.policy.server(server).is_remote() => "is not connected",
            None => "has exited",
        }
    }

    /// Whether there is a reason to go on: a server runs, or one that is away may come.
    pub fn has_server(&self) -> bool {
        self.servers.iter().any(|server| !matches!(server.state, State::Down { .. }))
            || (!self.is_stopping && self.policy.servers.iter().any(Server::may_be_away))
    }

    /// No server is started from now on.
    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    pub fn on_server_gone(&mut self, server: ServerId) {
        if self.servers[server.0].is_probed && !self.is_stopping {
            return self.restart(server);
        }
        let was_up = self.is_up(server);
        self.pause(server);
        let why = self.loss(server).to_owned();
        self.forget(server, false, &why);
        // One that never answered its handshake has offered nothing.
        if was_up && self.servers[server.0].fault.is_none() {
            self.announce_lists_of(server);
        }
    }

    pub(super) fn announce_lists_of(&mut self, server: ServerId) {
        for list in List::ANNOUNCED {
            self.announce(list, list == List::Tools || self.offers.has(list, server));
        }
    }

    pub fn on_server_back(&mut self, server: ServerId) {
        let presence = &mut self.servers[server.0];
        let before = std::mem::replace(&mut presence.state, State::Greeted);
        presence.returns += 1;
        presence.came_back_at = Some(self.now);
        self.mail().has_news = true;
        let unanswered = self.asked.extract_if(|_, question| question.server == server).next();
        match (unanswered, self.greeting.clone()) {
            (Some((_, greeting)), _) => self.put(greeting, None),
            (None, Some(greeting)) => {
                self.ask(server, ("initialize", &greeting), Purpose::Late, None)
            }
            (None, None) if before == State::Restarting => self.servers[server.0].state = State::Up,
            (None, None) => self.welcome(server),
        }
    }

    pub(super) fn on_greeting_answered(&mut self, server: ServerId, share: &Share, by: Purpose) {
        let was_greeted = self.servers[server.0].state == State::Greeted;
        match share {
            Share::Given(pages) => {
                self.servers[server.0].is_probed = false;
                self.take_handshake(server, &pages[0]);
            }
            _ if was_greeted => {
                self.pause(server);
                self.mail().lost.push(server);
                return self.forget(server, false, "refused its handshake");
            }
            _ => {}
        }
        if was_greeted && self.client_is_ready {
            self.send(server, jsonrpc::notification("notifications/initialized", "{}"));
        }
        match by {
            _ if !was_greeted => {}
            Purpose::Late => self.welcome(server),
            _ => self.servers[server.0].state = State::Up,
        }
    }

    pub(super) fn on_late(&mut self, server: ServerId, method: &str) {
        let presence = &mut self.servers[server.0];
        if method == "initialize" && presence.state == State::Up {
            presence.state = State::Greeted;
        }
        if !std::mem::replace(&mut presence.is_silent, true) {
            let key = &self.policy.server(server).key;
            self.trouble(format!(
                "server {key} did not answer {method} in time; the gate goes on without it until it does"
            ));
        }
    }

    /// At once, because a probe has spoilt this process.
    pub(super) fn restart(&mut self, server: ServerId) {
        self.servers[server.0].state = State::Restarting;
        self.mail().lost.push(server);
        self.mail().restarts.push(server);
        self.forget(server, true, "was restarted");
    }

    pub(super) fn next_retry(&self) -> Option<i64> {
        let retries = self.servers.iter().filter_map(|server| match server.state {
            State::Down { retry_at } => retry_at,
            State::Up => None,
            _ => server.awaited_until,
        });
        retries.min()
    }

    pub(super) fn retry_servers(&mut self) {
        let goes_on = self.has_server() && !self.is_stopping;
        for server in self.policy.server_ids() {
            if self.servers[server.0].awaited_until.take_if(|at| *at <= self.now).is_some() {
                self.mail().has_news = true;
            }
            let state = &mut self.servers[server.0].state;
            if matches!(*state, State::Down { retry_at: Some(at) } if at <= self.now) {
                *state = if goes_on { State::Retrying } else { State::Down { retry_at: None } };
                self.mail().restarts.extend(goes_on.then_some(server));
            }
        }
    }

    /// Cuts its pause short, if it is down.
    pub(super) fn retry_now(&mut self, server: ServerId) {
        if self.is_down(server) && !self.is_stopping {
            self.servers[server.0].state = State::Retrying;
            self.mail().restarts.push(server);
        }
    }

    pub(super) fn is_down(&self, server: ServerId) -> bool {
        matches!(self.servers[server.0].state, State::Down { .. })
    }

    pub(super) fn is_restarting(&self, server: ServerId) -> bool {
        self.servers[server.0].state == State::Restarting
    }

    pub(super) fn is_any_starting(&self) -> bool {
        self.servers.iter().any(|server| matches!(server.state, State::Greeted | State::Restarting))
    }

    pub(super) fn has_declared(&self, server: ServerId, method: &str) -> bool {
        self.servers[server.0].declared.has(method)
    }

    pub(super) fn servers_up(&self) -> Vec<ServerId> {
        self.policy.server_ids().filter(|server| self.is_up(*server)).collect()
    }

    fn pause(&mut self, server: ServerId) {
        let presence = &mut self.servers[server.0];
        if presence.came_back_at.take().is_some_and(|at| self.now - at >= HEALTHY_MS) {
            presence.last_pause_ms = 0;
        }
        let is_first = presence.last_pause_ms == 0;
        presence.last_pause_ms =
            (2 * presence.last_pause_ms).clamp(FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
        presence.state = State::Down { retry_at: Some(self.now + presence.last_pause_ms) };
        // A fault has been told already.
        if is_first && presence.fault.is_none() && self.has_server() && !self.is_stopping {
            let key = &self.policy.server(server).key;
            self.trouble(format!("warning: server {key} is not running; it will be tried again"));
        }
    }

    /// Drops what held only for the process that has ended.
    fn forget(&mut self, server: ServerId, keeps_greeting: bool, why: &str) {
        let presence = &mut self.servers[server.0];
        (presence.is_probed, presence.is_silent) = (false, false);
        self.mail().has_news = true;
        self.relayed_subscriptions.clear();
        List::ANNOUNCED.into_iter().for_each(|list| self.on_list_changed(server, list));
        self.fail_questions(server, keeps_greeting, why);
    }

    fn welcome(&mut self, server: ServerId) {
        self.servers[server.0].state = State::Up;
        for list in List::ANNOUNCED {
            let adds = self.wanted.contains(&list) && self.has_declared(server, list.method());
            self.announce(list, list == List::Tools || adds);
        }
        self.subscribe_again(server);
    }
}
