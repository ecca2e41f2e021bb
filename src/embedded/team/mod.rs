//! Who belongs to a team's server: their tokens, roles and passkeys, and the log of all that.

pub mod access_log;
mod changes;
mod file;
mod roster;

pub use self::changes::{TeamError, new_secret};
pub use self::file::TokenFile;
pub use self::roster::{Lapsing, Member, Role, Roster};

/// On a reply of the runtime's: whose token the request had.
#[derive(Clone)]
pub struct Holder(pub String);

#[derive(Clone)]
pub struct Team {
    pub tokens: std::sync::Arc<TokenFile>,
    /// The identity of the gate in this process, for which no token may stand.
    pub gateway: Option<String>,
    /// Revoking a token without a role leaves its votes alone. Scripts for `runtime serve` replace
    /// such a token by revoking it and adding another.
    pub spares_plain_tokens: bool,
}
