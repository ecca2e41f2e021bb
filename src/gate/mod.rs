//! The gate: an MCP proxy that forwards a matching call only after a MACP session approves it.
//!
//! Only [`driver`] does I/O or reads the clock. The rest is the core: events and the time go into
//! the [`switchboard`], and effects come out. [`admit`] is the path from an approval to a forward.

mod admit;
mod authority;
mod catalog;
pub mod classify;
mod connection;
mod driver;
mod limits;
mod refusal;
#[cfg(test)]
mod simulation;
mod switchboard;
mod turn;
mod writer;

pub use self::admit::Cleared;
pub use self::driver::{
    Audit, Heard, Options, OptionsError, Reloaded, Report, Seat, Seats, Served, reload_gates,
};
pub use self::limits::{Limits, Share};
pub use self::refusal::REFUSAL_META_KEY;
pub use self::writer::UpstreamWriter;
