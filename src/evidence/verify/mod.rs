//! Checking logs: each chain, and all of them against receipts.

mod anchors;
#[cfg(feature = "embedded")]
pub mod export;
#[cfg(feature = "embedded")]
mod receipts;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use self::anchors::LogCheck;
use self::anchors::Witness;
use super::audit::prune::Earlier;
use crate::text;

/// The receipts that logs are checked against.
#[derive(Default)]
pub struct Evidence {
    /// By session.
    witnesses: HashMap<String, Witness>,
    /// The sessions of all sound receipts, also of those that pin no log.
    receipted: BTreeSet<String>,
    pub earlier: Earlier,
    export: Option<ExportCheck>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub export: Option<ExportCheck>,
    #[serde(skip)]
    pub has_receipts: bool,
}

#[derive(Serialize)]
pub struct ExportCheck {
    pub since_unix_ms: i64,
    pub until_unix_ms: i64,
    pub files: usize,
    pub receipts: usize,
    pub signed: bool,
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
        let Self { witnesses, earlier, mut faults, unconfirmed, mut unchecked, export, .. } = self;
        let logs: Vec<_> =
            logs.iter().map(|path| anchors::check(path, &witnesses, &on_read)).collect();
        faults.extend(logs.iter().filter_map(|check| check.chain.fault.clone()));
        if !earlier.logs.is_empty() {
            let before = text::timestamp(earlier.before_unix_ms);
            unchecked.push(format!("records from before {before} were pruned or not exported"));
        }
        let present: BTreeSet<_> = logs.iter().map(|check| &check.chain.log).collect();
        let pinned = witnesses.values().map(|witness| &witness.anchor);
        let lacking =
            pinned.filter(|it| !present.contains(&it.log) && !earlier.has(&it.log, it.seq));
        let mut absent: BTreeSet<_> = lacking.map(|anchor| anchor.log.clone()).collect();
        if !are_partial && given.is_none_or(Path::is_dir) {
            let headless = logs.iter().map(|check| &check.chain);
            let headless = headless
                .filter(|it| it.first_record > 0 && !earlier.has(&it.log, it.first_record - 1));
            faults.extend(headless.map(|it| {
                format!("the part of the log {} that ends with record {} is missing (if it is kept elsewhere, pass --partial)", it.log, it.first_record - 1)
            }));
            faults.extend(std::mem::take(&mut absent).into_iter().map(|log| {
                format!("the log {log} is missing, though a receipt pins it (if it is kept elsewhere, pass --partial)")
            }));
        }
        if let Some(folder) =
            given.filter(|_| logs.is_empty() && earlier.logs.is_empty() && export.is_none())
        {
            faults.push(format!("{} holds no logs", folder.display()));
        }
        Verification {
            ok: faults.is_empty() && unconfirmed.is_empty(),
            faults,
            unconfirmed,
            unchecked,
            logs,
            pinned_logs_elsewhere: absent,
            export,
            has_receipts: !witnesses.is_empty(),
        }
    }
}
