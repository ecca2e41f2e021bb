//! Reading logs back. Nothing is read without its chain being checked.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::parts::Part;
use super::record::{Entry, Record, RecordError};
use crate::model::CallNumber;

/// Far above any record that the gate writes.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// How far before its call [`Cursor::near`] may be.
pub const NEAR_BYTES: u64 = 32 << 10;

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
    #[error("a file has one start record, its first")]
    MisplacedStart,
    #[error("it uses the number of call {0} again")]
    NumberReused(CallNumber),
}

/// The logs in `folder`, oldest first, each as the file from which its parts follow without a gap.
/// A path to one log stands for itself.
pub fn logs_in(folder: &Path) -> Result<Vec<PathBuf>, UnreadableFolder> {
    let mut files = files_in(folder, "jsonl")?;
    let successors: HashSet<_> = files.iter().map(|path| Part::at(path).next().path).collect();
    files.retain(|path| !successors.contains(path));
    files.sort_by_cached_key(|path| Part::at(path));
    Ok(files)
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
    /// From the log's start, even if its first parts are gone.
    pub records: u64,
    /// The first that is here.
    pub first_record: u64,
    /// Whether the gate ended cleanly.
    pub closed: bool,
    /// The gate was stopped in the middle of a write. Nothing was done on the strength of that line.
    pub torn_last_line: bool,
    /// The first bad record.
    pub fault: Option<String>,
}

/// Shows `visit` each record with its hash and its line, up to the first bad one.
pub fn walk(path: &Path, visit: impl FnMut(Record, &str, &[u8])) -> Chain {
    let mut cursor = Cursor::default();
    cursor.finish(path, visit);
    cursor.chain
}

/// A place in a log, from which its chain can be followed as the log grows.
#[derive(Default)]
pub struct Cursor {
    pub chain: Chain,
    /// `None` for the file that it is given.
    part: Option<Part>,
    /// It does not go on to the next part.
    keeps_to_its_part: bool,
    /// The number of the first record of its part.
    part_start: u64,
    offset: u64,
    head: String,
    last_call: CallNumber,
    /// The last record was whole before its line feed was written.
    awaits_line_feed: bool,
}

impl Cursor {
    pub fn in_one_part() -> Self {
        Self { keeps_to_its_part: true, ..Self::default() }
    }

    /// At the record of `call` or shortly before it, found by bisection. What comes before that
    /// place is not checked, so this is for looking up and not for verifying.
    pub fn near(path: &Path, call: CallNumber) -> Self {
        let parts = Part::at(path).all();
        let begins_in_time = |part: &&Part| {
            let first =
                File::open(&part.path).ok().and_then(|it| Self::first_call_in(&it, 0..u64::MAX));
            first.is_some_and(|(_, found)| found <= call)
        };
        let part = parts.iter().skip(1).rfind(begins_in_time).or(parts.first()).cloned();
        let near = Self::near_in(part.as_ref().map_or(path, |part| &part.path), call);
        Self { part, ..near }
    }

    fn near_in(path: &Path, call: CallNumber) -> Self {
        let mut low = Self::default();
        let Ok(file) = File::open(path) else { return low };
        let mut high = file.metadata().map_or(0, |file| file.len());
        while high.saturating_sub(low.offset) > NEAR_BYTES {
            let middle = low.offset.midpoint(high);
            match Self::first_call_in(&file, middle..high) {
                Some((cursor, found)) if found <= call => low = cursor,
                _ => high = middle,
            }
        }
        low
    }

    fn first_call_in(mut file: &File, bytes: Range<u64>) -> Option<(Self, CallNumber)> {
        file.seek(SeekFrom::Start(bytes.start)).ok()?;
        let (mut lines, mut line, mut offset) = (BufReader::new(file), Vec::new(), bytes.start);
        while offset < bytes.end {
            let length = read_line(&mut lines, &mut line).ok().filter(|length| *length > 0)?;
            // The first is only the end of a line.
            if offset > bytes.start
                && let Ok((Record { seq, prev, entry: Entry::Call { call, .. }, .. }, _)) =
                    Record::parse(&line)
            {
                let chain = Chain { records: seq, ..Chain::default() };
                return Some((Self { chain, offset, head: prev, ..Self::default() }, call));
            }
            offset += length;
        }
        None
    }

    /// How many bytes of its file lie behind it.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The one that it is in, of the log at `path`.
    pub fn file<'a>(&'a self, path: &'a Path) -> &'a Path {
        self.part.as_ref().map_or(path, |part| &part.path)
    }

    pub fn finish(&mut self, path: &Path, mut visit: impl FnMut(Record, &str, &[u8])) {
        self.advance(path, |record, hash, line| {
            visit(record, hash, line);
            ControlFlow::Continue(())
        });
    }

    /// Shows `visit` each further record, until it breaks, the log ends or a record is bad.
    pub fn advance(
        &mut self,
        path: &Path,
        visit: impl FnMut(Record, &str, &[u8]) -> ControlFlow<()>,
    ) {
        self.chain.torn_last_line = false;
        self.chain.fault = self.follow(path, visit).err().map(|why| {
            let (line, seq) = (self.chain.records - self.part_start + 1, self.chain.records);
            format!("{}: line {line} (record {seq}): {why}", self.file(path).display())
        });
    }

    fn follow(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(Record, &str, &[u8]) -> ControlFlow<()>,
    ) -> Result<(), Break> {
        loop {
            let next = Part::at(self.file(path)).next();
            // Asked first: once the next part is there, nothing more is written to this one.
            let goes_on = !self.keeps_to_its_part && next.path.is_file();
            if self.follow_file(path, &mut visit)?.is_break() || !goes_on {
                return Ok(());
            }
            (self.part, self.part_start, self.offset) = (Some(next), self.chain.records, 0);
            (self.awaits_line_feed, self.chain.torn_last_line) = (false, false);
        }
    }

    fn follow_file(
        &mut self,
        path: &Path,
        mut visit: impl FnMut(Record, &str, &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Break> {
        let (mut lines, mut line) = (BufReader::new(File::open(self.file(path))?), Vec::new());
        if self.offset > 0 {
            lines.seek(SeekFrom::Start(self.offset))?;
        }
        loop {
            let bytes = read_line(&mut lines, &mut line)?;
            if bytes == 0 {
                return Ok(ControlFlow::Continue(()));
            }
            if self.awaits_line_feed && line == b"\n" {
                (self.offset, self.awaits_line_feed) = (self.offset + bytes, false);
                continue;
            }
            let is_unended = !line.ends_with(b"\n") && bytes < MAX_LINE_BYTES;
            let is_cut_short = || serde_json::from_slice::<serde::de::IgnoredAny>(&line).is_err();
            if is_unended && !self.chain.closed && is_cut_short() {
                self.chain.torn_last_line = true;
                return Ok(ControlFlow::Continue(()));
            }
            let (record, hash) = Record::parse(&line)?;
            self.accept(&record)?;
            (self.offset, self.head, self.awaits_line_feed) =
                (self.offset + bytes, hash, is_unended);
            if visit(record, &self.head, &line).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
    }

    fn accept(&mut self, record: &Record) -> Result<(), Break> {
        let chain = &mut self.chain;
        // Whoever verifies must account for the parts before it.
        if let (Entry::Start { part: Some(_), .. }, 0) = (&record.entry, chain.records) {
            (chain.records, chain.first_record, self.part_start) =
                (record.seq, record.seq, record.seq);
            self.head.clone_from(&record.prev);
        }
        if record.seq != chain.records {
            return Err(Break::OutOfPlace(record.seq));
        }
        if record.prev != self.head {
            return Err(Break::Unlinked);
        }
        match (&record.entry, self.offset) {
            _ if chain.closed => return Err(Break::AfterEnd),
            (Entry::Start { log, .. }, 0) if chain.log.is_empty() || chain.log == *log => {
                chain.log = log.clone()
            }
            (_, 0) | (Entry::Start { .. }, _) => return Err(Break::MisplacedStart),
            (Entry::End, _) => chain.closed = true,
            (Entry::Call { call, .. }, _) if *call <= self.last_call => {
                return Err(Break::NumberReused(*call));
            }
            (Entry::Call { call, .. }, _) => self.last_call = *call,
            _ => {}
        }
        chain.records = chain.records.saturating_add(1);
        Ok(())
    }
}

fn read_line(lines: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    Ok(lines.take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64)
}
