//! Removing a data folder's old logs and sessions, so that what remains still verifies.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::archive::access_logs;
use crate::embedded::stored::{EndedSession, Stored};
use crate::embedded::team::access_log::{AccessLog, Happening};
use crate::evidence::audit::prune::Pruning;
use crate::macp::launch::RuntimeFolder;

pub struct Plan {
    before: i64,
    pub logs: Pruning,
    pub sessions: Vec<EndedSession>,
    pub access_logs: Vec<PathBuf>,
    stored: Option<Stored>,
    log: AccessLog,
}

impl Plan {
    /// A session stays for as long as a log names it.
    pub fn new(data: &RuntimeFolder, logs: &Path, before: i64) -> io::Result<Self> {
        let stored = Stored::open(data)?;
        let mut sessions = stored
            .as_ref()
            .map(|it| it.ended_within(i64::MIN..before))
            .transpose()?
            .unwrap_or_default();
        let logs = Pruning::plan(logs, before)?;
        sessions.retain(|session| !logs.sessions_in_use.contains(&session.id));
        let access_logs = access_logs(data)
            .into_iter()
            .filter(|(_, day)| day.end <= before)
            .map(|(path, _)| path)
            .collect();
        Ok(Self { before, logs, sessions, access_logs, stored, log: AccessLog::in_folder(&data.0) })
    }

    /// Logs go first, so that stopping halfway leaves none that names a missing session.
    pub fn carry_out(&self) -> io::Result<()> {
        self.log.by_command("", Happening::Pruned { before_unix_ms: self.before });
        self.logs.carry_out()?;
        for (stored, session) in
            self.stored.iter().flat_map(|it| self.sessions.iter().map(move |session| (it, session)))
        {
            stored.remove(session)?;
        }
        self.access_logs.iter().try_for_each(fs::remove_file)
    }
}
