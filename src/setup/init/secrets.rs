//! Guessing which parts of an entry are secrets, so that none is shown or copied.

use std::ffi::OsString;

use http::header::AUTHORIZATION;

use crate::policy::{Launch, Reach};
use crate::setup::hosts::{Host, has_reference, without_references};
use crate::text;
use crate::transport::oauth::Keeper;

/// A shorter value turns up in ordinary text.
const SHORTEST_SECRET: usize = 6;
/// Of a header or a part of a URL, which may as well be a region or a version.
const SHORTEST_TOKEN: usize = 12;

fn is_secret(word: &str, before: &str) -> bool {
    let is_flag = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
    text::has_secret(word)
        || text::is_bare_key(word)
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
pub fn printable(host: Host, value: &str, stand_in: &str) -> String {
    let own_words = without_references(host, value);
    let is_safe = has_reference(host, value) && !is_secret(&own_words, "") && !value.contains(":-");
    let has_empty_default = own_words.is_empty() && has_reference(host, value);
    if is_safe || has_empty_default { value } else { stand_in }.to_owned()
}

/// The values that a server is started with, and that must go no further.
pub fn of(reach: &Reach) -> Vec<String> {
    let wholes = match reach {
        Reach::Process(launch) => given_to(launch),
        Reach::Remote(address) => {
            let is_telling = |value: &String| {
                value.len() >= SHORTEST_TOKEN && value.contains(|c: char| c.is_ascii_digit())
            };
            let token = Keeper::of(address.clone().into()).and_then(|keeper| keeper.stored());
            let authorization = address.headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
            address
                .secrets()
                .filter(is_telling)
                .chain(token)
                .chain(authorization.map(str::to_owned))
                .collect()
        }
    };
    let all = wholes.iter().flat_map(|whole| with_parts(whole));
    // Such as `postgres` or `api_key`, which a description may well say, or the file that has a key.
    let is_word = |value: &str, is_letter: fn(&u8) -> bool| {
        value.bytes().all(|c| is_letter(&c) || b"_-".contains(&c))
    };
    let is_plain = |value: &str| {
        (value.len() < 12
            && (is_word(value, u8::is_ascii_lowercase) || is_word(value, u8::is_ascii_uppercase)))
            || (value.starts_with('/') && std::path::Path::new(value).exists())
    };
    all.filter(|value| value.len() >= SHORTEST_SECRET && !is_plain(value)).collect()
}

fn given_to(launch: &Launch) -> Vec<String> {
    let lossy = |text: &OsString| text.to_string_lossy().into_owned();
    let words: Vec<_> = launch.args.iter().map(lossy).collect();
    let shown = replaced(Host::Codex, &words, "");
    let in_words = words.into_iter().zip(shown).filter(|(word, shown)| word != shown);
    let variables = launch.env.iter().map(|(name, value)| (lossy(name), lossy(value)));
    let variables =
        variables.filter(|(name, value)| text::names_secret(name) || is_secret(value, ""));
    in_words.map(|(word, _)| word).chain(variables.map(|(_, value)| value)).collect()
}

/// A server may repeat just the token of `Bearer TOKEN`, or the password of a URL.
fn with_parts(whole: &str) -> Vec<String> {
    let login = whole.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let password = login.and_then(|(login, _)| Some(login.split_once(':')?.1));
    let last = whole.trim_end_matches('=').rsplit(['=', ' ']).next();
    [Some(whole), password, last].into_iter().flatten().map(str::to_owned).collect()
}

pub fn masked(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, text::MASKED))
}
