//! From sessions and the ledger's evidence to each call's `run`, `caller`, `permit` and `repeats`.

use super::fate::{CallerState, Doubt, Repeat, Run};
use super::held_call::{HeldCall, State};
use super::ledger::{Evidence, Findings, Trace};
use super::repeats::Precedents;
use crate::model::Outcome;
use crate::os::gates::Presence;

/// The part of a call that changes while its session does not.
#[derive(PartialEq)]
pub struct Standing {
    run: Run,
    caller: Option<CallerState>,
    permit: Option<String>,
    repeats: Option<Repeat>,
}

/// Whether sessions are as the runtime has them now.
#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Live,
    CutOff,
}

/// One for each of `calls`, which are also the only calls that another can be said to repeat.
pub fn standings(calls: &[&HeldCall], findings: &Findings, link: Link) -> Vec<Standing> {
    let mut precedents = Precedents::default();
    let judge = |call: &&'_ HeldCall| {
        let nothing = Evidence { gate: Presence::Unknown, logged: None };
        let evidence = findings.get(&call.session_id).unwrap_or(&nothing);
        let permit = evidence.logged.as_ref().and_then(|trace| trace.permit.clone());
        let (run, caller) = (run(call, evidence, link), caller(call, evidence));
        Standing { run, caller, permit, repeats: None }
    };
    let mut standings: Vec<_> = calls.iter().map(judge).collect();
    for (call, standing) in calls.iter().zip(&standings) {
        precedents.add(call, standing.run, standing.caller);
    }
    for (call, standing) in calls.iter().zip(&mut standings) {
        standing.repeats = precedents.repeated_by(call);
    }
    standings
}

impl HeldCall {
    pub fn standing(&self) -> Standing {
        let (permit, repeats) = (self.permit.clone(), self.repeats.clone());
        Standing { run: self.run, caller: self.caller, permit, repeats }
    }

    pub fn set_standing(&mut self, Standing { run, caller, permit, repeats }: Standing) {
        (self.run, self.caller, self.permit, self.repeats) = (run, caller, permit, repeats);
    }
}

fn run(call: &HeldCall, Evidence { gate, logged }: &Evidence, link: Link) -> Run {
    match logged {
        Some(trace) if trace.is_forwarded => after_forward(trace, *gate),
        Some(trace) if trace.outcome == Outcome::JudgedAgain => Run::Unknown(Doubt::JudgedAgain),
        // The log of a gate that we cannot see may be a copy that stops short.
        Some(trace) if trace.is_finished || *gate != Presence::Unknown => Run::NotRun,
        _ => match call.state {
            State::Approved => Run::Unknown(Doubt::NoLog),
            State::Cancelled if call.source.is_some() || call.is_compacted => {
                Run::Unknown(Doubt::MaybeReleased)
            }
            State::Waiting | State::Suspended if link == Link::CutOff => {
                Run::Unknown(Doubt::CutOff)
            }
            State::Waiting
            | State::Suspended
            | State::Denied
            | State::Expired
            | State::Cancelled => Run::NotRun,
        },
    }
}

fn after_forward(trace: &Trace, gate: Presence) -> Run {
    match trace.outcome {
        Outcome::Succeeded => Run::Succeeded,
        Outcome::Failed => Run::Failed,
        Outcome::Unknown if !trace.is_finished && gate == Presence::Running => Run::Running,
        Outcome::Unknown => Run::Unknown(Doubt::NoAnswer),
        Outcome::TimedOut => Run::Unknown(Doubt::TimedOut),
        Outcome::Cancelled => Run::Unknown(Doubt::Cancelled),
        Outcome::TaskCreated => Run::Unknown(Doubt::Task),
        // After a forward, only a later round can be refused.
        Outcome::InputRequired
        | Outcome::Denied
        | Outcome::Rejected
        | Outcome::Expired
        | Outcome::Refused
        | Outcome::Pending
        | Outcome::JudgedAgain => Run::Unknown(Doubt::InputRequired),
    }
}

/// It matters only while the call could still be sent on.
fn caller(call: &HeldCall, Evidence { gate, logged }: &Evidence) -> Option<CallerState> {
    let is_open = !call.state.has_ended();
    match (logged, gate) {
        (Some(trace), _) if trace.is_forwarded => None,
        (_, Presence::Gone) if is_open => Some(CallerState::Gone),
        (Some(trace), _) if trace.is_finished || !is_open && call.state != State::Approved => None,
        (Some(_), Presence::Gone) => Some(CallerState::Gone),
        (Some(trace), Presence::Running) if trace.caller_has_left => Some(CallerState::Left),
        (Some(_), Presence::Running) => Some(CallerState::Waiting),
        (Some(_), Presence::Unknown) | (None, _) => None,
    }
}
