//! `init --undo`: giving a host its entries back.

use super::error::InitError;
use super::task::Task;
use crate::os::env;
use crate::setup::hosts::{Backup, Undone};
use crate::setup::registered;

impl Task<'_> {
    pub fn undo(&self) -> Result<(), InitError> {
        let selection = self.select()?;
        let (mut files, mut is_whole) = (selection.files, !selection.is_partial);
        if self.host_config.is_none() {
            let policy = self.policy_in(&files, |entry| entry.wrapped().is_some());
            let policy = policy.map_or_else(|| self.default_policy(), Ok)?;
            files = registered::with_origins(files, &registered::lock_of(None, &policy));
        }
        self.check_picked(&files)?;
        let (home, mut has_undone) = (env::home()?, false);
        for file in &files {
            let (path, host) = (file.path.display(), file.host.name());
            let backup = Backup::of(file, &home);
            let undone = backup.undo(|entry| self.picks(entry));
            for entry in file
                .entries
                .iter()
                .filter(|it| self.picks(it) && it.gate().is_some_and(|it| it.remote().is_some()))
            {
                if undone.as_ref().is_ok_and(|undone| !undone.entries.contains(&entry.label)) {
                    tracing::warn!(
                        "{} in {path} keeps its gate, because no backup has a remote entry of that name; its url is in the policy or the entry's variables",
                        entry.label
                    );
                    is_whole = false;
                }
            }
            match undone {
                Ok(Undone { entries, .. }) if entries.is_empty() => continue,
                Ok(Undone { is_exact: true, .. }) => {
                    self.tell(format!("Restored {path} byte for byte. Restart {host} to use it."));
                }
                Ok(Undone { entries, .. }) => {
                    self.tell(format!(
                        "Took the gate out of {} in {path}, and left the rest. Restart {host} to use it.",
                        entries.join(", ")
                    ));
                    self.tell(format!(
                        "  The file as it was is in {}",
                        backup.before_undo().display()
                    ));
                }
                Err(why) => {
                    tracing::warn!("{why}");
                    is_whole = false;
                    continue;
                }
            }
            has_undone = true;
        }
        match (has_undone, is_whole) {
            (true, _) => self.tell("The policy, its pins and the audit logs stay."),
            (false, true) => {
                self.tell("Nothing to undo: no entry has a gate that `init --apply` wrote.")
            }
            (false, false) => {}
        }
        is_whole.then_some(()).ok_or(InitError::Partly)
    }
}
