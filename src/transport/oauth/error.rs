use std::io;
use std::path::PathBuf;

use rmcp::transport::auth::AuthError;

/// None holds a token, though some have an authorization server's words.
#[derive(Debug, thiserror::Error)]
pub enum OauthError {
    #[error("nobody is logged in")]
    NoLogin,
    #[error("a renewal of its token has just failed")]
    JustFailed,
    #[error("the login has too few scopes")]
    TooFewScopes,
    #[error("wants more scopes, which the gate will ask for at the next request")]
    Widened,
    #[error("the server refuses the token that its authorization server gave")]
    TokenRefused,
    #[error(
        "the server publishes no OAuth metadata. It may need no login, or a key in bearer_env or headers_env"
    )]
    NoMetadata,
    #[error(
        "the authorization server lets no client register itself; register one there, and give its oauth.client_id"
    )]
    NoRegistration,
    #[error(
        "the client belongs to {was}, and the server now names {is}. If that is right, run `logout` first"
    )]
    OtherIssuer { was: String, is: String },
    #[error("the authorization server has an address that is not HTTPS")]
    Insecure,
    #[error("the authorization server cannot be reached ({0})")]
    Unreachable(String),
    #[error("the authorization server refused: {code}{}", .description.as_ref().map(|it| format!(" ({it})")).unwrap_or_default())]
    Refused { code: String, description: Option<String> },
    #[error("the authorization server answered HTTP {0}, and gave no token")]
    NoToken(u16),
    #[error(
        "oauth.client_key_file has no RSA, P-256 or P-384 private key; an EC key must be in PKCS #8"
    )]
    BadKey,
    #[error("{0}")]
    Protocol(String),
    #[error("{}: {}", .0.display(), .1)]
    Store(PathBuf, io::Error),
    #[error(transparent)]
    Env(#[from] crate::os::env::EnvError),
}

impl From<AuthError> for OauthError {
    fn from(error: AuthError) -> Self {
        let cause = std::error::Error::source(&error).map(|cause| format!(": {cause}"));
        Self::Protocol(format!("{error}{}", cause.unwrap_or_default()))
    }
}
