//! The format `macp-mcp-audit/1`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json;
use crate::tally::Ballot;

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
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    Start {
        format: String,
        log: String,
        gate: String,
        gate_version: String,
        policy_digest: String,
    },
    Call {
        call: u64,
        server: String,
        tool: String,
        context_id: Option<String>,
        /// Read apart, when they are wanted: serde_json gives one key a meaning of its own.
        #[serde(skip_deserializing)]
        arguments: Value,
        rule: String,
        effect: String,
    },
    Held {
        call: u64,
        session_id: String,
    },
    Decision {
        call: u64,
        session_id: String,
        approved: bool,
        ballots: Vec<Ballot>,
        commitment_hash: Option<String>,
    },
    Forward {
        call: u64,
    },
    Outcome {
        call: u64,
        outcome: Outcome,
        reason: Option<String>,
        result: Option<Released>,
    },
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed,
    TimedOut,
    Cancelled,
    /// Forwarded, with no answer on record.
    #[serde(rename = "unknown_outcome")]
    #[value(name = "unknown_outcome")]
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
}

/// The `result` or `error` that the client was sent, as JSON text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Released {
    pub sha256: String,
    pub bytes: usize,
    pub label: Option<String>,
}

impl Outcome {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self)
            .map(|v| v.get_name().to_owned())
            .unwrap_or_default()
    }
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

impl Record {
    /// The record on `line`, and its hash.
    pub fn parse(line: &[u8]) -> Result<(Self, String), String> {
        let line = std::str::from_utf8(line).map_err(|_| "it is not UTF-8")?.trim_end();
        let (body, claimed) = line.rsplit_once(HASH_KEY).ok_or("it has no hash")?;
        let hash = json::sha256(body);
        if claimed.strip_suffix("\"}") != Some(&hash) {
            return Err("it was edited: its hash does not match its text".to_owned());
        }
        let record = serde_json::from_str(line)
            .map_err(|error| format!("it is not a record of {FORMAT}: {error}"))?;
        if let Self { entry: Entry::Start { format, .. }, .. } = &record
            && format != FORMAT
        {
            return Err(format!("its format is {format:?}, and this release reads {FORMAT}"));
        }
        Ok((record, hash))
    }
}
