//! This user's inboxes, as other processes of this user find them in the state folder.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{LocalListener, LocalStream};

pub const PORT_VARIABLE: &str = "MACP_MCP_INBOX_PORT";
const LOCK: &str = "lock";
const ADDRESS: &str = "address";

/// Where one approver's inbox for one runtime can be reached.
pub struct Door(PathBuf);

/// The door is this process's for as long as this lives.
pub struct Claim {
    // First, so that its socket is gone before the next holder makes one.
    pub listener: LocalListener,
    _lock: File,
}

impl Door {
    pub fn of(home: &Path, runtime: &impl Display, approver: &str) -> Self {
        let digest = Sha256::digest(format!("{runtime}\n{approver}"));
        Self(home.join("inboxes").join(hex::encode(&digest[..8])))
    }

    /// `None` while another process has it.
    pub fn claim(&self) -> io::Result<Option<Claim>> {
        super::create_private_folder(&self.0)?;
        let lock = super::lock_file(&self.0.join(LOCK))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let listener = LocalListener::bind(&self.0)?;
        fs::write(self.0.join(ADDRESS), listener.address())?;
        Ok(Some(Claim { listener, _lock: lock }))
    }

    pub fn is_claimed(&self) -> bool {
        let lock = File::open(self.0.join(LOCK));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub async fn connect(&self) -> io::Result<LocalStream> {
        super::connect_local(&fs::read_to_string(self.0.join(ADDRESS))?).await
    }
}
