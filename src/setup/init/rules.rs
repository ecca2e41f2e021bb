//! Which rule a tool gets, and where it must stand to take effect.

use crate::model::EffectKind;
use crate::policy::{Effect, Glob, Policy, Rule};
use crate::setup::hosts::Filter;
use crate::setup::offer::{Definition, Offer, is_read_only};
use crate::text;

/// The description by which `--update` knows the rule that it may replace.
pub const UNLISTED: &str = "This server's tools are not listed yet, so each needs approval";
const HIDDEN: &str = "Switched off in the host's file";

pub struct Wanted {
    pub tool: String,
    pub effect: EffectKind,
    pub description: Option<&'static str>,
}

pub enum Placing {
    /// The policy has its own word on that tool.
    Settled(EffectKind),
    Before {
        at: usize,
        /// The later rules that it would take calls from. They are written again, before it.
        repeats: Vec<usize>,
        /// The effect of one of those that leaves it nothing to decide.
        settled: Option<EffectKind>,
    },
}

impl Wanted {
    pub fn is_one_tool(&self) -> bool {
        !self.tool.contains(['*', '?'])
    }
}

/// `None` for a name that, in a rule, would match other tools too or be refused.
pub fn for_tool(name: &str, tool: &Definition, filter: &Filter) -> Option<Wanted> {
    let (effect, description) = match () {
        () if filter.hides(name) => (EffectKind::Deny, Some(HIDDEN)),
        () if is_read_only(tool) => (EffectKind::Allow, None),
        () => (EffectKind::Approve, None),
    };
    let wanted = Wanted { tool: name.to_owned(), effect, description };
    (is_nameable(name) && wanted.is_one_tool()).then_some(wanted)
}

fn is_nameable(name: &str) -> bool {
    !name.is_empty() && name.trim() == text::visible(name)
}

pub fn for_offer(offer: &Offer, filter: &Filter) -> Vec<Wanted> {
    let mut rules: Vec<_> =
        offer.tools.iter().filter_map(|(name, tool)| for_tool(name, tool, filter)).collect();
    rules.sort_by_key(|rule| strictness(rule.effect));
    rules
}

pub fn for_unlisted(filter: &Filter) -> Vec<Wanted> {
    let named = |names: &[String], effect, description| -> Vec<_> {
        let names = names.iter().filter(|name| is_nameable(name));
        names
            .map(|name| Wanted { tool: name.clone(), effect, description: Some(description) })
            .collect()
    };
    let shown = filter.only.clone().unwrap_or_else(|| vec!["*".to_owned()]);
    let shown: Vec<_> = shown.into_iter().filter(|name| !filter.hides(name)).collect();
    let mut rules = named(&shown, EffectKind::Approve, UNLISTED);
    rules.extend(named(&filter.never, EffectKind::Deny, HIDDEN));
    rules
}

/// Whether the server still has the rules of one that could not be listed.
pub fn is_unlisted(policy: &Policy, server: &str) -> bool {
    let is_stopgap = |rule: &Rule| rule.description.as_deref() == Some(UNLISTED);
    policy.rules.iter().any(|rule| is_stopgap(rule) && is_own(policy, rule, server))
}

/// The loosest that any call of this tool can get.
pub fn loosest(policy: &Policy, server: &str, tool: &str) -> EffectKind {
    let effects = policy.deciders(server, tool).into_iter().map(|it| policy.effect(it).kind());
    effects.min_by_key(|effect| strictness(*effect)).unwrap_or(EffectKind::Deny)
}

/// Whether `rule` was written for this one server.
pub fn is_own(policy: &Policy, rule: &Rule, server: &str) -> bool {
    rule.server.as_ref().map_or(policy.servers.len() == 1, |glob| glob.as_str() == server)
}

/// A rule for other servers, or with a wildcard, may be stricter than `wanted`, and never looser.
pub fn place(policy: &Policy, server: &str, wanted: &Wanted) -> Placing {
    let tools = Glob::new(&wanted.tool);
    let naming = policy.rules.iter().enumerate().filter(|(_, rule)| {
        rule.applies_to(server) && (!wanted.is_one_tool() || rule.tool.matches(&wanted.tool))
    });
    let last = naming.clone().find(|(_, rule)| rule.when.is_none() && rule.tool.covers(&tools));
    let reached = naming.take_while(|(at, _)| last.is_none_or(|(last, _)| *at <= last));
    let is_looser = |rule: &Rule| strictness(rule.effect.kind()) < strictness(wanted.effect);
    let is_chosen = |rule: &Rule| rule.tool.as_str() == wanted.tool && is_own(policy, rule, server);
    if let Some((at, _)) = reached.clone().find(|(_, rule)| is_looser(rule) && !is_chosen(rule)) {
        let is_passed = |(index, rule): &(usize, &Rule)| {
            *index > at && !is_looser(rule) && wanted.effect != EffectKind::Deny
        };
        let repeats: Vec<_> = reached.filter(is_passed).map(|(index, _)| index).collect();
        let settled =
            last.filter(|(last, _)| repeats.contains(last)).map(|(_, it)| it.effect.kind());
        return Placing::Before { at, repeats, settled };
    }
    // A condition that the user put on this server's tool is not to be got round.
    let limits = |rule: &Rule| match rule.effect {
        Effect::Allow => is_own(policy, rule, server) && wanted.effect == EffectKind::Allow,
        Effect::Approve(_) => is_chosen(rule) && wanted.effect != EffectKind::Deny,
        Effect::Deny => false,
    };
    match last.or_else(|| reached.clone().find(|(_, rule)| limits(rule))) {
        Some((_, rule)) => Placing::Settled(rule.effect.kind()),
        None => Placing::Before { at: policy.rules.len(), repeats: Vec::new(), settled: None },
    }
}

fn strictness(effect: EffectKind) -> u8 {
    match effect {
        EffectKind::Allow => 0,
        EffectKind::Approve => 1,
        EffectKind::Deny => 2,
    }
}

/// A name as a server's key, which a rule, a command line and a host must all take as it is.
pub fn as_key(name: &str) -> String {
    let is_safe = |c: char| c.is_alphanumeric() || " -_.@/:".contains(c);
    let key = name.trim().replace(|c| !is_safe(c), "_");
    let key = key.trim_start_matches('-');
    if key.is_empty() { "server" } else { key }.to_owned()
}

pub fn summary(effects: &[EffectKind], approvers: &str) -> String {
    let count = |effect| effects.iter().filter(|it| **it == effect).count();
    let (allowed, held, denied) =
        (count(EffectKind::Allow), count(EffectKind::Approve), count(EffectKind::Deny));
    let denied = if denied > 0 { format!(", {denied} denied") } else { String::new() };
    let allowed = text::counted(allowed, "read-only tool");
    format!("{allowed} allowed, {held} held for {approvers}{denied}")
}
