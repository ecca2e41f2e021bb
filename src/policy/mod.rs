//! A gate's policy, and how it decides a call. Both file versions load into this one type.

mod approvers;
mod changes;
mod condition;
mod facts;
mod fault;
mod folder;
mod glob;
mod load;
mod load_server;
pub mod pins;
mod process;
pub mod remote;
mod runtime;
mod server;
mod start;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

pub use self::changes::NeedsRestart;
use self::condition::Inside;
pub use self::condition::{Condition, Failure, Trial, is_under, without_climbing};
pub use self::facts::Facts;
pub use self::fault::{Flaw, PolicyFault};
pub use self::folder::Folder;
pub use self::glob::Glob;
pub use self::load::DEFAULT_HOLD_MS;
pub use self::process::{Launch, Process, is_basic_variable};
pub use self::runtime::{EMBEDDED_RUNTIME, OtherRuntime};
pub use self::server::{ChoiceFault, Reach, Server, Way};
pub use self::start::StartFault;

use crate::model::call::Call;
use crate::model::keys::Keyring;
use crate::model::tally::Approval;
use crate::model::{Caller, EffectKind, ServerId};

/// The label of a result whose rule gives none.
pub const UNKNOWN_LABEL: &str = "unknown";

/// Each doubles the work of [`Policy::possible_deciders`].
const LABELS_TRIED: usize = 8;

/// The labels of the results that the model has been shown.
pub type Seen = BTreeSet<String>;

pub struct Policy {
    pub version: Version,
    /// Of the file's bytes.
    pub digest: String,
    /// Of the file's bytes and its lock's, since a reload takes both.
    pub edition: String,
    /// The file that its servers' pins come from.
    pub lock: Option<PathBuf>,
    /// The only runtime whose word a gate may take, as it names itself.
    pub runtime: Option<String>,
    /// Of all who must sign, whether or not a rule asks them.
    pub keys: Keyring,
    pub groups: BTreeMap<String, Vec<String>>,
    pub servers: Vec<Server>,
    pub rules: Vec<Rule>,
    pub allows_by_default: bool,
    /// `None` holds a request until its call is decided.
    pub hold_ms: Option<u64>,
    pub keep_on_cancel: bool,
    pub notify_desktop: bool,
    /// Paths into the arguments that the audit log masks.
    pub mask: Vec<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1 = 1,
    V2 = 2,
}

pub struct Rule {
    pub server: Option<Glob>,
    pub tool: Glob,
    pub when: Option<Condition>,
    pub effect: Effect,
    /// `None` adds nothing to `seen`.
    pub label: Option<Arc<str>>,
    pub description: Option<String>,
    pub text: RuleText,
}

/// A rule in canonical JSON, with its groups' members and their keys. It names the rule across reloads, which change its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RuleText(Arc<str>);

#[derive(Clone, PartialEq)]
pub enum Effect {
    Allow,
    Deny,
    Approve(Arc<Approval>),
}

/// What decided a call. It displays as its place in the policy file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decider {
    Rule(usize),
    Default,
}

/// A condition that could not be evaluated. The call is refused: no rule is ever skipped.
pub struct RuleFailure {
    pub rule: Decider,
    pub cause: Failure,
}

/// How a rule fared against one call.
pub enum Fit {
    OtherServer,
    OtherTool,
    ConditionFalse,
    ConditionFailed(Failure),
    Matches,
}

impl Rule {
    pub fn applies_to(&self, server: &str) -> bool {
        self.server.as_ref().is_none_or(|glob| glob.matches(server))
    }

    pub fn names(&self, server: &str, tool: &str) -> bool {
        self.applies_to(server) && self.tool.matches(tool)
    }

    pub fn fit<'a>(&'a self, trial: &Trial<'a>) -> Fit {
        let facts = trial.facts;
        if !self.applies_to(facts.server) {
            return Fit::OtherServer;
        }
        if !self.tool.matches(facts.tool) {
            return Fit::OtherTool;
        }
        match self.when.as_ref().map_or(Ok(true), |condition| condition.holds(trial)) {
            Ok(true) => Fit::Matches,
            Ok(false) => Fit::ConditionFalse,
            Err(cause) => Fit::ConditionFailed(cause),
        }
    }
}

impl Policy {
    pub fn server(&self, id: ServerId) -> &Server {
        &self.servers[id.0]
    }

    pub fn server_ids(&self) -> impl Iterator<Item = ServerId> + use<> {
        (0..self.servers.len()).map(ServerId)
    }

    pub fn check_runtime(&self, actual: &str) -> Result<(), OtherRuntime> {
        runtime::check_runtime(self.runtime.as_deref(), actual)
    }

    pub fn decide(&self, facts: &Facts) -> Result<Decider, RuleFailure> {
        self.try_call(&Trial::new(facts))
    }

    /// Some servers convert a string that spells other JSON. The stricter reading decides, and
    /// `trial` is left set to it.
    pub fn try_call<'a>(&'a self, trial: &Trial<'a>) -> Result<Decider, RuleFailure> {
        let as_sent = self.first_fit(trial)?;
        if !trial.met_convertible() || *self.effect(as_sent) == Effect::Deny {
            return Ok(as_sent);
        }
        trial.set_converts(true);
        let converted = self.first_fit(trial)?;
        trial.set_converts(match self.effect(converted) {
            Effect::Deny => true,
            Effect::Approve(_) if *self.effect(as_sent) == Effect::Allow => true,
            other @ Effect::Approve(_) if other != self.effect(as_sent) => {
                return Err(RuleFailure { rule: converted, cause: Failure::TwoApprovals });
            }
            Effect::Approve(_) => false,
            Effect::Allow => false,
        });
        Ok(if trial.converts() { converted } else { as_sent })
    }

    fn first_fit<'a>(&'a self, trial: &Trial<'a>) -> Result<Decider, RuleFailure> {
        for (index, rule) in self.rules.iter().enumerate() {
            match rule.fit(trial) {
                Fit::Matches => return Ok(Decider::Rule(index)),
                Fit::ConditionFailed(cause) => {
                    return Err(RuleFailure { rule: Decider::Rule(index), cause });
                }
                Fit::OtherServer | Fit::OtherTool | Fit::ConditionFalse => {}
            }
        }
        Ok(Decider::Default)
    }

    pub fn rule(&self, decider: Decider) -> Option<&Rule> {
        match decider {
            Decider::Rule(index) => self.rules.get(index),
            Decider::Default => None,
        }
    }

    pub fn effect(&self, decider: Decider) -> &Effect {
        match self.rule(decider) {
            Some(rule) => &rule.effect,
            None if self.allows_by_default => &Effect::Allow,
            None => &Effect::Deny,
        }
    }

    pub fn label(&self, decider: Decider) -> Option<Arc<str>> {
        static UNKNOWN: LazyLock<Arc<str>> = LazyLock::new(|| UNKNOWN_LABEL.into());
        self.rule(decider).map_or_else(|| Some(UNKNOWN.clone()), |rule| rule.label.clone())
    }

    /// Empty for the default.
    pub fn text(&self, decider: Decider) -> RuleText {
        self.rule(decider).map(|rule| rule.text.clone()).unwrap_or_default()
    }

    /// All that can decide some call of this tool, in order.
    pub fn deciders(&self, server: &str, tool: &str) -> Vec<Decider> {
        let mut deciders = Vec::new();
        for (index, rule) in self.rules.iter().enumerate().filter(|(_, r)| r.names(server, tool)) {
            deciders.push(Decider::Rule(index));
            if rule.when.is_none() {
                return deciders;
            }
        }
        deciders.push(Decider::Default);
        deciders
    }

    /// What decides the held `call` for each `seen` that it can have met, with `inside` read as `under`.
    pub fn possible_deciders(&self, call: &Call, caller: &Caller) -> Vec<Decider> {
        let (server, tool) = (call.server(), call.tool());
        let rules = self.rules.iter().filter(|rule| rule.names(server, tool));
        let conditions: Vec<_> = rules.filter_map(|rule| rule.when.as_ref()).collect();
        let sways = |label: &&str| conditions.iter().any(|when| when.looks_for(label));
        let labels = self.given_labels().into_iter().filter(sways).take(LABELS_TRIED);
        let with_each = |sets: Vec<Seen>, label: &str| {
            let with = |set: &Seen| set.iter().cloned().chain([label.to_owned()]).collect();
            sets.iter().cloned().chain(sets.iter().map(with)).collect()
        };
        let decide = |seen: &Seen| {
            let facts = Facts::new(server, tool, call.arguments(), (caller, seen));
            let with = |inside| self.try_call(&Trial::without_disk(&facts, inside)).ok();
            match with(Inside::AsUnder)? {
                // It was held all the same, so a link must have led out.
                rule if *self.effect(rule) == Effect::Allow => with(Inside::Never),
                rule => Some(rule),
            }
        };
        let is_served = self.servers.iter().any(|it| it.key == server);
        labels
            .fold(vec![Seen::new()], with_each)
            .iter()
            .filter(|_| is_served)
            .filter_map(decide)
            .collect()
    }

    fn given_labels(&self) -> BTreeSet<&str> {
        self.rules.iter().filter_map(|rule| rule.label.as_deref()).chain([UNKNOWN_LABEL]).collect()
    }

    /// Whether any call of this tool could ever run.
    pub fn can_reach(&self, server: &str, tool: &str) -> bool {
        self.deciders(server, tool).into_iter().any(|decider| *self.effect(decider) != Effect::Deny)
    }
}

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rule(index) => write!(f, "rules[{index}]"),
            Self::Default => f.write_str("default"),
        }
    }
}

impl Effect {
    pub fn kind(&self) -> EffectKind {
        match self {
            Self::Allow => EffectKind::Allow,
            Self::Deny => EffectKind::Deny,
            Self::Approve(_) => EffectKind::Approve,
        }
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Approve(approval) => {
                write!(f, "approve ({})", approval.summary())?;
                let longest = approval.permit_ms.map(|ms| crate::text::duration(ms as i64));
                longest.iter().try_for_each(|span| write!(f, ", or permit for up to {span}"))
            }
            _ => self.kind().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn a_glob_agrees_with_the_equivalent_regex(
            glob in r"[aAé*?.\[\\]{0,6}",
            name in r"[aAé*.\[\\]{0,6}",
        ) {
            let pattern = regex::escape(&glob).replace(r"\*", ".*").replace(r"\?", ".");
            let expected = regex::Regex::new(&format!("^{pattern}$")).unwrap().is_match(&name);
            prop_assert_eq!(Glob::new(&glob).matches(&name), expected);
        }

        #[test]
        fn a_covering_glob_matches_all_that_the_covered_one_does(
            outer in "[ab*?]{0,4}", inner in "[ab*?]{0,4}", name in "[ab]{0,5}",
        ) {
            let (outer, inner) = (Glob::new(&outer), Glob::new(&inner));
            prop_assert!(!(outer.covers(&inner) && inner.matches(&name)) || outer.matches(&name));
        }
    }
}
