//! The policy that a command is about, for one who has only ever run `init --apply`.

use std::path::PathBuf;

use super::Failure;
use crate::setup::registered;

#[derive(clap::Args)]
pub struct PolicyFile {
    /// The policy file [default: the one that `init --apply` keeps in the state folder]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

impl PolicyFile {
    pub fn path(self) -> Result<PathBuf, Failure> {
        self.policy.map_or_else(usual, Ok)
    }
}

pub fn usual() -> Result<PathBuf, Failure> {
    match registered::usual_policy().map_err(Failure::usage)? {
        path if path.exists() => Ok(path),
        path => Err(Failure::usage(format!(
            "pass --policy FILE: there is no {}, which `init --apply` would write",
            path.display()
        ))),
    }
}
