//! Which entries of hosts' files start a policy's gates.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::hosts::{Entry, HostFile};
use crate::observe::DriftNote;
use crate::os::env::{self, EnvError};
use crate::policy::{Policy, Server, pins};
use crate::wire::contract::policy::Lock;

pub const POLICY_FILE: &str = "gate.json";

/// The policy for hosts' files from all over, which belongs to no project.
pub fn usual_policy() -> Result<PathBuf, EnvError> {
    Ok(env::home()?.join(POLICY_FILE))
}

/// The policy that a gate in these files runs on.
pub fn policy_in<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Option<PathBuf> {
    entries.into_iter().find_map(Entry::policy)
}

/// Where `init` keeps a policy's pins, whether or not the policy enforces them.
pub fn lock_of(policy: Option<&Policy>, file: &Path) -> PathBuf {
    policy.and_then(|it| it.lock.clone()).unwrap_or_else(|| file.with_extension("lock.json"))
}

/// Those whose gates have found a change since their pins were last written.
pub fn drifted_policies() -> BTreeSet<PathBuf> {
    let is_news = |(note, at): &(DriftNote, SystemTime)| {
        let Ok(policy) = Policy::load_unpinned(&note.policy, "") else { return false };
        let written = policy.lock.and_then(|lock| lock.metadata().ok()?.modified().ok());
        written.is_some_and(|written| written <= *at)
    };
    DriftNote::all().into_iter().filter(is_news).map(|(note, _)| note.policy).collect()
}

/// `files`, and then those others that the policy's servers came from.
pub fn with_origins(mut files: Vec<HostFile>, lock: &Path) -> Vec<HostFile> {
    let servers = pins::read_lock(lock).into_iter().flat_map(|(Lock { servers, .. }, _)| servers);
    for origin in servers.filter_map(|(_, server)| server.origin) {
        let path = Path::new(&origin.file);
        if !files.iter().any(|file| file.is_at(path)) {
            files.extend(HostFile::read(path));
        }
    }
    files
}

/// The entry whose gate stands before `server`. One that is switched on comes first.
pub fn gate_of<'a>(server: &Server, policy: &Path, files: &'a [HostFile]) -> Option<&'a Entry> {
    let is_for_it = |entry: &&Entry| {
        let chosen = entry.gate().and_then(|gate| gate.server());
        chosen.map_or(!server.wrapped, |key| key == server.key) && entry.runs(policy)
    };
    files.iter().flat_map(|file| &file.entries).filter(is_for_it).min_by_key(|it| it.is_disabled)
}
