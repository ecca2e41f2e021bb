//! A WebAuthn credential, which signs a statement's SHA-256 as its challenge.

use std::fmt;

use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;
use webpki::{RawPublicKeyEntity, ring};

use super::error::KeyError;
use crate::model::signature::{Assertion, Unproven};

pub(super) const WORD: &str = "passkey";

/// The relying party's hash, the flags and the counter.
const AUTHENTICATOR_DATA_BYTES: usize = 37;
const USER_PRESENT_AND_VERIFIED: u8 = 0b101;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passkey {
    pub origin: String,
    /// The origin's host.
    relying_party: String,
    /// In base64url.
    pub credential_id: String,
    key: SubjectPublicKeyInfoDer<'static>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: String,
    origin: String,
    #[serde(default)]
    cross_origin: bool,
}

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text).ok()
}

/// Browsers offer passkeys only at such an origin.
fn relying_party(origin: &str) -> Option<String> {
    let url = Url::parse(origin).ok().filter(|url| url.origin().ascii_serialization() == origin)?;
    let host = url.domain()?;
    (url.scheme() == "https" || (url.scheme(), host) == ("http", "localhost")).then(|| host.into())
}

impl Passkey {
    pub(super) fn new(
        origin: Option<&str>,
        credential_id: Option<&str>,
        key: Option<&str>,
    ) -> Result<Self, KeyError> {
        let ((origin, id), key) =
            origin.zip(credential_id).zip(key).ok_or(KeyError::Passkey("a part is missing"))?;
        let relying_party = relying_party(origin).ok_or(KeyError::Passkey(
            "ORIGIN is https://HOST or http://localhost, with any port and no path",
        ))?;
        decode(id).ok_or(KeyError::Passkey("ID is not base64url"))?;
        let key = decode(key)
            .map(SubjectPublicKeyInfoDer::from)
            .filter(|key| RawPublicKeyEntity::try_from(key).is_ok())
            .ok_or(KeyError::Passkey("KEY is not a whole public key"))?;
        Ok(Self { origin: origin.to_owned(), relying_party, credential_id: id.to_owned(), key })
    }

    pub(super) fn fingerprint(&self) -> String {
        format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(Sha256::digest(&self.key)))
    }

    /// The counter is not compared: synced passkeys keep none, and a statement is good only once.
    pub(super) fn verify(&self, statement: &str, assertion: &Assertion) -> Result<(), Unproven> {
        let require = |is_so: bool, otherwise| if is_so { Ok(()) } else { Err(otherwise) };
        require(assertion.credential_id == self.credential_id, Unproven::UnknownKey)?;
        let (client, authenticator) = self.signed_parts(assertion).ok_or(Unproven::Mismatch)?;
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(statement));
        let is_this_vote = client.r#type == "webauthn.get" && client.challenge == challenge;
        require(is_this_vote, Unproven::Mismatch)?;
        let party = Sha256::digest(&self.relying_party);
        let is_ours = client.origin == self.origin && authenticator.starts_with(&party);
        require(is_ours && !client.cross_origin, Unproven::OtherOrigin)?;
        let flags = authenticator[party.len()] & USER_PRESENT_AND_VERIFIED;
        require(flags == USER_PRESENT_AND_VERIFIED, Unproven::NoUserVerification)
    }

    /// What the browser and the authenticator say, if this key signed it.
    fn signed_parts(&self, assertion: &Assertion) -> Option<(ClientData, Vec<u8>)> {
        let (client, signature) =
            (decode(&assertion.client_data_json)?, decode(&assertion.signature)?);
        let authenticator = decode(&assertion.authenticator_data)
            .filter(|data| data.len() >= AUTHENTICATOR_DATA_BYTES)?;
        let message = [&authenticator[..], &Sha256::digest(&client)].concat();
        let key = RawPublicKeyEntity::try_from(&self.key).ok()?;
        // Each of these takes only its own kind of key.
        [ring::ECDSA_P256_SHA256, ring::ED25519, ring::RSA_PKCS1_2048_8192_SHA256]
            .into_iter()
            .find(|algorithm| key.verify_signature(*algorithm, &message, &signature).is_ok())?;
        Some((serde_json::from_slice(&client).ok()?, authenticator))
    }
}

impl fmt::Display for Passkey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64_URL_SAFE_NO_PAD.encode(&self.key);
        write!(f, "{WORD} {} {} {key}", self.origin, self.credential_id)
    }
}
