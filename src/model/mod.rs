//! The things that the gate is about: calls, who makes them, who approves them, and how they end.

mod approval;
mod ballot;
pub mod call;
mod caller;
pub mod commitment;
mod handles;
pub mod keys;
mod outcome;
pub mod permit;
pub mod poll;
pub mod request;
pub mod signature;
mod source;
pub mod tally;
pub mod target;

pub use self::caller::{Agent, Caller};
pub use self::handles::{CallNumber, ConnectionId, ServerId, Upstream};
pub use self::outcome::{EffectKind, Outcome};
pub use self::source::{GateRun, Source};
