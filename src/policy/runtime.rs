//! A policy's `runtime`: without its variables, a gate would quietly use the embedded one.

use http::uri::Authority;

use super::fault::Flaw;

pub const EMBEDDED_RUNTIME: &str = "embedded";

/// In the form in which a gate's own runtime is named.
pub fn runtime_name(given: &str) -> Result<String, Flaw> {
    let is_address = |it: Authority| it.port_u16().is_some() && !it.host().is_empty();
    if given == EMBEDDED_RUNTIME || (!given.contains('@') && given.parse().is_ok_and(is_address)) {
        return Ok(given.to_ascii_lowercase());
    }
    let why = format!("must be {EMBEDDED_RUNTIME:?}, or HOST:PORT as in MACP_RUNTIME_TARGET");
    Err(Flaw::at("runtime", why))
}

#[derive(Debug, thiserror::Error)]
#[error("its runtime is {wanted:?}, but this gate's would be {actual:?}. {}", way_to(.wanted))]
pub struct OtherRuntime {
    wanted: String,
    actual: String,
}

fn way_to(runtime: &str) -> String {
    match runtime {
        EMBEDDED_RUNTIME => {
            "Unset MACP_RUNTIME_TARGET, MACP_AUTH_TOKEN, MACP_TLS_CA_FILE and MACP_ALLOW_INSECURE"
                .to_owned()
        }
        _ => format!("Give the gate MACP_RUNTIME_TARGET={runtime} and its MACP_AUTH_TOKEN"),
    }
}

pub fn check_runtime(wanted: Option<&str>, actual: &str) -> Result<(), OtherRuntime> {
    match wanted.filter(|wanted| *wanted != actual) {
        Some(wanted) => Err(OtherRuntime { wanted: wanted.to_owned(), actual: actual.to_owned() }),
        None => Ok(()),
    }
}
