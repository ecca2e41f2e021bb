//! What a gate leaves for `init --update` when a server differs from its pins: which policy to
//! review, and how the host greeted that server, since what a server offers may depend on that.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Event, Sink};
use crate::os::{self, env};
use crate::policy::Policy;
use crate::wire::json;

/// It is only a hint, so one that cannot be read or written is done without.
#[derive(Deserialize, Serialize)]
pub struct DriftNote {
    pub policy: PathBuf,
    /// As in the `params` of an `initialize`.
    pub greeting: Map<String, Value>,
}

fn folder() -> Option<PathBuf> {
    Some(env::home().ok()?.join("drifted"))
}

fn place(policy: &Path, server: &str) -> Option<PathBuf> {
    let name = json::sha256(format!("{:?} {server:?}", policy.canonicalize().ok()?));
    Some(folder()?.join(name.replace(':', "-")))
}

impl DriftNote {
    pub fn of(policy: &Path, server: &str) -> Option<Self> {
        Self::read(&place(policy, server)?)
    }

    /// Each with the time when it was left.
    pub fn all() -> Vec<(Self, SystemTime)> {
        let files = folder().and_then(|it| fs::read_dir(it).ok()).into_iter().flatten().flatten();
        let dated = |file: fs::DirEntry| {
            Some((Self::read(&file.path())?, file.metadata().ok()?.modified().ok()?))
        };
        files.filter_map(dated).collect()
    }

    fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }

    fn leave(policy: &Path, server: &str, greeting: &str) -> Option<()> {
        let greeting = serde_json::from_str(greeting).unwrap_or_default();
        let note = serde_json::to_vec(&Self { policy: policy.canonicalize().ok()?, greeting });
        os::create_private_folder(&folder()?).ok()?;
        os::replace(&place(policy, server)?, &note.ok()?).ok()
    }
}

pub struct NoteWriter {
    policy: PathBuf,
    /// By server, since the last reload.
    writes: RefCell<HashMap<String, JoinHandle<Option<()>>>>,
}

impl NoteWriter {
    pub fn new(policy: PathBuf) -> Self {
        Self { policy, writes: RefCell::default() }
    }
}

impl Sink for NoteWriter {
    fn hear(&self, event: &Event) {
        if let Event::Drifted { server, greeting, .. } = event {
            self.writes.borrow_mut().entry(server.clone()).or_insert_with(|| {
                let (policy, server, greeting) =
                    (self.policy.clone(), server.clone(), greeting.clone());
                thread::spawn(move || DriftNote::leave(&policy, &server, &greeting))
            });
        }
    }

    fn take_policy(&self, _: &Policy) {
        self.writes.borrow_mut().clear();
    }

    fn close(self: Box<Self>, patience: Duration) {
        let (writes, deadline) = (self.writes.into_inner(), Instant::now() + patience);
        while Instant::now() < deadline && !writes.values().all(JoinHandle::is_finished) {
            thread::sleep(Duration::from_millis(5));
        }
    }
}
