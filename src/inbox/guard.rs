//! Who may use the inbox: its own page, in a browser that was given the link.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Refusal;
use super::access::Access;
use crate::wire::bearer;

pub const HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
];

pub struct Guard {
    pub port: u16,
    pub access: Access,
}

impl Guard {
    /// The Host check stops a site whose name has been pointed at loopback.
    fn check_origin(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let forbidden = |why: String| Err(Refusal(StatusCode::FORBIDDEN, why));
        let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        if !matches!(name, "127.0.0.1" | "localhost") || port != self.port.to_string() {
            return forbidden(format!("the inbox answers only at 127.0.0.1:{}", self.port));
        }
        if headers.get_all(ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
            return forbidden("the inbox answers only its own page".to_owned());
        }
        Ok(())
    }
}

pub fn routes(guard: Arc<Guard>) -> Router {
    Router::new().route("/api/secret", post(trade)).with_state(guard)
}

async fn trade(
    State(guard): State<Arc<Guard>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let secret =
        guard.access.trade(bearer(&headers).as_bytes(), Instant::now()).ok_or_else(unauthorized)?;
    Ok(Json(json!({"secret": secret})))
}

pub async fn require_secret(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    match guard.access.admits(bearer(request.headers()).as_bytes()) {
        true => next.run(request).await,
        false => unauthorized().into_response(),
    }
}

/// Also puts the protective headers on every response.
pub async fn require_own_origin(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    match guard.check_origin(request.headers()) {
        Ok(()) => (HEADERS, next.run(request).await).into_response(),
        Err(refusal) => (HEADERS, refusal).into_response(),
    }
}

fn unauthorized() -> Refusal {
    let how = "run `macp-mcp inbox`, or open the newest link that it printed";
    Refusal(StatusCode::UNAUTHORIZED, how.to_owned())
}
