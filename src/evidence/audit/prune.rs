//! Removing the oldest files of a folder's logs, and the note that tells a verifier so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::parts::Part;
use super::reader::logs_in;
use super::survey::Survey;
use crate::os::{self, gates};

pub const NOTE: &str = "pruned.json";

/// Records that are known to be elsewhere, or gone.
#[derive(Default, Serialize, Deserialize)]
pub struct Earlier {
    format: Format,
    pub before_unix_ms: i64,
    /// For each log, how many of its first records.
    pub logs: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize)]
enum Format {
    #[default]
    #[serde(rename = "macp-mcp-pruned/1")]
    V1,
}

impl Earlier {
    pub fn noted_in(folder: &Path) -> io::Result<Self> {
        let path = folder.join(NOTE);
        let read =
            || Ok(os::read_if_present(&path)?.map(|it| serde_json::from_str(&it)).transpose()?);
        let noted =
            read().map_err(|why: io::Error| io::Error::other(format!("{}: {why}", path.display())));
        Ok(noted?.unwrap_or_default())
    }

    pub fn has(&self, log: &str, record: u64) -> bool {
        self.logs.get(log).is_some_and(|count| record < *count)
    }

    pub fn add(&mut self, log: String, count: u64) {
        let known = self.logs.entry(log).or_default();
        *known = count.max(*known);
    }
}

pub struct Pruning {
    folder: PathBuf,
    note: Earlier,
    /// The oldest of each log first, so that stopping halfway leaves no gap.
    pub files: Vec<PathBuf>,
    /// Those that the remaining files name.
    pub sessions_in_use: BTreeSet<String>,
    /// A broken chain is evidence, and stays.
    pub faults: Vec<String>,
}

impl Pruning {
    /// A file goes if its last record is from before that time, and no gate may still write to it.
    pub fn plan(folder: &Path, before: i64) -> io::Result<Self> {
        let logs =
            if folder.is_dir() { logs_in(folder).map_err(io::Error::other)? } else { Vec::new() };
        let (files, sessions_in_use, faults) = Default::default();
        let mut plan = Self {
            folder: folder.into(),
            note: Earlier::noted_in(folder)?,
            files,
            sessions_in_use,
            faults,
        };
        plan.note.before_unix_ms = before.max(plan.note.before_unix_ms);
        for log in &logs {
            let parts = Part::at(log).all();
            let mut is_prefix = true;
            for part in &parts {
                let Survey { chain, last_at, sessions, .. } = Survey::of(part);
                // Another user's gate cannot be seen to run, so the newest log is taken to be live.
                let may_grow = Some(part) == parts.last()
                    && !chain.closed
                    && (Some(log) == logs.last()
                        || gates::presence(&part.log()) == gates::Presence::Running);
                let follows =
                    chain.first_record == 0 || plan.note.has(&chain.log, chain.first_record - 1);
                is_prefix &= follows
                    && !may_grow
                    && chain.fault.is_none()
                    && last_at.is_some_and(|at| at < before);
                plan.faults.extend(chain.fault);
                if is_prefix {
                    plan.note.add(chain.log, chain.records);
                    plan.files.push(part.path.clone());
                } else {
                    plan.sessions_in_use.extend(sessions);
                }
            }
        }
        Ok(plan)
    }

    pub fn carry_out(&self) -> io::Result<()> {
        if !self.files.is_empty() {
            os::replace(&self.folder.join(NOTE), &serde_json::to_vec_pretty(&self.note)?)?;
        }
        self.files.iter().try_for_each(fs::remove_file)
    }
}
