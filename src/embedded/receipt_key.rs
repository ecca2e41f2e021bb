//! The Ed25519 key that signs receipts, made on first use.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ed25519_dalek::SigningKey;
use macp_core::receipt::{KeySet, ReceiptSigner};
use macp_runtime::receipts::ReceiptConfig;
use serde_json::Value;

use super::HostError;
use crate::evidence::receipt::jws;
use crate::os;

/// A private JWK, which `macp-runtime` itself can load too.
const KEY_FILE: &str = "receipt-key.jwk";

type Error = Box<dyn std::error::Error + Send + Sync>;

pub struct ReceiptKey {
    kid: String,
    key: SigningKey,
    issuer: String,
}

impl ReceiptKey {
    /// With the same key as the runtime takes it. Without a folder, it lasts as long as the process.
    pub fn open(folder: Option<&Path>) -> Result<(Self, ReceiptConfig), HostError> {
        let path = folder.map(|folder| folder.join(KEY_FILE));
        let jwk = path.as_deref().map_or_else(generate, stored);
        jwk.and_then(|jwk| Self::from_jwk(&jwk))
            .map_err(|error| HostError::at(path.as_deref().unwrap_or(KEY_FILE.as_ref()), error))
    }

    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    pub fn sign(&self, receipt: Value) -> Vec<u8> {
        jws::sign(receipt, &self.kid, &self.key).into_bytes()
    }

    fn from_jwk(jwk: &str) -> Result<(Self, ReceiptConfig), Error> {
        let signer = ReceiptSigner::load(jwk, None)?;
        let seed = BASE64_URL_SAFE_NO_PAD
            .decode(serde_json::from_str::<Value>(jwk)?["d"].as_str().unwrap_or_default())?;
        let (kid, key) =
            (signer.kid().to_owned(), SigningKey::from_bytes(seed.as_slice().try_into()?));
        let config = ReceiptConfig::new(Some(signer), KeySet::new(), Some(&kid))?;
        Ok((Self { kid, key, issuer: config.issuer().to_owned() }, config))
    }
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
