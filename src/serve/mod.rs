//! The team gateway: agents, approvers, the runtime and its records, on one port.

mod agents;
mod auditors;
mod certificate;
mod health;
mod lobby;
mod metrics;
mod people;
mod port;
pub mod records;
mod routes;
pub mod site;

use std::fs::File;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub use self::agents::AgentLimits;
use self::agents::Agents;
#[cfg(fuzzing)]
pub use self::agents::message::Message;
use self::certificate::Certificate;
use self::health::Health;
use self::lobby::Lobby;
use self::metrics::Metrics;
use self::people::People;
use self::routes::Routes;
use self::site::{Site, SiteError};
use crate::embedded::team::TokenFile;
use crate::embedded::{self, Front, Host, HostError, Team};
use crate::gate::{self, Seats, Served};
use crate::macp::launch::RuntimeFolder;
use crate::macp::{Client, Settings};
use crate::os;

/// Requests are checked against the tokens as they are. This is for what is already under way.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RUNNING_CALLS_END_WITHIN: Duration = Duration::from_secs(20);
/// For the last replies to reach their sockets.
const LAST_WORDS: Duration = Duration::from_millis(100);
const OPEN_FILES: u64 = 65_536;

pub struct Options {
    pub listen: SocketAddr,
    pub url: Option<String>,
    /// The certificate chain and its key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    pub is_behind_proxy: bool,
    pub folder: RuntimeFolder,
    pub runtime: Runtime,
    /// Without one, there is no `/mcp`.
    pub gate: Option<gate::Options>,
    pub limits: AgentLimits,
    pub max_log_part_bytes: u64,
}

pub enum Runtime {
    /// With the identity of our gate, and the folder of governance policies.
    Hosted(String, Option<PathBuf>),
    Elsewhere(Settings),
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Site(#[from] SiteError),
    #[error(transparent)]
    Gate(#[from] gate::OptionsError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("cannot make a secret: {0}")]
    Random(#[from] getrandom::Error),
    #[error(
        "{0} is off loopback, so it needs TLS: pass --tls-cert and --tls-key, or --behind-proxy if a proxy ends TLS"
    )]
    PlainOffLoopback(SocketAddr),
    #[error("with MACP_RUNTIME_TARGET set, `serve` is only /mcp, which needs --policy")]
    NothingToServe,
    #[error(
        "{0} is this gateway's own identity, and also has a token: revoke it, or set another MACP_AGENT_ID"
    )]
    NameTaken(String),
}

pub struct Gateway {
    pub address: SocketAddr,
    listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    tokens: Arc<TokenFile>,
    routes: Arc<Routes>,
    people: Option<Arc<People>>,
    gate: Option<(Seats, JoinHandle<()>)>,
    _owner: File,
}

impl Options {
    /// Agents are served on this thread, and all else on `background`, which so cannot slow them.
    pub async fn start(self, background: Handle) -> Result<Gateway, ServeError> {
        let Self {
            listen,
            url,
            tls,
            is_behind_proxy,
            folder,
            runtime,
            gate,
            limits,
            max_log_part_bytes,
        } = self;
        match (&runtime, &gate) {
            (Runtime::Elsewhere(_), None) => return Err(ServeError::NothingToServe),
            _ if !listen.ip().is_loopback() && tls.is_none() && !is_behind_proxy => {
                return Err(ServeError::PlainOffLoopback(listen));
            }
            _ => os::allow_files(OPEN_FILES),
        }
        let certificate =
            tls.map(|(chain, key)| Certificate::load(chain, key)).transpose()?.map(Arc::new);
        let (owner, tokens) = (embedded::own(&folder)?, Arc::new(TokenFile::in_folder(&folder)));
        let roster = tokens.read()?;
        let cannot_listen = |error| HostError::CannotListen(listen, error);
        let listener = port::bind(listen).map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let site = Site::new(url.as_deref(), address, certificate.clone(), is_behind_proxy)?;

        let (mut pages, mut front, mut people, mut host) = (Router::new(), None, None, None);
        let client = match runtime {
            Runtime::Elsewhere(settings) => Client::new(&settings),
            Runtime::Hosted(name, _) if gate.is_some() && roster.members.contains_key(&name) => {
                return Err(ServeError::NameTaken(name));
            }
            Runtime::Hosted(name, policies) => {
                let team = Team {
                    tokens: tokens.clone(),
                    gateway: gate.is_some().then(|| name.clone()),
                    spares_plain_tokens: false,
                };
                let opened = Host::open(Some(&folder), policies.as_deref(), Some(team)).await?;
                let _running_there = background.enter();
                let dial = front.insert(Front::new(opened.clone())).dial();
                let client = Client::in_process(&name, site.as_runtime(), dial);
                let inbox = people.insert(People::new(&client, tokens.clone(), &site.origin)?);
                pages = pages.merge(people::routes(inbox.clone()));
                host = Some(opened.clone());
                tokio::spawn(async move { opened.maintain().await });
                client
            }
        };
        let (metrics, lobby) = (Arc::new(Metrics::new()), Arc::<Lobby>::default());
        let logs = gate.as_ref().and_then(|gate| gate.audit.folder().map(PathBuf::from));
        let open_gate = |options: gate::Options| {
            let (runtime, inbox) = (client.clone(), host.as_ref().map(|_| site.origin.clone()));
            options.into_gateway(Served {
                runtime,
                inbox,
                max_log_part_bytes,
                metrics: Box::new(metrics.clone()),
            })
        };
        let gate = gate.map(open_gate).transpose()?;
        // So that it can be followed before the first call, and a fault shows now.
        logs.iter().try_for_each(|it| {
            os::create_private_folder(it).map_err(|why| HostError::at(it, why))
        })?;
        if let Some(host) = host.clone() {
            site.note_in(&folder)?;
            let (logs, tokens) = (logs.unwrap_or(folder.0.join("audit")), tokens.clone());
            pages = pages.merge(records::routes(records::Archive { folder, logs, host, tokens }));
        }
        // At a runtime elsewhere, they may be those of another gateway that has this identity.
        if gate.is_some() && host.is_some() {
            let cancelled = background.spawn(cancel_leftovers(client.clone()));
            cancelled.await.map_err(std::io::Error::other)?;
        }
        let gate = gate.map(|gate| gate.open_seats(background.clone()));
        let seats = gate.as_ref().map(|(seats, _)| seats.clone());
        let agents =
            seats.clone().map(|seats| Arc::new(Agents::new(seats, tokens.clone(), limits)));
        let health = Health {
            seats,
            host,
            agents: agents.clone(),
            tokens: tokens.clone(),
            lobby: lobby.clone(),
            metrics: metrics.clone(),
            is_private: address.ip().is_loopback() && !is_behind_proxy && url.is_none(),
        };
        if front.is_none() {
            background.spawn(health::watch_runtime(client, metrics.clone()));
        }
        let pages = pages.merge(health::routes(health));
        let routes = Arc::new(Routes { site, agents, front, pages, lobby, metrics, background });
        Ok(Gateway { address, listener, certificate, tokens, routes, people, gate, _owner: owner })
    }
}

/// Grants live in memory, so nothing can come of what an earlier run was asking, or was permitted.
async fn cancel_leftovers(client: Client) {
    for session in client.sessions().await.unwrap_or_default() {
        if session.initiator == client.identity() && !session.state().has_ended() {
            let _ = client.cancel(&session.session_id, "the gateway was restarted").await;
        }
    }
}

impl Gateway {
    pub fn origin(&self) -> &str {
        &self.routes.site.origin
    }

    pub fn seats(&self) -> Option<Seats> {
        self.gate.as_ref().map(|(seats, _)| seats.clone())
    }

    pub async fn run(self, terminated: impl Future<Output = ()>) -> std::io::Result<()> {
        let Self { listener, certificate, tokens, routes, people, gate, .. } = self;
        let keep_current = async {
            let mut was_readable = true;
            loop {
                sleep(LOOK_EVERY).await;
                certificate.iter().for_each(|it| it.renew(routes.site.name()));
                let roster = tokens.read();
                if let (true, Err(why)) =
                    (std::mem::replace(&mut was_readable, roster.is_ok()), &roster)
                {
                    tracing::warn!("every request is refused until the tokens can be read: {why}");
                }
                let Ok(roster) = roster else { continue };
                routes.agents.iter().for_each(|agents| agents.keep_to(&roster));
                people.iter().for_each(|people| people.keep_to(&roster));
            }
        };
        tokio::select! {
            () = port::serve(listener, certificate.clone(), routes.clone()) => {}
            () = keep_current => {}
            () = terminated => {}
        }
        let Some(((seats, core), agents)) = gate.zip(routes.agents.as_ref()) else { return Ok(()) };
        let calls_ended = agents.close();
        seats.wind_down();
        let _ = timeout(RUNNING_CALLS_END_WITHIN, calls_ended).await;
        seats.stop();
        core.await?;
        sleep(LAST_WORDS).await;
        Ok(())
    }
}
