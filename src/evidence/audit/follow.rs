//! The calls of a folder's logs as they end, also in logs that begin later.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::parts::Part;
use super::query::{Gathering, LoggedCall};
use super::reader::Cursor;
use super::record::Entry;
use crate::model::Outcome;
use crate::os::gates::{self, Presence};

/// By log. One that is `None` can have no more.
#[derive(Default)]
pub struct Follower(BTreeMap<String, Option<(PathBuf, Cursor, Gathering)>>);

impl Follower {
    /// Shows `visit` each call that has got an outcome since the last time, and gives the new faults.
    pub fn read_on(
        &mut self,
        logs: Vec<PathBuf>,
        mut visit: impl FnMut(&LoggedCall),
    ) -> Vec<String> {
        for path in logs {
            let start = || Some((path.clone(), Cursor::default(), Gathering::default()));
            self.0.entry(Part::at(&path).log()).or_insert_with(start);
        }
        let mut faults = Vec::new();
        for (log, reading) in &mut self.0 {
            let Some((path, cursor, gathering)) = reading else { continue };
            // Asked first, so that the log of a gate that is gone is read to its very end.
            let is_gone = gates::presence(log) == Presence::Gone;
            cursor.finish(path, |record, _, line| {
                let ended = match record.entry {
                    Entry::Outcome { call, outcome, .. } if outcome != Outcome::Pending => {
                        Some(call)
                    }
                    _ => None,
                };
                let over = gathering.take_until_final(record, line);
                over.as_ref()
                    .or_else(|| gathering.calls.get(&ended?))
                    .into_iter()
                    .for_each(&mut visit);
            });
            if is_gone || cursor.chain.closed || cursor.chain.fault.is_some() {
                gathering
                    .calls
                    .values()
                    .filter(|it| it.finished_at_unix_ms.is_none())
                    .for_each(&mut visit);
                faults.extend(cursor.chain.fault.take());
                *reading = None;
            }
        }
        faults
    }
}
