//! The single-use permission to run one call.

use std::sync::Arc;

use super::{Basis, Committed, Session};
use crate::model::call::Call;
use crate::model::permit::Issued;
use crate::model::tally::{Ballot, Mode, Tally, Verdict};

/// Permission to run one call, once.
///
/// Only [`Session::into_grant`] makes one. It cannot be cloned, and forwarding consumes it.
#[derive(Debug)]
pub struct Grant {
    call: Arc<Call>,
    proof: Proof,
}

/// Why a call may run.
#[derive(Clone, Debug)]
pub(crate) enum Proof {
    /// Its approvers decided this very call.
    Approval { session_id: String, mode: Mode, commitment_hash: String, ballots: Vec<Ballot> },
    /// Nobody saw it. They approved another, and permitted those like it.
    Permit(Arc<Issued>),
}

/// What is left of a grant once its call has been forwarded.
#[derive(Debug)]
pub struct Spent(Grant);

impl Session<Committed> {
    /// The grant, if our own count reached the threshold. A declared outcome has none.
    pub fn into_grant(self) -> Option<Grant> {
        let Basis::Counted(tally) = self.phase.basis else { return None };
        Grant::from_count(&tally, self.core.id, self.phase.hash)
    }
}

impl Grant {
    fn from_count(tally: &Tally, session_id: String, commitment_hash: String) -> Option<Self> {
        let (mode, ballots) = (tally.approval().mode, tally.ballots().to_vec());
        let proof = Proof::Approval { session_id, mode, commitment_hash, ballots };
        (tally.verdict() == Some(Verdict::Approve))
            .then(|| Self { call: tally.call().clone(), proof })
    }

    /// Skips the runtime, for tests in virtual time.
    #[cfg(test)]
    pub(crate) fn uncommitted(tally: &Tally, session_id: &str) -> Option<Self> {
        Self::from_count(tally, session_id.to_owned(), "sha256:test".to_owned())
    }

    pub(super) fn under_permit(call: Arc<Call>, issued: Arc<Issued>) -> Self {
        Self { call, proof: Proof::Permit(issued) }
    }

    #[cfg(test)]
    pub(crate) fn unredeemed(call: Arc<Call>, issued: Arc<Issued>) -> Self {
        Self::under_permit(call, issued)
    }

    /// The call that was approved.
    pub fn call(&self) -> &Call {
        &self.call
    }

    /// The RFC-MACP-0013 hash of the Commitment that approved it.
    pub fn commitment_hash(&self) -> &str {
        match &self.proof {
            Proof::Approval { commitment_hash, .. } => commitment_hash,
            Proof::Permit(issued) => &issued.commitment_hash,
        }
    }

    pub(crate) fn proof(&self) -> &Proof {
        &self.proof
    }

    pub(crate) fn spend(self) -> Spent {
        Spent(self)
    }
}

impl Spent {
    pub(crate) fn proof(&self) -> &Proof {
        &self.0.proof
    }

    /// One approval covers every round trip of a call. Only for an upstream that has answered
    /// `input_required`, which says that the call is not finished.
    pub(crate) fn next_round(self) -> Grant {
        self.0
    }
}
