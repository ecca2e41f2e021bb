//! How a request to a runtime fails.

use std::error::Error;

use serde::de::IntoDeserializer;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};
use tonic::Status;

use super::settings::Location;
use crate::wire;
use crate::wire::pb::MacpError;

pub type Result<T> = std::result::Result<T, RuntimeError>;

/// The codes that we act on or give. A runtime may send any other.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Code {
    DeadlineExceeded,
    Forbidden,
    HistoryUnavailable,
    Internal,
    InvalidArgument,
    OutOfRange,
    PayloadTooLarge,
    PolicyDenied,
    RateLimited,
    ReceiptUnavailable,
    ResourceExhausted,
    SessionNotFound,
    Unauthenticated,
    Unavailable,
    Unimplemented,
    Unknown,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// A refusal by the runtime, or a failure to reach it. It displays as `CODE: message`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", wire::runtime(.code, .message))]
pub struct RuntimeError {
    code: String,
    message: String,
    /// Why a policy denied it. The twins' wording leaves these out.
    reasons: Vec<String>,
    cause: Cause,
}

#[derive(Default, Deserialize)]
struct Details {
    reasons: Vec<String>,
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

    pub(crate) fn kind(&self) -> Code {
        let name: StrDeserializer<serde::de::value::Error> = self.code().into_deserializer();
        Code::deserialize(name).unwrap_or(Code::Unknown)
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self::sent(&code.to_string(), message)
    }

    fn sent(code: &str, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message == "StorageFailed" {
            message += " (the runtime cannot use its disk, which may be full)";
        }
        Self { code: code.to_owned(), message, reasons: Vec::new(), cause: Cause::Refused }
    }

    pub(crate) fn timed_out(runtime: &Location) -> Self {
        let message = format!("{runtime} did not answer in time");
        Self { cause: Cause::TimedOut, ..Self::new(Code::DeadlineExceeded, message) }
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn reasons(&self) -> &[String] {
        &self.reasons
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
            // What rustls makes of any other protocol.
            if self.message.contains("InvalidContentType") {
                self.message =
                    "it does not speak TLS; if that is meant, set MACP_ALLOW_INSECURE=1".into();
            }
            self.message = format!("cannot reach {runtime}: {}", self.message);
        }
        self
    }
}

impl From<MacpError> for RuntimeError {
    fn from(error: MacpError) -> Self {
        let Details { reasons } = serde_json::from_slice(&error.details).unwrap_or_default();
        match error.code.as_str() {
            "" => Self::new(Code::Unknown, error.message),
            code => Self { reasons, ..Self::sent(code, error.message) },
        }
    }
}

impl From<Status> for RuntimeError {
    fn from(status: Status) -> Self {
        if let Some(code) = status.metadata().get("macp-error-code").and_then(|c| c.to_str().ok()) {
            return Self::sent(code, status.message());
        }
        // A status that the runtime sent has no source.
        let root = std::iter::successors(status.source(), |error| (*error).source()).last();
        if root.is_some() || status.code() == tonic::Code::Unavailable {
            let message = root.map_or_else(|| status.message().to_owned(), ToString::to_string);
            return Self { cause: Cause::Disconnected, ..Self::new(Code::Unavailable, message) };
        }
        let mut name = String::new();
        for letter in format!("{:?}", status.code()).chars() {
            if letter.is_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_uppercase());
        }
        Self::sent(&name, status.message())
    }
}
