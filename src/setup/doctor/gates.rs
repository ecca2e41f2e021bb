//! The gates that a policy's servers stand behind, and what follows from there being several.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::report::{Code, Report};
use crate::policy::{Decider, Effect, Policy, Rule, Server, UNKNOWN_LABEL};
use crate::setup::hosts::{Entry, HostFile};
use crate::setup::registered;
use crate::text;

#[derive(Default)]
pub struct Gates<'a> {
    /// By the server's key.
    entries: BTreeMap<String, &'a Entry>,
    /// The servers that have a gate to themselves.
    apart: BTreeSet<String>,
    /// Those whose entry is switched off.
    off: BTreeSet<String>,
}

impl<'a> Gates<'a> {
    pub fn find(policy: &Policy, path: &Path, files: &'a [HostFile]) -> Self {
        let mut gates = Self::default();
        for server in &policy.servers {
            let entry = registered::gate_of(server, path, files);
            if server.wrapped || entry.and_then(Entry::gate).is_some_and(|it| it.server().is_some())
            {
                gates.apart.insert(server.key.clone());
            }
            match entry {
                Some(entry) if entry.is_disabled => _ = gates.off.insert(server.key.clone()),
                _ => gates.entries.extend(entry.map(|it| (server.key.clone(), it))),
            }
        }
        gates
    }

    pub fn entries(&self) -> Vec<&'a Entry> {
        let by_label: BTreeMap<_, _> = self.entries.values().map(|it| (&it.label, *it)).collect();
        by_label.into_values().collect()
    }

    pub fn is_shared(&self, server: &Server) -> bool {
        !self.apart.contains(&server.key)
    }

    /// Gives each server what its gate's entry does, and names those for which it cannot.
    pub fn complete(
        &self,
        policy: &mut Policy,
        will_start: bool,
        report: &mut Report,
    ) -> Vec<String> {
        let mut unknown = Vec::from_iter(self.off.iter().cloned());
        for server in &mut policy.servers {
            let Some(entry) = self.entries.get(&server.key) else { continue };
            entry.lend_variables(server);
            if server.is_remote() || (server.lacks_command() && (server.wrapped || will_start)) {
                match entry.complete(server) {
                    Ok(whole) => *server = whole,
                    Err(why) => {
                        report
                            .cannot_know(format!("how server {} starts, since {why}", server.key));
                        unknown.push(server.key.clone());
                    }
                }
            }
        }
        unknown
    }

    /// `seen` belongs to one gate's connection.
    pub fn check_seen(&self, policy: &Policy, report: &mut Report) {
        let servers_of = |rule: &'_ Rule| -> Vec<_> {
            policy.servers.iter().filter(|server| rule.applies_to(&server.key)).collect()
        };
        let are_apart =
            |a: &Server, b: &Server| a.key != b.key && !(self.is_shared(a) && self.is_shared(b));
        for (index, rule) in policy.rules.iter().enumerate() {
            let Some(when) = rule.when.as_ref() else { continue };
            let is_sought = |label: &str| when.looks_for(label);
            let labelling = policy.rules.iter().filter(|it| {
                it.effect != Effect::Deny && it.label.as_deref().is_some_and(is_sought)
            });
            let by_default = policy
                .servers
                .iter()
                .filter(|_| policy.allows_by_default && is_sought(UNKNOWN_LABEL));
            let (mut sources, readers) =
                (labelling.flat_map(servers_of).chain(by_default), servers_of(rule));
            let split = sources.find_map(|source| {
                Some((source, *readers.iter().find(|it| are_apart(source, it))?))
            });
            if let Some((Server { key: source, .. }, Server { key: reader, .. })) = split {
                report.warn(Code::SplitSeen, format!(
                    "{} reads `seen` for {reader}, which never has the labels from {source}, since they run in separate gates; `init --apply --merge` puts them in one",
                    Decider::Rule(index)
                ));
            }
        }
    }

    /// A host that gives up on a held call cancels it.
    pub fn check_timeouts(&self, policy: &Policy, report: &mut Report) {
        for (key, entry) in &self.entries {
            let Some(timeout) = entry.host().timeout() else { continue };
            let ttls = policy.rules.iter().filter_map(|rule| match &rule.effect {
                Effect::Approve(approval) if rule.applies_to(key) => Some(approval.ttl_ms),
                _ => None,
            });
            let hold_ms = entry
                .gate()
                .and_then(|gate| gate.hold_ms())
                .or(policy.hold_ms)
                .filter(|ms| *ms > 0);
            let held_ms = ttls.max().unwrap_or_default().min(hold_ms.unwrap_or(u64::MAX));
            let waits_ms = entry.timeout_ms().unwrap_or(timeout.default_ms);
            if waits_ms < held_ms {
                let [waits, held] = [waits_ms, held_ms].map(|ms| text::duration(ms as i64));
                report.warn(Code::ShortTimeout, format!(
                    "{} gives up on {key} after {waits}, and a call may be held for {held}; raise {} in its entry {:?}",
                    entry.host().name(), timeout.key, entry.label
                ));
            }
        }
    }
}
