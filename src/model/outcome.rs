//! What the policy says of a call, and how the call ends. Each displays as its name in JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    Allow,
    Deny,
    Approve,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// Forwarded, with no answer on record.
    #[serde(rename = "unknown_outcome")]
    Unknown,
    /// The upstream asked for another round trip.
    InputRequired,
    /// The upstream made a task, whose result has not been fetched.
    TaskCreated,
    /// By the policy.
    Denied,
    /// By the approvers.
    Rejected,
    Expired,
    /// For any other reason.
    Refused,
    /// Not forwarded, and not yet refused.
    Pending,
    /// Not forwarded. Its request went on as a new call, after a reload or the end of its permit.
    JudgedAgain,
}

impl Outcome {
    pub const ALL: [Self; 13] = [
        Self::Succeeded,
        Self::Failed,
        Self::TimedOut,
        Self::Cancelled,
        Self::Unknown,
        Self::InputRequired,
        Self::TaskCreated,
        Self::Denied,
        Self::Rejected,
        Self::Expired,
        Self::Refused,
        Self::Pending,
        Self::JudgedAgain,
    ];
}

impl fmt::Display for EffectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
