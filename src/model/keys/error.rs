//! Why a line is no key.

/// None quotes the line, which may be a private key that was pasted by mistake.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(
        "is a private key. Give the one line of its .pub file, and keep this out of the policy"
    )]
    Private,
    #[error("is more than one line; give each key as a string of its own")]
    SeveralLines,
    #[error("is neither the line of an SSH .pub file, nor a `passkey` line from the inbox")]
    Unrecognised,
    #[error("is not a whole SSH public key: {0}")]
    Damaged(ssh_key::Error),
    #[error("is of the kind {0}. Use Ed25519, ECDSA P-256 or P-384, RSA, or an `sk-` key")]
    Unsupported(String),
    #[error("is an RSA key of {0} bits, and must have 2048 to 8192")]
    RsaSize(u32),
    #[error("must read `passkey ORIGIN ID KEY`, as the inbox prints it: {0}")]
    Passkey(&'static str),
}
