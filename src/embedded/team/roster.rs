//! What `tokens.json` holds. Of each secret it has only the digest.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::model::Agent;
use crate::model::keys::{Key, Keyring, Published};
use crate::wire::json;

#[derive(Default, Serialize, Deserialize)]
pub struct Roster {
    format: Format,
    #[serde(rename = "tokens")]
    pub members: BTreeMap<String, Member>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) revoked: Vec<Revocation>,
    /// Names, by the digests of their tokens.
    #[serde(skip)]
    holders: OnceLock<HashMap<String, String>>,
}

#[derive(Default, Serialize, Deserialize)]
enum Format {
    #[default]
    #[serde(rename = "macp-mcp-tokens/1")]
    V1,
    /// A release that knows no roles must refuse it, or an agent's token could vote there.
    #[serde(rename = "macp-mcp-tokens/2")]
    V2,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Someone who was only invited has no token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// It tells this member from an earlier one of the same name.
    pub created_at_unix_ms: i64,
    /// Without one, a token may do all that the runtime offers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The token before the last rotation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier: Option<Lapsing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invitation: Option<Lapsing>,
    /// Each as a line of a policy's `keys`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passkeys: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Lapsing {
    pub digest: String,
    pub expires_at_unix_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Agent,
    Gate,
    Approver,
    Auditor,
}

/// Of someone who could vote.
#[derive(Serialize, Deserialize)]
pub(super) struct Revocation {
    pub name: String,
    pub at_unix_ms: i64,
    /// When the name was given out again.
    pub until_unix_ms: Option<i64>,
    pub passkeys: Vec<String>,
    /// It was a token without a role, and nothing more.
    pub was_plain: bool,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Agent, Self::Gate, Self::Approver, Self::Auditor];

    pub fn name(self) -> &'static str {
        ["agent", "gate", "approver", "auditor"][self as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Lapsing {
    fn is(&self, digest: &str, now: i64) -> bool {
        self.digest == digest && now < self.expires_at_unix_ms
    }
}

impl Member {
    pub fn may_vote(&self) -> bool {
        matches!(self.role, None | Some(Role::Approver))
    }

    pub fn as_agent(&self, name: &str) -> Option<Agent> {
        (self.role == Some(Role::Agent))
            .then(|| Agent { id: name.into(), owner: self.owner.as_deref().map(Into::into) })
    }

    /// Whether the token with this digest is still theirs.
    pub fn holds(&self, digest: &str, now: i64) -> bool {
        self.digest.as_deref() == Some(digest)
            || self.earlier.as_ref().is_some_and(|earlier| earlier.is(digest, now))
    }

    pub fn keys(&self) -> Vec<Key> {
        keys(&self.passkeys)
    }
}

fn keys(lines: &[String]) -> Vec<Key> {
    lines.iter().filter_map(|line| line.parse().ok()).collect()
}

impl Roster {
    pub fn holder(&self, token: &str, now: i64) -> Option<(&str, &Member)> {
        let holders = self.holders.get_or_init(|| {
            let entries = self.members.iter().flat_map(|(name, member)| {
                let earlier = member.earlier.iter().map(|earlier| &earlier.digest);
                member.digest.iter().chain(earlier).map(|digest| (digest.clone(), name.clone()))
            });
            entries.collect()
        });
        let digest = json::sha256(token);
        let (name, member) = self.members.get_key_value(holders.get(&digest)?)?;
        member.holds(&digest, now).then_some((name, member))
    }

    pub fn invitee(&self, invitation: &str, now: i64) -> Option<&str> {
        let digest = json::sha256(invitation);
        let is_invited = |it: &Member| it.invitation.as_ref().is_some_and(|it| it.is(&digest, now));
        self.members.iter().find(|(_, member)| is_invited(member)).map(|(name, _)| name.as_str())
    }

    /// Those of `names` who had no access at some time from `start` to `end`. One who has it back
    /// stays out of a session that was open meanwhile, since their ballot may be a thief's.
    pub fn revoked_among(
        &self,
        names: &[String],
        (start, end): (i64, i64),
        spares_plain: bool,
    ) -> Vec<String> {
        let was_out = |name: &&String| {
            let mut spells = self
                .revoked
                .iter()
                .filter(|it| it.name == **name && !(spares_plain && it.was_plain));
            spells.any(|it| it.at_unix_ms <= end && it.until_unix_ms.is_none_or(|at| at > start))
        };
        names.iter().filter(was_out).cloned().collect()
    }

    pub fn revocations(&self) -> usize {
        self.revoked.len()
    }

    pub fn published(&self) -> Published {
        let enrolled = self.members.iter().filter(|(_, member)| !member.passkeys.is_empty());
        let former = self.revoked.iter().rev().filter(|spell| !spell.passkeys.is_empty());
        let former = former.map(|it| Keyring::from_iter([(it.name.clone(), keys(&it.passkeys))]));
        Published {
            approvers: enrolled.map(|(name, member)| (name.clone(), member.keys())).collect(),
            former_approvers: former.fold(Keyring::default(), |all, one| all.with(&one)),
        }
    }

    /// In the oldest format that can hold it.
    pub(super) fn into_text(mut self) -> serde_json::Result<Vec<u8>> {
        let is_plain = |member: &Member| {
            let Member { digest, created_at_unix_ms, .. } = member.clone();
            digest.is_some()
                && *member == Member { digest, created_at_unix_ms, ..Member::default() }
        };
        self.format = if self.members.values().all(is_plain) { Format::V1 } else { Format::V2 };
        serde_json::to_vec_pretty(&self)
    }
}
