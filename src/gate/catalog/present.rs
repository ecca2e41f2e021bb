//! The gate's two changes to what a server says about itself: the handshake and the tool list.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Catalog;
use super::list::TOOLS_CHANGED;
use crate::gate::limits::REMEMBERED;
use crate::model::ServerId;
use crate::policy::{Policy, Version};
use crate::wire::SERVER_NAME;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::Id;

const SERVER_INFO_META_KEY: &str = "io.modelcontextprotocol/serverInfo";
/// Names are kept for as long as the connection lasts, and no model takes one this long.
const MAX_REMEMBERED_NAME_BYTES: usize = 256;
const INSTRUCTIONS: &str = "A MACP gate stands before this server: some tool calls wait for approvers, \
which can take minutes. After POLICY_DENIED or SESSION_NOT_OPEN the call did not run; tell the user \
instead of repeating it or reaching the same end another way. After APPROVAL_PENDING, repeat the \
identical call to go on waiting.";

/// The tools that servers have listed.
#[derive(Default)]
pub struct Listed {
    /// Each with whether it calls itself destructive.
    tools: BTreeMap<(ServerId, String), bool>,
    /// The rules are checked against the first whole listing.
    is_checked: bool,
}

/// Names the gate, and adds its instructions to the server's own.
pub fn introduce_gate(line: String, version: Version) -> String {
    let Some(result) = Object::at(&line, &["result"]) else {
        return line;
    };
    let instructions = match result.string("instructions") {
        Some(own) if !own.is_empty() => format!("{own}\n\n{INSTRUCTIONS}"),
        _ => INSTRUCTIONS.to_owned(),
    };
    let mut edited = json::set_in(&line, &["result", "instructions"], &json::quote(&instructions));
    for info in [&["result", "serverInfo"][..], &["result", "_meta", SERVER_INFO_META_KEY]] {
        if json::get_in(&line, info).is_some() {
            edited = json::set_in(&edited, &[info, &["name"]].concat(), &json::quote(SERVER_NAME));
        }
    }
    // A reload may hide tools or show them, and hosts listen for that only if it is declared.
    let has_tools = json::get_in(&line, &["result", "capabilities", "tools"])
        .is_some_and(|it| it.starts_with('{'));
    if version == Version::V2 && has_tools && result.get("protocolVersion").is_some() {
        edited = json::set_in(&edited, &["result", "capabilities", "tools", "listChanged"], "true");
    }
    edited
}

impl Catalog {
    /// A page that goes to the client as its server wrote it, less the tools that are not shown.
    pub fn on_tool_page(&mut self, server: ServerId, first_page: bool, line: String) -> String {
        let Some(tools) = json::get_in(&line, &["result", "tools"]).and_then(json::items) else {
            return line;
        };
        if first_page {
            self.listed.tools.clear();
        }
        let (mut shown, mut has_hidden) = (String::new(), false);
        for tool in tools {
            let name = json::get_in(tool, &["name"]).and_then(json::string).unwrap_or_default();
            match self.is_shown(server, &name, tool) {
                true => shown.extend([if shown.is_empty() { "" } else { "," }, tool]),
                false => has_hidden = true,
            }
        }
        if json::get_in(&line, &["result", "nextCursor"]).is_none_or(|cursor| cursor == "null") {
            self.warn_of_idle_rules();
        }
        match has_hidden {
            true => json::set_in(&line, &["result", "tools"], &["[", &shown, "]"].concat()),
            false => line,
        }
    }

    /// Every listed tool comes through here. One that no call could reach is left out.
    pub(super) fn is_shown(&mut self, server: ServerId, tool: &str, definition: &str) -> bool {
        if self.listed.tools.len() < REMEMBERED && tool.len() <= MAX_REMEMBERED_NAME_BYTES {
            let hint = json::get_in(definition, &["annotations", "destructiveHint"]);
            self.listed.tools.insert((server, tool.to_owned()), hint == Some("true"));
        }
        self.policy.can_reach(&self.policy.server(server).key, tool)
    }

    pub fn is_destructive(&self, server: ServerId, tool: &str) -> bool {
        self.listed.tools.get(&(server, tool.to_owned())) == Some(&true)
    }

    /// `is_running` says whether a request of the client's is still unanswered.
    pub fn on_reload(&mut self, policy: Arc<Policy>, is_running: impl Fn(&Id) -> bool) {
        let old = std::mem::replace(&mut self.policy, policy);
        let is_changed = |(server, tool): &(ServerId, String)| {
            let key = &old.server(*server).key;
            old.can_reach(key, tool) != self.policy.can_reach(key, tool)
        };
        self.listed.is_checked = false;
        self.relayed_subscriptions.retain(is_running);
        if self.listed.tools.len() == REMEMBERED || self.listed.tools.keys().any(is_changed) {
            self.announce(TOOLS_CHANGED, true);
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
        let tools: Vec<_> = self.listed.tools.keys().map(key).collect();
        let warnings = policy.idle_rules(&tools).into_iter();
        self.mail().troubles.extend(warnings.map(|(_, warning)| format!("warning: {warning}")));
    }
}
