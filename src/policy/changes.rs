//! What a reload changes, and what it cannot.

use std::collections::BTreeSet;
use std::fmt::Debug;

use serde_json::{Map, Value};
use similar::{Algorithm, DiffTag};

use super::{Policy, RuleText, Server};

/// Rules that are written for other servers must never decide the calls of those that run.
#[derive(Debug, thiserror::Error)]
pub enum NeedsRestart {
    #[error("its version has changed, which takes a restart")]
    Version,
    #[error("servers were added, removed or changed ({}), which takes a restart", .0.join(", "))]
    Servers(Vec<String>),
}

impl Policy {
    /// One line for each difference. None quotes a server's command or variables.
    pub fn changes_from(&self, old: &Self) -> Result<Vec<String>, NeedsRestart> {
        if self.version != old.version {
            return Err(NeedsRestart::Version);
        }
        let started = |policy: &Self| -> Vec<_> {
            let fixed = |it: &Server| Server { timeout_ms: None, pins: None, ..it.clone() };
            policy.servers.iter().map(fixed).collect()
        };
        let (before, after) = (started(old), started(self));
        let differing =
            before.iter().chain(&after).filter(|it| !(before.contains(it) && after.contains(it)));
        let keys: BTreeSet<_> = differing.map(|server| server.key.clone()).collect();
        if !keys.is_empty() {
            return Err(NeedsRestart::Servers(keys.into_iter().collect()));
        }

        let settings = old.settings().into_iter().zip(self.settings());
        let settings = settings.filter(|(old, new)| old != new);
        let mut changes: Vec<_> =
            settings.map(|((name, old), (_, new))| format!("{name}: {old} → {new}")).collect();
        let repinned =
            self.servers.iter().zip(&old.servers).filter(|(is, was)| is.pins != was.pins);
        changes.extend(repinned.map(|(server, _)| format!("the pins of {}", server.key)));
        changes.extend(self.changes_of_keys(old));
        let texts = |policy: &Self| -> Vec<_> {
            policy.rules.iter().map(|rule| rule.text.clone()).collect()
        };
        let (before, after) = (texts(old), texts(self));
        for run in similar::capture_diff_slices(Algorithm::Patience, &before, &after) {
            let (DiffTag::Delete | DiffTag::Insert | DiffTag::Replace, old, new) =
                run.as_tag_tuple()
            else {
                continue;
            };
            let pairs = old.clone().zip(new.clone());
            let edits = pairs.map(|(was, is)| edits_of_rule(is, &before[was], &after[is]));
            match edits.collect::<Option<Vec<_>>>().filter(|_| old.len() == new.len()) {
                Some(edits) => changes.extend(edits.concat()),
                None => {
                    changes.extend(old.map(|at| format!("- rules[{at}] {}", before[at].0)));
                    changes.extend(new.map(|at| format!("+ rules[{at}] {}", after[at].0)));
                }
            }
        }
        Ok(changes)
    }

    fn changes_of_keys(&self, old: &Self) -> Vec<String> {
        let names = old.keys.iter().chain(self.keys.iter()).map(|(name, _)| name);
        let mut changes = Vec::new();
        for name in names.collect::<BTreeSet<_>>() {
            let (was, is) = (old.keys.of(name), self.keys.of(name));
            changes.extend(match (was, is) {
                (Some(_), None) => Some(format!(
                    "approvers.{name}: NO LONGER SIGNS, so a vote in that name is enough"
                )),
                (None, Some(_)) => Some(format!("approvers.{name}: must sign from now on")),
                _ => None,
            });
            let (was, is) = (was.unwrap_or_default(), is.unwrap_or_default());
            for (sign, keys, others) in [('-', was, is), ('+', is, was)] {
                let differing = keys.iter().filter(|key| !others.contains(key));
                changes.extend(
                    differing.map(|key| format!("approvers.{name}: {sign} {}", key.label())),
                );
            }
        }
        changes
    }

    fn settings(&self) -> Vec<(String, String)> {
        let setting = |name: &str, value: &dyn Debug| (name.to_owned(), format!("{value:?}"));
        let mask: Vec<_> = self.mask.iter().map(|path| format!("/{}", path.join("/"))).collect();
        let timeout = |server: &Server| {
            let ms = server.timeout_ms.map_or("none".to_owned(), |ms| ms.to_string());
            (format!("servers.{}.timeout_ms", server.key), ms)
        };
        let own = [
            setting("default", &if self.allows_by_default { "allow" } else { "deny" }),
            setting("hold_ms", &self.hold_ms.unwrap_or_default()),
            setting("keep_on_cancel", &self.keep_on_cancel),
            setting("notify_desktop", &self.notify_desktop),
            setting("mask", &mask),
            setting("runtime", &self.runtime.as_deref().unwrap_or("any")),
        ];
        own.into_iter().chain(self.servers.iter().map(timeout)).collect()
    }
}

/// A line for each key that differs. `None` if they are rules for different tools.
fn edits_of_rule(index: usize, old: &RuleText, new: &RuleText) -> Option<Vec<String>> {
    let members = |rule: &RuleText| serde_json::from_str::<Map<String, Value>>(&rule.0).ok();
    let (old, new) = (members(old)?, members(new)?);
    let tool = new.get("tool").filter(|tool| Some(*tool) == old.get("tool"))?;
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let edit = |key: &String| {
        let [was, is] = [&old, &new].map(|it| it.get(key).map_or("none".into(), Value::to_string));
        (was != is).then(|| match key.as_str() {
            "keys" => format!("rules[{index}], for {tool}: its approvers' keys"),
            _ => format!("rules[{index}].{key}, for {tool}: {was} → {is}"),
        })
    };
    Some(keys.into_iter().filter_map(edit).collect())
}
