//! What a gate asks of an authorization server with no person present.

use base64::prelude::*;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::authority::Courier;
use super::error::OauthError;
use super::store::{Issuer, Tokens};
use crate::os::clock;
use crate::policy::remote::ClientProof;
use crate::text;

const RENEW_EARLY_MS: i64 = 30_000;
const ASSERTION_SECONDS: i64 = 300;
const SHOWN_CHARS: usize = 200;

/// A client, as it shows itself to its authorization server.
pub struct Applicant<'a> {
    pub courier: &'a Courier,
    pub issuer: &'a Issuer,
    pub proof: Option<ClientProof>,
}

impl Tokens {
    /// From a token endpoint's answer.
    pub fn of(answer: &Value) -> Option<Self> {
        let text = |key| answer[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let seconds = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
        let life_ms = seconds.filter(|it| *it > 0.0).map(|it| (it * 1000.0) as i64);
        let from_now = |ms: i64| clock::wall_ms().saturating_add(ms);
        Some(Self {
            access_token: text("access_token")?,
            refresh_token: text("refresh_token"),
            renew_at_unix_ms: life_ms.map(|ms| from_now(ms - RENEW_EARLY_MS.min(ms / 2))),
            expires_at_unix_ms: life_ms.map(from_now),
        })
    }
}

impl Applicant<'_> {
    pub async fn refresh(&self, token: &str) -> Result<Tokens, OauthError> {
        let tokens = self.grant("refresh_token", ("refresh_token", token)).await?;
        Ok(Tokens { refresh_token: tokens.refresh_token.or(Some(token.to_owned())), ..tokens })
    }

    pub async fn client_credentials(&self, scopes: &[String]) -> Result<Tokens, OauthError> {
        self.grant("client_credentials", ("scope", &scopes.join(" "))).await
    }

    /// Whether the authorization server said that it has revoked them.
    pub async fn revoke(&self, tokens: &Tokens) -> bool {
        let Some(endpoint) = &self.issuer.revocation_endpoint else { return false };
        let mut has_revoked = true;
        for token in tokens.refresh_token.iter().chain([&tokens.access_token]) {
            let answer = self.post(endpoint, &[("token", token)]).await;
            has_revoked &= answer.is_ok_and(|answer| answer.status().is_success());
        }
        has_revoked
    }

    async fn grant(&self, kind: &str, field: (&str, &str)) -> Result<Tokens, OauthError> {
        let fields = [("grant_type", kind), ("resource", &self.issuer.resource), field];
        let response = self.post(&self.issuer.token_endpoint, &fields).await?;
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        // Some quote the token or the secret that they refuse.
        let words = |key: &str| {
            let secret =
                self.proof.iter().map(|(ClientProof::Secret(it) | ClientProof::Key(it))| &**it);
            let secrets = secret.chain((kind == "refresh_token").then_some(field.1));
            let words = secrets.fold(answer[key].as_str()?.to_owned(), |words, it| {
                words.replace(it, text::MASKED)
            });
            Some(text::shorten(&words, SHOWN_CHARS).into_owned())
        };
        Tokens::of(&answer).filter(|_| response.status().is_success()).ok_or_else(|| {
            match words("error") {
                Some(code) => OauthError::Refused { code, description: words("error_description") },
                None => OauthError::NoToken(response.status().as_u16()),
            }
        })
    }

    async fn post(
        &self,
        endpoint: &str,
        fields: &[(&str, &str)],
    ) -> Result<http::Response<Vec<u8>>, OauthError> {
        let mut request = http::Request::post(endpoint)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let id = self.issuer.client_id.clone();
        let own = match &self.proof {
            None => vec![("client_id", id)],
            Some(ClientProof::Secret(secret)) if self.issuer.takes_secret_in_body => {
                vec![("client_id", id), ("client_secret", secret.clone())]
            }
            Some(ClientProof::Secret(secret)) => {
                let pair = [&id, secret].map(|it| String::from_iter(byte_serialize(it.as_bytes())));
                let basic = format!("Basic {}", BASE64_STANDARD.encode(pair.join(":")));
                request = request.header(AUTHORIZATION, basic);
                Vec::new()
            }
            Some(ClientProof::Key(pem)) => vec![
                (
                    "client_assertion_type",
                    "urn:ietf:params:oauth:client-assertion-type:jwt-bearer".into(),
                ),
                ("client_assertion", self.assertion(pem.as_bytes()).ok_or(OauthError::BadKey)?),
            ],
        };
        let fields = fields.iter().filter(|(_, value)| !value.is_empty());
        let form = Serializer::new(String::new()).extend_pairs(fields).extend_pairs(own).finish();
        self.courier.fetch(request.body(form.into_bytes()).or(Err(OauthError::Insecure))?).await
    }

    /// rmcp signs these only with a second library for cryptography.
    fn assertion(&self, pem: &[u8]) -> Option<String> {
        let (Issuer { name, client_id, .. }, now) = (self.issuer, clock::wall_ms() / 1000);
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": name,
            "iat": now, "exp": now + ASSERTION_SECONDS, "jti": uuid::Uuid::new_v4().to_string(),
        });
        let key = EncodingKey::from_rsa_pem(pem).or_else(|_| EncodingKey::from_ec_pem(pem)).ok()?;
        let mut algorithms = [Algorithm::RS256, Algorithm::ES256, Algorithm::ES384].into_iter();
        algorithms.find_map(|it| jsonwebtoken::encode(&Header::new(it), &claims, &key).ok())
    }
}
