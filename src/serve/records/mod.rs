//! What a gateway has stored, as an auditor fetches it and its keeper prunes it.

mod archive;
pub mod export;
pub mod prune;

pub use self::archive::{Archive, routes};
