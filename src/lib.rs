//! Makes dangerous MCP tool calls wait for named approvers, and leaves proof of who approved what.
//!
//! The product is the `macp-mcp` binary. This library exposes the few pieces that another gate
//! would need: the [`session`] typestate, the [`Grant`] that it ends in, a call's [`context_id`]
//! and the [`commitment_hash`].
//!
//! ```no_run
//! use macp_mcp::session::{Session, Terms};
//! use macp_mcp::{Approval, Call, Client, Mode, Tally};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let call = Call::new("files", "write_file", r#"{"path": "a.txt"}"#)?;
//! let tally = Tally::new(call, Approval::new(Mode::Quorum, vec!["alice".into()], None)?);
//! let session = Session::for_call(&Client::from_env()?, &tally).open().await?;
//! session.ask(&tally).await?;
//! if let Ok(settled) = session.settle(tally, |_| {}).await {
//!     let committed = settled.commit(Terms::new("write", "files", "counted")).await?;
//!     if let Some(grant) = committed.into_grant() {
//!         println!("approved: {}", grant.call().preimage());
//!     }
//! }
//! # Ok(())
//! # }
//! ```
#![warn(missing_docs)]
// Without the runtime's crates, the commands that use some shared code are gone.
#![cfg_attr(not(feature = "embedded"), allow(dead_code, unused_imports))]

// Each group imports only from those below it.
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "embedded")]
mod conformance;
mod doctor;
mod host_config;
mod inbox;
mod peer;
mod receipt;
mod scripted;
mod starter;

mod approver;
mod gate;
#[cfg(feature = "embedded")]
mod local;
mod server;
mod toolbox;

pub mod session;

mod audit;
mod call;
mod commitment;
mod policy;
mod projection;
mod runtime;
mod tally;

mod clock;
mod config;
mod contract;
mod json;
mod jsonrpc;
mod lines;
mod log;
mod pb;
mod platform;
#[cfg(test)]
mod testing;
mod text;

pub use call::{Call, CallError, context_id};
pub use commitment::commitment_hash;
// Public only so that the compile-fail tests can show what it accepts.
#[doc(hidden)]
pub use gate::UpstreamWriter;
pub use runtime::{Client, RuntimeError};
pub use session::Grant;
pub use tally::{Approval, ApprovalError, Mode, Tally};

/// What the fuzz target needs to see.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::gate::classify::{Frame, Judgement, judge};
    pub use crate::policy::{Policy, Seen};
}
