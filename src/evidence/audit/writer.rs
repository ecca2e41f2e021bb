//! Appending to a log. An append costs the same however long the log is.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::parts::Part;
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

const FAILURE_LINGERS_MS: i64 = 30_000;

pub struct Log {
    folder: PathBuf,
    id: String,
    /// With it, each UTC day also begins a new part.
    max_part_bytes: Option<u64>,
    tail: Mutex<Tail>,
    /// Held for one sync, which serves all who queue for it meanwhile.
    sync_turn: tokio::sync::Mutex<()>,
}

struct Tail {
    /// The first record of each part.
    start: Entry,
    part: Part,
    /// Of the part's first record.
    day: i64,
    /// The folder has been synced since the part was created.
    is_listed: bool,
    /// Created with the first call, because a host may start a gate only to probe it.
    file: Option<Arc<File>>,
    bytes: u64,
    records: u64,
    synced_records: u64,
    head: String,
    /// After a failed sync or repair, or a change by another program, nothing is known about what the disk holds.
    broken: Option<String>,
    /// When the last append failed, unless one has succeeded since.
    failed_at: Option<i64>,
}

impl Log {
    pub fn new(
        folder: &Path,
        run: &GateRun,
        gate: &str,
        runtime: &str,
        policy_digest: &str,
    ) -> Self {
        let GateRun { id, project, .. } = run.clone();
        let start = Entry::Start {
            format: FORMAT.to_owned(),
            log: id.clone(),
            gate: gate.to_owned(),
            gate_version: env!("CARGO_PKG_VERSION").to_owned(),
            policy_digest: policy_digest.to_owned(),
            project,
            runtime: Some(runtime.to_owned()),
            part: None,
        };
        let part = Part::at(&folder.join(format!("{id}.jsonl")));
        let (day, is_listed, file, bytes, records, synced_records, head, broken, failed_at) =
            Default::default();
        let tail = Tail {
            start,
            part,
            day,
            is_listed,
            file,
            bytes,
            records,
            synced_records,
            head,
            broken,
            failed_at,
        };
        Self {
            folder: folder.to_owned(),
            id,
            max_part_bytes: None,
            tail: tail.into(),
            sync_turn: Default::default(),
        }
    }

    pub fn in_parts_of(self, bytes: u64) -> Self {
        Self { max_part_bytes: Some(bytes), ..self }
    }

    /// A full disk counts for a while only, since a gate that is given no calls would never find room.
    pub fn is_failing(&self) -> bool {
        let tail = self.tail();
        tail.broken.is_some()
            || tail.failed_at.is_some_and(|at| clock::now_ms() - at < FAILURE_LINGERS_MS)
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
        let appended = self.append_to(&mut tail, entry);
        tail.failed_at = appended.is_err().then(clock::now_ms);
        appended
    }

    fn append_to(&self, tail: &mut Tail, entry: &Entry) -> io::Result<()> {
        tail.check()?;
        let is_full = |limit| tail.bytes >= limit || clock::today() > tail.day;
        if tail.records > 0 && self.max_part_bytes.is_some_and(is_full) {
            self.roll_over(tail)?;
        }
        let file = match &tail.file {
            Some(file) => file.clone(),
            None => {
                let file = self.create(&tail.part)?;
                tail.file.insert(file).clone()
            }
        };
        if tail.bytes == 0 {
            let start = tail.start.clone();
            tail.write(&file, &start)?;
            tail.day = clock::today();
        }
        tail.write(&file, entry)?;
        if let (Entry::Reload { policy_digest: new }, Entry::Start { policy_digest, .. }) =
            (entry, &mut tail.start)
        {
            policy_digest.clone_from(new);
        }
        Ok(())
    }

    /// The full part is on disk before the next exists, or a power cut could leave a gap.
    fn roll_over(&self, tail: &mut Tail) -> io::Result<()> {
        let Some(full) = tail.file.clone().filter(|_| tail.bytes > 0) else { return Ok(()) };
        let synced = self.sync_file(&full, tail.is_listed).and_then(|()| tail.check_place(&full));
        synced.inspect_err(|error| tail.broken = Some(error.to_string()))?;
        let next = tail.part.next();
        tail.file = Some(self.create(&next)?);
        if let Entry::Start { part, .. } = &mut tail.start {
            *part = Some(next.number);
        }
        (tail.part, tail.bytes, tail.is_listed) = (next, 0, false);
        Ok(())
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

    fn create(&self, part: &Part) -> io::Result<Arc<File>> {
        os::create_private_folder(&self.folder)?;
        let mut options = OpenOptions::new();
        os::private_file(options.append(true).create_new(true));
        options.open(&part.path).map(Arc::new)
    }

    fn sync_file(&self, file: &File, is_listed: bool) -> io::Result<()> {
        file.sync_data()
            .and_then(|()| if is_listed { Ok(()) } else { os::sync_folder(&self.folder) })
    }

    fn sync_now(&self) -> io::Result<()> {
        let (file, records, part, is_listed) = {
            let tail = self.tail();
            tail.check()?;
            let Some(file) = tail.file.clone() else { return Ok(()) };
            (file, tail.records, tail.part.number, tail.is_listed)
        };
        // Appends go on meanwhile.
        let synced = self.sync_file(&file, is_listed);
        let mut tail = self.tail();
        // A part that has been left was checked then.
        let is_current = tail.part.number == part;
        let synced =
            synced.and_then(|()| if is_current { tail.check_place(&file) } else { Ok(()) });
        match &synced {
            Ok(()) => {
                tail.synced_records = tail.synced_records.max(records);
                tail.is_listed |= is_current;
            }
            Err(error) => tail.broken = Some(error.to_string()),
        }
        synced
    }
}

impl Tail {
    fn check_place(&self, file: &File) -> io::Result<()> {
        let (path, open) = (&self.part.path, file.metadata()?);
        let is_in_place = os::is_at(file, path).unwrap_or(false);
        match is_in_place && open.len() == self.bytes {
            true => Ok(()),
            false => Err(io::Error::other(format!(
                "another program has deleted, moved or changed {}; restart the gate to begin a new log",
                path.display()
            ))),
        }
    }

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
            if os::shorten(file, &self.part.path, self.bytes).is_err() {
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
