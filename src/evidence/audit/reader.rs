//! Reading logs back. Nothing is read without its chain being checked.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::record::{Entry, Record, RecordError};
use crate::model::CallNumber;

/// Far above any record that the gate writes.
const MAX_LINE_BYTES: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {}", .0.display(), .1)]
pub struct UnreadableFolder(PathBuf, io::Error);

/// Why a chain ends at a line.
#[derive(Debug, thiserror::Error)]
enum Break {
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error("record {0} stands here: records were removed or reordered")]
    OutOfPlace(u64),
    #[error("it does not follow the record before it, so one of the two was rewritten")]
    Unlinked,
    #[error("it comes after the log's end")]
    AfterEnd,
    #[error("a log has one start record, its first")]
    MisplacedStart,
    #[error("it uses the number of call {0} again")]
    NumberReused(CallNumber),
}

/// The logs in `folder`, oldest first. A path to one log stands for itself.
pub fn logs_in(folder: &Path) -> Result<Vec<PathBuf>, UnreadableFolder> {
    files_in(folder, "jsonl")
}

pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, UnreadableFolder> {
    if folder.is_file() {
        return Ok(vec![folder.to_owned()]);
    }
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| UnreadableFolder(folder.to_owned(), error))?;
    paths.retain(|path| path.extension().is_some_and(|found| found == extension));
    paths.sort();
    Ok(paths)
}

/// How far a log's chain holds.
#[derive(Debug, Default, Serialize)]
pub struct Chain {
    /// The id in its first record.
    pub log: String,
    pub records: u64,
    /// Whether the gate ended cleanly.
    pub closed: bool,
    /// The gate was stopped in the middle of a write. Nothing was done on the strength of that line.
    pub torn_last_line: bool,
    /// The first bad record.
    pub fault: Option<String>,
}

/// Shows `visit` each record with its hash and its line, up to the first bad one.
pub fn walk(path: &Path, mut visit: impl FnMut(Record, &str, &[u8])) -> Chain {
    let mut chain = Chain::default();
    let mut follow = || -> Result<(), Break> {
        let mut lines = BufReader::new(File::open(path)?);
        let (mut line, mut head, mut last_call) =
            (Vec::new(), String::new(), CallNumber::default());
        loop {
            line.clear();
            let read = lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            let bytes = read? as u64;
            if bytes == 0 {
                return Ok(());
            }
            let is_cut_short = || serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_err();
            if !line.ends_with(b"\n") && bytes < MAX_LINE_BYTES && !chain.closed && is_cut_short() {
                chain.torn_last_line = true;
                return Ok(());
            }
            let (record, hash) = Record::parse(&line)?;
            if record.seq != chain.records {
                return Err(Break::OutOfPlace(record.seq));
            }
            if record.prev != head {
                return Err(Break::Unlinked);
            }
            match (&record.entry, record.seq) {
                _ if chain.closed => return Err(Break::AfterEnd),
                (Entry::Start { log, .. }, 0) => chain.log = log.clone(),
                (_, 0) | (Entry::Start { .. }, _) => return Err(Break::MisplacedStart),
                (Entry::End, _) => chain.closed = true,
                (Entry::Call { call, .. }, _) if *call <= last_call => {
                    return Err(Break::NumberReused(*call));
                }
                (Entry::Call { call, .. }, _) => last_call = *call,
                _ => {}
            }
            visit(record, &hash, &line);
            chain.records += 1;
            head = hash;
        }
    };
    if let Err(why) = follow() {
        let (line, seq) = (chain.records + 1, chain.records);
        chain.fault = Some(format!("{}: line {line} (record {seq}): {why}", path.display()));
    }
    chain
}
