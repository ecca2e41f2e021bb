//! One answer from the answers of several servers.

use serde_json::{Value, json};

use super::Catalog;
use super::list::List;
use super::offers::Index;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode};

/// Handshakes and acknowledgements are merged as trees, which cost many times their text.
const MAX_TREE_MARKS: usize = 10_000;

/// As JSON text.
pub enum Merged {
    Result(String),
    Error(String),
}

/// What one server has answered.
#[derive(Default)]
pub struct Share {
    /// The `result` of each page.
    pub pages: Vec<String>,
    pub error: Option<String>,
}

/// The pages of each server that answered.
type Answers = [(ServerId, Vec<String>)];

impl Share {
    pub fn add_page(&mut self, method: &str, result: &str) {
        match matches!(method, "initialize" | "server/discover") && !fits_tree(result) {
            true => {
                self.error = Some(error_object(&format!(
                    "its handshake has more than {MAX_TREE_MARKS} commas and brackets"
                )))
            }
            false => self.pages.push(result.to_owned()),
        }
    }

    /// Some servers mean the end by an empty cursor. Given it, they fail or start again.
    pub fn had_ended(&self, method: &str, reply: &str) -> bool {
        let cursor = self.pages.last().and_then(|page| json::get_in(page, &["nextCursor"]));
        let Some(list) = List::from_method(method).filter(|_| cursor == Some("\"\"")) else {
            return false;
        };
        let items = json::get_in(reply, &["result", list.result_key()]);
        self.pages
            .iter()
            .any(|page| items.is_none() || json::get_in(page, &[list.result_key()]) == items)
    }

    pub fn lacks_method(&self) -> bool {
        let code = self.error.as_ref().and_then(|error| json::get_in(error, &["code"]));
        code.is_some_and(|code| code.parse() == Ok(ErrorCode::MethodNotFound as i32))
    }
}

impl Catalog {
    /// `shares` has one for each of the policy's servers.
    pub(super) fn merge(&mut self, method: &str, shares: Vec<Share>) -> Merged {
        let (mut answers, mut failure, mut lack) = (Vec::new(), None, None);
        for (server, share) in self.policy.server_ids().zip(shares) {
            match (share.lacks_method(), share.error) {
                (_, None) if share.pages.is_empty() => {}
                (_, None) => answers.push((server, share.pages)),
                (true, Some(error)) => _ = lack.get_or_insert(error),
                (false, Some(error)) => {
                    let message = format!(
                        "server {} failed {method}: {error}",
                        self.policy.server(server).key
                    );
                    self.mail().troubles.push(message);
                    failure.get_or_insert(error);
                }
            }
        }
        // The handshake may have promised this list on behalf of a server that has exited.
        let is_orphaned = failure.is_none() && self.servers_up().len() < self.servers.len();
        let error = failure.or(lack);
        match (method, List::from_method(method)) {
            (_, Some(list)) if answers.is_empty() && is_orphaned => {
                Merged::Result(self.empty_list(list))
            }
            _ if answers.is_empty() => {
                self.greeting.take_if(|_| method == "initialize");
                Merged::Error(error.unwrap_or_else(|| error_object("no server is running")))
            }
            (_, Some(list)) => self.merge_list(list, &answers),
            ("server/discover", _) => self.merge_discovery(&answers, error),
            ("initialize", _) => {
                let mut merged = self.merge_handshake(&answers);
                // Revisions are dates, and a server speaks all that are older than its answer.
                let versions = results(&answers)
                    .filter_map(|result| result["protocolVersion"].as_str().map(str::to_owned));
                merged["protocolVersion"] = json!(versions.min());
                merged["serverInfo"] = gate_info();
                // The list changes when a server exits.
                absorb(&mut merged["capabilities"], json!({"tools": {"listChanged": true}}));
                Merged::Result(merged.to_string())
            }
            _ => Merged::Result(answers.swap_remove(0).1.swap_remove(0)),
        }
    }

    fn empty_list(&self, list: List) -> String {
        let mut result = json!({list.result_key(): []});
        if self.greeting.is_none() {
            absorb(
                &mut result,
                json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}),
            );
        }
        result.to_string()
    }

    /// The client can use the newer style only if every server can.
    fn merge_discovery(&mut self, answers: &Answers, error: Option<String>) -> Merged {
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
            if !self.has_routed && self.greeting.is_none() {
                answers.iter().for_each(|(server, _)| self.restart(*server));
            }
            return Merged::Error(error);
        }
        let mut merged = self.merge_handshake(answers);
        merged["supportedVersions"] = common.into();
        merged["_meta"] = json!({"io.modelcontextprotocol/serverInfo": gate_info()});
        Merged::Result(with_strictest_caching(merged.to_string(), answers))
    }

    fn merge_handshake(&self, answers: &Answers) -> Value {
        let mut merged = json!({"capabilities": {}});
        let mut instructions = Vec::new();
        for ((server, _), result) in answers.iter().zip(results(answers)) {
            let server = self.policy.server(*server);
            if let Some(text) = result["instructions"].as_str() {
                let naming = match server.prefix.as_str() {
                    "" => String::new(),
                    prefix => format!(" (its tools and prompts start with {prefix:?})"),
                };
                instructions.push(format!("From the server {}{naming}:\n{text}", server.key));
            }
            absorb(&mut merged, result);
        }
        merged["instructions"] = instructions.join("\n\n").into();
        merged
    }

    fn merge_list(&mut self, list: List, answers: &Answers) -> Merged {
        let (policy, mut index, mut shown) =
            (self.policy.clone(), Index::default(), String::from("["));
        for (server, pages) in answers {
            index.servers.push(*server);
            let prefix =
                if list.is_prefixed() { policy.server(*server).prefix.as_str() } else { "" };
            let items = pages
                .iter()
                .filter_map(|page| json::items(json::get_in(page, &[list.result_key()])?));
            for item in items.flatten() {
                let Some(name) = json::get_in(item, &[list.item_key()]).and_then(json::string)
                else {
                    continue;
                };
                let exposed = [prefix, &name].concat();
                if list != List::Tools || self.is_shown(*server, &name, item) {
                    let item = json::set_in(item, &[list.item_key()], &json::quote(&exposed));
                    shown.extend([if shown.len() == 1 { "" } else { "," }, &item]);
                }
                if list == List::Tasks {
                    self.claim_task(*server, &name);
                }
                index.add(&exposed, *server);
            }
        }
        if list == List::Tools {
            self.warn_of_idle_rules();
        }
        if let Some((name, first, second)) =
            self.offers.replace(list, index).collision().filter(|_| list.is_prefixed())
        {
            let collision = list.collision(&policy, name, first, second);
            self.mail().troubles.push(collision.clone());
            return Merged::Error(error_object(&collision));
        }
        // The rest of the first page is edited before the items join it.
        let rest = json::set_in(&answers[0].1[0], &[list.result_key()], "[]");
        let rest = ["nextCursor", "_meta"]
            .iter()
            .fold(rest, |rest, key| json::remove_in(&rest, &[key]).unwrap_or(rest));
        Merged::Result(json::set_in(
            &with_strictest_caching(rest, answers),
            &[list.result_key()],
            &(shown + "]"),
        ))
    }
}

/// One acknowledgement of a subscription, for all that any server has agreed to send.
pub fn acknowledgements<'a>(mut lines: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let place = ["params", "notifications"];
    let mut agreed = json!({});
    for filter in
        lines.clone().filter_map(|line| json::get_in(line, &place)).filter(|text| fits_tree(text))
    {
        absorb(&mut agreed, json::parse(filter).unwrap_or_default());
    }
    Some(json::set_in(lines.next()?, &place, &agreed.to_string()))
}

fn fits_tree(text: &str) -> bool {
    memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).nth(MAX_TREE_MARKS).is_none()
}

fn error_object(message: &str) -> String {
    jsonrpc::error_object(ErrorCode::Internal, message)
}

fn gate_info() -> Value {
    json!({"name": crate::wire::SERVER_NAME, "version": env!("CARGO_PKG_VERSION")})
}

fn results(answers: &Answers) -> impl Iterator<Item = Value> {
    answers.iter().map(|(_, pages)| {
        json::parse(&pages[0]).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    })
}

fn with_strictest_caching(mut merged: String, answers: &Answers) -> String {
    let field = |key| {
        answers
            .iter()
            .flat_map(|(_, pages)| pages)
            .filter_map(move |page| json::get_in(page, &[key]))
    };
    if let Some(ttl_ms) = field("ttlMs").filter_map(|text| text.parse::<u64>().ok()).min() {
        merged = json::set_in(&merged, &["ttlMs"], &ttl_ms.to_string());
    }
    match field("cacheScope").find(|scope| *scope == r#""private""#) {
        Some(private) => json::set_in(&merged, &["cacheScope"], private),
        None => merged,
    }
}

/// The union of two descriptions of what can be done. Where they truly differ, the first stays.
fn absorb(into: &mut Value, other: Value) {
    match (into, other) {
        (Value::Object(into), Value::Object(other)) => {
            other
                .into_iter()
                .for_each(|(key, value)| absorb(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(mut other)) => {
            other.retain(|item| !into.contains(item));
            into.extend(other);
        }
        (into @ (Value::Null | Value::Bool(false)), other) => *into = other,
        _ => {}
    }
}
