//! The gateway takes no request whose headers say something else than its body.
//!
//! An input is lines of headers, a blank line and a body, or else a page of tools.
#![no_main]

use std::sync::LazyLock;

use http::{HeaderMap, HeaderName, HeaderValue};
use macp_mcp::fuzzing::mirrors::{self, Mirrors};
use macp_mcp::fuzzing::{Message, bearer};
use macp_mcp_fuzz::{target, tree, utf8};
use serde_json::{Value, json};

const MAX_NESTING: usize = 64;
const TOOL: &str = "t";
/// Each is mirrored under its own name.
const ARGUMENTS: [(&str, &str); 3] = [("s", "string"), ("i", "integer"), ("b", "boolean")];

static TOOLS: LazyLock<Mirrors> = LazyLock::new(|| {
    let properties =
        ARGUMENTS.map(|(name, kind)| (name, json!({"type": kind, "x-mcp-header": name})));
    let tool = json!({"name": TOOL, "inputSchema": {"properties": Value::from_iter(properties)}});
    let mut tools = Mirrors::default();
    tools.note_page(&json!({"result": {"tools": [tool]}}).to_string(), |_, why| panic!("{why}"));
    tools
});

fn request(input: &[u8]) -> Option<(HeaderMap, &str)> {
    let (head, body) = utf8(input)?.split_once("\n\n")?;
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value.trim()).ok()?))
    };
    Some((head.lines().filter_map(header).collect(), body))
}

fn given(headers: &HeaderMap, name: &str) -> Vec<Option<String>> {
    headers.get_all(name).iter().map(mirrors::decoded).collect()
}

fn standard_headers(input: &[u8]) -> Option<()> {
    let (headers, body) = request(input)?;
    let message = Message::read(body.into(), &headers, MAX_NESTING).ok()?;
    assert!(!message.line.contains(['\n', '\r']));
    let value = tree(body)?;
    assert_eq!(tree(&message.line).as_ref(), Some(&value));
    assert_eq!(message.method.as_deref(), value["method"].as_str());

    let is_needed = message.is_stateless && message.id.is_some();
    let hold_to = |name, in_body: &Value| {
        let given = given(&headers, name);
        assert!(given == [in_body.as_str().map(str::to_owned)] || given.is_empty() && !is_needed);
    };
    message.method.as_ref()?;
    hold_to("mcp-method", &value["method"]);
    if message.is("tools/call") {
        hold_to("mcp-name", &value["params"]["name"]);
    }
    is_needed.then(|| {
        hold_to(
            "mcp-protocol-version",
            &value["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"],
        )
    })
}

fn mirrored_arguments(input: &[u8]) -> Option<()> {
    let (headers, body) = request(input)?;
    let message = Message::read(body.into(), &HeaderMap::new(), MAX_NESTING).ok()?;
    let value = tree(body).filter(|it| message.is("tools/call") && it["params"]["name"] == TOOL)?;
    assert!(message.check_parameters(&TOOLS.headers(TOOL, body), &TOOLS).is_ok());
    message.check_parameters(&headers, &TOOLS).ok()?;
    for (name, _) in ARGUMENTS {
        match (
            &value["params"]["arguments"][name],
            &given(&headers, &format!("mcp-param-{name}"))[..],
        ) {
            (Value::Null | Value::Array(_) | Value::Object(_), []) => {}
            (Value::String(text), [Some(given)]) => assert_eq!(given, text),
            (Value::Bool(truth), [Some(given)]) => assert_eq!(*given, truth.to_string()),
            (Value::Number(number), [Some(given)]) => {
                assert_eq!(given.parse().ok(), number.as_f64());
                let whole = given.parse::<i128>().ok().zip(number.as_i128());
                assert!(whole.is_none_or(|(given, number)| given == number));
            }
            (argument, given) => panic!("{argument} passed with {given:?}"),
        }
    }
    Some(())
}

/// What is left of a page is valid, and is some of its tools as they were.
fn pages(input: &[u8]) -> Option<()> {
    let page = utf8(input)?;
    let left = Mirrors::default().note_page(page, |_, _| {})?;
    assert_eq!(Mirrors::default().note_page(&left, |_, why| panic!("{why}")), None);
    let [all, left] = [tree(page)?, tree(&left).unwrap()].map(|it| it["result"]["tools"].clone());
    let (all, left) = (all.as_array().unwrap(), left.as_array().unwrap());
    assert!(left.len() < all.len() && left.iter().all(|tool| all.contains(tool)));
    Some(())
}

fn header_values(input: &[u8]) -> Option<()> {
    for text in utf8(input)?.lines().take(4) {
        assert_eq!(mirrors::decoded(&mirrors::encoded(text)).as_deref(), Some(text));
    }
    let (headers, _) = request(input)?;
    let token = Some(bearer(&headers)).filter(|token| !token.is_empty())?;
    let scheme = headers["authorization"].to_str().unwrap().strip_suffix(token).unwrap();
    assert!(scheme.trim_end().eq_ignore_ascii_case("bearer"));
    Some(())
}

target!(checks: [standard_headers, mirrored_arguments, pages, header_values]);
