use std::path::PathBuf;

use super::output::{say, say_json, say_line};
use super::{Failure, Outcome, UpstreamCommand};
use crate::setup::init::{InitError, Plan, Source};
use crate::text;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).args(["host_config", "words"]))]
pub struct Args {
    /// Gate the stdio servers in this `mcpServers` file
    #[arg(long, value_name = "FILE")]
    host_config: Option<PathBuf>,
    /// Gate only this entry of the file, or give the --upstream server this name
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// The policy file to create
    #[arg(long, short, visible_alias = "policy", value_name = "FILE", default_value = "gate.json")]
    output: PathBuf,
    /// Who approves [default: your login name]
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// A variable of this shell that the --upstream server needs
    #[arg(long = "env", value_name = "NAME", conflicts_with = "host_config")]
    variables: Vec<String>,
    #[command(flatten)]
    upstream: UpstreamCommand,
}

pub async fn run(args: Args) -> Outcome {
    let settings = super::settings()?;
    let from_host = args.host_config.is_some();
    let source = match args.host_config {
        Some(file) => Source::HostFile { file, picked: args.servers },
        None => Source::Command {
            name: args.servers.into_iter().next(),
            words: args.upstream.into_words(),
            variables: args.variables,
        },
    };
    let written =
        Plan { source, output: args.output, approver: args.approver }.write(&settings).await;
    let written = written.map_err(|error| match error {
        InitError::NothingToGate | InitError::Io(_) => Failure::from(error),
        _ => Failure::usage(error),
    })?;

    let (output, approver) = (written.output.display(), &written.approver);
    say_line(format!(
        "Wrote {output}. It has each server's command line, and denies tools that it does not name."
    ));
    for (key, read_only, others) in written.tool_counts() {
        say_line(format!(
            "  {key}: {read_only} read-only tools are allowed, and {others} need {approver}"
        ));
    }
    let names: Vec<_> = written.tool_counts().map(|(key, ..)| key).collect();
    say("");
    say_line(match from_host {
        true => format!(
            "In the host's file, replace {} with this entry, and restart the host:",
            names.join(", ")
        ),
        false => "Give your MCP host this entry, in place of any that starts the server directly:"
            .to_owned(),
    });
    say_json(&written.host_entry(&settings)?)?;
    say("");
    say_line(format!(
        "Then decide calls with: macp-mcp inbox --as {0}   or   macp-mcp approvals watch --as {0}",
        text::shell_word(approver)
    ));
    for exposure in written.examine(&settings).await?.exposures() {
        tracing::warn!("warning: {exposure}; move it out of that server's reach");
    }
    Ok(())
}
