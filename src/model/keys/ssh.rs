//! An SSH public key, which signs as `ssh-keygen -Y sign` does.

use std::fmt;

use ssh_key::public::KeyData;
use ssh_key::{Algorithm, EcdsaCurve, HashAlg, PublicKey, SshSig};

use super::error::KeyError;
use crate::model::signature::Unproven;
use crate::wire;

/// A hardware key ends its signature with a byte of flags and a counter.
const FLAGS_FROM_END: usize = 5;
const USER_PRESENT: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SshKey(PublicKey);

pub(super) fn is_kind(word: &str) -> bool {
    ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start))
}

impl SshKey {
    pub(super) fn parse(kind: &str, data: &str) -> Result<Self, KeyError> {
        if kind.contains("-cert-") {
            return Err(KeyError::Unsupported("certificate".to_owned()));
        }
        let key = PublicKey::from_openssh(&format!("{kind} {data}")).map_err(KeyError::Damaged)?;
        Self::new(key.key_data().clone())
    }

    pub fn new(key: KeyData) -> Result<Self, KeyError> {
        match (key.algorithm(), key.rsa().map(|rsa| rsa.key_size())) {
            _ if key.is_certificate() => Err(KeyError::Unsupported("certificate".to_owned())),
            (_, Some(bits @ (..2048 | 8193..))) => Err(KeyError::RsaSize(bits)),
            (
                Algorithm::Ed25519
                | Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 | EcdsaCurve::NistP384 }
                | Algorithm::Rsa { .. }
                | Algorithm::SkEd25519
                | Algorithm::SkEcdsaSha2NistP256,
                _,
            ) => Ok(Self(key.into())),
            (other, _) => Err(KeyError::Unsupported(other.to_string())),
        }
    }

    pub fn data(&self) -> &KeyData {
        self.0.key_data()
    }

    pub fn is_on_hardware(&self) -> bool {
        self.data().is_sk_ed25519() || self.data().is_sk_ecdsa_p256()
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }

    pub(super) fn verify(&self, statement: &str, armoured: &str) -> Result<(), Unproven> {
        let signature = SshSig::from_pem(armoured).map_err(|_| Unproven::Mismatch)?;
        if signature.public_key() != self.data() {
            return Err(Unproven::UnknownKey);
        }
        self.0
            .verify(wire::SSH_NAMESPACE, statement.as_bytes(), &signature)
            .map_err(|_| Unproven::Mismatch)?;
        let flags = signature.signature_bytes().iter().nth_back(FLAGS_FROM_END - 1);
        match self.is_on_hardware() && flags.is_none_or(|flags| flags & USER_PRESENT == 0) {
            true => Err(Unproven::NoUserVerification),
            false => Ok(()),
        }
    }
}

impl fmt::Display for SshKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.to_openssh().map_err(|_| fmt::Error)?)
    }
}
