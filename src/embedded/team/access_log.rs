//! Who was given access, who lost it, and who was turned away: a file for each UTC day.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use serde_json::{Value, json};

use super::roster::Role;
use crate::os::{self, clock, env};
use crate::text;

pub const FOLDER: &str = "access";
const FORMAT: &str = "macp-mcp-access/1";
/// Anyone can fail, and must not be able to fill the disk by it.
const FAILURES_A_MINUTE: u64 = 60;

pub struct AccessLog {
    folder: PathBuf,
    failures: Mutex<Failures>,
}

#[derive(Default)]
struct Failures {
    minute: i64,
    in_that_minute: u64,
    unlogged: u64,
    all: u64,
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happening<'a> {
    TokenAdded {
        role: Option<Role>,
        owner: Option<&'a str>,
    },
    TokenRotated {
        overlap_ms: u64,
    },
    Invited {
        life_ms: u64,
    },
    Revoked,
    KeyRotated,
    Enrolled {
        key: String,
    },
    SignedIn {
        key: String,
    },
    /// With how many failures before it have no record of their own.
    SignInFailed {
        why: &'a str,
        unlogged: u64,
    },
    Exported {
        since_unix_ms: i64,
        until_unix_ms: i64,
    },
    Pruned {
        before_unix_ms: i64,
    },
}

/// Where a request came from, as the server's port sees it.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

impl AccessLog {
    pub fn in_folder(data: &Path) -> Self {
        Self { folder: data.join(FOLDER), failures: Mutex::default() }
    }

    pub fn by_command(&self, name: &str, happening: Happening) {
        self.write(name, &happening, ("by", json!(env::login_name())));
    }

    pub fn by_request(&self, name: &str, happening: Happening, peer: Option<Peer>) {
        let from = peer.map(|Peer(address)| address.to_string());
        let record = self.write(name, &happening, ("from", json!(from)));
        let (event, from) =
            (record["event"].as_str().unwrap_or_default(), from.unwrap_or_default());
        let words = [&event.replace('_', " "), name, record["why"].as_str().unwrap_or_default()];
        let words = words.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(": ");
        tracing::info!(event, name, from, "{words}");
    }

    /// `name` is empty unless the server knows who it was.
    pub fn failure(&self, name: &str, why: &str, peer: Option<Peer>) {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let minute = clock::now_ms() / 60_000;
        if std::mem::replace(&mut failures.minute, minute) != minute {
            failures.in_that_minute = 0;
        }
        (failures.in_that_minute, failures.all) = (failures.in_that_minute + 1, failures.all + 1);
        if failures.in_that_minute > FAILURES_A_MINUTE {
            return failures.unlogged += 1;
        }
        let unlogged = std::mem::take(&mut failures.unlogged);
        self.by_request(name, Happening::SignInFailed { why, unlogged }, peer);
    }

    pub fn failures(&self) -> u64 {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner).all
    }

    /// A full disk must not keep anyone from being revoked, so a failure only warns.
    fn write(&self, name: &str, happening: &Happening, (key, who): (&str, Value)) -> Value {
        let (mut record, now) = (json!(happening), clock::wall_ms());
        (record["format"], record["at_unix_ms"]) = (FORMAT.into(), now.into());
        (record["name"], record[key]) = (json!(Some(name).filter(|it| !it.is_empty())), who);
        let path = self.folder.join(format!("{}.jsonl", text::date(now)));
        if let Err(error) = self.append(&path, &format!("{record}\n")) {
            tracing::warn!("{} cannot be written: {error}", path.display());
        }
        record
    }

    fn append(&self, path: &Path, line: &str) -> io::Result<()> {
        os::create_private_folder(&self.folder)?;
        os::private_file(OpenOptions::new().create(true).append(true))
            .open(path)?
            .write_all(line.as_bytes())
    }
}
