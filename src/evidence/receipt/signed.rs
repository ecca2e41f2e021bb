//! What the approvers' own signatures prove, given a policy or their keys. No runtime and no gate is trusted.

use std::collections::HashSet;
use std::sync::Arc;

use super::check::Checked;
use crate::model::Caller;
use crate::model::call::Call;
use crate::model::commitment::Reason;
use crate::model::keys::{Key, Keyring};
use crate::model::permit::Permit;
use crate::model::poll::Sitting;
use crate::model::signature::Unproven;
use crate::model::tally::{Approval, Ballot, Vote};
use crate::policy::{Decider, Effect, Folder, Policy};
use crate::wire;

pub struct Signatures<'a> {
    /// For each of the receipt's ballots.
    pub keys: Vec<Result<&'a Key, Unproven>>,
    /// The rule that the signed approvals meet. With no policy, they meet the receipt's own threshold.
    pub rule: Result<Option<(Decider, Arc<Approval>)>, Unmet>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unmet {
    #[error("it names no ballots, so none is signed")]
    NoBallots,
    #[error("the call was not approved")]
    NotApproved,
    #[error("the file leaves out the call, so it does not show what was signed")]
    NoCall,
    #[error("no rule of this policy puts that call before approvers")]
    NoRule,
    #[error(
        "{rule} needs {needed}, and {signed} of them signed an approval with a key in this policy"
    )]
    TooFew { rule: Decider, needed: String, signed: usize },
    #[error("it needs {needed} approvals, and {signed} are signed with a passkey in --keys")]
    TooFewEnrolled { needed: usize, signed: usize },
    #[error("{0} gives each approver a veto, and one has rejected the call")]
    Vetoed(Decider),
    #[error("its permit is wider than {0} and the signed approvals allow")]
    Permit(Decider),
}

impl<'a> Signatures<'a> {
    pub fn of(checked: &Checked, keyring: &'a Keyring, policy: Option<&Policy>) -> Self {
        let Some(reason) = &checked.reason else {
            return Self { keys: Vec::new(), rule: Err(Unmet::NoBallots) };
        };
        let session_id = &checked.field("session_id");
        let signer = |ballot: &Ballot| {
            let signature = ballot.signature().ok_or(Unproven::Unsigned)?;
            let sitting = Sitting { session_id, expires_at_unix_ms: signature.expires_at_unix_ms };
            let statement = sitting.statement(&reason.context_id, ballot);
            keyring.verify(&ballot.voter, &statement, &signature.by)
        };
        let keys: Vec<_> = reason.ballots.iter().map(signer).collect();
        let signed = reason.ballots.iter().zip(&keys).filter(|(_, key)| key.is_ok());
        let approvals: Vec<_> =
            signed.map(|(ballot, _)| ballot).filter(|it| it.vote == Vote::Approve).collect();
        let voters: HashSet<_> = approvals.iter().map(|ballot| &ballot.voter).collect();
        let gate =
            || Caller::new(checked.receipt["witnessed"]["initiator"].as_str().unwrap_or_default());
        let caller = reason.caller.clone().map_or_else(gate, Caller::Agent);
        let rule = match (&checked.call, policy) {
            _ if !checked.is_positive() => Err(Unmet::NotApproved),
            (None, _) => Err(Unmet::NoCall),
            (Some(call), Some(policy)) => {
                rule_met(policy, (call, &caller), &approvals, reason).map(Some)
            }
            (Some(_), None) if voters.len() >= reason.threshold.max(1) => Ok(None),
            (Some(_), None) => {
                Err(Unmet::TooFewEnrolled { needed: reason.threshold, signed: voters.len() })
            }
        };
        Self { keys, rule }
    }
}

fn rule_met(
    policy: &Policy,
    (call, caller): (&Call, &Caller),
    approvals: &[&Ballot],
    reason: &Reason,
) -> Result<(Decider, Arc<Approval>), Unmet> {
    let mut first_unmet = None;
    for rule in policy.possible_deciders(call, caller) {
        let Effect::Approve(approval) = policy.effect(rule) else { continue };
        let Ok(approval) = approval.for_owner(caller.owner(), &policy.keys) else { continue };
        let count = |counts: &dyn Fn(&Ballot) -> bool| {
            let asked = approvals.iter().filter(|it| approval.approvers.contains(&it.voter));
            asked.filter(|it| counts(it)).map(|it| &it.voter).collect::<HashSet<_>>().len()
        };
        let is_given = |permit: &Permit| {
            (permit.server.as_str(), permit.tool.as_str()) == (call.server(), call.tool())
                && approval.permit_ms.is_some_and(|longest| permit.for_ms <= longest)
                && count(&|ballot| gives(ballot, permit, call)) >= approval.threshold
        };
        let vetoes =
            |it: &Ballot| it.vote == Vote::Reject && approval.approvers.contains(&it.voter);
        let unmet = match count(&|_| true) {
            signed if signed < approval.threshold => {
                Unmet::TooFew { rule, needed: approval.summary(), signed }
            }
            _ if approval.veto && reason.ballots.iter().any(vetoes) => Unmet::Vetoed(rule),
            _ if !reason.permit.as_ref().is_none_or(is_given) => Unmet::Permit(rule),
            _ => return Ok((rule, approval)),
        };
        first_unmet.get_or_insert(unmet);
    }
    Err(first_unmet.unwrap_or(Unmet::NoRule))
}

fn gives(ballot: &Ballot, permit: &Permit, call: &Call) -> bool {
    let Some((terms, signature)) = ballot.permit.as_ref().zip(ballot.signature()) else {
        return false;
    };
    let latest_start = signature.expires_at_unix_ms.saturating_add_unsigned(wire::EXPIRY_GRACE_MS);
    let binds = |dir: &String| {
        // The gate may have bound more, through links on its own disk.
        let folder = Folder::binding(call.arguments(), dir);
        let least = folder.map(|it| it.bound().arguments).unwrap_or_default();
        let mut bounds =
            permit.under.iter().filter(|it| it.dir == *dir && !it.arguments.is_empty());
        bounds.any(|it| least.iter().all(|name| it.arguments.contains(name)))
    };
    permit.for_ms <= terms.for_ms
        && permit.expires_at_unix_ms <= latest_start.saturating_add_unsigned(permit.for_ms)
        && terms.under.as_ref().is_none_or(binds)
}
