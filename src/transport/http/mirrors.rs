//! The headers of revision 2026-07-28, which repeat parts of a message for whatever routes it.

use std::collections::HashMap;

use base64::prelude::*;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::wire::json::{self, Object};

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
const ANNOTATION: &str = "x-mcp-header";
const MAX_ANNOTATED_BYTES: usize = 1 << 20;
const MAX_PARAMETERS: usize = 100;
const MAX_TOOLS: usize = 10_000;

/// An argument's path, and the header that repeats it.
type Parameter = (Vec<String>, HeaderName);

/// What a server's tools want repeated.
#[derive(Default)]
pub struct Mirrors {
    tools: HashMap<String, Vec<Parameter>>,
    /// A tool that is not known now is not on the server's list.
    pub is_whole: bool,
}

/// Why a client must leave a tool out.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("is not on a property that `properties` alone lead to")]
    Unreachable,
    #[error("is not a header's name")]
    Name,
    #[error("is given twice")]
    Repeated,
    #[error("is not on a string, an integer or a boolean")]
    Type,
    #[error("is in a schema that is too large, or is given too often")]
    Size,
}

/// Any text, as a header can carry it.
pub fn encoded(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value = match is_plain {
        true => text.to_owned(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    value.try_into().expect("it is printable ASCII")
}

/// `None` if it is not as [`encoded`] could have made it.
pub fn decoded(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?;
    match text.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(payload) => String::from_utf8(BASE64_STANDARD.decode(payload).ok()?).ok(),
        None => Some(text.to_owned()),
    }
}

/// The header for an argument, which is JSON text.
pub fn mirrored(argument: &str) -> Option<HeaderValue> {
    match json::string(argument) {
        Some(text) => Some(encoded(&text)),
        None if argument == "null" || argument.starts_with(['"', '[', '{']) => None,
        None => Some(encoded(argument)),
    }
}

/// Those that every request has.
pub fn standard(version: &str, method: &str, params: &Object) -> HeaderMap {
    let key = match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    };
    let name = key.and_then(|key| params.string(key)).map(|name| (NAME, encoded(&name)));
    [(VERSION, encoded(version)), (METHOD, encoded(method))].into_iter().chain(name).collect()
}

impl Mirrors {
    pub fn knows(&self, tool: &str) -> bool {
        self.is_whole || self.tools.contains_key(tool)
    }

    pub fn headers(&self, tool: &str, request: &str) -> HeaderMap {
        let header = |(name, value): (&HeaderName, _)| Some((name.clone(), mirrored(value)?));
        self.arguments(tool, request).filter_map(header).collect()
    }

    /// Each header that a call of `tool` may have, and the JSON text that it repeats.
    pub fn arguments<'a>(
        &'a self,
        tool: &str,
        request: &'a str,
    ) -> impl Iterator<Item = (&'a HeaderName, &'a str)> {
        let argument = |path: &[String]| {
            let arguments = json::get_in(request, &["params", "arguments"])?;
            path.iter().try_fold(arguments, |text, key| json::get_in(text, &[key]))
        };
        let parameters = self.tools.get(tool).into_iter().flatten();
        parameters.map(move |(path, name)| (name, argument(path).unwrap_or("null")))
    }

    /// Learns from a reply to `tools/list`. If that has invalid tools, it gives the reply without them.
    pub fn note_page(&mut self, reply: &str, complain: impl Fn(&str, Invalid)) -> Option<String> {
        let (mut valid, mut is_edited) = (Vec::new(), false);
        for tool in json::items(json::get_in(reply, &["result", "tools"])?)? {
            let fields = Object::parse(tool).unwrap_or_default();
            let name = fields.string("name").unwrap_or_default();
            match parameters(fields.get("inputSchema").unwrap_or_default()) {
                Ok(parameters) => {
                    if self.tools.len() < MAX_TOOLS || self.tools.contains_key(&*name) {
                        self.tools.insert(name.into_owned(), parameters);
                    }
                    valid.push(tool);
                }
                Err(why) => {
                    self.tools.remove(&*name);
                    complain(&name, why);
                    is_edited = true;
                }
            }
        }
        is_edited
            .then(|| json::set_in(reply, &["result", "tools"], &format!("[{}]", valid.join(","))))
    }
}

fn parameters(schema: &str) -> Result<Vec<Parameter>, Invalid> {
    let mut found = Vec::new();
    if schema.contains(ANNOTATION) {
        let tree = (schema.len() <= MAX_ANNOTATED_BYTES).then(|| json::parse(schema).ok());
        collect(&tree.flatten().ok_or(Invalid::Size)?, Some(&mut Vec::new()), &mut found)?;
    }
    Ok(found)
}

/// `path` is `None` once anything but `properties` has been passed.
fn collect(
    schema: &Value,
    mut path: Option<&mut Vec<String>>,
    found: &mut Vec<Parameter>,
) -> Result<(), Invalid> {
    for item in schema.as_array().into_iter().flatten() {
        collect(item, None, found)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let mut named = value.as_object().into_iter().flatten();
        match (keyword.as_str(), &mut path) {
            (ANNOTATION, Some(path)) if !path.is_empty() => {
                let name = value.as_str().filter(|name| !name.is_empty()).ok_or(Invalid::Name)?;
                let name =
                    HeaderName::try_from(format!("mcp-param-{name}")).or(Err(Invalid::Name))?;
                match schema["type"].as_str() {
                    _ if found.len() == MAX_PARAMETERS => return Err(Invalid::Size),
                    _ if found.iter().any(|it| it.1 == name) => return Err(Invalid::Repeated),
                    Some("string" | "integer" | "boolean") => found.push((path.clone(), name)),
                    _ => return Err(Invalid::Type),
                }
            }
            (ANNOTATION, _) => return Err(Invalid::Unreachable),
            ("properties", Some(path)) => {
                for (name, property) in named {
                    path.push(name.clone());
                    collect(property, Some(path), found)?;
                    path.pop();
                }
            }
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                _,
            ) => named.try_for_each(|(_, schema)| collect(schema, None, found))?,
            // These hold values, and no schemas.
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_text_can_break_out_of_a_header() {
        for (text, value) in [
            ("eu west", "eu west"),
            ("", ""),
            ("a\r\nb: c", "=?base64?YQ0KYjogYw==?="),
            (" a", "=?base64?IGE=?="),
            ("é", "=?base64?w6k=?="),
            ("=?base64?YQ==?=", "=?base64?PT9iYXNlNjQ/WVE9PT89?="),
        ] {
            assert_eq!(encoded(text), value);
        }
    }

    #[test]
    fn an_annotation_counts_only_on_a_plain_property() {
        let marked = |name: &str| json!({"type": "string", ANNOTATION: name});
        let count = |schema: Value| parameters(&schema.to_string()).map(|found| found.len());
        let with = |properties: Value| count(json!({"properties": properties}));
        assert_eq!(with(json!({"a": marked("A"), "b": {"properties": {"c": marked("C")}}})), Ok(2));
        assert_eq!(with(json!({ANNOTATION: {"type": "string", "default": marked("A")}})), Ok(0));
        assert_eq!(with(json!({"a": marked("A"), "b": marked("a")})), Err(Invalid::Repeated));
        assert_eq!(with(json!({"a": marked("A B")})), Err(Invalid::Name));
        assert_eq!(with(json!({"a": {"type": "number", ANNOTATION: "A"}})), Err(Invalid::Type));
        assert_eq!(with(json!({"a": {"items": marked("A")}})), Err(Invalid::Unreachable));
        let in_choice = json!({"anyOf": [{"properties": {"a": marked("A")}}]});
        assert_eq!(count(in_choice), Err(Invalid::Unreachable));
        assert_eq!(count(marked("A")), Err(Invalid::Unreachable));
    }
}
