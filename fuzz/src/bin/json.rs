//! `wire/json` and `wire/jsonrpc` agree with serde_json and serde_jcs.
#![no_main]

use macp_mcp::Call;
use macp_mcp::fuzzing::json::{self, Canonical, Object};
use macp_mcp::fuzzing::jsonrpc::{Id, Outline, Waiter};
use macp_mcp_fuzz::{target, tree, utf8};
use serde_json::{Value, json};

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

fn jcs(value: &Value) -> String {
    serde_jcs::to_string(value).unwrap()
}

fn children(value: &Value) -> Vec<&Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    members.chain(value.as_array().into_iter().flatten()).collect()
}

fn depth(value: &Value) -> usize {
    let inner = children(value).into_iter().map(depth).max().unwrap_or(0);
    inner + usize::from(value.is_object() || value.is_array())
}

fn members(value: &Value) -> usize {
    let own = value.as_object().map_or(0, |members| members.len());
    own + children(value).into_iter().map(members).sum::<usize>()
}

fn has_unsafe_integer(value: &Value) -> bool {
    value.as_f64().is_some_and(|number| number.abs() > MAX_SAFE_INTEGER)
        || children(value).into_iter().any(has_unsafe_integer)
}

/// Each member has one colon outside of strings, and the tree keeps one member for each key.
fn repeats_a_key(text: &str, value: &Value) -> bool {
    let plain = text.replace(r"\\", "").replace(r#"\""#, "");
    plain.split('"').step_by(2).map(|part| part.matches(':').count()).sum::<usize>()
        > members(value)
}

fn strict_and_canonical(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    let (parsed, form) = (json::parse_file(text), Canonical::of(text));
    assert_eq!(parsed.is_ok(), form.is_ok());
    let Some(value) = tree(text) else {
        // serde_json stops at 128 levels.
        let is_deep = || parsed.as_ref().is_ok_and(|value| depth(value) >= 128);
        assert!(parsed.is_err() || is_deep() || text.contains("serde_json"));
        return None;
    };
    assert_eq!(parsed.is_err(), repeats_a_key(text, &value));
    let (parsed, form) = (parsed.ok()?, form.ok()?);
    assert_eq!(jcs(&parsed), jcs(&value));
    assert_eq!(form.has_unsafe_integer(), has_unsafe_integer(&value));
    if !form.has_unsafe_integer() {
        assert_eq!(form.as_str(), jcs(&value));
    }
    if let (Ok(call), true) = (Call::new("s", "t", text), value.is_object()) {
        assert_eq!(call.preimage(), jcs(&json!({"server": "s", "tool": "t", "arguments": value})));
    }
    assert!(json::check_text(text, depth(&value)).is_ok());
    assert!(depth(&value).checked_sub(1).is_none_or(|less| json::check_text(text, less).is_err()));
    Some(())
}

fn splitting(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    // It checks only the grammar, so a lone surrogate and `1e999` pass.
    let is_json = serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let (object, items) = (Object::parse(text), json::items(text));
    assert_eq!(object.is_ok(), is_json && text.trim_start().starts_with('{'));
    assert_eq!(items.is_some(), is_json && text.trim_start().starts_with('['));
    if is_json && json::check_text(text, usize::MAX).is_ok() {
        let fault = serde_json::from_str::<Value>(text).err().map(|fault| fault.to_string());
        assert!(!fault.is_some_and(|fault| fault.contains("escape")), "a lone surrogate passed");
    }
    let value = tree(text)?;
    let read = |part| serde_json::from_str::<Value>(part).unwrap();
    let rebuilt: Value = match object {
        Ok(object) => {
            object.keys().map(|key| (key.clone(), read(object.get(&key).unwrap()))).collect()
        }
        Err(_) => items?.map(read).collect(),
    };
    assert_eq!(rebuilt, value);
    Some(())
}

fn editing(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    let value = tree(text)?;
    let outer = value.as_object()?.keys().next()?;
    let inner = value[outer].as_object().and_then(|it| it.keys().next_back()).unwrap_or(outer);

    let mut expected = value.clone();
    let had_it = expected[outer].as_object_mut().and_then(|it| it.remove(inner)).is_some();
    let removed = json::remove_in(text, &[outer, inner]);
    assert!(removed.is_some() || !had_it);
    assert_eq!(tree(removed.as_deref().unwrap_or(text)).unwrap(), expected);

    if !expected[outer].is_object() {
        expected[outer] = json!({});
    }
    expected[outer][inner] = json!([1]);
    assert_eq!(tree(&json::set_in(text, &[outer, inner], "[1]")).unwrap(), expected);
    Some(())
}

fn ids(input: &[u8]) -> Option<()> {
    let mut items = json::items(utf8(input)?)?;
    let read = |text| {
        let (id, value) = (Id::parse(text), tree(text)?);
        assert_eq!(id.is_some(), value.is_string() || value.is_number());
        id.inspect(|id| assert_eq!(id.as_json(), text)).zip(Some(value))
    };
    let ((one, one_value), (other, other_value)) = (read(items.next()?)?, read(items.next()?)?);
    let is_same = jcs(&one_value) == jcs(&other_value);
    // Larger ones differ in digits that a double lacks.
    assert!((one == other) == is_same || is_same && has_unsafe_integer(&one_value));
    Some(())
}

/// However a message is cut off, its outline names no other request than its own.
fn outlines(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    let value = json::parse(text).ok().filter(|it| it["jsonrpc"] == "2.0")?;
    let id = json::get_in(text, &["id"]).and_then(Id::parse);
    let mut outline = Outline::default();
    for byte in input {
        outline.feed(&[*byte]);
        if let Waiter::Sender(named) | Waiter::Receiver(named) = outline.waiter() {
            assert_eq!(Some(named), id);
        }
        assert!(outline.id_before_cut().is_none_or(|named| Some(named) == id));
    }
    let is_reply =
        value["method"].is_null() && !(value["result"].is_null() && value["error"].is_null());
    let expected = if is_reply { Waiter::Receiver(id?) } else { Waiter::Sender(id?) };
    assert!(outline.waiter() == expected || input.len() > 4000);
    Some(())
}

target!(checks: [strict_and_canonical, splitting, editing, ids, outlines]);
