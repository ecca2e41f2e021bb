//! Sessions on disk, in the layout of `macp-runtime`'s file storage, so that it can take them over.
//!
//! That storage is not used itself: it acknowledges writes that failed, and keeps every payload
//! again in snapshots and checkpoints. Here a session is its log. All of this blocks.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use macp_core::policy::PolicyDefinition;
use macp_runtime::log_store::LogEntry;
use macp_runtime::registry::PersistedSession;
use macp_runtime::session::Session;
use macp_runtime::storage::is_storage_safe_session_id;
use memchr::memmem;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::os;

const LOG: &str = "log.jsonl";
const RECEIPT: &str = "receipt.json";
/// The governance policy that the session was bound to, unless that is built in.
const POLICY: &str = "policy.json";
/// Only a cache, which spares a start the log of a session that has ended.
const ENDED: &str = "ended.json";
/// Written by `macp-runtime`'s own storage.
const SNAPSHOT: &str = "session.json";

pub struct Files {
    sessions: PathBuf,
    /// Logs whose failed write could not be taken back. Nothing may follow it.
    spoiled: Mutex<HashSet<String>>,
}

#[derive(Serialize, Deserialize)]
struct Ended {
    log_bytes: u64,
    session: PersistedSession,
}

#[derive(Deserialize)]
struct Snapshot {
    policy_definition: Option<PolicyDefinition>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Checkpoints {
    Read,
    /// All but one that stands for a compacted history. They are many times the size of the rest.
    Skip,
}

impl Files {
    pub fn open(data: &Path) -> io::Result<Self> {
        let sessions = data.join("sessions");
        os::create_private_folder(&sessions)?;
        [data, data.parent().unwrap_or(data)].into_iter().try_for_each(os::sync_folder)?;
        Ok(Self { sessions, spoiled: Mutex::default() })
    }

    pub fn ids(&self) -> io::Result<impl Iterator<Item = io::Result<String>>> {
        let id = |entry: fs::DirEntry| {
            Ok(entry
                .file_type()?
                .is_dir()
                .then(|| entry.file_name().to_string_lossy().into_owned()))
        };
        Ok(fs::read_dir(&self.sessions)?.filter_map(move |entry| entry.and_then(id).transpose()))
    }

    pub fn create(&self, id: &str) -> io::Result<()> {
        let (folder, log) = (self.path(id, "")?, self.path(id, LOG)?);
        os::create_private_folder(&folder)?;
        if os::private_file(OpenOptions::new().create(true).append(true))
            .open(log)?
            .metadata()?
            .len()
            > 0
        {
            return Err(io::Error::other("a session that is not in memory has that id"));
        }
        [&folder, &self.sessions].into_iter().try_for_each(|folder| os::sync_folder(folder))
    }

    /// If it fails, the log is as it was.
    pub fn append(&self, id: &str, entry: &LogEntry) -> io::Result<()> {
        let spoiled = || self.spoiled.lock().expect("no holder of the lock panics");
        if spoiled().contains(id) {
            return Err(io::Error::other("an earlier write could not be taken back"));
        }
        let mut log = OpenOptions::new().read(true).write(true).open(self.path(id, LOG)?)?;
        let length = mend_end(&mut log)?;
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        log.write_all(&line).and_then(|()| log.sync_data()).inspect_err(|_| {
            if log.set_len(length).and_then(|()| log.sync_data()).is_err() {
                spoiled().insert(id.to_owned());
            }
        })
    }

    pub fn log(&self, id: &str, checkpoints: Checkpoints) -> io::Result<Vec<LogEntry>> {
        let path = self.path(id, LOG)?;
        let Some(file) = if_present(File::open(&path))? else { return Ok(Vec::new()) };
        let (mut lines, mut line, mut entries) = (BufReader::new(file), Vec::new(), Vec::new());
        for number in 1.. {
            line.clear();
            if lines.read_until(b'\n', &mut line)? == 0 {
                break;
            }
            let is_checkpoint = || memmem::rfind(&line, br#""entry_kind":"Checkpoint""#).is_some();
            if checkpoints == Checkpoints::Skip && !entries.is_empty() && is_checkpoint() {
                continue;
            }
            match serde_json::from_slice(line.trim_ascii()) {
                Ok(entry) => entries.push(entry),
                // An earlier release may have torn it, passed over it, and carried on without it.
                Err(error) => {
                    tracing::warn!("{}: line {number} is left out: {error}", path.display())
                }
            }
        }
        Ok(entries)
    }

    pub fn written_at(&self, id: &str) -> io::Result<std::time::SystemTime> {
        self.path(id, LOG)?.metadata()?.modified()
    }

    pub fn remove(&self, id: &str) -> io::Result<()> {
        fs::remove_dir_all(self.path(id, "")?)
    }

    pub fn bind(&self, id: &str, policy: &PolicyDefinition) -> io::Result<()> {
        os::write_private(&self.path(id, POLICY)?, &serde_json::to_vec(policy)?)
    }

    pub fn bound_policy(&self, id: &str) -> io::Result<Option<PolicyDefinition>> {
        match if_present(fs::read(self.path(id, POLICY)?))? {
            Some(policy) => Ok(Some(serde_json::from_slice(&policy)?)),
            None => Ok(self
                .if_whole::<Snapshot>(id, SNAPSHOT)?
                .and_then(|snapshot| snapshot.policy_definition)),
        }
    }

    /// An earlier release may have left a torn one.
    pub fn receipt(&self, id: &str) -> io::Result<Option<Vec<u8>>> {
        let stored = if_present(fs::read(self.path(id, RECEIPT)?))?;
        Ok(stored.filter(|receipt| serde_json::from_slice::<IgnoredAny>(receipt).is_ok()))
    }

    pub fn keep_receipt(&self, id: &str, receipt: &[u8]) -> io::Result<()> {
        os::write_private(&self.path(id, RECEIPT)?, receipt)
    }

    pub fn note_end(&self, mut session: PersistedSession) -> io::Result<()> {
        session.mode_state = Vec::new();
        let (log, path) =
            (self.path(&session.session_id, LOG)?, self.path(&session.session_id, ENDED)?);
        fs::write(path, serde_json::to_vec(&Ended { log_bytes: log.metadata()?.len(), session })?)
    }

    /// The session without its mode's state, if it has ended and its log is as it was then.
    pub fn ended(&self, id: &str) -> io::Result<Option<Session>> {
        let log_bytes = if_present(self.path(id, LOG)?.metadata())?.map(|log| log.len());
        let ended = self.if_whole::<Ended>(id, ENDED)?;
        let ended = ended
            .filter(|ended| Some(ended.log_bytes) == log_bytes && ended.session.session_id == id);
        Ok(ended.map(|ended| ended.session.into()))
    }

    fn if_whole<T: DeserializeOwned>(&self, id: &str, name: &str) -> io::Result<Option<T>> {
        Ok(if_present(fs::read(self.path(id, name)?))?
            .and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    fn path(&self, id: &str, name: &str) -> io::Result<PathBuf> {
        match is_storage_safe_session_id(id) {
            true => Ok(self.sessions.join(id).join(name)),
            false => Err(io::Error::other("a session's id cannot name a folder")),
        }
    }
}

pub fn if_present<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Moves to the log's end, after ending or removing a line that a crash has left open.
fn mend_end(log: &mut File) -> io::Result<u64> {
    let (length, mut last) = (log.metadata()?.len(), [b'\n']);
    log.seek(SeekFrom::Start(length.saturating_sub(1)))?;
    if log.read(&mut last)? == 0 || last == *b"\n" {
        return Ok(length);
    }
    let mut text = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut text))?;
    let start = memchr::memrchr(b'\n', &text).map_or(0, |newline| newline + 1);
    match serde_json::from_slice::<LogEntry>(&text[start..]) {
        Ok(_) => log.write_all(b"\n")?,
        Err(_) => log.set_len(start as u64)?,
    }
    log.seek(SeekFrom::End(0))
}
