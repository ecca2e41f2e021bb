//! The audit log: one hash-chained `.jsonl` file for each run of a gate.

pub mod anchors;
mod mask;
pub mod reader;
mod record;
mod writer;

pub use self::mask::mask;
pub use self::record::{Entry, Outcome, Released};
pub use self::writer::{Log, Recorder};

/// Where logs go unless `--audit` says otherwise.
pub fn default_folder() -> Result<std::path::PathBuf, String> {
    Ok(crate::config::home()?.join("audit"))
}
