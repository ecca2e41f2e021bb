//! The ways in which loose servers read a line. It shares no code with the classifier.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    duplicates: Duplicates,
    /// As Go's decoder matches keys to fields.
    folds_keys: bool,
    /// As C strings do.
    ends_at_nul: bool,
}

#[derive(Clone, Copy, Debug)]
enum Duplicates {
    FirstWins,
    LastWins,
    /// Go decodes each repeat into the same struct, so repeated objects add up.
    Merged,
}

/// Unlike `serde_json::Value`, it keeps every repeated key.
enum Loose {
    Text(String),
    List(Vec<Loose>),
    Members(Vec<(String, Loose)>),
    Other,
}

/// A reading under which `sent`, or a part of it that some reader takes for a line, calls `tool`.
pub fn reading_that_calls(tool: &str, sent: &str) -> Option<Reading> {
    let mut lines = vec![sent];
    for breaks in [
        &['\n'][..],
        &['\r'],
        &['\n', '\r', '\0', '\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'],
    ] {
        if sent.contains(breaks) {
            lines.extend(sent.split(breaks));
        }
    }
    let messages: Vec<_> = lines.into_iter().flat_map(values).collect();
    Reading::all().find(|reading| messages.iter().any(|message| reading.calls(tool, message)))
}

impl Reading {
    fn all() -> impl Iterator<Item = Self> {
        let switches = [(false, false), (false, true), (true, false), (true, true)];
        [Duplicates::FirstWins, Duplicates::LastWins, Duplicates::Merged].into_iter().flat_map(
            move |duplicates| {
                switches.map(|(folds_keys, ends_at_nul)| Self {
                    duplicates,
                    folds_keys,
                    ends_at_nul,
                })
            },
        )
    }

    fn calls(self, tool: &str, message: &Loose) -> bool {
        match message {
            Loose::List(batch) => batch.iter().any(|member| self.calls(tool, member)),
            _ => {
                self.text_at(message, &["method"]) == Some("tools/call")
                    && self.text_at(message, &["params", "name"]) == Some(tool)
            }
        }
    }

    fn text_at<'a>(self, value: &'a Loose, path: &[&str]) -> Option<&'a str> {
        match (value, path) {
            (Loose::Text(text), []) => Some(self.visible(text)),
            (Loose::Members(members), [field, rest @ ..]) => {
                let named = members.iter().filter(|(key, _)| self.names(key, field));
                let mut texts = named.map(|(_, member)| self.text_at(member, rest));
                match self.duplicates {
                    Duplicates::FirstWins => texts.next()?,
                    Duplicates::LastWins => texts.next_back()?,
                    Duplicates::Merged => texts.flatten().next_back(),
                }
            }
            _ => None,
        }
    }

    fn names(self, key: &str, field: &str) -> bool {
        let key = self.visible(key);
        let fold = |letter| match letter {
            'ſ' => 's',
            '\u{212a}' => 'k',
            _ => char::to_ascii_lowercase(&letter),
        };
        key == field || (self.folds_keys && key.chars().map(fold).eq(field.chars()))
    }

    fn visible(self, text: &str) -> &str {
        text.split_once('\0').filter(|_| self.ends_at_nul).map_or(text, |(start, _)| start)
    }
}

type Input<'a> = Peekable<Chars<'a>>;

/// Every value on the line. Nothing is an error: separators and closing brackets are optional.
fn values(line: &str) -> Vec<Loose> {
    let mut input = line.chars().peekable();
    let mut found = Vec::new();
    while input.peek().is_some() {
        found.extend(values_until_close(&mut input));
    }
    found
}

fn values_until_close(input: &mut Input) -> Vec<Loose> {
    let is_separator = |next: &char| next.is_whitespace() || ",:\u{feff}".contains(*next);
    let mut found = Vec::new();
    while let Some(next) = input.find(|next| !is_separator(next)) {
        found.push(match next {
            ']' | '}' => break,
            '[' => Loose::List(values_until_close(input)),
            '{' => Loose::Members(pairs(values_until_close(input))),
            '"' | '\'' => text_until(next, input).map_or(Loose::Other, Loose::Text),
            _ => {
                while input.next_if(|c| !is_separator(c) && !"[]{}\"".contains(*c)).is_some() {}
                Loose::Other
            }
        });
    }
    found
}

fn pairs(keys_and_values: Vec<Loose>) -> Vec<(String, Loose)> {
    let mut rest = keys_and_values.into_iter();
    let mut members = Vec::new();
    while let (Some(key), Some(value)) = (rest.next(), rest.next()) {
        if let Loose::Text(key) = key {
            members.push((key, value));
        }
    }
    members
}

/// `None` if it is never closed: no server takes half a string for a name.
fn text_until(quote: char, input: &mut Input) -> Option<String> {
    let mut text = String::new();
    loop {
        match input.next()? {
            '\\' => text.extend(escaped(input)),
            next if next == quote => return Some(text),
            next => text.push(next),
        }
    }
}

/// A surrogate is dropped, as by a decoder that ignores what it cannot encode.
fn escaped(input: &mut Input) -> Option<char> {
    match input.next()? {
        'u' => char::from_u32(u32::from_str_radix(&input.take(4).collect::<String>(), 16).ok()?),
        'b' => Some('\x08'),
        'f' => Some('\x0c'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        other => Some(other),
    }
}
