//! Which hosts' files, which of their entries, and which policy a task is about.

use std::path::PathBuf;

use super::error::InitError;
use super::task::Task;
use crate::os::env::{IDENTITY_VARIABLE, TOKEN_VARIABLE};
use crate::setup::hosts::{self, Entry, HostFile};
use crate::setup::registered;

pub struct Selection {
    pub files: Vec<HostFile>,
    /// A file was found, and could not be read.
    pub is_partial: bool,
}

impl Task<'_> {
    pub(super) fn select(&self) -> Result<Selection, InitError> {
        if let Some(path) = &self.host_config {
            return Ok(Selection { files: vec![HostFile::read(path)?], is_partial: false });
        }
        let mut selection = Selection { files: Vec::new(), is_partial: false };
        for path in hosts::find() {
            match HostFile::read(&path) {
                Ok(file) => selection.files.push(file),
                Err(why) if why.has_no_servers() => {}
                Err(why) => {
                    tracing::warn!("left out {why}");
                    selection.is_partial = true;
                }
            }
        }
        Ok(selection)
    }

    pub(super) fn check_picked(&self, files: &[HostFile]) -> Result<(), InitError> {
        let entries = || files.iter().flat_map(|file| &file.entries);
        let missing = self.picked.iter().find(|name| !entries().any(|entry| entry.label == **name));
        let place = match files {
            [] => return Err(InitError::NoHostFile),
            [file] => file.path.display().to_string(),
            _ => "the set of hosts' files".to_owned(),
        };
        missing.map_or(Ok(()), |name| Err(InitError::NoEntry(place, name.clone())))
    }

    pub(super) fn picks(&self, entry: &Entry) -> bool {
        self.picked.is_empty() || self.picked.contains(&entry.label)
    }

    /// The one that was named, or that the gates which `counts` already run on.
    pub(super) fn policy_in(
        &self,
        files: &[HostFile],
        counts: fn(&Entry) -> bool,
    ) -> Option<PathBuf> {
        // A project's file may be a stranger's, who must not choose the policy for all others.
        let trusted =
            files.iter().filter(|file| file.project.is_none() || self.host_config.is_some());
        let entries = trusted.flat_map(|file| &file.entries).filter(|entry| counts(entry));
        self.policy.clone().or_else(|| registered::policy_in(entries))
    }

    pub(super) fn policy_here(&self) -> PathBuf {
        self.policy.clone().unwrap_or_else(|| registered::POLICY_FILE.into())
    }

    pub(super) fn default_policy(&self) -> Result<PathBuf, InitError> {
        Ok(if self.host_config.is_some() {
            self.policy_here()
        } else {
            registered::usual_policy()?
        })
    }
}

/// Why no gate can stand before an entry.
pub fn obstacle(entry: &Entry) -> Option<String> {
    let mut names = entry.env().into_keys().chain(entry.forwarded_variables());
    let is_gates = |name: &String| {
        [TOKEN_VARIABLE, IDENTITY_VARIABLE].iter().any(|own| name.eq_ignore_ascii_case(own))
    };
    match (entry.unfitness(), names.find(is_gates)) {
        (Some(why), _) => Some(why),
        _ if entry.gate().is_some() => Some("it is already a gate".to_owned()),
        (_, Some(name)) => Some(format!("it sets {name}, which a gate would take for its own")),
        _ => None,
    }
}
