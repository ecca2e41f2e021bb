//! The checks that start servers and contact the runtime. No tool is ever called.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;

use super::approvers;
use super::report::{Code, GovernedTool, Governor, Report};
use crate::macp::Client;
use crate::policy::pins::Fit;
use crate::policy::{Decider, Effect, Policy, Reach, Server};
use crate::setup::offer::{Definition, is_read_only, offer};

pub async fn check_tools(
    (policy, file): (&Policy, &Path),
    reachable: &[(&Server, Reach)],
    shares_gate: impl Fn(&Server) -> bool,
    within: Duration,
    report: &mut Report,
) {
    let offers = join_all(
        reachable
            .iter()
            .map(|(server, reach)| offer(reach, (file, &server.key), within, Stdio::inherit())),
    )
    .await;
    let (mut listed, mut owners, mut answered) = (Vec::new(), HashMap::new(), Vec::new());
    for ((server, _), offer) in reachable.iter().zip(offers) {
        let key = server.key.as_str();
        let tools = match offer {
            Ok(offer) => offer.tools,
            Err(why) => {
                report.error(
                    Code::DiscoveryFailed,
                    format!("server {key} did not list its tools: {why}"),
                );
                continue;
            }
        };
        let verb = if server.is_remote() { "answers" } else { "starts" };
        report.passed(format!("server {key} {verb}, and lists {} tools", tools.len()));
        answered.push(key);
        if policy.lock.is_some() && server.pins.is_none() {
            report.warn(
                Code::ChangedTool,
                format!("server {key} is not pinned; run `init --update`"),
            );
        }
        for (tool, definition) in tools {
            let exposed = format!("{}{tool}", server.prefix);
            if shares_gate(server)
                && policy.can_reach(key, &tool)
                && let Some(other) = owners.insert(exposed.clone(), key)
            {
                let message = format!(
                    "the servers {other} and {key} both offer the tool {exposed:?}; give one of them a prefix"
                );
                report.error(Code::NameCollision, message);
            }
            check_pin(server, &tool, &definition, report);
            govern(policy, key, &tool, is_read_only(&definition), report);
            listed.push((key, tool));
        }
    }
    for (decider, message) in policy.idle_rules(&listed) {
        let Some(rule) = policy.rule(decider) else { continue };
        match policy
            .servers
            .iter()
            .all(|server| !rule.applies_to(&server.key) || answered.contains(&server.key.as_str()))
        {
            true => report.find(rule.effect != Effect::Allow, Code::IdleRule, message),
            false => report.cannot_know(format!("whether {decider} matches any tool")),
        }
    }
}

fn check_pin(server: &Server, tool: &str, definition: &Definition, report: &mut Report) {
    let Some(pins) = &server.pins else { return };
    let what = match pins.check(tool, &serde_json::json!(definition).to_string()) {
        Fit::Same | Fit::Masked(_) => return,
        Fit::Reworded(_) => "is reworded, and the model gets the pinned words".to_owned(),
        Fit::Changed(part) => format!("has changed its {part}, and is withheld"),
        Fit::New => "is new, and is withheld".to_owned(),
    };
    report.warn(Code::ChangedTool, format!("{}/{tool} {what}; run `init --update`", server.key));
}

fn govern(policy: &Policy, server: &str, tool: &str, read_only: bool, report: &mut Report) {
    let deciders = policy.deciders(server, tool);
    // Naming the tool in a rule is a choice. A wildcard or the default may be an oversight.
    let is_named =
        |decider: &Decider| policy.rule(*decider).is_some_and(|rule| rule.tool.as_str() == tool);
    let has_condition =
        |decider: Decider| policy.rule(decider).is_some_and(|rule| rule.when.is_some());
    let allows = deciders
        .iter()
        .copied()
        .filter(|decider| !read_only && *policy.effect(*decider) == Effect::Allow);
    if let Some(allow) =
        allows.into_iter().rfind(|allow| !(has_condition(*allow) && is_named(allow)))
    {
        let when = if deciders.len() > 1 { " in some cases" } else { "" };
        let message =
            format!("{server}/{tool} is not read-only, yet passes freely{when} ({allow})");
        report.find(!deciders.iter().any(is_named), Code::UnguardedTool, message);
    }
    let governor = |decider: Decider| Governor {
        rule: decider.to_string(),
        effect: policy.effect(decider).kind(),
        when: policy
            .rule(decider)
            .and_then(|rule| rule.when.as_ref())
            .map(|when| when.source().to_owned()),
    };
    let rules = deciders.into_iter().map(governor).collect();
    report.tools.push(GovernedTool {
        server: server.to_owned(),
        tool: tool.to_owned(),
        read_only,
        rules,
    });
}

pub async fn check_runtime(policy: &Policy, client: &Client, report: &mut Report) {
    let (runtime, identity) = (client.location(), client.identity());
    match client.check_identity().await {
        Err(error) => return report.error(Code::RuntimeUnusable, error.to_string()),
        Ok(()) => {
            report.passed(format!("{runtime} is reachable, and accepts the identity {identity}"))
        }
    }
    report
        .cannot_know("whether this identity may start sessions, since finding out would start one");
    approvers::check_with_runtime(policy, client, report).await;
    let bindings = policy.approvals().map(|(_, it)| (it.policy_version.as_str(), it.mode.id()));
    for (id, mode) in bindings.collect::<BTreeSet<_>>() {
        match client.policy(id).await {
            Ok(known) if known.mode == "*" || known.mode == mode => {
                report.passed(format!("the runtime knows {id} for {mode}"))
            }
            Ok(known) => report.error(
                Code::UnknownRuntimePolicy,
                format!("the runtime's policy {id} is for {}, not {mode}", known.mode),
            ),
            Err(error) => report.error(
                Code::UnknownRuntimePolicy,
                format!("the runtime does not know the policy {id}: {error}"),
            ),
        }
    }
}
