//! The end of each request that was sent upstream.

use std::io;

use serde_json::{Value, json};

use super::state::{
    InFlight, Kind, Origin, Progress, RESULT_PLACES, Recipient, Release, Running, RunningCall, Step,
};
use super::{Connection, Shared};
use crate::evidence::audit::{Entry, Released};
use crate::gate::authority::{Approved, Reached};
use crate::gate::classify::{Round, Ungated};
use crate::gate::refusal::Refusal;
use crate::gate::turn::{Effect, Ticket, Wait};
use crate::gate::writer::Forwarded;
use crate::macp::session::Proof;
use crate::model::{Outcome, ServerId};
use crate::observe::Event;
use crate::policy::{Seen, UNKNOWN_LABEL, Version};
use crate::transport::{Fate, Unanswered};
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, ErrorCode, Id};
use crate::wire::{COMMITMENT_META_KEY, PERMIT_META_KEY};

impl Connection {
    /// Takes the request `id` if it is running on `server`.
    pub(super) fn take_running(&mut self, id: &Id, server: Option<ServerId>) -> Option<Running> {
        match self.requests.remove_entry(id)? {
            (_, InFlight::Running(running)) if running.server == server => {
                self.clear_timers(&running);
                Some(running)
            }
            (id, other) => self.requests.insert(id, other).and(None),
        }
    }

    fn clear_timers(&mut self, running: &Running) {
        let Kind::Call(call) = &running.kind else { return };
        if let Some(at) = call.timeout_at {
            self.timers.remove(&(at, call.origin.call));
        }
    }

    fn mute_progress(&mut self, token: Option<Id>) {
        self.progress.extend(token.map(|token| (token, Progress::Muted)));
    }

    pub(super) fn on_reply(&mut self, cx: &mut Shared, id: Id, running: Running, line: String) {
        let server = running.server.unwrap_or_default();
        let line = match running.kind {
            Kind::Call(call) => return self.on_call_result(cx, id, server, call, line),
            Kind::Task { task_id, result_place } => {
                return self.on_task_news(
                    cx,
                    Recipient::Request(id),
                    (server, task_id),
                    result_place,
                    line,
                );
            }
            Kind::Handshake => self.catalog.introduce_gate(running.server, line),
            Kind::ListTools { first_page } => self.catalog.on_tool_page(server, first_page, line),
            Kind::Content => {
                add_label(&mut self.seen, Some(UNKNOWN_LABEL));
                line
            }
            Kind::ListTasks => self.listing_own_tasks(cx, running.server, line),
            Kind::Other => line,
        };
        self.send(cx, line);
    }

    fn on_call_result(
        &mut self,
        cx: &mut Shared,
        id: Id,
        server: ServerId,
        running: RunningCall,
        line: String,
    ) {
        let RunningCall { origin, style, approved, progress_token, .. } = running;
        self.catalog.note_apps(server, &line);
        // Nothing more depends on such a result, so it is not read a second time.
        if approved.is_none() && !cx.authority.keeps_log && self.policy.version == Version::V1 {
            return self.send(cx, line);
        }
        cx.authority.on_answered(origin.call);
        let (outcome, next_round, task_id) = read_result(&line, style.as_task);
        let next_round = next_round.zip(approved).and_then(|(round, mut forwarded)| {
            forwarded.hold.end_round().then_some((round, forwarded))
        });
        // A task goes on reporting under its request's token.
        if let Some(token) = progress_token.filter(|_| task_id.is_none()) {
            self.progress.remove(&token);
        }
        if let Some(task_id) = task_id.filter(|_| next_round.is_none()) {
            self.catalog.claim_task(server, &task_id);
            cx.authority.tasks.note(&self.caller, server, &task_id);
            self.tasks.insert((server, task_id), origin.clone());
        }
        let release = Release { to: Recipient::Call(id, style), line, origin, next_round };
        self.record_result(cx, release, outcome, RESULT_PLACES[0]);
    }

    /// A message about a task, which may have the task's result at `place`.
    pub(super) fn on_task_news(
        &mut self,
        cx: &mut Shared,
        to: Recipient,
        task: (ServerId, String),
        place: &[&str],
        line: String,
    ) {
        self.catalog.note_apps(task.0, &line);
        let result = Object::at(&line, place).map(|result| outcome_of(&result));
        let status = json::get_in(&line, &[place[0], "status"]).and_then(json::string);
        let outcome = match (result, status.as_deref()) {
            (Some(outcome), _) => outcome,
            (None, _) if place == RESULT_PLACES[0] => Outcome::Failed,
            (None, Some("failed")) => Outcome::Failed,
            (None, Some("cancelled")) => Outcome::Cancelled,
            (None, _) => return self.send(cx, line),
        };
        match self.tasks.peek(&task).cloned() {
            Some(origin) => self.record_result(
                cx,
                Release { to, line, origin, next_round: None },
                outcome,
                place,
            ),
            None => {
                add_label(&mut self.seen, Some(UNKNOWN_LABEL));
                self.send(cx, line);
            }
        }
    }

    /// Adds the commitment, and keeps the result from the model until its outcome is on record.
    fn record_result(
        &mut self,
        cx: &mut Shared,
        mut release: Release,
        outcome: Outcome,
        place: &[&str],
    ) {
        let Release { to, line, origin, .. } = &mut release;
        if let Some(proof) = &origin.proof
            && json::get_in(line, place).is_some_and(|result| result.starts_with('{'))
        {
            let (key, claim) = claim_of(proof);
            *line = json::set_in(line, &[place, &["_meta", key]].concat(), &claim.to_string());
        }
        if !cx.authority.keeps_log {
            return self.release(cx, release, Ok(()));
        }
        let result = Released::of(line, origin.label.as_deref());
        let entry =
            Entry::Outcome { call: origin.call, outcome, reason: None, result, unsent: false };
        let (id, is_gated, bytes) = (to.id().cloned(), origin.proof.is_some(), line.len());
        let step = self.add_step(Step::Release(release));
        self.requests.extend(id.map(|id| (id, InFlight::Answered(step))));
        let wait = if is_gated {
            Wait::Synced { step, bytes }
        } else {
            Wait::Written(Ticket::Connection(step))
        };
        cx.turn.ask(Effect::Record(entry, wait));
    }

    pub(super) fn release(&mut self, cx: &mut Shared, release: Release, recorded: io::Result<()>) {
        let Release { to, line, origin: Origin { tool, label, .. }, next_round } = release;
        to.id().map(|id| self.requests.remove(id));
        if let Err(error) = recorded {
            let withheld = Refusal::result_withheld(&tool, error);
            return match to {
                Recipient::Call(id, style) => self.send(cx, withheld.reply(&id, style, false)),
                Recipient::Request(id) => self.fail(cx, &id, ErrorCode::Internal, &withheld.text),
                Recipient::Nobody => cx.turn.trouble(withheld.text),
            };
        }
        add_label(&mut self.seen, label.as_deref());
        if let Some((round, forwarded)) = next_round {
            let Forwarded { spent, hold } = *forwarded;
            cx.authority.park(Approved { grant: spent.next_round(), hold }, round);
        }
        self.send(cx, line);
    }

    pub fn on_unanswered(&mut self, cx: &mut Shared, server: ServerId, request: Unanswered) {
        let Unanswered { id, why, fate } = request;
        if !self.catalog.is_heard(server) {
            return;
        }
        self.catalog.note_fault(server, &why, fate);
        if self.catalog.goes_on_without(server, &id) {
            return self.on_upstream_gone(cx, server);
        }
        let named = format!("server {} {why}", self.policy.server(server).key);
        if self.catalog.on_response(
            server,
            &id,
            &jsonrpc::error(Some(&id), ErrorCode::Internal, &named),
        ) {
            return;
        }
        match fate {
            Fate::Unknown => self.cut_off(cx, &id, server, &named),
            Fate::NotTaken | Fate::NeedsLogin => {
                let key = self.policy.server(server).key.clone();
                let refusal = |tool: &str| Refusal::server_absent(tool, &key, &why);
                self.give_up(cx, (&id, server), &named, refusal, Reached::OnlyTheLog)
            }
        }
    }

    /// Fails a request whose reply will never come. It is not sent again.
    pub(super) fn cut_off(&mut self, cx: &mut Shared, id: &Id, server: ServerId, why: &str) {
        self.give_up(cx, (id, server), why, |tool| Refusal::cut_off(tool, why), Reached::AsLogged);
    }

    /// A call gets its `refusal`, and any other request an error that says `why`.
    fn give_up(
        &mut self,
        cx: &mut Shared,
        (id, server): (&Id, ServerId),
        why: &str,
        refusal: impl FnOnce(&str) -> Refusal,
        reached: Reached,
    ) {
        match self.take_running(id, Some(server)).map(|running| running.kind) {
            Some(Kind::Call(RunningCall { origin, style, progress_token, .. })) => {
                self.mute_progress(progress_token);
                self.refuse(cx, origin.call, (id, style), &refusal(&origin.tool), reached);
            }
            Some(_) => self.fail(cx, id, ErrorCode::Internal, why),
            None => {}
        }
    }

    pub(super) fn cut_off_all(&mut self, cx: &mut Shared, server: ServerId) {
        let is_there = |request: &InFlight| matches!(request, InFlight::Running(r) if r.server == Some(server));
        let ids = self.requests.iter().filter(|(_, request)| is_there(request));
        let why =
            format!("server {} {}", self.policy.server(server).key, self.catalog.loss(server));
        for id in ids.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let is_handshake = matches!(
                self.requests[&id],
                InFlight::Running(Running { kind: Kind::Handshake, .. })
            );
            match is_handshake.then(|| self.catalog.answer_for(server, &id)).flatten() {
                Some(reply) => {
                    self.requests.remove(&id);
                    self.send(cx, reply);
                }
                None => self.cut_off(cx, &id, server, &why),
            }
        }
        // What asked for more input is gone, so nothing can continue with it.
        for step in self.steps.values_mut() {
            if let Step::Release(Release { next_round, .. }) = step {
                next_round.take_if(|(_, forwarded)| forwarded.hold.upstream.server == server);
            }
        }
    }

    pub(super) fn on_timeout(&mut self, cx: &mut Shared, id: Id) {
        let Some(&InFlight::Running(Running { server: Some(server), .. })) = self.requests.get(&id)
        else {
            return;
        };
        let Some(Running { kind: Kind::Call(call), .. }) = self.take_running(&id, Some(server))
        else {
            return;
        };
        let timeout_ms = self.policy.server(server).timeout_ms.unwrap_or_default();
        let refusal = Refusal::timed_out(&call.origin.tool, timeout_ms);
        self.refuse(cx, call.origin.call, (&id, call.style), &refusal, Reached::AsLogged);
        cx.turn.observe(Event::TimedOut { why: refusal.text });
        self.send_own(cx, server, jsonrpc::cancellation(&id, "timed out"));
        self.mute_progress(call.progress_token);
        self.abandoned.insert(id, ());
    }

    pub(super) fn on_running_cancelled(
        &mut self,
        cx: &mut Shared,
        id: Id,
        running: Running,
        notification: Ungated,
    ) {
        self.clear_timers(&running);
        if let Kind::Call(RunningCall { origin, progress_token, .. }) = running.kind {
            self.mute_progress(progress_token);
            cx.authority.record_end(
                &mut cx.turn,
                origin.call,
                &Refusal::abandoned(),
                None,
                Reached::AsLogged,
            );
        }
        match running.server {
            Some(server) => {
                cx.writer.pass(self.upstream(server), notification);
                self.abandoned.insert(id, ());
            }
            None => self.catalog.cancel(&id),
        }
    }
}

/// What a result says of why its call ran. Only a call that was itself approved has a commitment.
fn claim_of(proof: &Proof) -> (&'static str, Value) {
    match proof {
        Proof::Approval { session_id, mode, commitment_hash, .. } => (
            COMMITMENT_META_KEY,
            json!({"session_id": session_id, "mode": mode.id(), "outcome": "approve", "commitment_hash": commitment_hash}),
        ),
        Proof::Permit(issued) => (
            PERMIT_META_KEY,
            json!({"id": issued.permit.id, "granted_in": issued.granted_in, "expires_at_unix_ms": issued.permit.expires_at_unix_ms}),
        ),
    }
}

/// A call's outcome, with the round that it invites and the task that it made.
fn read_result(line: &str, asked_for_task: bool) -> (Outcome, Option<Round>, Option<String>) {
    let Some(result) = Object::at(line, &["result"]) else { return (Outcome::Failed, None, None) };
    let result_type = result.string("resultType");
    let is_task = asked_for_task || result_type.as_deref() == Some("task");
    let task_id =
        || result.get("taskId").or_else(|| json::get_in(result.get("task")?, &["taskId"]));
    let task_id = is_task.then(task_id).flatten().and_then(json::string).map(String::from);
    match result_type.as_deref() {
        Some("input_required") => (Outcome::InputRequired, Some(Round::next(&result)), task_id),
        _ if task_id.is_some() => (Outcome::TaskCreated, None, task_id),
        _ => (outcome_of(&result), None, None),
    }
}

fn outcome_of(result: &Object) -> Outcome {
    if result.get("isError") == Some("true") { Outcome::Failed } else { Outcome::Succeeded }
}

fn add_label(seen: &mut Seen, label: Option<&str>) {
    if let Some(label) = label.filter(|label| !seen.contains(*label)) {
        seen.insert(label.to_owned());
    }
}
