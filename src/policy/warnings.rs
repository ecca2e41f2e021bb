//! Parts of a policy that load, and can never take effect.

use std::collections::BTreeSet;

use super::{Decider, Policy, Rule, UNKNOWN_LABEL};
use crate::text;

impl Policy {
    /// A warning for each label that a condition looks for and no rule gives.
    pub fn idle_labels(&self) -> Vec<String> {
        let given: BTreeSet<_> = self
            .rules
            .iter()
            .filter_map(|rule| rule.label.as_deref())
            .chain([UNKNOWN_LABEL])
            .collect();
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
