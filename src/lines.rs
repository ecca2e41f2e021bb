//! Newline-delimited messages over pipes, in bounded memory.

use std::io;
use std::sync::Arc;
use std::task::Poll;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::jsonrpc::{Outline, Waiter};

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

pub struct LineReader<R> {
    input: BufReader<R>,
    limit: usize,
    line: Vec<u8>,
    overflow: Option<(usize, Outline)>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(input: R, limit: usize) -> Self {
        Self {
            input: BufReader::with_capacity(READ_BYTES, input),
            limit,
            line: Vec::new(),
            overflow: None,
        }
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Line> {
        if self.input.buffer().is_empty() {
            after_others().await;
        }
        loop {
            let chunk = self.input.fill_buf().await.unwrap_or_default();
            let at_end = chunk.is_empty();
            let newline = memchr::memchr(b'\n', chunk);
            let part = &chunk[..newline.unwrap_or(chunk.len())];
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
            let used = part.len() + usize::from(newline.is_some());
            self.input.consume(used);
            if newline.is_some() || at_end {
                match self.take_line() {
                    None if !at_end => {}
                    line => return line,
                }
            }
        }
    }

    fn take_line(&mut self) -> Option<Line> {
        if let Some((bytes, outline)) = self.overflow.take() {
            return Some(Line::Oversized { bytes, waiter: outline.waiter() });
        }
        let mut line = std::mem::take(&mut self.line);
        line.truncate(line.trim_ascii_end().len());
        (!line.is_empty()).then_some(Line::Whole(line))
    }
}

/// Lets the last line be handled and written before the read that will most likely find nothing.
/// Tokio's `yield_now` would cost a system call of its own.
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

/// Polled after a [`LineReader::next`], this completes only if there is no line to be had now.
pub async fn every_chance_to_read() {
    for _ in 0..=TURNS_BEFORE_READ {
        tokio::task::yield_now().await;
    }
}

/// How much of what one peer sent may wait to be written. While that is used up, we stop reading
/// from that peer, and only from it: so a peer that does not read cannot block the other direction.
pub struct Budget {
    large: Arc<Semaphore>,
    /// Apart, so that one large line does not hide a cancellation or the end of the input.
    small: Arc<Semaphore>,
}

/// A share of a [`Budget`], returned when all that a line caused has been written.
pub type Charge = Option<Arc<OwnedSemaphorePermit>>;

impl Budget {
    const BYTES: usize = 4 << 20;
    /// Covers bookkeeping, and a reply of the gate's that is longer than the request.
    const PER_LINE: usize = 512;
    const SMALL_LINE: usize = 2048;

    pub fn new() -> Self {
        Self {
            large: Arc::new(Semaphore::new(Self::BYTES)),
            small: Arc::new(Semaphore::new(Self::BYTES)),
        }
    }

    pub async fn charge(&self, line: &Line) -> Charge {
        let bytes = match line {
            Line::Whole(bytes) => bytes.len(),
            Line::Oversized { .. } => 0,
        };
        let share = (bytes + Self::PER_LINE).min(Self::BYTES) as u32;
        let pool = if bytes <= Self::SMALL_LINE { &self.small } else { &self.large };
        pool.clone().acquire_many_owned(share).await.ok().map(Arc::new)
    }

    /// For lines that no peer can be made to wait for. `None` when the budget is used up.
    pub fn try_charge(&self) -> Charge {
        self.small.clone().try_acquire_many_owned(Self::PER_LINE as u32).ok().map(Arc::new)
    }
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
