use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use super::gate::UpstreamCommand;
use super::output::{say, say_json, say_line};
use super::{Failure, Outcome};
use crate::config::{self, Settings};
use crate::doctor::Examination;
use crate::host_config::PLACEHOLDER;
use crate::policy::Policy;
use crate::starter::{self, Candidate, Discovered};
use crate::{json, log, text};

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
    let approver = args.approver.clone().or_else(config::login_name);
    let approver = approver
        .ok_or(Failure::Usage("your login name is unknown: pass --approver NAME".into()))?;
    if approver == settings.agent_id {
        return Err(Failure::Usage(format!(
            "{approver} cannot be both the approver and the gate: run init with the gate's MACP_AGENT_ID, or with none"
        )));
    }
    let output = std::path::absolute(&args.output)?;
    let in_output = |why: String| Failure::Usage(format!("{}: {why}", output.display()));
    if output.symlink_metadata().is_ok() {
        return Err(in_output("already exists, and is left as it is; pass --output FILE".into()));
    }
    let from_host = args.host_config.is_some();
    let candidates = candidates(args).map_err(Failure::Usage)?;
    let discovered = join_all(candidates.into_iter().map(Candidate::discover)).await;
    let servers: Vec<_> = discovered
        .into_iter()
        .filter_map(|found| found.inspect_err(|why| log::note(format!("left out: {why}"))).ok())
        .collect();
    if servers.is_empty() {
        return Err(Failure::Failed("no server could be gated, so nothing was written".to_owned()));
    }

    let text = starter::policy_text(&servers, &approver);
    Policy::from_json(&json::parse(&text)?, String::new(), Path::new(""), &settings.agent_id)
        .map_err(in_output)?;
    crate::platform::private_file(File::options().write(true).create_new(true))
        .open(&output)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|error| in_output(error.to_string()))?;

    say_line(format!(
        "Wrote {}. It has each server's command line, and denies tools that it does not name.",
        output.display()
    ));
    for Discovered { key, offer, .. } in &servers {
        let read_only = offer.tools.iter().filter(|(_, read_only)| *read_only).count();
        say_line(format!(
            "  {key}: {read_only} read-only tools are allowed, and {} need {approver}",
            offer.tools.len() - read_only
        ));
    }
    let names: Vec<_> = servers.iter().map(|server| server.key.as_str()).collect();
    say("");
    say_line(match from_host {
        true => format!(
            "In the host's file, replace {} with this entry, and restart the host:",
            names.join(", ")
        ),
        false => "Give your MCP host this entry, in place of any that starts the server directly:"
            .to_owned(),
    });
    say_json(&host_entry(&servers, &output, &settings)?)?;
    say("");
    say_line(format!(
        "Then decide calls with: macp-mcp inbox --as {0}   or   macp-mcp approvals watch --as {0}",
        text::shell_word(&approver)
    ));

    let upstream = servers
        .iter()
        .filter(|server| server.candidate.has_secret_argument())
        .flat_map(|server| &server.candidate.words);
    let examination = Examination {
        policy: output,
        upstream: upstream.map(Into::into).collect(),
        discover: None,
        host_config: None,
    };
    let report = examination.run(&settings).await.map_err(Failure::Failed)?;
    report.exposures().for_each(|exposure| {
        log::note(format!("warning: {exposure}; move it out of that server's reach"))
    });
    Ok(())
}

fn candidates(args: Args) -> Result<Vec<Candidate>, String> {
    let Some(file) = &args.host_config else {
        let words: Vec<_> = args
            .upstream
            .into_words()
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect();
        let value = |name: String| {
            std::env::var(&name).map(|value| (name.clone(), value)).map_err(|_| {
                format!(
                    "--env takes the name of a variable that is set, and {} is not",
                    name.split('=').next().unwrap_or_default()
                )
            })
        };
        // The host will not start the gate in this folder.
        let is_local = |word: &String| Path::new(word).is_relative() && Path::new(word).exists();
        let cwd = std::env::current_dir().ok().filter(|_| words.iter().any(is_local));
        let env = args.variables.into_iter().map(value).collect::<Result<_, _>>()?;
        return Ok(vec![Candidate { key: args.servers.into_iter().next(), words, env, cwd }]);
    };
    starter::candidates_in(file, &args.servers)
}

#[derive(serde::Serialize)]
struct HostEntry<'a> {
    command: String,
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'a str, String>,
}

fn host_entry(
    servers: &[Discovered],
    policy: &Path,
    settings: &Settings,
) -> Result<impl serde::Serialize, Failure> {
    let mut args = vec!["gate".to_owned(), "--policy".to_owned(), policy.display().to_string()];
    for server in servers.iter().filter(|server| server.candidate.has_secret_argument()) {
        args.push("--upstream".to_owned());
        args.extend(server.candidate.words_without_secrets());
    }
    let names = servers.iter().flat_map(|server| server.candidate.passed_variables());
    let mut env: BTreeMap<_, _> =
        names.map(|name| (name.as_str(), PLACEHOLDER.to_owned())).collect();
    // A host passes on few variables, and the gate must find the runtime that this shell finds.
    let connection = ["MACP_RUNTIME_TARGET", "MACP_ALLOW_INSECURE", "MACP_AGENT_ID"];
    env.extend(connection.into_iter().filter_map(|name| Some((name, config::variable(name)?))));
    if let Some(file) = config::variable("MACP_TLS_CA_FILE") {
        env.insert("MACP_TLS_CA_FILE", std::path::absolute(file)?.display().to_string());
    }
    env.extend(settings.token.as_ref().map(|_| (config::TOKEN_VARIABLE, PLACEHOLDER.to_owned())));
    if ["MACP_MCP_HOME", "XDG_STATE_HOME"].into_iter().any(|name| config::variable(name).is_some())
    {
        env.insert("MACP_MCP_HOME", config::home().map_err(Failure::Usage)?.display().to_string());
    }
    let entry = HostEntry { command: std::env::current_exe()?.display().to_string(), args, env };
    let name = if let [server] = servers { &server.key } else { "gate" };
    Ok(BTreeMap::from([("mcpServers", BTreeMap::from([(name.to_owned(), entry)]))]))
}
