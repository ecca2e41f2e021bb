//! Which part of the gateway a request is for.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tonic::server::NamedService;
use tower::ServiceExt;

use super::agents::Agents;
use super::lobby::{Lobby, Visit};
use super::metrics::Metrics;
use super::site::Site;
use crate::embedded::Front;
use crate::embedded::team::Holder;
use crate::inbox::Refusal;
use crate::inbox::guard::HEADERS;

const MAX_PAGE_BODY_BYTES: usize = 32 << 10;
const PAGE_BODY_WITHIN: Duration = Duration::from_secs(5);

pub struct Routes {
    pub site: Site,
    pub agents: Option<Arc<Agents>>,
    pub front: Option<Front>,
    pub pages: Router,
    pub lobby: Arc<Lobby>,
    pub metrics: Arc<Metrics>,
    pub background: Handle,
}

impl Routes {
    pub async fn answer(&self, request: Request, local: IpAddr) -> Response {
        let (path, start) = (request.uri().path(), Instant::now());
        let is_grpc = path.split('/').nth(1) == Some(Front::NAME);
        // No page can speak gRPC, and a load balancer's check names no host.
        let is_foreign =
            self.site.check(&request, local).err().filter(|_| !is_grpc && path != "/healthz");
        let (route, response) = match (is_foreign, path, &self.agents, &self.front) {
            (Some(why), ..) => {
                ("foreign", (HEADERS, Refusal(StatusCode::FORBIDDEN, why)).into_response())
            }
            (None, "/mcp" | "/mcp/", Some(agents), _) => ("mcp", agents.answer(request).await),
            (None, _, _, Some(front)) if is_grpc => {
                ("runtime", self.elsewhere(to_runtime(front.clone(), request)).await)
            }
            _ => ("pages", self.elsewhere(to_page(self.pages.clone(), request)).await),
        };
        self.metrics.count_request(route, response.status(), start.elapsed());
        response
    }

    async fn elsewhere(&self, work: impl Future<Output = Response> + Send + 'static) -> Response {
        let done = AbortOnDropHandle::new(self.background.spawn(work)).await;
        done.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

async fn to_page(pages: Router, request: Request) -> Response {
    match with_whole_body(request).await {
        Ok(request) => (HEADERS, pages.oneshot(request).await).into_response(),
        Err(refusal) => (HEADERS, refusal).into_response(),
    }
}

/// Anyone may post to a page, so that is bounded in size, in time and in number.
async fn with_whole_body(request: Request) -> Result<Request, Refusal> {
    if request.body().is_end_stream() {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    let refusal = |status, why: &str| Refusal(status, why.to_owned());
    let stranger = head.extensions.get::<Arc<Visit>>().filter(|it| it.is_stranger()).cloned();
    let slot = stranger.as_ref().map(|visit| visit.bodies.try_acquire()).transpose();
    let _slot =
        slot.map_err(|_| refusal(StatusCode::TOO_MANY_REQUESTS, "too many requests at once"))?;
    let bytes = timeout(PAGE_BODY_WITHIN, axum::body::to_bytes(body, MAX_PAGE_BODY_BYTES))
        .await
        .map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "the request's body came too slowly"))?
        .map_err(|_| {
            refusal(StatusCode::PAYLOAD_TOO_LARGE, "the request is too large, or was cut off")
        })?;
    Ok(Request::from_parts(head, bytes.into()))
}

async fn to_runtime(front: Front, request: Request) -> Response {
    let visit = request.extensions().get::<Arc<Visit>>().cloned();
    let Ok(response) = front.oneshot(request.map(tonic::body::Body::new)).await;
    response.extensions().get().zip(visit).map(|(Holder(name), visit)| visit.vouch_for(name));
    response.map(Body::new)
}
