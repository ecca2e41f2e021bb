use std::path::PathBuf;

use super::output::{details, say, say_line};
use super::{Failure, Outcome};
use crate::call::{self, Call};
use crate::gate::classify;
use crate::policy::{Decider, Facts, Fit, Policy, Seen, Server};

#[derive(clap::Args)]
pub struct Args {
    /// The policy file
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// The tool's name, as the host sees it
    tool: String,
    /// The call's arguments
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    /// A result label that the model has already seen. May be repeated
    #[arg(long, value_name = "LABEL")]
    seen: Vec<String>,
    /// The server that offers the tool, where prefixes do not tell
    #[arg(long, value_name = "KEY")]
    server: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    // It runs as no gate, so that an approver can ask too.
    let policy =
        Policy::load(&args.policy, "").map_err(|fault| Failure::Usage(fault.to_string()))?;
    call::parse_arguments(&args.tool, &args.arguments)
        .map_err(|error| Failure::Usage(error.to_string()))?;
    let could_offer = |server: &&Server| match &args.server {
        Some(key) => *key == server.key,
        None => args.tool.starts_with(&server.prefix),
    };
    let mut servers: Vec<_> = policy.servers.iter().filter(could_offer).collect();
    let Some(longest) = servers.iter().map(|server| server.prefix.len()).max() else {
        let known: Vec<_> = policy
            .servers
            .iter()
            .map(|server| format!("{} ({}*)", server.key, server.prefix))
            .collect();
        return Err(Failure::Usage(format!(
            "no server fits {:?}; there are {}",
            args.tool,
            known.join(", ")
        )));
    };
    servers.retain(|server| server.prefix.len() == longest);

    let seen: Seen = args.seen.into_iter().collect();
    for (index, server) in servers.iter().enumerate() {
        let tool = args.tool.strip_prefix(&server.prefix).unwrap_or(&args.tool);
        if index > 0 {
            say("\nOr, if it is this server that offers the tool:");
        }
        explain(
            &policy,
            &Facts::new(&server.key, tool, &args.arguments, &seen),
            Call::new(&server.key, tool, &args.arguments),
        );
    }
    Ok(())
}

fn explain(policy: &Policy, facts: &Facts, call: Result<Call, call::CallError>) {
    let (decider, effect) = classify::decide(policy, facts);
    let refusal = match (effect, &call) {
        (Err(refusal), _) => Some(refusal.text),
        (Ok(Some(_)), Err(error)) => Some(error.to_string()),
        _ => None,
    };
    let verdict =
        if refusal.is_some() { "deny".to_owned() } else { policy.effect(decider).to_string() };
    say_line(format!("{}/{}: {verdict}, by {decider}", facts.server, facts.tool));

    let tried = if let Decider::Rule(index) = decider {
        &policy.rules[..=index]
    } else {
        &policy.rules[..]
    };
    for (index, rule) in tried.iter().enumerate() {
        let when = rule.when.as_ref().map_or("", |when| when.source());
        let fit = match rule.fit(facts) {
            Fit::OtherServer => format!(
                "skipped: it is for the server {:?}",
                rule.server.as_ref().map_or("", |glob| glob.as_str())
            ),
            Fit::OtherTool => format!("skipped: it is for the tool {:?}", rule.tool.as_str()),
            Fit::ConditionFalse => format!("skipped: its condition is false: {when}"),
            Fit::ConditionFailed(cause) => {
                format!("refuses: its condition cannot be evaluated ({cause}): {when}")
            }
            Fit::Matches if when.is_empty() => "matches".to_owned(),
            Fit::Matches => format!("matches: {when}"),
        };
        say_line(format!("  {:12}{fit}", Decider::Rule(index).to_string()));
    }
    say(details([
        (
            "default",
            if decider == Decider::Default {
                "decides, because no rule matches".to_owned()
            } else {
                String::new()
            },
        ),
        (
            "description",
            policy.rule(decider).and_then(|rule| rule.description.clone()).unwrap_or_default(),
        ),
        (
            "label",
            policy.label(decider).filter(|_| refusal.is_none()).unwrap_or_default().to_owned(),
        ),
        ("refusal", refusal.unwrap_or_default()),
        (
            "context_id",
            call.map_or_else(
                |_| "none: an integer is too large".to_owned(),
                |call| call.context_id().to_owned(),
            ),
        ),
    ]));
}
