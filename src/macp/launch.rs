//! Finding the embedded runtime, and starting it when there is none.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::os::{self, LocalStream};

/// Held by the one process that is starting or stopping the runtime.
pub const START_LOCK: &str = "start.lock";
const POLL: Duration = Duration::from_millis(5);

/// The folder in which a runtime that we host keeps everything.
pub struct RuntimeFolder(pub PathBuf);

/// Where the running embedded runtime listens.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub pid: u32,
    pub address: String,
    pub version: String,
}

impl RuntimeFolder {
    pub fn embedded(home: &Path) -> Self {
        Self(home.join("runtime"))
    }

    pub fn announcement_file(&self) -> PathBuf {
        self.0.join("endpoint.json")
    }

    pub fn announcement(&self) -> Option<Announcement> {
        serde_json::from_slice(&fs::read(self.announcement_file()).ok()?).ok()
    }

    /// The announcement may be a dead runtime's, so only a connection shows that one is up.
    pub async fn connect(&self) -> Option<LocalStream> {
        os::connect_local(&self.announcement()?.address).await.ok()
    }

    /// Takes the lock of that name, which the system releases when the holder dies.
    pub fn try_lock(&self, name: &str) -> io::Result<Option<File>> {
        os::create_private_folder(&self.0)?;
        let file = os::lock_file(&self.0.join(name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// The caller's deadline bounds this.
pub async fn connect(home: &Path, program: &Path) -> io::Result<LocalStream> {
    let folder = RuntimeFolder::embedded(home);
    let _only_starter = loop {
        if let Some(stream) = folder.connect().await {
            return Ok(stream);
        }
        match folder.try_lock(START_LOCK).map_err(at(&folder.0))? {
            Some(lock) => break lock,
            None => sleep(POLL).await,
        }
    };
    if let Some(stream) = folder.connect().await {
        return Ok(stream);
    }

    let log = folder.0.join("runtime.log");
    let log_file = os::private_file(OpenOptions::new().create(true).append(true))
        .open(&log)
        .map_err(at(&log))?;
    let mut command = Command::new(program);
    command.args(["runtime", "daemon"]).current_dir(&folder.0);
    // It serves every process of this user, so it must not keep the first one's secrets.
    let harmless = ["PATH", "SYSTEMROOT", "MACP_MCP_IDLE_MS"];
    let harmless = harmless.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.envs(harmless).env("MACP_MCP_HOME", home);
    let daemon = os::spawn_detached(command, Some(log_file))
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", program.display())))?;
    // It says there why it does not start, since its log may be on a disk that is full.
    let reaper = std::thread::spawn(move || daemon.wait_with_output());

    loop {
        let exited = reaper.is_finished();
        if let Some(stream) = folder.connect().await {
            return Ok(stream);
        }
        if exited {
            let ended = reaper.join().map_err(|_| io::Error::other("it was lost"))??;
            let said = String::from_utf8_lossy(&ended.stdout);
            let unexplained = format!("it ended with {}; see {}", ended.status, log.display());
            return Err(io::Error::other(format!(
                "it did not start: {}",
                said.lines().last().unwrap_or(&unexplained)
            )));
        }
        sleep(POLL).await;
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}
