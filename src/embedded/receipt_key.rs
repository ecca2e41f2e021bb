//! The Ed25519 key that signs receipts, made on first use, and those that did before it.

use std::io;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_dalek::SigningKey;
use macp_core::receipt::{KeySet, ReceiptSigner};
use macp_runtime::receipts::ReceiptConfig;
use serde_json::{Value, json};

use super::HostError;
use crate::evidence::receipt::jws;
use crate::os;

/// A private JWK, which `macp-runtime` itself can load too.
const KEY_FILE: &str = "receipt-key.jwk";
/// Their public halves as a JWKS, the oldest first.
const RETIRED_FILE: &str = "retired-keys.json";

type Error = Box<dyn std::error::Error + Send + Sync>;

/// Read for each use, so that a rotation needs no restart.
pub struct ReceiptKeys {
    folder: Option<PathBuf>,
    /// The key at the start, with which the runtime itself goes on signing.
    first: String,
}

pub struct ReceiptKey {
    kid: String,
    key: SigningKey,
    pub config: ReceiptConfig,
    pub is_first: bool,
}

impl ReceiptKeys {
    /// Without a folder, the key lasts as long as the process.
    pub fn open(folder: Option<&Path>) -> Result<(Self, ReceiptConfig), HostError> {
        let path = folder.map(|folder| folder.join(KEY_FILE));
        let open = || {
            let first = path.as_deref().map_or_else(generate, stored)?;
            let keys = Self { folder: folder.map(Path::to_owned), first };
            keys.load().map(|key| (keys, key.config))
        };
        open().map_err(|error| HostError::at(path.as_deref().unwrap_or(KEY_FILE.as_ref()), error))
    }

    pub fn current(&self) -> io::Result<ReceiptKey> {
        self.load().map_err(io::Error::other)
    }

    fn load(&self) -> Result<ReceiptKey, Error> {
        let folder = self.folder.as_deref();
        let jwk = folder.map(|folder| os::read_if_present(&folder.join(KEY_FILE))).transpose()?;
        let jwk = jwk.flatten().unwrap_or_else(|| self.first.clone());
        let retired = folder.map(retired).transpose()?.unwrap_or_default();
        let signer = ReceiptSigner::load(&jwk, None)?;
        let seed = BASE64_URL_SAFE_NO_PAD
            .decode(serde_json::from_str::<Value>(&jwk)?["d"].as_str().unwrap_or_default())?;
        let (kid, key) =
            (signer.kid().to_owned(), SigningKey::from_bytes(seed.as_slice().try_into()?));
        // The issuer is named after its first key, and keeps that name.
        let issuer = retired.first().and_then(|key| key["kid"].as_str()).unwrap_or(&kid);
        let retired_keys = KeySet::retired_from_jwks(&json!({"keys": retired}))?;
        let config = ReceiptConfig::new(Some(signer), retired_keys, Some(issuer))?;
        Ok(ReceiptKey { kid, key, config, is_first: jwk == self.first })
    }
}

impl ReceiptKey {
    pub fn sign(&self, receipt: Value) -> Vec<u8> {
        jws::sign(receipt, &self.kid, &self.key).into_bytes()
    }
}

/// Gives the id of the new key. The old one's private half is gone, and its public half stays published.
pub fn rotate(folder: &Path) -> Result<String, HostError> {
    let path = folder.join(KEY_FILE);
    let rotate = || -> Result<String, Error> {
        let lock = os::lock_file(&folder.join("keys.lock"))?;
        lock.lock()?;
        let old = os::read_if_present(&path)?
            .ok_or("there is no key yet: a server makes one at its first start")?;
        let (old, mut keys) = (ReceiptSigner::load(&old, None)?.public_jwk(), retired(folder)?);
        keys.extend((!keys.contains(&old)).then_some(old));
        os::replace(
            &folder.join(RETIRED_FILE),
            &serde_json::to_vec_pretty(&json!({"keys": keys}))?,
        )?;
        let new = generate()?;
        os::replace(&path, new.as_bytes())?;
        Ok(ReceiptSigner::load(&new, None)?.kid().to_owned())
    };
    rotate().map_err(|error| HostError::at(&path, error))
}

fn retired(folder: &Path) -> Result<Vec<Value>, Error> {
    let read = || -> Result<_, Error> {
        let Some(text) = os::read_if_present(&folder.join(RETIRED_FILE))? else {
            return Ok(Vec::new());
        };
        Ok(serde_json::from_value(serde_json::from_str::<Value>(&text)?["keys"].clone())?)
    };
    read().map_err(|why| format!("{RETIRED_FILE} beside it: {why}").into())
}

fn stored(path: &Path) -> Result<String, Error> {
    if let Some(jwk) = os::read_if_present(path)? {
        return Ok(jwk);
    }
    let jwk = generate()?;
    os::write_private(path, jwk.as_bytes())?;
    Ok(jwk)
}

fn generate() -> Result<String, Error> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let kid = format!("macp-mcp-{:08x}", getrandom::u32()?);
    let mut jwk = ReceiptSigner::from_seed(&seed, kid)?.public_jwk();
    jwk["d"] = BASE64_URL_SAFE_NO_PAD.encode(seed).into();
    Ok(jwk.to_string())
}
