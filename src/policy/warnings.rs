//! Parts of a policy that load, and are unlikely to do what their author meant.

use super::{Decider, Effect, Policy, Rule};
use crate::model::tally::Approval;
use crate::text;

impl Policy {
    /// A warning for each label that a condition looks for and no rule gives.
    pub fn idle_labels(&self) -> Vec<String> {
        let given = self.given_labels();
        let mut warnings = Vec::new();
        for (index, when) in self
            .rules
            .iter()
            .enumerate()
            .filter_map(|(index, rule)| Some((index, rule.when.as_ref()?)))
        {
            for label in when.labels().iter().filter(|label| !given.contains(label.as_str())) {
                let (rule, nearest) = (
                    Decider::Rule(index),
                    text::nearest(label, given.iter().copied()).unwrap_or_default(),
                );
                warnings.push(format!("{rule} looks for the label {label:?}, which no rule gives; the nearest is {nearest:?}"));
            }
        }
        warnings
    }

    /// Where some approvers have keys, one who has none may be a mistyped name.
    pub fn unsigned_rules(&self) -> Vec<String> {
        let warn = |(rule, approval): (Decider, &Approval)| {
            let keyless = approval.approvers.iter().filter(|name| approval.keys.of(name).is_none());
            let with_hint = |name: &String| {
                let known = self.groups.keys().chain(self.keys.iter().map(|(name, _)| name));
                match text::nearest(name, known.map(String::as_str)) {
                    Some(near) if strsim::damerau_levenshtein(name, near) == 1 => {
                        format!("{name} (did you mean {near}?)")
                    }
                    _ => name.clone(),
                }
            };
            let keyless = keyless.map(with_hint).collect::<Vec<_>>().join(", ");
            (!self.keys.is_empty() && !keyless.is_empty() && approval.signatures_needed() == 0).then(|| {
                format!("{rule} can be approved with no signature, since `approvers` has no keys for {keyless}")
            })
        };
        self.approvals().filter_map(warn).collect()
    }

    /// For a stdio gate, whose caller has no owner.
    pub fn ownerless_rules(&self) -> Vec<String> {
        let warn = |(rule, approval): (Decider, &Approval)| {
            let effect =
                if approval.asks_owner() { "refuses every call" } else { "excludes nobody" };
            approval
                .owner
                .map(|_| format!("only `serve` knows a caller's owner, so here {rule} {effect}"))
        };
        self.approvals().filter_map(warn).collect()
    }

    pub fn approvals(&self) -> impl Iterator<Item = (Decider, &Approval)> {
        self.rules.iter().enumerate().filter_map(|(index, rule)| match &rule.effect {
            Effect::Approve(approval) => Some((Decider::Rule(index), &**approval)),
            Effect::Allow | Effect::Deny => None,
        })
    }

    /// A warning for each rule that names none of `tools`, which are pairs of server and tool.
    pub fn idle_rules(&self, tools: &[(&str, String)]) -> Vec<(Decider, String)> {
        // A rule may be for the servers of other gates.
        let idle = |rule: &Rule| {
            self.servers.iter().any(|server| rule.applies_to(&server.key))
                && !tools.iter().any(|(server, tool)| rule.names(server, tool))
        };
        let warn = |(index, rule): (usize, &Rule)| {
            let (decider, glob) = (Decider::Rule(index), rule.tool.as_str());
            let offered = tools.iter().filter(|(server, _)| rule.applies_to(server));
            let nearest = text::nearest(glob, offered.map(|(_, tool)| tool.as_str()));
            let hint = nearest.map(|tool| format!("; the nearest is {tool:?}")).unwrap_or_default();
            (decider, format!("{decider} ({glob:?}) matches no listed tool{hint}"))
        };
        self.rules.iter().enumerate().filter(|(_, rule)| idle(rule)).map(warn).collect()
    }
}
