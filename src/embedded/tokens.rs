//! The bearer tokens of a team's runtime. Only their digests are stored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::HostError;
use crate::macp::launch::RuntimeFolder;
use crate::os::{self, clock};
use crate::wire::json;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: Format,
    tokens: BTreeMap<String, Token>,
}

#[derive(Default, Serialize, Deserialize)]
enum Format {
    #[default]
    #[serde(rename = "macp-mcp-tokens/1")]
    V1,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub digest: String,
    pub created_at_unix_ms: i64,
}

pub struct TokenFile {
    folder: PathBuf,
}

impl TokenFile {
    pub fn in_folder(folder: &RuntimeFolder) -> Self {
        Self { folder: folder.0.clone() }
    }

    /// By the identity that each stands for.
    pub fn read(&self) -> Result<BTreeMap<String, Token>, HostError> {
        let text = os::read_if_present(&self.path()).map_err(|error| self.at(error))?;
        let stored = text.map(|text| serde_json::from_str::<Stored>(&text)).transpose();
        Ok(stored.map_err(|error| self.at(error))?.unwrap_or_default().tokens)
    }

    /// Returns the new token, which cannot be had again.
    pub fn add(&self, name: &str) -> Result<String, HostError> {
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(HostError::BadIdentity(name.to_owned()));
        }
        let mut secret = [0; 32];
        getrandom::fill(&mut secret)?;
        let token = format!("macp_{}", hex::encode(secret));
        let entry = Token { digest: json::sha256(&token), created_at_unix_ms: clock::wall_ms() };
        self.update(|tokens| match tokens.insert(name.to_owned(), entry) {
            Some(_) => Err(HostError::HasToken(name.to_owned())),
            None => Ok(()),
        })?;
        Ok(token)
    }

    pub fn revoke(&self, name: &str) -> Result<(), HostError> {
        self.update(|tokens| {
            tokens.remove(name).map(drop).ok_or_else(|| HostError::HasNoToken(name.to_owned()))
        })
    }

    fn update(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Token>) -> Result<(), HostError>,
    ) -> Result<(), HostError> {
        os::create_private_folder(&self.folder).map_err(|error| self.at(error))?;
        let lock =
            os::lock_file(&self.folder.join("tokens.lock")).map_err(|error| self.at(error))?;
        lock.lock().map_err(|error| self.at(error))?;
        let mut stored = Stored { tokens: self.read()?, ..Stored::default() };
        change(&mut stored.tokens)?;
        let text = serde_json::to_vec_pretty(&stored).map_err(|error| self.at(error))?;
        os::write_private(&self.path(), &text).map_err(|error| self.at(error))
    }

    fn path(&self) -> PathBuf {
        self.folder.join("tokens.json")
    }

    fn at(&self, error: impl std::error::Error + Send + Sync + 'static) -> HostError {
        HostError::at(&self.path(), error)
    }
}
