//! A person's login: the authorization code grant, with PKCE.

use rmcp::transport::auth::OAuthClientConfig;
use url::Url;

use super::authority::Authority;
use super::error::OauthError;
use super::keeper::Keeper;
use super::store::{Issuer, Tokens};
use crate::os::clock;
use crate::policy::remote::Client;

/// It waits for the person's browser to come back.
pub struct Login<'a> {
    /// Where the person goes.
    pub link: Url,
    pub scopes: Vec<String>,
    keeper: &'a Keeper,
    authority: Authority,
    issuer: Issuer,
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl<'a> Login<'a> {
    pub async fn begin(
        keeper: &'a Keeper,
        client: &Client,
        redirect: &Url,
    ) -> Result<Self, OauthError> {
        let record = keeper.store()?.read()?;
        let mut authority = keeper.courier.discover(&keeper.oauth, &record).await?;
        let scopes = authority.scopes(&keeper.oauth, &record).await;
        let asked: Vec<_> = scopes.iter().map(String::as_str).collect();
        let takes_documents = authority.says("client_id_metadata_document_supported") == true;
        let mut own_secret = None;
        let config = match client {
            Client::Registered { id, secret } => {
                let mut config = OAuthClientConfig::new(id, redirect.as_str());
                config.client_secret = secret.clone();
                config
            }
            Client::New { metadata_url: Some(url) } if takes_documents => {
                OAuthClientConfig::new(url.as_str(), redirect.as_str())
            }
            Client::New { .. } if authority.metadata.registration_endpoint.is_none() => {
                return Err(OauthError::NoRegistration);
            }
            Client::New { .. } => {
                let registering =
                    authority.manager.register_client("macp-mcp", redirect.as_str(), &asked);
                let config = registering.await.map_err(|why| match authority.is_published {
                    true => why.into(),
                    false => OauthError::NoMetadata,
                })?;
                own_secret = config.client_secret.clone();
                config
            }
        };
        let client_id = config.client_id.clone();
        authority.manager.configure_client(config)?;
        // It is handed to the system to open, so it must be a web page.
        let link = keeper.courier.check(&authority.manager.get_authorization_url(&asked).await?)?;
        let resource = parameter(&link, "resource").unwrap_or_default();
        let issuer =
            Issuer { client_secret: own_secret, ..authority.as_issuer(resource, client_id) };
        Ok(Self { link, scopes, keeper, authority, issuer })
    }

    pub fn issuer(&self) -> &str {
        &self.issuer.name
    }

    /// Any web page can send a browser to the redirect address. Only this login knows its state.
    pub fn is_answered_by(&self, redirected: &Url) -> bool {
        parameter(redirected, "state") == parameter(&self.link, "state")
    }

    /// Stores the tokens.
    pub async fn finish(self, redirected: &Url) -> Result<(), OauthError> {
        let [code, state, iss] = ["code", "state", "iss"].map(|name| parameter(redirected, name));
        let Some(code) = code else {
            // Another issuer's words are not to be shown.
            let is_theirs = iss.is_none_or(|iss| iss == self.issuer.name);
            let said = |name| parameter(redirected, name).filter(|_| is_theirs);
            let code = said("error").unwrap_or_else(|| "it sent no code".to_owned());
            return Err(OauthError::Refused { code, description: said("error_description") });
        };
        let (manager, state) = (&self.authority.manager, state.unwrap_or_default());
        let answer =
            manager.exchange_code_for_token_with_issuer(&code, &state, iss.as_deref()).await?;
        let tokens = Tokens::of(&serde_json::json!(answer)).ok_or(OauthError::NoToken(200))?;
        let store = self.keeper.store()?;
        let (locked, mut record) = (store.lock().await?, store.read()?);
        (record.scopes, record.issuer, record.tokens) =
            (self.scopes, Some(self.issuer), Some(tokens));
        record.logged_in_at_unix_ms = Some(clock::wall_ms());
        locked.write(&mut record).await
    }
}
