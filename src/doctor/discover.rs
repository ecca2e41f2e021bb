//! The checks that start servers and contact the runtime. No tool is ever called.

use std::collections::{BTreeSet, HashMap};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::report::{Code, GovernedTool, Governor, Report};
use crate::peer::Peer;
use crate::policy::{Decider, Effect, Launch, Policy, Server};
use crate::runtime::Client;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// What a server says that it is.
pub struct Offer {
    pub name: Option<String>,
    /// Each tool's name, and whether it claims to be read-only.
    pub tools: Vec<(String, bool)>,
    pub has_prompts: bool,
}

/// Starts a server, shakes hands, lists its tools and stops it.
pub async fn offer(launch: &Launch, within: Duration) -> Result<Offer, String> {
    let mut peer = Peer::spawn(launch, Stdio::inherit()).map_err(|error| error.to_string())?;
    let ask = async {
        let hello = peer.handshake().await?;
        let tools = if hello["capabilities"].get("tools").is_some() {
            peer.tools().await?
        } else {
            Vec::new()
        };
        let read = |tool: &serde_json::Value| {
            Some((tool["name"].as_str()?.to_owned(), tool["annotations"]["readOnlyHint"] == true))
        };
        Ok(Offer {
            name: hello["serverInfo"]["name"].as_str().map(str::to_owned),
            tools: tools.iter().filter_map(read).collect(),
            has_prompts: hello["capabilities"].get("prompts").is_some(),
        })
    };
    let offer =
        timeout(within, ask).await.map_err(|_| format!("it did not answer within {within:?}"))?;
    peer.close().await;
    offer
}

pub async fn check_tools(
    policy: &Policy,
    launches: &[(&Server, Launch)],
    within: Duration,
    report: &mut Report,
) {
    let offers = join_all(launches.iter().map(|(_, launch)| offer(launch, within))).await;
    let (mut listed, mut owners, mut answered) = (Vec::new(), HashMap::new(), Vec::new());
    for ((server, _), offer) in launches.iter().zip(offers) {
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
        report.passed(format!("server {key} starts, and lists {} tools", tools.len()));
        answered.push(key);
        for (tool, read_only) in tools {
            let exposed = format!("{}{tool}", server.prefix);
            if let Some(other) = owners.insert(exposed.clone(), key).filter(|other| *other != key) {
                let message = format!(
                    "the servers {other} and {key} both offer the tool {exposed:?}; give one of them a prefix"
                );
                report.error(Code::NameCollision, message);
            }
            govern(policy, key, &tool, read_only, report);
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
        effect: policy.effect(decider).name().to_owned(),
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
    let bindings = policy.rules.iter().filter_map(|rule| match &rule.effect {
        Effect::Approve(approval) => Some((approval.policy_version.as_str(), approval.mode.id())),
        Effect::Allow | Effect::Deny => None,
    });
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
