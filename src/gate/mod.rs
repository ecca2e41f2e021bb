//! The gate: an MCP proxy that forwards a matching call only after a MACP session approves it.
//!
//! [`classify`], [`relay`] and [`hub`] are pure. [`run`] connects them to processes, the clock and
//! the disk, and [`approval`] to the runtime.

mod approval;
pub mod classify;
mod hub;
mod notify;
mod peers;
mod recent;
mod refusal;
mod relay;
mod run;
pub mod upstream;
mod writer;

pub use self::notify::Webhook;
pub use self::refusal::{REFUSAL_META_KEY, Refusal};
pub use self::run::{Gate, run};
pub use self::writer::UpstreamWriter;
use crate::json;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest message, in either direction
    #[arg(long, value_name = "BYTES", default_value_t = Self::DEFAULT.max_frame_bytes, value_parser = between(1024, 1 << 31))]
    pub max_frame_bytes: usize,
    /// The deepest JSON that the client may send. Results may nest without limit
    #[arg(long, value_name = "LEVELS", default_value_t = Self::DEFAULT.max_nesting, value_parser = between(8, json::MAX_NESTING as u64))]
    pub max_nesting: usize,
    /// The most calls that wait for approval at once
    #[arg(long, value_name = "CALLS", default_value_t = Self::DEFAULT.max_held, value_parser = between(1, 1 << 31))]
    pub max_held: usize,
    /// The largest request that is held. The runtime has a limit of its own
    #[arg(long, value_name = "BYTES", default_value_t = Self::DEFAULT.max_gated_bytes, value_parser = between(1024, 1 << 31))]
    pub max_gated_bytes: usize,
    /// The most that all held requests may add up to
    #[arg(long, value_name = "BYTES", default_value_t = Self::DEFAULT.max_held_bytes, value_parser = between(1024, 1 << 40))]
    pub max_held_bytes: usize,
    /// The most requests that are unanswered at once, held ones included
    #[arg(long, value_name = "REQUESTS", default_value_t = Self::DEFAULT.max_in_flight, value_parser = between(1, 1 << 31))]
    pub max_in_flight: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        max_frame_bytes: 64 << 20,
        max_nesting: 256,
        max_held: 10_000,
        max_gated_bytes: 4 << 20,
        max_held_bytes: 512 << 20,
        max_in_flight: 100_000,
    };
}

fn between(least: u64, most: u64) -> clap::builder::RangedU64ValueParser<usize> {
    clap::builder::RangedU64ValueParser::new().range(least..=most)
}
