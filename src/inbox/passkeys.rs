//! What the page needs of the server for passkeys. A browser offers none at 127.0.0.1.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Refusal;
use super::guard::Guard;
use crate::approver::{Approver, HeldCall};
use crate::model::call::Call;
use crate::model::keys::{Key, Passkey};
use crate::wire;

pub struct Passkeys {
    pub guard: Arc<Guard>,
    /// Nobody else listens where a browser may look for `localhost`.
    pub owns_localhost: bool,
    /// The newest that a page has made.
    pub made: watch::Sender<Option<Key>>,
}

/// The page builds the statement from these, so none is marked up for showing.
#[derive(Serialize)]
pub struct ToSign {
    format: &'static str,
    voter: String,
    session_id: String,
    expires_at_unix_ms: i64,
    preimage: String,
    passkeys: Vec<Listed>,
}

#[derive(Serialize)]
struct Listed {
    origin: String,
    credential_id: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Made {
    line: String,
}

impl ToSign {
    /// `None` unless it falls to the page to sign an approval of `call`.
    pub fn of(call: &HeldCall, approver: &Approver) -> Option<Self> {
        let keys = call.signing.keys.of(approver.name()).filter(|_| !approver.has_key())?;
        let listed = |key: &Passkey| Listed {
            origin: key.origin.clone(),
            credential_id: key.credential_id.clone(),
        };
        let passkeys: Vec<_> = keys.iter().filter_map(Key::as_passkey).map(listed).collect();
        passkeys.first()?;
        let whole =
            Call::from_value(call.server.as_ref()?, call.tool.as_ref()?, call.arguments.as_ref()?);
        Some(Self {
            format: wire::STATEMENT_FORMAT,
            voter: approver.name().to_owned(),
            session_id: call.session_id.clone(),
            expires_at_unix_ms: call.signing.expires_at_unix_ms,
            preimage: whole.ok()?.preimage().to_owned(),
            passkeys,
        })
    }
}

pub fn routes(passkeys: Passkeys) -> Router {
    Router::new()
        .route("/api/localhost", post(ticket))
        .route("/api/passkeys", post(announce))
        .with_state(Arc::new(passkeys))
}

/// Lets the page in again under the name `localhost`.
async fn ticket(State(passkeys): State<Arc<Passkeys>>) -> Result<Json<Value>, Refusal> {
    let Guard { port, access } = &*passkeys.guard;
    if !passkeys.owns_localhost {
        let why = format!(
            "a passkey needs localhost:{port}, and another program listens on [::1]:{port}"
        );
        return Err(Refusal(StatusCode::CONFLICT, why));
    }
    let ticket = access.new_ticket(Instant::now());
    let ticket =
        ticket.map_err(|why| Refusal(StatusCode::INTERNAL_SERVER_ERROR, why.to_string()))?;
    Ok(Json(json!({"ticket": ticket})))
}

/// Only a policy can make it count.
async fn announce(
    State(passkeys): State<Arc<Passkeys>>,
    made: Result<Json<Made>, JsonRejection>,
) -> Result<Json<Value>, Refusal> {
    let Json(Made { line }) = made?;
    let Ok(key @ Key::Passkey(_)) = line.parse() else {
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, "that is no passkey".to_owned()));
    };
    passkeys.made.send_replace(Some(key));
    Ok(Json(json!({})))
}
