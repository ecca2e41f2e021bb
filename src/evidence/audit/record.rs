//! The format `macp-mcp-audit/1`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::permit::Permit;
use crate::model::tally::Ballot;
use crate::model::{Agent, CallNumber, EffectKind, Outcome};
use crate::wire::json;

pub const FORMAT: &str = "macp-mcp-audit/1";
const USUAL_LINE_BYTES: usize = 1000;
const HASH_KEY: &str = r#","hash":""#;

#[derive(Serialize, Deserialize)]
pub struct Record<E = Entry> {
    pub seq: u64,
    /// The hash of the record before. Empty in the first.
    pub prev: String,
    pub at_unix_ms: i64,
    #[serde(flatten)]
    pub entry: E,
}

/// `call` numbers the calls of one log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Start {
        format: String,
        log: String,
        gate: String,
        gate_version: String,
        policy_digest: String,
        /// The folder in which the gate was started.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        project: Option<String>,
        /// `embedded`, or its `HOST:PORT`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        runtime: Option<String>,
        /// From 2, in a file that goes on with the chain of the one before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<u32>,
    },
    /// The gate has taken another policy.
    Reload {
        policy_digest: String,
    },
    Call {
        call: CallNumber,
        server: String,
        tool: String,
        context_id: Option<String>,
        /// Read apart, when they are wanted: serde_json gives one key a meaning of its own.
        #[serde(skip_deserializing)]
        arguments: Value,
        rule: String,
        effect: EffectKind,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        host: Option<Arc<str>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        caller: Option<Agent>,
    },
    /// Again, if its caller comes back to wait after an outcome of `pending`.
    Held {
        call: CallNumber,
        session_id: String,
    },
    Decision {
        call: CallNumber,
        session_id: String,
        approved: bool,
        ballots: Vec<Ballot>,
        commitment_hash: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        permit: Option<Permit>,
    },
    /// Nobody decided this call: an earlier decision's permit covers it.
    Permitted {
        call: CallNumber,
        permit: String,
    },
    Forward {
        call: CallNumber,
    },
    Outcome {
        call: CallNumber,
        outcome: Outcome,
        reason: Option<String>,
        result: Option<Released>,
        /// The call was stopped after its last `forward` record, and before it was sent.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        unsent: bool,
    },
    End,
}

/// The `result` or `error` that the client was sent, as JSON text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Released {
    pub sha256: String,
    pub bytes: usize,
    pub label: Option<String>,
}

impl Released {
    pub fn of(response: &str, label: Option<&str>) -> Option<Self> {
        let envelope = json::Object::parse(response).ok()?;
        let body = ["result", "error", "params"].into_iter().find_map(|key| envelope.get(key))?;
        Some(Self {
            sha256: json::sha256(body),
            bytes: body.len(),
            label: label.map(str::to_owned),
        })
    }
}

impl Record<&Entry> {
    /// The line, and the hash that ends it, which is of all the bytes before its own key.
    pub fn seal(&self) -> serde_json::Result<(Vec<u8>, String)> {
        let mut line = Vec::with_capacity(USUAL_LINE_BYTES);
        serde_json::to_writer(&mut line, self)?;
        line.pop();
        let hash = json::sha256(&line);
        [HASH_KEY, &hash, "\"}\n"].iter().for_each(|part| line.extend(part.as_bytes()));
        Ok((line, hash))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("it is not UTF-8")]
    NotText,
    #[error("it has no hash")]
    NoHash,
    #[error("it was edited: its hash does not match its text")]
    Edited,
    #[error("it is not a record of {FORMAT}: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("its format is {0:?}, and this release reads {FORMAT}")]
    OtherFormat(String),
}

impl Record {
    /// The record on `line`, and its hash.
    pub fn parse(line: &[u8]) -> Result<(Self, String), RecordError> {
        let line = std::str::from_utf8(line).map_err(|_| RecordError::NotText)?.trim_end();
        let (body, claimed) = line.rsplit_once(HASH_KEY).ok_or(RecordError::NoHash)?;
        let hash = json::sha256(body);
        if claimed.strip_suffix("\"}") != Some(&hash) {
            return Err(RecordError::Edited);
        }
        let record = serde_json::from_str(line)?;
        if let Self { entry: Entry::Start { format, .. }, .. } = &record
            && format != FORMAT
        {
            return Err(RecordError::OtherFormat(format.clone()));
        }
        Ok((record, hash))
    }
}
