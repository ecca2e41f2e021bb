//! The two requests that an approver makes of `ssh-agent`, as RFC 9987 has them.

use std::io;
use std::time::Duration;

use ssh_key::encoding::{Decode, Decoder, Encode};
use ssh_key::{PublicKey, Signature};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::model::keys::SshKey;
use crate::os;

const LIST: u8 = 11;
const SIGN: u8 = 13;
/// Without it an RSA key signs with SHA-1. Other keys ignore it.
const RSA_SHA2_512: u32 = 4;
const MAX_REPLY_BYTES: u32 = 256 << 10;
const LIST_WITHIN: Duration = Duration::from_secs(10);
/// Someone may have to confirm, or to find their hardware key.
const SIGN_WITHIN: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("no ssh-agent is set up")]
    None,
    #[error("ssh-agent cannot be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("ssh-agent did not answer in time")]
    Silent,
    #[error("ssh-agent refused to sign")]
    Refused,
    #[error("ssh-agent gave an answer that cannot be read")]
    Garbled,
}

impl From<ssh_key::encoding::Error> for AgentError {
    fn from(_: ssh_key::encoding::Error) -> Self {
        Self::Garbled
    }
}

impl From<ssh_key::Error> for AgentError {
    fn from(_: ssh_key::Error) -> Self {
        Self::Garbled
    }
}

pub async fn keys() -> Result<Vec<SshKey>, AgentError> {
    let reply = exchange(LIST, &[], LIST_WITHIN).await?;
    let (mut rest, mut keys) = (Decoder::from_bytes(&reply)?, Vec::new());
    for _ in 0..u32::decode(&mut rest)? {
        let (key, _comment) = (Vec::<u8>::decode(&mut rest)?, Vec::<u8>::decode(&mut rest)?);
        let key = PublicKey::from_bytes(&key).ok();
        keys.extend(key.and_then(|key| SshKey::new(key.key_data().clone()).ok()));
    }
    Ok(keys)
}

pub async fn sign(key: &SshKey, data: &[u8]) -> Result<Signature, AgentError> {
    let mut request = Vec::new();
    key.data().encode_prefixed(&mut request)?;
    data.encode(&mut request)?;
    (if key.data().is_rsa() { RSA_SHA2_512 } else { 0 }).encode(&mut request)?;
    let reply = exchange(SIGN, &request, SIGN_WITHIN).await?;
    Ok(Signature::try_from(Vec::<u8>::decode(&mut Decoder::from_bytes(&reply)?)?.as_slice())?)
}

/// A success has the number after its request's.
async fn exchange(kind: u8, body: &[u8], within: Duration) -> Result<Vec<u8>, AgentError> {
    let asking = async {
        let mut agent = os::connect_ssh_agent().await?.ok_or(AgentError::None)?;
        let length = (body.len() as u32 + 1).to_be_bytes();
        agent.write_all(&[&length[..], &[kind], body].concat()).await?;
        let length = agent.read_u32().await?;
        if !(1..=MAX_REPLY_BYTES).contains(&length) {
            return Err(AgentError::Garbled);
        }
        let mut reply = vec![0; length as usize];
        agent.read_exact(&mut reply).await?;
        if reply.remove(0) == kind + 1 { Ok(reply) } else { Err(AgentError::Refused) }
    };
    timeout(within, asking).await.map_err(|_| AgentError::Silent)?
}
