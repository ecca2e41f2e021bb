//! Reading each session once, and again whenever it has changed.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::sources::{Asked, Pulse};
use crate::approver::{
    Approver, ApproverError, HeldCall, LivePermit, READS_AT_ONCE, Result, State,
};
use crate::os::clock;
use crate::wire::pb::SessionMetadata;

pub struct Sessions {
    approver: Approver,
    pulse: Pulse,
    /// How far each had got when it was last read, and when that was.
    read: HashMap<String, (Progress, Instant)>,
    /// Those that have been read and not yet taken.
    pub calls: HashMap<String, HeldCall>,
    pub permits: HashMap<String, LivePermit>,
}

#[derive(Clone, Copy, PartialEq)]
struct Progress {
    state: State,
    /// The count of its messages and the time of the last, unless a restart has put them in doubt.
    /// A runtime that restarts counts from zero, so they can only be compared for equality.
    activity: Option<(u32, i64)>,
}

enum Reading {
    Call(Box<HeldCall>),
    Permit(Box<LivePermit>),
}

impl Sessions {
    pub fn new(approver: Approver, pulse: Pulse) -> Self {
        let (read, calls, permits) = Default::default();
        Self { approver, pulse, read, calls, permits }
    }

    pub fn has(&self, id: &str) -> bool {
        self.read.contains_key(id)
    }

    /// Makes every open session be read again.
    pub fn doubt(&mut self) {
        self.read.values_mut().for_each(|(progress, _)| progress.activity = None);
    }

    /// Forgets those that a listing lacks, unless they came after it.
    pub fn keep(&mut self, listed: &[SessionMetadata], asked: Asked) {
        let listed: HashSet<_> = listed.iter().map(|session| &session.session_id).collect();
        self.read.retain(|id, (_, read_at)| listed.contains(id) || *read_at >= asked.at);
        self.permits.retain(|id, _| self.read.contains_key(id));
    }

    /// Reads those of `sessions` that have changed. One that cannot be read hides no other.
    /// Without `asked`, they were announced at an unknown time.
    pub async fn update(
        &mut self,
        sessions: Vec<SessionMetadata>,
        asked: Option<Asked>,
    ) -> Result<()> {
        let now = asked.map_or_else(clock::wall_ms, |asked| asked.unix_ms);
        let has_changed = |session: &SessionMetadata| {
            let Some(&(known, read_at)) = self.read.get(&session.session_id) else { return true };
            match Progress::of(session, now) {
                seen if seen.state.has_ended() => seen.state != known.state,
                // Announcements and listings overtake each other.
                _ if known.state.has_ended() => asked.is_some_and(|asked| asked.at > read_at),
                seen => seen != known,
            }
        };
        // Reads finish in any order, so a session is read once, at its latest.
        let changed = sessions.into_iter().filter(has_changed);
        let latest: HashMap<_, _> = changed.map(|it| (it.session_id.clone(), it)).collect();
        let (approver, pulse) = (&self.approver, &self.pulse);
        let reads = stream::iter(latest).map(|(id, session)| async move {
            (
                id,
                Progress::of(&session, now),
                pulse.note(read_patiently(approver, session, now).await),
            )
        });
        let (mut reads, mut outcome) = (reads.buffer_unordered(READS_AT_ONCE), Ok(()));
        while let Some((id, progress, read)) = reads.next().await {
            match read {
                Ok(reading) => {
                    self.read.insert(id.clone(), (progress, Instant::now()));
                    match reading {
                        Some(Reading::Call(call)) => _ = self.calls.insert(id, *call),
                        Some(Reading::Permit(permit)) => _ = self.permits.insert(id, *permit),
                        None => _ = self.permits.remove(&id),
                    }
                }
                // Each of the rest would wait for its own deadline.
                Err(ApproverError::Runtime(error)) if error.is_outage() => {
                    return Err(error.into());
                }
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

impl Progress {
    fn of(session: &SessionMetadata, now: i64) -> Self {
        let activity = session.participant_activity.iter().fold((0, 0), |(count, last), one| {
            (one.message_count.wrapping_add(count), one.last_message_at_unix_ms.max(last))
        });
        Self { state: State::of(session, now), activity: Some(activity) }
    }
}

/// A session is announced a moment before its request arrives.
async fn read_patiently(
    approver: &Approver,
    session: SessionMetadata,
    now: i64,
) -> Result<Option<Reading>> {
    let is_permit = LivePermit::is_session_of_one(&session);
    let is_new = (is_permit || session.context_id.starts_with("sha256:"))
        && !session.state().has_ended()
        && now - session.started_at_unix_ms < 2000;
    let mut pauses_ms = [5, 10, 20, 40, 60].into_iter().filter(|_| is_new);
    loop {
        let reading = match is_permit {
            true => approver.read_permit(&session).await?.map(|it| Reading::Permit(it.into())),
            false => approver.fetch(session.clone(), now).await?.map(|it| Reading::Call(it.into())),
        };
        match pauses_ms.next().filter(|_| reading.is_none()) {
            Some(pause_ms) => sleep(Duration::from_millis(pause_ms)).await,
            None => return Ok(reading),
        }
    }
}
