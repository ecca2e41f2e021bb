//! Approvers' public keys, each written as one line, and what a signature by one of them must be.

mod error;
mod passkey;
mod ssh;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use self::error::KeyError;
pub use self::passkey::Passkey;
pub use self::ssh::SshKey;
use crate::model::signature::{Signed, Unproven};

/// For each approver.
pub const MAX_KEYS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Ssh(SshKey),
    Passkey(Passkey),
}

impl FromStr for Key {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        let mut words = line.split_whitespace();
        match (words.next(), words.next()) {
            _ if line.contains("PRIVATE KEY") => Err(KeyError::Private),
            _ if line.trim().contains(['\n', '\r']) => Err(KeyError::SeveralLines),
            (Some(passkey::WORD), origin) => {
                Passkey::new(origin, words.next(), words.next()).map(Self::Passkey)
            }
            (Some(kind), Some(data)) if ssh::is_kind(kind) => {
                SshKey::parse(kind, data).map(Self::Ssh)
            }
            _ => Err(KeyError::Unrecognised),
        }
    }
}

/// Its line, without any comment.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssh(key) => key.fmt(f),
            Self::Passkey(key) => key.fmt(f),
        }
    }
}

impl Key {
    pub fn as_ssh(&self) -> Option<&SshKey> {
        if let Self::Ssh(key) = self { Some(key) } else { None }
    }

    pub fn as_passkey(&self) -> Option<&Passkey> {
        if let Self::Passkey(key) = self { Some(key) } else { None }
    }

    /// The same however the key is written.
    pub fn fingerprint(&self) -> String {
        match self {
            Self::Ssh(key) => key.fingerprint(),
            Self::Passkey(key) => key.fingerprint(),
        }
    }

    /// Enough to tell it from any other line.
    pub fn label(&self) -> String {
        match self {
            Self::Ssh(key) => format!("SSH key {}", key.fingerprint()),
            Self::Passkey(key) => format!("passkey {} at {}", key.fingerprint(), key.origin),
        }
    }

    fn verify(&self, statement: &str, signed: &Signed) -> Result<(), Unproven> {
        match (self, signed) {
            (Self::Ssh(key), Signed::Ssh(armoured)) => key.verify(statement, armoured),
            (Self::Passkey(key), Signed::Passkey(assertion)) => key.verify(statement, assertion),
            _ => Err(Unproven::UnknownKey),
        }
    }
}

/// The approvers who must sign, each with the keys that may sign for them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keyring(BTreeMap<String, Arc<[Key]>>);

/// What a team's runtime publishes beside its own keys: the passkeys that people have enrolled.
#[derive(Default, Serialize, Deserialize)]
pub struct Published {
    #[serde(default, skip_serializing_if = "Keyring::is_empty")]
    pub approvers: Keyring,
    /// Those that were revoked, which still prove older receipts.
    #[serde(default, skip_serializing_if = "Keyring::is_empty")]
    pub former_approvers: Keyring,
}

impl Keyring {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` for someone who need not sign.
    pub fn of(&self, approver: &str) -> Option<&[Key]> {
        self.0.get(approver).map(|keys| &**keys)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &[Key])> {
        self.0.iter().map(|(name, keys)| (name, &**keys))
    }

    pub fn among(&self, approvers: &[String]) -> Self {
        let held = approvers.iter().filter_map(|name| self.0.get_key_value(name));
        Self(held.map(|(name, keys)| (name.clone(), keys.clone())).collect())
    }

    /// With the keys of `more` after each approver's own, as many as there is room for.
    pub fn with(&self, more: &Self) -> Self {
        let mut all = self.0.clone();
        for (name, keys) in more.iter() {
            let own = self.of(name).unwrap_or_default();
            let keys = own.iter().chain(keys.iter().filter(|key| !own.contains(key)));
            all.insert(name.clone(), keys.take(MAX_KEYS).cloned().collect());
        }
        Self(all)
    }

    /// The key of `approver`'s that signed `statement`.
    pub fn verify(
        &self,
        approver: &str,
        statement: &str,
        signed: &Signed,
    ) -> Result<&Key, Unproven> {
        if signed.is_oversized() {
            return Err(Unproven::Mismatch);
        }
        let mut nearest = Unproven::UnknownKey;
        for key in self.of(approver).unwrap_or_default() {
            match key.verify(statement, signed) {
                Ok(()) => return Ok(key),
                Err(Unproven::UnknownKey) => {}
                // One passkey may be listed at several origins.
                Err(Unproven::OtherOrigin) if nearest != Unproven::UnknownKey => {}
                Err(why) => nearest = why,
            }
        }
        Err(nearest)
    }
}

impl FromIterator<(String, Vec<Key>)> for Keyring {
    fn from_iter<I: IntoIterator<Item = (String, Vec<Key>)>>(approvers: I) -> Self {
        Self(approvers.into_iter().map(|(name, keys)| (name, keys.into())).collect())
    }
}

impl Serialize for Keyring {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let lines = |keys: &[Key]| keys.iter().map(Key::to_string).collect::<Vec<_>>();
        serializer.collect_map(self.iter().map(|(name, keys)| (name, lines(keys))))
    }
}

/// A later release's kind of key is left out, and its approver must still sign.
impl<'de> Deserialize<'de> for Keyring {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let lines = BTreeMap::<String, Vec<String>>::deserialize(deserializer)?;
        let known = |lines: Vec<String>| {
            lines.iter().take(MAX_KEYS).filter_map(|it| it.parse().ok()).collect()
        };
        Ok(lines.into_iter().map(|(name, lines)| (name, known(lines))).collect())
    }
}
