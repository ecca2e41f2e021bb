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
