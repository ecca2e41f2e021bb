//! One HTTP request to a server, with its credentials.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Client, Request, Response};
use tokio::time::timeout;
use url::Url;

use super::failure::Failure;
use crate::policy::remote::Address;
use crate::text;
use crate::transport::news::Fate;
use crate::transport::oauth::{Keeper, OauthError, login_command};
use crate::transport::web::{self, ClientFault};

const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_WITHIN: Duration = Duration::from_secs(2);
/// A shorter value turns up in ordinary text.
const SHORTEST_SECRET: usize = 8;

pub struct Endpoint {
    pub address: Arc<Address>,
    /// `None` if the policy gives the `Authorization` header.
    pub keeper: Option<Arc<Keeper>>,
    client: Client,
    login_command: String,
}

/// The token that a response's request had.
#[derive(Clone)]
struct SentToken(String);

impl Endpoint {
    pub fn new(address: Address, policy: &Path) -> Result<Self, ClientFault> {
        let address = Arc::new(address);
        Ok(Self {
            client: web::client(&address.url, address.certificates.as_deref())?,
            keeper: Keeper::of(address.clone()).map(Arc::new),
            login_command: login_command(&address.key, policy),
            address,
        })
    }

    /// Only after a 401 is it sent again, once, with a new token.
    pub async fn send(
        &self,
        (method, url): (Method, &Url),
        headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, Failure> {
        let attempt = async |token: Option<String>| {
            let mut request = Request::new(method.clone(), url.clone());
            *request.headers_mut() = self.with_own(headers.clone(), &method, token.as_deref())?;
            *request.body_mut() = body.clone().map(Into::into);
            let mut response = self.client.execute(request).await?;
            token.map(|token| response.extensions_mut().insert(SentToken(token)));
            Ok::<_, Failure>(response)
        };
        let Some(keeper) = &self.keeper else { return attempt(None).await };
        let token = keeper.token().await.map_err(|why| self.unauthorized(why))?;
        let mut response = attempt(token.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let renewed = keeper.renew(token, Some(challenge(&response))).await;
            response = attempt(Some(renewed.map_err(|why| self.unauthorized(why))?)).await?;
        }
        match (response.status(), challenge(&response)) {
            (StatusCode::UNAUTHORIZED, _) => Err(self.unauthorized(keeper.on_new_token_refused())),
            (StatusCode::FORBIDDEN, challenge) if challenge.contains("insufficient_scope") => {
                Err(self.unauthorized(keeper.on_too_few_scopes(challenge).await))
            }
            _ => Ok(response),
        }
    }

    fn with_own(
        &self,
        mut headers: HeaderMap,
        method: &Method,
        token: Option<&str>,
    ) -> Result<HeaderMap, Failure> {
        headers.extend(self.address.headers.clone());
        let accepted = match *method {
            Method::GET => "text/event-stream",
            _ => "application/json, text/event-stream",
        };
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        if method == Method::POST {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if let Some(token) = token {
            let value = HeaderValue::try_from(format!("Bearer {token}"));
            headers
                .insert(AUTHORIZATION, value.map_err(|_| self.unauthorized(OauthError::NoLogin))?);
        }
        Ok(headers)
    }

    fn unauthorized(&self, error: OauthError) -> Failure {
        let command = &self.login_command;
        let (fate, why) = match error {
            OauthError::NoLogin => (Fate::NeedsLogin, format!("needs a login: run `{command}`")),
            OauthError::TooFewScopes => {
                (Fate::NeedsLogin, format!("needs a login with more scopes: run `{command}`"))
            }
            OauthError::Widened => (Fate::NotTaken, error.to_string()),
            // It may quote the authorization server, so a model does not get it.
            _ => {
                tracing::warn!("server {}: {error}", self.address.key);
                (Fate::NotTaken, format!("gave the gate no token; `{command}` says why"))
            }
        };
        Failure::new(fate, why)
    }

    /// The start of an error's body. Servers quote the credentials that they refuse.
    pub async fn complaint(&self, mut response: Response) -> String {
        let token = response.extensions_mut().remove::<SentToken>();
        let body = timeout(ERROR_WITHIN, web::start_of(&mut response, MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let secrets = self.address.secrets().chain(token.map(|token| token.0));
        let secrets = secrets.filter(|secret| secret.len() >= SHORTEST_SECRET);
        let words = String::from_utf8_lossy(&body).into_owned();
        secrets.fold(words, |words, secret| words.replace(&secret, text::MASKED))
    }
}

fn challenge(response: &Response) -> String {
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
    values.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", ")
}
