//! A call's arguments in a terminal. Each row of a value starts with a sign of ours, and is broken
//! before the terminal would wrap it, so that no value can pose as a field or as a line of a diff.

use std::collections::HashMap;

use serde_json::Value;
use unicode_width::UnicodeWidthChar;

use super::diff::{self, Change, Line, LineKind};
use super::fields::{Field, fields};
use crate::text;

/// With the margin, this fits 80 columns.
const ROW_COLUMNS: usize = 72;
const MARGIN: &str = "      ";
/// Unchanged lines kept on each side of a change.
const CONTEXT_LINES: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Old and new texts as the fields that they are, in place of a diff.
    pub raw: bool,
    pub colour: bool,
}

impl Style {
    pub const RAW: Self = Self { raw: true, colour: false };
}

/// A character, and whether it is pointed out as changed.
type Cell = (char, bool);

pub fn arguments(arguments: &Value, style: Style) -> String {
    let changes = if style.raw { Vec::new() } else { diff::changes(arguments) };
    let mut shown_as = HashMap::new();
    for change in changes {
        shown_as.insert(change.old_field.clone(), None);
        shown_as.insert(change.new_field.clone(), Some(change));
    }
    let show = |field: Field| match shown_as.remove(&field.name) {
        Some(change) => change.map(|change| unified(change, style)),
        None => Some(plain(field)),
    };
    let lines: Vec<_> = fields(arguments).into_iter().filter_map(show).collect();
    if lines.is_empty() { "    (none)".to_owned() } else { lines.join("\n") }
}

fn plain(Field { name, is_text, is_prose, value }: Field) -> String {
    let ordered = |line: &str| if is_prose { line.into() } else { text::stored_order(line).into() };
    let quote = if is_text { "\"" } else { "" };
    if !(is_text && value.contains(['"', '\n'])) {
        let line: String = ordered(&format!("    {name}: {quote}{value}{quote}"));
        if text_rows(&line).len() == 1 {
            return line;
        }
    }
    let line = |line| format!("\n{MARGIN}│ {}", text_rows(&ordered(line)).join("\n      ┊ "));
    let kind = if is_text { "" } else { " (JSON)" };
    heading(&format!("{name}{kind}")) + &value.split('\n').map(line).collect::<String>()
}

fn heading(name: &str) -> String {
    format!("    {}:", text_rows(&text::stored_order(name)).join("\n    ┊ "))
}

fn unified(
    Change { old_field, new_field, is_prose, mut lines, .. }: Change,
    style: Style,
) -> String {
    let ends_line =
        |without| lines.iter().rfind(|line| line.kind != without).map(|it| it.ends_line);
    let endings = ends_line(LineKind::Added).zip(ends_line(LineKind::Removed));
    if endings == Some((false, false)) {
        keep_line_that_only_gains_a_break(&mut lines);
    }
    let mut shown = vec![heading(&format!("{old_field} → {new_field}"))];
    let is_same = |line: &Line| line.kind == LineKind::Same;
    let runs: Vec<_> = lines.chunk_by(|a, b| is_same(a) == is_same(b)).collect();
    for (index, run) in runs.iter().enumerate() {
        let head = if index == 0 && runs.len() > 1 { 0 } else { CONTEXT_LINES };
        let tail = if index + 1 == runs.len() { 0 } else { CONTEXT_LINES };
        let folded = run.len().saturating_sub(head + tail);
        let folded = if is_same(&run[0]) && folded > 1 { head..head + folded } else { 0..0 };
        for (at, line) in run.iter().enumerate() {
            if !folded.contains(&at) {
                shown.extend(diff_rows(line, is_prose, style));
            } else if at == folded.start {
                shown.push(format!("{MARGIN}@@ {} unchanged lines @@", folded.len()));
            }
            if !line.ends_line && endings.is_some_and(|(old, new)| old != new) {
                shown.push(format!("{MARGIN}\\ No line break at the end"));
            }
        }
    }
    if lines.iter().all(is_same) {
        shown.push(format!("{MARGIN}\\ The old and the new text are the same"));
    }
    shown.join("\n")
}

/// From `a` to `a⏎b`, or back, only `b` is news.
fn keep_line_that_only_gains_a_break(lines: &mut Vec<Line>) {
    let after_last = |kind| lines.iter().rposition(|line| line.kind == kind).map_or(0, |at| at + 1);
    let (removed, added) = (after_last(LineKind::Same), after_last(LineKind::Removed));
    let text = |line: &Line| line.parts.iter().map(|part| &*part.text).collect::<String>();
    if removed < added && added < lines.len() && text(&lines[removed]) == text(&lines[added]) {
        lines.remove(added);
        lines[removed].kind = LineKind::Same;
        lines[removed].parts.iter_mut().for_each(|part| part.changed = false);
    }
}

fn diff_rows(line: &Line, is_prose: bool, style: Style) -> Vec<String> {
    let (sign, colour) = match line.kind {
        LineKind::Same => ('│', None),
        LineKind::Removed => ('-', Some(31)),
        LineKind::Added => ('+', Some(32)),
    };
    let cells = cells(line, is_prose);
    let mut shown = Vec::new();
    for (index, row) in rows(&cells).into_iter().enumerate() {
        let sign = if index == 0 { sign } else { '┊' };
        if let Some(colour) = colour.filter(|_| style.colour) {
            let paint = |run: &[Cell]| match run[0].1 {
                true => format!("\x1b[7m{}\x1b[27m", characters(run)),
                false => characters(run),
            };
            let row: String = row.chunk_by(|a, b| a.1 == b.1).map(paint).collect();
            shown.push(format!("{MARGIN}\x1b[{colour}m{sign}{row}\x1b[0m"));
            continue;
        }
        shown.push(format!("{MARGIN}{sign}{}", characters(row)));
        if row.iter().any(|cell| cell.1) && line.parts.len() > 1 {
            let under = |&(c, changed): &Cell| match c {
                '\t' => c.to_string(),
                _ => if changed { "^" } else { " " }.repeat(c.width().unwrap_or(0)),
            };
            let pointers: String = row.iter().map(under).collect();
            shown.push(format!("{MARGIN} {}", pointers.trim_end()));
        }
    }
    shown
}

/// Changed white space gets a shape, but for a space that only parts changed words from others.
fn cells(line: &Line, is_prose: bool) -> Vec<Cell> {
    let whole: String = line.parts.iter().map(|part| &*part.text).collect();
    let marks = if is_prose { Vec::new() } else { text::order_marks(&whole) };
    let is_ink = |c: char| !matches!(c, ' ' | '\t' | '␍');
    let (mut cells, mut marks, mut at) = (Vec::new(), marks.into_iter().peekable(), 0);
    for part in &line.parts {
        let has_ink = part.text.contains(is_ink);
        for c in part.text.chars() {
            if marks.next_if_eq(&at).is_some() {
                cells.extend(text::LEFT_TO_RIGHT.chars().map(|c| (c, false)));
            }
            let parts_words =
                || whole[..at].ends_with(is_ink) && whole[at + 1..].starts_with(is_ink);
            let shape = match c {
                '\t' if part.changed => '→',
                ' ' if part.changed && !(has_ink && parts_words()) => '·',
                _ => c,
            };
            match c {
                '→' | '·' if part.changed => {
                    cells.extend(text::mark(c).chars().map(|c| (c, true)))
                }
                _ => cells.push((shape, part.changed)),
            }
            at += c.len_utf8();
        }
    }
    cells
}

fn characters(cells: &[Cell]) -> String {
    cells.iter().map(|cell| cell.0).collect()
}

fn text_rows(line: &str) -> Vec<String> {
    let cells: Vec<_> = line.chars().map(|c| (c, false)).collect();
    rows(&cells).into_iter().map(characters).collect()
}

/// `line` in pieces that fit a row, taking each character at the widest that it can be.
fn rows(line: &[Cell]) -> Vec<&[Cell]> {
    let (mut rows, mut start, mut width) = (Vec::new(), 0, 0);
    for (at, (character, _)) in line.iter().enumerate() {
        let own = match character {
            '\t' => 8,
            ' '..='~' | '⟨' | '⟩' => 1,
            _ => character.width().unwrap_or(0).max(2),
        };
        if width + own > ROW_COLUMNS {
            rows.push(&line[start..at]);
            (start, width) = (at, 0);
        }
        width += own;
    }
    rows.push(&line[start..]);
    rows
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::assert_snapshot;

    #[test]
    fn every_value_is_shown_and_none_can_pose_as_another() {
        let given = json!({
            "a": {"b": "1"},
            "a.b": 1,
            "body": "one\u{1b}[1A\n    path: \"/safe\"\r",
            "deep": {"x": {"y": {"z": {"w": ["\u{202e}"]}}}},
            "edits": [{"old": ""}, {}],
            "note": format!("x{}    command: ls", " ".repeat(71)), "quoted": "a\" b", "sizes": [1, 2.5],
        });
        assert_snapshot("argument_fields", &arguments(&given, Style::default()));
    }

    #[test]
    fn edits_are_a_unified_diff_under_their_target() {
        let file: String = (1..=20).map(|n| format!("line {n}\n")).collect();
        let edits = [
            (&*file, &*file.replace("line 6\n", "line six\n").replace("line 20\n", "")),
            ("\tif a {\r\n\tgo(1)\r\n", "    if a { \r\n\tgo(2)\n"),
            ("use a;", "use a;\nuse b;"),
            ("end\n", "end"),
            ("same", "same"),
            (
                "-a\n    path: \"/safe\"\n",
                &format!("-a\n    path: \"/safe\"\n{}+b\n", "x".repeat(72)),
            ),
            ("open(\"عام/1\")", "open(\"عام/2\")"),
        ];
        let edits = edits.map(|(old, new)| json!({"oldText": old, "newText": new}));
        let given = json!({"dryRun": false, "edits": edits, "path": "/files/عام/2024/10.rs"});
        assert_snapshot("argument_diff", &arguments(&given, Style::default()));
    }

    #[test]
    fn colour_takes_the_place_of_pointers_and_raw_that_of_the_diff() {
        let given = json!({"old": "a b", "new": "a c"});
        let coloured = arguments(&given, Style { colour: true, raw: false });
        assert!(coloured.ends_with("\x1b[32m+a \x1b[7mc\x1b[27m\x1b[0m"), "{coloured:?}");
        let raw = arguments(&given, Style { colour: true, raw: true });
        assert_eq!(raw, "    new: \"a c\"\n    old: \"a b\"");
    }

    #[test]
    fn no_character_passes_for_changed_white_space() {
        let shown = arguments(&json!({"oldText": "a\tb", "newText": "a→b"}), Style::default());
        assert!(shown.contains("-a→b") && shown.contains("+a⟨U+2192⟩b"), "{shown}");
    }
}
