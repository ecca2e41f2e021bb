//! One HTTP request to a server, with its credentials.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Client, Request, Response};
use tokio::time::timeout;
use url::Url;

use super::failure::Failure;
use super::outgoing::Outgoing;
use super::secrets::Secrets;
use crate::policy::remote::Address;
use crate::transport::news::Fate;
use crate::transport::oauth::{Keeper, OauthError, login_command};
use crate::transport::web::{self, ClientFault};

const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_WITHIN: Duration = Duration::from_secs(2);

pub struct Endpoint {
    pub address: Arc<Address>,
    /// `None` if the policy gives the `Authorization` header.
    pub keeper: Option<Arc<Keeper>>,
    client: Client,
    login_command: String,
    secrets: Mutex<Secrets>,
}

impl Endpoint {
    pub fn new(address: Address, policy: &Path) -> Result<Self, ClientFault> {
        let address = Arc::new(address);
        Ok(Self {
            client: web::client(&address.url, address.certificates.as_deref())?,
            keeper: Keeper::of(address.clone()).map(Arc::new),
            login_command: login_command(&address.key, policy),
            secrets: Secrets::of(&address).into(),
            address,
        })
    }

    /// Only after a 401 is it sent again, once, with a new token.
    pub async fn send(
        &self,
        to: (Method, &Url),
        headers: HeaderMap,
        message: Option<&Outgoing>,
    ) -> Result<Response, Failure> {
        let attempt =
            async |token| self.send_once(to.clone(), headers.clone(), message, token).await;
        let Some(keeper) = &self.keeper else { return attempt(None).await };
        let token = keeper.token().await.map_err(|why| self.unauthorized(why))?;
        let mut response = attempt(token.clone()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let (challenge, words) = (challenge(&response), self.complaint(response).await);
            // A tool that has run may pass on the 401 of a service behind it.
            if challenge.is_empty() && message.is_some_and(|it| it.is_call_refused_by(&words)) {
                let mut own = http::Response::new(words);
                *own.status_mut() = StatusCode::UNAUTHORIZED;
                return Ok(own.into());
            }
            let renewed = keeper.renew(token, Some(challenge)).await;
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

    pub async fn send_once(
        &self,
        (method, url): (Method, &Url),
        headers: HeaderMap,
        message: Option<&Outgoing>,
        token: Option<String>,
    ) -> Result<Response, Failure> {
        token.iter().for_each(|token| self.secrets().note_token(token));
        let mut request = Request::new(method.clone(), url.clone());
        *request.headers_mut() = self.with_own(headers, &method, token.as_deref())?;
        *request.body_mut() = message.map(|message| message.body.clone().into());
        Ok(self.client.execute(request).await?)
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

    /// The start of an error's body, without our credentials.
    pub async fn complaint(&self, mut response: Response) -> String {
        let body = timeout(ERROR_WITHIN, web::start_of(&mut response, MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        self.mask(&body).unwrap_or_else(|| String::from_utf8_lossy(&body).into_owned())
    }

    /// `None` if `bytes` has none of our credentials.
    pub fn mask(&self, bytes: &[u8]) -> Option<String> {
        self.secrets().mask(bytes)
    }

    fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.secrets.lock().expect("no holder of the lock panics")
    }
}

pub fn challenge(response: &Response) -> String {
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
    values.filter_map(|value| value.to_str().ok()).collect::<Vec<_>>().join(", ")
}
