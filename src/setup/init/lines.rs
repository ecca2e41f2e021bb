//! Rules and servers as a policy's text, one to a line, so that people can read and move them.

use serde_json::{Value, json};

use super::rules::Wanted;
use crate::model::EffectKind;

/// The keys of a rule that say who decides, and how, with their values.
pub type Terms = Vec<(&'static str, Value)>;

pub fn line_of(key: &str, rule: &Wanted, terms: &Terms) -> String {
    let mut fields =
        vec![("server", json!(key)), ("tool", json!(rule.tool)), ("effect", json!(rule.effect))];
    if rule.effect == EffectKind::Approve {
        // A permit would be for every tool that the wildcard matches.
        let is_one_tool = rule.is_one_tool();
        fields
            .extend(terms.iter().filter(|(term, _)| is_one_tool || *term != "permit_ms").cloned());
    }
    fields.push(("description", json!(rule.description)));
    one_line(&fields)
}

/// The rule `old`, for just this server, and for just the wanted tool if that is one.
pub fn repetition(key: &str, wanted: &Wanted, old: &Value) -> String {
    let tool = if wanted.is_one_tool() { json!(wanted.tool) } else { old["tool"].clone() };
    let rest = old.as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it.clone()));
    let rest = rest.filter(|(key, _)| !["server", "tool"].contains(key));
    one_line(&Vec::from_iter([("server", json!(key)), ("tool", tool)].into_iter().chain(rest)))
}

/// An object of the fields that have a value, in the order given.
pub fn one_line(fields: &[(&str, Value)]) -> String {
    let is_given = |value: &Value| !value.is_null() && *value != json!([]) && *value != json!({});
    let given = fields.iter().filter(|(_, value)| is_given(value));
    let members: Vec<_> = given.map(|(key, value)| format!("\"{key}\": {value}")).collect();
    if members.is_empty() { "{}".to_owned() } else { format!("{{ {} }}", members.join(", ")) }
}
