//! The tasks that listen to the runtime.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use super::snapshot::Snapshot;
use crate::approver::{Approver, ApproverError, Result};
use crate::macp::RuntimeError;
use crate::os::clock;
use crate::wire::pb::SessionMetadata;

/// Ballots and expiry raise no event, so the list is also read this often.
const RELIST_EVERY: Duration = Duration::from_secs(1);
/// Well below a request's deadline, for which nobody should be told that all is well.
const STALLED_AFTER: Duration = Duration::from_secs(4);

/// When the runtime was asked. What it said then is judged by that time, so a late answer expires nothing.
#[derive(Clone, Copy)]
pub struct Asked {
    pub at: Instant,
    pub unix_ms: i64,
}

impl Asked {
    pub fn now() -> Self {
        Self { at: Instant::now(), unix_ms: clock::wall_ms() }
    }
}

pub struct Listing {
    pub asked: Asked,
    pub sessions: Result<Vec<SessionMetadata>>,
}

pub enum Announcement {
    /// It has just started or ended.
    Session(Box<SessionMetadata>),
    /// The runtime may have restarted.
    Reconnected,
}

/// When the runtime last answered.
#[derive(Clone)]
pub struct Pulse(watch::Sender<Instant>);

impl Pulse {
    pub fn new() -> Self {
        Self(watch::Sender::new(Instant::now()))
    }

    pub fn note<T>(&self, answer: Result<T>) -> Result<T> {
        answer.inspect(|_| _ = self.0.send_replace(Instant::now()))
    }

    /// The problem, if the runtime has been silent for too long.
    pub fn silence(&self, approver: &Approver) -> Option<ApproverError> {
        let is_stalled = self.0.borrow().elapsed() > STALLED_AFTER;
        is_stalled.then(|| RuntimeError::timed_out(approver.client.location()).into())
    }
}

/// A task of its own, since any other may be waiting for the answer that does not come.
pub async fn report_silence(approver: Approver, snapshot: watch::Sender<Snapshot>, pulse: Pulse) {
    loop {
        sleep(RELIST_EVERY / 2).await;
        let Some(problem) = pulse.silence(&approver) else { continue };
        snapshot.send_if_modified(|snapshot| {
            let is_news = snapshot.version > 0 && snapshot.problem.is_none();
            snapshot.version += u64::from(is_news);
            is_news && snapshot.set_problem(Some(&problem))
        });
    }
}

/// A task of its own, so that a long listing does not hold up a new call.
pub async fn list_sessions(
    approver: Approver,
    list: mpsc::Sender<Listing>,
    stale: Arc<Notify>,
    pulse: Pulse,
) {
    while let Ok(slot) = list.reserve().await {
        let asked = Asked::now();
        let sessions = pulse.note(approver.client.sessions().await.map_err(Into::into));
        slot.send(Listing { asked, sessions });
        let _ = timeout(RELIST_EVERY, stale.notified()).await;
    }
}

/// Whatever a lost stream misses, the next listing has.
pub async fn watch_sessions(approver: Approver, announce: mpsc::UnboundedSender<Announcement>) {
    let (mut open, mut was_lost) = (HashSet::new(), false);
    loop {
        if let Ok(mut sessions) = approver.client.watch_sessions().await {
            while let Some(session) = sessions.next().await {
                if std::mem::take(&mut was_lost) {
                    let _ = announce.send(Announcement::Reconnected);
                }
                let id = &session.session_id;
                let is_news = match session.state().has_ended() {
                    _ if !approver.is_asked_in(&session) => false,
                    true => open.remove(id),
                    false => open.insert(id.clone()),
                };
                if is_news {
                    let _ = announce.send(Announcement::Session(session.into()));
                }
            }
        }
        was_lost = true;
        sleep(Duration::from_millis(250)).await;
    }
}
