//! The list of what a period's export holds. A gateway signs it, so nothing can be left out unseen.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::audit::parts::Part;
use super::audit::prune::Earlier;
use super::audit::survey::{Survey, start_of};
use crate::wire::{self, json};

pub const MANIFEST: &str = "export.json";
pub const KEYS: &str = "keys.json";
pub const LOGS: &str = "logs";
pub const ACCESS: &str = "access";
pub const RECEIPTS: &str = "receipts";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: String,
    pub since_unix_ms: i64,
    pub until_unix_ms: i64,
    pub files: Vec<Listed>,
    /// The sessions whose receipts belong to it.
    pub receipts: BTreeSet<String>,
    /// The other sessions. In a list that no gateway made, some may have a veto.
    pub uncommitted: BTreeSet<String>,
    pub earlier: Earlier,
}

/// The start of a file, which may have grown since.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub folder: String,
    pub name: String,
    pub bytes: u64,
    pub sha256: String,
}

impl Listed {
    /// Its first `bytes`, or all that it has.
    pub fn of(folder: &str, path: &Path, bytes: u64) -> io::Result<Self> {
        let (mut file, mut hasher, mut bytes) =
            (BufReader::new(File::open(path)?.take(bytes)), Sha256::new(), 0);
        while let chunk @ [_, ..] = file.fill_buf()? {
            let length = chunk.len();
            hasher.update(chunk);
            file.consume(length);
            bytes += length as u64;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { folder: folder.to_owned(), name, bytes, sha256: json::spell_hash(hasher) })
    }

    /// `None` if its names could lead out of `root`.
    pub fn place_in(&self, root: &Path) -> Option<PathBuf> {
        (is_plain_name(&self.folder) && is_plain_name(&self.name))
            .then(|| root.join(&self.folder).join(&self.name))
    }
}

pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl Manifest {
    pub fn new(period: Range<i64>, earlier: Earlier) -> Self {
        let (files, receipts, uncommitted) = Default::default();
        let (format, since_unix_ms, until_unix_ms) =
            (wire::EXPORT_FORMAT.to_owned(), period.start, period.end);
        Self { format, since_unix_ms, until_unix_ms, files, receipts, uncommitted, earlier }
    }

    /// Adds each file of these logs that has a record of the period, whole.
    pub fn add_logs(&mut self, logs: &[PathBuf]) -> io::Result<()> {
        for log in logs {
            let (parts, mut has_begun) = (Part::at(log).all(), false);
            for part in &parts {
                if start_of(part).is_some_and(|(_, at)| at >= self.until_unix_ms) {
                    break;
                }
                // The next part says where this one ends, which spares reading it.
                let next =
                    start_of(&part.next()).filter(|(_, at)| *at < self.since_unix_ms && !has_begun);
                if let Some((records, _)) = next {
                    self.earlier.add(part.log(), records);
                    continue;
                }
                let Survey { chain, bytes, last_at, sessions, committed } = Survey::of(part);
                if !has_begun
                    && chain.fault.is_none()
                    && last_at.is_none_or(|at| at < self.since_unix_ms)
                {
                    self.earlier.add(part.log(), chain.records);
                    continue;
                }
                has_begun = true;
                let bytes = if chain.fault.is_some() { u64::MAX } else { bytes };
                self.files.push(Listed::of(LOGS, &part.path, bytes)?);
                self.uncommitted.extend(sessions);
                self.receipts.extend(committed);
            }
        }
        self.earlier.before_unix_ms = self.earlier.before_unix_ms.max(self.since_unix_ms);
        self.uncommitted.retain(|id| !self.receipts.contains(id));
        Ok(())
    }
}
