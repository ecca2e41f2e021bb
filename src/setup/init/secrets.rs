//! Guessing which parts of an entry are secrets, so that none is shown or copied.

use crate::os::env::PLACEHOLDER;
use crate::policy::Server;
use crate::setup::hosts::{Host, has_reference, without_references};
use crate::text;

/// Letters and digits in a row, as in a key that is given with no flag before it.
const BARE_KEY_LENGTH: usize = 16;
/// A shorter value turns up in ordinary text.
const SHORTEST_SECRET: usize = 6;

fn is_bare_key(word: &str) -> bool {
    let is_random =
        |run: &str| run.len() >= BARE_KEY_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    !word.contains(['/', '\\'])
        && (word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
            || uuid::Uuid::try_parse(word).is_ok())
}

fn is_secret(word: &str, before: &str) -> bool {
    let is_flag = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
    text::has_secret(word)
        || is_bare_key(word)
        || (is_flag && !word.is_empty() && text::has_secret(&format!("{before} value")))
}

/// The command line, with `stand_in` for each word that looks like a secret. A reference is none.
pub fn replaced(host: Host, words: &[String], stand_in: &str) -> Vec<String> {
    let befores = [""].into_iter().chain(words.iter().map(String::as_str));
    let keep = |(word, before): (&String, &str)| {
        let is_secret = is_secret(&without_references(host, word), before);
        if is_secret { stand_in.to_owned() } else { word.clone() }
    };
    words.iter().zip(befores).map(keep).collect()
}

/// A variable's value in an entry that is printed.
pub fn printable(host: Host, value: &str) -> String {
    let own_words = without_references(host, value);
    let is_safe = has_reference(host, value) && !is_secret(&own_words, "") && !value.contains(":-");
    let has_empty_default = own_words.is_empty() && has_reference(host, value);
    if is_safe || has_empty_default { value.to_owned() } else { PLACEHOLDER.to_owned() }
}

/// The values that a server is started with, and that must go no further.
pub fn of(server: &Server) -> Vec<String> {
    let words: Vec<_> =
        server.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let shown = replaced(Host::Codex, &words, "");
    let in_words = words.iter().zip(shown).filter(|(word, shown)| *word != shown);
    let in_words =
        in_words.flat_map(|(word, _)| [word, word.rsplit(['=', ' ']).next().unwrap_or(word)]);
    let passed =
        server.env_passthrough.iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let variables = server.env.iter().map(|(name, value)| (name, value.clone())).chain(passed);
    let variables =
        variables.filter(|(name, value)| text::names_secret(name) || is_secret(value, ""));
    let all = in_words.map(str::to_owned).chain(variables.map(|(_, value)| value));
    // Such as `postgres` or `api_key`, which a description may well say, or the file that has a key.
    let is_plain = |value: &str| {
        (value.len() < 12 && value.bytes().all(|c| c.is_ascii_lowercase() || b"_-".contains(&c)))
            || (value.starts_with('/') && std::path::Path::new(value).exists())
    };
    all.filter(|value| value.len() >= SHORTEST_SECRET && !is_plain(value)).collect()
}

pub fn masked(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, text::MASKED))
}
