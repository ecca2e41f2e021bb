//! The end of each request that was sent upstream.

use serde_json::json;

use super::holds::Hold;
use super::{CallNumber, InFlight, Relay, listing};
use crate::audit::{Entry, Outcome, Released};
use crate::contract::wire::COMMITMENT_META_KEY;
use crate::gate::Refusal;
use crate::gate::classify::{ReplyStyle, Round, Ungated};
use crate::json::{self, Object};
use crate::jsonrpc::{self, INTERNAL_ERROR, Id};
use crate::policy::{Decider, UNKNOWN_LABEL, Version};
use crate::session::{Proof, Spent};

/// Where a tool's result stands: in a reply, in a task's reply, and in a task's notification.
pub const RESULT_PLACES: [&[&str]; 3] = [&["result"], &["result", "result"], &["params", "result"]];

pub struct Running {
    /// `None` while the hub asks several.
    pub server: Option<usize>,
    kind: Kind,
}

enum Kind {
    Call(RunningCall),
    Handshake,
    ListTools {
        first_page: bool,
    },
    /// Its result shows the model text that no rule has labelled.
    Content,
    Task {
        task_id: String,
        result_place: &'static [&'static str],
    },
    Other,
}

pub struct RunningCall {
    pub call: CallNumber,
    pub tool: String,
    pub decider: Decider,
    pub style: ReplyStyle,
    pub timeout_at: Option<i64>,
    pub progress_token: Option<Id>,
    pub approved: Option<Box<(Spent, Hold)>>,
}

/// A call that the upstream turned into a task, whose result comes later.
#[derive(Clone)]
pub struct Task {
    call: CallNumber,
    tool: String,
    decider: Decider,
    proof: Option<Proof>,
}

impl Running {
    pub fn call(server: usize, call: RunningCall) -> Self {
        Self { server: Some(server), kind: Kind::Call(call) }
    }

    pub fn request(server: Option<usize>, method: &str, line: &str) -> Self {
        let param = |key| json::get_in(line, &["params", key]).and_then(json::string);
        let task = |result_place| Kind::Task {
            task_id: param("taskId").unwrap_or_default().into(),
            result_place,
        };
        let kind = match method {
            "initialize" | "server/discover" => Kind::Handshake,
            "tools/list" if server.is_some() => {
                Kind::ListTools { first_page: param("cursor").is_none() }
            }
            "resources/read" | "prompts/get" => Kind::Content,
            "tasks/result" => task(RESULT_PLACES[0]),
            "tasks/get" => task(RESULT_PLACES[1]),
            _ => Kind::Other,
        };
        Self { server, kind }
    }
}

impl Relay {
    /// Takes the request `id` if it is running on `server`.
    pub(super) fn take_running(&mut self, id: &Id, server: Option<usize>) -> Option<Running> {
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
            self.timers.remove(&(at, call.call));
        }
        if let Some(token) = &call.progress_token {
            self.progress_floors.remove(token);
        }
    }

    /// Sends the client its one reply.
    pub(super) fn release(&mut self, id: Id, running: Running, line: String) {
        let server = running.server.unwrap_or_default();
        let line = match running.kind {
            Kind::Other => line,
            Kind::Handshake => listing::introduce_gate(line),
            Kind::ListTools { first_page } => self.on_tool_page(first_page, line),
            Kind::Content => {
                self.add_label(Some(UNKNOWN_LABEL));
                line
            }
            Kind::Call(call) => {
                let style = call.style;
                self.on_call_result(server, call, line)
                    .unwrap_or_else(|withheld| withheld.reply(&id, style, false))
            }
            Kind::Task { task_id, result_place } => {
                self.on_task_news(server, task_id, result_place, line).unwrap_or_else(|withheld| {
                    jsonrpc::error(Some(&id), INTERNAL_ERROR, &withheld.text)
                })
            }
        };
        self.out.client.push(line);
    }

    fn on_call_result(
        &mut self,
        server: usize,
        running: RunningCall,
        line: String,
    ) -> Result<String, Refusal> {
        let RunningCall { call, tool, decider, style, approved, .. } = running;
        // Nothing more depends on such a result, so it is not read a second time.
        if approved.is_none() && self.audit.is_none() && self.policy.version == Version::V1 {
            return Ok(line);
        }
        let result = json::get_in(&line, &["result"]).and_then(|result| Object::parse(result).ok());
        let result_type = result.as_ref().and_then(|result| result.string("resultType"));
        let is_task = style.as_task || result_type.as_deref() == Some("task");
        let task_id = result.as_ref().filter(|_| is_task).and_then(|result| {
            let id =
                result.get("taskId").or_else(|| json::get_in(result.get("task")?, &["taskId"]))?;
            Some(json::string(id)?.into_owned())
        });
        let next_round = result
            .as_ref()
            .filter(|_| result_type.as_deref() == Some("input_required"))
            .map(Round::next);
        let outcome = match (&next_round, &task_id) {
            (Some(_), _) => Outcome::InputRequired,
            (None, Some(_)) => Outcome::TaskCreated,
            (None, None) => outcome_of(result.as_ref()),
        };

        let task = Task {
            call,
            tool,
            decider,
            proof: approved.as_ref().map(|approved| approved.0.proof().clone()),
        };
        let line = self.record_result(&task, outcome, RESULT_PLACES[0], line)?;
        if let Some((round, approved)) = next_round.zip(approved) {
            let (spent, hold) = *approved;
            self.expect_next_round(call, hold, round, spent.next_round());
        } else if let Some(task_id) = task_id {
            if let Some(hub) = &mut self.hub {
                hub.claim_task(server, &task_id);
            }
            self.tasks.insert((server, task_id), task);
        }
        Ok(line)
    }

    /// A message about a task, which may have the task's result at `place`.
    pub(super) fn on_task_news(
        &mut self,
        server: usize,
        task_id: String,
        place: &[&str],
        line: String,
    ) -> Result<String, Refusal> {
        let result = json::get_in(&line, place).and_then(|result| Object::parse(result).ok());
        let status = json::get_in(&line, &[place[0], "status"]).and_then(json::string);
        let outcome = match status.as_deref() {
            _ if result.is_some() || place == RESULT_PLACES[0] => outcome_of(result.as_ref()),
            Some("failed") => Outcome::Failed,
            Some("cancelled") => Outcome::Cancelled,
            _ => return Ok(line),
        };
        match self.tasks.get(&(server, task_id)).cloned() {
            Some(task) => self.record_result(&task, outcome, place, line),
            None => {
                self.add_label(Some(UNKNOWN_LABEL));
                Ok(line)
            }
        }
    }

    /// Adds the commitment, records the outcome and notes the label, all before the model sees it.
    fn record_result(
        &mut self,
        task: &Task,
        outcome: Outcome,
        place: &[&str],
        mut line: String,
    ) -> Result<String, Refusal> {
        if let Some(proof) = &task.proof
            && json::get_in(&line, place).is_some_and(|result| result.starts_with('{'))
        {
            let commitment = json!({
                "session_id": proof.session_id,
                "mode": proof.mode.id(),
                "outcome": "approve",
                "commitment_hash": proof.commitment_hash,
            });
            line = json::set_in(
                &line,
                &[place, &["_meta", COMMITMENT_META_KEY]].concat(),
                &commitment.to_string(),
            );
        }
        let policy = self.policy.clone();
        let label = policy.label(task.decider);
        if self.audit.is_some() {
            let entry = Entry::Outcome {
                call: task.call,
                outcome,
                reason: None,
                result: Released::of(&line, label),
            };
            let recorded = if task.proof.is_some() {
                self.record_durably(&entry)
            } else {
                self.record(&entry)
            };
            recorded.map_err(|error| Refusal::result_withheld(&task.tool, error))?;
        }
        self.add_label(label);
        Ok(line)
    }

    fn add_label(&mut self, label: Option<&str>) {
        if let Some(label) = label.filter(|label| !self.seen.contains(*label)) {
            self.seen.insert(label.to_owned());
        }
    }

    /// Fails a request whose reply will never come. It is not sent again.
    pub(super) fn cut_off(&mut self, id: &Id, server: usize, why: &str) {
        match self.take_running(id, Some(server)).map(|running| running.kind) {
            Some(Kind::Call(call)) => {
                self.refuse(call.call, Some((id, call.style)), &Refusal::cut_off(&call.tool, why))
            }
            Some(_) => self.out.client.push(jsonrpc::error(Some(id), INTERNAL_ERROR, why)),
            None => {}
        }
    }

    pub(super) fn on_timeout(&mut self, id: Id) {
        let Some(&InFlight::Running(Running { server: Some(server), .. })) = self.requests.get(&id)
        else {
            return;
        };
        let Some(Running { kind: Kind::Call(call), .. }) = self.take_running(&id, Some(server))
        else {
            return;
        };
        let refusal = Refusal::timed_out(
            &call.tool,
            self.policy.servers[server].timeout_ms.unwrap_or_default(),
        );
        self.refuse(call.call, Some((&id, call.style)), &refusal);
        self.note(refusal.text);
        self.send_own(server, jsonrpc::cancellation(&id, "timed out"));
        self.abandoned.insert(id, ());
    }

    pub(super) fn on_running_cancelled(&mut self, id: Id, running: Running, notification: Ungated) {
        self.clear_timers(&running);
        if let Kind::Call(RunningCall { call, .. }) = running.kind {
            let reason = Some(
                "the client cancelled it after it was forwarded, so it may have run".to_owned(),
            );
            self.record_if_possible(&Entry::Outcome {
                call,
                outcome: Outcome::Cancelled,
                reason,
                result: None,
            });
        }
        match (running.server, &mut self.hub) {
            (Some(server), _) => {
                self.out.servers[server].pass(notification);
                self.abandoned.insert(id, ());
            }
            (None, Some(hub)) => hub.cancel(&id),
            (None, None) => {}
        }
    }
}

fn outcome_of(result: Option<&Object>) -> Outcome {
    match result {
        Some(result) if result.get("isError") != Some("true") => Outcome::Succeeded,
        _ => Outcome::Failed,
    }
}
