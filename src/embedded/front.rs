//! What happens to a request before the runtime sees it.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;

use macp_runtime::pb::macp_runtime_service_server::MacpRuntimeServiceServer;

use macp_runtime::security::SecurityLayer;
use macp_runtime::server::MacpServer;

use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{HeaderMap, HeaderValue, Request, Response};
use tonic::server::NamedService;
use tower::Service;

use super::Host;
use super::referee::Referee;
use super::tokens::TokenFile;
use crate::macp::{KNOWS_HEADER, SESSION_HEADER};

use crate::wire::json;

type Server = MacpRuntimeServiceServer<MacpServer>;

#[derive(Clone)]
pub struct Front {
    host: Arc<Host>,
    server: Server,
    /// Without tokens, any bearer value is that identity.
    tokens: Option<Arc<TokenFile>>,
}

impl Front {
    pub fn new(host: Arc<Host>, tokens: Option<TokenFile>) -> Self {
        let referee = Referee { host: host.clone(), has_tokens: tokens.is_some() };
        let mut server = MacpServer::new(host.runtime.clone(), SecurityLayer::dev_mode())
            .with_policy_engine(Arc::new(referee));
        if tokens.is_some() {
            server = server.with_read_only_policies();
        }
        Self { host, server: Server::new(server), tokens: tokens.map(Arc::new) }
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

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Self { host, mut server, tokens } = self.clone();
        Box::pin(async move {
            let mut knows = None;
            if let Some(tokens) = tokens {
                let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
                if let Err(status) = authenticate(&tokens, &method, request.headers_mut()) {
                    return Ok(status.into_http());
                }
                knows = request.headers().get(KNOWS_HEADER).map(|name| has_token(&tokens, name));
            }
            if let Some(id) = request.headers().get(SESSION_HEADER).and_then(|id| id.to_str().ok())
            {
                host.residents.restore(id).await;
            }
            // A client that goes away must not stop the runtime between its disk and its memory.
            let Ok(Ok(mut response)) = tokio::spawn(server.call(request)).await else {
                return Ok(tonic::Status::internal("the request failed").into_http());
            };
            knows.into_iter().for_each(|it| _ = response.headers_mut().insert(KNOWS_HEADER, it));
            Ok(response)
        })
    }
}

fn has_token(tokens: &TokenFile, name: &HeaderValue) -> HeaderValue {
    let is_known = tokens.read().is_ok_and(|known| known.keys().any(|it| it == name));
    HeaderValue::from_static(if is_known { "yes" } else { "no" })
}

/// Puts the token's identity in the token's place. The file is read for each request, so adding
/// and revoking take effect at once.
fn authenticate(
    tokens: &TokenFile,
    method: &str,
    headers: &mut HeaderMap,
) -> Result<(), tonic::Status> {
    let presented =
        headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let digest = presented.map(json::sha256);
    let known = tokens.read().inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
    let name = known
        .into_iter()
        .find(|(_, token)| Some(&token.digest) == digest.as_ref())
        .map(|(name, _)| name);
    let identity = name.and_then(|name| format!("Bearer {name}").parse().ok());
    let identity = identity.ok_or_else(|| tonic::Status::unauthenticated("Unauthenticated"))?;
    if matches!(method, "RegisterExtMode" | "UnregisterExtMode" | "PromoteMode") {
        return Err(tonic::Status::permission_denied("this runtime's modes cannot be changed"));
    }
    headers.insert(AUTHORIZATION, identity);
    Ok(())
}
