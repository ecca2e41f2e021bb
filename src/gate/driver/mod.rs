//! Connects the core to its clients, the transports, the runtime, the clock and the disk.

mod approval;
mod disk;
mod inbox;
mod link;
mod options;
mod permit;
mod policy_file;
mod reload;
mod seats;
mod shell;
mod stdio;

pub use self::options::{Audit, Options, OptionsError, Served};
use self::policy_file::PolicyFile;
pub use self::reload::{Reloaded, Report, reload_gates};
pub use self::seats::{Heard, Seat, Seats};
use super::limits::Limits;
use crate::evidence::audit::Log;
use crate::macp::Client;
use crate::model::GateRun;
use crate::observe::Sink;
use crate::policy::Policy;
use crate::transport::Transport;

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
