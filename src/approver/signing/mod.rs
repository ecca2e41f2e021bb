//! Signing a vote, and refusing to send an approval that the gate would find void.

mod agent;
mod own_key;
mod sightings;

use std::time::Duration;

use tokio::time::timeout;

use self::agent::AgentError;
use self::own_key::CannotSign;
pub use self::own_key::{AskPassphrase, OwnKey};
use self::sightings::Doubt;
pub use self::sightings::Sightings;
use super::held_call::HeldCall;
use crate::model::keys::{Key, SshKey};
use crate::model::signature::{Assertion, Signature, Signed, Unproven};
use crate::model::tally::{Ballot, Cast, Vote};

/// Others may approve a call while a veto waits for a touch.
const REJECTION_SIGNED_WITHIN: Duration = Duration::from_secs(5);
const KEYS_NAMED: usize = 2;

#[derive(Default)]
pub struct Signer {
    /// Without one, any key of theirs in `ssh-agent` signs.
    pub key: Option<OwnKey>,
    pub sightings: Sightings,
    /// The approver is elsewhere, so this machine's `ssh-agent` is not theirs.
    pub is_remote: bool,
}

#[derive(Debug, thiserror::Error)]
enum NotSigned {
    #[error("the policy lists no key for them any more")]
    NoneListed,
    #[error("no key was given. {0}")]
    NoKey(String),
    #[error("no key was given, and {0}")]
    NoAgent(AgentError),
    #[error("the key {0} is not one of theirs in the policy")]
    NotListed(String),
    #[error(transparent)]
    Doubt(#[from] Doubt),
    #[error(transparent)]
    Failed(#[from] CannotSign),
    #[error("the gate would not count it: {0}")]
    Unproven(#[from] Unproven),
}

#[derive(Debug, thiserror::Error)]
#[error("{voter} must sign an approval of {call}, but {why}. No vote was cast")]
pub struct MustSign {
    voter: String,
    call: String,
    why: NotSigned,
}

impl Signer {
    /// `typed` is the id as the approver gave it. Saying no never depends on having a key to hand.
    pub async fn signed(
        &self,
        (typed, call): (&str, &HeldCall),
        mut ballot: Ballot,
        passkey: Option<Assertion>,
    ) -> Result<Cast, MustSign> {
        let Some(listed) = call.signing.keys.of(&ballot.voter) else {
            return Ok(Cast { ballot, signature: None });
        };
        ballot.fit_reason();
        let statement = call.poll().sitting.statement(&call.context_id, &ballot);
        let signing = async {
            self.sightings.check(typed.trim(), &call.session_id, &call.context_id)?;
            let by = match passkey {
                Some(assertion) => Signed::Passkey(assertion),
                None => Signed::Ssh(self.sign_with_ssh(&statement, listed).await?),
            };
            call.signing.keys.verify(&ballot.voter, &statement, &by)?;
            Ok(Signature { expires_at_unix_ms: call.signing.expires_at_unix_ms, by })
        };
        let signed = match ballot.vote {
            Vote::Approve => signing.await,
            Vote::Reject | Vote::Abstain => timeout(REJECTION_SIGNED_WITHIN, signing)
                .await
                .unwrap_or(Err(CannotSign::Agent(AgentError::Silent).into())),
        };
        match signed {
            Ok(signature) => return Ok(Cast { ballot, signature: Some(signature) }),
            Err(why) if ballot.vote == Vote::Approve => {
                return Err(MustSign { voter: ballot.voter, call: call.label(), why });
            }
            Err(NotSigned::NoKey(_) | NotSigned::NoneListed) => {}
            Err(why) => tracing::warn!("this vote goes unsigned, because {why}"),
        }
        Ok(Cast { ballot, signature: None })
    }

    async fn sign_with_ssh(&self, statement: &str, listed: &[Key]) -> Result<String, NotSigned> {
        let own: Vec<_> = listed.iter().filter_map(Key::as_ssh).collect();
        match &self.key {
            _ if listed.is_empty() => Err(NotSigned::NoneListed),
            Some(key) if own.contains(&&key.public) => Ok(key.sign(statement).await?),
            Some(key) => Err(NotSigned::NotListed(key.public.fingerprint())),
            None => {
                let held = match own.is_empty() || self.is_remote {
                    true => Vec::new(),
                    false => agent::keys().await.or_else(|why| match why {
                        AgentError::None => Ok(Vec::new()),
                        why => Err(NotSigned::NoAgent(why)),
                    })?,
                };
                let key = held.into_iter().find(|key| own.contains(&key));
                let key = key.ok_or_else(|| NotSigned::NoKey(ways_to_sign(&own, listed)))?;
                Ok(OwnKey::in_agent(key).sign(statement).await?)
            }
        }
    }
}

fn ways_to_sign(ssh: &[&SshKey], listed: &[Key]) -> String {
    let named: Vec<_> = ssh.iter().take(KEYS_NAMED).map(|key| key.fingerprint()).collect();
    let more = if ssh.len() > KEYS_NAMED { " and others" } else { "" };
    let by_ssh = (!ssh.is_empty()).then(|| {
        format!("--key FILE or an unlocked ssh-agent (the policy lists {}{more})", named.join(", "))
    });
    let passkey = listed.iter().find_map(Key::as_passkey);
    let by_passkey =
        passkey.map(|key| format!("their passkey in `macp-mcp inbox` at {}", key.origin));
    format!("Use {}", by_passkey.into_iter().chain(by_ssh).collect::<Vec<_>>().join(", or "))
}
