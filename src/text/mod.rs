//! Untrusted text, made safe to show.

mod content;
mod masking;
mod order;
mod secrets;

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

pub use self::content::{is_joiner, visible_content, visible_lines};
pub use self::masking::{MASKED, is_secret_flag, mask_secrets, names_secret};
pub use self::order::{LEFT_TO_RIGHT, order_marks, stored_order};
pub use self::secrets::{has_login, has_secret, is_bare_key};

/// Controls, bidirectional and invisible characters, odd spaces, and our own marker, so that no
/// text can pose as an escape.
const HIDDEN_CLASS: &str = r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\x{2800}⟨]--[ ]]";
static HIDDEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(HIDDEN_CLASS).expect("the pattern is valid"));

/// Such as `1 tool` and `2 tools`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Such as `⟨U+202E⟩`.
pub fn mark(hidden: char) -> String {
    format!("⟨U+{:04X}⟩", u32::from(hidden))
}

fn replace_hidden(text: &str, escape: impl Fn(char) -> String) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    HIDDEN.replace_all(text, |found: &Captures| found[0].chars().map(&escape).collect::<String>())
}

/// One line in which every character can be seen: a hidden one becomes a mark like `⟨U+202E⟩`.
pub fn visible(text: &str) -> Cow<'_, str> {
    replace_hidden(text, mark)
}

/// For a terminal: [`visible`], and in its [`stored_order`].
pub fn line(text: &str) -> String {
    stored_order(&visible(text)).into_owned()
}

/// For a terminal: someone's own words, on one line and in their own direction.
pub fn prose_line(text: &str) -> String {
    visible_content(text).replace('\n', &mark('\n')).replace('\t', &mark('\t'))
}

/// JSON text with the same value, which a terminal cannot misread.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    replace_hidden(json, |c| match c {
        // Inside a string, a serializer has already escaped it.
        '\n' => c.to_string(),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    })
}

/// At most `limit` characters of `text`, and a note of how many are left out.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        None => text.into(),
        Some((end, _)) => {
            format!("{}… (+{} more)", &text[..end], text[end..].chars().count()).into()
        }
    }
}

/// At most `limit` characters: the end of `text`, after `…` if that is not all of it.
pub fn keep_end(text: &str, limit: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().rev().map(|(at, _)| at).skip(limit.saturating_sub(2));
    match (starts.next(), starts.nth(1)) {
        (Some(start), Some(_)) => format!("…{}", &text[start..]).into(),
        _ => text.into(),
    }
}

/// The one of `known` that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &name))
}

/// A span such as `4m 05s`.
pub fn duration(ms: i64) -> String {
    let seconds = ms.max(0).saturating_add(999) / 1000;
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        3600..172_800 => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
        _ => format!("{}d {:02}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// RFC 3339, in UTC.
pub fn timestamp(unix_ms: i64) -> String {
    let time = jiff::Timestamp::from_millisecond(unix_ms).unwrap_or_default();
    format!("{time:.0}")
}

/// The UTC day, as in `2026-01-31`.
pub fn date(unix_ms: i64) -> String {
    timestamp(unix_ms).chars().take_while(|it| *it != 'T').collect()
}

/// `word`, safe to paste into a POSIX shell.
pub fn shell_word(word: &str) -> String {
    let word = visible(word);
    shlex::try_quote(&word).map_or_else(|_| String::new(), Cow::into_owned)
}

/// Labelled values, one a line. Empty ones are left out.
pub fn details<'a>(rows: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, value)| !value.is_empty());
    let row = |(label, value): (_, String)| line(&format!("  {label:12}{value}"));
    rows.map(row).collect::<Vec<_>>().join("\n")
}

/// One more row of [`details`], for someone's own words.
pub fn prose_detail(label: &str, words: &str) -> String {
    format!("  {label:12}{}", prose_line(words))
}

/// Rows as aligned columns. Every cell is made [`visible`], and a column with nothing in it, not
/// even a heading, is left out.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let rows = [header.map(str::to_owned).to_vec()].into_iter().chain(rows);
    let rows: Vec<Vec<_>> =
        rows.map(|row| row.iter().map(|cell| visible(cell).into_owned()).collect()).collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|c| c.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..N).map(|c| width(c).min(80)).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        let cells: String = cells.map(|(c, &w)| format!("{c:w$}  ")).collect();
        stored_order(cells.trim_end()).into_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_marked_and_ordinary_ones_kept() {
        assert_eq!(
            visible("a\u{1b}[2J\u{202e}\u{200b}\u{e0041}\u{3164}\u{a0}\n zoë 日本"),
            "a⟨U+001B⟩[2J⟨U+202E⟩⟨U+200B⟩⟨U+E0041⟩⟨U+3164⟩⟨U+00A0⟩⟨U+000A⟩ zoë 日本"
        );
        assert_eq!(visible("⟨U+000A⟩"), "⟨U+27E8⟩U+000A⟩");
    }

    #[test]
    fn the_end_of_a_long_text_is_kept() {
        assert_eq!(["", "é/cd", "a/é/cd"].map(|it| keep_end(it, 4)), ["", "é/cd", "…/cd"]);
    }

    #[test]
    fn visible_json_keeps_the_value() {
        let value = serde_json::json!({"k": "\u{9b}\u{202e}\u{e0041}é\n"});
        let pretty = format!("{value:#}");
        let shown = visible_json(&pretty);
        assert!(shown.contains(r"\u009b\u202e\udb40\udc41é\n"));
        assert_eq!(serde_json::from_str::<serde_json::Value>(&shown).unwrap(), value);
    }
}
