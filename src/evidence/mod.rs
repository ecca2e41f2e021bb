//! What is left as proof: the audit log, receipts, and checking each against the other.

pub mod audit;
#[cfg(feature = "embedded")]
pub mod export;
pub mod receipt;
pub mod verify;
#[cfg(feature = "embedded")]
pub mod witness;
