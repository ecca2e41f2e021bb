//! What an upstream writes: sorted, cleaned, and sent where it belongs.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::held::PROGRESS_STEP;
use super::state::{InFlight, Progress, RESULT_PLACES, Recipient};
use super::{Connection, Shared};
use crate::gate::classify::{self, Fault};
use crate::gate::refusal::REFUSAL_META_KEY;
use crate::model::ServerId;
use crate::transport::lines::Line;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, ErrorCode, Id, Outline, Waiter};
use crate::wire::{COMMITMENT_META_KEY, PERMIT_META_KEY};

/// Each member costs far more than its text may. No upstream is ever sent a batch to answer.
const MAX_BATCH: usize = 1000;
const SHOWN_BYTES: usize = 1500;

impl Connection {
    pub fn on_upstream_line(&mut self, cx: &mut Shared, server: ServerId, line: Line) {
        if !self.catalog.is_heard(server) {
            return;
        }
        self.catalog.clear_fault(server);
        let line = match line {
            Line::Whole(bytes) => String::from_utf8(bytes),
            Line::Oversized { bytes, waiter } => {
                let fault = Fault::TooLarge { bytes, limit: self.limits.max_frame_bytes };
                return self.drop_line(cx, server, waiter, fault, b"");
            }
        };
        let line = match line {
            Ok(line) => line,
            Err(error) => return self.on_unusable(cx, server, Fault::NotText, error.as_bytes()),
        };
        match json::items(&line).map(|batch| batch.take(MAX_BATCH + 1).collect::<Vec<_>>()) {
            None => self.on_message(cx, server, line),
            Some(batch) if batch.len() > MAX_BATCH => {
                self.drop_line(
                    cx,
                    server,
                    Waiter::Nobody,
                    Fault::LongBatch(MAX_BATCH),
                    line.as_bytes(),
                );
                for member in json::items(&line).into_iter().flatten() {
                    if self.is_awaited(server, member) {
                        self.on_message(cx, server, member.to_owned());
                    }
                }
            }
            Some(batch) => {
                for member in batch {
                    self.on_message(cx, server, member.to_owned());
                    self.deliver_mail(cx);
                }
            }
        }
    }

    /// Whether `message` is the reply to a request that is running on `server`.
    fn is_awaited(&self, server: ServerId, message: &str) -> bool {
        let id = message.starts_with('{').then(|| json::get_in(message, &["id"])).flatten();
        let request = id.and_then(Id::parse).and_then(|id| self.requests.get(&id));
        matches!(request, Some(InFlight::Running(running)) if running.server == Some(server))
            && json::get_in(message, &["method"]).is_none()
    }

    fn on_message(&mut self, cx: &mut Shared, server: ServerId, line: String) {
        let read = Object::parse(&line).map_err(Fault::NotObject).and_then(|envelope| {
            envelope.get("jsonrpc").ok_or(Fault::NotJsonRpc)?;
            classify::check_envelope(&envelope)?;
            let method = envelope
                .get("method")
                .map(|method| json::string(method).unwrap_or_default().into_owned());
            Ok((envelope.get("id").and_then(Id::parse), method, envelope.get("result").is_some()))
        });
        let (id, method, has_result) = match read {
            Ok(read) => read,
            Err(fault) => return self.on_unusable(cx, server, fault, line.as_bytes()),
        };
        let line = without_forged_meta(classify::on_one_line(line));
        match (id, method) {
            (id, Some(method)) => self.on_upstream_request(cx, server, id, &method, line),
            (Some(id), None) => self.on_response(cx, server, id, line),
            (None, None) if has_result => {
                self.drop_line(cx, server, Waiter::Nobody, Fault::ReplyWithoutId, line.as_bytes())
            }
            (None, None) => self.send(cx, line),
        }
    }

    fn on_unusable(&mut self, cx: &mut Shared, server: ServerId, fault: Fault, line: &[u8]) {
        let outline = Outline::of(line);
        let waiter = match outline.waiter() {
            Waiter::Unknown => outline.id_before_cut().map_or(Waiter::Unknown, Waiter::Receiver),
            known => known,
        };
        self.drop_line(cx, server, waiter, fault, line);
    }

    /// A line that cannot be passed on goes to stderr, and fails the request that it belongs to.
    fn drop_line(
        &mut self,
        cx: &mut Shared,
        server: ServerId,
        waiter: Waiter,
        fault: Fault,
        line: &[u8],
    ) {
        let key = &self.policy.server(server).key;
        let start = String::from_utf8_lossy(&line[..line.len().min(SHOWN_BYTES)]);
        cx.turn.trouble(format!(
            "server {key} wrote a line that was not passed on ({fault}): {start}"
        ));
        let why = format!("the gate could not pass on the server's message: {fault}");
        let error = |id| jsonrpc::error(Some(id), ErrorCode::Internal, &why);
        match &waiter {
            Waiter::Sender(id) => self.send_own(cx, server, error(id)),
            Waiter::Receiver(id) if self.catalog.on_response(server, id, &error(id)) => {}
            Waiter::Receiver(id) => self.cut_off(cx, id, server, &why),
            Waiter::Nobody | Waiter::Unknown => {}
        }
    }

    fn on_upstream_request(
        &mut self,
        cx: &mut Shared,
        server: ServerId,
        id: Option<Id>,
        method: &str,
        mut line: String,
    ) {
        if method == "notifications/progress" && !self.progress.is_empty() {
            let Some(relayed) = self.relayed_progress(line) else { return };
            line = relayed;
        }
        let Some(line) = self.catalog.on_server_request(server, id.as_ref(), method, line) else {
            return;
        };
        if !method.starts_with("notifications/tasks") {
            return self.send(cx, line);
        }
        let task_id = json::get_in(&line, &["params", "taskId"]).and_then(json::string);
        let task = (server, task_id.unwrap_or_default().into_owned());
        if cx.authority.tasks.may_know(&self.caller, server, &task.1) {
            self.on_task_news(cx, Recipient::Nobody, task, RESULT_PLACES[2], line);
        }
    }

    fn relayed_progress(&mut self, line: String) -> Option<String> {
        let param = |key| json::get_in(&line, &["params", key]);
        let Some(token) = param("progressToken").and_then(Id::parse) else { return Some(line) };
        let floor = match self.progress.get_mut(&token) {
            None => return Some(line),
            Some(Progress::Muted) => return None,
            Some(Progress::Above(floor)) => floor,
        };
        if param("progress")
            .and_then(|value| value.parse().ok())
            .is_none_or(|value: f64| value > *floor)
        {
            self.progress.remove(&token);
            return Some(line);
        }
        *floor += PROGRESS_STEP;
        Some(json::set_in(&line, &["params", "progress"], &floor.to_string()))
    }

    fn on_response(&mut self, cx: &mut Shared, server: ServerId, id: Id, line: String) {
        if let Some(running) = self.take_running(&id, Some(server)) {
            return self.on_reply(cx, id, running, line);
        }
        // Otherwise an upstream could answer a call that is held, or that went to another server.
        if !self.catalog.on_response(server, &id, &line) && self.abandoned.remove(&id).is_none() {
            let key = &self.policy.server(server).key;
            cx.turn.trouble(format!(
                "server {key} answered the id {id}, which it was not asked; dropped"
            ));
        }
    }
}

/// Only the gate may say that a call was approved, permitted or refused.
fn without_forged_meta(line: String) -> String {
    // Our keys can only be spelled with this name in them, or with an escaped letter.
    static HINTS: LazyLock<[Finder<'static>; 2]> =
        LazyLock::new(|| [Finder::new("multiagentcoordinationprotocol"), Finder::new("\\u00")]);
    if HINTS.iter().all(|hint| hint.find(line.as_bytes()).is_none()) {
        return line;
    }
    let keys = [COMMITMENT_META_KEY, PERMIT_META_KEY, REFUSAL_META_KEY];
    let paths =
        RESULT_PLACES.iter().flat_map(|place| keys.map(|key| [*place, &["_meta", key]].concat()));
    paths.fold(line, |line, path| json::remove_in(&line, &path).unwrap_or(line))
}
