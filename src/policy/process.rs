//! A server that is a program, and exactly how it is started.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::start::{StartFault, is_withheld};
use crate::os;
use crate::os::env::{NAMES, PLACEHOLDER};

#[derive(Clone, Default, PartialEq)]
pub struct Process {
    /// The program and its arguments. Empty until `--upstream` supplies them.
    pub command: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    pub env_passthrough: Vec<String>,
}

/// A command that has been found, with its whole environment. Not `Debug`: that holds secrets.
#[derive(Clone)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub cwd: Option<PathBuf>,
    pub env: BTreeMap<OsString, OsString>,
}

/// Whether every server gets it from its gate.
pub fn is_basic_variable(name: impl AsRef<OsStr>) -> bool {
    let name = name.as_ref();
    os::BASIC_VARIABLES.iter().any(|basic| name.eq_ignore_ascii_case(basic))
        || name.as_encoded_bytes().starts_with(b"LC_")
}

impl Process {
    /// One that `inherits` gets more than the basic variables.
    pub fn launch(
        &self,
        key: &str,
        inherits: bool,
        withheld: Option<&str>,
    ) -> Result<Launch, Vec<StartFault>> {
        let mut faults = Vec::new();
        let mut layers: Vec<_> = std::env::vars_os()
            .filter(|(name, _)| {
                !is_withheld(name, withheld) && (inherits || is_basic_variable(name))
            })
            .collect();
        for name in &self.env_passthrough {
            match std::env::var_os(name) {
                _ if is_withheld(name.as_ref(), withheld) => {
                    faults.push(StartFault::Withheld(key.into(), "env_passthrough", name.clone()))
                }
                Some(value) => layers.push((name.into(), value)),
                None => faults.push(StartFault::Unset(key.into(), "env_passthrough", name.clone())),
            }
        }
        layers.extend(self.env.iter().map(|(name, value)| (name.into(), value.into())));
        let env = NAMES.last_of_each(layers);
        let unfilled = env.iter().filter(|(_, value)| *value == PLACEHOLDER).map(|(name, _)| name);
        let argument = self.command.iter().any(|word| word == PLACEHOLDER).then_some("an argument");
        for place in unfilled.filter_map(|name| name.to_str()).chain(argument) {
            tracing::warn!("warning: server {key}: {place} still says {PLACEHOLDER:?}");
        }
        if let Some(cwd) = self.cwd.as_ref().filter(|cwd| !cwd.is_dir()) {
            faults.push(StartFault::NoFolder(key.into(), cwd.clone()));
        }
        match self.program(key) {
            Ok(program) if faults.is_empty() => {
                Ok(Launch { program, args: self.command[1..].to_vec(), cwd: self.cwd.clone(), env })
            }
            program => Err(program.err().into_iter().chain(faults).collect()),
        }
    }

    fn program(&self, key: &str) -> Result<PathBuf, StartFault> {
        let name = self.command.first().ok_or_else(|| StartFault::NoCommand(key.into()))?;
        let search_path = self
            .env
            .iter()
            .rfind(|(name, _)| NAMES.are_same(name, "PATH"))
            .map(|(_, path)| path.into())
            .or_else(|| std::env::var_os("PATH"));
        let base = self.cwd.clone().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        // On Windows this also finds `npx.cmd` for `npx`.
        which::which_in(name, search_path, base)
            .map_err(|_| StartFault::NotFound(key.into(), name.clone()))
    }
}
