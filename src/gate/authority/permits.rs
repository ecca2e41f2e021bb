//! The live permits, and which calls each covers.

use std::collections::VecDeque;
use std::sync::Arc;

use super::holds::{Approved, Hold};
use crate::model::permit::{Issued, MAX_USES};
use crate::model::{CallNumber, Caller};
use crate::policy::{Folder, RuleText};

/// A permit that is in a Commitment, and whose own session is open.
#[derive(Debug)]
pub struct Given {
    pub issued: Arc<Issued>,
    pub folders: Vec<Folder>,
}

pub struct Live {
    pub given: Given,
    caller: Caller,
    pub rule: RuleText,
    /// The calls that have been put in its queue.
    claims: usize,
    /// Its calls are redeemed one at a time, so that they run in the order sent.
    pub queue: VecDeque<CallNumber>,
    pub is_redeeming: bool,
}

impl Live {
    pub fn new(given: Given, caller: Caller, rule: RuleText) -> Self {
        Self { given, caller, rule, claims: 0, queue: VecDeque::new(), is_redeeming: false }
    }

    pub fn id(&self) -> &str {
        &self.given.issued.permit.id
    }

    pub fn expires_at(&self) -> i64 {
        self.given.issued.permit.expires_at_unix_ms
    }

    /// Queues the call, if this covers it.
    pub fn claim(&mut self, hold: &Hold, now: i64) -> bool {
        let is_claimed = self.claims < MAX_USES && self.covers(hold, &hold.rule, now);
        self.queue.extend(is_claimed.then_some(hold.number));
        self.claims += usize::from(is_claimed);
        is_claimed
    }

    fn covers(&self, Hold { caller, call, .. }: &Hold, rule: &RuleText, now: i64) -> bool {
        let Given { issued, folders } = &self.given;
        let keeps_to_folders = || {
            let arguments = call.arguments_value();
            folders.iter().all(|folder| folder.holds(&arguments))
        };
        now < self.expires_at()
            && (caller, rule) == (&self.caller, &self.rule)
            && (call.server(), call.tool())
                == (issued.permit.server.as_str(), issued.permit.tool.as_str())
            && (folders.is_empty() || keeps_to_folders())
    }
}

/// The oldest first. A person gave each, so they are few.
#[derive(Default)]
pub struct Permits(pub(super) Vec<Live>);

impl Permits {
    /// Whether the permit that `call` relies on, if any, covers it now that `rule` decides it.
    pub fn uphold(&self, call: &Approved, rule: &RuleText, now: i64) -> bool {
        let covers =
            |id| self.0.iter().any(|live| live.id() == id && live.covers(&call.hold, rule, now));
        call.permit().is_none_or(covers)
    }

    pub fn find(&mut self, id: &str) -> Option<&mut Live> {
        self.0.iter_mut().find(|live| live.id() == id)
    }
}
