//! The policy of each setting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;

use super::accounts;
use super::steps::Setting;
use crate::policy::Policy;
use crate::testing::policy;

thread_local! {
    /// Parsing conditions would take most of a run's time.
    static PARSED: RefCell<HashMap<String, Arc<Policy>>> = RefCell::default();
}

pub fn of(setting: &Setting, rewordings: u32) -> Arc<Policy> {
    let server = |prefix: &str| json!({"command": "x", "prefix": prefix, "timeout_ms": 20_000});
    let servers = match setting.servers {
        1 => json!({"a": server("")}),
        _ => json!({"a": server("a_"), "b": server("b_")}),
    };
    let Setting { hold_ms, keep_on_cancel, offers_permits, .. } = *setting;
    let rules = accounts::rules(offers_permits, rewordings);
    let document = json!({"version": 2, "default": "allow", "hold_ms": hold_ms, "keep_on_cancel": keep_on_cancel, "servers": servers, "rules": rules});
    PARSED.with_borrow_mut(|parsed| {
        parsed.entry(document.to_string()).or_insert_with(|| policy(document).into()).clone()
    })
}
