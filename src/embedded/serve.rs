//! A runtime on a network address, in the foreground.

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::front::Front;
use super::team::TokenFile;
use super::{Host, HostError, Team, own};
use crate::macp::launch::RuntimeFolder;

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

    pub async fn listen(self) -> Result<Listening, HostError> {
        let Self { listen, folder, tokens, tls, policies } = self;
        match &tokens {
            None if !listen.ip().is_loopback() => return Err(HostError::DevOffLoopback(listen)),
            Some(_) if !listen.ip().is_loopback() && tls.is_none() => {
                return Err(HostError::PlainOffLoopback(listen));
            }
            Some(tokens) if tokens.read()?.members.is_empty() => return Err(HostError::NoTokens),
            _ => {}
        }
        let mut server = Server::builder()
            .timeout(Duration::from_secs(30))
            .http2_keepalive_interval(Some(Duration::from_secs(30)));
        if let Some((certificate, key)) = &tls {
            let read = |path: &PathBuf| {
                std::fs::read(path).map_err(|error| HostError::Unreadable(path.clone(), error))
            };
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            server =
                server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|error| {
                    let cause = std::error::Error::source(&error)
                        .map_or(error.to_string(), ToString::to_string);
                    HostError::NoIdentity {
                        certificate: certificate.clone(),
                        key: key.clone(),
                        cause,
                    }
                })?;
        }
        let team = tokens.map(|tokens| Team {
            tokens: tokens.into(),
            gateway: None,
            spares_plain_tokens: true,
        });
        let owner = folder.as_ref().map(own).transpose()?;
        let host = Host::open(folder.as_ref(), policies.as_deref(), team).await?;
        let cannot_listen = |error| HostError::CannotListen(listen, error);
        let incoming = TcpIncoming::bind(listen).map_err(cannot_listen)?.with_nodelay(Some(true));
        let address = incoming.local_addr().map_err(cannot_listen)?;
        Ok(Listening {
            address,
            incoming,
            server,
            front: Front::new(host.clone()),
            host,
            _owner: owner,
        })
    }
}

impl Listening {
    /// Every acknowledged message is already on disk, so dropping this future is a clean stop.
    pub async fn run(mut self) -> Result<(), HostError> {
        tokio::select! {
            served = self.server.add_service(self.front).serve_with_incoming(self.incoming) => {
                Ok(served?)
            }
            never = self.host.maintain() => never,
        }
    }
}
