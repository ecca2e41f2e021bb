//! What happens to a request before the runtime sees it, and to its reply after.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use http_body_util::{BodyStream, StreamBody};
use macp_runtime::pb::GetSessionRequest;
use macp_runtime::pb::macp_runtime_service_server::{MacpRuntimeService, MacpRuntimeServiceServer};
use macp_runtime::security::SecurityLayer;
use macp_runtime::server::MacpServer;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response};
use tonic::metadata::MetadataMap;
use tonic::server::{Grpc, NamedService};
use tower::Service;

use super::referee::Referee;
use super::team::access_log::Peer;
use super::team::{Holder, Role, TokenFile};
use super::{Host, Team, followers};
use crate::macp::{Dial, KNOWS_HEADER, OBSERVER, REVOKED_HEADER, SESSION_HEADER};
use crate::os::clock;
use crate::wire::{bearer, pb};

type Server = MacpRuntimeServiceServer<MacpServer>;

const PIPE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Front {
    host: Arc<Host>,
    server: Arc<MacpServer>,
    /// The same runtime, for a reader of every session.
    observed: Arc<MacpServer>,
    /// Its clients are in this process, which has found out who they are.
    is_inside: bool,
}

impl Front {
    pub fn new(host: Arc<Host>) -> Self {
        let server = |security| {
            let server = MacpServer::new(host.runtime.clone(), security)
                .with_policy_engine(Arc::new(Referee { host: host.clone() }));
            Arc::new(if host.team.is_some() { server.with_read_only_policies() } else { server })
        };
        let observer = json!([{"token": OBSERVER, "sender": OBSERVER, "is_observer": true, "can_start_sessions": false}]);
        let observer = SecurityLayer::dev_mode().with_static_tokens(&observer.to_string());
        let observed = server(observer.expect("it is in the runtime's form"));
        Self { server: server(SecurityLayer::dev_mode()), observed, host, is_inside: false }
    }

    /// Serves clients in this process from now on.
    pub fn dial(&self) -> Dial {
        let (connections, incoming) = mpsc::unbounded_channel::<io::Result<_>>();
        let server = tonic::transport::Server::builder()
            .add_service(Self { is_inside: true, ..self.clone() });
        tokio::spawn(server.serve_with_incoming(UnboundedReceiverStream::new(incoming)));
        Arc::new(move || {
            let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
            let _ = connections.send(Ok(ours));
            theirs
        })
    }

    async fn answer(self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        let Self { host, mut server, observed, is_inside } = self;
        let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        let (mut knows, mut holder, mut lease) = (None, None, None);
        if let Some(team) = &host.team {
            if !is_inside {
                let is_stream = method.starts_with("Stream") || method.starts_with("Watch");
                let token = || bearer(request.headers()).to_owned();
                lease = is_stream.then(|| Lease { tokens: team.tokens.clone(), token: token() });
                holder = Some(authenticate(team, &method, &mut request)?);
            }
            if bearer(request.headers()) == OBSERVER {
                server = observed;
            }
            knows = request.headers().get(KNOWS_HEADER).map(|name| can_vote(team, name));
        }
        let session = request.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok());
        let session = session.map(str::to_owned);
        let mut followed = None;
        if let Some(id) = &session {
            host.residents.restore(id).await;
            // The runtime words its own refusal.
            if method == "StreamSession" && can_read(&server, id, request.headers()).await {
                followed = Some(id);
            }
        }
        let leased = |body| lease.iter().fold(body, |body, lease| lease.clone().bound(body));
        let request = request.map(leased);
        let mut response = match (method.as_str(), followed) {
            (_, Some(id)) => followers::serve(&host, id, request).await,
            ("GetReceiptKeys", _) => {
                let keys =
                    tower::service_fn(|_: tonic::Request<pb::GetReceiptKeysRequest>| async {
                        published_keys(&host)
                    });
                Grpc::new(tonic_prost::ProstCodec::default()).unary(keys, request).await
            }
            // A client that goes away must not stop the runtime between its disk and its memory.
            _ => match tokio::spawn(Server::from_arc(server).call(request)).await {
                Ok(Ok(response)) => response,
                _ => return Err(Status::internal("the request failed")),
            },
        };
        holder.map(|holder| response.extensions_mut().insert(holder));
        knows.into_iter().for_each(|it| _ = response.headers_mut().insert(KNOWS_HEADER, it));
        if let Some(id) = session.filter(|_| host.team.is_some() && method != "Send") {
            let names = HeaderValue::try_from(host.revoked_in(&id).await.join(" "));
            response
                .headers_mut()
                .extend(names.map(|it| (http::HeaderName::from_static(REVOKED_HEADER), it)));
        }
        Ok(response.map(leased))
    }
}

/// A stream outlives the check of its token, so that is made again for all that it carries.
#[derive(Clone)]
struct Lease {
    tokens: Arc<TokenFile>,
    token: String,
}

impl Lease {
    /// While the tokens cannot be read, the referee takes no message.
    fn bound(self, body: Body) -> Body {
        Body::new(StreamBody::new(BodyStream::new(body).map(
            move |frame| match self.tokens.read() {
                Ok(roster) if roster.holder(&self.token, clock::wall_ms()).is_none() => {
                    Err(Status::unauthenticated("Unauthenticated"))
                }
                _ => frame,
            },
        )))
    }
}

impl NamedService for Front {
    const NAME: &'static str = Server::NAME;
}

impl Service<Request<Body>> for Front {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let answer = self.clone().answer(request);
        Box::pin(async { Ok(answer.await.unwrap_or_else(Status::into_http)) })
    }
}

/// Whether the runtime would show this client the session.
async fn can_read(server: &MacpServer, id: &str, headers: &HeaderMap) -> bool {
    let mut request = tonic::Request::new(GetSessionRequest { session_id: id.to_owned() });
    *request.metadata_mut() = MetadataMap::from_headers(headers.clone());
    server.get_session(request).await.is_ok()
}

/// The runtime's own, and those that approvers have enrolled.
fn published_keys(host: &Host) -> Result<tonic::Response<pb::GetReceiptKeysResponse>, Status> {
    let unreadable = |error: &dyn std::error::Error| {
        tracing::warn!("the keys cannot be read: {error}");
        Status::unavailable("the server cannot read its keys")
    };
    let mut keys =
        host.storage.keys.current().map_err(|it| unreadable(&it))?.config.keys().to_jwks();
    if let Some(team) = &host.team {
        let enrolled = json!(team.tokens.read().map_err(|it| unreadable(&it))?.published());
        enrolled.as_object().into_iter().flatten().for_each(|(key, ring)| keys[key] = ring.clone());
    }
    Ok(tonic::Response::new(pb::GetReceiptKeysResponse { jwks_json: keys.to_string() }))
}

fn can_vote(team: &Team, name: &HeaderValue) -> HeaderValue {
    let member = |name| Some(team.tokens.read().ok()?.members.get(name)?.may_vote());
    HeaderValue::from_static(if name.to_str().ok().and_then(member) == Some(true) {
        "yes"
    } else {
        "no"
    })
}

/// Puts the token's identity in the token's place.
fn authenticate(team: &Team, method: &str, request: &mut Request<Body>) -> Result<Holder, Status> {
    let roster =
        team.tokens.read().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
    let holder = roster.holder(bearer(request.headers()), clock::wall_ms());
    let Some((name, member)) = holder else {
        let peer = request.extensions().get::<Peer>().copied();
        team.tokens.log.failure("", "the runtime was shown no valid token", peer);
        return Err(Status::unauthenticated("Unauthenticated"));
    };
    let is_reading =
        ["Get", "List", "Watch", "Stream", "Initialize"].iter().any(|it| method.starts_with(it));
    let identity = match (member.role, method) {
        _ if team.gateway.as_deref() == Some(name) => Err("that name is the gateway's own"),
        (Some(Role::Agent), _) => Err("an agent's token is only for /mcp"),
        (_, "RegisterExtMode" | "UnregisterExtMode" | "PromoteMode") => {
            Err("this runtime's modes cannot be changed")
        }
        // The referee refuses whatever the observer sends on a stream.
        (Some(Role::Auditor), _) => {
            is_reading.then_some(OBSERVER).ok_or("an auditor's token only reads")
        }
        _ => Ok(name),
    };
    let identity = format!("Bearer {}", identity.map_err(Status::permission_denied)?).parse();
    let identity = identity.map_err(|_| Status::unauthenticated("Unauthenticated"))?;
    request.headers_mut().insert(AUTHORIZATION, identity);
    Ok(Holder(name.to_owned()))
}
