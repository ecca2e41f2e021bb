//! The strict reading of a client's line. Upstreams parse loosely, so whatever one of them could
//! read differently is refused.

use std::collections::HashSet;
use std::ops::Range;

use super::Ungated;
use crate::json::{self, Object};
use crate::jsonrpc::{INVALID_PARAMS, INVALID_REQUEST, Id, Outline, PARSE_ERROR, Waiter};

const TOOLS_CALL: &str = "tools/call";
const ENVELOPE_KEYS: &[&str] = &["jsonrpc", "id", "method", "params", "result", "error"];
const PARAMS_KEYS: &[&str] =
    &["name", "arguments", "_meta", "task", "requestState", "inputResponses"];
const VERSION_META_KEY: &str = "io.modelcontextprotocol/protocolVersion";

#[derive(Debug)]
pub enum Frame {
    Call(CallRequest),
    Request { id: Id, method: String, line: Ungated },
    Notification { method: String, line: Ungated },
    Response { id: Option<Id>, line: Ungated },
}

/// A `tools/call`, which no type lets upstream until it has been judged.
#[derive(Debug)]
pub struct CallRequest {
    pub id: Id,
    pub name: String,
    pub progress_token: Option<Id>,
    pub style: ReplyStyle,
    pub round: Round,
    line: String,
    arguments: Option<Range<usize>>,
}

/// What the caller expects of a reply that the gate makes.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReplyStyle {
    /// From revision 2026-07-28, every result has a `resultType`.
    pub typed_result: bool,
    /// It asked for a task, so a tool result would not be understood.
    pub as_task: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Round {
    First,
    /// An answer to `input_required`, with the state that came with it.
    Next(Option<String>),
}

#[derive(Debug)]
pub struct Malformed {
    pub waiter: Waiter,
    pub code: i32,
    pub why: String,
}

type Fault = (i32, String);

impl Frame {
    pub fn parse(bytes: Vec<u8>, max_nesting: usize) -> Result<Self, Malformed> {
        let malformed =
            |line: &[u8], (code, why)| Malformed { waiter: Outline::of(line).waiter(), code, why };
        let line = String::from_utf8(bytes).map_err(|error| {
            malformed(error.as_bytes(), (PARSE_ERROR, "it is not UTF-8".to_owned()))
        })?;
        let mut frame =
            Self::read(&line, max_nesting).map_err(|fault| malformed(line.as_bytes(), fault))?;
        let (Self::Call(CallRequest { line: slot, .. })
        | Self::Request { line: Ungated(slot), .. }
        | Self::Notification { line: Ungated(slot), .. }
        | Self::Response { line: Ungated(slot), .. }) = &mut frame;
        *slot = without_raw_cr(line);
        Ok(frame)
    }

    /// The frame, still without its line.
    fn read(text: &str, max_nesting: usize) -> Result<Self, Fault> {
        let invalid = |why: &str| (INVALID_REQUEST, why.to_owned());
        if text.trim_start().starts_with('[') {
            return Err(invalid("batches are not supported: send each message on its own line"));
        }
        let envelope = Object::parse(text)
            .map_err(|error| (PARSE_ERROR, format!("it is not a JSON object: {error}")))?;
        json::check_text(text, max_nesting).map_err(|why| invalid(&why))?;
        check_envelope(&envelope).map_err(|why| invalid(&why))?;

        let line = Ungated(String::new());
        let id = envelope.get("id").map(Id::parse);
        if envelope.get("method").is_none() {
            return Ok(Self::Response { id: id.flatten(), line });
        }
        let method = envelope.string("method").ok_or_else(|| invalid("method must be a string"))?;
        let resembles_call = || json::fold_case(method.trim()) == TOOLS_CALL;
        if method.contains(char::is_control) || (method != TOOLS_CALL && resembles_call()) {
            return Err(invalid("its method could be taken for another"));
        }
        let params = envelope.object("params");
        if let Some(params) = &params {
            let known = if method == TOOLS_CALL { PARAMS_KEYS } else { &[] };
            check_keys(params, known).map_err(|why| invalid(&format!("in params, {why}")))?;
        }
        match (id, method == TOOLS_CALL) {
            (Some(None), _) => Err(invalid("id must be a string or a number")),
            (None, true) => Err(invalid("a tool call needs an id")),
            (None, false) => Ok(Self::Notification { method: method.into_owned(), line }),
            (Some(Some(id)), false) => Ok(Self::Request { id, method: method.into_owned(), line }),
            (Some(Some(id)), true) => {
                let call = params.and_then(|params| CallRequest::read(id, text, &params));
                let why =
                    "params must be an object whose name is a string without control characters";
                call.map(Self::Call).ok_or((INVALID_PARAMS, why.to_owned()))
            }
        }
    }
}

impl CallRequest {
    /// `params` borrows from `text`.
    fn read(id: Id, text: &str, params: &Object) -> Option<Self> {
        let name = params.string("name").filter(|name| !name.contains(char::is_control))?;
        let meta = params.object("_meta").unwrap_or_default();
        let continues = params.has("requestState") || params.has("inputResponses");
        let place = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            start..start + part.len()
        };
        Some(Self {
            id,
            name: name.into_owned(),
            progress_token: meta.get("progressToken").and_then(Id::parse),
            style: ReplyStyle {
                typed_result: meta.has(VERSION_META_KEY),
                as_task: params.has("task"),
            },
            round: if continues { Round::next(params) } else { Round::First },
            line: String::new(),
            arguments: params.get("arguments").map(place),
        })
    }

    pub fn line(&self) -> &str {
        &self.line
    }

    /// As written, or `null`.
    pub fn arguments(&self) -> &str {
        self.arguments.clone().map_or("null", |place| &self.line[place])
    }

    /// A held call keeps its arguments once, in canonical form, and only those are forwarded.
    pub fn forget_arguments(&mut self) {
        if let Some(place) = self.arguments.take() {
            self.line = [&self.line[..place.start], "{}", &self.line[place.end..]].concat();
        }
    }
}

impl Round {
    /// From a request's params, or from the `input_required` result that invites that request.
    pub fn next(holder: &Object) -> Self {
        let state = holder.get("requestState").filter(|state| *state != "null");
        Self::Next(
            state.map(|state| json::string(state).map_or(state.to_owned(), |s| json::quote(&s))),
        )
    }
}

/// Refuses a message that is not plainly one request, notification or response.
pub fn check_envelope(envelope: &Object) -> Result<(), String> {
    check_keys(envelope, ENVELOPE_KEYS)?;
    let is_reply = envelope.get("result").is_some() || envelope.get("error").is_some();
    match (envelope.get("method").is_some(), is_reply) {
        (true, true) => Err("it is both a request and a response".to_owned()),
        (false, false) => Err("it has no method, result or error".to_owned()),
        _ => Ok(()),
    }
}

fn check_keys(object: &Object, known: &[&str]) -> Result<(), String> {
    // Nearly every object has only known keys, once each.
    let once = |name: &&&str| object.keys().any(|key| key == **name);
    if known.iter().filter(once).count() == object.keys().count() {
        return Ok(());
    }
    let mut folded_keys = HashSet::new();
    for key in object.keys() {
        let folded = json::fold_case(key);
        let mimics = known.iter().any(|name| *name != key && name.eq_ignore_ascii_case(&folded));
        if mimics || key.contains(char::is_control) || !folded_keys.insert(folded) {
            let key = crate::text::shorten(key, 50);
            return Err(format!("the key {key:?} is repeated, or could be taken for another"));
        }
    }
    Ok(())
}

/// In valid JSON a raw CR can only be white space, but some readers start a new line at it.
pub fn without_raw_cr(line: String) -> String {
    match memchr::memchr(b'\r', line.as_bytes()) {
        Some(_) => line.replace('\r', " "),
        None => line,
    }
}
