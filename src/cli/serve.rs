use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use super::gate::{LimitArgs, between};
use super::output::say_line;
use super::server_args::{Data, Tls, socket_address};
use super::{Failure, Outcome, UpstreamCommand};
use crate::gate::{self, Audit, Limits, Share};
use crate::observe::log;
use crate::os::{self, env};
use crate::serve::{AgentLimits, Options, Runtime};

const USUAL_IDENTITY: &str = "gateway";

#[derive(clap::Args)]
pub struct Args {
    /// The policy file. Without one, only the inbox and the runtime are served
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Where to listen. Off loopback, it needs TLS or --behind-proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7467", value_parser = socket_address)]
    listen: SocketAddr,
    #[command(flatten)]
    data: Data,
    #[command(flatten)]
    tls: Tls,
    /// A proxy ends TLS, and nothing else can reach this port
    #[arg(long)]
    behind_proxy: bool,
    /// Where people reach it. Passkeys work only there [default: from the certificate, or localhost]
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// Announce held and decided calls to the webhook whose URL is in this variable
    #[arg(long, value_name = "VAR", requires = "policy")]
    notify_env: Option<String>,
    /// Write each line of stderr as a JSON object
    #[arg(long)]
    json_logs: bool,
    /// Log every call in this folder [default: `audit` in the data folder]
    #[arg(long, value_name = "DIR", requires = "policy")]
    audit: Option<PathBuf>,
    /// The audit log goes on in a new file after this size, and each UTC day
    #[arg(long, value_name = "BYTES", default_value_t = 64 << 20, value_parser = clap::value_parser!(u64).range(4096..))]
    log_part_bytes: u64,
    /// Stop a client's own servers when it has been idle this long
    #[arg(long, value_name = "MS", default_value_t = 600_000, value_parser = clap::value_parser!(u64).range(100..=86_400_000))]
    idle_ms: u64,
    /// Load the governance policies in this folder [default: `policies` in the data folder]
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    #[command(flatten)]
    upstream: UpstreamCommand,
    #[command(flatten)]
    each: EachCaller,
    #[command(flatten)]
    limits: LimitArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits for each caller")]
struct EachCaller {
    /// The most sessions. An unused one gives way to a new one
    #[arg(long, value_name = "SESSIONS", default_value_t = 16, value_parser = between(1, 1 << 20))]
    caller_sessions: usize,
    /// The most calls that wait for approval at once
    #[arg(long, value_name = "CALLS", default_value_t = 20, value_parser = between(1, 1 << 31))]
    caller_held: usize,
    /// The most calls that are put before approvers in a minute
    #[arg(long, value_name = "CALLS", default_value_t = 60, value_parser = between(1, 1 << 30))]
    caller_asks: usize,
    /// The most requests in a second. Each 64 KiB of a body counts as one more
    #[arg(long, value_name = "REQUESTS", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    caller_rate: u32,
    /// The largest request
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 20, value_parser = between(1024, 128 << 20))]
    max_request_bytes: usize,
}

pub fn run(args: Args) -> Outcome {
    if args.json_logs {
        log::use_json();
    }
    let (options, background) = (options(args)?, super::server_runtime()?);
    let handle = background.handle().clone();
    // As a task, it is woken without a system call.
    let outcome = super::block_on(async { tokio::spawn(serve(options, handle)).await? });
    background.shutdown_background();
    outcome
}

fn options(args: Args) -> Result<Options, Failure> {
    let (folder, each) = (args.data.folder()?, args.each);
    // A service's user may have no home, and the inbox finds the gate's log by way of the state folder.
    if !env::home().is_ok_and(|home| os::create_private_folder(&home).is_ok()) {
        env::move_home(folder.0.clone());
    }
    let name = env::variable(env::IDENTITY_VARIABLE).unwrap_or(USUAL_IDENTITY.to_owned());
    let runtime = match env::variable("MACP_RUNTIME_TARGET") {
        Some(_) => Runtime::Elsewhere(super::settings_as(Some(name))?),
        None if name.bytes().all(|byte| byte.is_ascii_graphic()) => {
            Runtime::Hosted(name, args.policies)
        }
        None => {
            return Err(Failure::usage(format!(
                "MACP_AGENT_ID {name:?} must be printable ASCII without spaces"
            )));
        }
    };
    let share = Some(Share { max_held: each.caller_held, max_asks_per_minute: each.caller_asks });
    let limits = Limits { share, ..args.limits.into() };
    let gate = args.policy.map(|policy| gate::Options {
        policy,
        server: None,
        hold_ms: None,
        upstream: args.upstream.into_words(),
        audit: Audit::In(args.audit.unwrap_or_else(|| folder.0.join("audit"))),
        notify_env: args.notify_env,
        limits,
    });
    let limits = AgentLimits {
        max_sessions: each.caller_sessions,
        max_requests_per_second: each.caller_rate,
        max_request_bytes: each.max_request_bytes.min(limits.max_frame_bytes),
        max_nesting: limits.max_nesting,
        rests_after: Duration::from_millis(args.idle_ms),
    };
    let (listen, url, tls, is_behind_proxy) =
        (args.listen, args.url, args.tls.files(), args.behind_proxy);
    Ok(Options {
        listen,
        url,
        tls,
        is_behind_proxy,
        folder,
        runtime,
        gate,
        limits,
        max_log_part_bytes: args.log_part_bytes,
    })
}

async fn serve(options: Options, background: tokio::runtime::Handle) -> Outcome {
    let (has_inbox, data) =
        (matches!(options.runtime, Runtime::Hosted(..)), options.folder.0.clone());
    let gateway = options.start(background).await.map_err(Failure::usage)?;
    let (seats, origin) = (gateway.seats(), gateway.origin());
    let agents = seats.as_ref().map(|_| format!("agents at {origin}/mcp"));
    let parts = agents.into_iter().chain(has_inbox.then(|| format!("approvers at {origin}/")));
    let parts =
        parts.chain([format!("stored in {}", data.display())]).collect::<Vec<_>>().join("; ");
    let terminated = os::service_termination(move || {
        seats.iter().for_each(|seats| seats.reload());
        ControlFlow::Continue(())
    })?;
    say_line(format!("Listening on {} ({parts})", gateway.address));
    Ok(gateway.run(terminated).await?)
}
