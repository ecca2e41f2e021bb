//! Which runtime to use, and as whom, by the environment variables.

use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::codegen::http::uri::Authority;

use crate::os::env::{EnvError, TOKEN_VARIABLE, home, positive, variable};
use crate::policy::EMBEDDED_RUNTIME;
use crate::wire::DEFAULT_TTL_MS;

const DEFAULT_TARGET: &str = "127.0.0.1:50051";

/// Not `Debug`: it holds the token.
#[derive(Clone)]
pub struct Settings {
    pub agent_id: String,
    pub token: Option<String>,
    pub runtime: Location,
    pub default_ttl_ms: u64,
}

#[derive(Clone)]
pub enum Location {
    /// The runtime that this user's processes share, started by running `program`.
    Embedded {
        home: PathBuf,
        program: PathBuf,
    },
    Remote {
        target: Authority,
        transport: Transport,
    },
}

#[derive(Clone)]
pub enum Transport {
    Plaintext,
    SystemRoots,
    PrivateCa(Vec<u8>),
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error("{TOKEN_VARIABLE} must be printable ASCII")]
    UnsendableToken,
    #[error(
        "MACP_AGENT_ID {0:?} must be printable ASCII, because without a token it is sent in a header"
    )]
    UnsendableIdentity(String),
    #[error("MACP_RUNTIME_TARGET must be HOST:PORT; a secret goes in {TOKEN_VARIABLE}")]
    LoginInTarget,
    #[error("MACP_RUNTIME_TARGET must be HOST:PORT, got {0:?}")]
    BadTarget(String),
    #[error("MACP_TLS_CA_FILE and MACP_ALLOW_INSECURE are mutually exclusive")]
    InsecureWithCa,
    #[error("cannot read MACP_TLS_CA_FILE {0:?}: {1}")]
    UnreadableCa(String, std::io::Error),
    #[error("MACP_TLS_CA_FILE {0:?} holds no PEM certificate")]
    NoCertificate(String),
}

impl Settings {
    /// For a throwaway runtime of our own, whatever the environment says.
    pub fn plaintext(agent_id: &str, runtime: std::net::SocketAddr) -> Self {
        let target = runtime.to_string().parse().expect("a socket address is an authority");
        let runtime = Location::Remote { target, transport: Transport::Plaintext };
        Self { agent_id: agent_id.to_owned(), token: None, runtime, default_ttl_ms: DEFAULT_TTL_MS }
    }

    /// `identity` takes the place of `MACP_AGENT_ID`.
    pub fn from_env(identity: Option<String>, program: PathBuf) -> Result<Self, SettingsError> {
        let agent_id = identity.or_else(|| variable("MACP_AGENT_ID"));
        let agent_id = agent_id.unwrap_or_else(|| "mcp-agent".to_owned());
        let token = variable(TOKEN_VARIABLE);
        let fits_header = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        match &token {
            Some(token) if !fits_header(token) => return Err(SettingsError::UnsendableToken),
            None if !fits_header(&agent_id) => {
                return Err(SettingsError::UnsendableIdentity(agent_id));
            }
            _ => {}
        }
        let default_ttl_ms = positive("MACP_DEFAULT_TTL_MS")?.unwrap_or(DEFAULT_TTL_MS);
        // Accepted as the twins accept it. Our replay ends exactly, with no idle wait.
        positive("MACP_REPLAY_IDLE_MS")?;

        let connection =
            ["MACP_RUNTIME_TARGET", TOKEN_VARIABLE, "MACP_ALLOW_INSECURE", "MACP_TLS_CA_FILE"];
        let runtime = match connection.into_iter().find_map(variable) {
            None => Location::Embedded { home: home()?, program },
            Some(_) => {
                let given = variable("MACP_RUNTIME_TARGET");
                let target = target(given.as_deref().unwrap_or(DEFAULT_TARGET))?;
                Location::Remote { target, transport: transport()? }
            }
        };
        Ok(Self { agent_id, token, runtime, default_ttl_ms })
    }
}

impl Location {
    /// As a policy's `runtime` and the audit log have it.
    pub fn name(&self) -> String {
        let Self::Remote { target, transport } = self else { return EMBEDDED_RUNTIME.to_owned() };
        let usual = if let Transport::Plaintext = transport { 80 } else { 443 };
        format!("{}:{}", target.host().to_ascii_lowercase(), target.port_u16().unwrap_or(usual))
    }

    /// Where a `MACP_RUNTIME_TARGET` leads, over TLS.
    pub fn of_target(text: &str) -> Result<Self, SettingsError> {
        Ok(Self::Remote { target: target(text)?, transport: Transport::SystemRoots })
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Embedded { home, .. } => write!(f, "the embedded runtime in {}", home.display()),
            Self::Remote { target, .. } => write!(f, "the runtime at {target}"),
        }
    }
}

fn target(text: &str) -> Result<Authority, SettingsError> {
    if text.contains('@') {
        return Err(SettingsError::LoginInTarget);
    }
    let target = text.trim_start_matches("dns:///").parse::<Authority>().ok();
    let target = target.filter(|t| t.port_u16().is_some() || t.as_str() == t.host());
    target.ok_or(SettingsError::BadTarget(text.to_owned()))
}

fn transport() -> Result<Transport, SettingsError> {
    let insecure = variable("MACP_ALLOW_INSECURE")
        .is_some_and(|text| ["1", "true", "yes", "on"].contains(&text.to_lowercase().as_str()));
    match (insecure, variable("MACP_TLS_CA_FILE")) {
        (true, Some(_)) => Err(SettingsError::InsecureWithCa),
        (true, None) => Ok(Transport::Plaintext),
        (false, None) => Ok(Transport::SystemRoots),
        (false, Some(path)) => {
            let pem = std::fs::read(&path)
                .map_err(|error| SettingsError::UnreadableCa(path.clone(), error))?;
            let pem = encoding_rs::UTF_8.decode(&pem).0.into_owned().into_bytes();
            CertificateDer::from_pem_slice(&pem).map_err(|_| SettingsError::NoCertificate(path))?;
            Ok(Transport::PrivateCa(pem))
        }
    }
}
