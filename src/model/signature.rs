//! A ballot's signature as it travels and is recorded, and what can be wrong with one.

use serde::{Deserialize, Serialize};

/// Signatures go into the Commitment, whose size the runtime limits.
const MAX_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    /// The one part of the statement that neither the ballot nor a receipt has.
    pub expires_at_unix_ms: i64,
    #[serde(flatten)]
    pub by: Signed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signed {
    /// An SSHSIG, in its armour.
    Ssh(String),
    Passkey(Assertion),
}

/// What `navigator.credentials.get` returns, each part in base64url.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertion {
    pub credential_id: String,
    pub authenticator_data: String,
    pub client_data_json: String,
    pub signature: String,
}

/// What checking found, on the ballot of an approver who has keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seal {
    Signature(Box<Signature>),
    /// It was cast as an approval, or its voter was revoked. It stands as an abstention.
    Void(Unproven),
    /// A rejection or an abstention, which counts without proof because it can release nothing.
    Unverified(Unproven),
}

/// Why a ballot is not known to be its voter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Unproven {
    #[error("it has no signature")]
    Unsigned,
    #[error("it is signed by a key that the policy does not list for that approver")]
    UnknownKey,
    #[error("its signature is not for this vote on this call")]
    Mismatch,
    #[error("the key did not confirm its user")]
    NoUserVerification,
    #[error("it was signed at another origin than the policy lists")]
    OtherOrigin,
    #[error("their access was revoked before the call was decided")]
    Revoked,
}

impl Signed {
    pub(super) fn is_oversized(&self) -> bool {
        let bytes = match self {
            Self::Ssh(armoured) => armoured.len(),
            Self::Passkey(it) => {
                [&it.credential_id, &it.authenticator_data, &it.client_data_json, &it.signature]
                    .map(String::len)
                    .iter()
                    .sum()
            }
        };
        bytes > MAX_BYTES
    }
}
