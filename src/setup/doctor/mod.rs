//! Finds what would make a gate unsafe or unusable, and says what it could not check.

mod discover;
mod inspect;
mod program;
mod report;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use self::report::Code;
pub use self::report::{Report, Severity};
use crate::macp::{Client, Settings};
use crate::policy::{ChoiceFault, Policy};
use crate::setup::host_file;

pub struct Examination {
    pub policy: PathBuf,
    pub upstream: Vec<OsString>,
    /// How long each server has to list its tools. `None` starts and contacts nothing.
    pub discover: Option<Duration>,
    pub host_config: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadUsage {
    #[error(transparent)]
    HostFile(#[from] host_file::HostFileError),
    #[error(transparent)]
    Choice(#[from] ChoiceFault),
    #[error("--discover needs the server's command: pass --upstream COMMAND [ARGS...]")]
    NoCommand,
}

impl Examination {
    /// Whatever is wrong with the set-up is in the report.
    pub async fn run(self, settings: &Settings) -> Result<Report, BadUsage> {
        let host = self.host_config.as_deref().map(host_file::read).transpose()?;
        let mut report = Report::new(&self.policy);
        report.cannot_know(
            "whether the agent can reach the same resources another way, such as a shell",
        );
        report.cannot_know("whether the approvers' names are the identities that they vote under");
        let mut policy = match Policy::load(&self.policy, &settings.agent_id) {
            Ok(policy) => policy,
            Err(fault) => {
                report.error(Code::InvalidPolicy, fault.to_string());
                report.findings[0].excerpt.extend(fault.excerpt().into_iter().flatten());
                report.cannot_know("anything else, until the policy loads");
                return Ok(report);
            }
        };
        policy.choose(None, self.upstream)?;
        let (version, servers, rules) =
            (policy.version as u8, policy.servers.len(), policy.rules.len());
        report.passed(format!(
            "the policy loads (version {version}; servers: {servers}; rules: {rules})"
        ));
        if self.discover.is_some() && policy.servers[0].command.is_empty() {
            return Err(BadUsage::NoCommand);
        }

        if let Some(gate) = host.as_ref().and_then(|host| inspect::gate_entry(host, &self.policy)) {
            inspect::adopt_variables(&mut policy, gate);
        }
        let launches = inspect::check_servers(&policy, &mut report);
        inspect::check_shadowing(&policy, &mut report);
        policy.idle_labels().into_iter().for_each(|warning| report.error(Code::IdleLabel, warning));
        inspect::check_exposure(&policy, &self.policy, &mut report);
        match host {
            Some(entries) => inspect::check_host(&policy, &self.policy, &entries, &mut report),
            None => report.cannot_know(
                "whether the host also registers a gated server directly (pass --host-config)",
            ),
        }
        if let Some(within) = self.discover {
            discover::check_tools(&policy, &launches, within, &mut report).await;
            discover::check_runtime(&policy, &Client::new(settings), &mut report).await;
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
