//! A live view of one approver's calls and permits.

mod follower;
mod sessions;
mod snapshot;
mod sources;

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;

use self::follower::Follower;
pub use self::snapshot::{ProblemKind, Snapshot};
use self::sources::{Announcement, Pulse};
use super::Approver;

pub struct Feed {
    snapshots: watch::Receiver<Snapshot>,
    stale: Arc<Notify>,
    announce: mpsc::UnboundedSender<Announcement>,
    /// Dropping it stops the feed.
    _tasks: JoinSet<()>,
}

impl Feed {
    pub fn start(approver: Approver) -> Self {
        let (snapshot, snapshots) = watch::channel(Snapshot::default());
        let (stale, pulse) = (Arc::new(Notify::new()), Pulse::new());
        let (announce, announced) = mpsc::unbounded_channel();
        let (list, listings) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        tasks.spawn(sources::watch_sessions(approver.clone(), announce.clone()));
        tasks.spawn(sources::list_sessions(approver.clone(), list, stale.clone(), pulse.clone()));
        tasks.spawn(sources::report_silence(approver.clone(), snapshot.clone(), pulse.clone()));
        tasks.spawn(Follower::new(approver, snapshot, pulse).run(announced, listings));
        Self { snapshots, stale, announce, _tasks: tasks }
    }

    pub fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    /// Reads every open session again, since something has changed that leaves no trace in them.
    pub fn doubt(&self) {
        let _ = self.announce.send(Announcement::Reconnected);
        self.refresh();
    }

    /// Reads the list again now, as after a vote of our own.
    pub fn refresh(&self) {
        self.stale.notify_one();
    }
}
