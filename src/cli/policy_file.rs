//! The policy that a command is about, for one who has only ever run `init --apply`.

use std::path::{Path, PathBuf};

use super::Failure;
use crate::setup::is_same_path;
use crate::setup::registered::{self, POLICY_FILE};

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

/// One in the working folder may be a stranger's, so it is never taken unasked. It may also be the
/// one that is meant, so it is never passed over.
pub fn usual() -> Result<PathBuf, Failure> {
    let (usual, here) =
        (registered::usual_policy().map_err(Failure::usage)?, Path::new(POLICY_FILE));
    let shown = usual.display();
    let why = match (usual.exists(), here.exists() && !is_same_path(here, &usual)) {
        (true, false) => {
            tracing::warn!("the policy is {shown}");
            return Ok(usual);
        }
        (true, true) => format!("this folder has a {POLICY_FILE}, and there is also {shown}"),
        (false, true) => format!("the {POLICY_FILE} of this folder is used only if you name it"),
        (false, false) => {
            format!("there is no {shown}; a gated entry in your host's file names its policy")
        }
    };
    Err(Failure::usage(format!("pass --policy FILE: {why}")))
}
