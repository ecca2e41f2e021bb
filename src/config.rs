//! The environment variables.

use std::path::PathBuf;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::codegen::http::uri::Authority;

use crate::contract::wire::DEFAULT_TTL_MS;

pub const TOKEN_VARIABLE: &str = "MACP_AUTH_TOKEN";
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

/// A variable's trimmed value. Empty means unset.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The state folder.
pub fn home() -> Result<PathBuf, String> {
    let default = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("macp-mcp"));
    let home = variable("MACP_MCP_HOME").map(PathBuf::from).or_else(default);
    let home = home.ok_or("this user has no state folder: set MACP_MCP_HOME")?;
    std::path::absolute(home).map_err(|error| format!("MACP_MCP_HOME: {error}"))
}

/// The name under which the person at this terminal votes, unless they give another.
pub fn login_name() -> Option<String> {
    let folder = || Some(dirs::home_dir()?.file_name()?.to_string_lossy().into_owned());
    ["USER", "LOGNAME", "USERNAME"].into_iter().find_map(variable).or_else(folder)
}

impl Settings {
    /// For a throwaway runtime of our own, whatever the environment says.
    pub fn plaintext(agent_id: &str, runtime: std::net::SocketAddr) -> Self {
        let target = runtime.to_string().parse().expect("a socket address is an authority");
        let runtime = Location::Remote { target, transport: Transport::Plaintext };
        Self { agent_id: agent_id.to_owned(), token: None, runtime, default_ttl_ms: DEFAULT_TTL_MS }
    }

    /// `identity` takes the place of `MACP_AGENT_ID`.
    pub fn from_env(identity: Option<String>, program: PathBuf) -> Result<Self, String> {
        let agent_id = identity.or_else(|| variable("MACP_AGENT_ID"));
        let agent_id = agent_id.unwrap_or_else(|| "mcp-agent".to_owned());
        let token = variable(TOKEN_VARIABLE);
        let fits_header = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        match &token {
            Some(token) if !fits_header(token) => {
                return Err(format!("{TOKEN_VARIABLE} must be printable ASCII"));
            }
            None if !fits_header(&agent_id) => {
                return Err(format!(
                    "MACP_AGENT_ID {agent_id:?} must be printable ASCII, because without a token it is sent in a header"
                ));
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
            Some(_) => Location::Remote { target: target()?, transport: transport()? },
        };
        Ok(Self { agent_id, token, runtime, default_ttl_ms })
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

pub fn positive(name: &str) -> Result<Option<u64>, String> {
    let parse = |text: String| match text.parse::<i64>() {
        Ok(number @ 1..) => Ok(number as u64),
        _ => Err(format!("{name} must be a positive integer, got {text:?}")),
    };
    variable(name).map(parse).transpose()
}

fn target() -> Result<Authority, String> {
    let text = variable("MACP_RUNTIME_TARGET").unwrap_or_else(|| DEFAULT_TARGET.to_owned());
    if text.contains('@') {
        return Err(format!(
            "MACP_RUNTIME_TARGET must be HOST:PORT; a secret goes in {TOKEN_VARIABLE}"
        ));
    }
    let target = text.trim_start_matches("dns:///").parse::<Authority>().ok();
    let target = target.filter(|t| t.port_u16().is_some() || t.as_str() == t.host());
    target.ok_or_else(|| format!("MACP_RUNTIME_TARGET must be HOST:PORT, got {text:?}"))
}

fn transport() -> Result<Transport, String> {
    let insecure = variable("MACP_ALLOW_INSECURE")
        .is_some_and(|text| ["1", "true", "yes", "on"].contains(&text.to_lowercase().as_str()));
    match (insecure, variable("MACP_TLS_CA_FILE")) {
        (true, Some(_)) => {
            Err("MACP_TLS_CA_FILE and MACP_ALLOW_INSECURE are mutually exclusive".to_owned())
        }
        (true, None) => Ok(Transport::Plaintext),
        (false, None) => Ok(Transport::SystemRoots),
        (false, Some(path)) => {
            let pem = std::fs::read(&path)
                .map_err(|error| format!("cannot read MACP_TLS_CA_FILE {path:?}: {error}"))?;
            let pem = encoding_rs::UTF_8.decode(&pem).0.into_owned().into_bytes();
            CertificateDer::from_pem_slice(&pem)
                .map_err(|_| format!("MACP_TLS_CA_FILE {path:?} holds no PEM certificate"))?;
            Ok(Transport::PrivateCa(pem))
        }
    }
}
