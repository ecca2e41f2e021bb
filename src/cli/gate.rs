use std::path::PathBuf;

use super::{Failure, Outcome, UpstreamCommand};
use crate::gate::{Audit, Limits, Options};
use crate::wire::json;

#[derive(clap::Args)]
pub struct Args {
    /// The policy file, version 1 or 2
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Stand before this one of the policy's servers alone
    #[arg(long, visible_alias = "remote", value_name = "KEY")]
    server: Option<String>,
    /// How long one request waits, in place of the policy's `hold_ms`
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u64).range(..=86_400_000))]
    hold_ms: Option<u64>,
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
    limits: LimitArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// The largest message, in either direction
    #[arg(long, value_name = "BYTES", default_value_t = Limits::DEFAULT.max_frame_bytes, value_parser = between(1024, 1 << 31))]
    max_frame_bytes: usize,
    /// The deepest JSON that the client may send. Results may nest without limit
    #[arg(long, value_name = "LEVELS", default_value_t = Limits::DEFAULT.max_nesting, value_parser = between(8, json::MAX_NESTING as u64))]
    max_nesting: usize,
    /// The most calls that wait for approval at once
    #[arg(long, value_name = "CALLS", default_value_t = Limits::DEFAULT.max_held, value_parser = between(1, 1 << 31))]
    max_held: usize,
    /// The largest request that is held. The runtime has a limit of its own
    #[arg(long, value_name = "BYTES", default_value_t = Limits::DEFAULT.max_gated_bytes, value_parser = between(1024, 1 << 31))]
    max_gated_bytes: usize,
    /// The most that all held requests may add up to
    #[arg(long, value_name = "BYTES", default_value_t = Limits::DEFAULT.max_held_bytes, value_parser = between(1024, 1 << 40))]
    max_held_bytes: usize,
    /// The most requests that are unanswered at once, held ones included
    #[arg(long, value_name = "REQUESTS", default_value_t = Limits::DEFAULT.max_in_flight, value_parser = between(1, 1 << 31))]
    max_in_flight: usize,
    /// How long a handshake or a list waits for one of several servers
    #[arg(long, value_name = "MS", default_value_t = Limits::DEFAULT.max_wait_ms, value_parser = clap::value_parser!(u32).range(100..=600_000))]
    max_wait_ms: u32,
}

pub fn between(least: u64, most: u64) -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(least..=most)
}

impl From<LimitArgs> for Limits {
    fn from(args: LimitArgs) -> Self {
        let LimitArgs {
            max_frame_bytes,
            max_nesting,
            max_held,
            max_gated_bytes,
            max_held_bytes,
            max_in_flight,
            max_wait_ms,
        } = args;
        Self {
            max_frame_bytes,
            max_nesting,
            max_held,
            max_gated_bytes,
            max_held_bytes,
            max_in_flight,
            max_wait_ms,
            share: None,
        }
    }
}

pub fn run(args: Args) -> Outcome {
    let options = Options {
        policy: args.policy,
        server: args.server,
        hold_ms: args.hold_ms,
        upstream: args.upstream.into_words(),
        audit: match args.audit {
            Some(folder) => Audit::In(folder),
            None if args.no_audit => Audit::Off,
            None => Audit::AsThePolicyVersion,
        },
        notify_env: args.notify_env,
        limits: args.limits.into(),
    };
    let gate = options.into_gate(&super::settings()?).map_err(Failure::usage)?;
    super::explain_wait("a gate");
    let sessions = super::threaded_runtime(1)?;
    // As a task, the core is woken without a system call.
    let serve = gate.run(sessions.handle().clone());
    let outcome = super::block_on(async { Ok(tokio::spawn(serve).await??) });
    sessions.shutdown_background();
    outcome
}
