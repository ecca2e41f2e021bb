//! The calls that wait for one approver, one at a time, in the order sent.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch::{self, error::RecvError};

use super::Approver;
use super::feed::{Feed, Snapshot};
use super::held_call::HeldCall;
use crate::os::clock;

/// The sessions of calls that were sent together open a little out of order.
const BURST_GAP: Duration = Duration::from_millis(200);
/// A call of this age is given even while others keep coming.
const SETTLED_AFTER_MS: i64 = 1500;

pub struct Queue {
    name: String,
    feed: Feed,
    snapshots: watch::Receiver<Snapshot>,
    given: HashSet<String>,
    /// The feed takes a moment to hear of our own votes.
    voted: HashSet<String>,
    problem: Option<String>,
}

impl Queue {
    pub fn start(approver: Approver) -> Self {
        let (name, feed) = (approver.name().to_owned(), Feed::start(approver));
        let (given, voted) = Default::default();
        Self { name, snapshots: feed.snapshots(), feed, given, voted, problem: None }
    }

    /// Every call that waits, skipped ones too, in no order.
    pub fn waiting(&self) -> Vec<Arc<HeldCall>> {
        let snapshot = self.snapshots.borrow();
        let calls = snapshot.calls.values().map(|(_, call)| call);
        let waits = |call: &&Arc<HeldCall>| {
            !call.state.has_ended()
                && call.waits_for(&self.name)
                && !self.voted.contains(&call.session_id)
        };
        calls.filter(waits).cloned().collect()
    }

    /// The first waiting call that has not been given before.
    pub fn peek(&self) -> Option<Arc<HeldCall>> {
        let fresh = self.waiting().into_iter().filter(|it| !self.given.contains(&it.session_id));
        fresh.min_by_key(|call| call.order())
    }

    pub async fn next(&mut self) -> Result<Arc<HeldCall>, RecvError> {
        let mut counted = 0;
        loop {
            let Some(call) = self.peek() else {
                self.changed().await?;
                continue;
            };
            let count = self.waiting().len();
            if count <= counted || clock::wall_ms() - call.started_at_unix_ms > SETTLED_AFTER_MS {
                self.given.insert(call.session_id.clone());
                return Ok(call);
            }
            counted = count;
            tokio::time::sleep(BURST_GAP).await;
        }
    }

    /// `call` as it now stands, whether it waits or not.
    pub fn latest(&self, call: &HeldCall) -> Option<Arc<HeldCall>> {
        self.snapshots.borrow().calls.get(&call.session_id).map(|(_, call)| call.clone())
    }

    pub fn note_vote(&mut self, id: &str) {
        self.voted.insert(id.to_owned());
        self.feed.refresh();
    }

    pub fn has_voted_on(&self, call: &HeldCall) -> bool {
        self.voted.contains(&call.session_id)
    }

    pub async fn changed(&mut self) -> Result<(), RecvError> {
        self.snapshots.changed().await?;
        let snapshot = self.snapshots.borrow_and_update();
        if self.problem != snapshot.problem {
            self.problem = snapshot.problem.clone();
            tracing::warn!("{}", self.problem.as_deref().unwrap_or("the runtime is back"));
        }
        self.given.retain(|id| snapshot.calls.contains_key(id));
        self.voted.retain(|id| snapshot.calls.contains_key(id));
        Ok(())
    }
}
