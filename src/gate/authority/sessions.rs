//! A hold's session, from asking for one to its decision.

use std::io;
use std::sync::Arc;

use super::holds::{Approved, Decision, Stage};
use super::permits::{Given, Live};
use super::{Authority, News, Reached};
use crate::evidence::audit::Entry;
use crate::gate::refusal::{Refusal, SessionSummary};
use crate::gate::turn::{Effect, Ticket, Turn, Wait};
use crate::macp::session::{Grant, Proof};
use crate::model::call::Call;
use crate::model::tally::{self, Approval, Tally};
use crate::model::{CallNumber, Caller, ConnectionId, Outcome};
use crate::observe::{Event, Verdict};
use crate::policy::RuleText;

/// What a session is about, until it is decided. It may outlast its hold.
pub struct Question {
    call: Arc<Call>,
    approval: Arc<Approval>,
    caller: Caller,
    rule: RuleText,
    /// The permit for whose sake its session is being cancelled.
    pub recalled_for: Option<String>,
    /// It has a vote against it, which the approval of an identical call does not lift.
    pub is_contested: bool,
}

/// What goes no further until its record is written.
pub enum Unwritten {
    Call,
    Decision(Grant, Option<Box<Live>>),
}

/// For the connection on which a request waits for that call.
pub type Addressed = Option<(ConnectionId, CallNumber, News)>;

impl Authority {
    pub(super) fn seek_once_written(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        entry: Option<Entry>,
    ) {
        match entry {
            Some(entry) => self.write(turn, call, entry, Unwritten::Call),
            None => self.seek(turn, call),
        }
    }

    pub fn on_opened(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        session_id: String,
        expires_at: i64,
    ) -> Addressed {
        if self.keeps_log {
            turn.ask(Effect::Record(
                Entry::Held { call, session_id: session_id.clone() },
                Wait::Nobody,
            ));
        }
        let question = self.sessions.get(&call)?;
        turn.observe(Event::Held {
            call: question.call.clone(),
            caller: question.caller.agent().cloned(),
            approval: question.approval.clone(),
            session_id: session_id.clone(),
            expires_at,
        });
        let (mut hold, stage) = self.holds.take(call)?;
        (hold.session_id, hold.expires_at) = (Some(session_id), expires_at);
        let connection = hold.upstream.connection;
        // In the log, `held` says that a caller waits.
        if let Stage::Parked(round, None) = stage {
            self.leave_hold(turn, hold, round);
            return None;
        }
        self.holds.put(hold, stage);
        Some((connection, call, News::Opened))
    }

    pub fn on_counted(&mut self, call: CallNumber, awaited: Vec<String>, has_rejection: bool) {
        if let Some(question) = self.sessions.get_mut(&call).filter(|_| has_rejection) {
            question.is_contested = true;
            self.objections.set(&question.caller, &question.call, true);
        }
        if let Some((mut hold, stage)) = self.holds.take(call) {
            hold.awaited = awaited;
            self.holds.put(hold, stage);
        }
    }

    pub fn on_decided(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        decision: Decision,
        given: Option<Given>,
    ) -> Addressed {
        let question = self.sessions.remove(&call)?;
        match (&question.recalled_for, decision) {
            (Some(permit), Err(refusal))
                if refusal.outcome == Outcome::Cancelled && self.holds.get(call).is_some() =>
            {
                match refusal.session.map(|session| *session) {
                    // It came while the session was being cancelled.
                    Some(SessionSummary { session_id, ballots, .. })
                        if tally::has_rejection(&ballots) =>
                    {
                        let refusal = Refusal::by_approvers(question.call.tool(), &session_id);
                        self.settle(
                            turn,
                            call,
                            question,
                            Err(refusal.in_session(&session_id, &ballots, None)),
                            None,
                        )
                    }
                    session => {
                        if let Some(SessionSummary { session_id, ballots, .. }) = session {
                            let verdict = Verdict::Covered { permit: permit.clone() };
                            turn.observe(Event::Decided {
                                call: question.call,
                                caller: question.caller.agent().cloned(),
                                session_id,
                                ballots,
                                verdict,
                            });
                        }
                        self.on_recalled(turn, call, permit);
                        None
                    }
                }
            }
            (_, decision) => self.settle(turn, call, question, decision, given),
        }
    }

    fn settle(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        question: Question,
        decision: Decision,
        given: Option<Given>,
    ) -> Addressed {
        let Question { call: subject, caller, rule, .. } = question;
        self.permits.0.iter_mut().for_each(|live| live.queue.retain(|queued| *queued != call));
        let (summary, verdict) = match decision.as_ref().map(Grant::proof) {
            Ok(Proof::Approval { session_id, ballots, commitment_hash, .. }) => (
                SessionSummary {
                    session_id: session_id.clone(),
                    ballots: ballots.clone(),
                    commitment_hash: Some(commitment_hash.clone()),
                },
                Verdict::Approved { commitment_hash: commitment_hash.clone() },
            ),
            Ok(Proof::Permit(_)) => unreachable!("a session ends in an approval or a refusal"),
            Err(Refusal { session: Some(summary), outcome, text }) => {
                (*summary.clone(), Verdict::Refused { outcome: *outcome, why: text.clone() })
            }
            Err(Refusal { session: None, text, .. }) => {
                let (server, tool) = (subject.server().to_owned(), subject.tool().to_owned());
                let caller = caller.agent().cloned();
                turn.observe(Event::Refused { server, tool, caller, why: text.clone() });
                return self.conclude(turn, call, decision);
            }
        };
        let SessionSummary { session_id, ballots, commitment_hash } = summary;
        if decision.is_ok() || tally::has_rejection(&ballots) {
            self.objections.set(&caller, &subject, decision.is_err());
        }
        turn.observe(Event::Decided {
            call: subject,
            caller: caller.agent().cloned(),
            session_id: session_id.clone(),
            ballots: ballots.clone(),
            verdict,
        });
        let entry = Entry::Decision {
            call,
            session_id,
            approved: decision.is_ok(),
            ballots,
            commitment_hash,
            permit: given.as_ref().map(|given| given.issued.permit.clone()),
        };
        match decision {
            Ok(grant) => {
                let live = given.map(|given| Live::new(given, caller, rule).into());
                self.conclude_once_written(turn, call, entry, Unwritten::Decision(grant, live))
            }
            Err(refusal) => {
                turn.effects.extend(self.keeps_log.then_some(Effect::Record(entry, Wait::Nobody)));
                self.conclude(turn, call, Err(refusal))
            }
        }
    }

    pub(super) fn conclude_once_written(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        entry: Entry,
        next: Unwritten,
    ) -> Addressed {
        if !self.keeps_log {
            return self.go_on(turn, call, next);
        }
        self.write(turn, call, entry, next);
        None
    }

    pub fn on_written(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        result: io::Result<()>,
    ) -> Addressed {
        match (self.unwritten.remove(&call)?, result) {
            (next, Ok(())) => self.go_on(turn, call, next),
            (next, Err(error)) => {
                if let Unwritten::Decision(_, Some(live)) = next {
                    turn.ask(Effect::EndPermit(live.id().to_owned()));
                }
                let hold = self.holds.get(call)?;
                let refusal = Refusal::not_recorded(hold.call.tool(), error);
                let (server, tool) = (hold.call.server().to_owned(), hold.call.tool().to_owned());
                let caller = hold.caller.agent().cloned();
                turn.observe(Event::Refused { server, tool, caller, why: refusal.text.clone() });
                self.conclude(turn, call, Err(refusal))
            }
        }
    }

    fn write(&mut self, turn: &mut Turn, call: CallNumber, entry: Entry, next: Unwritten) {
        self.unwritten.insert(call, next);
        turn.ask(Effect::Record(entry, Wait::Written(Ticket::Authority(call))));
    }

    fn go_on(&mut self, turn: &mut Turn, call: CallNumber, next: Unwritten) -> Addressed {
        match next {
            Unwritten::Call => {
                self.seek(turn, call);
                None
            }
            Unwritten::Decision(grant, live) => {
                live.into_iter().for_each(|live| self.begin_permit(turn, call, *live));
                self.conclude(turn, call, Ok(grant))
            }
        }
    }

    fn seek(&mut self, turn: &mut Turn, call: CallNumber) {
        if !self.try_permits(turn, call) {
            self.ask_approvers(turn, call);
        }
    }

    pub(super) fn ask_approvers(&mut self, turn: &mut Turn, number: CallNumber) {
        let Some(hold) = self.holds.get(number) else { return };
        let (call, approval) = (hold.call.clone(), hold.approval.clone());
        turn.ask(Effect::Seek(
            number,
            Tally::new(call.clone(), approval.clone()),
            hold.source.clone(),
        ));
        let (caller, rule) = (hold.caller.clone(), hold.rule.clone());
        if self.limits.share.is_some() {
            self.asks.note(&caller, turn.now);
        }
        let (recalled_for, is_contested) = (None, false);
        self.sessions
            .insert(number, Question { call, approval, caller, rule, recalled_for, is_contested });
    }

    /// A grant for a call that was cancelled meanwhile ends here, unused.
    fn conclude(&mut self, turn: &mut Turn, call: CallNumber, decision: Decision) -> Addressed {
        let (mut hold, stage) = self.holds.take(call)?;
        let Stage::Parked(round, _) = stage else {
            let connection = hold.upstream.connection;
            let news = decision.map_or_else(News::Refused, |grant| {
                News::Approved(Approved { grant, hold }.into())
            });
            return Some((connection, call, news));
        };
        let retried = self.holds.retried_like(&hold, &round).filter(|_| decision.is_ok());
        let decision = match (decision, retried.and_then(|other| self.holds.take(other))) {
            (Ok(grant), Some((other, _))) => {
                let waits_on = other.number;
                hold.upstream = other.upstream;
                self.leave_hold(turn, other, round);
                let connection = hold.upstream.connection;
                return Some((
                    connection,
                    waits_on,
                    News::Approved(Approved { grant, hold }.into()),
                ));
            }
            (decision, _) => decision,
        };
        if let Err(refusal) = &decision {
            self.record_end(turn, call, refusal, None, Reached::AsLogged);
        }
        // Only a "no" is worth keeping for the caller. After any other refusal it may ask anew.
        if decision.as_ref().err().is_none_or(Refusal::is_a_no) {
            self.holds.put(hold, Stage::Parked(round, Some(decision.into())));
        }
        None
    }
}
