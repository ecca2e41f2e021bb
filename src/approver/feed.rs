//! A live view of one approver's calls.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Approver, HeldCall, READS_AT_ONCE, Result, State};
use crate::clock;
use crate::pb::SessionMetadata;

/// Ballots and expiry raise no event, so the list is also read this often.
const RELIST_EVERY: Duration = Duration::from_secs(1);
const ENDED_CALLS_KEPT: usize = 200;

#[derive(Default)]
pub struct Snapshot {
    /// Rises with every change. Zero until the first listing has succeeded or failed.
    pub version: u64,
    /// By session id, each with the version at which it last changed.
    pub calls: BTreeMap<String, (u64, Arc<HeldCall>)>,
    /// Why the calls may be out of date.
    pub problem: Option<String>,
}

pub struct Feed {
    snapshots: watch::Receiver<Snapshot>,
    stale: Arc<Notify>,
    /// Dropping it stops the feed.
    _tasks: JoinSet<()>,
}

struct Follower {
    approver: Approver,
    snapshot: watch::Sender<Snapshot>,
    /// The state and message count at which each session was last read.
    read_at: HashMap<String, (State, u32)>,
}

impl Feed {
    pub fn start(approver: Approver) -> Self {
        let (snapshot, snapshots) = watch::channel(Snapshot::default());
        let stale = Arc::new(Notify::new());
        let (announce, announced) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        tasks.spawn(watch_sessions(approver.clone(), announce));
        let follower = Follower { approver, snapshot, read_at: HashMap::new() };
        tasks.spawn(follower.run(announced, stale.clone()));
        Self { snapshots, stale, _tasks: tasks }
    }

    pub fn snapshots(&self) -> watch::Receiver<Snapshot> {
        self.snapshots.clone()
    }

    /// Reads the list again now, as after a vote of our own.
    pub fn refresh(&self) {
        self.stale.notify_one();
    }
}

impl Follower {
    async fn run(
        mut self,
        mut announced: mpsc::UnboundedReceiver<SessionMetadata>,
        stale: Arc<Notify>,
    ) {
        let (mut relist_at, mut batch) = (Instant::now(), Vec::new());
        loop {
            let relists = tokio::select! {
                biased;
                () = sleep_until(relist_at) => true,
                () = stale.notified() => true,
                _ = announced.recv_many(&mut batch, READS_AT_ONCE) => false,
            };
            let outcome = if relists {
                self.relist().await
            } else {
                self.update(std::mem::take(&mut batch)).await
            };
            if relists {
                relist_at = Instant::now() + RELIST_EVERY;
            }
            let problem = outcome.err().map(|error| error.to_string());
            self.snapshot.send_if_modified(|snapshot| {
                let changed = snapshot.version == 0 || (relists && snapshot.problem != problem);
                if changed {
                    (snapshot.version, snapshot.problem) = (snapshot.version + 1, problem);
                }
                changed
            });
        }
    }

    async fn relist(&mut self) -> Result<()> {
        let mut sessions = self.approver.client.sessions().await?;
        sessions.retain(|session| self.approver.is_asked_in(session));
        sessions.sort_by_key(|session| -session.started_at_unix_ms);
        let (now, mut ended) = (clock::wall_ms(), 0);
        sessions.retain(|session| {
            let has_ended = State::of(session, now).has_ended();
            ended += usize::from(has_ended);
            !has_ended || ended <= ENDED_CALLS_KEPT
        });
        let listed: HashSet<_> =
            sessions.iter().map(|session| session.session_id.clone()).collect();
        self.read_at.retain(|id, _| listed.contains(id));
        self.update(sessions).await?;
        self.snapshot.send_if_modified(|snapshot| {
            let before = snapshot.calls.len();
            snapshot.calls.retain(|id, _| listed.contains(id));
            snapshot.version += u64::from(snapshot.calls.len() < before);
            snapshot.calls.len() < before
        });
        Ok(())
    }

    /// Reads those of `sessions` that have changed.
    async fn update(&mut self, mut sessions: Vec<SessionMetadata>) -> Result<()> {
        let now = clock::wall_ms();
        let mark = |session: &SessionMetadata| {
            (
                State::of(session, now),
                session.participant_activity.iter().map(|a| a.message_count).sum(),
            )
        };
        // An announcement may be older than the last listing.
        let is_news = |(state, messages): (State, u32), known: &(State, u32)| {
            (state, messages) != *known
                && (state.has_ended() || !known.0.has_ended())
                && messages >= known.1
        };
        sessions.retain(|session| {
            self.read_at.get(&session.session_id).is_none_or(|known| is_news(mark(session), known))
        });
        let marks: Vec<_> =
            sessions.iter().map(|session| (session.session_id.clone(), mark(session))).collect();
        let reads = stream::iter(sessions).map(|session| fetch_patiently(&self.approver, session));
        let calls: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        self.read_at.extend(marks);
        if calls.iter().any(Option::is_some) {
            self.snapshot.send_modify(|snapshot| {
                snapshot.version += 1;
                let calls = calls.into_iter().flatten();
                snapshot.calls.extend(
                    calls.map(|call| (call.session_id.clone(), (snapshot.version, Arc::new(call)))),
                );
            });
        }
        Ok(())
    }
}

/// A session is announced a moment before its request arrives.
async fn fetch_patiently(
    approver: &Approver,
    session: SessionMetadata,
) -> Result<Option<HeldCall>> {
    let is_new = session.context_id.starts_with("sha256:")
        && clock::wall_ms() - session.started_at_unix_ms < 2000;
    for pause_ms in [5, 10, 20, 40, 60].into_iter().filter(|_| is_new) {
        if let Some(call) = approver.fetch(session.clone()).await? {
            return Ok(Some(call));
        }
        sleep(Duration::from_millis(pause_ms)).await;
    }
    approver.fetch(session).await
}

/// Announces new and just-ended sessions. Whatever a lost stream misses, the next listing has.
async fn watch_sessions(approver: Approver, announce: mpsc::UnboundedSender<SessionMetadata>) {
    let mut open = HashSet::new();
    loop {
        if let Ok(mut sessions) = approver.client.watch_sessions().await {
            while let Some(session) = sessions.next().await {
                let id = &session.session_id;
                let is_news = match session.state().has_ended() {
                    _ if !approver.is_asked_in(&session) => false,
                    true => open.remove(id),
                    false => open.insert(id.clone()),
                };
                if is_news {
                    let _ = announce.send(session);
                }
            }
        }
        sleep(Duration::from_millis(250)).await;
    }
}
