//! One posted message, read as strictly as the gate will read it, and held to its headers.

use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;

use super::rejection::Rejection;
use crate::gate::classify::{Frame, Malformed};
use crate::transport::lines;
use crate::transport::mirrors::{self, METHOD, Mirrors, NAME, VERSION};
use crate::wire::json::{self, MAX_SAFE_INTEGER, Object};
use crate::wire::jsonrpc::{ErrorCode, Id, Waiter};
use crate::wire::mcp::{self, CAPABILITIES_KEY, GREETED_REVISIONS, STATELESS_REVISION};

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
/// The gate remembers those of abandoned requests.
const MAX_ID_BYTES: usize = 256;

pub struct Message {
    /// It has no line break.
    pub line: String,
    /// Only a request has both.
    pub id: Option<Id>,
    pub method: Option<String>,
    pub is_stateless: bool,
}

fn mismatch(name: &HeaderName) -> Rejection {
    Rejection::bad(
        ErrorCode::HeaderMismatch,
        format!("the header {name} is missing, repeated, or at odds with the body"),
    )
}

/// A reader of the first copy and a reader of the last must not be able to disagree.
fn agrees(headers: &HeaderMap, name: &HeaderName, expected: Option<&HeaderValue>) -> bool {
    headers.get_all(name).iter().map(mirrors::decoded).eq(expected.map(mirrors::decoded))
}

impl Message {
    pub fn read(body: Vec<u8>, headers: &HeaderMap, max_nesting: usize) -> Result<Self, Rejection> {
        let (line, id, method) = match Frame::parse(body, max_nesting) {
            Ok(Frame::Call(it)) => {
                (lines::copy(it.call.line()), Some(it.id), Some("tools/call".to_owned()))
            }
            Ok(Frame::Request { id, method, line }) => (line.into_line(), Some(id), Some(method)),
            Ok(Frame::Notification { method, line }) => (line.into_line(), None, Some(method)),
            Ok(Frame::Response { line, .. }) => (line.into_line(), None, None),
            Err(Malformed { waiter, fault }) => {
                let id = if let Waiter::Sender(id) = waiter { Some(id) } else { None };
                let why = format!("the gateway did not pass on the message: {fault}");
                return Err(Rejection::bad(fault.code(), why).of_request(id.as_ref()));
            }
        };
        let names = || [id.as_ref().map(Id::as_json), json::get_in(&line, mcp::REQUEST_TOKEN)];
        if line.len() > MAX_ID_BYTES && names().iter().flatten().any(|it| it.len() > MAX_ID_BYTES) {
            let why = format!("an id or a progress token may have at most {MAX_ID_BYTES} bytes");
            return Err(Rejection::bad(ErrorCode::InvalidRequest, why).of_request(id.as_ref()));
        }
        let is_stateless = match &method {
            Some(method) => check_headers(&line, method, id.is_some(), headers)
                .map_err(|it| it.of_request(id.as_ref()))?,
            None => false,
        };
        Ok(Self { line, id, method, is_stateless })
    }

    pub fn is(&self, method: &str) -> bool {
        self.method.as_deref() == Some(method)
    }

    /// `tools` are those that this client has been listed. No header reaches a server either way.
    pub fn check_parameters(&self, headers: &HeaderMap, tools: &Mirrors) -> Result<(), Rejection> {
        let tool = json::get_in(&self.line, &["params", "name"])
            .and_then(json::string)
            .unwrap_or_default();
        // An integer may be written as 42 or as 42.0. Larger ones can differ and be the same double.
        let number =
            |text: &str| text.parse::<f64>().ok().filter(|it| it.abs() <= MAX_SAFE_INTEGER);
        let differs = |(name, argument): &(&HeaderName, &str)| {
            let given = headers.get(*name).and_then(|it| number(it.to_str().ok()?));
            let is_same_number = headers.get_all(*name).iter().count() == 1
                && given.is_some_and(|given| Some(given) == number(argument));
            !agrees(headers, name, mirrors::mirrored(argument).as_ref()) && !is_same_number
        };
        let odd = tools.arguments(&tool, &self.line).find(differs);
        odd.map_or(Ok(()), |(name, _)| Err(mismatch(name)))
    }
}

/// Whether it is in the style of 2026-07-28, where each request stands alone.
fn check_headers(
    line: &str,
    method: &str,
    is_request: bool,
    headers: &HeaderMap,
) -> Result<bool, Rejection> {
    let params = Object::at(line, &["params"]).unwrap_or_default();
    let meta = params.object("_meta").unwrap_or_default();
    let in_header = headers.get(VERSION).map(|it| it.to_str().unwrap_or_default());
    let is_greeted = |version: &str| GREETED_REVISIONS.contains(&version);
    // A client may offer any revision in its `initialize`, and be told another.
    let is_stateless = meta.has(VERSION_KEY)
        || (method != "initialize" && in_header.is_some_and(|it| !is_greeted(it)));
    let version = meta.string(VERSION_KEY);
    if is_stateless && is_request && (version.is_none() || !meta.has(CAPABILITIES_KEY)) {
        let why = format!(
            "params._meta must have {VERSION_KEY} and {CAPABILITIES_KEY}, unless MCP-Protocol-Version is one of {}",
            GREETED_REVISIONS.join(", ")
        );
        return Err(Rejection::bad(ErrorCode::InvalidParams, why));
    }
    let expected =
        mirrors::standard(version.as_deref().or(in_header).unwrap_or_default(), method, &params);
    for name in [VERSION, METHOD, NAME] {
        let is_needed = is_stateless && is_request;
        // Some extension may name what we know no name for.
        let is_known = name != NAME || expected.contains_key(NAME) || method == "tools/call";
        if is_known
            && (is_needed || headers.contains_key(&name))
            && !agrees(headers, &name, expected.get(&name))
        {
            return Err(mismatch(&name));
        }
    }
    // A later revision may have ways to run a tool that the gate does not know.
    if let Some(version) = version.filter(|it| it != STATELESS_REVISION) {
        let data = json!({"supported": [STATELESS_REVISION], "requested": version});
        let why = "the gateway does not speak that revision without initialize";
        return Err(Rejection::bad(ErrorCode::UnsupportedVersion, why).with_data(data));
    }
    match method {
        "initialize" if is_stateless => {
            Err(Rejection::bad(ErrorCode::MethodNotFound, "that revision has no initialize"))
        }
        _ => Ok(is_stateless),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(argument: &str, header: &str) -> bool {
        let schema = json!({"properties": {"a": {"type": "integer", "x-mcp-header": "A"}}});
        let page = json!({"result": {"tools": [{"name": "t", "inputSchema": schema}]}});
        let mut tools = Mirrors::default();
        tools.note_page(&page.to_string(), |_, why| panic!("{why}"));
        let call = r#"{"id":1,"method":"tools/call","params":{"name":"t"}}"#;
        let call = json::set_in(call, &["params", "arguments", "a"], argument);
        let name = HeaderName::from_static("mcp-param-a");
        let headers = HeaderMap::from_iter([(name, header.parse().unwrap())]);
        let message = Message::read(call.into(), &headers, 8).ok().unwrap();
        message.check_parameters(&headers, &tools).is_ok()
    }

    #[test]
    fn only_a_number_that_a_double_holds_may_be_spelled_otherwise_in_its_header() {
        assert!(passes("42", "42.0") && passes("42.0", "42") && !passes("42", "43"));
        assert!(passes("9007199254740993", "9007199254740993"));
        assert!(!passes("9007199254740993", "9007199254740992"));
        assert!(passes(r#""007""#, "007") && !passes(r#""007""#, "7"));
    }
}
