use std::ffi::OsString;
use std::path::PathBuf;

use super::{Failure, Outcome};
use crate::audit::{self, Log};
use crate::gate::{self, Gate, Limits, Webhook};
use crate::policy::{Policy, Version};
use crate::runtime::Client;

#[derive(clap::Args)]
pub struct Args {
    /// The policy file, version 1 or 2
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Log every call in this folder [default with policy version 2: `audit` in the state folder]
    #[arg(long, value_name = "DIR")]
    audit: Option<PathBuf>,
    /// Keep no audit log
    #[arg(long, conflicts_with = "audit")]
    no_audit: bool,
    /// Announce held and decided calls to the webhook whose URL is in this variable
    #[arg(long, value_name = "VAR")]
    notify_env: Option<String>,
    #[command(flatten)]
    upstream: UpstreamCommand,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
pub struct UpstreamCommand {
    /// The server's command line. Everything after this option belongs to it
    #[arg(long = "upstream", value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl UpstreamCommand {
    /// Other tools want a `--` before a command, so people write one here too.
    pub fn into_words(self) -> Vec<OsString> {
        self.words.into_iter().skip_while(|word| word == "--").collect()
    }
}

pub fn run(args: Args) -> Outcome {
    let gate = configure(args, &super::settings()?).map_err(Failure::Usage)?;
    super::explain_wait("a gate");
    let sessions = super::threaded_runtime(1)?;
    // As a task, the relay is woken without a system call.
    let serve = gate::run(gate, sessions.handle().clone());
    let outcome = super::block_on(async { tokio::spawn(serve).await?.map_err(Failure::Failed) });
    sessions.shutdown_background();
    outcome
}

fn configure(args: Args, settings: &crate::config::Settings) -> Result<Gate, String> {
    let mut policy =
        Policy::load(&args.policy, &settings.agent_id).map_err(|fault| fault.to_string())?;
    policy.idle_labels().iter().for_each(|warning| crate::log::note(format!("warning: {warning}")));
    let in_policy = |why| format!("{}: {why}", args.policy.display());
    policy.set_upstream(args.upstream.into_words()).map_err(in_policy)?;
    let launches = policy
        .servers
        .iter()
        .map(|server| server.launch(policy.version, args.notify_env.as_deref()));
    let launches =
        launches.collect::<Result<_, _>>().map_err(|faults| in_policy(faults[0].to_string()))?;
    let audit_folder = match args.audit {
        None if policy.version == Version::V2 && !args.no_audit => Some(audit::default_folder()?),
        given => given,
    };
    if let Some(folder) = audit_folder.as_ref().filter(|folder| folder.exists() && !folder.is_dir())
    {
        return Err(format!("--audit: {} is not a folder", folder.display()));
    }
    Ok(Gate {
        audit: audit_folder.map(|folder| Log::new(&folder, &settings.agent_id, &policy.digest)),
        webhook: args.notify_env.as_deref().map(Webhook::from_variable).transpose()?,
        client: Client::new(settings),
        limits: args.limits,
        launches,
        policy,
    })
}
