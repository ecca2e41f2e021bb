//! Why a server cannot be started or addressed on this machine.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::os::env::TOKEN_VARIABLE;

/// Each holds the server's key first, and then any key of that server's. None holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum StartFault {
    #[error("server {0:?} has no command: pass --upstream COMMAND [ARGS...]")]
    NoCommand(String),
    #[error("server {0:?}: the command {1:?} was not found, or is not executable")]
    NotFound(String, OsString),
    #[error("servers.{0}.{1}: {2} is not set")]
    Unset(String, &'static str, String),
    #[error("servers.{0}.{1}: {2} is the gate's own and is never passed on")]
    Withheld(String, &'static str, String),
    #[error("servers.{0}.cwd: {1:?} is not a folder")]
    NoFolder(String, PathBuf),
    #[error("servers.{0}.{1}: {2}")]
    Unusable(String, &'static str, String),
}

/// Whether a variable is the gate's token, or the one other that it keeps to itself.
pub(super) fn is_withheld(name: &OsStr, withheld: Option<&str>) -> bool {
    name.eq_ignore_ascii_case(TOKEN_VARIABLE)
        || withheld.is_some_and(|withheld| name.eq_ignore_ascii_case(withheld))
}
