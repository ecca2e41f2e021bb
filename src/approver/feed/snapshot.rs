//! What the feed knows at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::approver::{ApproverError, HeldCall, LivePermit};

#[derive(Default)]
pub struct Snapshot {
    /// Rises with every change. Zero until the first listing has succeeded or failed.
    pub version: u64,
    /// By session id, each with the version at which it last changed.
    pub calls: BTreeMap<String, (u64, Arc<HeldCall>)>,
    /// The version at which a call last left `calls`.
    pub pruned_at: u64,
    /// The first to end comes first.
    pub permits: Vec<LivePermit>,
    /// Why the calls may be out of date.
    pub problem: Option<String>,
    /// Set together with `problem`.
    pub problem_kind: Option<ProblemKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProblemKind {
    Outage,
    /// Waiting will not mend it.
    Token,
}

impl Snapshot {
    /// A feed may serve many approvers, and each sees only what is put to them.
    pub fn calls_of(&self, name: &str) -> impl Iterator<Item = (u64, &Arc<HeldCall>)> {
        self.calls
            .values()
            .filter(move |(_, call)| call.is_put_to(name))
            .map(|(at, call)| (*at, call))
    }

    /// Without any word of a call that is not theirs.
    pub fn as_seen_by(&self, name: &str, call: &Arc<HeldCall>) -> Arc<HeldCall> {
        let twin = call.repeats.as_ref().and_then(|repeat| self.calls.get(&repeat.session_id));
        match twin {
            Some((_, twin)) if !twin.is_put_to(name) => {
                Arc::new(HeldCall { repeats: None, ..HeldCall::clone(call) })
            }
            _ => call.clone(),
        }
    }

    /// Returns whether that is a change.
    pub(super) fn set_problem(&mut self, error: Option<&ApproverError>) -> bool {
        self.problem_kind = error.map(|error| match error {
            ApproverError::TokenRefused => ProblemKind::Token,
            ApproverError::Refused(_) | ApproverError::Runtime(_) => ProblemKind::Outage,
        });
        let before = std::mem::replace(&mut self.problem, error.map(ToString::to_string));
        before != self.problem
    }
}
