//! A runtime on a network address, in the foreground.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::front::Front;
use super::tokens::TokenFile;
use super::{Host, OWNER_LOCK};
use crate::runtime::launch::RuntimeFolder;

pub struct Options {
    pub listen: SocketAddr,
    /// `None` keeps sessions in memory alone.
    pub folder: Option<RuntimeFolder>,
    /// `None` takes any bearer value as that identity.
    pub tokens: Option<TokenFile>,
    /// The certificate chain and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub policies: Option<PathBuf>,
}

pub struct Listening {
    pub address: SocketAddr,
    incoming: TcpIncoming,
    server: Server,
    front: Front,
    host: Arc<Host>,
    _owner: Option<File>,
}

impl Options {
    /// A runtime on a free loopback port that stores nothing and trusts everyone.
    pub fn throwaway() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 0).into(),
            folder: None,
            tokens: None,
            tls: None,
            policies: None,
        }
    }

    pub async fn listen(self) -> Result<Listening, String> {
        let Self { listen, folder, tokens, tls, policies } = self;
        match &tokens {
            None if !listen.ip().is_loopback() => {
                return Err(format!(
                    "--dev lets anyone be anyone, so it listens only on loopback, not {listen}"
                ));
            }
            Some(_) if !listen.ip().is_loopback() && tls.is_none() => {
                return Err(format!(
                    "{listen} is off loopback, so it needs tokens and TLS: pass --tls-cert and --tls-key"
                ));
            }
            Some(tokens) if tokens.read()?.is_empty() => {
                return Err("there are no tokens: make one with `macp-mcp runtime token add NAME`, or pass --dev on loopback".into());
            }
            _ => {}
        }
        let mut server = Server::builder()
            .timeout(Duration::from_secs(30))
            .http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some((certificate, key)) = &tls {
            let read = |path: &PathBuf| {
                std::fs::read(path)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))
            };
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            server =
                server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|error| {
                    let cause = std::error::Error::source(&error)
                        .map_or(error.to_string(), ToString::to_string);
                    format!(
                        "{} and {} are not a PEM certificate and its key: {cause}",
                        certificate.display(),
                        key.display()
                    )
                })?;
        }
        let own = |folder: &RuntimeFolder| {
            let lock = folder
                .try_lock(OWNER_LOCK)
                .map_err(|error| format!("{}: {error}", folder.0.display()))?;
            lock.ok_or(format!(
                "another runtime is using {}: pass --data or --memory",
                folder.0.display()
            ))
        };
        let owner = folder.as_ref().map(own).transpose()?;
        let host = Host::open(folder.as_ref(), policies.as_deref()).await?;
        let cannot_listen = |error| format!("cannot listen on {listen}: {error}");
        let incoming = TcpIncoming::bind(listen).map_err(cannot_listen)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(cannot_listen)?;
        Ok(Listening {
            address,
            incoming,
            server,
            front: Front::new(host.clone(), tokens),
            host,
            _owner: owner,
        })
    }
}

impl Listening {
    /// Every acknowledged message is already on disk, so dropping this future is a clean stop.
    pub async fn run(mut self) -> Result<(), String> {
        tokio::select! {
            served = self.server.add_service(self.front).serve_with_incoming(self.incoming) => {
                served.map_err(|error| error.to_string())
            }
            never = self.host.maintain() => never,
        }
    }
}
