//! From what the user gave to a gate that is ready to run. Nothing is started yet.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Gate;
use super::policy_file::{LoadError, Place, PolicyFile};
use crate::evidence::audit::{self, Log};
use crate::gate::limits::Limits;
use crate::macp::{Client, Settings};
use crate::model::GateRun;
use crate::observe::{self, Desktop, NoteWriter, Sink, Webhook, WebhookError};
use crate::os::env::EnvError;
use crate::policy::{Reach, Server, StartFault, Version, Way};
use crate::transport::{ChildProcess, Lacking, RemoteServer, SharedServer, Transport};

pub struct Options {
    pub policy: PathBuf,
    /// The one of the policy's servers that this gate stands before.
    pub server: Option<String>,
    /// In place of the policy's.
    pub hold_ms: Option<u64>,
    /// The command of a server whose policy gives none.
    pub upstream: Vec<OsString>,
    pub audit: Audit,
    /// The variable that holds a webhook's URL.
    pub notify_env: Option<String>,
    pub limits: Limits,
}

/// What a gateway adds.
pub struct Served {
    pub runtime: Client,
    /// Where approvers decide, if the gateway hosts its runtime.
    pub inbox: Option<String>,
    pub max_log_part_bytes: u64,
    pub metrics: Box<dyn Sink>,
}

pub enum Audit {
    In(PathBuf),
    /// Version 2 keeps a log in the state folder, and version 1 none.
    AsThePolicyVersion,
    Off,
}

impl Audit {
    pub fn folder(&self) -> Option<&std::path::Path> {
        if let Self::In(folder) = self { Some(folder) } else { None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OptionsError {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("{}: {}", .0.display(), .1)]
    Start(PathBuf, StartFault),
    #[error(transparent)]
    Env(#[from] EnvError),
    #[error("--audit: {} is not a folder", .0.display())]
    AuditFolder(PathBuf),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
}

impl Options {
    pub fn into_gate(self, settings: &Settings) -> Result<Gate, OptionsError> {
        let mut gate = self.prepare(Client::new(settings), GateRun::begin(), Place::Stdio)?;
        gate.sinks.push(Box::new(Desktop::new(&gate.policy, settings)));
        Ok(gate)
    }

    pub fn into_gateway(self, served: Served) -> Result<Gate, OptionsError> {
        let Served { runtime, inbox, max_log_part_bytes, metrics } = served;
        let place = if inbox.is_some() { Place::BesideItsRuntime } else { Place::Gateway };
        let mut gate =
            self.prepare(runtime, GateRun { project: None, inbox, ..GateRun::begin() }, place)?;
        let shared = |(server, transport): (&Server, Box<dyn Transport>)| match server.shared {
            true => Box::new(SharedServer::new(&server.key, transport)),
            false => transport,
        };
        gate.transports = gate.policy.servers.iter().zip(gate.transports).map(shared).collect();
        gate.log = gate.log.map(|log| log.in_parts_of(max_log_part_bytes));
        gate.sinks.push(metrics);
        Ok(gate)
    }

    fn prepare(self, client: Client, run: GateRun, place: Place) -> Result<Gate, OptionsError> {
        let Self { policy: path, server, hold_ms, upstream, audit, notify_env, limits } = self;
        let (gate_id, runtime) = (client.identity().to_owned(), client.location().name());
        let file = PolicyFile { path, gate_id, runtime, place, server, upstream, hold_ms };
        let policy = file.load()?;
        let transports = policy.servers.iter().map(|server| {
            transport_to(server, policy.version, &file, notify_env.as_deref(), limits)
                .map_err(|fault| OptionsError::Start(file.path.clone(), fault))
        });
        let transports = transports.collect::<Result<_, _>>()?;
        let folder = match audit {
            Audit::In(folder) => Some(folder),
            Audit::AsThePolicyVersion if policy.version == Version::V2 => {
                Some(audit::default_folder()?)
            }
            Audit::AsThePolicyVersion | Audit::Off => None,
        };
        if let Some(file) = folder.clone().filter(|folder| folder.exists() && !folder.is_dir()) {
            return Err(OptionsError::AuditFolder(file));
        }
        let mut sinks: Vec<Box<dyn Sink>> =
            vec![Box::new(observe::log::Log), Box::new(NoteWriter::new(file.path.clone()))];
        if let Some(name) = &notify_env {
            sinks.push(Box::new(Webhook::from_variable(name, &run)?));
        }
        let log = folder
            .map(|folder| Log::new(&folder, &run, &file.gate_id, &file.runtime, &policy.digest));
        Ok(Gate { run, file, policy, transports, limits, runtime: client, log, sinks })
    }
}

/// An optional server may lack what it needs, but may not be configured wrongly.
fn transport_to(
    server: &Server,
    version: Version,
    file: &PolicyFile,
    withheld: Option<&str>,
    Limits { max_frame_bytes, .. }: Limits,
) -> Result<Box<dyn Transport>, StartFault> {
    let is_fatal = |fault: &StartFault| {
        !server.optional || matches!(fault, StartFault::NoCommand(..) | StartFault::Withheld(..))
    };
    let mut faults = match server.reach(version, withheld) {
        Ok(Reach::Remote(address)) => {
            return Ok(Box::new(RemoteServer::new(*address, &file.path, max_frame_bytes)?));
        }
        Ok(Reach::Process(_)) => Vec::new(),
        Err(faults) => faults,
    };
    match (faults.iter().position(is_fatal), &server.way) {
        (Some(fatal), _) => Err(faults.remove(fatal)),
        (None, Way::Remote(_)) => Ok(Box::new(Lacking(faults.remove(0)))),
        (None, Way::Process(process)) => Ok(Box::new(ChildProcess {
            key: server.key.clone(),
            process: process.clone(),
            inherits: server.inherits(version),
            is_optional: server.optional,
            withheld: withheld.map(str::to_owned),
            max_frame_bytes,
            is_quoted: file.place != Place::Stdio,
        })),
    }
}
