//! Who may use the inbox: its own page, in a browser that was given the link.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::Refusal;

/// Long enough for a browser to start.
const TICKET_LIFE: Duration = Duration::from_secs(120);

const HEADERS: [(&str, &str); 7] = [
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
    port: u16,
    secret: Token,
    ticket: Token,
    ticket_expires: Instant,
    ticket_is_spent: AtomicBool,
}

struct Token(String);

impl Token {
    fn new() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)?;
        Ok(Self(hex::encode(bytes)))
    }

    fn is_bearer_of(&self, headers: &HeaderMap) -> bool {
        let bearer = headers.get(AUTHORIZATION).and_then(|h| h.as_bytes().strip_prefix(b"Bearer "));
        bearer.is_some_and(|bearer| bearer.ct_eq(self.0.as_bytes()).into())
    }
}

impl Guard {
    pub fn new(port: u16) -> Result<Self, getrandom::Error> {
        Ok(Self {
            port,
            secret: Token::new()?,
            ticket: Token::new()?,
            ticket_expires: Instant::now() + TICKET_LIFE,
            ticket_is_spent: AtomicBool::new(false),
        })
    }

    pub fn secret(&self) -> &str {
        &self.secret.0
    }

    pub fn ticket(&self) -> &str {
        &self.ticket.0
    }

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

    fn redeem(&self, headers: &HeaderMap, now: Instant) -> Option<&str> {
        if !self.ticket.is_bearer_of(headers) {
            return None;
        }
        if self.ticket_is_spent.load(Ordering::Relaxed) || now < self.ticket_expires {
            if !self.ticket_is_spent.swap(true, Ordering::Relaxed) {
                return Some(self.secret());
            }
            tracing::warn!(
                "the browser's single-use link was tried a second time; if the first was not you, restart the inbox"
            );
        }
        None
    }
}

pub fn routes(guard: Arc<Guard>) -> Router {
    Router::new().route("/api/secret", post(exchange_ticket)).with_state(guard)
}

async fn exchange_ticket(
    State(guard): State<Arc<Guard>>,
    headers: HeaderMap,
) -> Result<Json<Value>, Refusal> {
    let secret = guard.redeem(&headers, Instant::now()).ok_or_else(unauthorized)?;
    Ok(Json(json!({"secret": secret})))
}

pub async fn require_secret(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    match guard.secret.is_bearer_of(request.headers()) {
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
    Refusal(StatusCode::UNAUTHORIZED, "open the link that `macp-mcp inbox` printed".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_ticket_lapses() {
        let guard = Guard::new(1).unwrap();
        let bearer = format!("Bearer {}", guard.ticket()).parse().unwrap();
        let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
        assert_eq!(guard.redeem(&headers, guard.ticket_expires), None);
        let in_time = guard.ticket_expires - Duration::from_secs(1);
        assert_eq!(guard.redeem(&headers, in_time), Some(guard.secret()));
    }
}
