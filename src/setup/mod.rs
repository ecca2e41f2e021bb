//! Setting a gate up, and finding out what it will do: `init`, `login`, `doctor` and `explain`.

pub mod doctor;
pub mod explain;
mod hosts;
pub mod init;
pub mod login;
pub mod offer;
pub mod registered;

pub use self::hosts::is_same_path;

#[cfg(fuzzing)]
pub use self::hosts::{Document, HostFile, Syntax};
