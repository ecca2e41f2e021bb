//! What the page asks for. Only a vote or a revocation changes anything, and each is a POST.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Extension, Path, Query};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refusal;
use super::view::{Changes, History, PermitInUse, Request, Summary};
use crate::approver::{Approver, ApproverError, Choice, Feed, HeldCall, Place};
use crate::model::permit::PermitTerms;
use crate::model::tally::Vote;
use crate::text;

/// How long a poll waits for a change. The page takes a longer silence for a stalled link.
const POLL_PATIENCE: Duration = Duration::from_secs(3);

pub struct Desk {
    pub approver: Approver,
    pub feed: Arc<Feed>,
}

#[derive(Deserialize)]
struct Poll {
    /// The version that the page has.
    #[serde(default)]
    since: u64,
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
    #[serde(default)]
    before: String,
}

/// Each request must come with its approver's `Arc<Desk>`.
pub fn routes() -> Router {
    Router::new()
        .route("/api/calls", get(changes))
        .route("/api/calls/{id}", get(request))
        .route("/api/calls/{id}/receipt", get(receipt))
        .route("/api/calls/{id}/vote", post(vote))
        .route("/api/calls/{id}/summary", get(summary))
        .route("/api/calls/{id}/permit", get(permit_covers))
        .route("/api/permits/{id}/revoke", post(revoke))
        .route("/api/history", get(history))
}

async fn changes(Extension(desk): Extension<Arc<Desk>>, Query(poll): Query<Poll>) -> Json<Changes> {
    let mut snapshots = desk.feed.snapshots();
    let change = async { drop(snapshots.wait_for(|now| now.version != poll.since).await) };
    let _ = tokio::time::timeout(POLL_PATIENCE, change).await;
    Json(Changes::since(poll.since, &snapshots.borrow(), desk.approver.name()))
}

async fn request(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<Request>, Refusal> {
    Ok(Json(Request::of(&*desk.call(&id).await?, &desk.approver)))
}

async fn summary(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<Summary>, Refusal> {
    Ok(Json(Summary::of(&*desk.call(&id).await?, desk.approver.name())))
}

async fn history(
    Extension(desk): Extension<Arc<Desk>>,
    search: Result<Query<Search>, QueryRejection>,
) -> Result<Json<History>, Refusal> {
    let Query(Search { q, before }) = search?;
    let not_a_cursor = || Refusal(StatusCode::BAD_REQUEST, format!("{before} is no page's `next`"));
    let place = (!before.is_empty()).then(|| Place::parse(&before).ok_or_else(not_a_cursor));
    let page = desk.approver.history(&q, place.transpose()?, &desk.waiting()).await?;
    Ok(Json(History::of(page, desk.approver.name())))
}

async fn permit_covers(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
    terms: Result<Query<PermitTerms>, QueryRejection>,
) -> Result<Json<Value>, Refusal> {
    let Query(mut terms) = terms?;
    terms.under.take_if(|dir| dir.is_empty());
    let covers = desk.call(&id).await?.permit_covers(&terms)?;
    Ok(Json(json!({"covers": text::visible(&covers)})))
}

async fn revoke(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<PermitInUse>, Refusal> {
    let revoked = desk.approver.revoke(&id).await;
    desk.feed.refresh();
    Ok(Json(PermitInUse::of(&revoked?)))
}

/// The file's text as a JSON string, so that the page saves it without reading its numbers.
async fn receipt(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
) -> Result<Json<String>, Refusal> {
    let logs = crate::evidence::audit::default_folder().ok();
    let file =
        desk.approver.export_receipt(&desk.call(&id).await?.session_id, logs.as_deref()).await?;
    Ok(Json(format!("{}\n", text::visible_json(&format!("{file:#}")))))
}

async fn vote(
    Extension(desk): Extension<Arc<Desk>>,
    Path(id): Path<String>,
    choice: Result<Json<Choice>, JsonRejection>,
) -> Result<Json<Summary>, Refusal> {
    let Json(choice) = choice?;
    if choice.permit.is_some() && choice.vote != Vote::Approve {
        let why = "only an approval can give a permit".to_owned();
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, why));
    }
    let shown = desk.call(&id).await?;
    let decided = desk.approver.send_vote(&shown.session_id, choice).await;
    desk.feed.refresh();
    let mut decided = decided?;
    decided.set_standing(shown.standing());
    Ok(Json(Summary::of(&decided, desk.approver.name())))
}

impl Desk {
    fn waiting(&self) -> HashSet<String> {
        let snapshots = self.feed.snapshots();
        let (snapshot, me) = (snapshots.borrow(), self.approver.name());
        let waiting = snapshot.calls.iter().filter(|(_, (_, call))| call.waits_for(me));
        waiting.map(|(id, _)| id.clone()).collect()
    }

    fn live(&self, id: &str) -> Option<Arc<HeldCall>> {
        let (snapshots, me) = (self.feed.snapshots(), self.approver.name());
        let snapshot = snapshots.borrow();
        let (_, call) = snapshot.calls.get(id).filter(|(_, call)| call.is_put_to(me))?;
        Some(snapshot.as_seen_by(me, call))
    }

    /// A vote must land on the very call that was shown, so no prefix will do.
    async fn call(&self, id: &str) -> Result<Arc<HeldCall>, Refusal> {
        if let Some(call) = self.live(id) {
            return Ok(call);
        }
        match self.approver.read(id).await {
            Ok(call) if call.session_id == id => Ok(call.into()),
            Ok(_) | Err(ApproverError::Refused(_)) => {
                Err(Refusal(StatusCode::NOT_FOUND, format!("the inbox has no call {id}")))
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl From<QueryRejection> for Refusal {
    fn from(bad: QueryRejection) -> Self {
        Self(bad.status(), bad.body_text())
    }
}

impl From<JsonRejection> for Refusal {
    fn from(bad: JsonRejection) -> Self {
        Self(bad.status(), bad.body_text())
    }
}

impl From<ApproverError> for Refusal {
    fn from(error: ApproverError) -> Self {
        let status = match error {
            ApproverError::Refused(_) => StatusCode::CONFLICT,
            ApproverError::TokenRefused | ApproverError::Runtime(_) => StatusCode::BAD_GATEWAY,
        };
        Self(status, error.to_string())
    }
}
