//! Server-sent events, in bounded memory. The crates for them keep an event whole, however large,
//! and of one past the limit we need its outline, to fail just its request.

use std::time::Duration;

use http::HeaderValue;

use crate::transport::lines::{Assembly, Line};

const DATA: &[u8] = b"data:";
const BOM: &[u8] = "\u{feff}".as_bytes();
/// Of any other line.
const MAX_FIELD_BYTES: usize = 4096;

#[derive(Debug)]
pub enum Event {
    Message(Line),
    /// Where a server of revision 2024-11-05 takes messages.
    Endpoint(Line),
}

/// What outlasts one connection.
#[derive(Clone, Default)]
pub struct Position {
    /// Of the last event that came whole.
    pub last_id: Option<HeaderValue>,
    pub retry: Option<Duration>,
}

pub struct Events {
    pub position: Position,
    /// The line so far. Of a line of data, only its name.
    line: Vec<u8>,
    follows_return: bool,
    data: Assembly,
    kind: Vec<u8>,
    id: Option<HeaderValue>,
}

impl Events {
    pub fn new(position: Position, limit: usize) -> Self {
        let (line, kind, id) = (Vec::new(), Vec::new(), position.last_id.clone());
        Self { position, line, follows_return: false, data: Assembly::new(limit), kind, id }
    }

    /// Of the event that is on its way.
    pub fn size(&self) -> usize {
        self.data.size()
    }

    /// Uses `bytes` up to the end of the next event, or else all of them.
    pub fn feed(&mut self, bytes: &mut &[u8]) -> Option<Event> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.follows_return) {
                *bytes = bytes.strip_prefix(b"\n").unwrap_or(bytes);
            }
            let Some(end) = memchr::memchr2(b'\r', b'\n', bytes) else {
                self.extend_line(std::mem::take(bytes));
                break;
            };
            self.extend_line(&bytes[..end]);
            self.follows_return = bytes[end] == b'\r';
            *bytes = &bytes[end + 1..];
            if let Some(event) = self.end_line() {
                return Some(event);
            }
        }
        None
    }

    fn extend_line(&mut self, mut part: &[u8]) {
        while self.line.len() < DATA.len()
            && let Some(&byte) = part.split_off_first()
        {
            self.line.push(byte);
            if self.line == BOM {
                self.line.clear();
            }
        }
        match self.line == DATA {
            true if self.data.size() == 0 => self.data.push(part.trim_ascii_start()),
            true => self.data.push(part),
            false => self.line.extend(part.iter().take(MAX_FIELD_BYTES - self.line.len())),
        }
    }

    fn end_line(&mut self) -> Option<Event> {
        if self.line.is_empty() {
            return self.end_event();
        }
        let colon = memchr::memchr(b':', &self.line).unwrap_or(self.line.len());
        let value = self.line.get(colon + 1..).unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match &self.line[..colon] {
            b"data" if self.data.size() > 0 => self.data.push(b"\n"),
            b"event" => self.kind = value.to_owned(),
            b"id" => {
                let is_whole = !value.is_empty() && self.line.len() < MAX_FIELD_BYTES;
                self.id = HeaderValue::from_bytes(value).ok().filter(|_| is_whole);
            }
            b"retry" => {
                let ms = str::from_utf8(value).ok().and_then(|text| text.parse().ok());
                self.position.retry = ms.map(Duration::from_millis).or(self.position.retry);
            }
            _ => {}
        }
        self.line.clear();
        None
    }

    fn end_event(&mut self) -> Option<Event> {
        self.position.last_id = self.id.clone();
        let (kind, data) = (std::mem::take(&mut self.kind), self.data.take());
        match &kind[..] {
            b"" | b"message" => data.map(Event::Message),
            b"endpoint" => data.map(Event::Endpoint),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::wire::jsonrpc::{Id, Waiter};

    fn read(events: &mut Events, stream: &str, piece: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for mut bytes in stream.as_bytes().chunks(piece) {
            while let Some(Event::Message(line)) = events.feed(&mut bytes) {
                lines.push(line);
            }
        }
        lines
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn line_ends_and_reads_change_no_message(
            ends in prop::collection::vec(prop::sample::select(&["\r\n", "\n"][..]), 17),
            only_returns: bool,
            piece in 1..40usize,
        ) {
            let lines = [
                "\u{feff}data: {\"a\":", ": a comment", "data:\"é\"}", "id: 1", "",
                "event: ping", "data: no message", "",
                "id: 2", "retry: 70", "data:", "",
                "event: message", "data: [2]", "", "id: 3", "data: {\"cut",
            ];
            let end = |at: usize| if only_returns { "\r" } else { ends[at] };
            let stream: String = lines.iter().enumerate().map(|(at, it)| [it, end(at)].concat()).collect();
            let mut events = Events::new(Position::default(), 100);
            let parse = |line| match line {
                Line::Whole(bytes) => serde_json::from_slice::<Value>(&bytes).unwrap(),
                Line::Oversized { .. } => Value::Null,
            };
            let messages: Vec<_> = read(&mut events, &stream, piece).into_iter().map(parse).collect();
            prop_assert_eq!(messages, [json!({"a": "é"}), json!([2])]);
            prop_assert_eq!(events.position.last_id.unwrap(), "2");
            prop_assert_eq!(events.position.retry, Some(Duration::from_millis(70)));
        }
    }

    #[test]
    fn an_event_past_the_limit_keeps_only_its_id_and_spoils_no_other() {
        let long = "x".repeat(100_000);
        let stream = format!(
            ":{long}\ndata: {{\"jsonrpc\":\"2.0\",\"result\":[\"{long}\"],\"id\":7}}\n\ndata: 1\n\n"
        );
        let lines = read(&mut Events::new(Position::default(), 100), &stream, 999);
        let [Line::Oversized { waiter, .. }, Line::Whole(next)] = &lines[..] else {
            panic!("{lines:?}")
        };
        assert_eq!((waiter, &next[..]), (&Waiter::Receiver(Id::parse("7").unwrap()), &b"1"[..]));
    }
}
