//! One answer from the answers of several servers.

use serde_json::{Value, json};

use super::Hub;
use super::catalog::{List, Offers};
use super::gather::{Gather, error_object};
use crate::json::{self, Object};

/// A `result`, or an `error`, as JSON text.
type Merged = Result<String, String>;
/// The pages of each server that answered.
type Answers<'a> = [(usize, &'a [String])];

impl Hub {
    pub(super) fn merge(&mut self, gather: &Gather) -> Merged {
        let parts = || gather.parts.iter().enumerate();
        let answers: Vec<_> = parts()
            .filter(|(_, part)| part.error.is_none() && !part.pages.is_empty())
            .map(|(server, part)| (server, part.pages.as_slice()))
            .collect();
        for (server, part) in parts().filter(|(_, part)| !part.lacks_method()) {
            if let Some(error) = &part.error {
                let key = &self.policy.servers[server].key;
                self.mail.notes.push(format!("server {key} failed {}: {error}", gather.method));
            }
        }
        let failures = gather.parts.iter().filter(|part| part.error.is_some());
        let error =
            failures.min_by_key(|part| part.lacks_method()).and_then(|part| part.error.clone());
        let Some((_, [first, ..])) = answers.first() else {
            // The handshake may have promised this list on behalf of a server that has exited.
            let is_orphaned = self.alive.contains(&false)
                && gather.parts.iter().all(|part| part.error.is_none() || part.lacks_method());
            return match List::from_method(&gather.method).filter(|_| is_orphaned) {
                Some(list) => Ok(self.empty_list(list)),
                None => Err(error.unwrap_or_else(|| error_object("no server is running"))),
            };
        };
        match (gather.method.as_str(), List::from_method(&gather.method)) {
            (_, Some(list)) => self.merge_list(list, &answers),
            ("server/discover", _) => self.merge_discovery(&answers, error),
            ("initialize", _) => {
                self.is_initialized = true;
                let mut merged = self.merge_handshake(&answers);
                // Revisions are dates, and a server speaks all that are older than its answer.
                let versions = results(&answers)
                    .filter_map(|result| result["protocolVersion"].as_str().map(str::to_owned));
                merged["protocolVersion"] = json!(versions.min());
                merged["serverInfo"] = gate_info();
                // The list changes when a server exits.
                absorb(&mut merged["capabilities"], json!({"tools": {"listChanged": true}}));
                Ok(merged.to_string())
            }
            _ => Ok(first.clone()),
        }
    }

    fn empty_list(&self, list: List) -> String {
        let mut result = json!({list.result_key(): []});
        if !self.is_initialized {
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
            if !self.has_routed && !self.is_initialized {
                self.mail.restarts.extend(answers.iter().map(|(server, _)| server));
            }
            return Err(error);
        }
        let mut merged = self.merge_handshake(answers);
        merged["supportedVersions"] = common.into();
        merged["_meta"] = json!({"io.modelcontextprotocol/serverInfo": gate_info()});
        Ok(with_strictest_caching(merged.to_string(), answers))
    }

    fn merge_handshake(&self, answers: &Answers) -> Value {
        let mut merged = json!({"capabilities": {}});
        let mut instructions = Vec::new();
        for ((server, _), result) in answers.iter().zip(results(answers)) {
            let server = &self.policy.servers[*server];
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
        let policy = self.policy.clone();
        let mut offers = Offers {
            servers: answers.iter().map(|(server, _)| *server).collect(),
            ..Offers::default()
        };
        let (mut shown, mut listed, mut collision) = (Vec::new(), Vec::new(), None);
        for &(server, pages) in answers {
            let (key, prefix) =
                (policy.servers[server].key.as_str(), &policy.servers[server].prefix);
            for page in pages.iter().filter_map(|page| Object::parse(page).ok()) {
                for item in page.items(list.result_key()).unwrap_or_default() {
                    let Some(name) = json::get_in(item, &[list.item_key()]).and_then(json::string)
                    else {
                        continue;
                    };
                    let exposed = if list.is_prefixed() {
                        format!("{prefix}{name}")
                    } else {
                        name.to_string()
                    };
                    if list != List::Tools || policy.can_reach(key, &name) {
                        shown.push(json::set_in(item, &[list.item_key()], &json::quote(&exposed)));
                    }
                    if list == List::Tasks {
                        self.claim_task(server, &name);
                    }
                    let owners = offers.owners.entry(exposed.clone()).or_default();
                    if let Some(&other) =
                        owners.first().filter(|other| **other != server && list.is_prefixed())
                    {
                        collision.get_or_insert_with(|| {
                            list.collision(&policy, &exposed, other, server)
                        });
                    }
                    owners.push(server);
                    listed.push((key, name.into_owned()));
                }
            }
        }
        self.catalog.replace(list, offers);
        if list == List::Tools && !std::mem::replace(&mut self.has_warned, true) {
            self.mail.notes.extend(
                policy.idle_rules(&listed).iter().map(|(_, warning)| format!("warning: {warning}")),
            );
        }
        if let Some(collision) = collision {
            self.mail.notes.push(collision.clone());
            return Err(error_object(&collision));
        }
        let mut merged = Object::parse(&answers[0].1[0]).unwrap_or_default();
        merged.remove("nextCursor");
        merged.remove("_meta");
        merged.set(list.result_key(), format!("[{}]", shown.join(",")));
        Ok(with_strictest_caching(merged.to_string(), answers))
    }
}

/// One acknowledgement of a subscription, for all that any server has agreed to send.
pub fn acknowledgements(lines: &[&str]) -> Option<String> {
    let place = ["params", "notifications"];
    let mut agreed = json!({});
    for filter in lines.iter().filter_map(|line| json::parse(json::get_in(line, &place)?).ok()) {
        absorb(&mut agreed, filter);
    }
    Some(json::set_in(lines.first()?, &place, &agreed.to_string()))
}

fn gate_info() -> Value {
    json!({"name": crate::contract::wire::SERVER_NAME, "version": env!("CARGO_PKG_VERSION")})
}

fn results<'a>(answers: &'a Answers) -> impl Iterator<Item = Value> + 'a {
    answers.iter().map(|(_, pages)| {
        json::parse(&pages[0]).ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
    })
}

fn with_strictest_caching(mut merged: String, answers: &Answers) -> String {
    let field = |key| {
        answers
            .iter()
            .flat_map(|(_, pages)| *pages)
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
