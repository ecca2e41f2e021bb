use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use serde_json::json;

use super::output::{say, say_json, say_line};
use super::{Failure, Outcome};
use crate::embedded::HostError;
use crate::embedded::tokens::TokenFile;
use crate::embedded::{daemon, serve};
use crate::macp::Location;
use crate::macp::launch::RuntimeFolder;
use crate::os::{self, env};
use crate::text;
use crate::text::details;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say whether the embedded runtime is running. It starts nothing
    Status {
        /// Print a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Stop the embedded runtime. Nothing is lost, and its next use starts it again
    Stop,
    /// Run a runtime in the foreground, for a team or for the twins
    Serve(Serve),
    /// Manage the bearer tokens that `runtime serve` accepts
    Token {
        #[command(flatten)]
        data: Data,
        #[command(subcommand)]
        command: TokenCommand,
    },
    /// Be the embedded runtime. The first process that needs one runs this
    #[command(hide = true)]
    Daemon,
}

#[derive(clap::Args)]
pub struct Serve {
    /// Where to listen. Off loopback, it needs tokens and TLS
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051", value_parser = socket_address)]
    listen: SocketAddr,
    /// Use no tokens: any bearer value is that identity. Loopback only
    #[arg(long)]
    dev: bool,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    data: Data,
    /// Keep sessions in memory alone
    #[arg(long)]
    memory: bool,
    /// Load the governance policies in this folder [default: `policies` in the data folder]
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Data {
    /// The folder for sessions, tokens and the receipt key [default: `server` in the state folder]
    #[arg(long = "data", value_name = "DIR", global = true)]
    folder: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token for an identity, and print it this once
    Add { name: String },
    /// List the identities that have tokens
    List,
    /// Stop accepting an identity's token, at once
    Revoke { name: String },
}

fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT: {error}"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

impl Data {
    fn folder(&self) -> Result<RuntimeFolder, Failure> {
        let folder =
            self.folder.clone().map_or_else(|| env::home().map(|home| home.join("server")), Ok);
        folder.map(RuntimeFolder).map_err(Failure::usage)
    }
}

pub fn run(command: Command) -> Outcome {
    let embedded =
        || env::home().map(|home| RuntimeFolder::embedded(&home)).map_err(Failure::usage);
    let threads = || {
        super::threaded_runtime(std::thread::available_parallelism().map_or(2, |n| n.get().min(4)))
    };
    match command {
        Command::Status { json } => super::block_on(status(embedded()?, json)),
        Command::Stop => super::block_on(async {
            let was_running = daemon::stop(&embedded()?).await?;
            say(if was_running {
                "The embedded runtime has stopped."
            } else {
                "The embedded runtime is not running."
            });
            Ok(())
        }),
        Command::Serve(args) => super::block_on_with(threads()?, serve(args)),
        Command::Token { data, command } => {
            token(&TokenFile::in_folder(&data.folder()?), command).map_err(Failure::from)
        }
        Command::Daemon => super::block_on_with(threads()?, async {
            // Whoever started it reads standard output.
            Ok(daemon::run(embedded()?).await.inspect_err(|why| say_line(why.to_string()))?)
        }),
    }
}

async fn status(folder: RuntimeFolder, json: bool) -> Outcome {
    let running = folder.connect().await.and(folder.announcement());
    if let remote @ Location::Remote { .. } = super::settings()?.runtime {
        tracing::warn!("this environment uses {remote}, not the embedded one");
    }
    if json {
        let (pid, version) =
            running.as_ref().map(|running| (running.pid, &running.version)).unzip();
        return say_json(
            &json!({"running": running.is_some(), "pid": pid, "version": version, "folder": folder.0.to_string_lossy()}),
        );
    }
    let folder = ("Folder", folder.0.display().to_string());
    say(match running {
        Some(running) => {
            let rows = [
                ("Pid", running.pid.to_string()),
                ("Version", running.version),
                ("Socket", running.address),
                folder,
            ];
            format!("The embedded runtime is running.\n{}", details(rows))
        }
        None => format!(
            "The embedded runtime is not running. It starts when it is needed.\n{}",
            details([folder])
        ),
    });
    Ok(())
}

async fn serve(args: Serve) -> Outcome {
    let folder = args.data.folder()?;
    let trust = if args.dev { "any bearer value is that identity" } else { "tokens required" };
    let (transport, storage) = (
        if args.tls_cert.is_some() { "TLS" } else { "no TLS" },
        if args.memory {
            "nothing stored".to_owned()
        } else {
            format!("stored in {}", folder.0.display())
        },
    );
    let options = serve::Options {
        listen: args.listen,
        tokens: (!args.dev).then(|| TokenFile::in_folder(&folder)),
        folder: (!args.memory).then_some(folder),
        tls: args.tls_cert.zip(args.tls_key),
        policies: args.policies,
    };
    let terminated = os::termination()?;
    let listening = options.listen().await.map_err(Failure::usage)?;
    say_line(format!("Listening on {} ({transport}; {trust}; {storage})", listening.address));
    tokio::select! {
        served = tokio::spawn(listening.run()) => served?.map_err(Failure::from),
        () = terminated => Ok(()),
    }
}

fn token(tokens: &TokenFile, command: TokenCommand) -> Result<(), HostError> {
    match command {
        TokenCommand::Add { name } => {
            say(tokens.add(&name)?);
            tracing::warn!(
                "this token is shown once; use it as MACP_AUTH_TOKEN, with MACP_AGENT_ID={name}"
            );
        }
        TokenCommand::List => {
            let rows = tokens
                .read()?
                .into_iter()
                .map(|(name, token)| vec![name, text::timestamp(token.created_at_unix_ms)]);
            say(text::table(["IDENTITY", "CREATED"], rows));
        }
        TokenCommand::Revoke { name } => {
            tokens.revoke(&name)?;
            say_line(format!("The token of {name} is revoked."));
        }
    }
    Ok(())
}
