//! Right-to-left letters in a path or in code, kept where they are stored.

use std::borrow::Cow;

/// Terminals that reorder text ignore the invisible controls, but not these Latin letters.
pub const LEFT_TO_RIGHT: &str = "⟨ltr⟩";

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
        || matches!(c, '\u{10800}'..='\u{10FFF}' | '\u{1E800}'..='\u{1EFFF}')
}

/// The byte offsets in `line` that need [`stored_order`]'s mark: where right-to-left words would
/// turn the whole line round, or change places with the number or the words after them.
pub fn order_marks(line: &str) -> Vec<usize> {
    let (mut marks, mut words_end, mut has_direction) = (Vec::new(), None, false);
    for (at, c) in line.char_indices() {
        if is_right_to_left(c) {
            let is_apart = |end: &usize| !matches!(&line[*end..at], "" | " " | "\u{200C}");
            marks.extend(words_end.filter(is_apart).or((!has_direction).then_some(0)));
            (words_end, has_direction) = (Some(at + c.len_utf8()), true);
        } else if c.is_numeric() {
            marks.extend(words_end.take());
        } else if c.is_ascii_alphabetic() {
            (words_end, has_direction) = (None, true);
        }
    }
    marks
}

/// A line that is already [`visible`](super::visible), with `⟨ltr⟩` wherever it would be reordered.
pub fn stored_order(line: &str) -> Cow<'_, str> {
    if line.is_ascii() {
        return line.into();
    }
    let (mut shown, mut start) = (String::new(), 0);
    for at in order_marks(line) {
        shown.extend([&line[start..at], LEFT_TO_RIGHT]);
        start = at;
    }
    (shown + &line[start..]).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_stands_only_where_a_terminal_would_reorder() {
        for shown in [
            "files/عام⟨ltr⟩/2024/10",
            "files/2024/10/عام",
            "files/عام/a/2024",
            "a/אב⟨ltr⟩/גד/b",
            "⟨ltr⟩1/عام/a",
            "say(\"سلام دنیا\")",
        ] {
            assert_eq!(stored_order(&shown.replace(LEFT_TO_RIGHT, "")), shown);
        }
    }
}
