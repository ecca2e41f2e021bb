//! A gate whose clients come and go. Each has a seat, with servers of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::Gate;
use super::inbox::{ClientEnd, Inbox, Input};
use super::policy_file::Prompts;
use super::shell::Shell;
use crate::evidence::audit::Log;
use crate::gate::switchboard::Event;
use crate::gate::turn::StepId;
use crate::model::{Caller, ConnectionId};
use crate::policy::Seen;
use crate::transport::Charge;
use crate::transport::lines::Line;
use crate::transport::stdio::CaughtUp;
use crate::wire::jsonrpc::Id;

const EXIT_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Seats {
    inbox: Inbox,
    prompts: Arc<Prompts>,
    log: Option<Arc<Log>>,
}

/// Dropping it closes the connection.
pub struct Seat {
    id: ConnectionId,
    seats: Seats,
    lines: mpsc::UnboundedReceiver<(String, Charge)>,
    questions: mpsc::UnboundedReceiver<StepId>,
    farewell: oneshot::Receiver<Seen>,
}

pub enum Heard {
    Line(String, Charge),
    /// An approved call waits to hear that its client has not taken it back.
    Question(Question),
    /// After its last line. With what the model has seen, unless the gate has stopped.
    Closed(Option<Seen>),
}

pub struct Question(StepId);

impl Gate {
    /// The task ends once [`Seats::stop`] has taken effect.
    pub fn open_seats(self, background: Handle) -> (Seats, JoinHandle<()>) {
        let mut shell = Shell::start(self, background);
        let seats = Seats {
            inbox: shell.inbox.clone(),
            prompts: shell.prompts.clone(),
            log: shell.disk.log.clone(),
        };
        let task = tokio::spawn(async move {
            shell.serve_until(|_| false).await;
            shell.shut_down(Instant::now() + EXIT_WITHIN).await;
        });
        (seats, task)
    }
}

impl Seats {
    pub async fn take(&self, caller: Caller, seen: Seen) -> io::Result<Seat> {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        let id = ConnectionId(CONNECTIONS.fetch_add(1, Ordering::Relaxed));
        let ((outlet, lines), (asked, questions)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let ((told, farewell), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        let client = ClientEnd { outlet, questions: asked, farewell: Some(told) };
        let seat = Seat { id, seats: self.clone(), lines, questions, farewell };
        self.inbox.put(Input::Connect(id, caller, seen, client.into(), answer));
        answered.await.map_err(|_| io::Error::other("the gate is shutting down"))?.map(|()| seat)
    }

    /// Ends the approvals and permits that wait for this caller to come back.
    pub fn dismiss(&self, caller: Caller) {
        self.inbox.tell(Event::Dismissed(caller));
    }

    /// `None` once the gate has stopped.
    pub async fn held_count(&self) -> Option<usize> {
        let (answer, answered) = oneshot::channel();
        self.inbox.put(Input::CountHeld(answer));
        answered.await.ok()
    }

    pub fn has_failing_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_failing())
    }

    pub fn reload(&self) {
        self.prompts.reload.notify_one();
    }

    /// Refuses what is held. Calls that are running go on.
    pub fn wind_down(&self) {
        self.inbox.tell(Event::Shutdown);
    }

    pub fn stop(&self) {
        self.inbox.put(Input::Stop);
    }
}

impl Seat {
    pub fn send(&self, line: String, charge: Charge) {
        self.seats.prompts.activity.notify_one();
        self.seats
            .inbox
            .put(Input::Event(Event::Client(self.id, Line::Whole(line.into_bytes())), charge));
    }

    pub fn give_up(&self, request: Id) {
        self.seats.inbox.tell(Event::Unheard(self.id, request));
    }

    pub fn answer(&self, Question(step): Question, proof: CaughtUp) {
        self.seats.inbox.tell(Event::CaughtUp(step, proof));
    }

    /// Its last lines are still to be heard.
    pub fn leave(&self) {
        self.seats.inbox.put(Input::Leave(self.id));
    }

    pub async fn next(&mut self) -> Heard {
        tokio::select! {
            biased;
            Some(step) = self.questions.recv() => Heard::Question(Question(step)),
            line = self.lines.recv() => match line {
                Some((line, charge)) => Heard::Line(line, charge),
                None => Heard::Closed(self.farewell.try_recv().ok()),
            },
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.leave();
    }
}
