//! The ended sessions in a runtime's folder, read with or without that runtime running.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use macp_runtime::log_store::EntryKind;

use super::files::{Checkpoints, Files};
use crate::macp::launch::RuntimeFolder;

pub struct Stored(Files);

pub struct EndedSession {
    pub id: String,
    pub at_unix_ms: i64,
    pub ending: Ending,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Committed,
    Cancelled,
    Expired,
}

impl Stored {
    /// `None` if no runtime has stored anything there.
    pub fn open(folder: &RuntimeFolder) -> io::Result<Option<Self>> {
        let data = folder.0.join("data");
        data.is_dir().then(|| Files::open(&data).map(Self)).transpose()
    }

    pub fn ended_within(&self, period: std::ops::Range<i64>) -> io::Result<Vec<EndedSession>> {
        let (Self(files), mut ended) = (self, Vec::new());
        // A copy is never older than what it holds, so an old file need not be read.
        let too_old =
            UNIX_EPOCH + Duration::from_millis(period.start.saturating_sub(60_000).max(0) as u64);
        for id in files.ids()? {
            let id = id?;
            if files.written_at(&id).is_ok_and(|at| at < too_old) {
                continue;
            }
            let end = files.log(&id, Checkpoints::Skip)?.into_iter().find_map(|entry| {
                let ending = match (&entry.entry_kind, entry.message_type.as_str()) {
                    (EntryKind::Incoming, "Commitment") => Ending::Committed,
                    (EntryKind::Internal, "SessionCancel") => Ending::Cancelled,
                    (EntryKind::Internal, "TtlExpired") => Ending::Expired,
                    _ => return None,
                };
                Some((entry.received_at_ms, ending))
            });
            let end = end.filter(|(at, _)| period.contains(at));
            ended.extend(end.map(|(at_unix_ms, ending)| EndedSession { id, at_unix_ms, ending }));
        }
        ended.sort_by_key(|session| session.at_unix_ms);
        Ok(ended)
    }

    pub fn remove(&self, session: &EndedSession) -> io::Result<()> {
        self.0.remove(&session.id)
    }
}
