//! This user's gates, as other processes of this user find them in the state folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::env;

/// A killed gate's folder says that it is gone. No session or permit outlives it by more than a day.
const KEPT_AFTER_DEATH: Duration = Duration::from_secs(25 * 3600);
const GATES: &str = "gates";
const AUDIT_FOLDERS: &str = "audit-folders";
const LOCK: &str = "lock";
const ADDRESS: &str = "address";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    Running,
    /// It was killed.
    Gone,
    /// It has ended in good order, or is another user's or another machine's.
    Unknown,
}

/// `run` may be anyone's text.
pub fn presence(run: &str) -> Presence {
    let is_name = run.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let home = env::home().ok().filter(|_| is_name);
    home.map_or(Presence::Unknown, |home| presence_in(&home.join(GATES).join(run)))
}

fn presence_in(folder: &Path) -> Presence {
    // The address is written once the lock is held.
    let lock = File::open(folder.join(LOCK)).ok().filter(|_| folder.join(ADDRESS).exists());
    match lock.map(|lock| lock.try_lock_shared()) {
        Some(Ok(())) => Presence::Gone,
        Some(Err(TryLockError::WouldBlock)) => Presence::Running,
        Some(Err(TryLockError::Error(_))) | None => Presence::Unknown,
    }
}

/// Each running gate's run, and the address at which it listens.
pub fn running(home: &Path) -> Vec<(String, String)> {
    let live = entries(&home.join(GATES)).filter(|folder| presence_in(folder) == Presence::Running);
    let read = |folder: PathBuf| {
        let address = fs::read_to_string(folder.join(ADDRESS)).ok()?;
        Some((folder.file_name()?.to_str()?.to_owned(), address))
    };
    let mut gates: Vec<_> = live.filter_map(read).collect();
    gates.sort();
    gates
}

/// The folders that this user's gates have named with `--audit`.
pub fn audit_folders(home: &Path) -> Vec<PathBuf> {
    let notes = entries(&home.join(AUDIT_FOLDERS));
    notes.filter_map(|note| fs::read_to_string(note).ok()).map(PathBuf::from).collect()
}

/// `name` is the same for the same folder.
pub fn note_audit_folder(home: &Path, name: &str, folder: &str) -> io::Result<()> {
    super::create_private_folder(&home.join(AUDIT_FOLDERS))?;
    fs::write(home.join(AUDIT_FOLDERS).join(name), folder)
}

/// A gate's entry, for as long as this lives.
pub struct Registration {
    pub listener: super::LocalListener,
    folder: PathBuf,
    _lock: File,
}

impl Registration {
    pub fn new(home: &Path, run: &str) -> io::Result<Self> {
        let folder = home.join(GATES).join(run);
        super::create_private_folder(&folder)?;
        let lock = super::lock_file(&folder.join(LOCK))?;
        lock.lock()?;
        let listener = super::LocalListener::bind(&folder)?;
        let registration = Self { listener, folder, _lock: lock };
        fs::write(registration.folder.join(ADDRESS), registration.listener.address())?;
        entries(&home.join(GATES)).for_each(|other| forget_if_long_dead(&other));
        Ok(registration)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// The first to find a gate dead marks the time.
fn forget_if_long_dead(folder: &Path) {
    let mark = folder.join("dead");
    let _ = match mark.metadata().and_then(|mark| mark.modified()) {
        Ok(at) if at.elapsed().is_ok_and(|age| age > KEPT_AFTER_DEATH) => {
            fs::remove_dir_all(folder)
        }
        Err(_) if presence_in(folder) == Presence::Gone => fs::write(mark, ""),
        _ => Ok(()),
    };
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
