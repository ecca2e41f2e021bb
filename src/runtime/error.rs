use std::error::Error;

use tonic::{Code, Status};

use crate::config::Location;
use crate::contract::wire;
use crate::pb::MacpError;

/// A refusal by the runtime, or a failure to reach it. It displays as `CODE: message`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", wire::runtime(.code, .message))]
pub struct RuntimeError {
    code: String,
    message: String,
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cause {
    Refused,
    Disconnected,
    TimedOut,
}

impl RuntimeError {
    /// The MACP error code, such as `FORBIDDEN`, or else the gRPC status name.
    pub fn code(&self) -> &str {
        &self.code
    }

    pub(crate) fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), cause: Cause::Refused }
    }

    pub(crate) fn timed_out(runtime: &Location) -> Self {
        let message = format!("{runtime} did not answer in time");
        Self { cause: Cause::TimedOut, ..Self::new("DEADLINE_EXCEEDED", message) }
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    /// Whether the runtime gave no answer, so that asking again may bring one.
    pub(crate) fn is_outage(&self) -> bool {
        self.cause != Cause::Refused
    }

    pub(super) fn is_disconnect(&self) -> bool {
        self.cause == Cause::Disconnected
    }

    pub(super) fn at(mut self, runtime: &Location) -> Self {
        if self.is_disconnect() {
            self.message = format!("cannot reach {runtime}: {}", self.message);
        }
        self
    }
}

impl From<MacpError> for RuntimeError {
    fn from(error: MacpError) -> Self {
        Self::new(if error.code.is_empty() { "UNKNOWN" } else { &error.code }, error.message)
    }
}

impl From<Status> for RuntimeError {
    fn from(status: Status) -> Self {
        if let Some(code) = status.metadata().get("macp-error-code").and_then(|c| c.to_str().ok()) {
            return Self::new(code, status.message());
        }
        // A status that the runtime sent has no source.
        let root = std::iter::successors(status.source(), |error| (*error).source()).last();
        if root.is_some() || status.code() == Code::Unavailable {
            let message = root.map_or_else(|| status.message().to_owned(), ToString::to_string);
            return Self { cause: Cause::Disconnected, ..Self::new("UNAVAILABLE", message) };
        }
        let mut name = String::new();
        for letter in format!("{:?}", status.code()).chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
        }
        Self::new(&name, status.message())
    }
}
