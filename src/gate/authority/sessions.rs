//! A hold's session, from asking for one to its decision.

use std::io;

use super::holds::{Approved, Decision, Stage};
use super::{Authority, News, Reached};
use crate::evidence::audit::Entry;
use crate::gate::refusal::{Refusal, SessionSummary};
use crate::gate::turn::{Effect, Ticket, Turn, Wait};
use crate::macp::session::Grant;
use crate::model::tally::Tally;
use crate::model::{CallNumber, ConnectionId};
use crate::observe::{Event, Verdict};

/// What goes no further until its record is written.
pub enum Unwritten {
    Call,
    Decision(Grant),
}

/// For the connection on which a request waits for that call.
type Addressed = Option<(ConnectionId, CallNumber, News)>;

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
        let (subject, approval) = self.sessions.get(&call)?.clone();
        turn.observe(Event::Held {
            call: subject,
            approval,
            session_id: session_id.clone(),
            expires_at,
        });
        let (mut hold, stage) = self.holds.take(call)?;
        (hold.session_id, hold.expires_at) = (Some(session_id), expires_at);
        let news = (!matches!(stage, Stage::Parked(..))).then_some((
            hold.upstream.connection,
            call,
            News::Opened,
        ));
        self.holds.put(hold, stage);
        news
    }

    pub fn on_counted(&mut self, call: CallNumber, awaited: Vec<String>) {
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
    ) -> Addressed {
        let (subject, _) = self.sessions.remove(&call)?;
        let (summary, verdict) = match &decision {
            Ok(grant) => (
                SessionSummary::from(grant),
                Verdict::Approved { commitment_hash: grant.commitment_hash().to_owned() },
            ),
            Err(Refusal { session: Some(summary), outcome, text }) => {
                (*summary.clone(), Verdict::Refused { outcome: *outcome, why: text.clone() })
            }
            Err(Refusal { session: None, text, .. }) => {
                let (server, tool) = (subject.server().to_owned(), subject.tool().to_owned());
                turn.observe(Event::Refused { server, tool, why: text.clone() });
                return self.conclude(turn, call, decision);
            }
        };
        let SessionSummary { session_id, ballots, commitment_hash } = summary;
        turn.observe(Event::Decided {
            call: subject,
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
            permit: None,
        };
        match decision {
            Ok(grant) if self.keeps_log => {
                self.write(turn, call, entry, Unwritten::Decision(grant));
                None
            }
            decision => {
                turn.effects.extend(self.keeps_log.then_some(Effect::Record(entry, Wait::Nobody)));
                self.conclude(turn, call, decision)
            }
        }
    }

    pub fn on_written(
        &mut self,
        turn: &mut Turn,
        call: CallNumber,
        result: io::Result<()>,
    ) -> Addressed {
        match (self.unwritten.remove(&call)?, result) {
            (Unwritten::Call, Ok(())) => {
                self.seek(turn, call);
                None
            }
            (Unwritten::Decision(grant), Ok(())) => self.conclude(turn, call, Ok(grant)),
            (_, Err(error)) => {
                let hold = self.holds.get(call)?;
                let refusal = Refusal::not_recorded(hold.call.tool(), error);
                let (server, tool) = (hold.call.server().to_owned(), hold.call.tool().to_owned());
                turn.observe(Event::Refused { server, tool, why: refusal.text.clone() });
                self.conclude(turn, call, Err(refusal))
            }
        }
    }

    fn write(&mut self, turn: &mut Turn, call: CallNumber, entry: Entry, next: Unwritten) {
        self.unwritten.insert(call, next);
        turn.ask(Effect::Record(entry, Wait::Written(Ticket::Authority(call))));
    }

    fn seek(&mut self, turn: &mut Turn, call: CallNumber) {
        let Some(hold) = self.holds.get(call) else { return };
        self.sessions.insert(call, (hold.call.clone(), hold.approval.clone()));
        turn.ask(Effect::Seek(call, Tally::new(hold.call.clone(), hold.approval.clone())));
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
                self.holds.put(other, Stage::Parked(round, None));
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
