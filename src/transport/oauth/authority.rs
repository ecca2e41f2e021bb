//! Finding a server's authorization server, and talking to it.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, OAuthAddressPolicy, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::Value;
use tokio::task::spawn_blocking;
use url::Url;

use super::error::OauthError;
use super::store::{Issuer, Record};
use crate::policy::remote::{Address, Oauth, is_loopback};
use crate::transport::web;

const ANSWER_WITHIN: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Requests on behalf of one server, which chooses where they go. They have none of its headers.
#[derive(Clone)]
pub struct Courier(pub Arc<Address>);

pub struct Authority {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// Otherwise its endpoints are the defaults of revision 2025-03-26.
    pub is_published: bool,
}

impl Courier {
    /// TLS also keeps a server from steering us to a service that trusts this machine.
    pub fn check(&self, url: &str) -> Result<Url, OauthError> {
        let Address { url: server, allows_http, .. } = &*self.0;
        let is_allowed = |url: &Url| match url.scheme() {
            "https" => true,
            "http" if is_loopback(url) => is_loopback(server),
            "http" => {
                *allows_http
                    && OAuthAddressPolicy::new(server).allowing_private_addresses().allows_url(url)
            }
            _ => false,
        };
        Url::parse(url).ok().filter(is_allowed).ok_or(OauthError::Insecure)
    }

    pub async fn fetch(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Vec<u8>>, OauthError> {
        let (url, address) = (self.check(&request.uri().to_string())?, self.0.clone());
        let unreachable = |why| OauthError::Unreachable(web::cause(why));
        // Loading the system's roots is slow, and this may be a gate's own thread.
        let client =
            spawn_blocking(move || web::client(&url, address.certificates.as_deref())).await;
        let client = client.expect("it does not panic");
        let client = client.map_err(|why| OauthError::Unreachable(why.to_string()))?;
        let mut request = reqwest::Request::try_from(request).map_err(unreachable)?;
        *request.timeout_mut() = Some(ANSWER_WITHIN);
        let mut response = client.execute(request).await.map_err(unreachable)?;
        // A server's own address may answer a probe with a stream that never ends.
        let body = match web::is_stream(&response) {
            true => Vec::new(),
            false => web::start_of(&mut response, MAX_ANSWER_BYTES).await.map_err(unreachable)?,
        };
        Ok(http::Response::from(response).map(|_| body))
    }

    /// A client that the policy names stays with the authorization server that first took it.
    pub async fn discover(&self, oauth: &Oauth, record: &Record) -> Result<Authority, OauthError> {
        let courier = Arc::new(self.clone());
        let mut manager =
            AuthorizationManager::new_with_oauth_http_client(self.resource(), courier).await?;
        if let Some(issuer) = &oauth.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let challenge = record.challenge.as_deref().filter(|it| !it.is_empty());
        let found = manager.resolve_metadata_from_challenge(challenge).await?;
        manager.set_metadata(found.metadata.clone());
        let authority = Authority {
            manager,
            metadata: found.metadata,
            is_published: found.source.is_discovered(),
        };
        let is_bound = oauth.client_id().is_some() && oauth.issuer.is_none();
        match record.issuer.as_ref().filter(|was| is_bound && was.name != authority.name()) {
            Some(was) => {
                Err(OauthError::OtherIssuer { was: was.name.clone(), is: authority.name().into() })
            }
            None => Ok(authority),
        }
    }

    /// The query may hold a key, and is no part of what a token is for.
    pub fn resource(&self) -> Url {
        let mut url = self.0.url.clone();
        url.set_query(None);
        url
    }
}

impl OAuthHttpClient for Courier {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.fetch(request.request).await?) })
    }
}

impl Authority {
    pub fn name(&self) -> &str {
        self.metadata.issuer.as_ref().unwrap_or(&self.metadata.token_endpoint)
    }

    pub fn says(&self, key: &str) -> &Value {
        self.metadata.additional_fields.get(key).unwrap_or(&Value::Null)
    }

    /// The policy's, or else those that the server suggests, with any that it has asked for since.
    pub async fn scopes(&self, oauth: &Oauth, record: &Record) -> Vec<String> {
        let mut all = Record::default();
        all.want(match oauth.scopes.is_empty() {
            true => self.manager.select_initial_scopes(&[]).await,
            false => oauth.scopes.clone(),
        });
        // What another authorization server granted means nothing to this one.
        if record.issuer.as_ref().is_none_or(|was| was.name == self.name()) {
            all.want(record.scopes.clone());
        }
        all.scopes
    }

    pub fn as_issuer(&self, resource: String, client_id: String) -> Issuer {
        let methods = self.says("token_endpoint_auth_methods_supported").as_array();
        let takes = |method| methods.is_some_and(|all| all.iter().any(|it| it == method));
        Issuer {
            name: self.name().to_owned(),
            token_endpoint: self.metadata.token_endpoint.clone(),
            revocation_endpoint: self.says("revocation_endpoint").as_str().map(str::to_owned),
            resource,
            client_id,
            client_secret: None,
            takes_secret_in_body: takes("client_secret_post") && !takes("client_secret_basic"),
        }
    }
}
