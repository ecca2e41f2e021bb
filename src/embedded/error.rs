//! Why a runtime that we host does not start, or stops.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use crate::os::env::EnvError;

#[derive(Debug, thiserror::Error)]
pub enum HostError {
    #[error("{}: {}", .0.display(), .1)]
    At(PathBuf, Box<dyn std::error::Error + Send + Sync>),
    /// In the words of the `macp-runtime` crate.
    #[error("{0}")]
    Runtime(String),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error(transparent)]
    Serving(#[from] tonic::transport::Error),

    #[error("--dev lets anyone be anyone, so it listens only on loopback, not {0}")]
    DevOffLoopback(SocketAddr),
    #[error("{0} is off loopback, so it needs tokens and TLS: pass --tls-cert and --tls-key")]
    PlainOffLoopback(SocketAddr),
    #[error(
        "there are no tokens: make one with `macp-mcp runtime token add NAME`, or pass --dev on loopback"
    )]
    NoTokens,
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{} and {} are not a PEM certificate and its key: {cause}", .certificate.display(), .key.display())]
    NoIdentity { certificate: PathBuf, key: PathBuf, cause: String },
    #[error("another runtime is using {}: stop it, or pass another --data", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot listen on {0}: {1}")]
    CannotListen(SocketAddr, io::Error),
}

impl HostError {
    pub fn at(path: &Path, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::At(path.to_owned(), cause.into())
    }
}
