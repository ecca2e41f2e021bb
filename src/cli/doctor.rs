use std::path::PathBuf;
use std::time::Duration;

use super::interrupt::until_interrupted;
use super::output::{say, say_json, say_line};
use super::{Failure, Outcome, UpstreamCommand, policy_file};
use crate::setup::doctor::{Examination, Report, RuleStrength, Severity, Strength};
use crate::setup::offer::ANSWER_WITHIN;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// The policy file [default: the one that the gates in --host-config run on, or else `init --apply`'s]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Check only this one of the policy's servers
    #[arg(long, value_name = "KEY")]
    server: Option<String>,
    /// Also start each server to list its tools, and contact the runtime. No tool is called
    #[arg(long)]
    discover: bool,
    /// How long a server has to list its tools
    #[arg(long, value_name = "MS", requires = "discover", default_value_t = ANSWER_WITHIN.as_millis() as u64)]
    timeout_ms: u64,
    /// Also check this host's file, and list its entries that are not gated
    #[arg(long, value_name = "FILE")]
    host_config: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    upstream: UpstreamCommand,
}

pub async fn run(args: Args) -> Outcome {
    let policy = match (args.policy, &args.host_config) {
        (None, None) => Some(policy_file::usual()?),
        (named, _) => named,
    };
    let examination = Examination {
        policy,
        server: args.server,
        upstream: args.upstream.into_words(),
        discover: args.discover.then_some(Duration::from_millis(args.timeout_ms)),
        host_config: args.host_config,
    };
    let report = until_interrupted(examination.run(&super::settings()?)).await?;
    let report = report.map_err(Failure::usage)?;
    match args.json {
        true => say_json(&report)?,
        false => print(&report),
    }
    if report.sound { Ok(()) } else { Err(Failure::Reported) }
}

fn strength(rule: &RuleStrength) -> String {
    match rule.strength {
        Strength::Signed => "signed: each approval takes its approver's key".to_owned(),
        Strength::PartlySigned => {
            format!(
                "partly signed: a key is needed for at least {} of the approvals",
                rule.signatures
            )
        }
        Strength::Token => "token: the runtime, or whoever has the tokens, can approve".to_owned(),
        Strength::Name => "name: whoever reaches the runtime can approve".to_owned(),
    }
}

fn print(report: &Report) {
    report.checked.iter().for_each(|check| say_line(format!("ok       {check}")));
    for finding in &report.findings {
        let label = if finding.severity == Severity::Error { "ERROR" } else { "warning" };
        say_line(format!("{label:9}{}", finding.message));
        finding.excerpt.iter().for_each(say);
    }
    if !report.tools.is_empty() {
        let mut rows = Vec::new();
        for tool in &report.tools {
            let rules = tool.rules.iter().map(|rule| {
                let when =
                    rule.when.as_ref().map(|when| format!(" when {when}")).unwrap_or_default();
                format!("{}: {}{when}", rule.rule, rule.effect)
            });
            let read_only = if tool.read_only { "yes" } else { "no" };
            rows.push(vec![
                tool.server.clone(),
                tool.tool.clone(),
                read_only.to_owned(),
                rules.collect::<Vec<_>>().join("; "),
            ]);
        }
        say(format!("\n{}", text::table(["SERVER", "TOOL", "READ-ONLY", "GOVERNED BY"], rows)));
    }
    if !report.approvals.is_empty() {
        let row = |it: &RuleStrength| {
            vec![it.rule.clone(), text::shorten(&it.needs, 60).into(), strength(it)]
        };
        let rows = report.approvals.iter().map(row);
        say(format!("\n{}", text::table(["RULE", "NEEDS", "STRENGTH"], rows)));
    }
    say("\nUnverified:");
    report.unverified.iter().for_each(|unknown| say_line(format!("  - {unknown}")));
    say(match (report.sound, report.ungated_count()) {
        (false, _) => "\nNot sound: mend each ERROR above.".to_owned(),
        (true, 0) => "\nSound, as far as was checked.".to_owned(),
        (true, count) => {
            format!("\nNo errors, but the gate is not in the way of {count} of the host's entries.")
        }
    });
}
