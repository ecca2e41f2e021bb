//! Arguments, environment, exit codes and wiring. It is not part of the library's interface.

mod approvals;
mod audit;
#[cfg(feature = "embedded")]
mod audit_export;
mod audit_summary;
mod audit_verify;
#[cfg(feature = "embedded")]
mod conformance;
#[cfg(feature = "embedded")]
mod demo;
mod doctor;
mod executor;
mod explain;
mod gate;
mod help;
mod identity;
mod inbox;
mod init;
mod interrupt;
mod login;
mod output;
mod policy_file;
#[cfg(feature = "embedded")]
mod prune;
#[cfg(feature = "embedded")]
mod receipt;
#[cfg(feature = "embedded")]
mod receipt_verify;
mod reload;
#[cfg(feature = "embedded")]
mod runtime;
#[cfg(feature = "embedded")]
mod serve;
#[cfg(feature = "embedded")]
mod server_args;
#[cfg(feature = "embedded")]
mod token;
mod upstream;
mod watch;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::executor::{block_on, block_on_with, server_runtime, threaded_runtime};
use self::identity::Identity;
use crate::evidence::audit::query;
use crate::macp::Settings;
use crate::observe::log;
use crate::os;
use crate::tools::{self, DecisionTools};

/// A busy runtime has a connection for each hundred held calls, and macOS allows 256 files.
const OPEN_FILES: u64 = 4096;
/// In the state folder.
const GATEWAY_FOLDER: &str = "server";

/// Makes dangerous MCP tool calls wait for named approvers, and leaves proof of who approved what.
///
/// With no command, it is a stdio MCP server with eight tools for MACP Decision sessions.
#[derive(Parser)]
#[command(name = "macp-mcp", version, propagate_version = true, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

// Building only the command that was asked for keeps most of the program out of memory.
// They stand in the order of the groups in `help.rs`.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// See a gate at work, with nothing to set up
    #[cfg(feature = "embedded")]
    Demo(demo::Args),
    /// Gate the servers that you use, update that, or undo it
    Init(init::Args),
    /// Stand between an MCP host and its servers, holding calls
    #[command(after_help = help::ENVIRONMENT)]
    Gate(gate::Args),
    /// Log in to a remote server, for all of your gates
    Login(login::Args),
    /// Forget that login
    Logout(login::Target),
    /// See and decide held calls in a browser
    Inbox(inbox::Args),
    /// See and decide held calls in this terminal
    Approvals(approvals::Args),
    /// Be an MCP server through which an agent decides them
    Approver(Identity),
    /// Check a policy and its set-up
    Doctor(doctor::Args),
    /// Show which rule decides a call, and why
    Explain(explain::Args),
    /// Have your running gates take an edited policy
    Reload(reload::Args),
    /// Read and check the audit logs
    #[command(subcommand)]
    Audit(audit::Command),
    /// Export and check signed proof of who approved what
    #[cfg(feature = "embedded")]
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Be a team's gateway, with its inbox and its runtime
    #[cfg(feature = "embedded")]
    Serve(serve::Args),
    /// Manage tokens and keys, or host a runtime
    #[cfg(feature = "embedded")]
    #[command(subcommand)]
    Runtime(runtime::Command),
    /// Remove a gateway's old logs and sessions
    #[cfg(feature = "embedded")]
    Prune(prune::Args),
    /// Judge any macp-mcp implementation against the contract
    #[cfg(feature = "embedded")]
    Conformance(conformance::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { folder: PathBuf },
    /// Be the small MCP server that the demo and the conformance suite put behind a gate
    #[command(hide = true)]
    Upstream(upstream::Args),
}

#[derive(clap::Args)]
struct UpstreamCommand {
    /// The server's command line. Everything after this option belongs to it
    #[arg(long = "upstream", value_name = "COMMAND", num_args = 1.., allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl UpstreamCommand {
    /// Other tools want a `--` before a command, so people write one here too.
    fn into_words(self) -> Vec<OsString> {
        self.words.into_iter().skip_while(|word| word == "--").collect()
    }
}

#[derive(clap::Args)]
struct LogFolder {
    /// A folder of logs, or one log [default: `audit` in the state folder]
    #[arg(value_name = "DIR")]
    path: Option<PathBuf>,
}

fn time(text: &str) -> Result<i64, &'static str> {
    crate::os::clock::parse(text)
        .ok_or("expected a time such as yesterday, 2026-01-31T09:00:00Z, 2026-01-31 or 2h")
}

impl LogFolder {
    fn logs(&self) -> Result<Vec<PathBuf>, Failure> {
        query::find_logs(self.path.as_deref()).map_err(Failure::usage)
    }
}

enum Failure {
    /// Bad arguments or configuration: exit 2.
    Usage(String),
    /// The work could not be done: exit 1.
    Failed(String),
    /// The command has printed its findings: exit 1.
    Reported,
}

impl Failure {
    fn usage(why: impl ToString) -> Self {
        Self::Usage(why.to_string())
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

type Outcome = Result<(), Failure>;

/// Runs the command line.
pub fn main() -> ExitCode {
    let arguments = help::on_one_screen(Cli::command()).get_matches();
    let command = Cli::from_arg_matches(&arguments).unwrap_or_else(|error| error.exit()).command;
    log::start();
    let worker = os::deep_thread().spawn(|| run(command));
    let outcome = worker
        .map_err(Failure::from)
        .and_then(|worker| worker.join().unwrap_or(Err(Failure::Reported)));
    if let Err(Failure::Usage(message) | Failure::Failed(message)) = &outcome {
        tracing::error!("{message}");
    }
    log::flush();
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure::Usage(_)) => ExitCode::from(2),
        Err(Failure::Failed(_) | Failure::Reported) => ExitCode::FAILURE,
    }
}

fn run(command: Option<Command>) -> Outcome {
    os::allow_files(OPEN_FILES);
    match command {
        None => block_on(serve_tools(DecisionTools::new(&settings()?), "the MACP Decision tools")),
        #[cfg(feature = "embedded")]
        Some(Command::Demo(args)) => block_on(demo::run(args)),
        Some(Command::Init(args)) => block_on(init::run(args)),
        Some(Command::Doctor(args)) => block_on(doctor::run(args)),
        Some(Command::Explain(args)) => explain::run(args),
        Some(Command::Audit(command)) => block_on(audit::run(command)),
        #[cfg(feature = "embedded")]
        Some(Command::Receipt(command)) => block_on(receipt::run(command)),
        Some(Command::Gate(args)) => gate::run(args),
        #[cfg(feature = "embedded")]
        Some(Command::Serve(args)) => serve::run(args),
        #[cfg(feature = "embedded")]
        Some(Command::Prune(args)) => prune::run(args),
        Some(Command::Reload(args)) => block_on(reload::run(args)),
        Some(Command::Login(args)) => block_on(login::log_in(args)),
        Some(Command::Logout(target)) => block_on(login::log_out(target)),
        Some(Command::Approvals(args)) => block_on(approvals::run(args)),
        Some(Command::Inbox(args)) => block_on(inbox::run(args)),
        Some(Command::Approver(identity)) => {
            block_on(async { serve_tools(identity.agent().await?, "an approver's tools").await })
        }
        #[cfg(feature = "embedded")]
        Some(Command::Runtime(command)) => runtime::run(command),
        #[cfg(feature = "embedded")]
        Some(Command::Conformance(args)) => block_on(conformance::run(args)),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "macp-mcp", &mut script);
            output::say(String::from_utf8_lossy(&script));
            Ok(())
        }
        Some(Command::Man { folder }) => Ok(help::write_man_pages(Cli::command(), &folder)?),
        Some(Command::Upstream(args)) => upstream::run(args),
    }
}

async fn serve_tools(tools: impl tools::Tools, what: &str) -> Outcome {
    explain_wait(what);
    Ok(tools::serve(tools).await?)
}

/// Started by hand, a stdio server would seem to hang.
fn explain_wait(what: &str) {
    if std::io::stdin().is_terminal() {
        tracing::warn!("serving {what} over stdio, and waiting for an MCP host to send JSON-RPC");
        tracing::warn!(
            "this command belongs in a host's configuration; try `macp-mcp demo` or `macp-mcp --help`. Ctrl-C stops it"
        );
    }
}

/// On a gateway's machine, an empty answer would pass for the gateway's.
fn mention_gateway(how_to_ask: impl FnOnce(&std::path::Path) -> String) {
    let folder = os::env::home().map(|home| home.join(GATEWAY_FOLDER));
    if let Some(folder) = folder.ok().filter(|it| it.is_dir()) {
        tracing::warn!("that leaves out the gateway of this machine: {}", how_to_ask(&folder));
    }
}

fn settings() -> Result<Settings, Failure> {
    settings_as(None)
}

fn settings_as(identity: Option<String>) -> Result<Settings, Failure> {
    Settings::from_env(identity, std::env::current_exe()?).map_err(Failure::usage)
}
