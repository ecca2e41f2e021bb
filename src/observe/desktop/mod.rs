//! One desktop notification for all of a gate's held calls. The gate only notes what waits, and a
//! thread brings the screen up to date, so a slow daemon delays nothing and queues nothing.

mod click;
mod screen;
mod waiting;

use std::cell::{Cell, OnceCell};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use tokio::sync::watch;

use self::click::Opener;
use self::waiting::Waiting;
use super::{Event, Sink};
use crate::macp::Settings;
use crate::policy::Policy;

pub struct Desktop {
    is_on: Cell<bool>,
    opener: Opener,
    /// Started by the first held call.
    thread: OnceCell<Thread>,
}

struct Thread {
    waiting: watch::Sender<Waiting>,
    /// Disconnects when the thread has taken its notification down.
    finished: Receiver<()>,
}

impl Desktop {
    pub fn new(policy: &Policy, settings: &Settings) -> Self {
        let is_on = policy.notify_desktop.into();
        Self { is_on, opener: Opener::new(settings), thread: OnceCell::new() }
    }

    fn start(&self) -> Thread {
        let (waiting, changes) = watch::channel(Waiting::default());
        let ((running, finished), opener) = (mpsc::channel(), self.opener.clone());
        let started = std::thread::Builder::new().spawn(move || {
            let _running = running;
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(screen::follow(changes, opener)),
                Err(error) => screen::warn(error),
            }
        });
        started.map_or_else(screen::warn, drop);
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
            Event::Held { call, approval, session_id, expires_at } if self.is_on.get() => {
                let waiting = &self.thread.get_or_init(|| self.start()).waiting;
                waiting.send_modify(|waiting| waiting.add(session_id, call, approval, *expires_at));
            }
            Event::Decided { session_id, .. } => self.change(|waiting| waiting.remove(session_id)),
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
    }
}
