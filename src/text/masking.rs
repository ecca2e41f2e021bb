//! Masking the secrets that stand inside a text.

use std::borrow::Cow;
use std::ops::Range;

use super::secrets::{PREFIXES, is_secret_name};

pub const MASKED: &str = "[masked]";
/// A shorter word with a key's prefix is more likely a name.
const MIN_KEY_LENGTH: usize = 16;
/// With the backslashes that they get as JSON inside JSON.
const QUOTES: [char; 3] = ['"', '\'', '\\'];

/// `text` with each value masked that is named as a secret, or is shaped like a well-known key.
pub fn mask_secrets(text: &str) -> Cow<'_, str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    let (mut masked, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(start) = text[at..].find(is_word).map(|gap| at + gap) {
        at = text[start..].find(|c| !is_word(c)).map_or(text.len(), |length| start + length);
        // The letter of an escaped line break is no part of the word.
        let is_escape = text[..start].ends_with('\\')
            && text[start..].starts_with(['n', 'r', 't'])
            && !is_secret_name(&text[start..at.min(start + 5)]);
        let start = start + usize::from(is_escape);
        let word = &text[start..at];
        let secret = match is_key(word) {
            true => Some(start..at),
            false => secret_after(word, text[..start].chars().next_back(), &text[at..])
                .map(|found| at + found.start..at + found.end),
        };
        if let Some(secret) = secret.filter(|secret| !secret.is_empty()) {
            masked.extend([&text[copied..secret.start], MASKED]);
            (copied, at) = (secret.end, secret.end);
        }
    }
    if masked.is_empty() { text.into() } else { (masked + &text[copied..]).into() }
}

/// Whether the item after this one in a list is a secret: it is a flag, or a header's name.
pub fn is_secret_flag(word: &str) -> bool {
    let is_header =
        ["authorization", "cookie", "x-api-key"].iter().any(|name| word.eq_ignore_ascii_case(name));
    is_header || (word.starts_with('-') && !word.contains(['=', ' ']) && names_secret(word))
}

fn is_key(word: &str) -> bool {
    word.len() >= MIN_KEY_LENGTH
        && PREFIXES.iter().any(|prefix| word.starts_with(prefix))
        && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

/// Also such as `OPENAI_KEY` and `db-pass`.
pub fn names_secret(word: &str) -> bool {
    let ending =
        word.rsplit_once(['_', '-']).filter(|(start, _)| !start.trim_matches('-').is_empty());
    let is_ending = |last: &str| {
        ["key", "pass", "pwd", "auth", "pat"].iter().any(|end| last.eq_ignore_ascii_case(end))
    };
    is_secret_name(word) || ending.is_some_and(|(_, last)| is_ending(last))
}

/// Where in `rest` the secret stands that `word` announces.
fn secret_after(word: &str, before: Option<char>, rest: &str) -> Option<Range<usize>> {
    let is = |name: &str| word.eq_ignore_ascii_case(name);
    let within = |part: &str, found: Range<usize>| {
        let start = rest.len() - part.len();
        start + found.start..start + found.end
    };
    if let Some(url) = rest.strip_prefix("://") {
        return password(url.split(['/', ' ', '"', '\n']).next()?.rsplit_once('@')?.0)
            .map(|found| within(url, found));
    }
    if let Some(pem) = rest.strip_prefix(" KEY").filter(|_| word == "PRIVATE") {
        let body = pem.strip_prefix(" BLOCK").unwrap_or(pem).strip_prefix("-----")?;
        let end = body.find(" KEY-----").map_or(body.len(), |end| end + " KEY".len());
        return Some(within(body, 0..end));
    }
    if before == Some('<')
        && let Some(element) = rest.strip_prefix('>')
    {
        return names_secret(word)
            .then(|| within(element, 0..element.find('<').unwrap_or(element.len())));
    }
    let spaced = rest.strip_prefix([' ', '\t']).map(str::trim_start);
    if word == "-u" || word == "--user" {
        let login = spaced.or(rest.strip_prefix('='))?.trim_start_matches(QUOTES);
        let end = login.find(|c: char| c.is_whitespace() || QUOTES.contains(&c) || c == '=');
        return password(&login[..end.unwrap_or(login.len())]).map(|found| within(login, found));
    }
    let closed = rest.trim_start_matches(QUOTES);
    let listed =
        closed.strip_prefix(',').filter(|_| closed.len() < rest.len()).map(str::trim_start);
    // As in `{"name": "Authorization", "value": …}`.
    let paired = listed.and_then(|next| next.trim_start_matches(QUOTES).strip_prefix("value"));
    let sign = paired.unwrap_or(rest).trim_start_matches(QUOTES).trim_start_matches([' ', '\t']);
    let (text, is_phrase) =
        match ["=>", ":=", "=", ":"].iter().find_map(|mark| sign.strip_prefix(mark)) {
            // JSON and a YAML block may put the value on the next line.
            Some(text) if sign.starts_with(':') => {
                (text.trim_start().trim_start_matches(['|', '>']).trim_start(), true)
            }
            Some(text) => (text.trim_start_matches([' ', '\t']), false),
            None if word.starts_with('-') => {
                (spaced.or(listed).filter(|next| !next.starts_with('-'))?, false)
            }
            None if word == "Bearer" => (spaced?, false),
            None if is("password") => (spaced.filter(|next| next.starts_with(QUOTES))?, false),
            None if is("identified") => {
                let quoted = spaced?.get(3..).filter(|next| next.starts_with(QUOTES))?;
                return Some(within(quoted, value(quoted, false)));
            }
            None => return None,
        };
    let is_count = || {
        word.to_lowercase().ends_with("tokens") && text.starts_with(|c: char| c.is_ascii_digit())
    };
    let is_in_query =
        matches!(before, Some('?' | '&')) && ["key", "sig", "signature"].into_iter().any(is);
    if !(names_secret(word) || is_in_query) || is_count() {
        return None;
    }
    // Cookies are joined by `;`, which otherwise starts the next command.
    if word.to_lowercase().ends_with("cookie") && is_phrase && !text.starts_with(QUOTES) {
        return Some(within(text, 0..text.find(['\n', '"', '\'', '\\']).unwrap_or(text.len())));
    }
    Some(within(text, value(text, is_phrase)))
}

/// Where the password stands in `user:password`.
fn password(login: &str) -> Option<Range<usize>> {
    Some(login.find(':')? + 1..login.len())
}

/// The value at the start of `text`, without its quotes. A phrase may have spaces.
fn value(text: &str, is_phrase: bool) -> Range<usize> {
    let escapes = text.len() - text.trim_start_matches('\\').len();
    match text[escapes..].chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let inside = &text[escapes + 1..];
            let slashes = |end: usize| end - inside[..end].trim_end_matches('\\').len();
            // SQL doubles a quote.
            let is_single = |end: &usize| {
                quote == '"'
                    || !(inside[..*end].ends_with(quote) || inside[end + 1..].starts_with(quote))
            };
            let mut ends = inside.match_indices(quote).map(|(end, _)| end).filter(is_single);
            let end = ends.find(|end| slashes(*end) % (2 * escapes + 2) == escapes);
            escapes + 1..end.map_or(text.len(), |end| end + 1)
        }
        Some('{' | '[') => {
            let mut depth = 0;
            let end = text.find(|c| {
                depth += i32::from(matches!(c, '{' | '[')) - i32::from(matches!(c, '}' | ']'));
                depth == 0
            });
            0..end.map_or(text.len(), |end| end + 1)
        }
        _ => {
            let ends = |c: char| "\n\r\"'\\;&|".contains(c) || (c.is_whitespace() && !is_phrase);
            0..text.find(ends).unwrap_or(text.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_secrets_are_masked_and_the_rest_is_kept() {
        for text in [
            r#"{"user":"me","password":"§","n":1}"#,
            r#"{\"api_key\": \"§\", \"n\": 1}"#,
            r#"[{"name": "X-Api-Key", "value": "§"}]"#,
            r#"["--token", "§", "x"]"#,
            "API_TOKEN=§ run",
            "{\"password\":\n\t\"§\"}",
            "--token\t§",
            "<password>§</password>",
            "--user=me:§",
            "https://h/x?key=§&sig=§",
            r"C:\token=§",
            r"D\password=§",
            "password: |\n  §",
            "export DB_PASS='§'; rm x",
            r"a=1\nOPENAI_KEY=§\nb=2",
            "Authorization: §",
            "curl -H 'Authorization: §' https://h/x",
            "curl -u me:§ https://h/x",
            "use Bearer § here",
            "Cookie: §\nHost: h",
            "srv --api-key § --port 1",
            "https://h/x?a=1&access_token=§&b=2",
            "see https://h/x and postgres://me:§@db/x",
            "db:\n  password: §\n  host: h",
            "ALTER USER me PASSWORD '§'",
            "CREATE USER me IDENTIFIED BY '§'",
        ] {
            assert_eq!(mask_secrets(&text.replace('§', "hunter2é")), text.replace('§', MASKED));
        }
        for (text, masked) in [
            ("Authorization: Basic aGk= ; ls", "Authorization: §; ls"),
            (r#"{"secret":"a\"b\\","n":1}"#, r#"{"secret":"§","n":1}"#),
            (r#"{"credentials":{"a":["b"]},"n":1}"#, r#"{"credentials":§,"n":1}"#),
            ("password = 'it''s', n = 1", "password = '§', n = 1"),
            (r#"token="never closed"#, r#"token="§"#),
            ("push ghp_0123456789abcdefghij now", "push § now"),
            (
                "-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\nx",
                "-----BEGIN RSA PRIVATE KEY-----§-----\nx",
            ),
        ] {
            assert_eq!(mask_secrets(text), masked.replace('§', MASKED));
        }
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        for text in [
            "reset the password for me",
            "max_tokens=500",
            "sort --key 2",
            "sk-learn",
            "the bearer of news",
            "https://h:80/a@b",
            "--token --verbose",
            "é\\",
        ] {
            assert_eq!(mask_secrets(text), text);
        }
    }
}
