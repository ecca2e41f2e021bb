//! Which sessions are in memory. All stay on disk, whole, in the runtime's own layout.
//!
//! Open sessions and the newest ended ones are loaded. Older ones are retired, and loaded again
//! when a request names them, so start-up and memory do not grow with the years.

use std::collections::HashSet;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::StreamExt;
use macp_runtime::replay::replay_session;
use macp_runtime::runtime::Runtime;
use tokio::sync::Mutex;

use crate::os;

const ENDED_SESSIONS_IN_MEMORY: usize = 1000;
/// One id a line. It is only a hint: without it, every session is loaded.
const RETIRED_FILE: &str = "retired";

pub struct Store {
    runtime: Arc<Runtime>,
    folder: Option<PathBuf>,
    /// Locked while sessions enter or leave memory.
    retired: Mutex<HashSet<String>>,
}

impl Store {
    pub async fn recover(runtime: Arc<Runtime>, folder: Option<&Path>) -> io::Result<Self> {
        let listed =
            folder.map(|folder| os::read_if_present(&folder.join(RETIRED_FILE))).transpose()?;
        let retired: HashSet<_> =
            listed.flatten().unwrap_or_default().lines().map(str::to_owned).collect();
        let mut ids = runtime.storage.list_session_ids().await?;
        ids.retain(|id| !retired.contains(id));
        let store =
            Self { runtime, folder: folder.map(Path::to_owned), retired: Mutex::new(retired) };
        futures_util::stream::iter(ids).for_each_concurrent(16, |id| store.load(id)).await;
        Ok(store)
    }

    /// Loads the session if it is on disk alone.
    pub async fn restore(&self, id: &str) {
        let is_loaded = async || self.runtime.registry.get_shared(id).await.is_some();
        if uuid::Uuid::try_parse(id).is_ok() && !is_loaded().await {
            let _one_at_a_time = self.retired.lock().await;
            if !is_loaded().await {
                self.load(id.to_owned()).await;
            }
        }
    }

    async fn load(&self, id: String) {
        if let Err(error) = self.try_load(&id).await {
            tracing::warn!("session {id} cannot be loaded, and stays on disk as it is: {error}");
        }
    }

    async fn try_load(&self, id: &str) -> io::Result<()> {
        let runtime = &self.runtime;
        let entries = runtime.storage.load_log(id).await?;
        // Killed before its start was acknowledged.
        if entries.is_empty() {
            return Ok(());
        }
        let session =
            replay_session(id, &entries, runtime.mode_registry(), Some(runtime.policy_registry()))
                .map_err(io::Error::other)?;
        if let Some(folder) = self.folder.as_ref().filter(|_| !session.state.is_terminal()) {
            // If a crash tore the last line, the next message must not be glued to it.
            let log = folder.join("data/sessions").join(id).join("log.jsonl");
            if !std::fs::read(&log)?.ends_with(b"\n") {
                OpenOptions::new().append(true).open(log)?.write_all(b"\n")?;
            }
        }
        runtime.log_store.replace_session_log(id, entries).await;
        runtime.registry.insert_recovered_session(id.to_owned(), session).await;
        Ok(())
    }

    pub async fn retire_old_sessions(&self) -> io::Result<()> {
        let mut ended = Vec::new();
        for session in self.runtime.registry.shared_sessions().await {
            let session = session.lock().await;
            if session.state.is_terminal() {
                ended.push((session.started_at_unix_ms, session.session_id.clone()));
            }
        }
        ended.sort_unstable_by(|a, b| b.cmp(a));
        let Some([(oldest_kept, _), _, ..]) = ended.get(ENDED_SESSIONS_IN_MEMORY - 1..) else {
            return Ok(());
        };

        let mut retired = self.retired.lock().await;
        let age_secs = (self.runtime.now_ms() - oldest_kept).max(0) as u64 / 1000;
        self.runtime.evict_stale_sessions(age_secs + 1).await;
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut lines = String::new();
        let loaded: HashSet<_> =
            self.runtime.registry.sessions.read().await.keys().cloned().collect();
        for (_, id) in ended.into_iter().filter(|(_, id)| !loaded.contains(id)) {
            if retired.insert(id.clone()) {
                lines.extend([&id, "\n"]);
            }
        }
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(folder.join(RETIRED_FILE))?
            .write_all(lines.as_bytes())
    }
}
