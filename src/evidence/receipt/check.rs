//! Checking a receipt offline.

use std::path::{Path, PathBuf};

use macp_core::receipt::{self, AttestationOutcome, TrustedKeys, Verdict};
use serde_json::Value;

use super::{FORMAT, export, is_veto, jws, reason_in};
use crate::model::call::Call;
use crate::model::commitment::Reason;
use crate::model::keys::{Keyring, Published};
use crate::model::tally;
use crate::wire::{self, json};

/// A receipt whose parts agree with each other.
pub struct Checked {
    pub receipt: Value,
    pub signature: Signature,
    /// `None` for a twin's Commitment, which binds neither the arguments nor the voters.
    pub reason: Option<Reason>,
    pub call: Option<Call>,
}

/// What stands behind a ballot, from the least.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    /// Only the Commitment's sender says so.
    Claimed,
    /// The runtime saw that identity cast it.
    Witnessed,
    /// The approver's own key signed it.
    Signed,
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Claimed, Self::Witnessed, Self::Signed];

    pub fn name(self) -> &'static str {
        ["claimed", "witnessed", "signed"][self as usize]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signature {
    Valid,
    Unsigned,
    UnknownKey,
}

#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error("holds no Ed25519 public key; `macp-mcp receipt keys` prints them")]
    NoKey,
    #[error("{0}")]
    Malformed(String),
    #[error(transparent)]
    File(#[from] json::FileError),
    #[error("{}: {}", .0.display(), .1)]
    In(PathBuf, Box<KeysError>),
}

/// What was changed.
#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    #[error(transparent)]
    File(#[from] json::FileError),
    #[error("its format is {0}, and this release reads {FORMAT}")]
    OtherFormat(Value),
    #[error("it holds no {} receipt", receipt::FORMAT)]
    NoReceipt,
    #[error("the call was changed: it does not hash to the context_id in the Commitment")]
    CallChanged,
    #[error("the ballots, or some other part beside the receipt, were changed")]
    FileChanged,
    #[error("the Commitment was changed: it does not match its hash")]
    CommitmentChanged,
    #[error("the Commitment contradicts its own reason")]
    Contradiction,
    #[error("something other than signatures was added to its attestations")]
    ForeignAttestation,
    #[error("the signature does not match: the receipt was changed after it was signed")]
    BadSignature,
}

pub fn trusted_keys(jwks: &Value) -> Result<TrustedKeys, KeysError> {
    let mut keys = TrustedKeys::new();
    match receipt::add_jwks(jwks, &mut keys) {
        Ok(0) => Err(KeysError::NoKey),
        Ok(_) => Ok(keys),
        Err(error) => Err(KeysError::Malformed(error.to_string())),
    }
}

pub fn read_keys(path: &Path) -> Result<TrustedKeys, KeysError> {
    let read = || trusted_keys(&json::read_file(path)?);
    read().map_err(|why| KeysError::In(path.to_owned(), why.into()))
}

/// The passkeys in the same file, of those who are enrolled and those who were.
pub fn read_approvers(path: &Path) -> Result<Keyring, KeysError> {
    let read = || {
        let published = serde_json::from_value::<Published>(json::read_file(path)?);
        published.map_err(|why| KeysError::Malformed(why.to_string()))
    };
    let published = read().map_err(|why| KeysError::In(path.to_owned(), why.into()))?;
    Ok(published.approvers.with(&published.former_approvers))
}

/// Checks an exported file, or a runtime's bare receipt.
pub fn check(file: &Value, keys: &TrustedKeys) -> Result<Checked, ReceiptError> {
    let is_bare = file.get("receipt_format").is_some();
    if !is_bare && file["format"] != FORMAT {
        return Err(ReceiptError::OtherFormat(file["format"].clone()));
    }
    let receipt = if is_bare { file } else { &file["receipt"] };
    let signature = signature(receipt, keys)?;
    let reason = reason_in(receipt);
    let call = Call::from_parts(&file["call"]).filter(|_| !is_bare);
    if !is_bare && export(receipt.clone(), call.as_ref()) != *file {
        return Err(match &reason {
            Some(reason)
                if !file["call"].is_null()
                    && call.is_none_or(|call| call.context_id() != reason.context_id) =>
            {
                ReceiptError::CallChanged
            }
            _ => ReceiptError::FileChanged,
        });
    }
    let checked = Checked { receipt: receipt.clone(), signature, reason, call };
    checked.is_consistent().then_some(checked).ok_or(ReceiptError::Contradiction)
}

fn signature(receipt: &Value, keys: &TrustedKeys) -> Result<Signature, ReceiptError> {
    let is_bare_jws = |attestation: &Value| {
        attestation["type"] == "jws"
            && attestation.as_object().is_some_and(|members| members.len() == 2)
    };
    let attestations = receipt["attestations"].as_array().map_or(&[][..], Vec::as_slice);
    // No signature covers this list, so a note could be slipped into it.
    let valid = if attestations.iter().all(is_bare_jws) {
        Ok(Signature::Valid)
    } else {
        Err(ReceiptError::ForeignAttestation)
    };
    if is_veto(receipt) {
        return match jws::holds(receipt, keys) {
            Some(true) => valid,
            Some(false) => Err(ReceiptError::BadSignature),
            None if attestations.is_empty() => Ok(Signature::Unsigned),
            None => Ok(Signature::UnknownKey),
        };
    }
    let verification = receipt::verify(receipt, keys);
    match verification.verdict {
        _ if verification.attestations.contains(&AttestationOutcome::Invalid) => {
            Err(ReceiptError::BadSignature)
        }
        Verdict::Attested => valid,
        Verdict::IntegrityOnly if verification.attestations.is_empty() => Ok(Signature::Unsigned),
        Verdict::IntegrityOnly => Ok(Signature::UnknownKey),
        Verdict::Refused => Err(ReceiptError::NoReceipt),
        _ => Err(ReceiptError::CommitmentChanged),
    }
}

impl Checked {
    pub fn field(&self, key: &str) -> String {
        self.receipt
            .get(key)
            .unwrap_or(&self.receipt["commitment"][key])
            .as_str()
            .unwrap_or_default()
            .to_owned()
    }

    /// Why it proves less than that these people decided this call.
    pub fn doubt(&self) -> Option<&'static str> {
        match self.signature {
            Signature::Unsigned => Some("the receipt is unsigned, so anyone could have written it"),
            Signature::UnknownKey => {
                Some("the receipt is signed by an unknown key: one that --keys does not hold")
            }
            Signature::Valid if self.reason.is_some() && self.call.is_none() => Some(
                "the signature holds, but the file leaves out the call, so only its context_id is known",
            ),
            Signature::Valid => None,
        }
    }

    /// The session's initiator, if the runtime has said under its signature that it checked the reason.
    pub fn witnessed_gate(&self) -> Option<&str> {
        let witnessed = &self.receipt["witnessed"];
        let counts =
            self.signature == Signature::Valid && witnessed["format"] == wire::WITNESS_FORMAT;
        witnessed["initiator"].as_str().filter(|_| counts)
    }

    /// Of every ballot in it, unless its own signature proves more.
    pub fn level(&self) -> Level {
        self.witnessed_gate().map_or(Level::Claimed, |_| Level::Witnessed)
    }

    /// Why it does not show that enough approvals reach `required`.
    pub fn shortfall(&self, required: Level) -> Option<String> {
        let (required_name, name) = (required.name(), self.level().name());
        match &self.reason {
            None => {
                Some(format!("it names no ballots, and {required_name} approvals are required"))
            }
            Some(_) if !self.is_positive() => Some("the call was not approved".to_owned()),
            Some(_) if self.level() < required => {
                let hint =
                    ". Signatures are checked only against a --policy, or the passkeys in --keys";
                let hint = if required == Level::Signed { hint } else { "" };
                Some(format!("its approvals are {name}, and must be {required_name}{hint}"))
            }
            Some(_) => None,
        }
    }

    /// The session was cancelled, so there is no Commitment.
    pub fn is_veto(&self) -> bool {
        is_veto(&self.receipt)
    }

    pub fn is_positive(&self) -> bool {
        self.receipt["commitment"]["outcome_positive"] == true
    }

    fn is_consistent(&self) -> bool {
        let in_scope = |call: &Call| {
            self.field("authority_scope") == wire::authority_scope(call.server(), call.tool())
        };
        let has_votes = |reason: &Reason| {
            !self.is_positive() || tally::approvals(&reason.ballots) >= reason.threshold.max(1)
        };
        self.call.as_ref().is_none_or(in_scope) && self.reason.as_ref().is_none_or(has_votes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtimes_receipt_vectors_hold() {
        let vectors = crate::testing::runtime_vectors("tests/vectors/receipt");
        assert_eq!(vectors.len(), 12);
        for vector in vectors {
            let (name, expected) = (&vector["name"], &vector["expected"]);
            let keys = serde_json::from_value(vector["trusted_keys"].clone()).unwrap();
            let verification = serde_json::json!(receipt::verify(&vector["receipt"], &keys));
            assert_eq!(verification["verdict"], expected["verdict"], "{name}");
            assert_eq!(verification["integrity"], expected["integrity"], "{name}");

            let is_accepted = check(&vector["receipt"], &keys)
                .is_ok_and(|checked| checked.signature == Signature::Valid);
            assert_eq!(is_accepted, expected["verdict"] == "attested", "{name}");
        }
    }
}
