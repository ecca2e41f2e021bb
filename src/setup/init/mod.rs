//! Adopting the servers that a person already has, keeping up with them, and giving them back.

mod discovery;
mod draft;
mod drift;
mod error;
mod launcher;
mod lines;
mod member;
mod merge;
mod prefix;
mod review;
mod rules;
mod secrets;
mod selection;
mod task;
mod undo;
mod update;
mod wrap;
mod wrapping;

pub use self::error::InitError;
pub use self::merge::Upstream;
pub use self::task::{Dialogue, Task};
pub use self::update::Updated;
