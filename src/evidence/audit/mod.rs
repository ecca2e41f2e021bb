//! The audit log: one hash-chained `.jsonl` file for each run of a gate.

mod mask;
pub mod query;
pub mod reader;
mod record;
pub mod summary;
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
