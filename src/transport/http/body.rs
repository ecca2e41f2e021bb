//! The messages in a response: one, or a stream of them.

use std::time::Duration;

use bytes::{Buf, Bytes};
use reqwest::Response;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::events::{Event, Events, Position};
use super::failure::Failure;
use crate::transport::lines::{Assembly, Line};
use crate::transport::web::is_stream;

const BOM: &[u8] = "\u{feff}".as_bytes();
const LARGE_BYTES: usize = 256 << 10;
const LARGE_AT_ONCE: usize = 4;
/// A large message that gets no further for this long is given up, since others wait for its turn.
const STALLED: Duration = Duration::from_secs(30);

/// Bounds what all of one server's responses hold together.
pub struct Room {
    limit: usize,
    large: Semaphore,
}

pub struct Body<'a> {
    response: Response,
    unread: Bytes,
    form: Form,
    room: &'a Room,
    /// Kept until the next message is asked for, by when this one has been handed on.
    turn: Option<SemaphorePermit<'a>>,
    /// A stream that is silent for this long counts as ended.
    pub patience: Option<Duration>,
}

enum Form {
    One(Assembly),
    Stream(Box<Events>),
}

impl Room {
    /// `limit` is of one message.
    pub fn new(limit: usize) -> Self {
        Self { limit, large: Semaphore::new(LARGE_AT_ONCE) }
    }

    pub fn read(&self, response: Response, from: Position) -> Body<'_> {
        let form = match is_stream(&response) {
            true => Form::Stream(Events::new(from, self.limit).into()),
            false => Form::One(Assembly::new(self.limit)),
        };
        Body { response, unread: Bytes::new(), form, room: self, turn: None, patience: None }
    }
}

fn without_bom(mut line: Line) -> Line {
    if let Line::Whole(bytes) = &mut line
        && bytes.starts_with(BOM)
    {
        bytes.drain(..BOM.len());
    }
    line
}

impl Body<'_> {
    pub async fn next(&mut self) -> Result<Option<Event>, Failure> {
        self.turn = None;
        loop {
            let mut bytes = &self.unread[..];
            let (event, size) = match &mut self.form {
                Form::Stream(events) => (events.feed(&mut bytes), events.size()),
                Form::One(message) => {
                    message.push(std::mem::take(&mut bytes));
                    (None, message.size())
                }
            };
            self.unread.advance(self.unread.len() - bytes.len());
            if event.is_some() {
                return Ok(event);
            }
            if size > LARGE_BYTES && self.turn.is_none() {
                self.turn = self.room.large.acquire().await.ok();
            }
            let chunk = match self.patience.or(self.turn.as_ref().map(|_| STALLED)) {
                Some(patience) => {
                    timeout(patience, self.response.chunk()).await.unwrap_or(Ok(None))
                }
                None => self.response.chunk().await,
            };
            self.unread = match (chunk?, &mut self.form) {
                (Some(chunk), _) => chunk,
                (None, Form::One(message)) => {
                    return Ok(message.take().map(without_bom).map(Event::Message));
                }
                (None, Form::Stream(_)) => return Ok(None),
            };
        }
    }

    pub fn into_position(self) -> Position {
        match self.form {
            Form::Stream(events) => events.position,
            Form::One(_) => Position::default(),
        }
    }
}
