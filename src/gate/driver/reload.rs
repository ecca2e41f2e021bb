//! What `reload` asks of a running gate, over a socket that only this user can reach.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::os::{self, gates, messages};

pub(super) const PATIENCE: Duration = Duration::from_secs(5);
pub(super) const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// The gate reads the file itself, and takes it only if it is the one that was checked.
#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// With links resolved.
    pub policy: PathBuf,
    pub digest: String,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub project: Option<String>,
    #[serde(flatten)]
    pub outcome: Reloaded,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Reloaded {
    Taken {
        changes: Vec<String>,
    },
    /// It keeps the policy that it has.
    Refused {
        why: String,
    },
    /// It may be on another policy, and may yet take this one.
    Silent {
        why: String,
    },
}

/// Each gate that is on `policy`, or may be, by its run.
pub async fn reload_gates(
    home: &Path,
    policy: &Path,
    digest: &str,
) -> io::Result<Vec<(String, Report)>> {
    let request = &Request { policy: policy.canonicalize()?, digest: digest.to_owned() };
    let ask = async |(run, address): (String, String)| {
        let exchange = async {
            let mut stream = os::connect_local(&address).await?;
            messages::send(&mut stream, request).await?;
            messages::receive::<Option<Report>>(stream, MAX_MESSAGE_BYTES).await
        };
        let report = timeout(PATIENCE, exchange).await.unwrap_or_else(|late| Err(late.into()));
        let silent = |error: io::Error| {
            let outcome = Reloaded::Silent { why: error.to_string() };
            (gates::presence(&run) == gates::Presence::Running)
                .then_some(Report { project: None, outcome })
        };
        report.unwrap_or_else(silent).map(|report| (run, report))
    };
    Ok(join_all(gates::running(home).into_iter().map(ask)).await.into_iter().flatten().collect())
}
