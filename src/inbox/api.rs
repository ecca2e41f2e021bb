//! What the page asks for. Only a vote changes anything, and that is a POST.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;

use super::Refusal;
use super::view::{Changes, Request, Summary};
use crate::approver::{Approver, ApproverError, Feed, HeldCall};
use crate::model::tally::Vote;

/// How long a poll waits for a change.
const POLL_PATIENCE: Duration = Duration::from_secs(20);

pub struct Desk {
    pub approver: Approver,
    pub feed: Feed,
}

#[derive(Deserialize)]
struct Poll {
    /// The version that the page has.
    #[serde(default)]
    since: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Choice {
    vote: Vote,
    #[serde(default)]
    reason: String,
}

pub fn routes(desk: Desk) -> Router {
    Router::new()
        .route("/api/calls", get(changes))
        .route("/api/calls/{id}", get(request))
        .route("/api/calls/{id}/receipt", get(receipt))
        .route("/api/calls/{id}/vote", post(vote))
        .with_state(Arc::new(desk))
}

async fn changes(State(desk): State<Arc<Desk>>, Query(poll): Query<Poll>) -> Json<Changes> {
    let mut snapshots = desk.feed.snapshots();
    let change = async { drop(snapshots.wait_for(|now| now.version != poll.since).await) };
    let _ = tokio::time::timeout(POLL_PATIENCE, change).await;
    Json(Changes::since(poll.since, &snapshots.borrow(), desk.approver.name()))
}

async fn request(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<Request>, Refusal> {
    Ok(Json(Request::of(&*desk.call(&id)?)))
}

/// The file's text as a JSON string, so that the page saves it without reading its numbers.
async fn receipt(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<String>, Refusal> {
    let logs = crate::evidence::audit::default_folder().ok();
    let file = desk.approver.export_receipt(&desk.call(&id)?.session_id, logs.as_deref()).await?;
    Ok(Json(format!("{}\n", crate::text::visible_json(&format!("{file:#}")))))
}

async fn vote(
    State(desk): State<Arc<Desk>>,
    Path(id): Path<String>,
    choice: Result<Json<Choice>, JsonRejection>,
) -> Result<Json<Summary>, Refusal> {
    let Json(choice) = choice.map_err(|bad| Refusal(bad.status(), bad.body_text()))?;
    // The vote must land on the very call that was shown, so no prefix will do.
    let id = desk.call(&id)?.session_id.clone();
    let decided = desk.approver.decide(&id, choice.vote, &choice.reason).await;
    desk.feed.refresh();
    Ok(Json(Summary::of(&decided?, desk.approver.name())))
}

impl Desk {
    fn call(&self, id: &str) -> Result<Arc<HeldCall>, Refusal> {
        let call = self.feed.snapshots().borrow().calls.get(id).map(|(_, call)| call.clone());
        call.ok_or_else(|| Refusal(StatusCode::NOT_FOUND, format!("the inbox has no call {id}")))
    }
}

impl From<ApproverError> for Refusal {
    fn from(error: ApproverError) -> Self {
        let status = match error {
            ApproverError::Refused(_) => StatusCode::CONFLICT,
            ApproverError::Runtime(_) => StatusCode::BAD_GATEWAY,
        };
        Self(status, error.to_string())
    }
}
