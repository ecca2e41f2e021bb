//! Lines and server-sent events come out as a plain reader finds them, however the bytes arrive.
//!
//! An input is a byte for the size of a chunk, a byte for the limit, and the stream.
#![no_main]

use std::io;
use std::pin::{Pin, pin};
use std::slice::Chunks;
use std::task::{Context, Poll, Waker};

use macp_mcp::fuzzing::jsonrpc::Outline;
use macp_mcp::fuzzing::lines::{Line, LineReader};
use macp_mcp::fuzzing::{Event, Events};
use macp_mcp_fuzz::{target, utf8};
use tokio::io::{AsyncRead, ReadBuf};

struct Pipe<'a>(Chunks<'a, u8>);

impl AsyncRead for Pipe<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        buffer.put_slice(self.0.next().unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

fn parts(input: &[u8]) -> Option<(usize, usize, &[u8])> {
    let ([chunk, limit], stream) = input.split_first_chunk()?;
    Some((usize::from(chunk % 16) + 1, usize::from(*limit), stream))
}

fn finish<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return value;
        }
    }
}

fn is_same(one: &Line, other: &Line) -> bool {
    match (one, other) {
        (Line::Whole(one), Line::Whole(other)) => one == other,
        _ => format!("{one:?}") == format!("{other:?}"),
    }
}

fn lines(input: &[u8]) -> Option<()> {
    let (chunk, limit, stream) = parts(input)?;
    let mut reader = LineReader::new(Pipe(stream.chunks(chunk)), limit);
    let mut has_line = None;
    for line in stream.split(|byte| *byte == b'\n') {
        let expected = match line.trim_ascii_end() {
            _ if line.len() > limit => {
                Line::Oversized { bytes: line.len(), waiter: Outline::of(line).waiter() }
            }
            [] => continue,
            whole => Line::Whole(whole.to_vec()),
        };
        assert!(is_same(&finish(reader.next()).unwrap(), &expected));
        has_line = Some(());
    }
    assert!(finish(reader.next()).is_none());
    has_line
}

/// The events, and where the stream would be resumed.
fn read_events(stream: &[u8], chunk: usize, limit: usize) -> (Vec<Event>, String) {
    let (mut events, mut found) = (Events::new(Default::default(), limit), Vec::new());
    for mut chunk in stream.chunks(chunk) {
        found.extend(std::iter::from_fn(|| events.feed(&mut chunk)));
    }
    (found, format!("{:?} {:?}", events.position.last_id, events.position.retry))
}

fn events_in_chunks(input: &[u8]) -> Option<()> {
    let (chunk, limit, stream) = parts(input)?;
    let [whole, chunked] = [usize::MAX, chunk].map(|size| read_events(stream, size, limit));
    assert_eq!(format!("{whole:?}"), format!("{chunked:?}"));
    whole.0.first().map(drop)
}

/// As the HTML standard reads them, less the white space around the data.
fn standard_events(stream: &str) -> Vec<Event> {
    let (mut found, mut kind, mut data) = (Vec::new(), "", String::new());
    let stream = stream.replace("\r\n", "\n").replace('\r', "\n");
    for line in stream.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split_once(':').unwrap_or((line, "")) {
            ("data", value) => data.extend([value.strip_prefix(' ').unwrap_or(value), "\n"]),
            ("event", value) => kind = value.strip_prefix(' ').unwrap_or(value),
            _ if line.is_empty() => {
                let whole = Line::Whole(data.trim_ascii().into());
                match std::mem::take(&mut kind) {
                    _ if data.trim_ascii().is_empty() => {}
                    "" | "message" => found.push(Event::Message(whole)),
                    "endpoint" => found.push(Event::Endpoint(whole)),
                    _ => {}
                }
                data.clear();
            }
            _ => {}
        }
    }
    found
}

fn events_by_the_standard(input: &[u8]) -> Option<()> {
    let (_, _, stream) = parts(input)?;
    let text = utf8(stream)?;
    // The gate skips a byte order mark at the start of any line, and not only of the first.
    let text = Some(text.strip_prefix('\u{feff}').unwrap_or(text))
        .filter(|it| !it.contains('\u{feff}'))?;
    let (found, _) = read_events(stream, usize::MAX, usize::MAX);
    // It keeps the space that starts a later line of data, which means nothing in JSON.
    let sketch = |events: &[Event]| -> Vec<_> {
        let sketch = |event: &Event| {
            let (Event::Message(Line::Whole(data)) | Event::Endpoint(Line::Whole(data))) = event
            else {
                panic!("{event:?} is within the limit")
            };
            let lines =
                data.split(|byte| *byte == b'\n').map(|line| line.trim_ascii_start().to_vec());
            (matches!(event, Event::Message(_)), lines.collect::<Vec<_>>())
        };
        events.iter().map(sketch).collect()
    };
    assert_eq!(sketch(&found), sketch(&standard_events(text)));
    found.first().map(drop)
}

target!(checks: [lines, events_in_chunks, events_by_the_standard]);
