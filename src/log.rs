//! Lines for people, on stderr. A host that never reads stderr must not stall the gate, so a
//! thread writes them, and drops those that it has no room for.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use crate::text;

enum Job {
    Write(String),
    Confirm(SyncSender<()>),
}

static QUEUE: OnceLock<SyncSender<Job>> = OnceLock::new();

pub fn note(message: impl AsRef<str>) {
    let queue = QUEUE.get_or_init(|| {
        let (queue, jobs) = mpsc::sync_channel(4096);
        std::thread::spawn(move || {
            for job in jobs {
                match job {
                    Job::Write(line) => drop(std::io::stderr().write_all(line.as_bytes())),
                    Job::Confirm(done) => drop(done.send(())),
                }
            }
        });
        queue
    });
    let line = format!("macp-mcp: {}\n", text::visible(&text::shorten(message.as_ref(), 2000)));
    let _ = queue.try_send(Job::Write(line));
}

/// Gives queued lines a moment to be written before the process exits.
pub fn flush() {
    let (done, confirmed) = mpsc::sync_channel(1);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Job::Confirm(done)).is_ok()) {
        let _ = confirmed.recv_timeout(Duration::from_millis(200));
    }
}
