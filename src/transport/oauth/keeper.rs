//! A server's tokens. The file is their only home, so each gate sees a login or a refresh at once.

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::authority::Courier;
use super::error::OauthError;
use super::grants::Applicant;
use super::store::{Issuer, Record, Store, Tokens};
use crate::os::clock;
use crate::policy::remote::{Address, Client, ClientProof, Grant, Oauth};

/// Only while a login is lacking.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long a request waits for a renewal while its token is still good.
const EARLY_RENEWAL_WITHIN: Duration = Duration::from_secs(2);
const MAX_SCOPES: usize = 200;

pub struct Keeper {
    pub(super) courier: Courier,
    pub(super) oauth: Oauth,
    /// Held by this process's one renewal. It has the time at which one last failed.
    renewing: Mutex<Option<Instant>>,
}

fn has_come(time: Option<i64>) -> bool {
    time.is_some_and(|at| at <= clock::wall_ms())
}

impl Keeper {
    /// `None` for a server that is given an `Authorization` header.
    pub fn of(address: Arc<Address>) -> Option<Self> {
        let oauth = address.oauth.clone()?;
        Some(Self { courier: Courier(address), oauth, renewing: Mutex::default() })
    }

    pub fn grant(&self) -> &Grant {
        &self.oauth.grant
    }

    fn needs_person(&self) -> bool {
        matches!(self.oauth.grant, Grant::Code { .. })
    }

    /// The access token in the store, whatever its age.
    pub fn stored(&self) -> Option<String> {
        Some(self.store().ok()?.read().ok()?.tokens?.access_token)
    }

    /// The token for a request. Without one the request is tried all the same: the server may need none.
    pub async fn token(self: &Arc<Self>) -> Result<Option<String>, OauthError> {
        let record = self.store().and_then(|store| store.read());
        let Some(tokens) = record.ok().and_then(|record| record.tokens) else { return Ok(None) };
        let is_renewable = tokens.refresh_token.is_some() || !self.needs_person();
        if !(is_renewable && has_come(tokens.renew_at_unix_ms)) {
            return Ok(Some(tokens.access_token));
        }
        let renewal = self.renew(Some(tokens.access_token.clone()), None);
        if has_come(tokens.expires_at_unix_ms) {
            return renewal.await.map(Some);
        }
        let renewed = timeout(EARLY_RENEWAL_WITHIN, renewal).await.ok().and_then(Result::ok);
        Ok(renewed.or(Some(tokens.access_token)))
    }

    /// A token in place of `spent`. It runs on if its request is cancelled, since the refresh token
    /// that it uses may work only once.
    pub async fn renew(
        self: &Arc<Self>,
        spent: Option<String>,
        challenge: Option<String>,
    ) -> Result<String, OauthError> {
        let (keeper, asked_at) = (self.clone(), Instant::now());
        let renewal = tokio::spawn(async move {
            let mut failed_at = keeper.renewing.lock().await;
            // Or each of many requests would wait out a failure of its own.
            if failed_at.is_some_and(|at| at > asked_at) {
                return Err(OauthError::JustFailed);
            }
            let renewed = keeper.renew_alone(spent, challenge).await;
            *failed_at = (!matches!(renewed, Ok(_) | Err(OauthError::NoLogin))).then(Instant::now);
            renewed
        });
        renewal.await.unwrap_or(Err(OauthError::NoLogin))
    }

    async fn renew_alone(
        &self,
        spent: Option<String>,
        challenge: Option<String>,
    ) -> Result<String, OauthError> {
        let store = self.store()?;
        let (locked, mut record) = (store.lock().await?, store.read()?);
        // Another request, or another gate, may have been first.
        if let Some(tokens) =
            record.tokens.as_ref().filter(|it| Some(&it.access_token) != spent.as_ref())
        {
            return Ok(tokens.access_token.clone());
        }
        let mut is_changed = challenge.is_some() && challenge != record.challenge;
        record.challenge = challenge.or(record.challenge);
        let renewed = self.fetch_tokens(&mut record).await;
        match &renewed {
            Ok(tokens) => (record.tokens, is_changed) = (Some(tokens.clone()), true),
            Err(OauthError::NoLogin) => is_changed |= record.tokens.take().is_some(),
            Err(_) => {}
        }
        if is_changed {
            locked.write(&mut record).await?;
        }
        Ok(renewed?.access_token)
    }

    async fn fetch_tokens(&self, record: &mut Record) -> Result<Tokens, OauthError> {
        if let Grant::ClientCredentials { client_id, .. } = &self.oauth.grant {
            let authority = self.courier.discover(&self.oauth, record).await?;
            let mut scopes = authority.scopes(&self.oauth, record).await;
            scopes.retain(|scope| scope != "offline_access");
            let issuer = authority.as_issuer(self.courier.resource().into(), client_id.clone());
            let tokens = self.applicant(&issuer).client_credentials(&scopes).await?;
            record.issuer = Some(issuer);
            return Ok(tokens);
        }
        let refresh_token = record.tokens.as_ref().and_then(|it| it.refresh_token.as_ref());
        let (issuer, token) =
            record.issuer.as_ref().zip(refresh_token).ok_or(OauthError::NoLogin)?;
        let is_final = |code: &str| {
            matches!(code, "invalid_grant" | "unauthorized_client" | "bad_refresh_token")
                || (code == "invalid_client" && self.oauth.client_id().is_none())
        };
        match self.applicant(issuer).refresh(token).await {
            Err(OauthError::Refused { code, .. }) if is_final(&code) => Err(OauthError::NoLogin),
            refreshed => refreshed,
        }
    }

    pub fn on_new_token_refused(&self) -> OauthError {
        if self.needs_person() { OauthError::NoLogin } else { OauthError::TokenRefused }
    }

    /// Notes the scopes for the next login, and says what is needed now.
    pub async fn on_too_few_scopes(&self, challenge: String) -> OauthError {
        let noting = async {
            let store = self.store()?;
            let (locked, mut record) = (store.lock().await?, store.read()?);
            let (asked, known) = (
                WWWAuthenticateParams::parse(&challenge, &self.courier.0.url),
                record.scopes.len(),
            );
            record.want(asked.scope.iter().flat_map(|it| it.split_whitespace()).map(str::to_owned));
            record.scopes.truncate(MAX_SCOPES);
            record.challenge = Some(challenge);
            let need = match self.needs_person() {
                true => OauthError::TooFewScopes,
                false if record.scopes.len() == known => OauthError::TokenRefused,
                false => {
                    record.tokens = None;
                    OauthError::Widened
                }
            };
            locked.write(&mut record).await.map(|()| need)
        };
        noting.await.unwrap_or_else(|error| error)
    }

    /// Another gate's refresh is no login, or two gates would keep waking each other.
    pub async fn next_login(&self) {
        let latest = || self.store().ok()?.read().ok()?.logged_in_at_unix_ms;
        let before = latest();
        while latest().is_none_or(|at| Some(at) == before) {
            sleep(LOOK_EVERY).await;
        }
    }

    pub async fn at_rest(&self) {
        drop(self.renewing.lock().await);
    }

    /// Forgets all. `None` if there were no tokens, or else whether they were revoked too.
    pub async fn log_out(&self) -> Result<Option<bool>, OauthError> {
        let store = self.store()?;
        let (locked, record) = (store.lock().await?, store.read()?);
        locked.erase()?;
        drop(locked);
        let Some((issuer, tokens)) = record.issuer.zip(record.tokens) else { return Ok(None) };
        Ok(Some(self.applicant(&issuer).revoke(&tokens).await))
    }

    pub(super) fn store(&self) -> Result<Store, OauthError> {
        Store::of(&self.courier.0.url, self.oauth.client_id())
    }

    fn applicant<'a>(&'a self, issuer: &'a Issuer) -> Applicant<'a> {
        let proof = match &self.oauth.grant {
            Grant::ClientCredentials { proof, .. } => Some(proof.clone()),
            Grant::Code { client: Client::Registered { secret, .. }, .. } => {
                secret.clone().map(ClientProof::Secret)
            }
            Grant::Code { client: Client::New { .. }, .. } => {
                issuer.client_secret.clone().map(ClientProof::Secret)
            }
        };
        Applicant { courier: &self.courier, issuer, proof }
    }
}
