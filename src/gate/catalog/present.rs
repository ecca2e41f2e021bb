//! Which tools the model is shown, and in whose words.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Catalog;
use super::list::List;
use crate::gate::limits::REMEMBERED;
use crate::model::ServerId;
use crate::policy::Policy;
use crate::wire::json;
use crate::wire::jsonrpc::Id;

/// Names are kept for as long as the connection lasts, and no model takes one this long.
const MAX_REMEMBERED_NAME_BYTES: usize = 256;

/// The tools that servers have listed.
#[derive(Default)]
pub struct Listed {
    /// Each with whether it calls itself destructive.
    tools: BTreeMap<(ServerId, String), bool>,
    /// The rules are checked against the first whole listing.
    is_checked: bool,
}

impl Catalog {
    /// A page that goes to the client as its server wrote it, but for what [`Self::as_shown`] does.
    pub fn on_tool_page(&mut self, server: ServerId, first_page: bool, line: String) -> String {
        let Some(tools) = json::get_in(&line, &["result", "tools"]).and_then(json::items) else {
            return line;
        };
        let tools = tools.map(|tool| {
            (json::get_in(tool, &["name"]).and_then(json::string).unwrap_or_default(), tool)
        });
        if first_page {
            self.listed.tools.clear();
        }
        self.check_page(server, first_page, tools.clone());
        // What was checked must be all that a client can read, even if the page repeats a key.
        let (mut shown, mut is_edited) = (String::new(), self.policy.server(server).pins.is_some());
        for (name, tool) in tools {
            self.note_tool(server, &name, tool);
            match self.as_shown(server, &name, tool) {
                Some(tool) => shown.extend([if shown.is_empty() { "" } else { "," }, &tool]),
                None => is_edited = true,
            }
        }
        if json::get_in(&line, &["result", "nextCursor"]).is_none_or(|cursor| cursor == "null") {
            self.warn_of_idle_rules();
        }
        match is_edited {
            true => json::set_in(&line, &["result", "tools"], &["[", &shown, "]"].concat()),
            false => line,
        }
    }

    pub(super) fn note_tool(&mut self, server: ServerId, tool: &str, definition: &str) {
        if self.listed.tools.len() < REMEMBERED && tool.len() <= MAX_REMEMBERED_NAME_BYTES {
            let hint = json::get_in(definition, &["annotations", "destructiveHint"]);
            self.listed.tools.insert((server, tool.to_owned()), hint == Some("true"));
        }
        self.note_apps(server, definition);
    }

    /// `text` is a tool's definition or result.
    pub fn note_apps(&mut self, server: ServerId, text: &str) {
        if self.servers.len() > 1 {
            self.offers.note_apps(server, text);
        }
    }

    /// Every tool that the client gets comes through here. One that no call could reach is left out.
    pub(super) fn as_shown<'a>(
        &self,
        server: ServerId,
        tool: &str,
        definition: &'a str,
    ) -> Option<Cow<'a, str>> {
        let can_reach = self.policy.can_reach(&self.policy.server(server).key, tool);
        can_reach.then(|| self.as_pinned(server, tool, definition))?
    }

    pub fn is_destructive(&self, server: ServerId, tool: &str) -> bool {
        self.listed.tools.get(&(server, tool.to_owned())) == Some(&true)
    }

    /// `is_running` says whether a request of the client's is still unanswered.
    pub fn on_reload(&mut self, policy: Arc<Policy>, is_running: impl Fn(&Id) -> bool) {
        let old = std::mem::replace(&mut self.policy, policy);
        let mut has_new_pins = false;
        for server in old.server_ids() {
            if old.server(server).pins != self.policy.server(server).pins {
                self.findings[server.0] = Default::default();
                has_new_pins = true;
            }
        }
        let is_changed = |(server, tool): &(ServerId, String)| {
            let key = &old.server(*server).key;
            old.can_reach(key, tool) != self.policy.can_reach(key, tool)
        };
        self.listed.is_checked = false;
        self.relayed_subscriptions.retain(is_running);
        let tools = &self.listed.tools;
        if has_new_pins || tools.len() == REMEMBERED || tools.keys().any(is_changed) {
            self.announce(List::Tools, true);
        }
    }

    pub(super) fn warn_of_idle_rules(&mut self) {
        let was_checked = std::mem::replace(&mut self.listed.is_checked, true);
        if was_checked || self.listed.tools.len() == REMEMBERED {
            return;
        }
        let policy = self.policy.clone();
        let key = |(server, tool): &(ServerId, String)| {
            (policy.server(*server).key.as_str(), tool.clone())
        };
        let mut tools: Vec<_> = self.listed.tools.keys().map(key).collect();
        // A pinned tool is no typo, though its server may offer it only to other clients.
        for server in &policy.servers {
            let pinned = server.pins.iter().flat_map(|pins| pins.names());
            tools.extend(pinned.map(|tool| (server.key.as_str(), tool.clone())));
        }
        for (_, warning) in policy.idle_rules(&tools) {
            self.trouble(format!("warning: {warning}"));
        }
    }
}
