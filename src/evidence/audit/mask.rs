//! Arguments as the log keeps them: secrets masked, long values cut.

use std::borrow::Cow;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::text::{self, MASKED};
use crate::wire::json::{self, Canonical, Cursor};

const MAX_STRING_BYTES: usize = 2048;
const MAX_TOTAL_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
const KEPT_CHARS: usize = 256;

/// `paths` are masked besides secret-like keys. A `*` in one stands for any key or index.
pub fn mask(arguments: &Canonical, paths: &[Vec<String>]) -> Value {
    let mut masked = Clip::default();
    let paths: Vec<_> = paths.iter().map(Vec::as_slice).collect();
    masked.copy(&mut Cursor::new(arguments.as_str()), &paths, 0);
    match masked.bytes > MAX_TOTAL_BYTES {
        true => masked.cut(),
        false => json::parse(&masked.start).expect("masking leaves it JSON"),
    }
}

/// A text of any length, of which only the start and the digest are kept.
#[derive(Default)]
struct Clip {
    start: String,
    bytes: usize,
    /// Of all the text, once that is more than its start.
    digest: Option<Sha256>,
}

impl Clip {
    fn push(&mut self, text: &str) {
        self.bytes += text.len();
        match &mut self.digest {
            Some(digest) => digest.update(text),
            None => self.start.push_str(text),
        }
        if self.bytes > MAX_TOTAL_BYTES {
            self.digest.get_or_insert_with(|| Sha256::new_with_prefix(&self.start));
        }
    }

    fn cut(self) -> Value {
        let digest = self.digest.unwrap_or_else(|| Sha256::new_with_prefix(&self.start));
        let scanned: String = self.start.chars().take(MAX_STRING_BYTES).collect();
        let start: String = text::mask_secrets(&scanned).chars().take(KEPT_CHARS).collect();
        json!({"$cut": start, "bytes": self.bytes, "sha256": json::spell_hash(digest)})
    }

    fn push_cut(&mut self, write: impl FnOnce(&mut Self)) {
        let mut whole = Self::default();
        write(&mut whole);
        self.push(&whole.cut().to_string());
    }

    fn push_mask(&mut self) {
        ["\"", MASKED, "\""].into_iter().for_each(|part| self.push(part));
    }

    /// Copies the next value. `paths` start at it.
    fn copy(&mut self, cursor: &mut Cursor, paths: &[&[String]], depth: usize) {
        let is_named = paths.iter().any(|path| path.is_empty());
        match cursor.peek() {
            Some(b'[' | b'{') if !is_named && depth == MAX_DEPTH => {
                self.push_cut(|deep| deep.copy(cursor, paths, depth + 1))
            }
            Some(b'[') if !is_named => self.copy_items(cursor, paths, depth + 1),
            Some(b'{') if !is_named => self.copy_members(cursor, paths, depth + 1),
            _ => {
                let value = cursor.value().unwrap_or("null");
                match json::string(value) {
                    _ if is_named => self.push_mask(),
                    Some(string) if text::has_login(&string) => self.push_mask(),
                    Some(long) if long.len() > MAX_STRING_BYTES => {
                        self.push_cut(|all| all.push(&long))
                    }
                    Some(string) => match text::mask_secrets(&string) {
                        Cow::Owned(masked) => self.push(&json::quote(&masked)),
                        Cow::Borrowed(_) => self.push(value),
                    },
                    None => self.push(value),
                }
            }
        }
    }

    fn copy_items(&mut self, cursor: &mut Cursor, paths: &[&[String]], depth: usize) {
        cursor.take(b'[');
        self.push("[");
        let mut follows_flag = false;
        for index in 0_usize.. {
            if !cursor.has_next() {
                break;
            }
            self.push(if index == 0 { "" } else { "," });
            let paths =
                if paths.is_empty() { Vec::new() } else { inside(paths, &index.to_string()) };
            let string = (cursor.peek() == Some(b'"'))
                .then(|| cursor.clone().value().and_then(json::string))
                .flatten();
            let is_flag = string.as_ref().is_some_and(|string| string.starts_with("--"));
            match follows_flag && !is_flag {
                true => self.copy(cursor, &[&[]], depth),
                false => self.copy(cursor, &paths, depth),
            }
            follows_flag = string.is_some_and(|string| text::is_secret_flag(&string));
        }
        self.push("]");
    }

    fn copy_members(&mut self, cursor: &mut Cursor, paths: &[&[String]], depth: usize) {
        cursor.take(b'{');
        self.push("{");
        let (mut comma, mut names_secret) = ("", false);
        while let Some(written) = cursor.has_next().then(|| cursor.key()).flatten() {
            [std::mem::replace(&mut comma, ","), written, ":"]
                .into_iter()
                .for_each(|part| self.push(part));
            let key = json::string(written).unwrap_or_default();
            let is = |name| key.eq_ignore_ascii_case(name);
            // As in a list of headers: `{"name": "Authorization", "value": …}`. `value` sorts last.
            if (is("name") || is("key")) && cursor.peek() == Some(b'"') {
                let name = cursor.clone().value().and_then(json::string);
                names_secret |= name.is_some_and(|name| text::names_secret(&name));
            }
            // A count such as `max_tokens` is no secret.
            let is_number = matches!(cursor.peek(), Some(b'-' | b'0'..=b'9'));
            let is_count = || is_number && key.to_lowercase().ends_with("tokens");
            match (text::names_secret(&key) && !is_count()) || (names_secret && is("value")) {
                true => self.copy(cursor, &[&[]], depth),
                false => self.copy(cursor, &inside(paths, &key), depth),
            }
        }
        self.push("}");
    }
}

/// What is left of `paths` inside the member or item `key`.
fn inside<'a>(paths: &[&'a [String]], key: &str) -> Vec<&'a [String]> {
    let steps = paths.iter().filter_map(|path| path.split_first());
    steps
        .filter(|(step, _)| *step == "*" || step.eq_ignore_ascii_case(key))
        .map(|(_, rest)| rest)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(arguments: Value, paths: &[Vec<String>]) -> Value {
        super::mask(&Canonical::of(&arguments.to_string()).unwrap(), paths)
    }

    #[test]
    fn the_digest_of_what_is_too_wide_or_too_deep_is_of_its_masked_text() {
        let wide = |pin| json!({"rows": vec![json!({"n": 1, "pin": pin}); 20_000]});
        let text = wide(MASKED).to_string();
        let expected =
            json!({"$cut": text[..KEPT_CHARS], "bytes": text.len(), "sha256": json::sha256(&text)});
        assert_eq!(mask(wide("1234"), &[]), expected);

        let deep = (0..MAX_DEPTH).fold(json!({"pin": 1}), |inner, _| json!([inner]));
        let logged = mask(deep, &[]);
        let cut = logged.pointer(&"/0".repeat(MAX_DEPTH)).unwrap();
        assert_eq!(cut["sha256"], json::sha256(r#"{"pin":"[masked]"}"#));
    }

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
    fn secrets_are_masked_inside_text() {
        let call = |secret: &str| {
            json!({
                "argv": ["-e", format!("API_TOKEN={secret}"), "--password", secret, "run"],
                "body": json!({"apiKey": secret}).to_string(),
                "OPENAI_KEY": secret, "pairs": [["Authorization", secret]], "header": format!("Authorization: {secret}"),
            })
        };
        assert_eq!(mask(call("hunter2"), &[]), call(MASKED));
        let long = mask(json!({"file": format!("TOKEN=hunter2\n{}", "x".repeat(3000))}), &[]);
        assert!(long["file"]["$cut"].as_str().unwrap().starts_with("TOKEN=[masked]\nx"), "{long}");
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
