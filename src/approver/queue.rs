//! The calls that wait for one approver, one at a time, and what a typed answer means.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::Approver;
use super::feed::{Feed, Snapshot};
use super::held_call::HeldCall;
use crate::model::tally::Vote;

pub enum Answer {
    Vote(Vote, String),
    Skip,
    Quit,
}

impl Answer {
    pub fn parse(line: &str) -> Option<Self> {
        let (word, reason) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let vote = match word.to_lowercase().as_str() {
            // Neither "a moment, please" nor "no idea" is a vote.
            "a" | "y" | "yes" if reason.is_empty() => Vote::Approve,
            "approve" => Vote::Approve,
            "n" | "no" if reason.is_empty() => Vote::Reject,
            "r" | "reject" => Vote::Reject,
            "abstain" => Vote::Abstain,
            "s" | "skip" => return Some(Self::Skip),
            "q" | "quit" => return Some(Self::Quit),
            _ => return None,
        };
        Some(Self::Vote(vote, reason.trim().to_owned()))
    }
}

pub struct Queue {
    name: String,
    pub feed: Feed,
    snapshots: watch::Receiver<Snapshot>,
    given: HashSet<String>,
    problem: Option<String>,
}

impl Queue {
    pub fn start(approver: Approver) -> Self {
        let (name, feed) = (approver.name().to_owned(), Feed::start(approver));
        Self { name, snapshots: feed.snapshots(), feed, given: HashSet::new(), problem: None }
    }

    /// The oldest waiting call that has not been given before.
    pub async fn next(&mut self) -> Result<Arc<HeldCall>, watch::error::RecvError> {
        loop {
            {
                let snapshot = self.snapshots.borrow_and_update();
                if self.problem != snapshot.problem {
                    self.problem = snapshot.problem.clone();
                    tracing::warn!("{}", self.problem.as_deref().unwrap_or("the runtime is back"));
                }
                self.given.retain(|id| snapshot.calls.contains_key(id));
                let calls = snapshot.calls.values().map(|(_, call)| call);
                let waiting = calls.filter(|call| {
                    call.waits_for(&self.name) && !self.given.contains(&call.session_id)
                });
                if let Some(call) = waiting.min_by_key(|call| call.started_at_unix_ms) {
                    self.given.insert(call.session_id.clone());
                    return Ok(call.clone());
                }
            }
            self.snapshots.changed().await?;
        }
    }

    /// Completes when `call` no longer waits for this approver.
    pub async fn passed(&mut self, call: &HeldCall) {
        let is_over = |snapshot: &Snapshot| {
            snapshot.calls.get(&call.session_id).is_none_or(|(_, now)| !now.waits_for(&self.name))
        };
        let _ = self.snapshots.wait_for(is_over).await;
    }
}
