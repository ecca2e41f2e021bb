//! An upstream server, and which of a policy's servers a gate stands before.

use std::ffi::OsString;
use std::sync::Arc;

use super::pins::Pins;
use super::process::{Launch, Process};
use super::remote::{Address, Remote};
use super::start::StartFault;
use super::{Policy, Version};

#[derive(Clone, Default, PartialEq)]
pub struct Server {
    /// The name that rules and `context_id`s use.
    pub key: String,
    pub prefix: String,
    pub timeout_ms: Option<u64>,
    pub way: Way,
    /// It has a gate of its own. A process gets that gate's whole environment.
    pub wrapped: bool,
    pub optional: bool,
    /// A gateway has one of it for all its clients.
    pub shared: bool,
    pub pins: Option<Arc<Pins>>,
}

/// How a server is reached, as the policy says it.
#[derive(Clone, PartialEq)]
pub enum Way {
    Process(Process),
    Remote(Box<Remote>),
}

/// A [`Way`] with all that it needs from this machine.
pub enum Reach {
    Process(Launch),
    Remote(Box<Address>),
}

impl Default for Way {
    fn default() -> Self {
        Self::Process(Process::default())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ChoiceFault {
    #[error("--upstream cannot be used, because the policy gives each server's command or url")]
    SecondCommand,
    #[error("has no server {0:?}; there are {known}", known = .1.join(", "))]
    Unknown(String, Vec<String>),
    #[error("each of its servers has a gate of its own: pass --server with one of {}", .0.join(", "))]
    Unchosen(Vec<String>),
}

impl Policy {
    /// Keeps the servers of one gate: that under `key`, or else all that share a gate. One that has
    /// no command gets the words after `--upstream`.
    pub fn choose(&mut self, key: Option<&str>, command: Vec<OsString>) -> Result<(), ChoiceFault> {
        let keys: Vec<_> = self.servers.iter().map(|server| server.key.clone()).collect();
        self.servers.retain(|server| match key {
            Some(key) => server.key == key,
            None => !server.wrapped || keys.len() == 1,
        });
        match self.servers.as_mut_slice() {
            [] => Err(match key {
                Some(key) => ChoiceFault::Unknown(key.to_owned(), keys),
                None => ChoiceFault::Unchosen(keys),
            }),
            _ if command.is_empty() => Ok(()),
            [Server { way: Way::Process(process), .. }] if process.command.is_empty() => {
                process.command = command;
                Ok(())
            }
            _ => Err(ChoiceFault::SecondCommand),
        }
    }
}

impl Server {
    /// A tool's name as this server, its rules and its pins have it: without the prefix.
    pub fn own_name<'a>(&self, exposed: &'a str) -> &'a str {
        exposed.strip_prefix(&self.prefix).unwrap_or(exposed)
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.way, Way::Remote(_))
    }

    /// Whether its gate goes on while it is not there, in the hope that it will be.
    pub fn may_be_away(&self) -> bool {
        self.optional || self.is_remote()
    }

    /// Until `--upstream`, or a host's entry, supplies one.
    pub fn lacks_command(&self) -> bool {
        matches!(&self.way, Way::Process(process) if process.command.is_empty())
    }

    /// Whether a process gets its gate's whole environment.
    pub fn inherits(&self, version: Version) -> bool {
        version == Version::V1 || self.wrapped
    }

    /// `withheld` names a variable of the gate's own, besides its token. An error has every fault.
    pub fn reach(
        &self,
        version: Version,
        withheld: Option<&str>,
    ) -> Result<Reach, Vec<StartFault>> {
        match &self.way {
            Way::Process(process) => {
                process.launch(&self.key, self.inherits(version), withheld).map(Reach::Process)
            }
            Way::Remote(remote) => {
                remote.address(&self.key, withheld).map(|address| Reach::Remote(address.into()))
            }
        }
    }
}
