//! `/healthz` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::request::Parts;
use serde_json::json;
use tokio::time::sleep;

use super::agents::Agents;
use super::auditors::require_auditor;
use super::lobby::Lobby;
use super::metrics::{self, Metrics};
use crate::embedded::Host;
use crate::embedded::team::TokenFile;
use crate::gate::Seats;
use crate::inbox::Refusal;
use crate::macp::Client;

const ASK_RUNTIME_EVERY: Duration = Duration::from_secs(2);

pub struct Health {
    pub seats: Option<Seats>,
    /// The runtime, unless that is elsewhere.
    pub host: Option<Arc<Host>>,
    pub agents: Option<Arc<Agents>>,
    pub tokens: Arc<TokenFile>,
    pub lobby: Arc<Lobby>,
    pub metrics: Arc<Metrics>,
    /// Only this machine can reach it.
    pub is_private: bool,
}

pub fn routes(health: Health) -> Router {
    Router::new()
        .route("/healthz", get(check))
        .route("/metrics", get(count))
        .with_state(health.into())
}

/// A runtime elsewhere is asked ahead of time, so that no stranger can have it asked.
pub async fn watch_runtime(client: Client, metrics: Arc<Metrics>) {
    let mut last = None;
    loop {
        let fault = client.check_identity().await.err().map(|why| why.to_string());
        metrics.runtime_up.set(fault.is_none().into());
        if let Some(why) = fault.as_ref().filter(|_| fault != last) {
            tracing::warn!("calls that need approval will be refused: {why}");
        }
        last = fault;
        sleep(ASK_RUNTIME_EVERY).await;
    }
}

impl Health {
    /// What keeps it from serving any call.
    async fn faults(&self) -> Vec<&'static str> {
        self.host
            .iter()
            .for_each(|it| _ = self.metrics.runtime_up.set((!it.cannot_store()).into()));
        let mut faults =
            Vec::from_iter(self.tokens.read().is_err().then_some("its tokens cannot be read"));
        if let Some(seats) = &self.seats {
            match seats.held_count().await {
                Some(count) => _ = self.metrics.held_calls.set(count as i64),
                None => faults.push("its gate has stopped"),
            }
            faults.extend(seats.has_failing_log().then_some("its audit log cannot be written"));
        }
        faults
    }
}

/// Without its runtime it still serves what needs no approval, and a second gateway would do no better.
async fn check(State(health): State<Arc<Health>>) -> impl IntoResponse {
    let mut faults = health.faults().await;
    let (code, status) = match (faults.is_empty(), health.metrics.runtime_up.get()) {
        (false, _) => (StatusCode::SERVICE_UNAVAILABLE, "failing"),
        (true, 0) => (StatusCode::OK, "degraded"),
        (true, _) => (StatusCode::OK, "ok"),
    };
    faults.extend((health.metrics.runtime_up.get() == 0).then_some(match health.host {
        Some(_) => "its runtime could not store the last message",
        None => "its runtime does not answer, or refuses its token",
    }));
    (code, Json(json!({"status": status, "faults": faults})))
}

async fn count(
    State(health): State<Arc<Health>>,
    request: Parts,
) -> Result<impl IntoResponse, Refusal> {
    if !health.is_private || request.headers.contains_key(AUTHORIZATION) {
        require_auditor(&health.tokens, &request)?;
    }
    let metrics = &health.metrics;
    metrics.healthy.set(health.faults().await.is_empty().into());
    metrics.sessions.set(health.agents.as_ref().map_or(0, |it| it.session_count()) as i64);
    metrics.connections.set(health.lobby.len() as i64);
    metrics
        .failed_sign_ins
        .inner()
        .store(health.tokens.log.failures(), std::sync::atomic::Ordering::Relaxed);
    Ok(([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics.text()))
}
