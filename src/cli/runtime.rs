use std::net::SocketAddr;
use std::path::PathBuf;

use serde_json::json;

use super::output::{say, say_json, say_line};
use super::server_args::{Data, Tls, socket_address};
use super::{Failure, Outcome, token};
use crate::embedded::team::TokenFile;
use crate::embedded::team::access_log::{AccessLog, Happening};
use crate::embedded::{daemon, receipt_key, serve};
use crate::macp::Location;
use crate::macp::launch::RuntimeFolder;
use crate::os::{self, env};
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
    /// Manage who may use `serve` and `runtime serve`
    Token {
        #[command(flatten)]
        data: Data,
        #[command(subcommand)]
        command: token::Command,
    },
    /// Sign receipts with a new key from now on. The old one stays published
    RotateKey(Data),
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
    #[command(flatten)]
    tls: Tls,
    #[command(flatten)]
    data: Data,
    /// Keep sessions in memory alone
    #[arg(long)]
    memory: bool,
    /// Load the governance policies in this folder [default: `policies` in the data folder]
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
}

pub fn run(command: Command) -> Outcome {
    let embedded =
        || env::home().map(|home| RuntimeFolder::embedded(&home)).map_err(Failure::usage);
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
        Command::Serve(args) => super::block_on_with(super::server_runtime()?, serve(args)),
        Command::Token { data, command } => {
            let folder = data.folder()?;
            // Nothing may stand in the way of a revocation.
            if let Err(Failure::Usage(why)) = data.own_folder() {
                tracing::warn!("warning: {why}");
            }
            token::run(&folder, command)
        }
        Command::RotateKey(data) => {
            let folder = data.own_folder()?.0;
            let kid = receipt_key::rotate(&folder)?;
            AccessLog::in_folder(&folder).by_command(&kid, Happening::KeyRotated);
            say_line(format!(
                "New receipts are signed with {kid}. Whoever verifies them needs this server's `macp-mcp receipt keys` again."
            ));
            Ok(())
        }
        Command::Daemon => super::block_on_with(super::server_runtime()?, async {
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
    let (folder, tls) = (args.data.folder()?, args.tls.files());
    let trust = if args.dev { "any bearer value is that identity" } else { "tokens required" };
    let (transport, storage) = (
        if tls.is_some() { "TLS" } else { "no TLS" },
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
        tls,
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
