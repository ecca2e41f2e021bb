//! Which part of the gateway a request is for.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use tokio::runtime::Handle;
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
            _ => {
                let page = self.pages.clone().oneshot(request);
                ("pages", self.elsewhere(async { (HEADERS, page.await).into_response() }).await)
            }
        };
        self.metrics.count_request(route, response.status(), start.elapsed());
        response
    }

    async fn elsewhere(&self, work: impl Future<Output = Response> + Send + 'static) -> Response {
        let done = AbortOnDropHandle::new(self.background.spawn(work)).await;
        done.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    }
}

async fn to_runtime(front: Front, request: Request) -> Response {
    let visit = request.extensions().get::<Arc<Visit>>().cloned();
    let Ok(response) = front.oneshot(request.map(tonic::body::Body::new)).await;
    response.extensions().get().zip(visit).map(|(Holder(name), visit)| visit.vouch_for(name));
    response.map(Body::new)
}
