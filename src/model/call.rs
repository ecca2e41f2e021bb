//! A tool call in the one form that is hashed, shown to approvers and forwarded.

use serde_json::Value;

use crate::wire;
use crate::wire::json::{self, Canonical};

const ARGUMENTS_KEY: &str = r#"{"arguments":"#;

/// A tool call and its `context_id`.
#[derive(Debug, PartialEq, Eq)]
pub struct Call {
    server: String,
    tool: String,
    preimage: String,
    arguments_end: usize,
    context_id: String,
}

/// Why a call has no `context_id`. It displays as the refusal that the caller gets.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct CallError(String);

/// The `context_id` of a call whose arguments are the JSON text `arguments`.
///
/// ```
/// let id = macp_mcp::context_id("demo", "write_note", "{}").unwrap();
/// assert_eq!(id, "sha256:6b476c93e2d3013693430281d25d04623dc23729b80561b192d0065debc7276a");
/// ```
pub fn context_id(server: &str, tool: &str, arguments: &str) -> Result<String, CallError> {
    Call::new(server, tool, arguments).map(|call| call.context_id)
}

/// Whether a session with this intent holds a gate's call.
pub fn is_gate_intent(intent: &str) -> bool {
    intent.starts_with(wire::intent("", "").trim_end_matches('/'))
}

/// Reads arguments strictly. `null` stands for none.
pub fn parse_arguments(tool: &str, text: &str) -> Result<Canonical, CallError> {
    let refuse =
        |why: &str| CallError(format!("INVALID_ARGUMENT: tool call {tool} arguments {why}"));
    match Canonical::of(text) {
        Ok(none) if none.as_str() == "null" => parse_arguments(tool, "{}"),
        Ok(arguments) if arguments.as_str().starts_with('{') => Ok(arguments),
        Ok(_) => Err(refuse("must be an object")),
        Err(error) => Err(refuse(&format!("have no canonical JSON form: {error}"))),
    }
}

impl Call {
    /// `arguments` is JSON text: an object, or `null` for none.
    pub fn new(server: &str, tool: &str, arguments: &str) -> Result<Self, CallError> {
        Self::from_canonical(server, tool, &parse_arguments(tool, arguments)?)
    }

    pub(crate) fn from_value(
        server: &str,
        tool: &str,
        arguments: &Value,
    ) -> Result<Self, CallError> {
        Self::new(server, tool, &arguments.to_string())
    }

    /// `arguments` come from [`parse_arguments`].
    pub(crate) fn from_canonical(
        server: &str,
        tool: &str,
        arguments: &Canonical,
    ) -> Result<Self, CallError> {
        if arguments.has_unsafe_integer() {
            return Err(CallError(wire::unsafe_integer(tool)));
        }
        let arguments = arguments.as_str();
        // The keys are in canonical order, and serde_json escapes strings as RFC 8785 does.
        let (server_json, tool_json) = (json::quote(server), json::quote(tool));
        let preimage = [
            ARGUMENTS_KEY,
            arguments,
            r#","server":"#,
            &server_json,
            r#","tool":"#,
            &tool_json,
            "}",
        ]
        .concat();
        Ok(Self {
            server: server.to_owned(),
            tool: tool.to_owned(),
            context_id: json::sha256(&preimage),
            arguments_end: ARGUMENTS_KEY.len() + arguments.len(),
            preimage,
        })
    }

    /// From `{"arguments", "server", "tool"}`.
    pub(crate) fn from_parts(parts: &Value) -> Option<Self> {
        let arguments = parts.get("arguments").filter(|arguments| arguments.is_object())?;
        Self::from_value(parts["server"].as_str()?, parts["tool"].as_str()?, arguments).ok()
    }

    /// The call that `preimage` spells, if it is exactly the canonical form of one.
    pub(crate) fn from_preimage(preimage: &[u8]) -> Option<Self> {
        let parts = json::Object::parse(std::str::from_utf8(preimage).ok()?).ok()?;
        let call =
            Self::new(&parts.string("server")?, &parts.string("tool")?, parts.get("arguments")?);
        call.ok().filter(|call| call.preimage.as_bytes() == preimage)
    }

    /// `sha256:` and the hex SHA-256 of [`Call::preimage`].
    pub fn context_id(&self) -> &str {
        &self.context_id
    }

    /// The RFC 8785 form of `{"arguments", "server", "tool"}`.
    pub fn preimage(&self) -> &str {
        &self.preimage
    }

    pub(crate) fn server(&self) -> &str {
        &self.server
    }

    pub(crate) fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments, in canonical form.
    pub(crate) fn arguments(&self) -> &str {
        &self.preimage[ARGUMENTS_KEY.len()..self.arguments_end]
    }

    pub(crate) fn arguments_value(&self) -> Value {
        json::parse(self.arguments()).expect("canonical text parses")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::project_file;

    fn check(vector: &Value) {
        let text = |key: &str| vector[key].as_str();
        let tool = text("tool").unwrap();
        match Call::new(text("server").unwrap(), tool, text("arguments_json").unwrap_or("null")) {
            Ok(call) => {
                assert_eq!(Some(call.preimage()), text("preimage"));
                assert_eq!(Some(call.context_id()), text("context_id"));
                assert_eq!(Call::from_preimage(call.preimage().as_bytes()), Some(call));
            }
            Err(error) => {
                assert_eq!(text("refused"), Some("unsafe_integer"), "{vector}");
                assert_eq!(error.to_string(), wire::unsafe_integer(tool));
            }
        }
    }

    #[test]
    fn context_ids_equal_the_typescript_twins() {
        let file =
            std::fs::read_to_string(project_file("tests/fixtures/context-ids.jsonl")).unwrap();
        assert_eq!(file.lines().count(), 200);
        file.lines().for_each(|line| check(&serde_json::from_str(line).unwrap()));
    }

    #[test]
    fn the_contracts_vectors_hold() {
        let file = json::read_file(&project_file("contract/gate/vectors.json")).unwrap();
        file["vectors"].as_array().unwrap().iter().for_each(check);
    }

    #[test]
    fn only_the_canonical_spelling_is_a_preimage() {
        for text in [
            r#"{"arguments":{"a":1.0},"server":"s","tool":"t"}"#,
            r#"{"arguments":{},"extra":1,"server":"s","tool":"t"}"#,
            r#"{"arguments":[],"server":"s","tool":"t"}"#,
            r#"{"arguments":{"a":1,"a":2},"server":"s","tool":"t"}"#,
        ] {
            assert_eq!(Call::from_preimage(text.as_bytes()), None, "{text}");
        }
    }
}
