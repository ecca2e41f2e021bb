//! Reading logs back. Nothing is read without its chain being checked.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::record::{Entry, Outcome, Record, Released};
use crate::json;
use crate::tally::Ballot;

/// Far above any record that the gate writes.
const MAX_LINE_BYTES: u64 = 16 << 20;

/// The logs in `folder`, oldest first. A path to one log stands for itself.
pub fn logs_in(folder: &Path) -> Result<Vec<PathBuf>, String> {
    files_in(folder, "jsonl")
}

pub fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, String> {
    if folder.is_file() {
        return Ok(vec![folder.to_owned()]);
    }
    let paths =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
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
    let mut follow = || -> Result<(), String> {
        let mut lines = BufReader::new(File::open(path).map_err(|error| error.to_string())?);
        let (mut line, mut head, mut last_call) = (Vec::new(), String::new(), 0);
        loop {
            line.clear();
            let read = lines.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
            let bytes = read.map_err(|error| error.to_string())? as u64;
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
                return Err(format!(
                    "record {} stands here: records were removed or reordered",
                    record.seq
                ));
            }
            if record.prev != head {
                return Err(
                    "it does not follow the record before it, so one of the two was rewritten"
                        .into(),
                );
            }
            match (&record.entry, record.seq) {
                _ if chain.closed => return Err("it comes after the log's end".into()),
                (Entry::Start { log, .. }, 0) => chain.log = log.clone(),
                (_, 0) | (Entry::Start { .. }, _) => {
                    return Err("a log has one start record, its first".into());
                }
                (Entry::End, _) => chain.closed = true,
                (Entry::Call { call, .. }, _) if *call <= last_call => {
                    return Err(format!("it uses the number of call {call} again"));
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

/// All that a log says of one call.
#[derive(Debug, Serialize)]
pub struct LoggedCall {
    /// The random part of the log's id, and the call's number.
    pub id: String,
    pub log: String,
    pub gate: String,
    pub policy_digest: String,
    pub server: String,
    pub tool: String,
    pub context_id: Option<String>,
    pub arguments: Value,
    pub rule: String,
    pub effect: String,
    pub session_id: Option<String>,
    pub ballots: Vec<Ballot>,
    pub commitment_hash: Option<String>,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub result: Option<Released>,
    pub received_at_unix_ms: i64,
    pub decided_at_unix_ms: Option<i64>,
    pub forwarded_at_unix_ms: Option<i64>,
    pub finished_at_unix_ms: Option<i64>,
}

pub fn calls_in(path: &Path) -> (Vec<LoggedCall>, Chain) {
    let mut calls = BTreeMap::new();
    let mut run = (String::new(), String::new(), String::new());
    let chain = walk(path, |Record { entry, at_unix_ms: at, .. }, _, line| match entry {
        Entry::Start { log, gate, policy_digest, .. } => run = (log, gate, policy_digest),
        Entry::Call { call, server, tool, context_id, rule, effect, .. } => {
            let arguments = std::str::from_utf8(line)
                .ok()
                .and_then(|line| json::parse(json::get_in(line, &["arguments"])?).ok());
            let arguments = arguments.unwrap_or_default();
            let (log, gate, policy_digest) = run.clone();
            let forwarded = effect == "allow";
            let logged = LoggedCall {
                id: format!("{}:{call}", log.rsplit('-').next().unwrap_or_default()),
                log,
                gate,
                policy_digest,
                server,
                tool,
                context_id,
                arguments,
                rule,
                effect,
                session_id: None,
                ballots: Vec::new(),
                commitment_hash: None,
                outcome: if forwarded { Outcome::Unknown } else { Outcome::Pending },
                reason: None,
                result: None,
                received_at_unix_ms: at,
                decided_at_unix_ms: None,
                forwarded_at_unix_ms: forwarded.then_some(at),
                finished_at_unix_ms: None,
            };
            calls.insert(call, logged);
        }
        Entry::Held { call, .. }
        | Entry::Decision { call, .. }
        | Entry::Forward { call }
        | Entry::Outcome { call, .. } => {
            if let Some(logged) = calls.get_mut(&call) {
                logged.apply(entry, at);
            }
        }
        Entry::End => {}
    });
    (calls.into_values().collect(), chain)
}

impl LoggedCall {
    /// What is settled stays so, or a record after the last receipt could undo one before it.
    fn apply(&mut self, entry: Entry, at: i64) {
        let is_final = self.finished_at_unix_ms.is_some()
            && !matches!(self.outcome, Outcome::InputRequired | Outcome::TaskCreated);
        match entry {
            Entry::Held { .. } if self.session_id.is_some() => {}
            Entry::Decision { .. } if self.decided_at_unix_ms.is_some() => {}
            Entry::Forward { .. } | Entry::Outcome { .. } if is_final => {}
            Entry::Held { session_id, .. } => self.session_id = Some(session_id),
            Entry::Decision { session_id, ballots, commitment_hash, .. } => {
                self.session_id = Some(session_id);
                self.ballots = ballots;
                self.commitment_hash = commitment_hash;
                self.decided_at_unix_ms = Some(at);
            }
            Entry::Forward { .. } => {
                (self.outcome, self.result, self.finished_at_unix_ms) =
                    (Outcome::Unknown, None, None);
                self.forwarded_at_unix_ms.get_or_insert(at);
            }
            Entry::Outcome { outcome, reason, result, .. } => {
                (self.outcome, self.reason, self.result) = (outcome, reason, result);
                self.finished_at_unix_ms = Some(at);
            }
            Entry::Start { .. } | Entry::Call { .. } | Entry::End => {}
        }
    }
}
