//! One desktop notification for all of a gate's held calls. The gate only notes what waits, and a
//! thread brings the screen up to date, so a slow daemon delays nothing and queues nothing.

mod click;
mod drifts;
mod screen;
mod waiting;

use std::cell::{Cell, OnceCell};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use tokio::sync::watch;

use self::click::Opener;
use self::drifts::Announcer;
use self::waiting::Waiting;
use super::{Event, Sink};
use crate::macp::Settings;
use crate::policy::Policy;

pub struct Desktop {
    is_on: Cell<bool>,
    opener: Opener,
    /// Started by the first held call.
    thread: OnceCell<Thread>,
    /// Started by the first server that differs from its pins.
    announcer: OnceCell<Announcer>,
}

struct Thread {
    waiting: watch::Sender<Waiting>,
    /// Disconnects when the thread has taken its notification down.
    finished: Receiver<()>,
}

impl Desktop {
    pub fn new(policy: &Policy, settings: &Settings) -> Self {
        let is_on = policy.notify_desktop.into();
        Self {
            is_on,
            opener: Opener::new(settings),
            thread: OnceCell::new(),
            announcer: OnceCell::new(),
        }
    }

    fn start(&self) -> Thread {
        let (waiting, changes) = watch::channel(Waiting::default());
        let opener = self.opener.clone();
        let finished = screen::on_a_thread(move || screen::follow(changes, opener));
        Thread { waiting, finished }
    }

    fn change(&self, change: impl FnOnce(&mut Waiting) -> bool) {
        if let Some(thread) = self.thread.get() {
            thread.waiting.send_if_modified(change);
        }
    }
}

impl Sink for Desktop {
    fn hear(&self, event: &Event) {
        match event {
            Event::Held { call, approval, session_id, expires_at, .. } if self.is_on.get() => {
                let waiting = &self.thread.get_or_init(|| self.start()).waiting;
                waiting.send_modify(|waiting| waiting.add(session_id, call, approval, *expires_at));
            }
            Event::Decided { session_id, .. } => self.change(|waiting| waiting.remove(session_id)),
            Event::Drifted { server, drifts, .. } if self.is_on.get() => {
                self.announcer.get_or_init(Announcer::start).tell(server, drifts)
            }
            _ => {}
        }
    }

    fn take_policy(&self, policy: &Policy) {
        self.is_on.set(policy.notify_desktop);
        if !policy.notify_desktop {
            self.change(Waiting::clear);
        }
    }

    fn close(self: Box<Self>, patience: Duration) {
        if let Some(Thread { waiting, finished }) = self.thread.into_inner() {
            drop(waiting);
            let _ = finished.recv_timeout(patience);
        }
        if let Some(announcer) = self.announcer.into_inner() {
            announcer.close(patience);
        }
    }
}
