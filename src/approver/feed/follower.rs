//! Putting together what the runtime and the ledger say, and publishing what has changed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::sessions::Sessions;
use super::snapshot::Snapshot;
use super::sources::{Announcement, Listing, Pulse};
use crate::approver::ledger::{Findings, Lead, Ledger};
use crate::approver::standing::{Link, standings};
use crate::approver::{Approver, ApproverError, CallerState, HeldCall, LivePermit, READS_AT_ONCE};
use crate::approver::{Result, Run, State, repeats};
use crate::model::tally;
use crate::os::clock;

const ENDED_CALLS_KEPT: usize = 200;
/// How often logs and gates are looked at, if nothing else happens.
const LOOK_EVERY: Duration = Duration::from_millis(1100);
const LOOK_EVERY_WHILE_RUNNING: Duration = Duration::from_millis(200);
/// A longer look at the logs goes on in the background, and holds up no call.
const LEDGER_PATIENCE: Duration = Duration::from_millis(500);

pub struct Follower {
    approver: Approver,
    snapshot: watch::Sender<Snapshot>,
    pulse: Pulse,
    sessions: Sessions,
    /// How the last listing failed.
    failure: Option<ApproverError>,
    /// The lookup has it while there is one.
    ledger: Ledger,
    lookup: Option<JoinHandle<(Ledger, Findings)>>,
    findings: Findings,
}

impl Follower {
    pub fn new(approver: Approver, snapshot: watch::Sender<Snapshot>, pulse: Pulse) -> Self {
        let sessions = Sessions::new(approver.clone(), pulse.clone());
        let (failure, ledger, lookup, findings) = Default::default();
        Self { approver, snapshot, pulse, sessions, failure, ledger, lookup, findings }
    }

    pub async fn run(
        mut self,
        mut announced: mpsc::UnboundedReceiver<Announcement>,
        mut listings: mpsc::Receiver<Listing>,
    ) {
        let mut batch = Vec::new();
        loop {
            let has_listed = self.snapshot.borrow().version > 0;
            let is_busy = self.snapshot.borrow().calls.values().any(|(_, call)| is_under_way(call));
            let pause = if is_busy { LOOK_EVERY_WHILE_RUNNING } else { LOOK_EVERY };
            tokio::select! {
                Some(listing) = listings.recv() => self.failure = self.reconcile(listing).await.err(),
                1.. = announced.recv_many(&mut batch, READS_AT_ONCE), if has_listed => {
                    self.hear(std::mem::take(&mut batch)).await;
                }
                () = sleep(pause), if has_listed => {}
                else => return,
            }
            self.restore_compacted();
            self.consult_ledger().await;
            self.publish();
        }
    }

    async fn reconcile(&mut self, Listing { asked, sessions }: Listing) -> Result<()> {
        let mut sessions = sessions.inspect_err(|_| self.sessions.doubt())?;
        sessions.retain(|session| {
            let is_ended_permit =
                LivePermit::is_session_of_one(session) && session.state().has_ended();
            self.approver.is_asked_in(session) && !is_ended_permit
        });
        repeats::keep_relevant(&mut sessions, ENDED_CALLS_KEPT, asked.unix_ms);
        self.sessions.keep(&sessions, asked);
        self.sessions.update(sessions, Some(asked)).await
    }

    async fn hear(&mut self, announcements: Vec<Announcement>) {
        let mut sessions = Vec::new();
        for announcement in announcements {
            match announcement {
                Announcement::Session(session) => sessions.push(*session),
                Announcement::Reconnected => self.sessions.doubt(),
            }
        }
        // The next listing tries a failed read again, and reports it.
        let _ = self.sessions.update(sessions, None).await;
    }

    /// A runtime may discard a session's history as it ends. What was verified before still holds.
    fn restore_compacted(&mut self) {
        let snapshot = self.snapshot.borrow();
        for call in self.sessions.calls.values_mut().filter(|call| call.is_compacted) {
            let Some((_, earlier)) = snapshot.calls.get(&call.session_id) else { continue };
            if call.state.has_ended() && call.context_id == earlier.context_id {
                let mut ballots = std::mem::take(&mut call.ballots);
                for ballot in &mut ballots {
                    let seen = earlier.ballots.iter().find(|it| it.voter == ballot.voter);
                    seen.into_iter().for_each(|seen| ballot.clone_from(seen));
                }
                *call = HeldCall {
                    state: call.state,
                    commitment_hash: call.commitment_hash.take(),
                    granted_permit: call.granted_permit.take(),
                    anchored_in: call.anchored_in.take(),
                    ..HeldCall::clone(earlier)
                };
                if !ballots.is_empty() {
                    (call.approvals, call.ballots) = (tally::approvals(&ballots), ballots);
                }
            }
        }
    }

    async fn consult_ledger(&mut self) {
        let patience = if self.lookup.is_some() { Duration::ZERO } else { LEDGER_PATIENCE };
        let lookup = self.lookup.get_or_insert_with(|| {
            let (snapshot, read) = (self.snapshot.borrow(), &self.sessions.calls);
            let known = snapshot.calls.iter().filter(|(id, _)| !read.contains_key(*id));
            let calls = known.map(|(_, (_, call))| &**call).chain(read.values());
            let leads = calls.filter_map(Lead::of).collect();
            let mut ledger = std::mem::take(&mut self.ledger);
            spawn_blocking(move || {
                let findings = ledger.look_up(leads);
                (ledger, findings)
            })
        });
        if let Ok(done) = timeout(patience, lookup).await {
            (self.ledger, self.findings) = done.unwrap_or_default();
            self.lookup = None;
        }
    }

    fn publish(&mut self) {
        let now = clock::wall_ms();
        let mut permits: Vec<_> = self.sessions.permits.values().cloned().collect();
        permits.retain(|live| now < live.issued.permit.expires_at_unix_ms && live.has_its_gate());
        permits.sort_by_key(|live| {
            (live.issued.permit.expires_at_unix_ms, live.issued.permit.id.clone())
        });
        let silence = self.pulse.silence(&self.approver);
        let problem = self.failure.as_ref().or(silence.as_ref());
        let link = if problem.is_some() { Link::CutOff } else { Link::Live };

        self.snapshot.send_if_modified(|snapshot| {
            let version = snapshot.version + 1;
            let mut is_changed = snapshot.set_problem(problem) | (snapshot.permits != permits);
            snapshot.permits = permits;
            let before = snapshot.calls.len();
            snapshot.calls.retain(|id, _| self.sessions.has(id));
            if snapshot.calls.len() < before {
                (snapshot.pruned_at, is_changed) = (version, true);
            }
            for (id, mut call) in self.sessions.calls.drain() {
                let known = snapshot.calls.get(&id).map(|(_, known)| &**known);
                known.inspect(|known| call.set_standing(known.standing()));
                // A session is often read again with nothing new in it.
                if known != Some(&call) {
                    snapshot.calls.insert(id, (version, Arc::new(call)));
                }
            }

            let calls: Vec<_> = snapshot.calls.values().map(|(_, call)| &**call).collect();
            let standings = standings(&calls, &self.findings, link);
            for ((changed_at, call), standing) in snapshot.calls.values_mut().zip(standings) {
                if call.standing() != standing {
                    Arc::make_mut(call).set_standing(standing);
                    *changed_at = version;
                }
                is_changed |= *changed_at == version;
            }
            is_changed |= snapshot.version == 0;
            snapshot.version += u64::from(is_changed);
            is_changed
        });
    }
}

fn is_under_way(call: &HeldCall) -> bool {
    call.run == Run::Running
        || call.state == State::Approved && call.caller == Some(CallerState::Waiting)
}
