//! Appending to a log. An append costs the same however long the log is.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::record::{Entry, FORMAT, Record};
use crate::model::GateRun;
use crate::model::commitment::Anchor;
use crate::os::{self, clock};

/// Proof that the records which were waited for are on disk.
#[derive(Debug)]
pub struct Synced(());

impl Synced {
    /// For a gate that was told to keep no log.
    pub fn without_log() -> Self {
        Self(())
    }
}

pub struct Log {
    folder: PathBuf,
    id: String,
    start: Entry,
    tail: Mutex<Tail>,
    /// Held for one sync, which serves all who queue for it meanwhile.
    sync_turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Tail {
    /// Created with the first call, because a host may start a gate only to probe it.
    file: Option<Arc<File>>,
    bytes: u64,
    records: u64,
    synced_records: u64,
    head: String,
    /// After a failed sync or repair, or a change by another program, nothing is known about what the disk holds.
    broken: Option<String>,
}

impl Log {
    pub fn new(
        folder: &Path,
        run: &GateRun,
        gate: &str,
        runtime: &str,
        policy_digest: &str,
    ) -> Self {
        let GateRun { id, project } = run.clone();
        let start = Entry::Start {
            format: FORMAT.to_owned(),
            log: id.clone(),
            gate: gate.to_owned(),
            gate_version: env!("CARGO_PKG_VERSION").to_owned(),
            policy_digest: policy_digest.to_owned(),
            project,
            runtime: Some(runtime.to_owned()),
        };
        Self {
            folder: folder.to_owned(),
            id,
            start,
            tail: Mutex::default(),
            sync_turn: Default::default(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn has_unsynced(&self) -> bool {
        let tail = self.tail();
        tail.records > tail.synced_records && tail.broken.is_none()
    }

    /// Hands the entry to the operating system, which keeps it even if the gate is killed. It
    /// waits for no sync.
    pub fn append(&self, entry: &Entry) -> io::Result<()> {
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

    /// Completes once every entry that was appended before this call is on disk.
    pub fn sync(self: &Arc<Self>) -> impl Future<Output = io::Result<Synced>> + use<> {
        let (log, records) = (self.clone(), self.tail().records);
        async move {
            let _turn = log.sync_turn.lock().await;
            if log.tail().synced_records < records {
                let log = log.clone();
                tokio::task::spawn_blocking(move || log.sync_now()).await??;
            }
            Ok(Synced(()))
        }
    }

    /// The newest record, once it is on disk: a receipt must never pin what a power cut can undo.
    pub async fn anchor(self: &Arc<Self>) -> io::Result<Anchor> {
        let anchor = {
            let tail = self.tail();
            tail.check()?;
            Anchor {
                log: self.id.clone(),
                seq: tail.records.saturating_sub(1),
                head: tail.head.clone(),
            }
        };
        self.sync().await.map(|_| anchor)
    }

    /// Marks a clean end, if anything was logged.
    pub async fn close(self: &Arc<Self>) -> io::Result<()> {
        if self.tail().records == 0 {
            return Ok(());
        }
        self.append(&Entry::End)?;
        self.sync().await.map(drop)
    }

    fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock().expect("no holder of the lock panics")
    }

    fn create(&self) -> io::Result<File> {
        os::create_private_folder(&self.folder)?;
        let mut options = OpenOptions::new();
        os::private_file(options.append(true).create_new(true));
        options.open(self.path())
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.jsonl", self.id))
    }

    fn taken_away(&self) -> String {
        format!(
            "another program has deleted, moved or changed {}; restart the gate to begin a new log",
            self.path().display()
        )
    }

    fn sync_now(&self) -> io::Result<()> {
        let (file, records, is_first) = {
            let tail = self.tail();
            tail.check()?;
            let Some(file) = tail.file.clone() else { return Ok(()) };
            (file, tail.records, tail.synced_records == 0)
        };
        // Appends go on meanwhile.
        let synced = file
            .sync_data()
            .and_then(|()| if is_first { os::sync_folder(&self.folder) } else { Ok(()) });
        let found = self.path().metadata();
        let mut tail = self.tail();
        let synced = synced.and_then(|()| {
            let open = file.metadata()?;
            let is_in_place = found.is_ok_and(|found| os::is_same_file(&found, &open));
            match is_in_place && open.len() == tail.bytes {
                true => Ok(()),
                false => Err(io::Error::other(self.taken_away())),
            }
        });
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
