//! One private file for each URL and client, in the state folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use url::Url;

use super::error::OauthError;
use crate::os::{self, env};
use crate::wire::json;

/// Longer than its holder may take to find an authorization server and ask it.
const LOCK_WITHIN: Duration = Duration::from_secs(90);
const LOCK_EVERY: Duration = Duration::from_millis(20);

#[derive(Default, Serialize, Deserialize)]
enum Format {
    #[default]
    #[serde(rename = "macp-mcp-login/1")]
    First,
}

/// Not `Debug`: it holds secrets.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    format: Format,
    /// For a person who looks in the folder. The rest of the URL may be a secret.
    origin: String,
    /// The last `WWW-Authenticate` with which the server refused a gate.
    pub challenge: Option<String>,
    /// What was granted, and what the server has asked for since.
    pub scopes: Vec<String>,
    pub issuer: Option<Issuer>,
    pub tokens: Option<Tokens>,
    /// Only a person's login sets it.
    pub logged_in_at_unix_ms: Option<i64>,
}

/// Where the tokens came from, and the only place that they go back to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    pub name: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub resource: String,
    pub client_id: String,
    /// Of a client that registered itself. The policy's stays in its variable.
    pub client_secret: Option<String>,
    pub takes_secret_in_body: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    pub renew_at_unix_ms: Option<i64>,
    pub expires_at_unix_ms: Option<i64>,
}

pub struct Store {
    file: PathBuf,
    origin: String,
}

/// Only its holder writes, so no gate erases what another has just stored.
pub struct Locked<'a> {
    store: &'a Store,
    _lock: File,
}

impl Record {
    pub fn want(&mut self, scopes: impl IntoIterator<Item = String>) {
        for scope in scopes {
            self.scopes.extend((!self.scopes.contains(&scope)).then_some(scope));
        }
    }
}

impl Store {
    pub fn of(url: &Url, client_id: Option<&str>) -> Result<Self, OauthError> {
        let digest = json::sha256(format!("{url} {}", client_id.unwrap_or_default()));
        let file = env::home()?.join("logins").join(digest.replace(':', "-") + ".json");
        Ok(Self { file, origin: url.origin().ascii_serialization() })
    }

    /// A file that cannot be understood is as good as none: a login replaces it.
    pub fn read(&self) -> Result<Record, OauthError> {
        let text = os::read_if_present(&self.file).map_err(|why| self.error(why))?;
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    pub async fn lock(&self) -> Result<Locked<'_>, OauthError> {
        let locking = async {
            os::create_private_folder(self.file.parent().expect("it is in the state folder"))?;
            let lock = os::lock_file(&self.file.with_extension("lock"))?;
            loop {
                match lock.try_lock() {
                    Ok(()) => return Ok(Locked { store: self, _lock: lock }),
                    Err(TryLockError::WouldBlock) => sleep(LOCK_EVERY).await,
                    Err(TryLockError::Error(why)) => return Err(why),
                }
            }
        };
        let stuck = |_| Err(io::Error::other("another process does not let go of it"));
        timeout(LOCK_WITHIN, locking).await.unwrap_or_else(stuck).map_err(|why| self.error(why))
    }

    fn error(&self, why: io::Error) -> OauthError {
        OauthError::Store(self.file.clone(), why)
    }
}

impl Locked<'_> {
    pub async fn write(&self, record: &mut Record) -> Result<(), OauthError> {
        record.origin.clone_from(&self.store.origin);
        let (file, text) = (self.store.file.clone(), format!("{:#}\n", serde_json::json!(record)));
        let written = spawn_blocking(move || os::write_private(&file, text.as_bytes())).await;
        written.unwrap_or_else(|why| Err(why.into())).map_err(|why| self.store.error(why))
    }

    pub fn erase(&self) -> Result<(), OauthError> {
        match fs::remove_file(&self.store.file) {
            Err(why) if why.kind() != io::ErrorKind::NotFound => Err(self.store.error(why)),
            _ => Ok(()),
        }
    }
}
