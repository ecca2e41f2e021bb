//! How a server differs from its pins, and which of that a person has been told.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use crate::os::{self, env};

pub const REVIEW: &str = "macp-mcp init --update";

#[derive(Clone, Debug)]
pub struct Drift {
    pub kind: DriftKind,
    /// The server's text. Empty for its instructions.
    pub tool: String,
    /// The same for the same change, in any run of a gate.
    pub digest: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DriftKind {
    Instructions,
    Reworded,
    /// It names the part that differs.
    Changed(&'static str),
    New,
}

impl DriftKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Reworded => "reworded",
            Self::Changed(_) => "changed",
            Self::New => "new",
        }
    }
}

impl Drift {
    /// `show` makes the tool's name safe where these words go.
    pub fn describe(&self, show: impl Fn(&str) -> String) -> String {
        let tool = show(&self.tool);
        match self.kind {
            DriftKind::Instructions => {
                "its instructions have changed, and the model gets the pinned ones".to_owned()
            }
            DriftKind::Reworded => {
                format!("the tool {tool} is reworded, and the model gets the pinned text")
            }
            DriftKind::Changed(part) => {
                format!("the tool {tool} has changed its {part}, and is withheld")
            }
            DriftKind::New => format!("the tool {tool} is new, and is withheld"),
        }
    }
}

/// The drifts that no gate has announced on a channel. Each has a marker in the state folder from
/// now on, so that gates which start together do not all announce it.
pub struct Untold {
    drifts: Vec<Drift>,
    markers: Vec<PathBuf>,
}

impl Untold {
    /// It writes to the disk. Where it cannot, a drift counts as untold.
    pub fn claim(channel: &str, mut drifts: Vec<Drift>) -> Option<Self> {
        let mut markers = Vec::new();
        if let Ok(folder) = env::home().map(|home| home.join("announced")) {
            let _ = os::create_private_folder(&folder);
            drifts.retain(|drift| {
                let marker = folder.join(format!("{channel}-{}", drift.digest.replace(':', "-")));
                let made = File::create_new(&marker).map(|_| markers.push(marker));
                !made.is_err_and(|error| error.kind() == ErrorKind::AlreadyExists)
            });
        }
        (!drifts.is_empty()).then_some(Self { drifts, markers })
    }

    pub fn drifts(&self) -> &[Drift] {
        &self.drifts
    }

    /// A line for each of the first `named`, and a count of the rest.
    pub fn lines(&self, named: usize, show: impl Fn(&str) -> String) -> Vec<String> {
        let rest = self.drifts.len().saturating_sub(named);
        let lines = self.drifts.iter().take(named).map(|drift| drift.describe(&show));
        lines.chain((rest > 0).then(|| format!("and {rest} more"))).collect()
    }

    /// Nobody was told after all, so a later gate tries again.
    pub fn give_back(self) {
        self.markers.iter().for_each(|marker| drop(fs::remove_file(marker)));
    }
}
