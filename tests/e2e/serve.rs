//! The team gateway, with raw HTTP clients. `tests/gateway` has the official ones.

mod callers;
mod limits;
mod people;
mod protocol;
mod records;
mod running;
mod shared;

use serde_json::{Value, json};

/// Arguments on which the built-in upstream first writes these messages. `"$ID"` is the request's id.
fn emitting(messages: &[Value], is_silent: bool) -> Value {
    let lines = messages.iter().map(|it| it.to_string().replace(r#""$ID""#, "$ID"));
    json!({"script": {"emit": lines.collect::<Vec<_>>(), "silent": is_silent}})
}

fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// Every request of these tests has its id as its progress token, and so has each that the gateway renumbers.
fn progress(message: &str) -> Value {
    notification(
        "notifications/progress",
        json!({"progressToken": "$ID", "progress": 1, "message": message}),
    )
}
