//! How what a server offers differs from its pins, and taking one such difference in.

use serde_json::{Value, json};
use similar::TextDiff;

use super::draft::Draft;
use super::error::InitError;
use super::rules::{self, UNLISTED};
use crate::model::EffectKind;
use crate::policy::pins::{self, Fit, Pins};
use crate::policy::{Effect, Server};
use crate::setup::hosts::Filter;
use crate::setup::offer::{Definition, Offer, is_read_only};
use crate::text;
use crate::wire::contract::policy::LockedOffer;

pub enum Drift<'a> {
    /// Nothing of the server's is pinned yet.
    Unpinned(&'a Offer),
    Instructions {
        was: Option<&'a str>,
        is: Option<&'a str>,
    },
    New {
        name: &'a str,
        is: &'a Definition,
    },
    Changed {
        name: &'a str,
        part: &'static str,
        was: &'a Definition,
        is: &'a Definition,
    },
    Gone {
        name: &'a str,
    },
}

impl<'a> Drift<'a> {
    pub fn between(pinned: Option<&'a LockedOffer>, offer: &'a Offer) -> Vec<Self> {
        let Some(pinned) = pinned else { return vec![Self::Unpinned(offer)] };
        let (pins, mut drifts) = (Pins::new(pinned.clone()), Vec::new());
        let (was, is) = (pinned.instructions.as_deref(), offer.instructions.as_deref());
        if !pins::is_masked_form(was.unwrap_or_default(), is.unwrap_or_default()) {
            drifts.push(Self::Instructions { was, is });
        }
        for (name, is) in &offer.tools {
            let changed = |part| Self::Changed { name, part, was: &pinned.tools[name], is };
            drifts.extend(match pins.check(name, &json!(is).to_string()) {
                Fit::Same | Fit::Masked(_) => None,
                Fit::Reworded(_) => Some(changed("wording")),
                Fit::Changed(part) => Some(changed(part)),
                Fit::New => Some(Self::New { name, is }),
            });
        }
        let gone = pinned.tools.keys().filter(|name| !offer.tools.contains_key(*name));
        drifts.extend(gone.map(|name| Self::Gone { name }));
        drifts
    }

    pub fn headline(&self) -> String {
        match self {
            Self::Unpinned(offer) => format!(
                "it is not pinned yet, and has {} in use",
                text::counted(offer.tools.len(), "tool")
            ),
            Self::Instructions { .. } => "its instructions have changed".to_owned(),
            Self::New { name, .. } => format!("{name} is new"),
            Self::Changed { name, part, .. } => format!("{name} has changed its {part}"),
            Self::Gone { name } => format!("{name} is gone"),
        }
    }

    /// All that would be pinned anew, and what it replaces.
    pub fn difference(&self) -> Vec<String> {
        let pretty = |tool: &Definition| format!("{:#}\n", Value::Object(tool.clone()));
        let (was, is) = match self {
            Self::Unpinned(_) | Self::Gone { .. } => return Vec::new(),
            Self::Instructions { was, is } => {
                [was, is].map(|it| it.map(|it| format!("{it}\n")).unwrap_or_default()).into()
            }
            Self::New { is, .. } => (String::new(), pretty(is)),
            Self::Changed { was, is, .. } => (pretty(was), pretty(is)),
        };
        let diff =
            TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&was, &is);
        let text = diff.unified_diff().context_radius(2).to_string();
        text.split_terminator('\n')
            .skip(1)
            .map(|line| if line.starts_with("@@") { "…" } else { line }.to_owned())
            .collect()
    }

    /// Its rules alone, which is cheap to try out. It returns what each tool then gets.
    pub fn write_rules(
        &self,
        draft: &mut Draft,
        key: &str,
        filter: &Filter,
    ) -> Result<Vec<(String, EffectKind)>, InitError> {
        let (wanted, terms) = match *self {
            Self::Instructions { .. } => return Ok(Vec::new()),
            Self::Gone { name } => {
                draft.remove_rules(key, |rule| {
                    rule.tool.as_str() == name && rule.effect != Effect::Deny
                })?;
                return Ok(Vec::new());
            }
            Self::Unpinned(offer) => {
                let policy = draft.policy()?;
                if !rules::is_unlisted(&policy, key) {
                    let effect = |tool: &String| (tool.clone(), rules::loosest(&policy, key, tool));
                    return Ok(offer.tools.keys().map(effect).collect());
                }
                // The rules that go may be the only ones that say who approves.
                let terms = draft.terms(Some(key));
                draft.remove_rules(key, |rule| rule.description.as_deref() == Some(UNLISTED))?;
                (rules::for_offer(offer, filter), terms)
            }
            Self::Changed { name, was, is, .. } => {
                if is_read_only(was) && !is_read_only(is) {
                    draft.remove_rules(key, |rule| {
                        rule.tool.as_str() == name && rule.effect == Effect::Allow
                    })?;
                    (Vec::from_iter(rules::for_tool(name, is, filter)), draft.terms(Some(key)))
                } else {
                    return Ok(Vec::new());
                }
            }
            Self::New { name, is } => {
                (Vec::from_iter(rules::for_tool(name, is, filter)), draft.terms(Some(key)))
            }
        };
        let effects = draft.add_rules_on(key, &wanted, &terms)?;
        Ok(wanted.into_iter().map(|rule| rule.tool).zip(effects).collect())
    }

    /// The server of the same gate that a new tool would collide with.
    pub fn rival(&self, draft: &Draft, key: &str) -> Result<Option<String>, InitError> {
        let Self::New { name, .. } = self else { return Ok(None) };
        let policy = draft.policy()?;
        let shared = || policy.servers.iter().filter(|server| !server.wrapped);
        let own = shared().find(|server| server.key == key && policy.can_reach(key, name));
        let Some(exposed) = own.map(|own| format!("{}{name}", own.prefix)) else { return Ok(None) };
        let has_it = |other: &&Server| {
            let pins = draft.lock.servers.get(&other.key).and_then(|it| it.offer.as_ref());
            let tool = exposed.strip_prefix(&other.prefix).filter(|_| other.key != key);
            tool.zip(pins).is_some_and(|(tool, pins)| {
                pins.tools.contains_key(tool) && policy.can_reach(&other.key, tool)
            })
        };
        Ok(shared().find(has_it).map(|other| other.key.clone()))
    }

    pub fn pin(&self, draft: &mut Draft, key: &str) {
        let pinned = &mut draft.lock.servers.entry(key.to_owned()).or_default().offer;
        match (self, pinned) {
            (Self::Unpinned(offer), pinned) => *pinned = Some(offer.as_pins()),
            (Self::Instructions { is, .. }, Some(pinned)) => {
                pinned.instructions = is.map(str::to_owned)
            }
            (Self::New { name, is } | Self::Changed { name, is, .. }, Some(pinned)) => {
                pinned.tools.insert(name.to_string(), (*is).clone());
            }
            (Self::Gone { name }, Some(pinned)) => drop(pinned.tools.remove(*name)),
            (_, None) => {}
        }
    }
}
