//! The calls that wait: for approvers, or for their caller to come back.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::gate::classify::Round;
use crate::gate::limits::MAX_ROUNDS;
use crate::gate::refusal::Refusal;
use crate::macp::session::{Grant, Proof};
use crate::model::call::Call;
use crate::model::tally::Approval;
use crate::model::{CallNumber, Caller, Source, Upstream};
use crate::policy::{Decider, RuleText};

pub type Decision = Result<Grant, Refusal>;

pub struct Hold {
    pub number: CallNumber,
    pub caller: Caller,
    /// Of the request that waits, or that last did.
    pub upstream: Upstream,
    pub call: Arc<Call>,
    pub source: Box<Source>,
    pub rule: RuleText,
    /// Of its result.
    pub label: Option<Arc<str>>,
    pub approval: Arc<Approval>,
    /// The call never runs after this.
    pub expires_at: i64,
    pub session_id: Option<String>,
    pub awaited: Vec<String>,
    /// Its round trips so far, each of which ended in `input_required`.
    pub rounds: u32,
    /// Of the largest request that has waited on it.
    pub bytes: usize,
}

impl Hold {
    pub fn has_run(&self) -> bool {
        self.rounds > 0
    }

    /// Its upstream has answered `input_required`. Whether the approval covers another round.
    pub fn end_round(&mut self) -> bool {
        self.rounds += 1;
        self.rounds < MAX_ROUNDS
    }
}

/// A hold that has its grant and a waiting request, and has left the authority to be admitted.
pub struct Approved {
    pub grant: Grant,
    pub hold: Hold,
}

impl Approved {
    pub fn tool(&self) -> &str {
        self.grant.call().tool()
    }

    pub fn permit(&self) -> Option<&str> {
        match self.grant.proof() {
            Proof::Approval { .. } => None,
            Proof::Permit(issued) => Some(&issued.permit.id),
        }
    }

    pub fn lapse(&self) -> Refusal {
        match self.grant.proof() {
            Proof::Approval { session_id, .. } => Refusal::approval_lapsed(self.tool(), session_id),
            Proof::Permit(issued) => Refusal::permit_unused(self.tool(), &issued.permit.id),
        }
    }

    pub fn superseded(&self, by: Decider) -> Refusal {
        self.permit().map_or_else(|| Refusal::superseded(self.tool(), by), |_| self.lapse())
    }

    /// Its request has stopped waiting during admission.
    pub fn unattended(&self) -> Refusal {
        let kept = || self.stop(Refusal::not_yet_forwarded(self.tool(), self.hold.has_run()));
        self.permit().map_or_else(kept, |_| self.lapse())
    }

    /// `refusal`, saying which approval it leaves unused.
    pub fn stop(&self, refusal: Refusal) -> Refusal {
        match self.grant.proof() {
            Proof::Approval { session_id, ballots, .. } => {
                refusal.in_session(session_id, ballots, None)
            }
            Proof::Permit(_) => refusal,
        }
    }
}

pub enum Stage {
    /// A request waits for it.
    Attended,
    /// A retry waits for it, and would take the approval of any hold that it could have taken up.
    Retried(Round),

    /// The same caller's identical call in this round may take it up, with its decision if it has one.
    Parked(Round, Option<Box<Decision>>),
}

#[derive(PartialEq, Eq, Hash)]
struct Claim {
    caller: Caller,
    context_id: String,
    round: Round,
}

impl Claim {
    fn new(caller: &Caller, call: &Call, round: &Round) -> Self {
        Self {
            caller: caller.clone(),
            context_id: call.context_id().to_owned(),
            round: round.clone(),
        }
    }
}

type Index = HashMap<Claim, BTreeSet<CallNumber>>;

#[derive(Default)]
pub struct Holds {
    slots: HashMap<CallNumber, (Hold, Stage)>,
    bytes: usize,
    by_caller: HashMap<Caller, usize>,
    parked: Index,
    retried: Index,
    /// When each parked decision is given up.
    lapses: BTreeSet<(i64, CallNumber)>,
}

impl Holds {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn count_of(&self, caller: &Caller) -> usize {
        self.by_caller.get(caller).copied().unwrap_or_default()
    }

    pub fn get(&self, call: CallNumber) -> Option<&Hold> {
        self.slots.get(&call).map(|(hold, _)| hold)
    }

    pub fn is_attended(&self, call: CallNumber) -> bool {
        self.slots.get(&call).is_some_and(|(_, stage)| !matches!(stage, Stage::Parked(..)))
    }

    pub fn next_lapse(&self) -> Option<(i64, CallNumber)> {
        self.lapses.first().copied()
    }

    /// The hold that this caller's identical call has left behind. An approved one comes first.
    pub fn parked_for(
        &self,
        caller: &Caller,
        call: &Call,
        round: &Round,
        fits: impl Fn(&Hold) -> bool,
    ) -> Option<CallNumber> {
        let slots =
            self.parked.get(&Claim::new(caller, call, round))?.iter().map(|call| &self.slots[call]);
        let is_approved =
            |stage: &Stage| matches!(stage, Stage::Parked(_, Some(decision)) if decision.is_ok());
        let best =
            slots.filter(|(hold, _)| fits(hold)).min_by_key(|(_, stage)| !is_approved(stage));
        best.map(|(hold, _)| hold.number)
    }

    /// An identical hold on which a retry waits.
    pub fn retried_like(&self, hold: &Hold, round: &Round) -> Option<CallNumber> {
        let calls = self.retried.get(&Claim::new(&hold.caller, &hold.call, round))?;
        calls.iter().copied().find(|call| self.slots[call].0.approval == hold.approval)
    }

    /// In the order that they came.
    pub fn all_parked(&self) -> impl Iterator<Item = &Hold> {
        let numbers: BTreeSet<_> = self.parked.values().flatten().collect();
        numbers.into_iter().map(|call| &self.slots[call].0)
    }

    /// With [`Self::take`], this keeps the indexes in step with the holds.
    pub fn put(&mut self, hold: Hold, stage: Stage) {
        if let Some((index, claim)) = self.index_of(&hold, &stage) {
            index.entry(claim).or_default().insert(hold.number);
        }
        if let Stage::Parked(_, Some(_)) = stage {
            self.lapses.insert((hold.expires_at, hold.number));
        }
        self.bytes += hold.bytes;
        *self.by_caller.entry(hold.caller.clone()).or_default() += 1;
        self.slots.insert(hold.number, (hold, stage));
    }

    pub fn take(&mut self, call: CallNumber) -> Option<(Hold, Stage)> {
        let (hold, stage) = self.slots.remove(&call)?;
        self.bytes -= hold.bytes;
        self.by_caller.get_mut(&hold.caller).into_iter().for_each(|count| *count -= 1);
        self.lapses.remove(&(hold.expires_at, call));
        if let Some((index, claim)) = self.index_of(&hold, &stage)
            && index.get_mut(&claim).is_some_and(|calls| calls.remove(&call) && calls.is_empty())
        {
            index.remove(&claim);
        }
        Some((hold, stage))
    }

    fn index_of(&mut self, hold: &Hold, stage: &Stage) -> Option<(&mut Index, Claim)> {
        let (index, round) = match stage {
            Stage::Attended => return None,
            Stage::Retried(round) => (&mut self.retried, round),
            Stage::Parked(round, _) => (&mut self.parked, round),
        };
        Some((index, Claim::new(&hold.caller, &hold.call, round)))
    }
}
