//! The options that `serve`, `runtime` and `prune` share.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::Failure;
use crate::macp::launch::RuntimeFolder;
use crate::os::{self, env};

#[derive(clap::Args)]
pub struct Data {
    /// The folder for sessions, tokens and the receipt key [default: `server` in the state folder]
    #[arg(long = "data", value_name = "DIR", global = true)]
    folder: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Tls {
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("expected HOST:PORT: {error}"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".to_owned())
}

impl Data {
    pub fn folder(&self) -> Result<RuntimeFolder, Failure> {
        let folder = self
            .folder
            .clone()
            .map_or_else(|| env::home().map(|home| home.join(super::GATEWAY_FOLDER)), Ok);
        folder.map(RuntimeFolder).map_err(Failure::usage)
    }

    /// A file that root made there would be closed to the server.
    pub fn own_folder(&self) -> Result<RuntimeFolder, Failure> {
        let folder = self.folder()?;
        match folder.0.metadata().is_ok_and(|it| os::is_another_users(&it)) {
            true => Err(Failure::usage(format!(
                "{} is another user's: run this as that user, or the server cannot use the files that it makes",
                folder.0.display()
            ))),
            false => Ok(folder),
        }
    }
}

impl Tls {
    pub fn files(self) -> Option<(PathBuf, PathBuf)> {
        self.tls_cert.zip(self.tls_key)
    }
}
