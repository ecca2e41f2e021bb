//! Arguments as the log keeps them: secrets masked, long values cut.

use serde_json::{Value, json};

use crate::{json, text};

const MASKED: &str = "[masked]";
const MAX_STRING_BYTES: usize = 2048;
const MAX_TOTAL_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
const KEPT_CHARS: usize = 256;

/// `paths` are masked besides secret-like keys. A `*` in one stands for any key or index.
pub fn mask(mut arguments: Value, paths: &[Vec<String>]) -> Value {
    for path in paths {
        mask_path(&mut arguments, path);
    }
    mask_and_cut(&mut arguments, 0);
    match arguments.to_string() {
        text if text.len() > MAX_TOTAL_BYTES => cut(&text),
        _ => arguments,
    }
}

fn mask_path(value: &mut Value, path: &[String]) {
    let Some((step, rest)) = path.split_first() else { return *value = MASKED.into() };
    let visit = |(key, child): (&str, &mut Value)| {
        if step == "*" || step.eq_ignore_ascii_case(key) {
            mask_path(child, rest);
        }
    };
    match value {
        Value::Object(members) => members.iter_mut().for_each(|(key, child)| visit((key, child))),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(i, child)| visit((&i.to_string(), child)))
        }
        _ => {}
    }
}

fn mask_and_cut(value: &mut Value, depth: usize) {
    match value {
        Value::String(string) if text::has_login(string) => return *value = MASKED.into(),
        Value::String(text) if text.len() > MAX_STRING_BYTES => return *value = cut(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_and_cut(item, depth + 1)),
        Value::Object(members) => {
            // As in a list of headers: `{"name": "Authorization", "value": …}`.
            let names_secret = ["name", "key"]
                .iter()
                .filter_map(|key| members.get(*key)?.as_str())
                .any(text::is_secret_name);
            for (key, member) in members {
                // A count such as `max_tokens` is no secret.
                let is_count = member.is_number() && key.to_lowercase().ends_with("tokens");
                match (text::is_secret_name(key) && !is_count) || (names_secret && key == "value") {
                    true => *member = MASKED.into(),
                    false => mask_and_cut(member, depth + 1),
                }
            }
        }
        _ => return,
    }
    if depth == MAX_DEPTH {
        *value = cut(&value.to_string());
    }
}

fn cut(text: &str) -> Value {
    let start: String = text.chars().take(KEPT_CHARS).collect();
    json!({"$cut": start, "bytes": text.len(), "sha256": json::sha256(text)})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_at_any_depth() {
        let arguments = json!({
            "rows": [{"X-Api-Key": "a", "card": "b", "name": "kept"}],
            "dbPassword": {"x": 1},
            "max_tokens": 5, "url": "postgres://me:x@db", "header": {"name": "Cookie", "value": "x"},
        });
        let paths = [vec!["rows".into(), "*".into(), "card".into()]];
        let expected = json!({
            "rows": [{"X-Api-Key": MASKED, "card": MASKED, "name": "kept"}],
            "dbPassword": MASKED, "url": MASKED, "header": {"name": "Cookie", "value": MASKED},
            "max_tokens": 5,
        });
        assert_eq!(mask(arguments, &paths), expected);
    }

    #[test]
    fn what_is_cut_keeps_its_digest_and_no_secret() {
        let long = "é".repeat(3000);
        let logged = mask(json!({"text": long}), &[]);
        assert_eq!(logged["text"]["sha256"], json::sha256(&long));
        assert_eq!(logged["text"]["bytes"], 6000);

        let wide = mask(json!({"a_token": "hunter2", "rows": vec![1; 50_000]}), &[]).to_string();
        assert!(wide.len() < 1000 && !wide.contains("hunter2"), "{wide}");
    }
}
