use super::output::{say, say_line};
use super::policy_file::PolicyFile;
use super::{Failure, Outcome};
use crate::model::{Agent, Caller};
use crate::policy::{Decider, Fit, Policy};
use crate::setup::explain::{Explanation, Question};
use crate::text::details;

/// `init` writes a rule for each tool.
const UNRELATED_RULES_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyFile,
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
    /// The agent that calls, as conditions see it in `caller.id`
    #[arg(long, value_name = "NAME", default_value = "mcp-agent")]
    caller: String,
    /// That agent's owner
    #[arg(long, value_name = "PERSON", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    owner: Option<String>,
}

pub fn run(args: Args) -> Outcome {
    // It runs as no gate, so that an approver can ask too.
    let policy = Policy::load(&args.policy.path()?, "").map_err(Failure::usage)?;
    let Args { tool, arguments, seen, server, caller, owner, .. } = args;
    let caller = Caller::Agent(Agent { id: caller.into(), owner: owner.map(Into::into) });
    let question = Question { tool, arguments, caller, seen: seen.into_iter().collect(), server };
    for (index, explanation) in
        question.explain(&policy).map_err(Failure::usage)?.into_iter().enumerate()
    {
        if index > 0 {
            say("\nOr, if it is this server that offers the tool:");
        }
        print(&policy, explanation);
    }
    Ok(())
}

fn print(policy: &Policy, explanation: Explanation) {
    let Explanation { server, tool, decider, tried, effect, context_id } = explanation;
    let verdict = effect.as_ref().map_or("deny".to_owned(), ToString::to_string);
    let refusal = effect.err();
    say_line(format!("{server}/{tool}: {verdict}, by {decider}"));
    let is_unrelated = |fit: &Fit| matches!(fit, Fit::OtherServer | Fit::OtherTool);
    let unrelated = tried.iter().filter(|(_, fit)| is_unrelated(fit)).count();
    let is_brief = unrelated > UNRELATED_RULES_SHOWN;
    if is_brief {
        say_line(format!(
            "  {:12}skipped: they are for other servers or tools",
            format!("{unrelated} rules")
        ));
    }
    for (index, (rule, fit)) in tried.into_iter().enumerate() {
        if is_brief && is_unrelated(&fit) {
            continue;
        }
        let when = rule.when.as_ref().map_or("", |when| when.source());
        let fit = match fit {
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
            policy.label(decider).filter(|_| refusal.is_none()).unwrap_or_default().to_string(),
        ),
        ("refusal", refusal.unwrap_or_default()),
        ("context_id", context_id.unwrap_or_else(|| "none: an integer is too large".to_owned())),
    ]));
}
