//! Which earlier call a waiting one repeats. Calls are the same if their `context_id`s are.

use std::collections::HashMap;

use super::fate::{CallerState, Doubt, Repeat, RepeatKind, Run};
use super::held_call::{HeldCall, State};
use crate::model::tally;
use crate::wire::pb::SessionMetadata;

/// How long before a call was held another may have been decided, and still be worth a word.
const RAN_WITHIN_MS: i64 = 10 * 60_000;
const REJECTED_WITHIN_MS: i64 = 60 * 60_000;
/// Of the sessions for one call, how many are read to find what it repeats.
pub const TWINS_READ: usize = 8;

#[derive(Default)]
pub struct Precedents<'a>(HashMap<&'a str, Twins<'a>>);

#[derive(Default)]
struct Twins<'a> {
    first_waiting: Option<&'a HeldCall>,
    /// It waits, with a vote against it.
    contested: Option<&'a HeldCall>,
    last_run: Option<(&'a HeldCall, Run)>,
    last_rejected: Option<(&'a HeldCall, Run)>,
}

impl<'a> Precedents<'a> {
    pub fn add(&mut self, call: &'a HeldCall, run: Run, caller: Option<CallerState>) {
        if call.flaw.is_some() && !call.is_compacted {
            return;
        }
        let twins = self.0.entry(&call.context_id).or_default();
        let is_rejected = tally::has_rejection(&call.ballots);
        let last = match (call.state, run) {
            (State::Waiting, _) => {
                let is_first = twins.first_waiting.is_none_or(|first| call.order() < first.order());
                if is_first && caller != Some(CallerState::Gone) {
                    twins.first_waiting = Some(call);
                }
                if is_rejected && twins.contested.is_none_or(|first| call.order() < first.order()) {
                    twins.contested = Some(call);
                }
                return;
            }
            (State::Denied, _) if is_rejected => &mut twins.last_rejected,
            (
                _,
                Run::NotRun
                | Run::Unknown(Doubt::MaybeReleased | Doubt::JudgedAgain | Doubt::CutOff),
            ) => return,
            _ => &mut twins.last_run,
        };
        if last.is_none_or(|(last, _)| last.last_message_at < call.last_message_at) {
            *last = Some((call, run));
        }
    }

    /// The latest outcome says more than that another is waiting.
    pub fn repeated_by(&self, call: &HeldCall) -> Option<Repeat> {
        let is_asking = call.state == State::Waiting && call.flaw.is_none();
        let twins = self.0.get(call.context_id.as_str()).filter(|_| is_asking)?;
        let recent = |twin: Option<(&'a HeldCall, Run)>, within: i64, kind| {
            let (twin, run) = twin?;
            let age = call.started_at_unix_ms.saturating_sub(twin.last_message_at);
            (age <= within || run == Run::Running).then_some((twin, run, kind))
        };
        let contested = twins.contested.filter(|_| !tally::has_rejection(&call.ballots));
        let voted_on = [
            contested.map(|twin| (twin, Run::NotRun, RepeatKind::Rejected)),
            recent(twins.last_run, RAN_WITHIN_MS, RepeatKind::Ran),
            recent(twins.last_rejected, REJECTED_WITHIN_MS, RepeatKind::Rejected),
        ];
        let waiting = twins.first_waiting.filter(|first| first.order() < call.order());
        let (twin, run, kind) = (voted_on.into_iter().flatten())
            .max_by_key(|(twin, ..)| twin.last_message_at)
            .or(waiting.map(|first| (first, Run::NotRun, RepeatKind::Waiting)))?;
        Some(Repeat { kind, session_id: twin.session_id.clone(), run })
    }
}

/// Keeps the sessions that are open, the `newest` that have ended, and those that a waiting call
/// may repeat.
pub fn keep_relevant(sessions: &mut Vec<SessionMetadata>, mut newest: usize, now: i64) {
    let waiting = sessions.iter().filter(|session| State::of(session, now) == State::Waiting);
    let mut twins: HashMap<_, _> =
        waiting.map(|session| (session.context_id.clone(), TWINS_READ)).collect();
    let take_one = |left: &mut usize| left.checked_sub(1).map(|fewer| *left = fewer).is_some();
    sessions.sort_by_key(|session| std::cmp::Reverse(session.started_at_unix_ms));
    sessions.retain(|session| {
        !State::of(session, now).has_ended()
            || take_one(&mut newest) | twins.get_mut(&session.context_id).is_some_and(take_one)
    });
}
