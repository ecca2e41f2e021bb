//! An upstream server, and exactly how it is started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Arc;

use super::pins::Pins;
use super::{Policy, Version};
use crate::os;
use crate::os::env::{PLACEHOLDER, TOKEN_VARIABLE};

#[derive(Clone, Default, PartialEq)]
pub struct Server {
    /// The name that rules and `context_id`s use.
    pub key: String,
    pub prefix: String,
    pub timeout_ms: Option<u64>,
    /// The program and its arguments. Empty until `--upstream` supplies them.
    pub command: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub env_passthrough: Vec<String>,
    /// It has a gate of its own, whose whole environment it gets.
    pub wrapped: bool,
    pub optional: bool,
    pub pins: Option<Arc<Pins>>,
}

/// A command that has been found, with its whole environment. Not `Debug`: that holds secrets.
#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
}

/// Why a server cannot be started. Each holds the server's key first.
#[derive(Debug, thiserror::Error)]
pub enum LaunchFault {
    #[error("server {0:?} has no command: pass --upstream COMMAND [ARGS...]")]
    NoCommand(String),
    #[error("server {0:?}: the command {1:?} was not found, or is not executable")]
    NotFound(String, OsString),
    #[error("servers.{0}.env_passthrough: {1} is not set")]
    Unset(String, String),
    #[error("servers.{0}.env_passthrough: {1} is the gate's own and is never passed on")]
    Withheld(String, String),
    #[error("servers.{0}.cwd: {1:?} is not a folder")]
    NoFolder(String, PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum ChoiceFault {
    #[error("--upstream cannot be used, because the policy gives each server's command")]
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
            [server] if server.command.is_empty() => {
                server.command = command;
                Ok(())
            }
            _ => Err(ChoiceFault::SecondCommand),
        }
    }
}

/// Whether every server gets it from its gate.
pub fn is_basic_variable(name: impl AsRef<OsStr>) -> bool {
    let name = name.as_ref();
    os::BASIC_VARIABLES.iter().any(|basic| name.eq_ignore_ascii_case(basic))
        || name.as_encoded_bytes().starts_with(b"LC_")
}

impl Server {
    /// A tool's name as this server, its rules and its pins have it: without the prefix.
    pub fn own_name<'a>(&self, exposed: &'a str) -> &'a str {
        exposed.strip_prefix(&self.prefix).unwrap_or(exposed)
    }

    /// `withheld` names a variable of the gate's own, besides its token. An error has every fault.
    pub fn launch(
        &self,
        version: Version,
        withheld: Option<&str>,
    ) -> Result<Launch, Vec<LaunchFault>> {
        let key = || self.key.clone();
        let mut faults = Vec::new();
        let is_withheld = |name: &OsStr| {
            name.eq_ignore_ascii_case(TOKEN_VARIABLE)
                || withheld.is_some_and(|w| name.eq_ignore_ascii_case(w))
        };
        let inherits = version == Version::V1 || self.wrapped;
        let mut env: BTreeMap<_, _> = std::env::vars_os()
            .filter(|(name, _)| !is_withheld(name) && (inherits || is_basic_variable(name)))
            .collect();
        for name in &self.env_passthrough {
            match std::env::var_os(name) {
                _ if is_withheld(name.as_ref()) => {
                    faults.push(LaunchFault::Withheld(key(), name.clone()))
                }
                Some(value) => drop(env.insert(name.into(), value)),
                None => faults.push(LaunchFault::Unset(key(), name.clone())),
            }
        }
        env.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        let unfilled = env.iter().filter(|(_, value)| *value == PLACEHOLDER).map(|(name, _)| name);
        let argument = self.command.iter().any(|word| word == PLACEHOLDER).then_some("an argument");
        for place in unfilled.filter_map(|name| name.to_str()).chain(argument) {
            tracing::warn!("warning: server {}: {place} still says {PLACEHOLDER:?}", self.key);
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            faults.push(LaunchFault::NoFolder(key(), cwd.clone()));
        }
        match self.program() {
            Ok(program) if faults.is_empty() => {
                Ok(Launch { program, args: self.command[1..].to_vec(), cwd: self.cwd.clone(), env })
            }
            program => Err(program.err().into_iter().chain(faults).collect()),
        }
    }

    fn program(&self) -> Result<PathBuf, LaunchFault> {
        let name = self.command.first().ok_or_else(|| LaunchFault::NoCommand(self.key.clone()))?;
        let search_path =
            self.env.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
        let base = self.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        // On Windows this also finds `npx.cmd` for `npx`.
        which::which_in(name, search_path, base)
            .map_err(|_| LaunchFault::NotFound(self.key.clone(), name.clone()))
    }
}
