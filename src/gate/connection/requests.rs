//! What the client writes: read strictly, and sent where the catalog says.

use std::sync::Arc;

use super::state::{InFlight, Running, Unrouted};
use super::{Connection, Shared};
use crate::gate::catalog::{Route, Waiting};
use crate::gate::classify::{Fault, Frame, Malformed, Ungated};
use crate::gate::turn::Effect;
use crate::text;
use crate::transport::lines::Line;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id, Waiter};

const MAX_HOST_CHARS: usize = 100;

/// From revision 2026-07-28 there is no handshake, and each request names its client.
fn host_in(request: &str) -> Option<Arc<str>> {
    let places = [
        &["params", "clientInfo", "name"][..],
        &["params", "_meta", "io.modelcontextprotocol/clientInfo", "name"],
    ];
    let name = places.into_iter().find_map(|place| json::string(json::get_in(request, place)?))?;
    Some(text::shorten(&name, MAX_HOST_CHARS).into())
}

impl Connection {
    pub fn on_client_line(&mut self, cx: &mut Shared, line: Line) {
        let frame = match line {
            Line::Whole(bytes) => Frame::parse(bytes, self.limits.max_nesting),
            Line::Oversized { bytes, waiter } => Err(Malformed {
                waiter,
                fault: Fault::TooLarge { bytes, limit: self.limits.max_frame_bytes },
            }),
        };
        match frame {
            Ok(Frame::Notification { method, line }) => self.on_notification(cx, &method, line),
            Ok(Frame::Response { id, line }) => self.catalog.on_client_response(id.as_ref(), line),
            Ok(request) => self.route(cx, request, Waiting::since(cx.turn.now)),
            Err(malformed) => self.on_malformed(cx, malformed),
        }
    }

    /// Does what the catalog has asked for, and routes the requests that waited for it.
    pub fn deliver_mail(&mut self, cx: &mut Shared) {
        while let Some(mail) = self.catalog.take_mail() {
            mail.lost.into_iter().for_each(|server| self.lose(cx, server));
            for server in mail.restarts {
                cx.turn.ask(Effect::Restart(self.upstream(server)));
            }
            mail.events.into_iter().for_each(|event| cx.turn.observe(event));
            for (server, tool, part) in mail.changed {
                self.on_tool_changed(cx, server, &tool, part);
            }
            mail.to_client.into_iter().for_each(|line| self.send(cx, line));
            for (server, frame) in mail.to_servers {
                cx.writer.pass(self.upstream(server), frame);
            }
            for (id, line) in mail.replies {
                if let Some(running) = self.take_running(&id, None) {
                    self.on_reply(cx, id, running, line);
                }
            }
            if mail.has_news {
                self.resume_unrouted(cx);
                self.resume_checks(cx);
            }
        }
    }

    fn resume_unrouted(&mut self, cx: &mut Shared) {
        for id in std::mem::take(&mut self.unrouted) {
            match self.take_unrouted(&id) {
                Some(Unrouted::Unchecked(request, server)) => {
                    self.on_call(cx, server, request, true)
                }
                Some(Unrouted::Ownerless(frame, waiting)) => self.route(cx, frame, waiting),
                None => {}
            }
        }
    }

    pub(super) fn put_off(&mut self, id: Id, request: Unrouted) {
        self.unrouted.push(id.clone());
        self.requests.insert(id, InFlight::Unrouted(request.into()));
    }

    pub(super) fn take_unrouted(&mut self, id: &Id) -> Option<Unrouted> {
        match self.requests.remove_entry(id)? {
            (_, InFlight::Unrouted(request)) => Some(*request),
            (id, other) => self.requests.insert(id, other).and(None),
        }
    }

    fn on_malformed(&mut self, cx: &mut Shared, Malformed { waiter, fault }: Malformed) {
        let message = format!("the gate did not pass on a message from the client: {fault}");
        match waiter {
            Waiter::Sender(id) => self.fail(cx, &id, fault.code(), &message),
            Waiter::Unknown => self.send(cx, jsonrpc::error(None, fault.code(), &message)),
            Waiter::Receiver(id) => {
                let error = jsonrpc::error(Some(&id), ErrorCode::Internal, &message);
                if let Some(line) = Ungated::unless_call(error) {
                    self.catalog.on_client_response(Some(&id), line);
                }
            }
            Waiter::Nobody => {}
        }
        cx.turn.trouble(message);
    }

    fn route(&mut self, cx: &mut Shared, frame: Frame, waiting: Waiting) {
        let (id, method, line) = match &frame {
            Frame::Call(request) => (&request.id, "tools/call", request.call.line()),
            Frame::Request { id, method, line } => (id, method.as_str(), line.as_str()),
            Frame::Notification { .. } | Frame::Response { .. } => return,
        };
        if matches!(method, "initialize" | "tools/call") {
            self.host.get_or_init(|| host_in(line));
        }
        let limit = self.limits.max_in_flight;
        let route = if self.requests.contains_key(id) || self.abandoned.contains_key(id) {
            Route::Error(
                ErrorCode::InvalidRequest,
                format!("the id {id} belongs to a request that is still in flight"),
            )
        } else if self.requests.len() >= limit {
            Route::Error(
                ErrorCode::Internal,
                format!("the gate's limit of {limit} unanswered requests is reached"),
            )
        } else {
            self.catalog.route(id, method, line, waiting)
        };
        // A new request may use an old one's token.
        if !self.progress.is_empty() && !matches!(route, Route::Error(..)) {
            let token = json::get_in(line, &["params", "_meta", "progressToken"]);
            token.and_then(Id::parse).map(|token| self.progress.remove(&token));
        }
        let id = id.clone();

        match (route, frame) {
            (Route::Error(code, message), frame) => {
                if let Frame::Call(request) = &frame {
                    cx.authority.record_unrouted(
                        &mut cx.turn,
                        (&self.caller, self.host()),
                        &request.call,
                        &message,
                    );
                }
                self.fail(cx, &id, code, &message);
            }
            (Route::Later(waiting), frame) => self.put_off(id, Unrouted::Ownerless(frame, waiting)),
            (Route::To(server, _), Frame::Call(request)) => {
                self.on_call(cx, server, request, false)
            }
            (Route::To(server, _), _) if !self.catalog.is_up(server) => {
                let (key, why) = (&self.policy.server(server).key, self.catalog.absence(server));
                self.fail(cx, &id, ErrorCode::Internal, &format!("server {key} {why}"));
            }
            (Route::To(server, rewritten), Frame::Request { method, line, .. }) => {
                let Some(line) =
                    self.kept_to_own_tasks(cx, server, &method, rewritten.unwrap_or(line))
                else {
                    return self.fail(
                        cx,
                        &id,
                        ErrorCode::InvalidParams,
                        "params.taskId must be a string",
                    );
                };
                let running = Running::request(Some(server), &method, line.as_str());
                self.requests.insert(id, InFlight::Running(running));
                cx.writer.pass(self.upstream(server), line);
            }
            (Route::Gathered, Frame::Request { method, line, .. }) => {
                let running = Running::request(None, &method, line.as_str());
                self.requests.insert(id, InFlight::Running(running));
            }
            (Route::To(..) | Route::Gathered, _) => {
                unreachable!("only requests are routed, and a call to one server")
            }
        }
    }

    fn on_notification(&mut self, cx: &mut Shared, method: &str, line: Ungated) {
        let cancelled = (method == "notifications/cancelled")
            .then(|| Id::parse(json::get_in(line.as_str(), &["params", "requestId"])?))
            .flatten();
        match cancelled.and_then(|id| self.requests.remove_entry(&id)) {
            None if self.needs_own_task(method) => {}
            None => self.catalog.on_client_notification(method, line),
            Some((_, InFlight::Unrouted(..))) => {}
            Some((_, InFlight::Held(call))) => {
                self.on_held_cancelled(cx, call, "the client cancelled it")
            }
            Some((id, InFlight::Running(running))) => {
                self.on_running_cancelled(cx, id, running, line)
            }
            // Its outcome is in the log, and its result is no longer wanted.
            Some((_, InFlight::Answered(step))) => drop(self.steps.remove(&step)),
        }
    }
}
