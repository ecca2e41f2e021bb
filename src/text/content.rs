//! Text of several lines, in which the hidden characters of everyday writing raise no alarm.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{HIDDEN_CLASS, mark};

/// Stands for a carriage return before a line feed.
const RETURN: char = '␍';

static HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r"[[{HIDDEN_CLASS}{RETURN}]--[\t\n]]")).expect("the pattern is valid")
});

/// Each familiar sequence is longer than one character, and each hidden character is one.
static FAMILIAR_OR_HIDDEN: LazyLock<Regex> = LazyLock::new(|| {
    let picture = r"[\p{Extended_Pictographic}--\p{C}]";
    let style = r"[\x{FE0E}\x{FE0F}\p{Emoji_Modifier}]";
    let letter = r"[\p{Arabic}&&[\p{L}\p{Nd}]][\x{064B}-\x{0655}]*";
    // Tags can spell anything, so only the three flags that are made of them pass.
    let tags = |code: &str| -> String {
        code.bytes().map(|letter| format!(r"\x{{E00{letter:02X}}}")).collect()
    };
    let regions = ["gbeng", "gbsct", "gbwls"].map(tags).join("|");
    let patterns = [
        r"\r\n",
        &format!(r"\x{{1F3F4}}(?:{regions})\x{{E007F}}"),
        &format!(r"{picture}{style}?(?:\x{{200D}}{picture}{style}?){{1,3}}|{picture}{style}"),
        r"[0-9#*]\x{FE0F}\x{20E3}",
        &format!(r"{letter}(?:\x{{200C}}{letter})+"),
        HIDDEN.as_str(),
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});

fn replace(text: &str, pattern: &LazyLock<Regex>) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n')) {
        return text.to_owned();
    }
    let show = |found: &Captures| match (&found[0], found[0].parse::<char>()) {
        (_, Ok(hidden)) => mark(hidden),
        ("\r\n", _) => format!("{RETURN}\n"),
        (familiar, _) => familiar.to_owned(),
    };
    pattern.replace_all(text, show).into_owned()
}

/// As [`visible`](super::visible), but line feeds and tabs stay.
pub fn visible_lines(text: &str) -> String {
    replace(text, &HIDDEN)
}

/// As [`visible_lines`], but the joiners and selectors of emoji and of Persian stay too, and the
/// first half of a CRLF is `␍`.
pub fn visible_content(text: &str) -> String {
    replace(text, &FAMILIAR_OR_HIDDEN)
}

/// Whether [`visible_content`] may leave `c` unmarked, though it has no shape of its own.
pub fn is_joiner(c: char) -> bool {
    matches!(c, '\u{200C}' | '\u{200D}' | '\u{FE0E}' | '\u{FE0F}' | '\u{E0020}'..='\u{E007F}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_writing_raises_no_alarm() {
        let scotland = "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
        for text in [
            "👨\u{200d}👩\u{200d}👧\u{200d}👦 👩🏽\u{200d}💻 🏳\u{fe0f}\u{200d}🌈 🤷\u{200d}♀\u{fe0f}",
            "❤\u{fe0f} ⚠\u{fe0f} 🇫🇷 1\u{fe0f}\u{20e3}\t#\u{fe0f}\u{20e3}\n",
            scotland,
            "می\u{200c}خواهم کتاب\u{200c}خانه\u{200c}ها",
        ] {
            assert_eq!(visible_content(text), text);
            assert!(visible_lines(text).contains("⟨U+"));
        }
        assert_eq!(visible_content("a\r\nb\r\n"), "a␍\nb␍\n");
    }

    #[test]
    fn the_same_characters_are_marked_where_they_could_hide_something() {
        for (text, shown) in [
            ("ad\u{200d}min a\u{200c}b", "ad⟨U+200D⟩min a⟨U+200C⟩b"),
            ("1\u{fe0f}0", "1⟨U+FE0F⟩0"),
            ("❤\u{fe0f}\u{fe0f}\u{fe01}", "❤\u{fe0f}⟨U+FE0F⟩⟨U+FE01⟩"),
            ("👩\u{200d}\u{200d}💻", "👩⟨U+200D⟩⟨U+200D⟩💻"),
            ("م\u{200c}\u{200c}خ", "م⟨U+200C⟩⟨U+200C⟩خ"),
            ("🏴\u{e0072}\u{e006d}\u{e007f}", "🏴⟨U+E0072⟩⟨U+E006D⟩⟨U+E007F⟩"),
            ("a\rb\r\r\n␍\n", "a⟨U+000D⟩b⟨U+000D⟩␍\n⟨U+240D⟩\n"),
        ] {
            assert_eq!(visible_content(text), shown);
        }
    }
}
