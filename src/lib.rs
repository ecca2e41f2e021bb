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
#![cfg_attr(not(fuzzing), warn(missing_docs))]
// Without the runtime's crates, the commands that use some shared code are gone.
#![cfg_attr(not(feature = "embedded"), allow(dead_code, unused_imports))]

// Each folder imports only from those below it, and `tests/layout.rs` holds it to that.
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "embedded")]
mod demo;

mod setup;

mod conformance;

#[cfg(feature = "embedded")]
mod serve;

mod inbox;

mod approver;

mod tools;

#[cfg(feature = "embedded")]
mod embedded;

mod gate;

mod transport;

mod observe;

mod evidence;

mod macp;

mod policy;

mod model;

mod wire;

mod text;

mod os;

#[cfg(test)]
mod testing;

// Public only so that the compile-fail tests can show what the writer accepts.
#[doc(hidden)]
pub use gate::{Cleared, UpstreamWriter};
pub use macp::session::{self, Grant};
pub use macp::{Client, RuntimeError};
pub use model::call::{Call, CallError, context_id};
pub use model::commitment::commitment_hash;
pub use model::tally::{Approval, ApprovalError, Mode, Tally};

/// What the targets in `fuzz/` need to see.
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing {
    pub use crate::approver::{Place, answer, diff, fields};
    pub use crate::evidence::{audit, receipt};
    pub use crate::gate::classify;
    pub use crate::model::{Caller, commitment, keys, poll, signature, tally};
    pub use crate::os::clock;
    pub use crate::policy::{Effect, Facts, Fit, Policy, Seen, Trial, pins};
    pub use crate::serve::Message;
    pub use crate::serve::site::parse_url;
    pub use crate::setup::{Document, HostFile, Syntax};
    pub use crate::transport::{Event, Events, lines, mirrors};
    pub use crate::wire::{PROPOSAL_ID, bearer, json, jsonrpc, pb};

    pub fn call_of_preimage(preimage: &[u8]) -> Option<crate::Call> {
        crate::Call::from_preimage(preimage)
    }

    pub mod text {
        pub use crate::text::*;
    }
}
