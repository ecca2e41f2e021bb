//! Checking the ballots of one session. Only this file can make a ballot that counts.

use serde::{Deserialize, Serialize};

use super::ballot::{Ballot, Cast, Mode, Vote};
use super::keys::Keyring;
use super::signature::{Seal, Unproven};
use crate::wire::pb::{Envelope, SessionStartPayload};
use crate::wire::{self, json};

/// What a gate announces when some approvers must sign.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signing {
    /// By the gate's clock, so that no runtime has a say in what is signed.
    pub expires_at_unix_ms: i64,
    pub keys: Keyring,
}

/// The session that a signature must name.
#[derive(Clone, Copy, Default)]
pub struct Sitting<'a> {
    pub session_id: &'a str,
    pub expires_at_unix_ms: i64,
}

pub struct Poll<'a> {
    pub sitting: Sitting<'a>,
    pub mode: Mode,
    pub context_id: &'a str,
    pub offers_permit: bool,
    pub keys: &'a Keyring,
}

/// If it approves, its voter has signed it or has no keys.
pub struct Checked(Ballot);

/// It takes only [`Checked`] ballots.
#[derive(Clone, Debug, Default)]
pub struct BallotBox(Vec<Ballot>);

impl Signing {
    pub fn of(start: &SessionStartPayload) -> Self {
        let signing = start.extensions.get(wire::KEYS_EXTENSION);
        signing.and_then(|signing| serde_json::from_slice(signing).ok()).unwrap_or_default()
    }

    pub fn sitting<'a>(&self, session_id: &'a str) -> Sitting<'a> {
        Sitting { session_id, expires_at_unix_ms: self.expires_at_unix_ms }
    }
}

impl Sitting<'_> {
    /// The bytes that an approver signs.
    pub fn statement(self, context_id: &str, ballot: &Ballot) -> String {
        let mut statement = serde_json::json!({
            "format": wire::STATEMENT_FORMAT,
            "session_id": self.session_id,
            "context_id": context_id,
            "voter": ballot.voter,
            "vote": ballot.vote,
            "reason": ballot.reason,
            "expires_at_unix_ms": self.expires_at_unix_ms,
        });
        if let Some(terms) = &ballot.permit {
            statement["permit"] = serde_json::json!(terms);
        }
        json::canonical(&statement)
    }
}

impl Poll<'_> {
    /// Otherwise a reason is only ever words, as it is to a twin.
    fn has_envelopes(&self) -> bool {
        self.offers_permit || !self.keys.is_empty()
    }

    /// The message type and payload that carry `cast`.
    pub fn message(&self, cast: &Cast) -> (&'static str, Vec<u8>) {
        let reason = cast.wire_reason(self.has_envelopes());
        cast.ballot.vote.message(self.mode, self.mode.subject(self.context_id), &reason)
    }

    pub fn read(&self, envelope: &Envelope) -> Option<Checked> {
        let subject = self.mode.subject(self.context_id);
        let mut cast = Cast::read(envelope, self.mode, subject, self.has_envelopes())?;
        cast.ballot.permit.take_if(|_| !self.offers_permit);
        Some(self.check(cast))
    }

    pub fn check(&self, Cast { ballot, signature }: Cast) -> Checked {
        if self.keys.of(&ballot.voter).is_none() {
            return Checked(Ballot { seal: None, ..ballot });
        }
        let proven = signature.ok_or(Unproven::Unsigned).and_then(|signature| {
            let statement = self.sitting.statement(self.context_id, &ballot);
            self.keys.verify(&ballot.voter, &statement, &signature.by)?;
            let is_as_signed = signature.expires_at_unix_ms == self.sitting.expires_at_unix_ms;
            is_as_signed.then_some(signature).ok_or(Unproven::Mismatch)
        });
        Checked(match (proven, ballot.vote) {
            (Ok(signature), _) => {
                Ballot { seal: Some(Seal::Signature(signature.into())), ..ballot }
            }
            // Its words are a stranger's, and must not stand under the approver's name.
            (Err(why), Vote::Approve) => Ballot {
                seal: Some(Seal::Void(why)),
                ..Ballot::new(&ballot.voter, Vote::Abstain, "")
            },
            (Err(why), _) => Ballot { seal: Some(Seal::Unverified(why)), ..ballot },
        })
    }
}

impl Checked {
    pub fn voter(&self) -> &str {
        &self.0.voter
    }

    /// What stands in the place of any ballot of someone who has lost their access.
    pub fn revoked(voter: &str) -> Self {
        let seal = Some(Seal::Void(Unproven::Revoked));
        Self(Ballot { seal, ..Ballot::new(voter, Vote::Abstain, "") })
    }
}

impl From<Checked> for Ballot {
    fn from(checked: Checked) -> Self {
        checked.0
    }
}

impl BallotBox {
    pub fn put(&mut self, ballot: Checked) {
        self.0.push(ballot.0);
    }

    pub fn empty(&mut self) -> impl Iterator<Item = Checked> + use<> {
        std::mem::take(&mut self.0).into_iter().map(Checked)
    }
}

impl std::ops::Deref for BallotBox {
    type Target = [Ballot];

    fn deref(&self) -> &[Ballot] {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_contracts_vectors_hold_in_both_modes() {
        let vectors = include_str!("../../contract/gate/signing-vectors.json");
        let (signing, vectors): (Signing, Value) =
            (serde_json::from_str(vectors).unwrap(), serde_json::from_str(vectors).unwrap());
        assert_eq!(json!(signing.keys), vectors["keys"]);
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let (session_id, context_id) =
            (&text(&vectors["session_id"]), &text(&vectors["context_id"]));
        let (cases, sitting) = (vectors["cases"].as_array().unwrap(), signing.sitting(session_id));
        assert!(cases.len() > 30);
        for (case, mode) in cases.iter().flat_map(|it| [(it, Mode::Quorum), (it, Mode::Decision)]) {
            let vote: Vote = serde_json::from_value(case["vote"].clone()).unwrap();
            let (kind, payload) =
                vote.message(mode, mode.subject(context_id), &case["envelope"].to_string());
            let (message_type, sender) = (kind.into(), text(&case["voter"]));
            let envelope = Envelope { message_type, sender, payload, ..Envelope::default() };
            let poll = Poll { sitting, mode, context_id, offers_permit: true, keys: &signing.keys };
            let ballot = Ballot::from(poll.read(&envelope).unwrap());
            let (finding, counts_as) = match &ballot.seal {
                Some(Seal::Signature(_)) => {
                    assert_eq!(sitting.statement(context_id, &ballot), case["statement"]);
                    (json!("signed"), vote)
                }
                Some(Seal::Void(why)) => (json!(why), Vote::Abstain),
                Some(Seal::Unverified(why)) => (json!(why), Vote::Reject),
                None => panic!("it was not checked"),
            };
            assert_eq!((&finding, ballot.vote), (&case["finding"], counts_as), "{}", case["name"]);
            assert_eq!(serde_json::from_value::<Ballot>(json!(ballot)).unwrap(), ballot);
        }
    }
}
