//! Starting a server as its host's entry does.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::entry::{Entry, NotStdio};
use super::references::Unfilled;
use crate::os::env::{self, PLACEHOLDER, TOKEN_VARIABLE};
use crate::policy::{Flaw, Server, Way};
use crate::wire::json::{self, FileError};

/// Why an entry cannot be started as its host would start it.
#[derive(Debug, thiserror::Error)]
pub enum Unresolved {
    #[error(transparent)]
    NotStdio(#[from] NotStdio),
    #[error(transparent)]
    Unfilled(#[from] Unfilled),
    #[error("its envFile {} {}", .0.display(), .1)]
    EnvFile(PathBuf, FileError),
    #[error("it may run only in its host's sandbox")]
    Sandboxed,
    #[error("a policy cannot say what it does ({0})")]
    Remote(Flaw),
}

impl Entry {
    /// Its server, as the host would reach it now.
    pub fn server(&self, key: &str) -> Result<Server, Unresolved> {
        self.complete(&Server {
            key: key.to_owned(),
            wrapped: true,
            way: self.way()?,
            ..Server::default()
        })
    }

    /// What a policy is to say of its server, when that is wrapped.
    pub fn way(&self) -> Result<Way, Unresolved> {
        let Some(remote) = &self.remote else { return Ok(Way::default()) };
        Ok(Server::from_json("", &remote.fields.clone().into()).map_err(Unresolved::Remote)?.way)
    }

    /// Why no policy can stand for it.
    pub fn unfitness(&self) -> Option<String> {
        match &self.remote {
            Some(remote) => remote.obstacle.clone().or_else(|| Some(self.way().err()?.to_string())),
            None => self.words.as_ref().err().map(ToString::to_string),
        }
    }

    /// A policy's server, with what this entry gives its gate.
    pub fn complete(&self, server: &Server) -> Result<Server, Unresolved> {
        if self.is_sandboxed() {
            return Err(Unresolved::Sandboxed);
        }
        let mut server = server.clone();
        self.lend_variables(&mut server);
        let process = match &mut server.way {
            Way::Process(process) => process,
            Way::Remote(remote) => {
                // This shell may give a value that only the host could fill in.
                let is_needed = |name: &str| remote.reads(name) && env::variable(name).is_none();
                for (_, value) in self.env().into_iter().filter(|(name, _)| is_needed(name)) {
                    self.expand(&value)?;
                }
                return Ok(server);
            }
        };
        if process.command.is_empty() {
            let words =
                self.server_words()?.iter().map(|word| self.expand(word).map(OsString::from));
            process.command = words.collect::<Result<_, _>>()?;
        }
        if server.wrapped {
            process.env =
                env::NAMES.last_of_each(self.variables()?.into_iter().chain(process.env.clone()));
            process.cwd = Some(process.cwd.clone().map_or_else(|| self.folder(), Ok)?);
            server.wrapped = self.host().passes_environment();
            if !server.wrapped {
                let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
                process.env_passthrough.extend(names.filter(|name| self.host().passes(name)));
            }
        }
        Ok(server)
    }

    /// Sets those that `server` takes from its gate, which this shell need not have.
    pub fn lend_variables(&self, server: &mut Server) {
        let filled = self.env().into_iter().filter_map(|(name, value)| {
            Some((name, self.expand(&value).ok().filter(|value| value != PLACEHOLDER)?))
        });
        let filled: BTreeMap<_, _> = filled.collect();
        match &mut server.way {
            Way::Remote(remote) => remote.lent = filled,
            Way::Process(process) => process.env_passthrough.retain(|name| {
                let Some(value) = filled.get(name).cloned() else { return true };
                process.env.entry(name.clone()).or_insert(value);
                false
            }),
        }
    }

    /// What the entry adds to the environment, less the gate's token.
    fn variables(&self) -> Result<BTreeMap<String, String>, Unresolved> {
        let forwarded = self.forwarded_variables().into_iter();
        let mut variables: BTreeMap<_, _> =
            forwarded.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))).collect();
        if let Some(file) = self.value["envFile"].as_str() {
            let file = self.locate(file)?;
            match json::read_text(&file) {
                Ok((text, _)) => {
                    variables.extend(dotenvy::from_read_iter(text.as_bytes()).flatten())
                }
                Err(FileError::Empty) => {}
                Err(why) => return Err(Unresolved::EnvFile(file, why)),
            }
        }
        for (name, value) in self.env().into_iter().filter(|(name, _)| name != TOKEN_VARIABLE) {
            variables.insert(name, self.expand(&value)?);
        }
        variables.retain(|name, _| !name.eq_ignore_ascii_case(TOKEN_VARIABLE));
        Ok(variables)
    }
}
