//! Giving access, and taking it away. A secret is returned once, and cannot be had again.

use super::access_log::Happening;
use super::file::TokenFile;
use super::roster::{Lapsing, Member, Revocation, Role, Roster};
use crate::embedded::HostError;
use crate::model::keys::{Key, MAX_KEYS};
use crate::os::clock;
use crate::wire::json;

const MAX_NAME_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum TeamError {
    #[error(transparent)]
    File(#[from] HostError),
    #[error("cannot make a secret: {0}")]
    Random(#[from] getrandom::Error),
    #[error(
        "{0:?} cannot be an identity: use up to {MAX_NAME_BYTES} characters of printable ASCII without spaces"
    )]
    BadIdentity(String),
    #[error("{0} already has a token: rotate it, or revoke it first")]
    HasToken(String),
    #[error("{0} has no token")]
    HasNoToken(String),
    #[error("{0} has the role {1}, and one name has one role")]
    OtherRole(String, Role),
    #[error("only an agent has an owner: pass --role agent")]
    OwnerOfNoAgent,
    #[error("this invitation has been used, replaced or revoked, or has lapsed: ask for a new one")]
    NotInvited,
    #[error("that passkey is enrolled already")]
    KeyTaken,
    #[error("{0} has {MAX_KEYS} passkeys, which is the limit: revoke them, and invite them again")]
    TooManyKeys(String),
}

pub fn new_secret() -> Result<String, getrandom::Error> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map(|()| hex::encode(secret))
}

fn new_token() -> Result<String, getrandom::Error> {
    new_secret().map(|secret| format!("macp_{secret}"))
}

fn check_name(name: &str) -> Result<(), TeamError> {
    let is_fit = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_graphic());
    is_fit.then_some(()).ok_or_else(|| TeamError::BadIdentity(name.to_owned()))
}

fn lapsing(digest: String, after_ms: u64) -> Lapsing {
    Lapsing { digest, expires_at_unix_ms: clock::wall_ms().saturating_add_unsigned(after_ms) }
}

/// The member of that name, who is new unless they are there.
fn admit<'a>(roster: &'a mut Roster, name: &str, role: Option<Role>) -> &'a mut Member {
    let now = clock::wall_ms();
    let new = Member { created_at_unix_ms: now, role, ..Member::default() };
    for spell in roster.revoked.iter_mut().filter(|spell| spell.name == name && new.may_vote()) {
        spell.until_unix_ms.get_or_insert(now);
    }
    roster.members.entry(name.to_owned()).or_insert(new)
}

impl TokenFile {
    pub fn add(
        &self,
        name: &str,
        role: Option<Role>,
        owner: Option<&str>,
    ) -> Result<String, TeamError> {
        [name].into_iter().chain(owner).try_for_each(check_name)?;
        if owner.is_some() && role != Some(Role::Agent) {
            return Err(TeamError::OwnerOfNoAgent);
        }
        let token = new_token()?;
        self.update(|roster| match admit(roster, name, role) {
            Member { digest: Some(_), .. } => Err(TeamError::HasToken(name.to_owned())),
            Member { role: Some(own), .. } if role.is_some_and(|asked| asked != *own) => {
                Err(TeamError::OtherRole(name.to_owned(), *own))
            }
            member => {
                (member.digest, member.owner) = (Some(json::sha256(&token)), owner.map(Into::into));
                Ok(())
            }
        })?;
        self.log.by_command(name, Happening::TokenAdded { role, owner });
        Ok(token)
    }

    /// The token that it replaces works for `overlap_ms` more.
    pub fn rotate(&self, name: &str, overlap_ms: u64) -> Result<String, TeamError> {
        let token = new_token()?;
        self.update(|roster| {
            let member = roster.members.get_mut(name).filter(|member| member.digest.is_some());
            let member = member.ok_or_else(|| TeamError::HasNoToken(name.to_owned()))?;
            let earlier = member.digest.replace(json::sha256(&token)).filter(|_| overlap_ms > 0);
            member.earlier = earlier.map(|digest| lapsing(digest, overlap_ms));
            Ok::<_, TeamError>(())
        })?;
        self.log.by_command(name, Happening::TokenRotated { overlap_ms });
        Ok(token)
    }

    /// It replaces any invitation that they have not used.
    pub fn invite(&self, name: &str, life_ms: u64) -> Result<String, TeamError> {
        check_name(name)?;
        let invitation = new_secret()?;
        self.update(|roster| match admit(roster, name, Some(Role::Approver)) {
            Member { role: Some(role), .. } if *role != Role::Approver => {
                Err(TeamError::OtherRole(name.to_owned(), *role))
            }
            member if member.passkeys.len() >= MAX_KEYS => {
                Err(TeamError::TooManyKeys(name.to_owned()))
            }
            member => {
                member.invitation = Some(lapsing(json::sha256(&invitation), life_ms));
                Ok(())
            }
        })?;
        self.log.by_command(name, Happening::Invited { life_ms });
        Ok(invitation)
    }

    /// Spends the invitation, and gives whose it was.
    pub fn enrol(&self, invitation: &str, key: &Key) -> Result<String, TeamError> {
        self.update(|roster| {
            let name = roster.invitee(invitation, clock::wall_ms());
            let name = name.ok_or(TeamError::NotInvited)?.to_owned();
            let id = |key: &Key| key.as_passkey().map(|it| it.credential_id.clone());
            let mut enrolled = roster.members.values().flat_map(Member::keys);
            if enrolled.any(|it| it.fingerprint() == key.fingerprint() || id(&it) == id(key)) {
                return Err(TeamError::KeyTaken);
            }
            let member = admit(roster, &name, Some(Role::Approver));
            member.invitation = None;
            member.passkeys.push(key.to_string());
            Ok(name)
        })
    }

    pub fn revoke(&self, name: &str) -> Result<Member, TeamError> {
        let member = self.update(|roster| {
            let member = roster.members.remove(name);
            let member = member.ok_or_else(|| TeamError::HasNoToken(name.to_owned()))?;
            roster.revoked.extend(member.may_vote().then(|| Revocation {
                name: name.to_owned(),
                at_unix_ms: clock::wall_ms(),
                until_unix_ms: None,
                passkeys: member.passkeys.clone(),
                was_plain: member.role.is_none() && member.passkeys.is_empty(),
            }));
            Ok::<_, TeamError>(member)
        })?;
        self.log.by_command(name, Happening::Revoked);
        Ok(member)
    }
}
