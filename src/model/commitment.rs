//! The commitment hash of RFC-MACP-0013, and the `reason` that the gate puts under it.

use prost::Message;
use prost::encoding::{self, DecodeContext, WireType};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::Agent;
use crate::model::permit::Permit;
use crate::model::tally::{Ballot, Tally};
use crate::wire::json;
use crate::wire::pb::CommitmentPayload;

pub const HASH_LABEL: &str = "macp-commitment-hash/1";
const SUPERSEDES_TAG: u32 = 9;

/// The RFC-MACP-0013 hash of a Commitment's wire bytes.
///
/// `None` if the bytes do not decode, or hold a field that the hash would not cover.
pub fn commitment_hash(wire: &[u8]) -> Option<String> {
    let payload = CommitmentPayload::decode(wire).ok()?;
    only_known_fields(wire, SUPERSEDES_TAG)?;
    Some(hash(&payload))
}

pub fn hash(payload: &CommitmentPayload) -> String {
    json::sha256(format!("{HASH_LABEL}:{}", json::canonical(&fields(payload))))
}

/// The payload under its proto names.
pub fn fields(payload: &CommitmentPayload) -> Value {
    let mut fields = json!({
        "commitment_id": payload.commitment_id,
        "action": payload.action,
        "authority_scope": payload.authority_scope,
        "reason": payload.reason,
        "mode_version": payload.mode_version,
        "policy_version": payload.policy_version,
        "configuration_version": payload.configuration_version,
        "outcome_positive": payload.outcome_positive,
    });
    if let Some(prior) = &payload.supersedes {
        fields["supersedes"] =
            json!({"session_id": prior.session_id, "commitment_hash": prior.commitment_hash});
    }
    fields
}

/// prost drops unknown fields, so they must be looked for in the bytes.
fn only_known_fields(mut wire: &[u8], last_tag: u32) -> Option<()> {
    while !wire.is_empty() {
        let (tag, kind) = encoding::decode_key(&mut wire).ok().filter(|key| key.0 <= last_tag)?;
        if (tag, kind) == (SUPERSEDES_TAG, WireType::LengthDelimited) {
            let length = prost::decode_length_delimiter(&mut wire).ok()?;
            let (reference, rest) = wire.split_at_checked(length)?;
            only_known_fields(reference, 2)?;
            wire = rest;
        } else {
            encoding::skip_field(kind, tag, &mut wire, DecodeContext::default()).ok()?;
        }
    }
    Some(())
}

/// What a gate's Commitment says in its `reason`, so that the hash covers the call and its voters.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reason {
    format: ReasonFormat,
    pub context_id: String,
    pub threshold: usize,
    pub approvers: Vec<String>,
    pub ballots: Vec<Ballot>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audit: Option<Anchor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permit: Option<Permit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Agent>,
}

#[derive(Debug, Serialize, Deserialize)]
enum ReasonFormat {
    #[serde(rename = "macp-gate-reason/1")]
    V1,
}

/// A record of an audit log, whose hash covers every record before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Anchor {
    pub log: String,
    pub seq: u64,
    pub head: String,
}

impl Reason {
    pub fn new(tally: &Tally, caller: Option<Agent>, audit: Option<Anchor>) -> Self {
        Self {
            format: ReasonFormat::V1,
            context_id: tally.call().context_id().to_owned(),
            threshold: tally.approval().threshold,
            approvers: tally.approval().approvers.clone(),
            ballots: tally.ballots().to_vec(),
            audit,
            permit: None,
            caller,
        }
    }

    /// `None` for the free text that a twin writes.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// Those whose ballots it leaves out, because they had lost their access.
    pub fn revoked(&self) -> Vec<String> {
        self.ballots.iter().filter(|it| it.is_revoked()).map(|it| it.voter.clone()).collect()
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("it holds only strings and integers")
    }
}

#[cfg(all(test, feature = "embedded"))]
mod tests {
    use super::*;

    fn encode(fields: &Value) -> Vec<u8> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let payload = CommitmentPayload {
            commitment_id: text(&fields["commitment_id"]),
            action: text(&fields["action"]),
            authority_scope: text(&fields["authority_scope"]),
            reason: text(&fields["reason"]),
            mode_version: text(&fields["mode_version"]),
            policy_version: text(&fields["policy_version"]),
            configuration_version: text(&fields["configuration_version"]),
            outcome_positive: fields["outcome_positive"] == true,
            supersedes: fields.get("supersedes").map(|prior| crate::wire::pb::CommitmentRef {
                session_id: text(&prior["session_id"]),
                commitment_hash: text(&prior["commitment_hash"]),
            }),
        };
        payload.encode_to_vec()
    }

    #[test]
    fn the_runtimes_hash_vectors_hold() {
        let vectors = crate::testing::runtime_vectors("tests/conformance/cmt-hash");
        assert_eq!(vectors.len(), 10);
        for vector in vectors {
            let wire = match vector["wire_hex"].as_str() {
                Some(wire) => hex::decode(wire).unwrap(),
                None => encode(&vector["payload"]),
            };
            let claim = vector.get("claimed_hash").unwrap_or(&vector["hash"]);
            let outcome = match commitment_hash(&wire) {
                None => "cannot_verify",
                Some(hash) if hash == *claim => "match",
                Some(_) => "mismatch",
            };
            assert_eq!(outcome, vector["expected_outcome"].as_str().unwrap_or("match"), "{vector}");
        }
    }
}
