//! The gate's two changes to what a server says about itself: the handshake and the tool list.

use super::Catalog;
use crate::model::ServerId;
use crate::wire::SERVER_NAME;
use crate::wire::json::{self, Object};

const SERVER_INFO_META_KEY: &str = "io.modelcontextprotocol/serverInfo";
/// Past this, a server's paging is taken to be endless.
const MAX_REMEMBERED_TOOLS: usize = 100_000;
const INSTRUCTIONS: &str = "A MACP gate stands before this server: some tool calls wait for approvers, \
which can take minutes. After POLICY_DENIED or SESSION_NOT_OPEN the call did not run; tell the user \
instead of repeating it or reaching the same end another way. After APPROVAL_PENDING, repeat the \
identical call to go on waiting.";

/// The tools of the first whole listing, which the rules are checked against.
#[derive(Default)]
pub struct Listed {
    tools: Vec<(ServerId, String)>,
    is_checked: bool,
}

/// Names the gate, and adds its instructions to the server's own.
pub fn introduce_gate(line: String) -> String {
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
            match self.is_shown(server, &name) {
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
    pub(super) fn is_shown(&mut self, server: ServerId, tool: &str) -> bool {
        if !self.listed.is_checked && self.listed.tools.len() < MAX_REMEMBERED_TOOLS {
            self.listed.tools.push((server, tool.to_owned()));
        }
        self.policy.can_reach(&self.policy.server(server).key, tool)
    }

    pub(super) fn warn_of_idle_rules(&mut self) {
        let Listed { tools, is_checked } =
            std::mem::replace(&mut self.listed, Listed { tools: Vec::new(), is_checked: true });
        if is_checked || tools.len() == MAX_REMEMBERED_TOOLS {
            return;
        }
        let policy = self.policy.clone();
        let tools: Vec<_> = tools
            .into_iter()
            .map(|(server, tool)| (policy.server(server).key.as_str(), tool))
            .collect();
        let warnings = policy.idle_rules(&tools).into_iter();
        self.mail().troubles.extend(warnings.map(|(_, warning)| format!("warning: {warning}")));
    }
}
