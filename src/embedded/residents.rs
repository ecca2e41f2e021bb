//! Which sessions are in memory. All stay on disk, whole.
//!
//! An open session is there with its history. The newest ended ones are there to be listed, and
//! their history only while it is being read. Older ones are retired, until a request names them.

use std::collections::{HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use macp_runtime::log_store::{EntryKind, LogEntry};
use macp_runtime::runtime::Runtime;
use macp_runtime::storage::StorageBackend;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::files::{Files, if_present};
use super::storage::Storage;
use crate::macp::LISTED_ENDED_SESSIONS;

/// One id a line. It is only a hint: without it, every session is loaded.
const RETIRED_FILE: &str = "retired";
const HISTORY_LINGERS: Duration = Duration::from_secs(2);

pub struct Residents {
    runtime: Arc<Runtime>,
    storage: Arc<Storage>,
    retired_file: Option<PathBuf>,
    /// Locked while sessions or histories enter or leave memory.
    ended: Mutex<HashMap<String, History>>,
    /// Those in memory that the file of retired ones names already.
    restored: Mutex<HashSet<String>>,
}

/// Of a session that has ended.
enum History {
    LastRead(Instant),
    OnDisk,
}

impl Residents {
    pub async fn recover(
        runtime: Arc<Runtime>,
        storage: Arc<Storage>,
        folder: Option<&Path>,
    ) -> io::Result<Self> {
        let retired_file = folder.map(|folder| folder.join(RETIRED_FILE));
        let retired = retired_file.as_deref().map(read_retired).unwrap_or_default();
        let is_retired =
            |id: &str| Uuid::try_parse(id).is_ok_and(|id| retired.binary_search(&id).is_ok());
        let ids =
            storage.files.as_ref().map(|files| files.ids()).transpose()?.into_iter().flatten();
        let ids: Vec<_> =
            ids.filter(|id| !id.as_deref().is_ok_and(is_retired)).collect::<io::Result<_>>()?;
        let residents = Self {
            runtime,
            storage,
            retired_file,
            ended: Mutex::default(),
            restored: Mutex::default(),
        };
        futures_util::stream::iter(ids).for_each_concurrent(4, |id| residents.load(id)).await;
        Ok(residents)
    }

    /// Loads the session if it is on disk alone, and forgets it if it has been pruned.
    pub async fn restore(&self, id: &str) {
        if self.storage.team.is_some() && self.is_pruned(id).await {
            self.runtime.registry.sessions.write().await.remove(id);
            self.ended.lock().await.remove(id);
        }
        let is_loaded = async || self.runtime.registry.get_shared(id).await.is_some();
        if Uuid::try_parse(id).is_ok() && !is_loaded().await {
            let mut restored = self.restored.lock().await;
            if !is_loaded().await {
                self.load(id.to_owned()).await;
                restored.extend(is_loaded().await.then(|| id.to_owned()));
            }
        }
    }

    async fn is_pruned(&self, id: &str) -> bool {
        let is_gone = |files: &Arc<Files>| {
            files.written_at(id).is_err_and(|it| it.kind() == io::ErrorKind::NotFound)
        };
        self.ended.lock().await.contains_key(id) && self.storage.files.as_ref().is_some_and(is_gone)
    }

    /// Before an ended session is read.
    pub async fn bring_history(&self, id: &str) {
        let mut ended = self.ended.lock().await;
        if let Some(History::OnDisk) = ended.get(id) {
            let Ok(log) = self.storage.load_log(id).await else { return };
            self.runtime.log_store.replace_session_log(id, log).await;
        }
        ended.insert(id.to_owned(), History::LastRead(Instant::now()));
    }

    /// Frees what is no longer needed, and says whether there will soon be more.
    pub async fn tidy(&self) -> bool {
        let (mut by_age, mut is_lingering) = (Vec::new(), false);
        for session in self.runtime.registry.shared_sessions().await {
            let mut session = session.lock().await;
            if session.state.is_terminal() {
                // It holds the request again, and no message can change it now.
                session.mode_state = Vec::new();
                by_age.push((session.started_at_unix_ms, session.session_id.clone()));
            }
        }
        let mut ended = self.ended.lock().await;
        for (_, id) in by_age.iter().filter(|_| self.storage.files.is_some()) {
            let history = ended.entry(id.clone()).or_insert(History::LastRead(Instant::now()));
            match history {
                History::LastRead(at) if at.elapsed() < HISTORY_LINGERS => is_lingering = true,
                History::LastRead(_) => *history = self.shelve(id).await,
                History::OnDisk => {}
            }
        }
        drop(ended);
        self.retire(by_age).await;
        is_lingering
    }

    async fn load(&self, id: String) {
        // A session that cannot be loaded has been logged, and stays on disk as it is.
        let Ok(Some((session, log))) = self.storage.load(&id).await else { return };
        match log {
            Some(log) => self.runtime.log_store.replace_session_log(&id, log).await,
            None => _ = self.ended.lock().await.insert(id.clone(), self.shelve(&id).await),
        }
        self.runtime.registry.insert_recovered_session(id, session).await;
    }

    /// Leaves a mark of compaction, so that a read that misses the history fails, and is not empty.
    async fn shelve(&self, id: &str) -> History {
        let mark = LogEntry {
            entry_kind: EntryKind::Checkpoint,
            compacted_incoming_ordinals: u64::MAX,
            message_id: String::new(),
            received_at_ms: 0,
            sender: String::new(),
            message_type: String::new(),
            raw_payload: Vec::new(),
            session_id: String::new(),
            mode: String::new(),
            macp_version: String::new(),
            timestamp_unix_ms: 0,
            bound_mode_version: None,
            semantics_rev: 0,
            bound_max_suspend_ms: None,
        };
        self.runtime.log_store.replace_session_log(id, vec![mark]).await;
        History::OnDisk
    }

    async fn retire(&self, mut by_age: Vec<(i64, String)>) {
        by_age.sort_unstable_by(|a, b| b.cmp(a));
        let Some([(oldest_kept, _), _, ..]) = by_age.get(LISTED_ENDED_SESSIONS - 1..) else {
            return;
        };
        let (mut restored, mut ended) = (self.restored.lock().await, self.ended.lock().await);
        let is_being_read = |id: &String| matches!(ended.get(id), Some(History::LastRead(at)) if at.elapsed() < HISTORY_LINGERS);
        if restored.iter().any(is_being_read) && restored.len() < LISTED_ENDED_SESSIONS {
            return;
        }
        let age_secs = (self.runtime.now_ms() - oldest_kept).max(0) as u64 / 1000;
        self.runtime.evict_stale_sessions(age_secs + 1).await;

        let (loaded, mut lines) = (
            self.runtime.registry.sessions.read().await.keys().cloned().collect::<HashSet<_>>(),
            String::new(),
        );
        ended.retain(|id, _| loaded.contains(id));
        for (_, id) in by_age.iter().filter(|(_, id)| !loaded.contains(id) && !restored.remove(id))
        {
            lines.extend([id, "\n"]);
        }
        let Some(file) = &self.retired_file else { return };
        let noted = OpenOptions::new()
            .create(true)
            .append(true)
            .open(file)
            .and_then(|mut file| file.write_all(lines.as_bytes()));
        if let Err(error) = noted {
            tracing::warn!("{}: {error}", file.display());
        }
    }
}

/// Sorted. A line that is no id only costs its session a load.
fn read_retired(file: &Path) -> Vec<Uuid> {
    let text = if_present(fs::read(file))
        .inspect_err(|error| tracing::warn!("{}: {error}", file.display()));
    let text = text.unwrap_or_default().unwrap_or_default();
    let lines = text.split(|byte| *byte == b'\n');
    let mut ids: Vec<_> =
        lines.filter_map(|line| Uuid::try_parse_ascii(line.trim_ascii()).ok()).collect();
    ids.sort_unstable();
    ids
}
