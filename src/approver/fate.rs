//! What became of a held call and of its caller. A session knows neither, and nothing is guessed.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they are its names in JSON")]
pub enum Run {
    NotRun,
    Running,
    Succeeded,
    Failed,
    #[serde(serialize_with = "unknown", untagged)]
    Unknown(Doubt),
}

/// Why nobody can say whether a call has done its work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    NoLog,
    /// Its session was cancelled, which is also how a permit or a reload releases a call.
    MaybeReleased,
    JudgedAgain,
    /// Its session may have been decided since the runtime last answered.
    CutOff,
    NoAnswer,
    TimedOut,
    Cancelled,
    InputRequired,
    Task,
}

fn unknown<S: serde::Serializer>(_: &Doubt, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str("unknown")
}

/// Whether anyone is there to use an approval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallerState {
    Waiting,
    /// It may come back with the same call.
    Left,
    /// Its gate has ended.
    Gone,
}

/// An identical call that an approver should know of.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repeat {
    pub kind: RepeatKind,
    pub session_id: String,
    /// That call's.
    #[serde(skip)]
    pub run: Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RepeatKind {
    Waiting,
    Ran,
    Rejected,
}

impl Run {
    /// Such as `not run`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NotRun => "not run",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Unknown(_) => "unknown",
        }
    }
}
