//! One answer from the answers of several servers.

use serde_json::{Value, json};

use super::Catalog;
use super::list::List;
use super::share::{Answers, Share, error_object};
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode};

/// A result or an error, as JSON text.
pub type Merged = Result<String, String>;

impl Catalog {
    /// `shares` has one for each of the policy's servers.
    pub(super) fn merge(&mut self, method: &str, shares: Vec<Share>) -> Merged {
        let (mut answers, mut failure, mut lack, mut has_absent) = (Vec::new(), None, None, false);
        for (server, share) in self.policy.server_ids().zip(shares) {
            match (share.lacks_method(), share) {
                (_, Share::Given(pages)) => answers.push((server, pages)),
                (true, Share::Failed(error)) => _ = lack.get_or_insert(error),
                (false, Share::Failed(error)) => _ = failure.get_or_insert(error),
                (_, Share::Absent) => has_absent = true,
                (_, Share::Nothing | Share::Awaited) => {}
            }
        }
        let is_partial = has_absent || failure.is_some();
        // The gate answers for servers that may yet come, and for what it declared in their name.
        let stands_in =
            self.has_server() && (has_absent || (self.has_promised_lists && failure.is_none()));
        let error = failure.or(lack);
        match (method, List::from_method(method)) {
            ("initialize", _) if !answers.is_empty() => {
                Ok(self.merge_greetings(&answers, has_absent))
            }
            ("initialize", _) if stands_in && (error.is_none() || self.is_any_starting()) => {
                Ok(self.merge_greetings(&[], true))
            }
            ("server/discover", _) if !answers.is_empty() => {
                self.merge_discovery(&answers, error, has_absent)
            }
            (_, Some(list)) if !answers.is_empty() => {
                Ok(self.merge_list(list, &answers, is_partial))
            }
            _ if !answers.is_empty() => Ok(answers.swap_remove(0).1.swap_remove(0)),
            (_, Some(list)) if stands_in => Ok(self.empty_list(list)),
            ("ping" | "logging/setLevel", _) if stands_in => Ok("{}".to_owned()),
            _ => {
                self.greeting.take_if(|_| method == "initialize");
                Err(error.unwrap_or_else(|| match has_absent {
                    true => error_object("no server is running"),
                    false => jsonrpc::error_object(ErrorCode::MethodNotFound, "Method not found"),
                }))
            }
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
}

/// An answer that lacks a server's share is not to be kept at all.
pub fn with_strictest_caching(mut merged: String, answers: &Answers, is_partial: bool) -> String {
    let field = |key| {
        answers
            .iter()
            .flat_map(|(_, pages)| pages)
            .filter_map(move |page| json::get_in(page, &[key]))
    };
    let ttl_ms = match is_partial {
        true => field("ttlMs").next().map(|_| 0),
        false => field("ttlMs").filter_map(|text| text.parse::<u64>().ok()).min(),
    };
    if let Some(ttl_ms) = ttl_ms {
        merged = json::set_in(&merged, &["ttlMs"], &ttl_ms.to_string());
    }
    match field("cacheScope").find(|scope| *scope == r#""private""#) {
        Some(private) => json::set_in(&merged, &["cacheScope"], private),
        None => merged,
    }
}

/// The union of two descriptions of what can be done. Where they truly differ, the first stays.
pub fn absorb(into: &mut Value, other: Value) {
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
