//! The client on standard input and output.

use std::sync::Arc;

use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::budget::{Budget, Charge};
use super::lines::{self, Line, LineReader, Outlet, Read};
use crate::os;

/// Proof that all the client had written, at some moment after the question, has been handed on.
#[derive(Debug)]
pub struct CaughtUp(());

impl CaughtUp {
    /// For a client whose messages come on sockets that tasks of this thread read. `hand_on` passes
    /// on what they have queued.
    pub async fn with_sockets(hand_on: impl FnOnce()) -> Self {
        // Once for the event loop to look at the sockets, and once for the tasks that it wakes.
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        hand_on();
        Self(())
    }

    #[cfg(test)]
    pub fn simulated() -> Self {
        Self(())
    }
}

pub enum ClientNews<Q> {
    Line(Line, Charge),
    CaughtUp(Q, CaughtUp),
    Gone,
}

pub struct Client<Q> {
    pub outlet: Outlet,
    /// Each is answered with [`ClientNews::CaughtUp`], once the client has no unread line.
    pub questions: mpsc::UnboundedSender<Q>,
    pub reader: JoinHandle<()>,
    /// It ends when the outlet is dropped and all is written.
    pub writer: JoinHandle<()>,
}

pub fn open<Q: Send + 'static>(
    max_frame_bytes: usize,
    hear: impl Fn(ClientNews<Q>) + Send + Sync + 'static,
) -> Client<Q> {
    let ((stdin, stdout), hear) = (os::stdio(), Arc::new(hear));
    let ((outlet, queue), (questions, asked)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let on_error = hear.clone();
    let writer = tokio::spawn(async move {
        if lines::write_lines(stdout, queue).await.is_err() {
            on_error(ClientNews::Gone);
        }
    });
    let lines = LineReader::new(stdin, max_frame_bytes);
    let reader = tokio::spawn(read(lines, os::stdin_has_unread, asked, move |news| hear(news)));
    Client { outlet, questions, reader, writer }
}

/// `has_unread` asks the system, so an answer does not depend on when this task was last woken.
async fn read<Q>(
    mut lines: LineReader<impl AsyncRead + Unpin>,
    has_unread: impl Fn() -> bool,
    mut questions: mpsc::UnboundedReceiver<Q>,
    hear: impl Fn(ClientNews<Q>),
) {
    let (budget, mut asked) = (Budget::new(), Vec::new());
    loop {
        let is_asked = !asked.is_empty();
        let reading = async {
            match is_asked {
                true => lines.read_some().await,
                false => lines.next().await.map_or(Read::End, Read::Line),
            }
        };
        tokio::select! {
            biased;
            read = reading => match read {
                Read::Line(line) => {
                    let charge = budget.charge(line.size()).await;
                    hear(ClientNews::Line(line, charge));
                }
                Read::Part => {}
                Read::End => return hear(ClientNews::Gone),
            },
            Some(question) = questions.recv() => asked.push(question),
            true = async { !has_unread() }, if is_asked => {
                asked.drain(..).for_each(|question| hear(ClientNews::CaughtUp(question, CaughtUp(()))));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::task::{Context, Waker};

    use futures_util::FutureExt;
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[test]
    fn it_has_not_caught_up_while_the_system_has_unread_bytes_however_often_it_is_polled() {
        let (mut client, input) = tokio::io::duplex(100);
        let (is_unread, heard) = (Cell::new(true), RefCell::new(Vec::new()));
        let (ask, questions) = mpsc::unbounded_channel();
        let hear = |news| {
            heard.borrow_mut().push(match news {
                ClientNews::Line(..) => "line",
                ClientNews::CaughtUp((), _) => "caught up",
                ClientNews::Gone => "gone",
            })
        };
        let mut reader =
            Box::pin(read(LineReader::new(input, 100), || is_unread.get(), questions, hear));
        let mut poll = |times| {
            (0..times)
                .for_each(|_| _ = reader.as_mut().poll(&mut Context::from_waker(Waker::noop())));
            heard.take()
        };
        ask.send(()).unwrap();
        assert!(poll(1000).is_empty());

        client.write_all(b"one\n\ntwo\nthr").now_or_never().unwrap().unwrap();
        is_unread.set(false);
        assert_eq!(poll(1), ["line", "line", "caught up"]);
    }
}
