//! The inbox for a whole team: an invitation, a passkey, and one feed behind everyone's page.

mod sign_ins;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::rejection::JsonRejection;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Json, Router};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use self::sign_ins::SignIns;
use super::lobby::Visit;
use crate::approver::{Approver, Feed, Signer};
use crate::embedded::team::access_log::{Happening, Peer};
use crate::embedded::team::{Roster, TeamError, TokenFile};
use crate::inbox::api::{self, Desk};
use crate::inbox::{Refusal, assets};
use crate::macp::{Client, OBSERVER};
use crate::model::keys::Key;
use crate::model::signature::{Assertion, Signed, Unproven};
use crate::os::clock;
use crate::wire::{self, bearer};

pub struct People {
    origin: String,
    client: Client,
    feed: Arc<Feed>,
    tokens: Arc<TokenFile>,
    sign_ins: Mutex<SignIns>,
    /// How many the feed knows of.
    revocations: AtomicUsize,
}

#[derive(Deserialize)]
struct Answer {
    challenge: String,
    passkey: Assertion,
}

#[derive(Deserialize)]
struct Acceptance {
    invitation: String,
    /// Absent while the page only asks whose it is.
    #[serde(default)]
    line: String,
}

type Reply = Result<Json<Value>, Refusal>;
type Posted<T> = Result<Json<T>, JsonRejection>;

impl People {
    pub fn new(
        client: &Client,
        tokens: Arc<TokenFile>,
        origin: &str,
    ) -> Result<Arc<Self>, getrandom::Error> {
        let feed = Feed::start(Approver::new(client.acting_as(OBSERVER))).into();
        let (origin, client, sign_ins) =
            (origin.to_owned(), client.clone(), SignIns::new()?.into());
        Ok(Arc::new(Self {
            origin,
            client,
            feed,
            tokens,
            sign_ins,
            revocations: AtomicUsize::new(0),
        }))
    }

    pub fn keep_to(&self, roster: &Roster) {
        self.sign_ins().tidy(roster, clock::wall_ms());
        if self.revocations.swap(roster.revocations(), Ordering::Relaxed) != roster.revocations() {
            self.feed.doubt();
        }
    }

    fn sign_ins(&self) -> MutexGuard<'_, SignIns> {
        self.sign_ins.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn roster(&self) -> Result<Arc<Roster>, Refusal> {
        self.tokens.read().map_err(broken)
    }

    fn turn_away(&self, name: &str, why: &str, peer: Peer) -> Refusal {
        self.tokens.log.failure(name, why, Some(peer));
        Refusal(StatusCode::FORBIDDEN, why.to_owned())
    }

    fn let_in(&self, name: &str, key: &Key) -> Reply {
        let secret =
            self.sign_ins().begin(name, key.to_string(), clock::wall_ms()).map_err(broken)?;
        Ok(Json(json!({"secret": secret})))
    }
}

/// The cause may name the server's files, so it goes only to its log.
fn broken(cause: impl std::fmt::Display) -> Refusal {
    tracing::warn!("{cause}");
    Refusal(
        StatusCode::SERVICE_UNAVAILABLE,
        "the gateway has a fault, which its log names".to_owned(),
    )
}

pub fn routes(people: Arc<People>) -> Router {
    let door = Router::new()
        .route("/api/sign-in/challenge", post(challenge))
        .route("/api/sign-in", post(sign_in))
        .route("/api/sign-out", post(sign_out))
        .route("/api/invitation", post(invitee))
        .route("/api/enrol", post(enrol));
    api::routes()
        .route_layer(from_fn_with_state(people.clone(), seat_at_desk))
        .merge(assets::routes(Some(&people.origin)))
        .merge(door.with_state(people))
}

async fn seat_at_desk(
    State(people): State<Arc<People>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let name =
        people.sign_ins().holder(bearer(request.headers()), &*people.roster()?, clock::wall_ms());
    let name =
        name.ok_or(Refusal(StatusCode::UNAUTHORIZED, "sign in with your passkey".to_owned()))?;
    request.extensions().get::<Arc<Visit>>().map(|visit| visit.vouch_for(&name));
    let approver = Approver::signing(
        people.client.acting_as(&name),
        Signer { is_remote: true, ..Signer::default() },
    );
    request.extensions_mut().insert(Arc::new(Desk { approver, feed: people.feed.clone() }));
    Ok(next.run(request).await)
}

async fn challenge(State(people): State<Arc<People>>) -> Reply {
    let challenge = people.sign_ins().challenge(clock::wall_ms()).map_err(broken)?;
    Ok(Json(json!({"format": wire::SIGN_IN_FORMAT, "challenge": challenge})))
}

async fn sign_in(
    State(people): State<Arc<People>>,
    Extension(peer): Extension<Peer>,
    answer: Posted<Answer>,
) -> Reply {
    let (Json(Answer { challenge, passkey }), keys) =
        (answer?, people.roster()?.published().approvers);
    let is_it =
        |key: &Key| key.as_passkey().is_some_and(|it| it.credential_id == passkey.credential_id);
    let Some((name, _)) = keys.iter().find(|(_, keys)| keys.iter().any(is_it)) else {
        return Err(people.turn_away(
            "",
            "that passkey is not enrolled here, or was revoked: ask for an invitation",
            peer,
        ));
    };
    // No vote's statement starts like this, so a sign-in can never pass for one.
    let statement = format!("{} {challenge}", wire::SIGN_IN_FORMAT);
    let key =
        keys.verify(name, &statement, &Signed::Passkey(passkey.clone())).map_err(
            |why| match why {
                Unproven::NoUserVerification => people.turn_away(name, &why.to_string(), peer),
                _ => people.turn_away(
                    name,
                    "the passkey did not sign this challenge at this address",
                    peer,
                ),
            },
        )?;
    if !people.sign_ins().spend(&challenge, clock::wall_ms()) {
        return Err(people.turn_away(
            name,
            "that challenge has lapsed or been used: try again",
            peer,
        ));
    }
    people.tokens.log.by_request(name, Happening::SignedIn { key: key.fingerprint() }, Some(peer));
    people.let_in(name, key)
}

async fn sign_out(State(people): State<Arc<People>>, headers: HeaderMap) -> Json<Value> {
    people.sign_ins().end(bearer(&headers));
    Json(json!({}))
}

impl People {
    /// Reading spends nothing, and takes no lock.
    fn invitee(&self, invitation: &str, peer: Peer) -> Result<String, Refusal> {
        let name = self.roster()?.invitee(invitation, clock::wall_ms()).map(str::to_owned);
        name.ok_or_else(|| self.turn_away("", &TeamError::NotInvited.to_string(), peer))
    }
}

async fn invitee(
    State(people): State<Arc<People>>,
    Extension(peer): Extension<Peer>,
    asked: Posted<Acceptance>,
) -> Reply {
    Ok(Json(json!({"name": people.invitee(&asked?.invitation, peer)?})))
}

async fn enrol(
    State(people): State<Arc<People>>,
    Extension(peer): Extension<Peer>,
    acceptance: Posted<Acceptance>,
) -> Reply {
    let Json(Acceptance { invitation, line }) = acceptance?;
    let name = people.invitee(&invitation, peer)?;
    let is_for_us = |key: &Key| key.as_passkey().is_some_and(|it| it.origin == people.origin);
    let unfit =
        || people.turn_away(&name, &format!("that is no passkey for {}", people.origin), peer);
    let key = line.parse().ok().filter(is_for_us).ok_or_else(unfit)?;
    match tokio::task::block_in_place(|| people.tokens.enrol(&invitation, &key)) {
        Ok(name) => {
            people.tokens.log.by_request(
                &name,
                Happening::Enrolled { key: key.fingerprint() },
                Some(peer),
            );
            people.let_in(&name, &key)
        }
        Err(TeamError::File(cause)) => Err(broken(cause)),
        Err(why) => Err(people.turn_away(&name, &why.to_string(), peer)),
    }
}
