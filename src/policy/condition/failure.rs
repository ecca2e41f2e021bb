//! Why a condition has no value for a call.

use std::sync::Arc;

use super::budget::{MAX_STEPS, Spent};

/// It quotes only the condition's own words, since a value may be a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Unreadable(Arc<str>),
    #[error("No such key: {0}")]
    NoSuchKey(Arc<str>),
    #[error("a key is missing")]
    NoSuchComputedKey,
    #[error("{subject} is {found}, and is compared with {other}")]
    Incomparable { subject: Arc<str>, found: &'static str, other: &'static str },
    #[error("{subject} is {found}, where {wanted} is needed")]
    WrongType { subject: Arc<str>, found: &'static str, wanted: &'static str },
    #[error("an argument key differs from {0} only in letter case")]
    RecasedKey(Arc<str>),
    #[error("{0} was given a value of the wrong type, or out of its range")]
    Function(Arc<str>),
    #[error("a number is out of range, or is divided by zero")]
    OutOfRange,
    #[error("a pattern that it was given is not a regular expression")]
    Pattern,
    #[error(
        "give the path in the same form as the folder, usually absolute, and without a `..` that leaves where it starts"
    )]
    PathForm,
    #[error("an argument needs another approval if the server converts its type")]
    TwoApprovals,

    #[error("with these arguments it takes more than {MAX_STEPS} steps")]
    TooCostly,
}

impl From<Spent> for Failure {
    fn from(_: Spent) -> Self {
        Self::TooCostly
    }
}
