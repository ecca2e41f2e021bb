//! The old and new texts among a call's arguments, as diffs from which both can be rebuilt.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;
use similar::DiffOp;
use similar::algorithms::{Capture, myers};

use super::leaves::{Edit, Kind, Leaves};
use crate::text;

/// For all of a call's diffs. After it, more is called changed than need be.
const SEARCH_TIME: Duration = Duration::from_millis(500);
/// For all of a call's diffs. A pair that would pass it stays two fields.
const MAX_LINES: usize = 100_000;
/// A longer run of changed lines is not compared word by word.
const MAX_REFINED_BYTES: usize = 256 * 1024;

#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    /// Such as `edits[0]`.
    pub name: String,
    /// The names of the two fields that it stands for.
    pub old_field: String,
    pub new_field: String,
    pub is_prose: bool,
    pub lines: Vec<Line>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Line {
    pub kind: LineKind,
    pub parts: Vec<Part>,
    /// Only a text's last line can lack a line feed.
    pub ends_line: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LineKind {
    Same,
    Removed,
    Added,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Part {
    /// Marked as a field's value is.
    pub text: String,
    /// Whether to point it out. In a line that is new as a whole, only odd white space is.
    pub changed: bool,
}

pub fn changes(arguments: &Value) -> Vec<Change> {
    let (deadline, mut room) = (Instant::now() + SEARCH_TIME, MAX_LINES);
    let fits = |edit: &Edit| {
        let lines = edit.old.1.lines().count() + edit.new.1.lines().count();
        room.checked_sub(lines.max(1)).map(|left| room = left).is_some()
    };
    let change = |Edit { name, old, new, kind }| Change {
        name,
        lines: compare(old.1, new.1, kind, deadline),
        old_field: old.0,
        new_field: new.0,
        is_prose: kind == Kind::Prose,
    };
    Leaves::of(arguments).edits.into_iter().filter(fits).map(change).collect()
}

/// The start of the first line that an edit changes, by which a row tells edits of one file apart.
pub fn first_change(arguments: &Value, chars: usize) -> Option<String> {
    let (sign, line) = Leaves::of(arguments).edits.iter().find_map(|edit| {
        let (old, new) = (edit.old.1, edit.new.1);
        let added = line_only_in(new, old).map(|line| ('+', line));
        added.or_else(|| line_only_in(old, new).map(|line| ('-', line)))
    })?;
    let more = if line.chars().nth(chars).is_some() { "…" } else { "" };
    Some(format!("{sign} {}{more}", line.chars().take(chars).collect::<String>()))
}

fn line_only_in<'a>(text: &'a str, other: &str) -> Option<&'a str> {
    let other: HashSet<_> = other.lines().take(MAX_LINES).map(str::trim).collect();
    text.lines().take(MAX_LINES).map(str::trim).find(|it| !it.is_empty() && !other.contains(it))
}

/// The runs that both sides share: where each starts in the old and the new, and its length.
fn shared(old: &[&str], new: &[&str], deadline: Instant) -> Vec<(usize, usize, usize)> {
    let mut found = Capture::new();
    let Ok(()) =
        myers::diff_deadline(&mut found, old, 0..old.len(), new, 0..new.len(), Some(deadline));
    let run = |op| match op {
        DiffOp::Equal { old_index, new_index, len } => Some((old_index, new_index, len)),
        _ => None,
    };
    found.into_ops().into_iter().filter_map(run).collect()
}

fn compare(old: &str, new: &str, kind: Kind, deadline: Instant) -> Vec<Line> {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut lines, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    let end = (old.len(), new.len(), 0);
    for (old_start, new_start, len) in shared(&old, &new, deadline).into_iter().chain([end]) {
        let (removed, added) = (old[old_at..old_start].concat(), new[new_at..new_start].concat());
        lines.extend(replacement(&removed, &added, kind, deadline));
        (old_at, new_at) = (old_start + len, new_start + len);
        let same = |text: &&str| line(LineKind::Same, [(kind.visible(text), false)]);
        lines.extend(old[old_start..old_at].iter().map(same));
    }
    lines
}

/// The lines of `old`, then those of `new`, with the words that differ pointed out.
fn replacement(old: &str, new: &str, kind: Kind, deadline: Instant) -> Vec<Line> {
    let is_refined = old.len() + new.len() <= MAX_REFINED_BYTES;
    let [old, new] = [old, new]
        .map(|text| if is_refined { words(text) } else { text.split_inclusive('\n').collect() });
    let [mut removed, mut added] =
        [&old, &new].map(|side| side.iter().map(|word| (*word, true)).collect::<Vec<_>>());
    for (old_start, new_start, len) in shared(&old, &new, deadline) {
        let both = removed[old_start..][..len].iter_mut().chain(&mut added[new_start..][..len]);
        both.for_each(|(_, changed)| *changed = false);
    }
    [&mut removed, &mut added].into_iter().for_each(|side| keep_line_endings(side));
    // A joiner is no alarm, unless it is all that tells a word from the one that it replaces.
    let outline = |word: &str| word.replace(text::is_joiner, "");
    let [old_outlines, new_outlines] = [&removed, &added].map(|side| {
        let changed = side.iter().filter(|(word, changed)| *changed && !word.is_ascii());
        changed.map(|(word, _)| outline(word)).collect::<HashSet<_>>()
    });
    let show = |word: &str, changed: bool| {
        let is_in = |outlines: &HashSet<_>| outlines.contains(&outline(word));
        let has_double =
            changed && !word.is_ascii() && is_in(&old_outlines) && is_in(&new_outlines);
        if has_double { text::visible_lines(word) } else { kind.visible(word) }
    };

    let is_one_line = |side: &[&str]| side.iter().rev().skip(1).all(|word| !word.ends_with('\n'));
    let is_one_sided = old.is_empty() || new.is_empty();
    let is_line_for_line = !is_one_sided && is_one_line(&old) && is_one_line(&new);
    let mut lines = Vec::new();
    for (side, words) in [(LineKind::Removed, &removed), (LineKind::Added, &added)] {
        for words in words.split_inclusive(|(word, _)| word.ends_with('\n')) {
            let is_ink = |(word, _): &(&str, bool)| !word.trim().is_empty();
            let is_all_new = !is_line_for_line && words.iter().all(|it| it.1 || !is_ink(it));
            let first = if is_one_sided { Some(0) } else { words.iter().position(is_ink) };
            let plain = first.zip(words.iter().rposition(is_ink)).filter(|_| is_all_new);
            let parts = words.iter().enumerate().map(|(at, &(word, changed))| {
                let is_plain = plain.is_some_and(|(first, last)| (first..=last).contains(&at));
                (show(word, changed), changed && !is_plain)
            });
            lines.push(line(side, parts));
        }
    }
    lines
}

/// Where a change runs on into a further line that ends alike, it is the first line that kept its ending.
fn keep_line_endings(words: &mut [(&str, bool)]) {
    let feed_in = |run: &[(&str, bool)]| run.iter().position(|(word, _)| word.ends_with('\n'));
    let mut runs = words.chunk_by_mut(|one, next| one.1 == next.1).skip_while(|run| !run[0].1);
    while let Some((changed, same)) = runs.next().zip(runs.next()) {
        let Some((first, last)) = feed_in(changed).zip(feed_in(same)) else { continue };
        let Some(start) = first.checked_sub(last) else { continue };
        let (ending, kept) = (&mut changed[start..=first], &mut same[..=last]);
        if ending.iter().zip(&*kept).all(|(one, other)| one.0 == other.0) {
            ending.swap_with_slice(kept);
        }
    }
}

fn line(kind: LineKind, pieces: impl IntoIterator<Item = (String, bool)>) -> Line {
    let mut line = Line { kind, parts: Vec::new(), ends_line: false };
    for (mut text, changed) in pieces {
        line.ends_line = text.ends_with('\n');
        text.truncate(text.len() - usize::from(line.ends_line));
        match line.parts.last_mut() {
            _ if text.is_empty() => {}
            Some(last) if last.changed == changed => last.text.push_str(&text),
            _ => line.parts.push(Part { text, changed }),
        }
    }
    line
}

/// Words, runs of blanks or of emoji, line endings, and single signs. What joins stays joined.
fn words(text: &str) -> Vec<&str> {
    #[derive(Clone, Copy, PartialEq)]
    enum Class {
        Word,
        Blank,
        Symbol,
        Return,
        Feed,
        Single,
    }
    let (mut words, mut start, mut last) = (Vec::new(), 0, Class::Feed);
    for (at, c) in text.char_indices() {
        let is_attached = text::is_joiner(c) || c == '\u{20E3}';
        let class = match c {
            _ if is_attached && matches!(last, Class::Word | Class::Symbol | Class::Single) => {
                continue;
            }
            '\r' => Class::Return,
            '\n' => Class::Feed,
            ' ' | '\t' => Class::Blank,
            // Chinese and Japanese put no space between words.
            '\u{3000}'..='\u{9FFF}' => Class::Single,
            _ if c.is_alphanumeric() || c == '_' => Class::Word,
            _ if c.is_ascii() => Class::Single,
            _ => Class::Symbol,
        };
        let goes_on = match class {
            Class::Word | Class::Blank | Class::Symbol => class == last,
            Class::Feed => last == Class::Return,
            Class::Return | Class::Single => false,
        };
        if !goes_on && at > start {
            words.push(&text[start..at]);
            start = at;
        }
        last = class;
    }
    words.extend(Some(&text[start..]).filter(|rest| !rest.is_empty()));
    words
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn diff(old: &str, new: &str) -> Vec<Line> {
        changes(&json!({"oldText": old, "newText": new})).remove(0).lines
    }

    /// Each line with its sign, and what is pointed out in brackets.
    fn sketch(old: &str, new: &str) -> Vec<String> {
        let part = |Part { text, changed }| if changed { format!("[{text}]") } else { text };
        let line = |line: Line| {
            let sign = [" ", "-", "+"][line.kind as usize].to_owned();
            sign + &line.parts.into_iter().map(part).collect::<String>()
        };
        diff(old, new).into_iter().map(line).collect()
    }

    fn rebuilt(lines: &[Line], without: LineKind) -> String {
        let mut shown = String::new();
        for line in lines.iter().filter(|line| line.kind != without) {
            shown.extend(line.parts.iter().map(|part| part.text.as_str()));
            shown.extend(line.ends_line.then_some('\n'));
        }
        let shown = shown.replace('␍', "\r");
        let mut pieces = shown.split("⟨U+");
        let start = pieces.next().unwrap().to_owned();
        pieces.fold(start, |text, piece| {
            let (code, rest) = piece.split_once('⟩').unwrap();
            let hidden = char::from_u32(u32::from_str_radix(code, 16).unwrap()).unwrap();
            format!("{text}{hidden}{rest}")
        })
    }

    #[test]
    fn changes_are_pointed_out_inside_a_line() {
        assert_eq!(sketch("a\nx = 1;\n", "a\nx = 2;\n"), [" a", "-x = [1];", "+x = [2];"]);
        assert_eq!(sketch("a;\n", "a.b;\nc;\n"), ["-a;", "+a[.b];", "+c;"]);
        assert_eq!(sketch("\tgo\n", "  go \n"), ["-[\t]go", "+[  ]go[ ]"]);
        assert_eq!(sketch("a\n", "a\n  all new \n"), [" a", "+  all new[ ]"]);
    }

    #[test]
    fn a_row_names_the_first_line_that_is_added_or_else_removed() {
        let first = |old, new| first_change(&json!({"oldText": old, "newText": new}), 8);
        assert_eq!(first("a\n  x = 1\n", "a\n\n  x = 2\n").unwrap(), "+ x = 2");
        assert_eq!(first("a\nmuch too long\n", "a\n").unwrap(), "- much too…");
        assert_eq!(first("\ta", "  a"), None);
    }

    #[test]
    fn a_change_that_has_no_shape_is_still_seen() {
        assert_eq!(sketch("a\r\nb\r\n", "a\r\nb\n"), [" a␍", "-b[␍]", "+b"]);
        assert_eq!(sketch("❤ 1", "❤\u{fe0f} 2"), ["-[❤] [1]", "+[❤⟨U+FE0F⟩] [2]"]);
        assert_eq!(sketch("می\u{200c}رود", "میرود"), ["-[می⟨U+200C⟩رود]", "+[میرود]"]);
        assert_eq!(sketch("ok", "ok ❤\u{fe0f}"), ["-ok", "+ok[ ❤\u{fe0f}]"]);
    }

    #[test]
    fn texts_too_unlike_to_search_give_a_coarse_diff_that_is_still_exact() {
        let text = |step: usize| -> String {
            (0..40_000).map(|n| format!("line number {} of many\n", n * step % 1009)).collect()
        };
        let (old, new) = (text(7), text(11));
        let lines = diff(&old, &new);
        assert!(rebuilt(&lines, LineKind::Added) == old);
        assert!(rebuilt(&lines, LineKind::Removed) == new);
        assert_eq!(changes(&json!({"old": "\n".repeat(MAX_LINES), "new": "a"})), []);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(512))]

        #[test]
        fn both_texts_can_be_rebuilt_exactly(
            old in "([ab /\t\r\n\n␍⟨⟩❤م日\u{200c}\u{200d}\u{fe0f}\u{202e}]|\r\n|⟨U\\+0041⟩){0,30}",
            new in "([ab /\t\r\n\n␍⟨⟩❤م日\u{200c}\u{200d}\u{fe0f}\u{202e}]|\r\n){0,30}",
            both in "[ab\n]{0,12}",
        ) {
            let (old, new) = (format!("{both}{old}{both}"), format!("{both}{new}{both}"));
            let lines = diff(&old, &new);
            prop_assert_eq!(rebuilt(&lines, LineKind::Added), old);
            prop_assert_eq!(rebuilt(&lines, LineKind::Removed), new);
        }
    }
}
