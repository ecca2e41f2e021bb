//! Starting a server as its host's entry does.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use super::entry::{Entry, NotStdio};
use super::references::Unfilled;
use crate::os::env::{PLACEHOLDER, TOKEN_VARIABLE};
use crate::policy::Server;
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
}

impl Entry {
    /// Its server, as the host would start it now.
    pub fn server(&self, key: &str) -> Result<Server, Unresolved> {
        self.complete(&Server { key: key.to_owned(), wrapped: true, ..Server::default() })
    }

    /// A policy's server, with what this entry gives its gate.
    pub fn complete(&self, server: &Server) -> Result<Server, Unresolved> {
        if self.is_sandboxed() {
            return Err(Unresolved::Sandboxed);
        }
        let mut server = server.clone();
        if server.command.is_empty() {
            let words =
                self.server_words()?.iter().map(|word| self.expand(word).map(OsString::from));
            server.command = words.collect::<Result<_, _>>()?;
        }
        self.lend_variables(&mut server);
        if server.wrapped {
            server.env = self.variables()?.into_iter().chain(server.env).collect();
            server.cwd = Some(server.cwd.map_or_else(|| self.folder(), Ok)?);
            server.wrapped = self.host().passes_environment();
            if !server.wrapped {
                let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
                server.env_passthrough.extend(names.filter(|name| self.host().passes(name)));
            }
        }
        Ok(server)
    }

    /// Sets those that `server` has passed on to it, which this shell need not have.
    pub fn lend_variables(&self, server: &mut Server) {
        let given = self.env();
        server.env_passthrough.retain(|name| {
            let value = given.get(name).and_then(|value| self.expand(value).ok());
            let Some(value) = value.filter(|value| value != PLACEHOLDER) else { return true };
            server.env.entry(name.clone()).or_insert(value);
            false
        });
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
