//! Finds what would make a gate unsafe or unusable, and says what it could not check.

mod approvers;
mod discover;
mod gates;
mod host;
mod inspect;
mod program;
mod report;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use self::gates::Gates;
use self::report::Code;
pub use self::report::{Report, RuleStrength, Severity, Strength};
use crate::macp::{Client, Settings};
use crate::policy::{ChoiceFault, Policy, Server};
use crate::setup::hosts::{HostFile, HostFileError};
use crate::setup::registered;

pub struct Examination {
    /// `None` is the one that the host's gates run on.
    pub policy: Option<PathBuf>,
    pub server: Option<String>,
    pub upstream: Vec<OsString>,
    /// How long each server has to list its tools. `None` starts and contacts nothing.
    pub discover: Option<Duration>,
    pub host_config: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadUsage {
    #[error(transparent)]
    HostFile(#[from] HostFileError),
    #[error(transparent)]
    Choice(#[from] ChoiceFault),
    #[error("--discover needs the server's command: pass --upstream COMMAND [ARGS...]")]
    NoCommand,
}

impl Examination {
    /// Whatever is wrong with the set-up is in the report.
    pub async fn run(self, settings: &Settings) -> Result<Report, BadUsage> {
        let host = self.host_config.as_deref().map(HostFile::read).transpose()?;
        let entries = || host.iter().flat_map(|file| &file.entries);
        let path = self.policy.or_else(|| registered::policy_in(entries()));
        let mut report = Report::new(&path.clone().unwrap_or_default());
        report.cannot_know(
            "whether the agent can reach the same resources another way, such as a shell",
        );
        let Some(path) = path else {
            entries().for_each(|entry| host::note_ungated(entry, &mut report));
            return Ok(report);
        };
        report.cannot_know("whether the approvers' names are the identities that they vote under");
        let mut policy = match Policy::load(&path, &settings.agent_id) {
            Ok(policy) => policy,
            Err(fault) => {
                report.error(Code::InvalidPolicy, fault.to_string());
                report.findings[0].excerpt.extend(fault.excerpt().into_iter().flatten());
                entries().for_each(|entry| host::note_ungated(entry, &mut report));
                report.cannot_know("anything else, until the policy loads");
                return Ok(report);
            }
        };
        host::check_startable(&policy, &path, entries(), &mut report);
        if self.server.is_some() || !self.upstream.is_empty() {
            policy.choose(self.server.as_deref(), self.upstream)?;
        }
        let (version, servers, rules) =
            (policy.version as u8, policy.servers.len(), policy.rules.len());
        report.passed(format!(
            "the policy loads (version {version}; servers: {servers}; rules: {rules})"
        ));

        let (has_host, lock) = (host.is_some(), registered::lock_of(Some(&policy), &path));
        let files = registered::with_origins(Vec::from_iter(host), &lock);
        let gates = Gates::find(&policy, &path, &files);
        let unknown = gates.complete(&mut policy, self.discover.is_some(), &mut report);
        if self.discover.is_some() && policy.servers.iter().all(Server::lacks_command) {
            return Err(BadUsage::NoCommand);
        }
        let reachable = inspect::check_servers((&policy, &path), &unknown, &mut report);
        inspect::check_shadowing(&policy, &mut report);
        policy.idle_labels().into_iter().for_each(|warning| report.error(Code::IdleLabel, warning));
        inspect::check_exposure(&policy, &path, &mut report);
        gates.check_seen(&policy, &mut report);
        gates.check_timeouts(&policy, &mut report);
        approvers::check(&policy, &gates.entries(), settings, &mut report);
        match files.first().filter(|_| has_host) {
            Some(file) => host::check(&policy, &path, file, &mut report),
            None => report.cannot_know(
                "whether the host also registers a gated server directly (pass --host-config)",
            ),
        }
        if let Some(within) = self.discover {
            discover::check_tools(
                (&policy, &path),
                &reachable,
                |server| gates.is_shared(server),
                within,
                &mut report,
            )
            .await;
            match policy.check_runtime(&settings.runtime.name()) {
                Ok(()) => {
                    discover::check_runtime(&policy, &Client::new(settings), &mut report).await
                }
                Err(_) => report.cannot_know(
                    "whether the policy's runtime is reachable, since this shell uses another",
                ),
            }
            report.cannot_know("whether the servers' read-only hints are true, and which tools they will offer later");
        } else {
            report.cannot_know(
                "whether the servers start, and which tools the rules match (pass --discover)",
            );
            report.cannot_know(
                "whether the runtime is reachable and accepts this identity (pass --discover)",
            );
        }
        Ok(report)
    }
}
