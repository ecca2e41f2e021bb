//! The policy's file while the gate runs: it is read again only when `reload` asks.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::inbox::{Inbox, Input};
use super::reload::{MAX_MESSAGE_BYTES, PATIENCE, Reloaded, Report, Request};
use crate::model::GateRun;
use crate::os::gates::{self, Registration};
use crate::os::{self, env, messages};
use crate::policy::{
    ChoiceFault, EMBEDDED_RUNTIME, NeedsRestart, OtherRuntime, Policy, PolicyFault,
};
use crate::text;
use crate::wire::json;

/// While the client is busy. An idle gate does not look at all.
const LOOK_EVERY: Duration = Duration::from_millis(500);

/// All that makes a policy of the file's text.
#[derive(Clone)]
pub struct PolicyFile {
    pub path: PathBuf,
    pub gate_id: String,
    pub runtime: String,
    pub place: Place,
    pub server: Option<String>,
    pub upstream: Vec<OsString>,
    pub hold_ms: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Stdio,
    Gateway,
    /// A gateway that hosts its runtime.
    BesideItsRuntime,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Policy(#[from] PolicyFault),
    #[error("{}: {}", .0.display(), .1)]
    Choice(PathBuf, ChoiceFault),
    #[error("{}: {}", .0.display(), .1)]
    Runtime(PathBuf, OtherRuntime),
}

#[derive(Debug, thiserror::Error)]
enum NotTaken {
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("the file changed again while it was being reloaded")]
    Raced,
    #[error(transparent)]
    Restart(#[from] NeedsRestart),
    #[error("it cannot start a thread to read the file: {0}")]
    NoThread(io::Error),
    #[error("it is shutting down")]
    Stopping,
}

impl PolicyFile {
    pub fn load(&self) -> Result<Policy, LoadError> {
        let mut policy = Policy::load(&self.path, &self.gate_id)?;
        let is_embedded = self.place == Place::BesideItsRuntime
            && policy.runtime.as_deref() == Some(EMBEDDED_RUNTIME);
        policy
            .check_runtime(if is_embedded { EMBEDDED_RUNTIME } else { &self.runtime })
            .map_err(|why| LoadError::Runtime(self.path.clone(), why))?;
        let of_place = match self.place {
            Place::Stdio => [policy.unsigned_rules(), policy.ownerless_rules()].concat(),
            Place::Gateway => policy.unsigned_rules(),
            // Its approvers enrol their own keys.
            Place::BesideItsRuntime => Vec::new(),
        };
        let warnings = [policy.idle_labels(), of_place].concat();
        warnings.iter().for_each(|warning| tracing::warn!("warning: {warning}"));
        policy
            .choose(self.server.as_deref(), self.upstream.clone())
            .map_err(|why| LoadError::Choice(self.path.clone(), why))?;
        if let Some(ms) = self.hold_ms {
            policy.hold_ms = Some(ms).filter(|ms| *ms > 0);
        }
        Ok(policy)
    }
}

/// It runs beside the sessions: on the core's thread, its timer would make every wait for a line dearer.
pub struct Keeper {
    pub file: PolicyFile,
    pub policy: Arc<Policy>,
    pub run: GateRun,
    pub inbox: Inbox,
    pub prompts: Arc<Prompts>,
}

#[derive(Default)]
pub struct Prompts {
    /// Raised by each line of a client's.
    pub activity: Notify,
    /// The file is to be taken as it is.
    pub reload: Notify,
}

/// Enters the gate among this user's. It works without, but cannot be reloaded or seen to be gone.
pub fn register(run: &GateRun, audit_folder: Option<&Path>) -> Option<Registration> {
    let enter = || {
        let home = env::home().map_err(io::Error::other)?;
        let folder = audit_folder.map(std::path::absolute).transpose()?;
        if let Some(folder) =
            folder.filter(|it| it.parent() != Some(&home) || !it.ends_with("audit"))
        {
            let folder = folder.to_string_lossy();
            let name = json::sha256(folder.as_bytes()).replace(':', "-");
            gates::note_audit_folder(&home, &name, &folder)?;
        }
        Registration::new(&home, &run.id)
    };
    enter()
        .inspect_err(|error| {
            tracing::warn!(
                "`reload` cannot reach this gate, because the state folder cannot be used: {error}"
            )
        })
        .ok()
}

impl Keeper {
    pub async fn run(mut self, mut registration: Option<Registration>) {
        let prompts = self.prompts.clone();
        // A pipe cannot be read twice.
        let mut watch = if self.file.path.is_file() { Watch::Unchecked } else { Watch::Over };
        let mut rest = std::pin::pin!(sleep(Duration::ZERO));
        loop {
            let is_due = async {
                rest.as_mut().await;
                prompts.activity.notified().await
            };
            let accepted = async {
                let listener = &mut registration.as_mut()?.listener;
                loop {
                    match listener.accept().await {
                        Ok(stream) => return Some(stream),
                        Err(_) => sleep(LOOK_EVERY).await,
                    }
                }
            };
            tokio::select! {
                Some(stream) = accepted => {
                    if let Ok(Ok(true)) = timeout(PATIENCE, self.answer(stream)).await {
                        watch = Watch::Unchecked;
                    }
                }
                () = is_due, if watch != Watch::Over => {
                    watch = watch.look(&self.file.path, &self.policy.digest);
                    rest.set(sleep(LOOK_EVERY));
                }
                () = prompts.reload.notified() => match self.take(None).await {
                    Ok(_) => watch = Watch::Unchecked,
                    Err(why) => tracing::warn!("did not reload the policy: {why}"),
                },
            }
        }
    }

    /// Whether the file and the policy in force are now the same.
    async fn answer(&mut self, mut stream: os::Accepted) -> io::Result<bool> {
        let Request { policy, digest } = messages::receive(&mut stream, MAX_MESSAGE_BYTES).await?;
        if !self.file.path.canonicalize().is_ok_and(|own| own == policy) {
            return messages::send(&mut stream, &None::<Report>).await.map(|()| false);
        }
        let outcome = match self.take(Some(&digest)).await {
            Ok(changes) => Reloaded::Taken { changes },
            Err(why) => {
                tracing::warn!("did not reload the policy: {why}");
                Reloaded::Refused { why: why.to_string() }
            }
        };
        let is_taken = matches!(outcome, Reloaded::Taken { .. });
        let _ = messages::send(&mut stream, &Report { project: self.run.project.clone(), outcome })
            .await;
        Ok(is_taken)
    }

    /// `digest` is of the file that was checked.
    async fn take(&mut self, digest: Option<&str>) -> Result<Vec<String>, NotTaken> {
        if digest == Some(&self.policy.edition) {
            return Ok(Vec::new());
        }
        let (file, (tell, loaded)) = (self.file.clone(), oneshot::channel());
        os::deep_thread().spawn(move || _ = tell.send(file.load())).map_err(NotTaken::NoThread)?;
        let policy = Arc::new(loaded.await.map_err(|_| NotTaken::Stopping)??);
        if digest.is_some_and(|digest| policy.edition != digest) {
            return Err(NotTaken::Raced);
        }
        let (changes, (taken, is_taken)) = (policy.changes_from(&self.policy)?, oneshot::channel());
        self.policy = policy.clone();
        self.inbox.put(Input::Reload(policy, changes.len(), taken));
        is_taken.await.map(|()| changes).map_err(|_| NotTaken::Stopping)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Watch {
    Unchecked,
    /// The file was the policy in force when it had this time and size.
    Same(SystemTime, u64),
    Over,
}

impl Watch {
    fn look(self, path: &Path, digest: &str) -> Self {
        let stamp =
            fs::metadata(path).and_then(|file| Ok(Self::Same(file.modified()?, file.len())));
        let is_same = |stamp: &Self| {
            *stamp == self || fs::read(path).is_ok_and(|bytes| json::sha256(bytes) == digest)
        };
        stamp.ok().filter(is_same).unwrap_or_else(|| {
            let file = text::shell_word(&path.to_string_lossy());
            tracing::warn!(
                "the policy file has changed, and the gate keeps the policy that it has. If the edit is yours, run: macp-mcp reload --policy {file}"
            );
            Self::Over
        })
    }
}
