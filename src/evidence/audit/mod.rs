//! The audit log: one hash chain for each run of a gate, in one `.jsonl` file or in parts.

pub mod follow;
mod mask;
pub mod parts;
pub mod prune;
pub mod query;
pub mod reader;
mod record;
pub mod summary;
pub mod survey;
mod tail;
mod writer;

pub use self::mask::mask;
pub use self::record::{Entry, Released};
pub use self::tail::Tail;
pub use self::writer::{Log, Synced};
use crate::os::env::{self, EnvError};

/// Where logs go unless `--audit` says otherwise.
pub fn default_folder() -> Result<std::path::PathBuf, EnvError> {
    Ok(env::home()?.join("audit"))
}
