//! `${name.path}` in a case, and the contract files that it can name.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::wire::contract;

static CONTRACT: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    let files = [
        ("tools", contract::TOOLS),
        ("cli", include_str!("../../../contract/gate/cli.json")),
        ("refusals", include_str!("../../../contract/gate/refusals.json")),
        ("session", include_str!("../../../contract/gate/session.json")),
        ("vectors", include_str!("../../../contract/gate/vectors.json")),
    ];
    let parse = |text| serde_json::from_str(text).expect("the contract is JSON");
    files.into_iter().map(|(name, text)| (name.to_owned(), parse(text))).collect()
});

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([\w.]+)\}").expect("it is valid"));
/// How `refusals.json` and `session.json` mark what is filled in.
static BLANK: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{(\w+)\}").expect("it is valid"));

/// What is wrong with a case as it is written.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CaseError {
    #[error("${{{0}}} has no value")]
    NoValue(String),
    #[error("$filler takes a length")]
    Filler,
    #[error("its table has no rows")]
    NoRows,
    #[error("no process {0}")]
    NoProcess(String),
    #[error("{0}")]
    Shape(String),
    #[error("case {0}: {1}")]
    In(Value, Box<CaseError>),
}

impl From<serde_json::Error> for CaseError {
    fn from(error: serde_json::Error) -> Self {
        Self::Shape(error.to_string())
    }
}

#[derive(Clone, Default)]
pub struct Variables(Map<String, Value>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn extend(&mut self, values: Map<String, Value>) {
        self.0.extend(values);
    }

    pub fn get(&self, path: &str) -> Result<Value, CaseError> {
        let name = path.split('.').next().unwrap_or_default();
        let root = CONTRACT.get(name).or_else(|| self.0.get(name));
        let found = root.and_then(|root| root.pointer(&path[name.len()..].replace('.', "/")));
        match found.ok_or_else(|| CaseError::NoValue(path.to_owned()))? {
            Value::String(text) if matches!(name, "refusals" | "session") => {
                self.fill(text, &BLANK).map(Value::from)
            }
            value => Ok(value.clone()),
        }
    }

    pub fn text(&self, path: &str) -> Result<String, CaseError> {
        self.get(path).map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into))
    }

    /// A string that is one reference and nothing else takes the value's own type.
    pub fn expand(&self, template: &Value) -> Result<Value, CaseError> {
        match template {
            Value::String(text) => match REFERENCE.captures(text) {
                Some(whole) if whole[0] == *text => self.get(&whole[1]),
                _ => self.fill(text, &REFERENCE).map(Value::from),
            },
            Value::Array(items) => items.iter().map(|item| self.expand(item)).collect(),
            Value::Object(fields) if fields.contains_key("$stringify") => {
                Ok(self.expand(&fields["$stringify"])?.to_string().into())
            }
            Value::Object(fields) if fields.contains_key("$filler") => {
                let bytes = fields["$filler"].as_u64().ok_or(CaseError::Filler)?;
                Ok("x".repeat(bytes as usize).into())
            }
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| Ok((self.fill(key, &REFERENCE)?, self.expand(value)?)))
                .collect(),
            plain => Ok(plain.clone()),
        }
    }

    fn fill(&self, text: &str, marker: &Regex) -> Result<String, CaseError> {
        let (mut filled, mut from) = (String::new(), 0);
        for found in marker.captures_iter(text) {
            filled += &text[from..found.get_match().start()];
            filled += &self.text(&found[1])?;
            from = found.get_match().end();
        }
        Ok(filled + &text[from..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_keep_their_type_and_contract_texts_are_filled_in() {
        let mut variables = Variables::default();
        variables.set("tool", "pay");
        variables.set("row", json!({"n": [7]}));
        let template = json!({"${tool}": ["${row.n.0}", "n=${row.n}", "${session.action}"]});
        assert_eq!(variables.expand(&template), Ok(json!({"pay": [7, "n=[7]", "tools/call:pay"]})));
    }

    #[test]
    fn a_reference_to_nothing_is_an_error() {
        for template in ["${nothing}", "a ${session.nothing}", "${refusals.denied}"] {
            assert!(Variables::default().expand(&template.into()).is_err(), "{template}");
        }
    }
}
