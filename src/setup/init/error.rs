//! Why `init` stops.

use std::io;
use std::path::PathBuf;

use crate::os::env::EnvError;
use crate::policy::{ChoiceFault, Flaw, OtherRuntime, PolicyFault, pins};
use crate::setup::hosts::HostFileError;
use crate::wire::json::MAX_FILE_BYTES;

#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("your login name is unknown: pass --approver NAME")]
    NoApprover,
    #[error(
        "{0} cannot be both the approver and the gate: run init with the gate's MACP_AGENT_ID, or with none"
    )]
    ApproverIsGate(String),
    #[error("{}: already exists, and is left as it is; pass --output FILE, or --update", .0.display())]
    Exists(PathBuf),
    #[error("{}: there is no policy to update; pass --policy FILE, or start with --apply", .0.display())]
    NoPolicy(PathBuf),
    #[error("{}: is a version 1 policy, which has one server and no pins; pass --output FILE", .0.display())]
    Version1(PathBuf),
    #[error("{}: {}", .0.display(), pins::LOST)]
    LostLock(PathBuf),
    #[error("{}: was edited meanwhile, and was left as it is: run this again", .0.display())]
    Raced(PathBuf),
    #[error("{}: would be larger than {} MiB; give some servers another policy", .0.display(), MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("{}: {}", .0.display(), .1)]
    Invalid(PathBuf, Flaw),
    #[error(transparent)]
    Policy(#[from] PolicyFault),
    #[error("{}: {}", .0.display(), .1)]
    Choice(PathBuf, ChoiceFault),
    #[error("{}: {}. init passes on those of this shell", .0.display(), .1)]
    OtherRuntime(PathBuf, OtherRuntime),
    #[error(transparent)]
    HostFile(#[from] HostFileError),
    #[error(
        "found no host's file with MCP servers, of this user's or this project's, for Claude Code, Claude Desktop, Codex, Cursor, Gemini CLI, opencode, VS Code or Zed: pass --host-config FILE, or --upstream COMMAND"
    )]
    NoHostFile,
    #[error("{0} has no entry {1:?}")]
    NoEntry(String, String),
    #[error("--env takes the name of a variable that is set, and {0} is not")]
    Unset(String),
    #[error("{0} would take {1:?} for a variable: use a path without one")]
    Expanded(&'static str, String),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error("no server could be gated, so nothing was written")]
    NothingToGate,
    #[error("nothing was changed")]
    Declined,
    #[error("not everything could be done: see above")]
    Partly,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl InitError {
    /// Whether the arguments or the files are at fault, and not the attempt.
    pub fn is_usage(&self) -> bool {
        !matches!(
            self,
            Self::NothingToGate | Self::Declined | Self::Partly | Self::Raced(_) | Self::Io(_)
        )
    }
}
