//! Who must approve a call.

use std::collections::HashSet;
use std::sync::Arc;

use super::ballot::Mode;
use crate::model::keys::Keyring;
use crate::wire;

const MAX_APPROVERS: usize = 999;

/// Who decides a call, and how many of them must approve.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Approval {
    pub(crate) mode: Mode,
    pub(crate) approvers: Vec<String>,
    /// Of those approvers who must sign.
    pub(crate) keys: Keyring,
    pub(crate) threshold: usize,
    pub(crate) veto: bool,
    pub(crate) ttl_ms: u64,
    /// The longest permit that approvers may give.
    pub(crate) permit_ms: Option<u64>,
    pub(crate) policy_version: String,
    pub(crate) description: Option<String>,
    /// Set only in a rule, whose approvers then depend on the caller.
    pub(crate) owner: Option<OwnerTerms>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OwnerTerms {
    /// Otherwise the owner is excluded.
    pub is_asked: bool,
    /// As the rule gives it.
    pub threshold: Option<usize>,
}

/// Why a rule has nobody to ask about one caller's call.
#[derive(Debug, thiserror::Error)]
pub enum NoApprovers {
    #[error("it asks the caller's owner, and this caller has none")]
    NoOwner,
    #[error("it excludes the caller's owner, {0}, which leaves too few approvers")]
    TooFew(String),
    #[error("it asks the caller's owner, {0}, and too few others to reach its threshold")]
    Overlap(String),
}

/// Why approvers and a threshold cannot decide anything.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {why}")]
pub struct ApprovalError {
    pub(crate) field: &'static str,
    pub(crate) why: String,
}

impl Approval {
    /// Without a `threshold`, more than half must approve.
    pub fn new(
        mode: Mode,
        approvers: Vec<String>,
        threshold: Option<usize>,
    ) -> Result<Self, ApprovalError> {
        let count = approvers.len();
        let threshold = threshold.unwrap_or(count / 2 + 1);
        let mut names = HashSet::new();
        let (field, why) = if !(1..=MAX_APPROVERS).contains(&count) {
            ("participants", format!("must name 1 to {MAX_APPROVERS} approvers"))
        } else if let Some(name) = approvers.iter().find(|name| !names.insert(*name)) {
            ("participants", format!("{name:?} is listed twice"))
        } else if !(1..=count).contains(&threshold) {
            let why =
                format!("must be from 1 to {count}, the number of participants, not {threshold}");
            ("threshold", why)
        } else {
            return Ok(Self {
                mode,
                approvers,
                keys: Keyring::default(),
                threshold,
                veto: false,
                ttl_ms: wire::DEFAULT_TTL_MS,
                permit_ms: None,
                policy_version: wire::DEFAULT_POLICY_VERSION.to_owned(),
                description: None,
                owner: None,
            });
        };
        Err(ApprovalError { field, why })
    }

    /// What this rule asks for when its caller belongs to `owner`. `keys` are those of all who sign.
    pub(crate) fn for_owner(
        self: &Arc<Self>,
        owner: Option<&str>,
        keys: &Keyring,
    ) -> Result<Arc<Self>, NoApprovers> {
        let Some(OwnerTerms { is_asked, threshold }) = self.owner else { return Ok(self.clone()) };
        let mut approvers = self.approvers.clone();
        // `Alice` must not be a way round the exclusion of `alice`, or round her keys.
        let is_owner = |name: &String| owner.is_some_and(|it| it.eq_ignore_ascii_case(name));
        match owner {
            None if is_asked => return Err(NoApprovers::NoOwner),
            Some(_) if !is_asked => approvers.retain(|name| !is_owner(name)),
            Some(owner) if !approvers.iter().any(is_owner) => {
                let signer = keys.iter().map(|(name, _)| name).find(|name| is_owner(name));
                approvers.push(signer.map_or(owner, String::as_str).to_owned());
            }
            _ => {}
        }
        let short = if is_asked { NoApprovers::Overlap } else { NoApprovers::TooFew };
        let Self { approvers, threshold, .. } = Self::new(self.mode, approvers, threshold)
            .map_err(|_| short(owner.unwrap_or_default().to_owned()))?;
        let keys = keys.among(&approvers);
        Ok(Arc::new(Self { approvers, threshold, keys, owner: None, ..Self::clone(self) }))
    }

    /// How many of the approvals that pass a call are signed, at the least.
    pub(crate) fn signatures_needed(&self) -> usize {
        let unsigned = self.approvers.iter().filter(|name| self.keys.of(name).is_none()).count();
        self.threshold.saturating_sub(unsigned + usize::from(self.asks_owner()))
    }

    pub(crate) fn asks_owner(&self) -> bool {
        self.owner.is_some_and(|owner| owner.is_asked)
    }

    /// Such as `2 of alice, bob, carol`.
    pub(crate) fn summary(&self) -> String {
        let veto = if self.veto { ", each with a veto" } else { "" };
        let owner = self.asks_owner().then_some("the caller's owner");
        let names: Vec<_> = self.approvers.iter().map(String::as_str).chain(owner).collect();
        let is_excluded = self.owner.is_some() && !self.asks_owner();
        let excluded = if is_excluded { ", but not the caller's owner" } else { "" };
        format!("{} of {}{excluded}{veto}", self.threshold, names.join(", "))
    }
}
