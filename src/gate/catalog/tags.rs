//! What servers ask of the client, and what the client sends that is no request.
//!
//! Servers pick ids and progress tokens independently, and one that comes back picks its old ones
//! again. So each is tagged with its server, and with how often that has come back.

use super::list::List;
use super::{Catalog, SUBSCRIPTION_ID};
use crate::gate::classify::Ungated;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};
use crate::wire::mcp::{CANCELLED_ID, PROGRESS_TOKEN, REQUEST_TOKEN};

impl Catalog {
    pub fn on_client_notification(&mut self, method: &str, line: Ungated) {
        self.client_is_ready |= method == "notifications/initialized";
        match method {
            // The connection has passed on each that names a running request.
            "notifications/cancelled" if self.is_merging => {}
            "notifications/progress" => _ = self.send_untagged(line, PROGRESS_TOKEN),
            _ => {
                let servers = self.servers_up();
                let copies = std::iter::repeat_n(line, servers.len());
                self.mail().to_servers.extend(servers.into_iter().zip(copies));
            }
        }
    }

    pub fn on_client_response(&mut self, id: Option<&Id>, line: Ungated) {
        if self.send_untagged(line, &["id"]).is_none() {
            let id = id.map_or("null", Id::as_json);
            self.trouble(format!(
                "the client answered the id {id}, which no server asked; dropped"
            ));
        }
    }

    /// A server's request or notification as the client is to get it, unless it is for the catalog.
    pub fn on_server_request(
        &mut self,
        server: ServerId,
        id: Option<&Id>,
        method: &str,
        line: String,
    ) -> Option<String> {
        if let Some(list) = List::changed_by(method) {
            self.on_list_changed(server, list);
        }
        if !self.is_merging {
            self.note_relayed_subscription(method, &line);
        }
        if !self.uses_tags() {
            return Some(line);
        }
        if id.is_some() {
            return Some(self.tag(server, self.tag(server, line, &["id"]), REQUEST_TOKEN));
        }
        if method == "notifications/cancelled" {
            let cancelled = json::get_in(&line, CANCELLED_ID).and_then(Id::parse);
            let error =
                |id: &Id| jsonrpc::error(Some(id), ErrorCode::Internal, "the server cancelled it");
            let was_ours = cancelled.is_some_and(|id| self.on_response(server, &id, &error(&id)));
            return (!was_ours).then(|| self.tag(server, line, CANCELLED_ID));
        }
        // When merging, every subscription is the catalog's.
        let Some(subscription) = json::get_in(&line, SUBSCRIPTION_ID).filter(|_| self.is_merging)
        else {
            return Some(line);
        };
        self.on_subscription_news(server, &Id::parse(subscription)?, method, &line);
        None
    }

    fn uses_tags(&self) -> bool {
        self.is_merging || self.servers[0].returns > 0
    }

    fn tag_of(&self, server: ServerId) -> usize {
        server.0 + self.servers.len() * self.servers[server.0].returns
    }

    fn tag(&self, server: ServerId, line: String, path: &[&str]) -> String {
        match json::get_in(&line, path) {
            Some(id) => {
                json::set_in(&line, path, &json::quote(&format!("{}:{id}", self.tag_of(server))))
            }
            None => line,
        }
    }

    /// Sends `line` to the server that the id at `path` came from, with the id as that server wrote it.
    fn send_untagged(&mut self, line: Ungated, path: &[&str]) -> Option<()> {
        if !self.uses_tags() {
            let server = Some(ServerId::default()).filter(|server| self.is_heard(*server))?;
            self.mail().to_servers.push((server, line));
            return Some(());
        }
        let tagged = json::string(json::get_in(line.as_str(), path)?)?;
        let (tag, id) = tagged.split_once(':')?;
        let mut servers = self.policy.server_ids().filter(|server| self.is_heard(*server));
        let server = servers.find(|server| tag.parse() == Ok(self.tag_of(*server)))?;
        // The tag is the client's to echo, so what is in it may hold anything, line breaks too.
        let id = Id::parse(id.trim())?;
        self.send(server, json::set_in(line.as_str(), path, id.as_json()));
        Some(())
    }
}
