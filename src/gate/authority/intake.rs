//! A tool call's arrival: it is judged and numbered, and then allowed, held or refused.

use std::sync::Arc;

use serde_json::Value;

use super::holds::{Approved, Hold, Stage};
use super::{Authority, News, Reached};
use crate::evidence::audit::{self, Entry};
use crate::gate::classify::{self, Judgement, ToolCall, Ungated};
use crate::gate::limits::{Limits, Share};
use crate::gate::refusal::Refusal;
use crate::gate::turn::{Effect, Turn, Wait};

use crate::model::tally::Approval;
use crate::model::{CallNumber, Caller, EffectKind, Outcome, Source, Upstream};
use crate::policy::{Decider, Facts, Seen};
use crate::{observe, text};

const MAX_LOGGED_NAME_CHARS: usize = 500;

/// What a connection knows about a call, besides the call.
pub struct Asker<'a> {
    pub caller: &'a Caller,
    pub seen: &'a Seen,
    pub upstream: Upstream,
    /// Why its server is not up, if it is not.
    pub absence: Option<&'a str>,
    /// What it gets because of its tool's pin, unless a rule refuses it anyway.
    pub barred: Option<Refusal>,
    pub host: Option<&'a Arc<str>>,
    /// By the tool's name.
    pub is_destructive: &'a dyn Fn(&str) -> bool,
}

pub enum Answer {
    /// `frame` may go upstream once `entry` is written.
    Allowed {
        call: CallNumber,
        tool: String,
        label: Option<Arc<str>>,
        frame: Ungated,
        entry: Option<Box<Entry>>,
    },
    /// With what is known already, if it takes up a parked hold.
    Held(CallNumber, Option<News>),
    Refused(CallNumber, Refusal),
}

impl Authority {
    pub fn receive(&mut self, turn: &mut Turn, asker: &Asker, request: &ToolCall) -> Answer {
        let policy = self.policy.clone();
        let server = policy.server(asker.upstream.server);
        let tool = server.own_name(&request.name);
        let (facts, decider, judgement) =
            classify::judge(&policy, (asker.caller, asker.seen), &server.key, tool, request);
        let answer = match (asker.absence, judgement, &asker.barred) {
            (Some(why), ..) => Err(Refusal::server_absent(tool, &server.key, why)),
            // A new tool has no rule yet, and its refusal says how it gets one.
            (None, _, Some(barred))
                if decider == Decider::Default && barred.outcome == Outcome::Denied =>
            {
                Err(barred.clone())
            }
            (None, Judgement::Refuse(refusal), _) => Err(refusal),
            (None, _, Some(refusal)) => Err(refusal.clone()),
            (None, Judgement::Allow(frame), None) => self.allow(asker.host, &facts, decider, frame),
            (None, Judgement::Hold(approval), None) => {
                self.hold_or_resume(turn, asker, request, &facts, decider, approval)
            }
        };
        answer.unwrap_or_else(|refusal| {
            let (server, tool) =
                (server.key.clone(), text::shorten(tool, MAX_LOGGED_NAME_CHARS).into_owned());
            turn.observe(observe::Event::Refused {
                server,
                tool,
                caller: asker.caller.agent().cloned(),
                why: text::shorten(&refusal.text, super::MAX_REASON_CHARS).into_owned(),
            });
            Answer::Refused(self.record_denied(turn, asker.host, request, &facts, decider), refusal)
        })
    }

    /// Logs a call that no server could be found for.
    pub fn record_unrouted(
        &mut self,
        turn: &mut Turn,
        (caller, host): (&Caller, Option<&Arc<str>>),
        request: &ToolCall,
        why: &str,
    ) {
        let seen = Seen::new();
        let facts = Facts::new("", &request.name, request.arguments(), (caller, &seen));
        let call = self.record_denied(turn, host, request, &facts, Decider::Default);
        self.record_end(turn, call, &Refusal::unrouted(why), None, Reached::AsLogged);
    }

    fn allow(
        &mut self,
        host: Option<&Arc<str>>,
        facts: &Facts,
        decider: Decider,
        frame: Ungated,
    ) -> Result<Answer, Refusal> {
        if self.keeps_log {
            // What cannot be logged does not run.
            facts.arguments()?;
        }
        let (call, entry) = self.number(host, facts, true, decider, EffectKind::Allow);
        let (label, entry) = (self.policy.label(decider), entry.map(Box::new));
        Ok(Answer::Allowed { call, tool: facts.tool.to_owned(), label, frame, entry })
    }

    fn hold_or_resume(
        &mut self,
        turn: &mut Turn,
        asker: &Asker,
        request: &ToolCall,
        facts: &Facts,
        decider: Decider,
        approval: Arc<Approval>,
    ) -> Result<Answer, Refusal> {
        let Limits { max_gated_bytes, max_held, max_held_bytes, .. } = self.limits;
        let (tool, bytes) = (facts.tool, request.line().len());
        if bytes > max_gated_bytes {
            return Err(Refusal::too_large_to_hold(tool, bytes, max_gated_bytes));
        }
        let call = facts.call()?;
        // A call that has begun goes on only with the upstream that asked for more.
        let fits = |hold: &Hold| {
            hold.approval == approval
                && turn.now < hold.expires_at
                && (!hold.has_run() || hold.upstream == asker.upstream)
        };
        let parked = self.holds.parked_for(asker.caller, &call, &request.round, fits);
        let counted = parked.and_then(|call| self.holds.get(call)).map_or(0, |hold| hold.bytes);
        if parked.is_none() && self.holds.len() >= max_held {
            return Err(Refusal::too_many_held(tool, max_held, "calls"));
        }
        if let Some(share) = self.limits.share.filter(|_| parked.is_none()) {
            self.check_share(share, facts, decider, turn.now)?;
        }
        if bytes > counted && self.holds.bytes() + bytes - counted > max_held_bytes {
            return Err(Refusal::too_many_held(tool, max_held_bytes, "bytes"));
        }
        if let Some(parked) = parked.and_then(|call| self.holds.take(call)) {
            return Ok(self.resume(turn, parked, asker, request));
        }
        let (number, entry) = self.number(asker.host, facts, true, decider, EffectKind::Approve);
        let source = Source {
            gate_run: self.run.id.clone(),
            call: number,
            received_at_unix_ms: turn.now,
            host: asker.host.map(|host| host.to_string()),
            project: self.run.project.clone(),
            destructive: (asker.is_destructive)(tool),
            caller: asker.caller.agent().cloned(),
        };
        let hold = Hold {
            number,
            caller: asker.caller.clone(),
            upstream: asker.upstream,
            call: call.into(),
            source: source.into(),
            rule: self.policy.text(decider),
            label: self.policy.label(decider),
            expires_at: turn.now + approval.ttl_ms as i64,
            session_id: None,
            awaited: approval.approvers.clone(),
            approval,
            rounds: 0,
            bytes,
        };
        self.holds.put(hold, Stage::Attended);
        self.seek_once_written(turn, number, entry);
        Ok(Answer::Held(number, None))
    }

    fn check_share(
        &mut self,
        share: Share,
        facts: &Facts,
        rule: Decider,
        now: i64,
    ) -> Result<(), Refusal> {
        let Facts { caller, tool, .. } = *facts;
        if self.holds.count_of(caller) >= share.max_held {
            return Err(Refusal::over_share(tool, share.max_held, "calls that wait for approval"));
        }
        // A permit's calls ask nobody. Those that it does not cover get a minute's worth more.
        let has_permit = self.permits.has_one_for(caller, &self.policy.text(rule));
        let limit = share.max_asks_per_minute * if has_permit { 2 } else { 1 };
        match self.asks.count(caller, now) < limit {
            true => Ok(()),
            false => Err(Refusal::over_share(tool, limit, "requests for approval in a minute")),
        }
    }

    fn resume(
        &mut self,
        turn: &mut Turn,
        (mut hold, stage): (Hold, Stage),
        asker: &Asker,
        request: &ToolCall,
    ) -> Answer {
        let number = hold.number;
        (hold.upstream, hold.bytes) = (asker.upstream, hold.bytes.max(request.line().len()));
        let news = match stage {
            Stage::Parked(_, Some(decision)) => Some(match *decision {
                Ok(grant) => News::Approved(Approved { grant, hold }.into()),
                Err(refusal) => News::Refused(refusal),
            }),
            _ => {
                let news = hold.session_id.as_ref().map(|_| News::Opened);
                if let Some(session_id) = hold.session_id.clone().filter(|_| self.keeps_log) {
                    turn.ask(Effect::Record(
                        Entry::Held { call: number, session_id },
                        Wait::Nobody,
                    ));
                }
                self.holds.put(hold, Stage::Retried(request.round.clone()));
                news
            }
        };
        Answer::Held(number, news)
    }

    fn record_denied(
        &mut self,
        turn: &mut Turn,
        host: Option<&Arc<str>>,
        request: &ToolCall,
        facts: &Facts,
        decider: Decider,
    ) -> CallNumber {
        // A large call that is refused anyway is not worth reading.
        let is_read = request.line().len() <= self.limits.max_gated_bytes;
        let (call, entry) = self.number(host, facts, is_read, decider, EffectKind::Deny);
        turn.effects.extend(entry.map(|entry| Effect::Record(entry, Wait::Nobody)));
        call
    }

    /// The call's number, and its entry if there is a log.
    fn number(
        &mut self,
        host: Option<&Arc<str>>,
        facts: &Facts,
        is_read: bool,
        decider: Decider,
        effect: EffectKind,
    ) -> (CallNumber, Option<Entry>) {
        self.last_call = self.last_call.next();
        let entry = self.keeps_log.then(|| {
            let arguments = is_read.then(|| facts.arguments().ok()).flatten();
            Entry::Call {
                call: self.last_call,
                server: facts.server.to_owned(),
                tool: text::shorten(facts.tool, MAX_LOGGED_NAME_CHARS).into_owned(),
                context_id: arguments
                    .and_then(|_| Some(facts.call().ok()?.context_id().to_owned())),
                arguments: arguments.map_or(Value::Null, |all| audit::mask(all, &self.policy.mask)),
                rule: decider.to_string(),
                effect,
                host: host.cloned(),
                caller: facts.caller.agent().cloned(),
            }
        });
        (self.last_call, entry)
    }
}
