//! What one file of a log covers, for choosing the files of a period.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use super::parts::Part;
use super::reader::{Chain, Cursor};
use super::record::Entry;

pub struct Survey {
    pub chain: Chain,
    /// Of its whole records. A gate may be writing the next.
    pub bytes: u64,
    pub last_at: Option<i64>,
    /// All that it names.
    pub sessions: BTreeSet<String>,
    /// Those of them that have a Commitment.
    pub committed: BTreeSet<String>,
}

impl Survey {
    pub fn of(part: &Part) -> Self {
        let (mut cursor, mut last_at) = (Cursor::in_one_part(), None);
        let (mut sessions, mut committed) = (BTreeSet::new(), BTreeSet::new());
        cursor.finish(&part.path, |record, _, _| {
            last_at = last_at.max(Some(record.at_unix_ms));
            if let Entry::Decision { session_id, commitment_hash: Some(_), .. } = &record.entry {
                committed.insert(session_id.clone());
            }
            if let Entry::Held { session_id, .. } | Entry::Decision { session_id, .. } =
                record.entry
            {
                sessions.insert(session_id);
            }
        });
        Self { bytes: cursor.offset(), chain: cursor.chain, last_at, sessions, committed }
    }
}

/// The number and the time of its first record.
pub fn start_of(part: &Part) -> Option<(u64, i64)> {
    let mut start = None;
    Cursor::in_one_part().advance(&part.path, |record, _, _| {
        start = Some((record.seq, record.at_unix_ms));
        ControlFlow::Break(())
    });
    start
}
