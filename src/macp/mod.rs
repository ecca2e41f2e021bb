//! Talking to a MACP runtime: where it is, its gRPC client, and the session that ends in a grant.

mod client;
mod connections;
mod error;
pub mod launch;
pub mod session;
mod settings;
mod streams;

pub use self::client::{
    Client, KNOWS_HEADER, LISTED_ENDED_SESSIONS, OBSERVER, REVOKED_HEADER, SESSION_HEADER,
};
pub use self::connections::Dial;
pub use self::error::{Code, Result, RuntimeError};
pub use self::settings::{Location, Settings, Transport};
