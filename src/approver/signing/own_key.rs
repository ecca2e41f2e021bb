//! An approver's own SSH key: in a file, or in `ssh-agent`.

use std::io;
use std::path::Path;

use ssh_key::{HashAlg, LineEnding, PrivateKey, SshSig};

use super::agent::{self, AgentError};
use crate::model::keys::{Key, KeyError, SshKey};
use crate::wire::{self, json};

const PASSPHRASE_TRIES: usize = 3;
const OPENSSH_START: &str = "-----BEGIN OPENSSH PRIVATE KEY-----";

/// Not `Debug`: it may hold the private key.
pub struct OwnKey {
    pub(super) public: SshKey,
    /// Without it, `ssh-agent` signs.
    private: Option<PrivateKey>,
}

/// It follows the file's name.
#[derive(Debug, thiserror::Error)]
pub enum KeyFileError {
    #[error(transparent)]
    File(#[from] json::FileError),
    #[error("is not a whole OpenSSH private key: {0}")]
    Damaged(#[from] ssh_key::Error),
    #[error("is a private key in another format. `ssh-keygen -p -f FILE` saves it in OpenSSH's")]
    OtherFormat,
    #[error("is neither an SSH private key nor its .pub file")]
    NoKey,
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error("{0}, and ssh-agent is locked or does not hold it. Add it with `ssh-add`")]
    NotInAgent(&'static str),
    #[error("{0}, and {1}")]
    Agent(&'static str, AgentError),
    #[error("its passphrase cannot be read: {0}")]
    NoPassphrase(io::Error),
    #[error("that is not its passphrase")]
    WrongPassphrase,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotSign {
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error("the key cannot sign: {0}")]
    Key(#[from] ssh_key::Error),
}

pub type AskPassphrase = fn(&Path) -> io::Result<String>;

impl OwnKey {
    /// `ask` is only for an encrypted key that `ssh-agent` does not hold.
    pub async fn open(path: &Path, ask: Option<AskPassphrase>) -> Result<Self, KeyFileError> {
        let text = json::read_text(path)?.0;
        let lines: Vec<_> = text.trim().lines().map(str::trim).collect();
        let Self { public, private } = Self::parse(&lines.join("\n"))?;
        let why_agent = match &private {
            None => "is only the public half of a key",
            Some(_) if public.is_on_hardware() => "is a hardware key",
            Some(key) if key.is_encrypted() => {
                "has a passphrase, which can be typed only at a terminal"
            }
            Some(_) => return Ok(Self { public, private }),
        };
        let locked = private.filter(|_| !public.is_on_hardware());
        match (agent::keys().await, locked.zip(ask)) {
            (Ok(held), _) if held.contains(&public) => Ok(Self::in_agent(public)),
            (_, Some((locked, ask))) => {
                for _ in 0..PASSPHRASE_TRIES {
                    if let Ok(key) = locked.decrypt(ask(path).map_err(KeyFileError::NoPassphrase)?)
                    {
                        return Ok(Self { public, private: Some(key) });
                    }
                }
                Err(KeyFileError::WrongPassphrase)
            }
            (Ok(_), None) => Err(KeyFileError::NotInAgent(why_agent)),
            (Err(error), None) => Err(KeyFileError::Agent(why_agent, error)),
        }
    }

    fn parse(text: &str) -> Result<Self, KeyFileError> {
        if text.starts_with(OPENSSH_START) {
            return Ok(PrivateKey::from_openssh(text)?.try_into()?);
        }
        match text.parse() {
            Ok(Key::Ssh(public)) => Ok(Self::in_agent(public)),
            Err(KeyError::Private) => Err(KeyFileError::OtherFormat),
            Ok(Key::Passkey(_)) | Err(KeyError::Unrecognised | KeyError::SeveralLines) => {
                Err(KeyFileError::NoKey)
            }
            Err(other) => Err(other.into()),
        }
    }

    pub(super) fn in_agent(public: SshKey) -> Self {
        Self { public, private: None }
    }

    /// An armoured SSHSIG.
    pub(super) async fn sign(&self, statement: &str) -> Result<String, CannotSign> {
        let (space, hash, message) = (wire::SSH_NAMESPACE, HashAlg::Sha512, statement.as_bytes());
        let signed = match &self.private {
            Some(key) => SshSig::sign(key, space, hash, message)?,
            None => {
                let data = SshSig::signed_data(space, hash, message)?;
                let signature = agent::sign(&self.public, &data).await?;
                SshSig::new(self.public.data().clone(), space, hash, signature)?
            }
        };
        Ok(signed.to_pem(LineEnding::LF)?)
    }
}

impl TryFrom<PrivateKey> for OwnKey {
    type Error = KeyError;

    fn try_from(key: PrivateKey) -> Result<Self, KeyError> {
        Ok(Self { public: SshKey::new(key.public_key().key_data().clone())?, private: Some(key) })
    }
}
