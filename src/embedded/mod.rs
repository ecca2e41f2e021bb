//! The `macp-runtime` crate, hosted in this binary: in the background for one user, or on an address.

pub mod daemon;
mod error;
mod front;
mod receipt_key;
pub mod serve;
mod store;
pub mod tokens;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use macp_runtime::log_store::LogStore;
use macp_runtime::mode_registry::ModeRegistry;
use macp_runtime::policy::DefaultPolicyEvaluator;
use macp_runtime::policy::registry::PolicyRegistry;
use macp_runtime::registry::SessionRegistry;
use macp_runtime::runtime::Runtime;
use macp_runtime::storage::{FileBackend, MemoryBackend, StorageBackend};

pub use self::error::HostError;
use self::store::Store;
use crate::macp::launch::RuntimeFolder;
use crate::os;

const FORMAT: &str = "macp-mcp-runtime/1";
/// Held for as long as a runtime uses its folder.
const OWNER_LOCK: &str = "owner.lock";
const SWEEP_EVERY: Duration = Duration::from_secs(10);

pub struct Host {
    runtime: Arc<Runtime>,
    store: Store,
}

impl Host {
    /// With no `folder`, nothing is stored. `policies` holds governance policies to load.
    pub async fn open(
        folder: Option<&RuntimeFolder>,
        policies: Option<&Path>,
    ) -> Result<Arc<Self>, HostError> {
        let registry = PolicyRegistry::new();
        let usual = folder.map(|folder| folder.0.join("policies")).filter(|path| path.is_dir());
        if let Some(policies) = policies.or(usual.as_deref()) {
            registry.load_from_dir(policies).map_err(HostError::Runtime)?;
        }
        let folder = folder.map(|folder| folder.0.as_path());
        let at_folder =
            |error: io::Error| HostError::at(folder.unwrap_or(Path::new("memory")), error);
        let storage: Arc<dyn StorageBackend> = match folder {
            Some(folder) => Arc::new(file_storage(folder).map_err(at_folder)?),
            None => Arc::new(MemoryBackend),
        };
        let modes = ModeRegistry::build_default(Arc::new(DefaultPolicyEvaluator));
        let (sessions, logs) = (Arc::new(SessionRegistry::new()), Arc::new(LogStore::new()));
        let runtime =
            Runtime::with_registries(storage, sessions, logs, Arc::new(modes), Arc::new(registry))
                .with_compact_terminal_logs(false)
                .with_receipt_config(receipt_key::config(folder)?);
        let runtime = Arc::new(runtime);
        let store = Store::recover(runtime.clone(), folder).await.map_err(at_folder)?;
        Ok(Arc::new(Self { runtime, store }))
    }

    async fn maintain(&self) -> ! {
        loop {
            self.runtime.cleanup_expired_sessions().await;
            self.runtime.sweep_due_synthetic_accepts().await;
            if let Err(error) = self.store.retire_old_sessions().await {
                tracing::warn!("cannot note retired sessions: {error}");
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

fn file_storage(folder: &Path) -> io::Result<FileBackend> {
    let marker = folder.join("format");
    match os::read_if_present(&marker)? {
        None => os::write_private(&marker, format!("{FORMAT}\n").as_bytes())?,
        Some(format) if format.trim() == FORMAT => {}
        Some(format) => {
            return Err(io::Error::other(format!(
                "its format is {}, and this release reads {FORMAT}",
                format.trim()
            )));
        }
    }
    let data = folder.join("data");
    os::create_private_folder(&data)?;
    FileBackend::new(data)
}
