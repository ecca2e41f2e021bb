//! The `macp-runtime` crate, hosted in this binary: in the background for one user, or on an address.

pub mod daemon;
mod error;
mod files;
mod followers;
mod front;
pub mod receipt_key;
mod referee;
mod residents;
pub mod serve;
mod signals;
mod storage;
pub mod stored;
pub mod team;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use macp_runtime::log_store::LogStore;
use macp_runtime::mode_registry::ModeRegistry;
use macp_runtime::policy::DefaultPolicyEvaluator;
use macp_runtime::policy::registry::PolicyRegistry;
use macp_runtime::registry::SessionRegistry;
use macp_runtime::runtime::Runtime;
use macp_runtime::storage::StorageBackend;
use tokio::time::sleep;

pub use self::error::HostError;
use self::files::Files;
pub use self::front::Front;
use self::receipt_key::ReceiptKeys;
use self::residents::Residents;
use self::storage::Storage;
pub use self::team::Team;
use crate::macp::launch::RuntimeFolder;
use crate::os;

const FORMAT: &str = "macp-mcp-runtime/1";
/// Held for as long as a runtime uses its folder.
const OWNER_LOCK: &str = "owner.lock";
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// While ended sessions have memory to give up.
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// A sweep visits every session, so at a fixed pace its share of the time would grow with them.
const PAUSE_FOR_EACH_SESSION: Duration = Duration::from_micros(500);

pub struct Host {
    runtime: Arc<Runtime>,
    storage: Arc<Storage>,
    residents: Residents,
    /// Without one, any bearer value is that identity.
    team: Option<Team>,
}

/// The folder is this process's for as long as the file is open.
pub fn own(folder: &RuntimeFolder) -> Result<File, HostError> {
    let lock = folder.try_lock(OWNER_LOCK).map_err(|error| HostError::at(&folder.0, error))?;
    lock.ok_or_else(|| HostError::FolderInUse(folder.0.clone()))
}

impl Host {
    /// With no `folder`, nothing is stored. `policies` holds governance policies to load.
    pub async fn open(
        folder: Option<&RuntimeFolder>,
        policies: Option<&Path>,
        team: Option<Team>,
    ) -> Result<Arc<Self>, HostError> {
        let registry = PolicyRegistry::new();
        let usual = folder.map(|folder| folder.0.join("policies")).filter(|path| path.is_dir());
        if let Some(policies) = policies.or(usual.as_deref()) {
            registry.load_from_dir(policies).map_err(HostError::Runtime)?;
        }
        let folder = folder.map(|folder| folder.0.as_path());
        let at_folder =
            |error: io::Error| HostError::at(folder.unwrap_or(Path::new("memory")), error);
        let files = folder.map(open_files).transpose()?.map(Arc::new);
        let (keys, receipts) = ReceiptKeys::open(folder)?;
        let modes = Arc::new(ModeRegistry::build_default(Arc::new(DefaultPolicyEvaluator)));
        let (logs, policies) = (Arc::new(LogStore::new()), Arc::new(registry));
        let storage = Arc::new(Storage {
            files,
            logs: logs.clone(),
            modes: modes.clone(),
            policies: policies.clone(),
            keys,
            team: team.clone(),
            followers: Default::default(),
            ended: Default::default(),
            is_failing: Default::default(),
        });
        let runtime = Runtime::with_registries(
            storage.clone(),
            Arc::new(SessionRegistry::new()),
            logs,
            modes,
            policies,
        );
        let runtime =
            Arc::new(runtime.with_compact_terminal_logs(false).with_receipt_config(receipts));
        let residents = Residents::recover(runtime.clone(), storage.clone(), folder)
            .await
            .map_err(at_folder)?;
        Ok(Arc::new(Self { runtime, storage, residents, team }))
    }

    /// In the form of a receipt's.
    pub fn sign(&self, document: serde_json::Value) -> io::Result<Vec<u8>> {
        Ok(self.storage.keys.current()?.sign(document))
    }

    /// A session without a Commitment has one if it was vetoed, or lost by a ballot that is void.
    pub async fn has_receipt(&self, id: &str) -> io::Result<bool> {
        Ok(self.storage.load_receipt(id).await?.is_some())
    }

    /// Whether the last message could not be stored.
    pub fn cannot_store(&self) -> bool {
        self.storage.is_failing.load(Ordering::Relaxed)
    }

    /// Those participants whose ballots do not count, because they lost their access while it was open.
    async fn revoked_in(&self, id: &str) -> Vec<String> {
        let Some(session) = self.runtime.registry.get_shared(id).await else { return Vec::new() };
        let (names, start, has_ended) = {
            let session = session.lock().await;
            (session.participants.clone(), session.started_at_unix_ms, session.state.is_terminal())
        };
        match self.storage.revoked_among(&names, start, i64::MAX) {
            revoked if revoked.is_empty() || !has_ended => revoked,
            _ => self
                .storage
                .revoked_by_the_end(&self.storage.whole_log(id).await.unwrap_or_default()),
        }
    }

    pub async fn maintain(&self) -> ! {
        loop {
            self.runtime.cleanup_expired_sessions().await;
            self.runtime.sweep_due_synthetic_accepts().await;
            self.storage.followers.forget_those_gone();
            if !self.residents.tidy().await {
                let _ = tokio::time::timeout(SWEEP_EVERY, self.storage.ended.notified()).await;
            }
            let sessions = self.runtime.registry.sessions.read().await.len();
            sleep(TIDY_EVERY.max(PAUSE_FOR_EACH_SESSION * sessions as u32)).await;
        }
    }
}

fn open_files(folder: &Path) -> Result<Files, HostError> {
    let (marker, data) = (folder.join("format"), folder.join("data"));
    let checked =
        os::read_if_present(&marker).and_then(|format| match format.as_deref().map(str::trim) {
            None => os::write_private(&marker, format!("{FORMAT}\n").as_bytes()),
            Some(FORMAT) => Ok(()),
            Some(other) => Err(io::Error::other(format!(
                "its format is {other}, and this release reads {FORMAT}"
            ))),
        });
    checked.map_err(|error| HostError::at(&marker, error))?;
    Files::open(&data).map_err(|error| HostError::at(&data, error))
}
