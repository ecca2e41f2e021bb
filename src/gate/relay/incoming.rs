//! What an upstream writes: sorted, cleaned, and sent where it belongs.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::Relay;
use super::holds::PROGRESS_STEP;
use super::replies::RESULT_PLACES;
use crate::contract::wire::COMMITMENT_META_KEY;
use crate::gate::{REFUSAL_META_KEY, classify};
use crate::json::{self, Object};
use crate::jsonrpc::{self, INTERNAL_ERROR, Id, Outline, Waiter};
use crate::lines::Line;

impl Relay {
    pub(super) fn on_upstream_line(&mut self, server: usize, line: Line) {
        let bytes = match line {
            Line::Whole(bytes) => bytes,
            Line::Oversized { bytes, waiter } => {
                return self.on_unusable(server, waiter, &self.too_large(bytes), b"");
            }
        };
        match String::from_utf8(bytes) {
            Ok(line) => match json::items(&line) {
                Some(batch) => {
                    batch.into_iter().for_each(|member| self.on_message(server, member.to_owned()))
                }
                None => self.on_message(server, line),
            },
            Err(error) => self.on_unusable(
                server,
                Outline::of(error.as_bytes()).waiter(),
                "it is not UTF-8",
                error.as_bytes(),
            ),
        }
    }

    fn on_message(&mut self, server: usize, line: String) {
        let envelope = Object::parse(&line).map_err(|_| "it is not a JSON object".to_owned());
        let read = envelope.and_then(|envelope| {
            envelope.get("jsonrpc").ok_or("it is not JSON-RPC")?;
            classify::check_envelope(&envelope)?;
            let method = envelope
                .get("method")
                .map(|method| json::string(method).unwrap_or_default().into_owned());
            Ok((envelope.get("id").and_then(Id::parse), method, envelope.get("result").is_some()))
        });
        let (id, method, has_result) = match read {
            Ok(read) => read,
            Err(why) => {
                return self.on_unusable(
                    server,
                    Outline::of(line.as_bytes()).waiter(),
                    &why,
                    line.as_bytes(),
                );
            }
        };
        let line = without_forged_meta(classify::without_raw_cr(line));
        match (id, method) {
            (id, Some(method)) => self.on_upstream_request(server, id, &method, line),
            (Some(id), None) => self.on_response(server, id, line),
            (None, None) if has_result => {
                self.on_unusable(server, Waiter::Nobody, "it has no id", line.as_bytes())
            }
            (None, None) => self.out.client.push(line),
        }
    }

    /// A line that cannot be passed on goes to stderr, and fails the request that it belongs to.
    fn on_unusable(&mut self, server: usize, waiter: Waiter, why: &str, line: &[u8]) {
        let key = &self.policy.servers[server].key;
        let start = String::from_utf8_lossy(&line[..line.len().min(1500)]);
        self.note(format!("server {key} wrote a line that was not passed on ({why}): {start}"));
        let why = format!("the gate could not pass on the server's message: {why}");
        match waiter {
            Waiter::Sender(id) => {
                self.send_own(server, jsonrpc::error(Some(&id), INTERNAL_ERROR, &why))
            }
            Waiter::Receiver(id) => match self.hub.as_mut().filter(|hub| hub.asked(server, &id)) {
                Some(hub) => hub.on_response(&id, &jsonrpc::error(Some(&id), INTERNAL_ERROR, &why)),
                None => self.cut_off(&id, server, &why),
            },
            Waiter::Nobody | Waiter::Unknown => {}
        }
    }

    fn on_upstream_request(
        &mut self,
        server: usize,
        id: Option<Id>,
        method: &str,
        mut line: String,
    ) {
        if method == "notifications/progress" && !self.progress_floors.is_empty() {
            line = self.keep_progress_rising(&line).unwrap_or(line);
        }
        if method.starts_with("notifications/tasks") {
            let task_id = json::get_in(&line, &["params", "taskId"])
                .and_then(json::string)
                .unwrap_or_default();
            match self.on_task_news(server, task_id.into_owned(), RESULT_PLACES[2], line) {
                Ok(news) => line = news,
                Err(withheld) => return self.note(withheld.text),
            }
        }
        match &mut self.hub {
            Some(hub) => hub.on_server_request(server, id.as_ref(), method, line),
            None => self.out.client.push(line),
        }
    }

    fn keep_progress_rising(&mut self, line: &str) -> Option<String> {
        let params = Object::parse(json::get_in(line, &["params"])?).ok()?;
        let token = Id::parse(params.get("progressToken")?)?;
        let floor = self.progress_floors.remove(&token)?;
        params.get("progress")?.parse().ok().filter(|progress: &f64| *progress <= floor)?;
        let raised = floor + PROGRESS_STEP;
        self.progress_floors.insert(token, raised);
        Some(json::set_in(line, &["params", "progress"], &raised.to_string()))
    }

    fn on_response(&mut self, server: usize, id: Id, line: String) {
        if let Some(running) = self.take_running(&id, Some(server)) {
            return self.release(id, running, line);
        }
        if let Some(hub) = self.hub.as_mut().filter(|hub| hub.asked(server, &id)) {
            return hub.on_response(&id, &line);
        }
        // Otherwise an upstream could answer a call that is held, or that went to another server.
        if self.abandoned.remove(&id).is_none() {
            let key = &self.policy.servers[server].key;
            self.note(format!(
                "server {key} answered the id {id}, which it was not asked; dropped"
            ));
        }
    }
}

/// Only the gate may say that a call was approved or refused.
fn without_forged_meta(line: String) -> String {
    // Our keys can only be spelled with this name in them, or with an escaped letter.
    static HINTS: LazyLock<[Finder<'static>; 2]> =
        LazyLock::new(|| [Finder::new("multiagentcoordinationprotocol"), Finder::new("\\u00")]);
    if HINTS.iter().all(|hint| hint.find(line.as_bytes()).is_none()) {
        return line;
    }
    let keys = [COMMITMENT_META_KEY, REFUSAL_META_KEY];
    let paths =
        RESULT_PLACES.iter().flat_map(|place| keys.map(|key| [*place, &["_meta", key]].concat()));
    paths.fold(line, |line, path| json::remove_in(&line, &path).unwrap_or(line))
}
