//! `tokens.json`, which commands change while a server reads it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::access_log::AccessLog;
use super::roster::Roster;
use crate::embedded::HostError;
use crate::macp::launch::RuntimeFolder;
use crate::os;

/// Two changes within this time may leave a file with the same time and size.
const CLOCK_GRAIN: Duration = Duration::from_secs(2);

pub struct TokenFile {
    path: PathBuf,
    pub log: AccessLog,
    last: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    /// Set if any later change will alter it.
    stamp: Option<(SystemTime, u64)>,
    text: Option<String>,
    roster: Arc<Roster>,
}

impl TokenFile {
    pub fn in_folder(folder: &RuntimeFolder) -> Self {
        Self {
            path: folder.0.join("tokens.json"),
            log: AccessLog::in_folder(&folder.0),
            last: Mutex::default(),
        }
    }

    /// As it is at this moment, so a change takes effect with the next request.
    pub fn read(&self) -> Result<Arc<Roster>, HostError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let stamp = fs::metadata(&self.path).and_then(|it| Ok((it.modified()?, it.len()))).ok();
        if stamp.is_none() || stamp != last.stamp {
            let text = os::read_if_present(&self.path).map_err(|error| self.at(error))?;
            if text != last.text {
                (last.roster, last.text) = (self.parse(text.as_deref())?.into(), text);
            }
            last.stamp = stamp.filter(|(at, _)| at.elapsed().is_ok_and(|age| age > CLOCK_GRAIN));
        }
        Ok(last.roster.clone())
    }

    pub(super) fn update<T, E: From<HostError>>(
        &self,
        change: impl FnOnce(&mut Roster) -> Result<T, E>,
    ) -> Result<T, E> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        os::create_private_folder(folder).map_err(|error| self.at(error))?;
        let lock = os::lock_file(&folder.join("tokens.lock")).map_err(|error| self.at(error))?;
        lock.lock().map_err(|error| self.at(error))?;
        let text = os::read_if_present(&self.path).map_err(|error| self.at(error))?;
        let mut roster = self.parse(text.as_deref())?;
        let outcome = change(&mut roster)?;
        let text = roster.into_text().map_err(|error| self.at(error))?;
        // It keeps its owner, or a change made as root would lock the server out.
        os::replace(&self.path, &text).map_err(|error| self.at(error))?;
        Ok(outcome)
    }

    fn parse(&self, text: Option<&str>) -> Result<Roster, HostError> {
        let roster = text.map(serde_json::from_str).transpose().map_err(|error| self.at(error))?;
        Ok(roster.unwrap_or_default())
    }

    fn at(&self, error: impl std::error::Error + Send + Sync + 'static) -> HostError {
        HostError::at(&self.path, error)
    }
}
