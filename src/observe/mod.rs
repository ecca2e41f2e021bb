//! What happens at a gate, as values, and the sinks that tell people of it.

mod delivery;
mod desktop;
mod drift;
mod drift_note;
pub mod log;
mod webhook;

use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

pub use self::desktop::Desktop;
pub use self::drift::{Drift, DriftKind};
pub use self::drift_note::{DriftNote, NoteWriter};
pub use self::webhook::{Webhook, WebhookError};
use crate::model::call::Call;
use crate::model::permit::Issued;
use crate::model::tally::{Approval, Ballot};
use crate::model::{Agent, Outcome};
use crate::policy::Policy;

#[derive(Debug)]
pub enum Event {
    /// Approvers can now vote on the call.
    Held {
        call: Arc<Call>,
        caller: Option<Agent>,
        approval: Arc<Approval>,
        session_id: String,
        expires_at: i64,
    },
    /// Its session is over.
    Decided {
        call: Arc<Call>,
        caller: Option<Agent>,
        session_id: String,
        ballots: Vec<Ballot>,
        verdict: Verdict,
    },
    PermitGiven(Arc<Issued>),
    /// It needs no decision of its own.
    Permitted {
        call: Arc<Call>,
        caller: Option<Agent>,
        permit: String,
    },
    PermitEnded {
        permit: String,
        why: String,
    },
    /// The gate has taken another policy.
    Reloaded {
        changes: usize,
    },
    /// It was refused, and had no session.
    Refused {
        server: String,
        tool: String,
        caller: Option<Agent>,
        why: String,
    },
    /// It was approved, or with no session of its own permitted, and failed a later check.
    Stopped {
        session_id: Option<String>,
        why: String,
    },
    TimedOut {
        why: String,
    },
    ServerFailed {
        server: String,
        status: ExitStatus,
    },
    /// A server differs from its pins. A gate reports each drift once.
    Drifted {
        server: String,
        drifts: Vec<Drift>,
        /// What the client said of itself, as in the `params` of an `initialize`.
        greeting: String,
    },
    /// Something amiss with a peer, the policy or the disk, outside the life of any call.
    Trouble(String),
}

#[derive(Debug)]
pub enum Verdict {
    Approved {
        commitment_hash: String,
    },
    Refused {
        outcome: Outcome,
        why: String,
    },
    /// It was left undecided, because this permit covers the call.
    Covered {
        permit: String,
    },
}

impl Verdict {
    pub fn name(&self) -> String {
        match self {
            Self::Approved { .. } => "approved".to_owned(),
            Self::Refused { outcome, .. } => outcome.to_string(),
            Self::Covered { .. } => "permitted".to_owned(),
        }
    }
}

/// A sink never makes the gate wait: what it has no room for, it drops.
pub trait Sink: Send {
    fn hear(&self, event: &Event);

    /// The gate has been reloaded with this policy.
    fn take_policy(&self, _policy: &Policy) {}

    /// Delivers what is queued, for at most `patience`.
    fn close(self: Box<Self>, _patience: Duration) {}
}
