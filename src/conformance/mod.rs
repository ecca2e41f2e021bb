//! Judging any implementation, and the built-in upstream that is put behind it.

pub mod notebook;
#[cfg(feature = "embedded")]
pub mod suite;
