//! Writing a first policy, and the host's entry that runs a gate with it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use futures_util::future::join_all;

use super::doctor::{BadUsage, Examination, Report};
use super::first_policy::{self, Candidate, Discovered};
use super::host_file::{self, HostFileError, PLACEHOLDER};
use crate::macp::Settings;
use crate::os;
use crate::os::env::{self, EnvError};
use crate::policy::{Flaw, Policy};
use crate::wire::json;

pub struct Plan {
    pub source: Source,
    pub output: PathBuf,
    /// `None` is the person who is logged in.
    pub approver: Option<String>,
}

pub enum Source {
    /// The entries that are `picked`, or else all.
    HostFile {
        file: PathBuf,
        picked: Vec<String>,
    },
    Command {
        name: Option<String>,
        words: Vec<OsString>,
        variables: Vec<String>,
    },
}

pub struct Written {
    pub output: PathBuf,
    pub approver: String,
    servers: Vec<Discovered>,
}

#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error("your login name is unknown: pass --approver NAME")]
    NoApprover,
    #[error(
        "{0} cannot be both the approver and the gate: run init with the gate's MACP_AGENT_ID, or with none"
    )]
    ApproverIsGate(String),
    #[error("{}: already exists, and is left as it is; pass --output FILE", .0.display())]
    Exists(PathBuf),
    #[error("{}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("{}: {}", .0.display(), .1)]
    Invalid(PathBuf, Flaw),
    #[error(transparent)]
    HostFile(#[from] HostFileError),
    #[error("{} has no entry {:?}", .0.display(), .1)]
    NoEntry(PathBuf, String),
    #[error("--env takes the name of a variable that is set, and {0} is not")]
    Unset(String),
    #[error("no server could be gated, so nothing was written")]
    NothingToGate,
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Plan {
    pub async fn write(self, settings: &Settings) -> Result<Written, InitError> {
        let approver = self.approver.or_else(env::login_name).ok_or(InitError::NoApprover)?;
        if approver == settings.agent_id {
            return Err(InitError::ApproverIsGate(approver));
        }
        let output = std::path::absolute(&self.output)?;
        if output.symlink_metadata().is_ok() {
            return Err(InitError::Exists(output));
        }
        let discovered =
            join_all(self.source.candidates()?.into_iter().map(Candidate::discover)).await;
        let found = discovered
            .into_iter()
            .map(|found| found.inspect_err(|why| tracing::warn!("left out: {why}")));
        let servers: Vec<_> = found.flatten().collect();
        if servers.is_empty() {
            return Err(InitError::NothingToGate);
        }

        let text = first_policy::policy_text(&servers, &approver);
        let document = json::parse(&text).map_err(io::Error::from)?;
        Policy::from_json(&document, String::new(), Path::new(""), &settings.agent_id)
            .map_err(|flaw| InitError::Invalid(output.clone(), flaw))?;
        os::private_file(File::options().write(true).create_new(true))
            .open(&output)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(|error| InitError::Unwritable(output.clone(), error))?;
        Ok(Written { output, approver, servers })
    }
}

impl Source {
    fn candidates(self) -> Result<Vec<Candidate>, InitError> {
        match self {
            Self::HostFile { file, picked } => {
                let entries = host_file::read(&file)?;
                match picked.iter().find(|name| !entries.contains_key(*name)) {
                    Some(missing) => Err(InitError::NoEntry(file, missing.clone())),
                    None => Ok(first_policy::candidates_in(entries, &picked)),
                }
            }
            Self::Command { name, words, variables } => {
                let words: Vec<_> =
                    words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
                let with_value = |name: String| match std::env::var(&name) {
                    Ok(value) => Ok((name, value)),
                    Err(_) => Err(InitError::Unset(name.split('=').take(1).collect())),
                };
                // The host will not start the gate in this folder.
                let is_local =
                    |word: &String| Path::new(word).is_relative() && Path::new(word).exists();
                let cwd = std::env::current_dir().ok().filter(|_| words.iter().any(is_local));
                let env = variables.into_iter().map(with_value).collect::<Result<_, _>>()?;
                Ok(vec![Candidate { key: name, words, env, cwd }])
            }
        }
    }
}

#[derive(serde::Serialize)]
struct HostEntry<'a> {
    command: String,
    args: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: BTreeMap<&'a str, String>,
}

impl Written {
    /// Each server's key, how many of its tools are read-only, and how many are not.
    pub fn tool_counts(&self) -> impl Iterator<Item = (&str, usize, usize)> {
        self.servers.iter().map(|Discovered { key, offer, .. }| {
            let read_only = offer.tools.iter().filter(|(_, read_only)| *read_only).count();
            (key.as_str(), read_only, offer.tools.len() - read_only)
        })
    }

    /// What `doctor` finds without starting anything.
    pub async fn examine(&self, settings: &Settings) -> Result<Report, BadUsage> {
        let candidates = self.servers.iter().map(|server| &server.candidate);
        let words = candidates
            .filter(|server| server.has_secret_argument())
            .flat_map(|server| &server.words);
        let upstream = words.map(Into::into).collect();
        Examination { policy: self.output.clone(), upstream, discover: None, host_config: None }
            .run(settings)
            .await
    }

    pub fn host_entry(&self, settings: &Settings) -> Result<impl serde::Serialize, InitError> {
        let (servers, policy) = (self.servers.as_slice(), &self.output);
        let mut args = vec!["gate".to_owned(), "--policy".to_owned(), policy.display().to_string()];
        for server in servers.iter().filter(|server| server.candidate.has_secret_argument()) {
            args.push("--upstream".to_owned());
            args.extend(server.candidate.words_without_secrets());
        }
        let names = servers.iter().flat_map(|server| server.candidate.passed_variables());
        let mut env: BTreeMap<_, _> =
            names.map(|name| (name.as_str(), PLACEHOLDER.to_owned())).collect();
        // A host passes on few variables, and the gate must find the runtime that this shell finds.
        let connection = ["MACP_RUNTIME_TARGET", "MACP_ALLOW_INSECURE", "MACP_AGENT_ID"];
        env.extend(connection.into_iter().filter_map(|name| Some((name, env::variable(name)?))));
        if let Some(file) = env::variable("MACP_TLS_CA_FILE") {
            env.insert("MACP_TLS_CA_FILE", std::path::absolute(file)?.display().to_string());
        }
        env.extend(settings.token.as_ref().map(|_| (env::TOKEN_VARIABLE, PLACEHOLDER.to_owned())));
        if ["MACP_MCP_HOME", "XDG_STATE_HOME"].into_iter().any(|name| env::variable(name).is_some())
        {
            env.insert("MACP_MCP_HOME", env::home()?.display().to_string());
        }
        let entry =
            HostEntry { command: std::env::current_exe()?.display().to_string(), args, env };
        let name = if let [server] = servers { &server.key } else { "gate" };
        Ok(BTreeMap::from([("mcpServers", BTreeMap::from([(name.to_owned(), entry)]))]))
    }
}
