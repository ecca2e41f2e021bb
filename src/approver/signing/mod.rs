//! Signing a vote, and refusing to send an approval that the gate would find void.

mod agent;
mod own_key;

use self::own_key::CannotSign;
pub use self::own_key::{AskPassphrase, OwnKey};
use super::held_call::HeldCall;
use crate::model::keys::Key;
use crate::model::signature::{Assertion, Signature, Signed, Unproven};
use crate::model::tally::{Ballot, Cast, Vote};

#[derive(Debug, thiserror::Error)]
pub enum NotSigned {
    #[error("the policy lists no key for them any more")]
    NoneListed,
    #[error("no key was given. {0}")]
    NoKey(String),
    #[error("the key {0} is not one of theirs in the policy")]
    NotListed(String),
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

/// Saying no must never depend on having a key to hand.
pub async fn signed(
    call: &HeldCall,
    mut ballot: Ballot,
    key: Option<&OwnKey>,
    passkey: Option<Assertion>,
) -> Result<Cast, MustSign> {
    let Some(listed) = call.signing.keys.of(&ballot.voter) else {
        return Ok(Cast { ballot, signature: None });
    };
    ballot.fit_reason();
    let statement = call.poll().sitting.statement(&call.context_id, &ballot);
    let signing = async {
        let by = match passkey {
            Some(assertion) => Signed::Passkey(assertion),
            None => Signed::Ssh(sign_with_ssh(&statement, listed, key).await?),
        };
        call.signing.keys.verify(&ballot.voter, &statement, &by)?;
        Ok(Signature { expires_at_unix_ms: call.signing.expires_at_unix_ms, by })
    };
    match signing.await {
        Ok(signature) => Ok(Cast { ballot, signature: Some(signature) }),
        Err(why) if ballot.vote == Vote::Approve => {
            Err(MustSign { voter: ballot.voter, call: call.label(), why })
        }
        Err(why) => {
            if key.is_some() {
                tracing::warn!("this vote goes unsigned, because {why}");
            }
            Ok(Cast { ballot, signature: None })
        }
    }
}

async fn sign_with_ssh(
    statement: &str,
    listed: &[Key],
    given: Option<&OwnKey>,
) -> Result<String, NotSigned> {
    let is_listed = |key: &_| listed.iter().any(|it| matches!(it, Key::Ssh(it) if it == key));
    match given {
        _ if listed.is_empty() => Err(NotSigned::NoneListed),
        Some(key) if is_listed(&key.public) => Ok(key.sign(statement).await?),
        Some(key) => Err(NotSigned::NotListed(key.public.fingerprint())),
        None => {
            let has_ssh_key = listed.iter().any(|key| matches!(key, Key::Ssh(_)));
            let held = if has_ssh_key { agent::keys().await.ok() } else { None };
            let key = held.into_iter().flatten().find(is_listed);
            let key = key.ok_or_else(|| NotSigned::NoKey(ways_to_sign(listed)))?;
            Ok(OwnKey::in_agent(key).sign(statement).await?)
        }
    }
}

fn ways_to_sign(listed: &[Key]) -> String {
    let way = |key: &Key| match key {
        Key::Ssh(key) => format!("the key {} with --key FILE or in ssh-agent", key.fingerprint()),
        Key::Passkey(key) => format!("their passkey in `macp-mcp inbox` at {}", key.origin),
    };
    format!("Use {}", listed.iter().map(way).collect::<Vec<_>>().join(", or "))
}
