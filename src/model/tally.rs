//! The count of a call's ballots.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use super::approval::{Approval, ApprovalError, NoApprovers, OwnerTerms};
pub use super::ballot::{
    Ballot, Cast, MAX_FOLDER_BYTES, Mode, Vote, approvals, has_rejection, has_void,
};
use crate::model::call::Call;
use crate::model::keys::Keyring;
use crate::model::permit::Permit;
use crate::model::poll::{BallotBox, Checked, Poll, Sitting};
use crate::wire::pb::{Envelope, SessionStartPayload};

/// What our gate tells approvers beyond the twins' wire values, in a `SessionStart` extension.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RuleNote {
    pub description: Option<String>,
    pub threshold: Option<usize>,
    #[serde(default)]
    pub veto: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permit_ms: Option<u64>,
}

impl RuleNote {
    pub const EXTENSION: &str = "macp-mcp.rule/1";

    pub fn of(start: &SessionStartPayload) -> Self {
        let note = start.extensions.get(Self::EXTENSION);
        note.and_then(|note| serde_json::from_slice(note).ok()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Approve,
    Deny,
    /// Denied by one rejection, while the threshold could still be reached.
    Veto,
}

/// The gate's own count of the ballots on one call.
///
/// It cannot be cloned, or one session's ballots could settle another.
#[derive(Debug)]
pub struct Tally {
    call: Arc<Call>,
    approval: Arc<Approval>,
    ballots: BallotBox,
}

impl Tally {
    /// A count with no ballots yet.
    pub fn new(call: impl Into<Arc<Call>>, approval: impl Into<Arc<Approval>>) -> Self {
        Self { call: call.into(), approval: approval.into(), ballots: BallotBox::default() }
    }

    pub(crate) fn snapshot(&self) -> Self {
        Self {
            ballots: self.ballots.clone(),
            ..Self::new(self.call.clone(), self.approval.clone())
        }
    }

    /// Counts each listed approver's first ballot, so history may be replayed into it.
    pub(crate) fn count(&mut self, sitting: Sitting, envelope: &Envelope) -> bool {
        let poll = Poll {
            sitting,
            mode: self.approval.mode,
            context_id: self.call.context_id(),
            offers_permit: self.approval.permit_ms.is_some(),
            keys: &self.approval.keys,
        };
        let is_awaited = self.awaited().any(|name| *name == envelope.sender);
        let ballot = is_awaited.then(|| poll.read(envelope)).flatten();
        ballot.map(|ballot| self.ballots.put(ballot)).is_some()
    }

    /// Takes these approvers' votes away, cast or not, and says whether that is news. The count is
    /// then as if that had come before every ballot, so it does not matter when it is learnt.
    pub(crate) fn revoke(&mut self, names: &[String]) -> bool {
        let known = self.revoked();
        let is_out = |name: &&String| names.contains(name) || known.contains(name);
        let out: Vec<_> = self.approval.approvers.iter().filter(is_out).cloned().collect();
        if out == known {
            return false;
        }
        let cast = self.ballots.empty();
        out.iter().for_each(|name| self.ballots.put(Checked::revoked(name)));
        for ballot in cast.filter(|ballot| !out.iter().any(|name| name == ballot.voter())) {
            if self.verdict().is_none() {
                self.ballots.put(ballot);
            }
        }
        true
    }

    pub(crate) fn revoked(&self) -> Vec<String> {
        self.ballots.iter().filter(|it| it.is_revoked()).map(|it| it.voter.clone()).collect()
    }

    /// For a count that has no ballots yet.
    pub(crate) fn with_keys(&self, keys: Keyring) -> Self {
        Self::new(self.call.clone(), Approval { keys, ..Approval::clone(&self.approval) })
    }

    /// Quorum mode takes no Commitment against a call while, by its own count, the threshold is
    /// in reach. That count knows nothing of vetoes or signatures, so the session is cancelled.
    pub(crate) fn is_denied_by_cancelling(&self) -> bool {
        self.approval.mode == Mode::Quorum
            && match self.verdict() {
                Some(Verdict::Veto) => true,
                Some(Verdict::Deny) => has_void(&self.ballots),
                Some(Verdict::Approve) | None => false,
            }
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let approvals = approvals(&self.ballots);
        let outstanding = self.approval.approvers.len() - self.ballots.len();
        if approvals + outstanding < self.approval.threshold {
            Some(Verdict::Deny)
        } else if self.approval.veto && has_rejection(&self.ballots) {
            Some(Verdict::Veto)
        } else {
            (approvals >= self.approval.threshold).then_some(Verdict::Approve)
        }
    }

    /// How long and under which folders the approvers permit like calls: the least that any of them gave.
    pub(crate) fn narrowest_permit(&self) -> Option<(u64, BTreeSet<&str>)> {
        let offer = self.approval.permit_ms.filter(|_| self.verdict() == Some(Verdict::Approve))?;
        let approving = self.ballots.iter().filter(|ballot| ballot.vote == Vote::Approve);
        let terms: Vec<_> =
            approving.map(|ballot| ballot.permit.as_ref()).collect::<Option<_>>()?;
        let for_ms = terms.iter().map(|terms| terms.for_ms).fold(offer, u64::min);
        Some((for_ms, terms.iter().filter_map(|terms| terms.under.as_deref()).collect()))
    }

    pub(crate) fn gives(&self, permit: &Permit) -> bool {
        let dirs = permit.under.iter().map(|bound| bound.dir.as_str()).collect();
        (permit.server.as_str(), permit.tool.as_str()) == (self.call.server(), self.call.tool())
            && self.narrowest_permit() == Some((permit.for_ms, dirs))
    }

    pub(crate) fn awaited(&self) -> impl Iterator<Item = &String> {
        let voted: HashSet<_> = self.ballots.iter().map(|ballot| &ballot.voter).collect();
        self.approval.approvers.iter().filter(move |name| !voted.contains(name))
    }

    pub(crate) fn call(&self) -> &Arc<Call> {
        &self.call
    }

    pub(crate) fn approval(&self) -> &Approval {
        &self.approval
    }

    pub(crate) fn ballots(&self) -> &[Ballot] {
        &self.ballots
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;
    use prost::Message;

    use super::*;
    use crate::testing::seeded;
    use crate::wire::pb::decision;

    pub fn envelope(mode: Mode, subject: &str, voter: &str, vote: Vote) -> Envelope {
        let (kind, payload) = vote.message(mode, subject, "");
        Envelope { message_type: kind.into(), sender: voter.into(), payload, ..Envelope::default() }
    }

    #[test]
    fn a_decision_vote_is_read_in_any_case() {
        let vote = decision::VotePayload {
            proposal_id: "call".into(),
            vote: " Approve".into(),
            reason: String::new(),
        };
        let envelope = Envelope {
            message_type: "Vote".into(),
            payload: vote.encode_to_vec(),
            ..Envelope::default()
        };
        assert_eq!(
            Cast::read(&envelope, Mode::Decision, "call", false).unwrap().ballot.vote,
            Vote::Approve
        );
    }

    fn vote() -> impl Strategy<Value = Vote> {
        prop_oneof![2 => Just(Vote::Approve), 1 => Just(Vote::Reject), 1 => Just(Vote::Abstain)]
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        /// Voters 0 to 3 are listed and 4 and 5 are not. Some ballots are about something else.
        #[test]
        fn only_first_ballots_count_in_any_order(
            ballots in prop::collection::vec((0..6usize, vote(), prop::bool::weighted(0.8)), 0..14),
            threshold in 1..=4usize,
            mode in prop_oneof![Just(Mode::Quorum), Just(Mode::Decision)],
            veto: bool,
        ) {
            let names = (0..4).map(|voter| voter.to_string()).collect();
            let approval = Approval { veto, ..Approval::new(mode, names, Some(threshold)).unwrap() };
            let mut tally = Tally::new(Call::new("s", "t", "{}").unwrap(), approval);
            let subject = mode.subject(tally.call.context_id()).to_owned();
            for &(voter, vote, relevant) in ballots.iter().chain(&ballots) {
                let subject = if relevant { &subject } else { "other" };
                tally.count(Sitting::default(), &envelope(mode, subject, &voter.to_string(), vote));
            }

            let first = |voter| ballots.iter().find(|b| b.0 == voter && b.2).map(|b| b.1);
            let count = |vote| (0..4).filter(|&voter| first(voter) == vote).count();
            let vetoed = veto && count(Some(Vote::Reject)) > 0;
            let approved = count(Some(Vote::Approve)) >= threshold && !vetoed;
            let lost = count(Some(Vote::Approve)) + count(None) < threshold || vetoed;
            prop_assert_eq!(tally.verdict() == Some(Verdict::Approve), approved);
            prop_assert_eq!(tally.verdict().is_some(), approved || lost);
        }
    }
}
