//! A receipt's signature: a detached Ed25519 JWS over the RFC 8785 form of all but `attestations`.
//!
//! `macp-core` signs only the members that it knows, and checks only its own format.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use macp_core::receipt::{TrustedKeys, jws_header};
use serde_json::{Value, json};

use crate::wire::json;

pub fn sign(mut receipt: Value, kid: &str, key: &SigningKey) -> String {
    let header = BASE64.encode(jws_header(kid));
    let signature = BASE64.encode(key.sign(signed_text(&receipt, &header).as_bytes()).to_bytes());
    receipt["attestations"] = json!([{"type": "jws", "jws": format!("{header}..{signature}")}]);
    json::canonical(&receipt)
}

/// Whether its one signature holds. `None` if none of `keys` is said to have made it.
pub fn holds(receipt: &Value, keys: &TrustedKeys) -> Option<bool> {
    let (header, signature) = receipt["attestations"][0]["jws"].as_str()?.split_once("..")?;
    let (_, key) = keys.iter().find(|(kid, _)| BASE64.encode(jws_header(kid)) == header)?;
    let verify = || {
        let key = VerifyingKey::from_bytes(&BASE64.decode(key).ok()?.try_into().ok()?).ok()?;
        let signature = BASE64.decode(signature).ok()?.as_slice().try_into().ok()?;
        key.verify_strict(signed_text(receipt, header).as_bytes(), &signature).ok()
    };
    Some(verify().is_some() && receipt["attestations"].get(1).is_none())
}

fn signed_text(receipt: &Value, header: &str) -> String {
    let members =
        receipt.as_object().into_iter().flatten().filter(|(key, _)| *key != "attestations");
    let body = members.map(|(key, member)| (key, member.clone())).collect();
    format!("{header}.{}", BASE64.encode(json::canonical(&body)))
}
