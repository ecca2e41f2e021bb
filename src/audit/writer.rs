//! Appending to a log. An append costs the same however long the log is.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::record::{Entry, FORMAT, Record};
use crate::commitment::Anchor;
use crate::{clock, platform};

/// Where the relay records calls.
pub trait Recorder: Send + Sync {
    /// Hands the entry to the operating system, which keeps it even if the gate is killed.
    fn append(&self, entry: &Entry) -> io::Result<()>;

    /// Waits until every entry so far is on disk.
    fn sync(&self) -> io::Result<()>;
}

pub struct Log {
    folder: PathBuf,
    id: String,
    start: Entry,
    tail: Mutex<Tail>,
}

#[derive(Default)]
struct Tail {
    /// Created with the first call, because a host may start a gate only to probe it.
    file: Option<Arc<File>>,
    bytes: u64,
    records: u64,
    synced_records: u64,
    head: String,
    /// After a failed sync or repair, nothing is known about what the disk holds.
    broken: Option<String>,
}

impl Log {
    pub fn new(folder: &Path, gate: &str, policy_digest: &str) -> Self {
        let random = uuid::Uuid::new_v4().simple().to_string();
        let id = format!("{}-{}", chrono::Utc::now().format("%Y%m%dT%H%M%SZ"), &random[..8]);
        let start = Entry::Start {
            format: FORMAT.to_owned(),
            log: id.clone(),
            gate: gate.to_owned(),
            gate_version: env!("CARGO_PKG_VERSION").to_owned(),
            policy_digest: policy_digest.to_owned(),
        };
        Self { folder: folder.to_owned(), id, start, tail: Mutex::default() }
    }

    pub fn has_unsynced(&self) -> bool {
        let tail = self.tail();
        tail.records > tail.synced_records && tail.broken.is_none()
    }

    /// The newest record, once it is on disk: a receipt must never pin what a power cut can undo.
    pub fn anchor(&self) -> io::Result<Anchor> {
        let anchor = {
            let tail = self.tail();
            Anchor {
                log: self.id.clone(),
                seq: tail.records.saturating_sub(1),
                head: tail.head.clone(),
            }
        };
        self.sync().map(|()| anchor)
    }

    /// Marks a clean end, if anything was logged.
    pub fn close(&self) -> io::Result<()> {
        if self.tail().records == 0 {
            return Ok(());
        }
        self.append(&Entry::End)?;
        self.sync()
    }

    fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock().expect("no holder of the lock panics")
    }

    fn create(&self) -> io::Result<File> {
        platform::create_private_folder(&self.folder)?;
        let mut options = OpenOptions::new();
        platform::private_file(options.append(true).create_new(true));
        let file = options.open(self.folder.join(format!("{}.jsonl", self.id)))?;
        platform::sync_folder(&self.folder).map(|()| file)
    }
}

impl Recorder for Log {
    fn append(&self, entry: &Entry) -> io::Result<()> {
        let mut tail = self.tail();
        tail.check()?;
        let file = match &tail.file {
            Some(file) => file.clone(),
            None => tail.file.insert(Arc::new(self.create()?)).clone(),
        };
        if tail.records == 0 {
            tail.write(&file, &self.start)?;
        }
        tail.write(&file, entry)
    }

    fn sync(&self) -> io::Result<()> {
        let (file, records) = {
            let tail = self.tail();
            tail.check()?;
            match &tail.file {
                Some(file) if tail.records > tail.synced_records => (file.clone(), tail.records),
                _ => return Ok(()),
            }
        };
        // Appends go on meanwhile.
        let synced = file.sync_data();
        let mut tail = self.tail();
        match &synced {
            Ok(()) => tail.synced_records = tail.synced_records.max(records),
            Err(error) => tail.broken = Some(error.to_string()),
        }
        synced
    }
}

impl Tail {
    fn check(&self) -> io::Result<()> {
        self.broken.as_ref().map_or(Ok(()), |cause| Err(io::Error::other(cause.clone())))
    }

    fn write(&mut self, mut file: &File, entry: &Entry) -> io::Result<()> {
        let record = Record {
            seq: self.records,
            prev: self.head.clone(),
            at_unix_ms: clock::wall_ms(),
            entry,
        };
        let (line, hash) = record.seal()?;
        if let Err(error) = file.write_all(&line) {
            // Take back a partial line, so that the chain can go on when there is room again.
            if file.set_len(self.bytes).is_err() {
                self.broken = Some(error.to_string());
            }
            return Err(error);
        }
        self.bytes += line.len() as u64;
        self.records += 1;
        self.head = hash;
        Ok(())
    }
}
