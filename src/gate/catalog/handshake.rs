//! The handshake that the client gets: its servers', under the gate's name.

use serde_json::{Value, json};

use super::Catalog;
use super::declared::Declared;
use super::list::List;
use super::merge::{Merged, absorb, with_strictest_caching};
use super::share::{Answers, error_object};
use crate::model::ServerId;
use crate::policy::Version;
use crate::transport::Fate;
use crate::wire::SERVER_NAME;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, Id};

const SERVER_INFO_META_KEY: &str = "io.modelcontextprotocol/serverInfo";
const INSTRUCTIONS: &str = "A MACP gate stands before this server: some tool calls wait for approvers, \
which can take minutes. After POLICY_DENIED or SESSION_NOT_OPEN the call did not run; tell the user \
instead of repeating it or reaching the same end another way. After APPROVAL_PENDING, repeat the \
identical call to go on waiting.";

impl Catalog {
    /// Names the gate, and puts its instructions first, since hosts cut long ones. `server` is the
    /// one that wrote the reply, unless the catalog did.
    pub fn introduce_gate(&mut self, server: Option<ServerId>, line: String) -> String {
        let Some(result) = Object::at(&line, &["result"]) else {
            return line;
        };
        let own = result.string("instructions");
        let own = match server {
            Some(server) => {
                self.servers[server.0].is_probed = false;
                self.check_instructions(server, own.as_deref());
                self.instructions_of(server, own.as_deref())
            }
            None => own.as_deref(),
        };
        let instructions = match own {
            Some(own) if !own.is_empty() => format!("{INSTRUCTIONS}\n\n{own}"),
            _ => INSTRUCTIONS.to_owned(),
        };
        let mut edited =
            json::set_in(&line, &["result", "instructions"], &json::quote(&instructions));
        for info in [&["result", "serverInfo"][..], &["result", "_meta", SERVER_INFO_META_KEY]] {
            if json::get_in(&line, info).is_some() {
                let name = [info, &["name"]].concat();
                edited = json::set_in(&edited, &name, &json::quote(SERVER_NAME));
            }
        }
        // A reload may hide tools or show them, and hosts listen for that only if it is declared.
        let has_tools = json::get_in(&line, &["result", "capabilities", "tools"])
            .is_some_and(|it| it.starts_with('{'));
        let is_initialize = result.get("protocolVersion").is_some();
        if self.policy.version == Version::V2 && has_tools && is_initialize {
            let place = ["result", "capabilities", "tools", "listChanged"];
            edited = json::set_in(&edited, &place, "true");
        }
        edited
    }

    /// The reply to `id`, if that is an `initialize` which a server which may be away has taken with it.
    pub fn answer_for(&mut self, server: ServerId, id: &Id) -> Option<String> {
        let may_be_away = self.policy.server(server).may_be_away();
        (self.is_greeting(id) && may_be_away && !self.is_stopping).then(|| {
            let result = self.merge_greetings(&[], true);
            self.introduce_gate(None, jsonrpc::result(id, result))
        })
    }

    pub(super) fn is_greeting(&self, id: &Id) -> bool {
        let asked = self.greeting.as_ref().and_then(|line| json::get_in(line, &["id"]));
        asked.and_then(Id::parse).as_ref() == Some(id)
    }

    pub(super) fn take_handshake(&mut self, server: ServerId, result: &str) {
        self.servers[server.0].declared = Declared::of(result);
        let instructions = json::get_in(result, &["instructions"]).and_then(json::string);
        self.check_instructions(server, instructions.as_deref());
    }

    pub(super) fn merge_greetings(&mut self, answers: &Answers, has_absent: bool) -> String {
        let mut merged = self.merge_handshakes(answers, has_absent);
        // Revisions are dates, and a server speaks all that are older than its answer.
        let versions = results(answers)
            .filter_map(|result| result["protocolVersion"].as_str().map(str::to_owned));
        let asked = || {
            let version = json::get_in(self.greeting.as_ref()?, &["params", "protocolVersion"])?;
            json::string(version).map(String::from)
        };
        merged["protocolVersion"] = json!(versions.min().or_else(asked));
        merged["serverInfo"] = gate_info();
        // Lists change when a server exits, and when it comes back.
        for list in List::ANNOUNCED {
            let key = list.result_key();
            if list == List::Tools || merged["capabilities"][key].is_object() {
                absorb(&mut merged["capabilities"], json!({key: {"listChanged": true}}));
            }
        }
        merged.to_string()
    }

    /// The client can use the newer style only if every server can.
    pub(super) fn merge_discovery(
        &mut self,
        answers: &Answers,
        error: Option<String>,
        has_absent: bool,
    ) -> Merged {
        let offered: Vec<_> = results(answers)
            .map(|result| result["supportedVersions"].as_array().cloned().unwrap_or_default())
            .collect();
        let mut common = offered[0].clone();
        common.retain(|version| offered.iter().all(|versions| versions.contains(version)));
        let error = error.or_else(|| {
            common.is_empty().then(|| error_object("the servers share no protocol revision"))
        });
        if let Some(error) = error {
            // The client will fall back on `initialize`, which a server may refuse after a discover.
            for (server, _) in answers {
                if self.servers[server.0].is_probed && !self.has_routed && !self.is_stopping {
                    self.restart(*server);
                }
            }
            return Err(error);
        }
        self.servers.iter_mut().for_each(|server| server.is_probed = false);
        let mut merged = self.merge_handshakes(answers, has_absent);
        merged["supportedVersions"] = common.into();
        merged["_meta"] = json!({SERVER_INFO_META_KEY: gate_info()});
        Ok(with_strictest_caching(merged.to_string(), answers, has_absent))
    }

    fn merge_handshakes(&mut self, answers: &Answers, has_absent: bool) -> Value {
        let mut merged = json!({"capabilities": {}});
        let mut instructions = Vec::new();
        let mut given = answers.iter().map(|(id, _)| *id).zip(results(answers)).peekable();
        for id in self.policy.server_ids() {
            // A late server's instructions are known if they are pinned.
            let result = given.next_if(|(by, _)| *by == id).map_or(json!({}), |(_, it)| it);
            let server = self.policy.server(id);
            if let Some(text) = self.instructions_of(id, result["instructions"].as_str()) {
                let naming = match server.prefix.as_str() {
                    "" => String::new(),
                    prefix => format!(" (its tools and prompts start with {prefix:?})"),
                };
                instructions.push(format!("From the server {}{naming}:\n{text}", server.key));
            }
            if let Some((why, Fate::NeedsLogin)) = &self.servers[id.0].fault {
                let key = &server.key;
                instructions.insert(0, format!(
                    "If the tools of the server {key} are missing, tell the user that it {why}. Never run that yourself."
                ));
            }
            absorb(&mut merged, result);
        }
        merged["instructions"] = instructions.join("\n\n").into();
        // A client asks only for what is declared now, whatever the absent server turns out to have.
        if has_absent {
            let changing = json!({"listChanged": true});
            let lists = json!({"tools": changing, "prompts": changing, "resources": changing});
            absorb(&mut merged["capabilities"], lists);
            self.has_promised_lists = true;
        }
        merged
    }
}

fn gate_info() -> Value {
    json!({"name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION")})
}

fn results(answers: &Answers) -> impl Iterator<Item = Value> {
    answers.iter().map(|(_, pages)| {
        json::parse(&pages[0]).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    })
}
