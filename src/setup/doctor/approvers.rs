//! Whose word each rule takes for an approval, and whether those people can give it.

use std::collections::BTreeSet;

use super::report::{Code, Report, RuleStrength, Strength};
use crate::macp::{Client, Location, Settings};
use crate::os::env::{IDENTITY_VARIABLE, TOKEN_VARIABLE};
use crate::policy::{EMBEDDED_RUNTIME, Policy};
use crate::setup::hosts::Entry;

/// The runtime that a gate would use, and whether it would show a token there.
struct Connection {
    whose: String,
    runtime: String,
    has_token: bool,
    gate: String,
}

impl Connection {
    fn of_shell(settings: &Settings) -> Self {
        Self {
            whose: "in this shell".to_owned(),
            runtime: settings.runtime.name(),
            has_token: settings.token.is_some(),
            gate: settings.agent_id.clone(),
        }
    }

    /// An entry that names no runtime leaves its gate with whatever the host passes on.
    fn of_entry(entry: &Entry, settings: &Settings) -> Option<Self> {
        let env = entry.env();
        let value = |name: &str| entry.expand(env.get(name)?).ok().filter(|it| !it.is_empty());
        let target = value("MACP_RUNTIME_TARGET")?;
        Some(Self {
            whose: format!("under the host's entry {:?}", entry.label),
            runtime: Location::of_target(target.trim()).ok()?.name(),
            has_token: env.contains_key(TOKEN_VARIABLE) || settings.token.is_some(),
            gate: value(IDENTITY_VARIABLE).unwrap_or_else(|| settings.agent_id.clone()),
        })
    }
}

pub fn check(policy: &Policy, gates: &[&Entry], settings: &Settings, report: &mut Report) {
    let own = |entry: &&Entry| Connection::of_entry(entry, settings);
    let mut connections: Vec<_> = gates.iter().filter_map(own).collect();
    if connections.is_empty() || connections.len() < gates.len() {
        connections.push(Connection::of_shell(settings));
    }
    let asked = asked(policy);
    for Connection { whose, runtime, gate, .. } in &connections {
        if let Err(why) = policy.check_runtime(runtime) {
            report.error(Code::OtherRuntime, format!("no gate can start {whose}: {why}"));
        }
        if asked.contains(gate) {
            report.error(
                Code::ApproverIsGate,
                format!("no gate can start {whose}: it would be {gate}, who is an approver"),
            );
        }
    }
    let has_tokens = connections.iter().all(|it| it.has_token && it.runtime != EMBEDDED_RUNTIME);
    rate_rules(policy, has_tokens, report);

    let leans_on_tokens = report.approvals.iter().any(|it| it.strength == Strength::Token);
    if policy.runtime.is_none() && leans_on_tokens {
        let remedy = match policy.version as u8 {
            1 => "a version 2 policy can name its runtime".to_owned(),
            _ => format!(r#"add "runtime": {:?}"#, connections[0].runtime),
        };
        report.warn(Code::UnnamedRuntime, format!(
            "a gate that lacks its variables would use the embedded runtime, where anyone can vote as anyone; {remedy}"
        ));
    }
    policy.unsigned_rules().into_iter().for_each(|it| report.warn(Code::UnsignedRule, it));
    for (name, keys) in policy.keys.iter() {
        if !asked.contains(name) && !policy.approvals().any(|(_, it)| it.asks_owner()) {
            report.warn(
                Code::IdleApprover,
                format!("{name} is in `approvers`, and no rule asks them"),
            );
        } else if keys.is_empty() {
            report.warn(Code::IdleApprover, format!("{name} has no keys, and so cannot approve"));
        }
    }
}

fn asked(policy: &Policy) -> BTreeSet<&String> {
    policy.approvals().flat_map(|(_, approval)| &approval.approvers).collect()
}

fn rate_rules(policy: &Policy, has_tokens: bool, report: &mut Report) {
    for (rule, approval) in policy.approvals() {
        let barred = approval.keys.iter().filter(|(_, keys)| keys.is_empty()).count();
        if approval.approvers.len() + usize::from(approval.asks_owner()) - barred
            < approval.threshold
        {
            report.error(
                Code::IdleApprover,
                format!("{rule} can never be approved: too few of its approvers have a key left"),
            );
        }
        let signatures = approval.signatures_needed();
        let strength = match signatures {
            0 if has_tokens => Strength::Token,
            0 => Strength::Name,
            all if all == approval.threshold => Strength::Signed,
            _ => Strength::PartlySigned,
        };
        let (rule, needs) = (rule.to_string(), approval.summary());
        report.approvals.push(RuleStrength { rule, needs, strength, signatures });
    }
}

pub async fn check_with_runtime(policy: &Policy, client: &Client, report: &mut Report) {
    let runtime = client.location();
    let sessions = client.sessions().await.unwrap_or_default();
    let held_calls = sessions.iter().filter(|session| session.context_id.starts_with("sha256:"));
    let gates: BTreeSet<_> = held_calls.map(|session| &session.initiator).collect();
    for name in asked(policy).intersection(&gates) {
        report.warn(Code::ApproverIsGate, format!(
            "the approver {name} has held calls as a gate on {runtime}, so an agent's host may have their credentials"
        ));
    }
    let mut unknown = Vec::new();
    for name in asked(policy) {
        let Ok(Some(is_known)) = client.knows(name).await else { return };
        unknown.extend((!is_known).then_some(name));
    }
    if asked(policy).is_empty() {
        return;
    }
    report.check(&format!("{runtime} has a token for each approver"), |report| {
        for name in unknown {
            report.warn(
                Code::UnknownApprover,
                format!(
                    "{runtime} has no token for the approver {name}, who therefore cannot vote"
                ),
            );
        }
    });
}
