//! Checking logs: each chain, and all of them against receipts.

mod anchors;
#[cfg(feature = "embedded")]
mod receipts;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::anchors::LogCheck;
use self::anchors::Witness;

/// The receipts that logs are checked against.
#[derive(Default)]
pub struct Evidence {
    /// By session.
    witnesses: HashMap<String, Witness>,
    faults: Vec<String>,
    unconfirmed: Vec<String>,
    unchecked: Vec<String>,
}

#[derive(Serialize)]
pub struct Verification {
    pub ok: bool,
    pub faults: Vec<String>,
    /// What a log says and the runtime does not. The log may be true.
    pub unconfirmed: Vec<String>,
    /// What could not be looked at.
    pub unchecked: Vec<String>,
    pub logs: Vec<LogCheck>,
    pub pinned_logs_elsewhere: BTreeSet<String>,
    #[serde(skip)]
    pub has_receipts: bool,
}

impl Evidence {
    /// `logs` are those found at `given`. Unless they `are_partial`, or are one file, every log
    /// that a receipt pins must be among them. `on_read` is told the size of each line.
    pub fn verify(
        self,
        logs: &[PathBuf],
        given: Option<&Path>,
        are_partial: bool,
        on_read: impl Fn(u64),
    ) -> Verification {
        let Self { witnesses, mut faults, unconfirmed, unchecked } = self;
        let logs: Vec<_> =
            logs.iter().map(|path| anchors::check(path, &witnesses, &on_read)).collect();
        faults.extend(logs.iter().filter_map(|check| check.chain.fault.clone()));
        let present: BTreeSet<_> = logs.iter().map(|check| &check.chain.log).collect();
        let pinned = witnesses.values().map(|witness| &witness.anchor.log);
        let mut absent: BTreeSet<_> =
            pinned.filter(|log| !present.contains(log)).cloned().collect();
        if !are_partial && given.is_none_or(Path::is_dir) {
            faults.extend(std::mem::take(&mut absent).into_iter().map(|log| {
                format!("the log {log} is missing, though a receipt pins it (if it is kept elsewhere, pass --partial)")
            }));
        }
        if let Some(folder) = given.filter(|_| logs.is_empty()) {
            faults.push(format!("{} holds no logs", folder.display()));
        }
        Verification {
            ok: faults.is_empty() && unconfirmed.is_empty(),
            faults,
            unconfirmed,
            unchecked,
            logs,
            pinned_logs_elsewhere: absent,
            has_receipts: !witnesses.is_empty(),
        }
    }
}
