//! Connects the core to the client, the transports, the runtime, the clock and the disk.

mod approval;
mod disk;
mod inbox;
mod options;
mod permit;
mod policy_file;
mod reload;
mod shell;

use std::io;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use self::inbox::Input;
pub use self::options::{Audit, Options};
use self::policy_file::PolicyFile;
pub use self::reload::{Reloaded, Report, reload_gates};
use self::shell::Shell;
use super::limits::Limits;
use crate::evidence::audit::Log;
use crate::macp::Client;
use crate::model::GateRun;
use crate::observe::Sink;
use crate::os;
use crate::policy::Policy;
use crate::transport::Transport;

/// Hosts kill a server about two seconds after closing its input. All of our waits end before that.
const EXIT_WITHIN: Duration = Duration::from_millis(1800);
/// When it is the upstream that has left, nobody is about to kill us.
const CLIENT_READS_WITHIN: Duration = Duration::from_secs(10);

pub struct Gate {
    run: GateRun,
    file: PolicyFile,
    policy: Policy,
    /// One for each of the policy's servers.
    transports: Vec<Box<dyn Transport>>,
    limits: Limits,
    runtime: Client,
    log: Option<Log>,
    sinks: Vec<Box<dyn Sink>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Start(#[from] io::Error),
    #[error("no upstream is running, so the gate has stopped")]
    NoUpstream,
    #[error("the client did not read its last replies")]
    Unread,
}

impl Gate {
    /// Serves on standard input and output until the client leaves, or no upstream is left.
    /// Sessions run on `background`, so that no runtime can slow an ungated call.
    pub async fn run(self, background: Handle) -> Result<(), Stopped> {
        let terminated = os::termination()?;
        let mut shell = Shell::start(self, background)?;
        let inbox = shell.inbox();
        tokio::spawn(async move {
            terminated.await;
            inbox.put(Input::ClientGone);
        });

        let outcome = if shell.serve().await { Ok(()) } else { Err(Stopped::NoUpstream) };
        let deadline =
            Instant::now() + if outcome.is_ok() { EXIT_WITHIN } else { CLIENT_READS_WITHIN };
        let writer = shell.shut_down(deadline).await;
        timeout_at(deadline, writer).await.map_err(|_| Stopped::Unread).and(outcome)
    }
}
