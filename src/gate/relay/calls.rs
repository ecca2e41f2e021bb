//! The path of a tool call: classify, record, hold, decide, record, forward.

use std::io;
use std::sync::Arc;

use super::holds::{Caller, Hold};
use super::{CallNumber, Decision, InFlight, Relay, Running, RunningCall, Timer};
use crate::audit::{self, Entry, Released};
use crate::call::{self, Call};
use crate::gate::classify::{self, CallRequest, Judgement, ReplyStyle};
use crate::gate::{Limits, Refusal};
use crate::jsonrpc::Id;
use crate::policy::{Decider, Facts, Version};
use crate::session::{Grant, Spent};
use crate::text;

impl Relay {
    pub(super) fn on_call(&mut self, server: usize, request: CallRequest) {
        let policy = self.policy.clone();
        let (key, prefix) = (&policy.servers[server].key, &policy.servers[server].prefix);
        let tool = request.name.strip_prefix(prefix).unwrap_or(&request.name).to_owned();

        let bytes = request.line().len();

        let (decider, judgement) = classify::judge(&policy, &self.seen, key, &tool, &request);
        let judgement = match judgement {
            _ if self.gone[server] => Err(Refusal::server_gone(&tool, key)),
            Judgement::Refuse(refusal) => Err(refusal),
            Judgement::Allow(frame) => {
                match self.record_call(key, &tool, &request, decider, "allow") {
                    Ok(call) => {
                        self.out.servers[server].pass(frame);
                        return self.run(server, call, &request, tool, decider, None);
                    }
                    Err(refusal) => Err(refusal),
                }
            }
            Judgement::Hold(_) if bytes > self.limits.max_gated_bytes => {
                Err(Refusal::too_large_to_hold(&tool, bytes, self.limits.max_gated_bytes))
            }
            Judgement::Hold(approval) => Call::new(key, &tool, request.arguments())
                .map(|call| (call, approval))
                .map_err(Refusal::from),
        };
        let refusal = match judgement {
            Ok((call, approval)) => {
                if let Some(waiting) =
                    self.holds.unattended(&call, &request.round, &approval, self.now)
                {
                    return self.attend(waiting, Caller::new(request));
                }
                let Limits { max_held, max_held_bytes, .. } = self.limits;
                let recorded = if self.holds.len() >= max_held {
                    Err(Refusal::too_many_held(&tool, max_held, "calls"))
                } else if self.holds.bytes() + bytes > max_held_bytes {
                    Err(Refusal::too_many_held(&tool, max_held_bytes, "bytes"))
                } else {
                    self.record_call(key, &tool, &request, decider, "approve")
                };
                match recorded {
                    Ok(number) => {
                        let hold =
                            Hold::new(server, Arc::new(call), decider, approval, bytes, self.now);
                        return self.hold(number, hold, Caller::new(request));
                    }
                    Err(refusal) => refusal,
                }
            }
            Err(refusal) => refusal,
        };
        self.note(format!("refused {key}/{tool}: {}", refusal.text));
        let call =
            self.record_call(key, &tool, &request, decider, "deny").unwrap_or(self.last_call);
        self.refuse(call, Some((&request.id, request.style)), &refusal);
    }

    /// Logs a call that no server could be found for.
    pub(super) fn record_unrouted(&mut self, request: &CallRequest, why: &str) {
        if let Ok(call) = self.record_call("", &request.name, request, Decider::Default, "deny") {
            let reason = Some(text::shorten(why, 2000).into_owned());
            self.record_if_possible(&Entry::Outcome {
                call,
                outcome: audit::Outcome::Refused,
                reason,
                result: None,
            });
        }
    }

    /// Ends a hold whose caller is waiting.
    pub(super) fn conclude(
        &mut self,
        call: CallNumber,
        hold: Hold,
        caller: Caller,
        decision: Decision,
    ) {
        let request = &caller.request;
        match decision.and_then(|grant| self.clear_to_run(call, &hold, grant)) {
            Ok(grant) => {
                let spent = self.out.servers[hold.server].forward(grant, request.line());
                if let Some((token, floor)) =
                    request.progress_token.clone().zip(caller.last_progress())
                {
                    self.progress_floors.insert(token, floor);
                }
                let (server, tool, decider) =
                    (hold.server, hold.call.tool().to_owned(), hold.decider);
                self.run(server, call, request, tool, decider, Some(Box::new((spent, hold))));
            }
            Err(refusal) => {
                self.requests.remove(&request.id);
                self.refuse(call, Some((&request.id, request.style)), &refusal);
            }
        }
    }

    /// The last checks on an approved call, and its record on disk.
    fn clear_to_run(
        &mut self,
        call: CallNumber,
        hold: &Hold,
        grant: Grant,
    ) -> Result<Grant, Refusal> {
        let (approved, proof) = (grant.call(), grant.proof());
        let tool = approved.tool();
        let facts = Facts::new(approved.server(), tool, approved.arguments(), &self.seen);
        let checked = match classify::decide(&self.policy, &facts) {
            _ if self.now > hold.expires_at => {
                Err(Refusal::approval_lapsed(tool, &proof.session_id))
            }
            (_, Err(refusal)) => Err(refusal),
            (decider, Ok(Some(approval))) if approval != hold.approval => {
                Err(Refusal::superseded(tool, decider))
            }
            _ => self
                .record_durably(&Entry::Forward { call })
                .map_err(|error| Refusal::not_recorded(tool, error)),
        };
        match checked {
            Ok(()) => Ok(grant),
            Err(refusal) => {
                self.note(format!(
                    "did not run the call of session {}: {}",
                    proof.session_id, refusal.text
                ));
                Err(refusal.in_session(&proof.session_id, &proof.ballots, None))
            }
        }
    }

    /// Notes that `request` has gone upstream.
    fn run(
        &mut self,
        server: usize,
        call: CallNumber,
        request: &CallRequest,
        tool: String,
        decider: Decider,
        approved: Option<Box<(Spent, Hold)>>,
    ) {
        let timeout_ms = self.policy.servers[server].timeout_ms;
        let timeout_at = timeout_ms.map(|ms| self.now.saturating_add_unsigned(ms));
        if let Some(at) = timeout_at {
            self.timers.insert((at, call), Timer::Timeout(request.id.clone()));
        }
        let progress_token = request.progress_token.clone().filter(|_| approved.is_some());
        let running = RunningCall {
            call,
            tool,
            decider,
            style: request.style,
            timeout_at,
            progress_token,
            approved,
        };
        self.requests.insert(request.id.clone(), InFlight::Running(Running::call(server, running)));
    }

    /// Records the refusal, and sends it if a request is waiting. Nothing is released by it, so
    /// it goes out even when the log cannot be written.
    pub(super) fn refuse(
        &mut self,
        call: CallNumber,
        caller: Option<(&Id, ReplyStyle)>,
        refusal: &Refusal,
    ) {
        let reply =
            caller.map(|(id, style)| refusal.reply(id, style, self.policy.version == Version::V2));
        if self.audit.is_some() {
            let result = reply.as_ref().and_then(|reply| Released::of(reply, None));
            let reason = Some(text::shorten(&refusal.text, 2000).into_owned());
            self.record_if_possible(&Entry::Outcome {
                call,
                outcome: refusal.outcome,
                reason,
                result,
            });
        }
        self.out.client.extend(reply);
    }

    /// Gives the call its number. A call that would run is refused unless it is on record.
    fn record_call(
        &mut self,
        server: &str,
        tool: &str,
        request: &CallRequest,
        decider: Decider,
        effect: &str,
    ) -> Result<CallNumber, Refusal> {
        self.last_call += 1;
        let Some(audit) = &self.audit else { return Ok(self.last_call) };
        // A call that is refused anyway is not worth a large tree.
        let is_spared = effect == "deny" && request.line().len() > self.limits.max_gated_bytes;
        let (context_id, arguments) =
            match call::parse_arguments(tool, if is_spared { "" } else { request.arguments() }) {
                Ok(arguments) => {
                    let call = Call::from_value(server, tool, &arguments).ok();
                    (
                        call.map(|call| call.context_id().to_owned()),
                        audit::mask(arguments, &self.policy.mask),
                    )
                }
                Err(_) if effect == "deny" => (None, serde_json::Value::Null),
                Err(error) => return Err(error.into()),
            };
        let entry = Entry::Call {
            call: self.last_call,
            server: server.to_owned(),
            tool: text::shorten(tool, 500).into_owned(),
            context_id,
            arguments,
            rule: decider.to_string(),
            effect: effect.to_owned(),
        };
        audit
            .append(&entry)
            .map(|()| self.last_call)
            .map_err(|error| Refusal::not_recorded(tool, error))
    }

    pub(super) fn record(&self, entry: &Entry) -> io::Result<()> {
        self.audit.as_ref().map_or(Ok(()), |audit| audit.append(entry))
    }

    pub(super) fn record_durably(&self, entry: &Entry) -> io::Result<()> {
        self.record(entry)?;
        self.audit.as_ref().map_or(Ok(()), |audit| audit.sync())
    }

    /// For a record on which nothing depends.
    pub(super) fn record_if_possible(&mut self, entry: &Entry) {
        if let Err(error) = self.record(entry) {
            self.note(format!("the audit log cannot be written: {error}"));
        }
    }
}
