//! The permits that approvers have given, worked out from their ballots and apart from the gate's code.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::steps::PERMIT_MS;
use crate::model::CallNumber;
use crate::model::permit::Issued;

/// Which rule decides: how many approvers it has, and how often it has been reworded.
pub type RuleMark = (usize, u32);

pub struct Permit {
    pub issued: Arc<Issued>,
    pub caller: &'static str,
    pub server: String,
    pub rule: RuleMark,
    pub until: i64,
    pub is_revoked: bool,
    pub gate_knows_it_is_over: bool,
    /// The last call that was put to the runtime.
    pub last_use: CallNumber,
}

#[derive(Default)]
pub struct Permits {
    pub given: Vec<Permit>,
    /// The calls whose use the runtime has accepted, and which have not run.
    pub redeemed: BTreeMap<CallNumber, usize>,
    /// The calls that an approver rejected before their sessions ended.
    pub rejected: BTreeSet<CallNumber>,
    /// The calls that have been put before approvers.
    pub asked: BTreeSet<CallNumber>,
}

/// `given` has what each approving ballot gave.
pub fn narrowest(given: &[Option<u64>]) -> Option<u64> {
    given.iter().try_fold(PERMIT_MS, |least, ms| Some(least.min((*ms)?)))
}

impl Permits {
    pub fn place_of(&self, id: &str) -> usize {
        self.given
            .iter()
            .position(|permit| permit.issued.permit.id == id)
            .expect("nobody gave that permit")
    }

    /// The id of the permit under which `call` runs, if it is one that a permit let through.
    pub fn on_forward(
        &mut self,
        call: CallNumber,
        (caller, server, rule): (&str, &str, RuleMark),
        now: i64,
    ) -> Option<String> {
        let permit = &self.given[self.redeemed.remove(&call)?];
        assert_eq!(
            (permit.caller, permit.server.as_str(), permit.rule),
            (caller, server, rule),
            "the permit does not cover it"
        );
        assert!(
            now < permit.until && !permit.gate_knows_it_is_over,
            "it ran under a permit that had ended"
        );
        assert!(!self.rejected.contains(&call), "a permit overrode a rejection");
        Some(permit.issued.permit.id.clone())
    }
}
