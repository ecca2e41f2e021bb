//! A live view of one approver's calls.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::{Approver, HeldCall, LivePermit, READS_AT_ONCE, Result, State};
use crate::model::tally;
use crate::os::clock;
use crate::wire::pb::SessionMetadata;

/// Ballots and expiry raise no event, so the list is also read this often.
const RELIST_EVERY: Duration = Duration::from_secs(1);
const ENDED_CALLS_KEPT: usize = 200;

#[derive(Default)]
pub struct Snapshot {
    /// Rises with every change. Zero until the first listing has succeeded or failed.
    pub version: u64,
    /// By session id, each with the version at which it last changed.
    pub calls: BTreeMap<String, (u64, Arc<HeldCall>)>,
    /// The version at which a call last left `calls`.
    pub pruned_at: u64,
    /// Why the calls may be out of date.
    pub problem: Option<String>,
    pub problem_kind: Option<ProblemKind>,
    /// The first to end comes first.
    pub permits: Vec<LivePermit>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProblemKind {
    Outage,
    /// Waiting will not mend it.
    Token,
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
    /// How far each session had got when it was last read, and when that was.
    read: HashMap<String, (Progress, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Progress {
    state: State,
    messages: u32,
}

struct Listing {
    asked_at: Instant,
    sessions: Result<Vec<SessionMetadata>>,
}

impl Feed {
    pub fn start(approver: Approver) -> Self {
        let (snapshot, snapshots) = watch::channel(Snapshot::default());
        let stale = Arc::new(Notify::new());
        let (announce, announced) = mpsc::unbounded_channel();
        let (list, listings) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch_sessions(approver.clone(), announce));
        tasks.spawn(list_sessions(approver.clone(), list, stale.clone()));
        let follower = Follower { approver, snapshot, read: HashMap::new() };
        tasks.spawn(follower.run(announced, listings));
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
        mut listings: mpsc::Receiver<Listing>,
    ) {
        let mut batch = Vec::new();
        loop {
            let has_listed = self.snapshot.borrow().version > 0;
            tokio::select! {
                Some(listing) = listings.recv() => {
                    let problem = self.reconcile(listing).await.err().map(|error| error.to_string());
                    self.publish(|snapshot| {
                        let changed = snapshot.version == 0 || snapshot.problem != problem;
                        snapshot.problem = problem;
                        changed
                    });
                }
                1.. = announced.recv_many(&mut batch, READS_AT_ONCE), if has_listed => {
                    // The next listing tries a failed read again, and reports it.
                    let _ = self.update(std::mem::take(&mut batch)).await;
                }
                else => return,
            }
        }
    }

    /// `change` says whether it changed anything.
    fn publish(&self, change: impl FnOnce(&mut Snapshot) -> bool) {
        self.snapshot.send_if_modified(|snapshot| {
            let changed = change(snapshot);
            snapshot.version += u64::from(changed);
            changed
        });
    }

    async fn reconcile(&mut self, Listing { asked_at, sessions }: Listing) -> Result<()> {
        let mut sessions = sessions?;
        sessions.retain(|session| self.approver.is_asked_in(session));
        sessions.sort_by_key(|session| -session.started_at_unix_ms);
        let (now, mut ended) = (clock::wall_ms(), 0);
        sessions.retain(|session| {
            let has_ended = State::of(session, now).has_ended();
            ended += usize::from(has_ended);
            !has_ended || ended <= ENDED_CALLS_KEPT
        });
        let listed: HashSet<_> = sessions.iter().map(|session| &session.session_id).collect();
        self.read.retain(|id, (_, read_at)| listed.contains(id) || *read_at >= asked_at);
        self.publish(|snapshot| {
            let before = snapshot.calls.len();
            snapshot.calls.retain(|id, _| self.read.contains_key(id));
            let is_pruned = snapshot.calls.len() < before;
            if is_pruned {
                snapshot.pruned_at = snapshot.version + 1;
            }
            is_pruned
        });
        self.update(sessions).await
    }

    /// Reads those of `sessions` that have changed. One that cannot be read hides no other.
    async fn update(&mut self, mut sessions: Vec<SessionMetadata>) -> Result<()> {
        let now = clock::wall_ms();
        sessions.retain(|session| {
            let known = self.read.get(&session.session_id);
            known.is_none_or(|(known, _)| Progress::of(session, now).is_after(*known))
        });
        // Reads finish in any order, so a session is read once, at its latest.
        let latest: HashMap<_, _> =
            sessions.into_iter().map(|session| (session.session_id.clone(), session)).collect();
        let approver = &self.approver;
        let reads = stream::iter(latest).map(|(id, session)| async move {
            (id, Progress::of(&session, now), fetch_patiently(approver, session).await)
        });
        let reads: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).collect().await;

        let (mut calls, mut outcome) = (Vec::new(), Ok(()));
        for (id, progress, read) in reads {
            match read {
                Ok(call) => {
                    self.read.insert(id, (progress, Instant::now()));
                    calls.extend(call);
                }
                Err(error) => outcome = Err(error),
            }
        }
        self.publish(|snapshot| {
            let changed = !calls.is_empty();
            for mut call in calls {
                if let Some((_, earlier)) = snapshot.calls.get(&call.session_id) {
                    restore_compacted(&mut call, earlier);
                }
                let entry = (snapshot.version + 1, Arc::new(call));
                snapshot.calls.insert(entry.1.session_id.clone(), entry);
            }
            changed
        });
        outcome
    }
}

impl Progress {
    fn of(session: &SessionMetadata, now: i64) -> Self {
        let messages = session.participant_activity.iter().map(|a| a.message_count).sum();
        Self { state: State::of(session, now), messages }
    }

    /// Announcements and listings may overtake each other.
    fn is_after(self, known: Self) -> bool {
        self != known
            && (self.state.has_ended() || !known.state.has_ended())
            && self.messages >= known.messages
    }
}

/// A runtime may discard a session's history as it ends. What was verified before still holds.
fn restore_compacted(call: &mut HeldCall, earlier: &HeldCall) {
    if call.flaw.is_some() && call.state.has_ended() && call.context_id == earlier.context_id {
        let (state, commitment_hash) = (call.state, call.commitment_hash.take());
        let ballots = std::mem::take(&mut call.ballots);
        *call = HeldCall { state, commitment_hash, ..earlier.clone() };
        if !ballots.is_empty() {
            (call.approvals, call.ballots) = (tally::approvals(&ballots), ballots);
        }
    }
}

/// A task of its own, so that a long listing does not hold up a new call.
async fn list_sessions(approver: Approver, list: mpsc::Sender<Listing>, stale: Arc<Notify>) {
    while let Ok(slot) = list.reserve().await {
        slot.send(Listing {
            asked_at: Instant::now(),
            sessions: approver.client.sessions().await.map_err(Into::into),
        });
        let _ = timeout(RELIST_EVERY, stale.notified()).await;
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
