//! Newline-delimited messages over pipes, in bounded memory.

use std::io;

use std::task::Poll;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::budget::Charge;
use crate::wire::jsonrpc::{Outline, Waiter};

const READ_BYTES: usize = 256 << 10;
const TURNS_BEFORE_READ: usize = 2;
const BATCH_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub enum Line {
    /// Without its line ending.
    Whole(Vec<u8>),
    Oversized {
        bytes: usize,
        waiter: Waiter,
    },
}

pub enum Read {
    Line(Line),
    /// Only a part of a line, or a blank one.
    Part,
    End,
}

impl Line {
    /// How much memory it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Oversized { .. } => 0,
        }
    }
}

/// A message that comes in parts. Past its limit, only its outline is kept.
pub struct Assembly {
    limit: usize,
    line: Vec<u8>,
    overflow: Option<(usize, Outline)>,
}

impl Assembly {
    pub fn new(limit: usize) -> Self {
        Self { limit, line: Vec::new(), overflow: None }
    }

    /// How many bytes have come.
    pub fn size(&self) -> usize {
        self.overflow.as_ref().map_or(self.line.len(), |(bytes, _)| *bytes)
    }

    pub fn push(&mut self, part: &[u8]) {
        if self.overflow.is_none() && self.line.len() + part.len() > self.limit {
            let start = std::mem::take(&mut self.line);
            self.overflow = Some((start.len(), Outline::of(&start)));
        }
        match &mut self.overflow {
            Some((bytes, outline)) => {
                *bytes += part.len();
                outline.feed(part);
            }
            None => {
                // The spare byte is for the newline that a writer adds back.
                self.line.reserve(part.len() + 1);
                self.line.extend_from_slice(part);
            }
        }
    }

    /// `None` if it is blank.
    pub fn take(&mut self) -> Option<Line> {
        if let Some((bytes, outline)) = self.overflow.take() {
            return Some(Line::Oversized { bytes, waiter: outline.waiter() });
        }
        let mut line = std::mem::take(&mut self.line);
        line.truncate(line.trim_ascii_end().len());
        (!line.is_empty()).then_some(Line::Whole(line))
    }
}

pub struct LineReader<R> {
    input: BufReader<R>,
    line: Assembly,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self { input: BufReader::with_capacity(READ_BYTES, input), line: Assembly::new(limit) }
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Line> {
        if self.input.buffer().is_empty() {
            after_others().await;
        }
        loop {
            match self.read_some().await {
                Read::Line(line) => return Some(line),
                Read::Part => {}
                Read::End => return None,
            }
        }
    }

    /// It waits only when it has used every byte that it has read.
    pub async fn read_some(&mut self) -> Read {
        let chunk = self.input.fill_buf().await.unwrap_or_default();
        let at_end = chunk.is_empty();
        let newline = memchr::memchr(b'\n', chunk);
        let part = &chunk[..newline.unwrap_or(chunk.len())];
        self.line.push(part);
        let used = part.len() + usize::from(newline.is_some());
        self.input.consume(used);
        match (newline.is_some() || at_end).then(|| self.line.take()).flatten() {
            Some(line) => Read::Line(line),
            None if at_end => Read::End,
            None => Read::Part,
        }
    }
}

/// Lets the last line be handled and written before the read that will most likely find nothing.
/// Tokio's `yield_now` would cost a system call of its own. Only speed depends on this.
async fn after_others() {
    let mut turns = 0..TURNS_BEFORE_READ;
    std::future::poll_fn(|context| match turns.next() {
        Some(_) => {
            context.waker().wake_by_ref();
            Poll::Pending
        }
        None => Poll::Ready(()),
    })
    .await;
}

/// A copy with room for the newline that a writer adds.
pub fn copy(line: &str) -> String {
    String::with_capacity(line.len() + 1) + line
}

pub type Outlet = mpsc::UnboundedSender<(String, Charge)>;

/// Writes queued lines until every [`Outlet`] is dropped, and then closes `output`.
pub async fn write_lines(
    mut output: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<(String, Charge)>,
) -> io::Result<()> {
    let mut charges = Vec::new();
    while let Some((mut batch, charge)) = queue.recv().await {
        batch.push('\n');
        charges.push(charge);
        while batch.len() < BATCH_BYTES
            && let Ok((line, charge)) = queue.try_recv()
        {
            batch.extend([&line, "\n"]);
            charges.push(charge);
        }
        output.write_all(batch.as_bytes()).await?;
        output.flush().await?;
        charges.clear();
    }
    Ok(())
}
