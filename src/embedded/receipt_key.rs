//! The Ed25519 key that signs receipts, made on first use.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use macp_core::receipt::{KeySet, ReceiptSigner};
use macp_runtime::receipts::ReceiptConfig;

use super::HostError;
use crate::os;

/// A private JWK, which `macp-runtime` itself can load too.
const KEY_FILE: &str = "receipt-key.jwk";

/// Without a folder, the key lasts as long as the process.
pub fn config(folder: Option<&Path>) -> Result<ReceiptConfig, HostError> {
    let signer = match folder.map(|folder| folder.join(KEY_FILE)) {
        Some(path) => stored(&path).map_err(|error| HostError::at(&path, error))?,
        None => generate().map_err(|error| HostError::Runtime(error.to_string()))?.0,
    };
    let issuer = signer.kid().to_owned();
    ReceiptConfig::new(Some(signer), KeySet::new(), Some(&issuer)).map_err(HostError::Runtime)
}

type Error = Box<dyn std::error::Error + Send + Sync>;

fn stored(path: &Path) -> Result<ReceiptSigner, Error> {
    if let Some(jwk) = os::read_if_present(path)? {
        return Ok(ReceiptSigner::load(&jwk, None)?);
    }
    let (signer, jwk) = generate()?;
    os::write_private(path, jwk.as_bytes())?;
    Ok(signer)
}

fn generate() -> Result<(ReceiptSigner, String), Error> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    let kid = format!("macp-mcp-{:08x}", getrandom::u32()?);
    let signer = ReceiptSigner::from_seed(&seed, kid)?;
    let mut jwk = signer.public_jwk();
    jwk["d"] = BASE64_URL_SAFE_NO_PAD.encode(seed).into();
    Ok((signer, jwk.to_string()))
}
