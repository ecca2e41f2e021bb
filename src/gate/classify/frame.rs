//! The strict reading of a client's line. Upstreams parse loosely, so whatever one of them could
//! read differently is refused.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use super::Ungated;
use crate::gate::refusal::ReplyStyle;
use crate::text;
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{ErrorCode, Id, Outline, Waiter};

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

#[derive(Debug)]
pub struct CallRequest {
    pub id: Id,
    pub progress_token: Option<Id>,
    pub style: ReplyStyle,
    pub call: ToolCall,
}

/// A `tools/call`, which no type lets upstream until it has been judged.
#[derive(Debug)]
pub struct ToolCall {
    pub name: String,
    pub round: Round,
    line: String,
    arguments: Option<Range<usize>>,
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
    pub fault: Fault,
}

/// Why a line is not passed on.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is {bytes} bytes, over the limit of {limit}")]
    TooLarge { bytes: usize, limit: usize },
    #[error("it is not UTF-8")]
    NotText,
    #[error("it is not a JSON object: {0}")]
    NotObject(serde_json::Error),
    #[error("it is not JSON-RPC")]
    NotJsonRpc,
    #[error("batches are not supported: send each message on its own line")]
    Batch,
    #[error("it is a batch of more than {0} messages")]
    LongBatch(usize),
    #[error(transparent)]
    Text(#[from] json::TextFault),
    #[error("{place}the key {key:?} is repeated, or could be taken for another")]
    AmbiguousKey { place: &'static str, key: String },
    #[error("it is both a request and a response")]
    BothKinds,
    #[error("it has no method, result or error")]
    NeitherKind,
    #[error("method must be a string")]
    MethodType,
    #[error("its method could be taken for another")]
    AmbiguousMethod,
    #[error("id must be a string or a number")]
    IdType,
    #[error("it has no id")]
    ReplyWithoutId,
    #[error("a tool call needs an id")]
    CallWithoutId,
    #[error("params must be an object whose name is a string without control characters")]
    CallParams,
}

impl Fault {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::NotText | Self::NotObject(_) => ErrorCode::Parse,
            Self::CallParams => ErrorCode::InvalidParams,
            _ => ErrorCode::InvalidRequest,
        }
    }
}

impl Frame {
    pub fn parse(bytes: Vec<u8>, max_nesting: usize) -> Result<Self, Malformed> {
        let malformed =
            |line: &[u8], fault| Malformed { waiter: Outline::of(line).waiter(), fault };
        let line = String::from_utf8(bytes)
            .map_err(|error| malformed(error.as_bytes(), Fault::NotText))?;
        let mut frame =
            Self::read(&line, max_nesting).map_err(|fault| malformed(line.as_bytes(), fault))?;
        let (Self::Call(CallRequest { call: ToolCall { line: slot, .. }, .. })
        | Self::Request { line: Ungated(slot), .. }
        | Self::Notification { line: Ungated(slot), .. }
        | Self::Response { line: Ungated(slot), .. }) = &mut frame;
        *slot = on_one_line(line);
        Ok(frame)
    }

    /// The frame, still without its line.
    fn read(text: &str, max_nesting: usize) -> Result<Self, Fault> {
        if text.trim_start().starts_with('[') {
            return Err(Fault::Batch);
        }
        let envelope = Object::parse(text).map_err(Fault::NotObject)?;
        json::check_text(text, max_nesting)?;
        check_envelope(&envelope)?;

        let line = Ungated(String::new());
        let id = envelope.get("id").map(Id::parse);
        if envelope.get("method").is_none() {
            return Ok(Self::Response { id: id.flatten(), line });
        }
        let method = envelope.string("method").ok_or(Fault::MethodType)?;
        let resembles_call = || json::fold_case(method.trim()) == TOOLS_CALL;
        if method.contains(char::is_control) || (method != TOOLS_CALL && resembles_call()) {
            return Err(Fault::AmbiguousMethod);
        }
        let params = envelope.object("params");
        if let Some(params) = &params {
            let known = if method == TOOLS_CALL { PARAMS_KEYS } else { &[] };
            check_keys(params, known, "in params, ")?;
        }
        match (id, method == TOOLS_CALL) {
            (Some(None), _) => Err(Fault::IdType),
            (None, true) => Err(Fault::CallWithoutId),
            (None, false) => Ok(Self::Notification { method: method.into_owned(), line }),
            (Some(Some(id)), false) => Ok(Self::Request { id, method: method.into_owned(), line }),
            (Some(Some(id)), true) => {
                let call = params.and_then(|params| CallRequest::read(id, text, &params));
                call.map(Self::Call).ok_or(Fault::CallParams)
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
            progress_token: meta.get("progressToken").and_then(Id::parse),
            style: ReplyStyle {
                typed_result: meta.has(VERSION_META_KEY),
                as_task: params.has("task"),
            },
            call: ToolCall {
                name: name.into_owned(),
                round: if continues { Round::next(params) } else { Round::First },
                line: String::new(),
                arguments: params.get("arguments").map(place),
            },
        })
    }
}

impl ToolCall {
    pub fn line(&self) -> &str {
        &self.line
    }

    /// The first key that MCP does not define.
    pub fn stray_key(&self) -> Option<String> {
        let stray = |object: &Object, known: &[&str], place: &str| {
            let key = object.keys().find(|key| !known.contains(&key.as_ref()))?;
            Some(format!("{place}{}", text::shorten(&key, 50)))
        };
        let envelope = Object::parse(&self.line).ok()?;
        stray(&envelope.object("params")?, PARAMS_KEYS, "params.")
            .or_else(|| stray(&envelope, ENVELOPE_KEYS, ""))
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
pub fn check_envelope(envelope: &Object) -> Result<(), Fault> {
    check_keys(envelope, ENVELOPE_KEYS, "")?;
    let is_reply = envelope.get("result").is_some() || envelope.get("error").is_some();
    match (envelope.get("method").is_some(), is_reply) {
        (true, true) => Err(Fault::BothKinds),
        (false, false) => Err(Fault::NeitherKind),
        _ => Ok(()),
    }
}

fn check_keys(object: &Object, known: &[&str], place: &'static str) -> Result<(), Fault> {
    // Nearly every object has only known keys, once each.
    if known.iter().filter(|name| object.get(name).is_some()).count() == object.keys().len() {
        return Ok(());
    }
    // There may be millions, so only keyed hashes are kept.
    let (hasher, mut met) = (RandomState::new(), HashSet::new());
    for key in object.keys() {
        let folded = json::fold_case(&key);
        let mimics = known.iter().any(|name| *name != key && name.eq_ignore_ascii_case(&folded));
        if mimics || key.contains(char::is_control) || !met.insert(hasher.hash_one(folded)) {
            return Err(Fault::AmbiguousKey { place, key: text::shorten(&key, 50).into_owned() });
        }
    }
    Ok(())
}

/// In valid JSON a raw CR or LF can only be white space, but a reader may start a new message at it.
pub fn on_one_line(line: String) -> String {
    match memchr::memchr2(b'\r', b'\n', line.as_bytes()) {
        Some(_) => line.replace(['\r', '\n'], " "),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_reader_can_find_a_second_message_in_a_frame() {
        let call = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write"}}"#;
        for line_break in ["\n", "\r", "\r\n"] {
            let ping = format!(
                r#"{{"id":1,"method":"ping","params":{{"x":{line_break}{call}{line_break}}}}}"#
            );
            let frame = Ungated::unless_call(ping).unwrap();
            assert!(frame.as_str().contains(call) && !frame.as_str().contains(['\r', '\n']));
        }
    }
}
