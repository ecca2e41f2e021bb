//! The gate's two changes to what a server says about itself: the handshake and the tool list.

use super::Relay;
use crate::contract::wire::SERVER_NAME;
use crate::json::{self, Object};

const SERVER_INFO_META_KEY: &str = "io.modelcontextprotocol/serverInfo";
/// Past this, a server's paging is taken to be endless.
const MAX_REMEMBERED_TOOLS: usize = 100_000;
const INSTRUCTIONS: &str = "A MACP gate stands before this server: some tool calls wait for approvers, \
which can take minutes. After POLICY_DENIED or SESSION_NOT_OPEN the call did not run; tell the user \
instead of repeating it or reaching the same end another way. After APPROVAL_PENDING, repeat the \
identical call to go on waiting.";

/// The tools seen so far in one paged listing of the only server.
#[derive(Default)]
pub struct Listing {
    names: Vec<String>,
    has_warned: bool,
}

/// Names the gate, and adds its instructions to the server's own.
pub fn introduce_gate(line: String) -> String {
    let Some(result) = json::get_in(&line, &["result"]).and_then(|text| Object::parse(text).ok())
    else {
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

impl Relay {
    /// Leaves out tools that no call could reach, and warns once of rules that match none.
    pub(super) fn on_tool_page(&mut self, first_page: bool, line: String) -> String {
        let policy = self.policy.clone();
        let server = policy.servers[0].key.as_str();
        let result = json::get_in(&line, &["result"]).and_then(|text| Object::parse(text).ok());
        let Some((result, tools)) =
            result.as_ref().and_then(|result| Some((result, result.items("tools")?)))
        else {
            return line;
        };
        let name = |tool: &str| {
            json::get_in(tool, &["name"]).and_then(json::string).unwrap_or_default().into_owned()
        };
        let names: Vec<_> = tools.iter().map(|tool| name(tool)).collect();
        let shown: Vec<_> = tools
            .iter()
            .zip(&names)
            .filter(|(_, name)| policy.can_reach(server, name))
            .map(|(tool, _)| *tool)
            .collect();

        if first_page {
            self.listing.names.clear();
        }
        if !self.listing.has_warned && self.listing.names.len() < MAX_REMEMBERED_TOOLS {
            self.listing.names.extend(names);
            if !result.has("nextCursor") {
                self.listing.has_warned = true;
                let listed: Vec<_> =
                    self.listing.names.drain(..).map(|name| (server, name)).collect();
                for (_, warning) in policy.idle_rules(&listed) {
                    self.note(format!("warning: {warning}"));
                }
            }
        }
        match shown.len() == tools.len() {
            true => line,
            false => json::set_in(&line, &["result", "tools"], &format!("[{}]", shown.join(","))),
        }
    }
}
