//! What an approver is shown hides nothing and loses nothing, and what they type is no stray approval.
#![no_main]

use macp_mcp::fuzzing::answer::Answer;
use macp_mcp::fuzzing::diff::{self, LineKind};
use macp_mcp::fuzzing::json::{self, Canonical};
use macp_mcp::fuzzing::tally::Vote;
use macp_mcp::fuzzing::{audit, fields, text};
use macp_mcp_fuzz::{target, utf8};
use serde_json::{Value, json};

const KEY: &str = "ghp_0Planted1By2The3Target";

/// Controls, and whatever breaks a line or changes the direction. It shares no table with the product.
fn misleads(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn assert_is_plain(shown: &str, but_for: &str) {
    assert!(!shown.contains(|c| misleads(c) && !but_for.contains(c)), "{shown:?}");
}

fn unmarked(shown: &str) -> String {
    let mut pieces = shown.split("⟨U+");
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |text, piece| {
        let (code, rest) = piece.split_once('⟩').unwrap();
        let hidden = char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap();
        format!("{text}{hidden}{rest}")
    })
}

fn unmarked_content(shown: &str) -> String {
    assert_is_plain(shown, "\t\n");
    unmarked(&shown.replace('␍', "\r"))
}

fn escaping(input: &[u8]) -> Option<()> {
    let given = utf8(input)?;
    let line = text::line(given);
    assert_is_plain(&line, "");
    assert_eq!(unmarked(&line.replace(text::LEFT_TO_RIGHT, "")), given);
    assert_eq!(unmarked_content(&text::visible_content(given)), given);
    assert_is_plain(&text::prose_line(given), "");
    let quoted = json::quote(given);
    let shown = text::visible_json(&quoted);
    assert_is_plain(&shown, "");
    assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), given);
    (line != given).then_some(())
}

/// Masking only takes away, and nothing before a key saves it from being masked.
fn masking(input: &[u8]) -> Option<()> {
    let given = utf8(input).filter(|it| !it.contains(KEY))?;
    assert!(!text::mask_secrets(&format!("{given} {KEY}")).contains(KEY));
    text::has_secret(given);
    let masked = text::mask_secrets(given);
    let in_order =
        masked.split(text::MASKED).try_fold(given, |rest, kept| Some(rest.split_once(kept)?.1));
    assert!(in_order.is_some(), "{masked:?}");
    (masked != given).then_some(())
}

/// A NUL stands between the old text and the new.
fn diffs(input: &[u8]) -> Option<()> {
    let (old, new) = utf8(input)?.split_once('\0')?;
    let change = diff::changes(&json!({"oldText": old, "newText": new})).remove(0);
    for (without, given) in [(LineKind::Added, old), (LineKind::Removed, new)] {
        let mut shown = String::new();
        for line in change.lines.iter().filter(|line| line.kind != without) {
            shown.extend(line.parts.iter().map(|part| part.text.as_str()));
            shown.extend(line.ends_line.then_some('\n'));
        }
        assert_eq!(unmarked_content(&shown), given);
    }
    Some(())
}

/// How many values `value` has that hold no others.
fn leaves(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(leaves).sum::<usize>().max(1),
        Value::Object(members) => members.values().map(leaves).sum::<usize>().max(1),
        _ => 1,
    }
}

/// Every value is shown once, under a name of its own. The log keeps no password.
fn arguments(input: &[u8]) -> Option<()> {
    let given = utf8(input).filter(|it| !it.contains("planted"))?;
    let value =
        json::parse(given).ok().filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))?;
    let (mut names, mut shown) = (Vec::new(), 0);
    for field in fields::fields(&value) {
        assert_is_plain(&field.name, "");
        assert!(!names.contains(&field.name), "{} is shown twice", field.name);
        assert_is_plain(&field.value, "\t\n");
        shown +=
            if field.is_text { 1 } else { leaves(&json::parse(&unmarked(&field.value)).unwrap()) };
        names.push(field.name);
    }
    assert_eq!(shown, leaves(&value));
    for change in diff::changes(&value) {
        assert!(names.contains(&change.old_field) && names.contains(&change.new_field));
    }
    let with_password = json::set_in(given, &["password"], r#""planted""#);
    let logged =
        audit::mask(&Canonical::of(&with_password).unwrap(), &[vec!["*".into(), "0".into()]]);
    assert!(!logged.to_string().contains("planted"));
    Some(())
}

fn answers(input: &[u8]) -> Option<()> {
    let line = utf8(input)?;
    let first = line.split_whitespace().next().unwrap_or_default().to_lowercase();
    let begins_with = |words: &[&str]| words.contains(&first.trim_end_matches([',', ':']));
    match Answer::parse(line).ok()? {
        Answer::Vote(Vote::Approve, reason) => {
            assert!(
                begins_with(&["approve"]) || begins_with(&["a", "y", "yes"]) && reason.is_empty()
            );
            assert!(line.trim_end().ends_with(&reason));
        }
        Answer::Permit(_) => assert!(begins_with(&["a", "approve", "p", "permit"])),
        _ => return None,
    }
    Some(())
}

target!(checks: [escaping, masking, diffs, arguments, answers]);
