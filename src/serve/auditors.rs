//! The check on routes that only an auditor may read.

use std::sync::Arc;

use http::StatusCode;
use http::request::Parts;

use super::lobby::Visit;
use crate::embedded::team::{Role, TokenFile};
use crate::inbox::Refusal;
use crate::os::clock;
use crate::wire::bearer;

/// Gives their name.
pub fn require_auditor(tokens: &TokenFile, request: &Parts) -> Result<String, Refusal> {
    let (roster, token) = (tokens.read().unwrap_or_default(), bearer(&request.headers));
    let why = "this needs the token of an auditor";
    let (name, status) = match roster.holder(token, clock::wall_ms()) {
        Some((name, member)) if member.role == Some(Role::Auditor) => {
            request.extensions.get::<Arc<Visit>>().map(|visit| visit.vouch_for(name));
            return Ok(name.to_owned());
        }
        Some((name, _)) => (name, StatusCode::FORBIDDEN),
        None => ("", StatusCode::UNAUTHORIZED),
    };
    tokens.log.failure(name, why, request.extensions.get().copied());
    Err(Refusal(status, why.to_owned()))
}
