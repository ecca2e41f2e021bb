//! JSON-RPC ids and the lines that the gate makes itself.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde_json::Value;

use crate::wire::json::{self, Object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorCode {
    Parse = -32700,
    InvalidRequest = -32600,
    MethodNotFound = -32601,
    InvalidParams = -32602,
    Internal = -32603,
    HeaderMismatch = -32020,
    MissingCapability = -32021,
    UnsupportedVersion = -32022,
}

/// A request id or progress token. It prints as it was written, and compares by value: a peer may
/// answer `1.0` with `1`, but `"1"` is another id.
#[derive(Clone, Debug)]
pub struct Id {
    written: Box<str>,
    normal: Option<Box<str>>,
}

impl Id {
    /// `None` unless `text` is one JSON string or number.
    pub fn parse(text: &str) -> Option<Self> {
        // Nearly every id is a small whole number, which has one spelling.
        if text.parse::<u32>().is_ok() && !text.starts_with(['0', '+']) {
            return Some(Self { written: text.into(), normal: None });
        }
        // A list or an object may be huge, and is not worth a tree.
        if text.starts_with(['[', '{']) {
            return None;
        }
        let normal = match serde_json::from_str(text).ok()? {
            Value::String(string) => json::quote(&string),
            Value::Number(_) if !text.contains(['.', 'e', 'E']) && text != "-0" => text.to_owned(),
            Value::Number(number) => (number.as_f64()? + 0.0).to_string(),
            _ => return None,
        };
        Some(Self { written: text.into(), normal: (normal != text).then(|| normal.into()) })
    }

    pub fn from_string(text: &str) -> Self {
        Self { written: json::quote(text).into(), normal: None }
    }

    pub fn as_json(&self) -> &str {
        &self.written
    }

    pub fn number(&self) -> Option<u64> {
        self.key().parse().ok()
    }

    fn key(&self) -> &str {
        self.normal.as_deref().unwrap_or(&self.written)
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self { written: number.to_string().into(), normal: None }
    }
}

impl PartialEq for Id {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Id {}

impl Hash for Id {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

pub fn result(id: &Id, result: impl fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// The TypeScript SDK rejects an error whose id is `null`, and the Python SDK one without an id.
const UNREADABLE_ID: &str = r#""macp-mcp/unreadable""#;

pub fn error(id: Option<&Id>, code: ErrorCode, message: impl fmt::Display) -> String {
    let (id, error) = (id.map_or(UNREADABLE_ID, Id::as_json), error_object(code, message));
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#)
}

pub fn error_object(code: ErrorCode, message: impl fmt::Display) -> String {
    format!(r#"{{"code":{},"message":{}}}"#, code as i32, json::quote(&message.to_string()))
}

pub fn notification(method: &str, params: impl fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{params}}}"#)
}

pub fn cancellation(id: &Id, reason: &str) -> String {
    let reason = json::quote(reason);
    notification("notifications/cancelled", format!(r#"{{"requestId":{id},"reason":{reason}}}"#))
}

/// Who waits for an answer to a line that cannot be passed on.
#[derive(Debug, PartialEq)]
pub enum Waiter {
    /// The line was a request, so its sender waits.
    Sender(Id),
    /// The line was a response, so the other side waits.
    Receiver(Id),
    Nobody,
    Unknown,
}

/// The top level of a line that is too large or too broken to parse, collected in bounded memory.
/// The official TypeScript SDK writes the id last, so all of the line must be looked at.
#[derive(Debug, Default)]
pub struct Outline {
    top_level: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 4096;

    pub fn of(line: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(line);
        outline
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let outer = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if outer <= 1 && self.top_level.len() < Self::MAX_BYTES {
                match self.depth {
                    0 | 1 => self.top_level.push(byte),
                    _ => self.top_level.extend(b"[]"),
                }
            }
        }
    }

    /// The id of a message that is cut off before it shows whether it is a reply.
    pub fn id_before_cut(&self) -> Option<Id> {
        let text = String::from_utf8_lossy(&self.top_level);
        let closed =
            format!("{}}}", text.rsplit_once(',').filter(|(_, rest)| !rest.contains("method"))?.0);
        let envelope = Object::parse(&closed).ok()?;
        Id::parse(
            envelope.get("id").filter(|_| envelope.has("jsonrpc") && !envelope.has("method"))?,
        )
    }

    pub fn waiter(&self) -> Waiter {
        let text = String::from_utf8_lossy(self.top_level.trim_ascii_end());
        // A line that is cut off is closed only where that cannot complete a part of an id.
        let text = match text.chars().next_back() {
            Some(']') => text + "}",
            Some(':') => text + "[]}",
            _ => text,
        };
        let Ok(envelope) = Object::parse(&text) else { return Waiter::Unknown };
        // A server's JSON log line may have an `id` and an `error` too.
        if !envelope.has("jsonrpc") {
            return Waiter::Unknown;
        }
        let is_reply = envelope.has("result") || envelope.has("error");
        match (envelope.get("id").map(Id::parse), envelope.has("method")) {
            (Some(Some(id)), false) if is_reply => Waiter::Receiver(id),
            (Some(Some(id)), _) => Waiter::Sender(id),
            (None, true) => Waiter::Nobody,
            (Some(None), false) if is_reply => Waiter::Nobody,
            _ => Waiter::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Id {
        Id::parse(text).unwrap()
    }

    #[test]
    fn ids_compare_by_value_and_print_as_written() {
        assert_eq!(id("1.0"), id("1"));
        assert_eq!(id("-0"), id("0"));
        assert_eq!(id(r#""\u0061""#), id(r#""a""#));
        assert_ne!(id("1"), id(r#""1""#));
        assert_ne!(id("18446744073709551617"), id("18446744073709551616"));
        assert_eq!(id("1.0").to_string(), "1.0");
        assert!(
            ["null", "true", "[1]", r#"1,"method":"x""#].iter().all(|t| Id::parse(t).is_none())
        );
    }

    #[test]
    fn an_outline_finds_the_top_level_id_only() {
        let waiter = |line: &str| {
            Outline::of(line.replacen('{', r#"{"jsonrpc":"2.0","#, 1).as_bytes()).waiter()
        };
        let nested = r#"{"result":{"id":1,"s":"}\"{","n":NaN},"id":"z"}"#;
        assert_eq!(waiter(nested), Waiter::Receiver(id(r#""z""#)));
        assert_eq!(waiter(r#"{"method":"m","params":[{"id":2}],"id":3}"#), Waiter::Sender(id("3")));
        assert_eq!(waiter(r#"{"method":"m","params":{"id":2}}"#), Waiter::Nobody);
        for cut in [r#"{"id":4,"result": "#, r#"{"id":4,"result":{"a":"b"#, r#"{"id":4,"error":{}"#]
        {
            assert_eq!(waiter(cut), Waiter::Receiver(id("4")), "{cut}");
        }
        assert_eq!(waiter(r#"{"result":{},"id":4"#), Waiter::Unknown);
    }
}
