//! What a runtime that we host can vouch for, from a session's own history.
//!
//! A Commitment's `reason` is whatever its sender wrote. One that reads as a gate's is compared
//! with what the runtime saw, both before it is accepted and before a receipt says so.

use prost::Message;
use serde_json::{Value, json};

use crate::model::Agent;
use crate::model::Source;
use crate::model::call::Call;
use crate::model::commitment::Reason;
use crate::model::poll::Signing;
use crate::model::request::Request;
use crate::model::tally::{Approval, Mode, RuleNote, Tally, Verdict, has_rejection};
use crate::wire;
use crate::wire::pb::{CommitmentPayload, Envelope, SessionStartPayload};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("its reason reads as a gate's, but does not agree with the session: {0}")]
pub struct Disagreement(&'static str);

fn require(is_so: bool, otherwise: &'static str) -> Result<(), Disagreement> {
    if is_so { Ok(()) } else { Err(Disagreement(otherwise)) }
}

/// A receipt's `witnessed` member, or `None` if the reason is free text. No ballot of anyone
/// `revoked` may count.
pub fn check(
    history: &[Envelope],
    commitment: &Envelope,
    revoked: &[String],
) -> Result<Option<Value>, Disagreement> {
    let Ok(payload) = CommitmentPayload::decode(commitment.payload.as_slice()) else {
        return Ok(None);
    };
    let Some(reason) = Reason::parse(&payload.reason) else { return Ok(None) };
    let (initiator, tally) = counted(history, revoked)?;
    let (call, approval) = (tally.call(), tally.approval());
    require(commitment.sender == initiator, "its sender did not start it")?;
    require(reason.context_id == call.context_id(), "it names another call")?;
    require(
        payload.authority_scope == wire::authority_scope(call.server(), call.tool()),
        "its scope is another tool",
    )?;
    require(reason.caller == caller(history), "it names another caller")?;
    require(reason.revoked() == tally.revoked(), "an approver's access was revoked meanwhile")?;
    require(reason.approvers == approval.approvers, "it names other approvers")?;
    require(reason.threshold == approval.threshold, "it names another threshold")?;
    require(reason.ballots == tally.ballots(), "those are not the ballots that were cast")?;
    let outcome = tally.verdict().map(|verdict| verdict == Verdict::Approve);
    require(outcome == Some(payload.outcome_positive), "the ballots do not give that outcome")?;
    let was_given = |permit| tally.gives(permit);
    require(reason.permit.as_ref().is_none_or(was_given), "the ballots do not give that permit")?;
    Ok(Some(witnessed(initiator)))
}

/// What stands for a receipt of a cancelled session, if its ballots denied the call. It is not yet signed.
pub fn veto(history: &[Envelope], revoked: &[String]) -> Option<Value> {
    let (initiator, tally) = counted(history, revoked).ok()?;
    let (call, approval) = (tally.call(), tally.approval());
    let is_vetoed = approval.veto && has_rejection(tally.ballots());
    (is_vetoed || tally.is_denied_by_cancelling()).then(|| {
        json!({
            "receipt_format": wire::VETO_FORMAT,
            "session_id": history[0].session_id,
            "mode": approval.mode.id(),
            "authority_scope": wire::authority_scope(call.server(), call.tool()),
            "reason": Reason::new(&tally, caller(history), None).to_text(),
            "witnessed": witnessed(initiator),
        })
    })
}

fn caller(history: &[Envelope]) -> Option<Agent> {
    Source::of(&SessionStartPayload::decode(history.first()?.payload.as_slice()).ok()?)?.caller
}

fn witnessed(initiator: &str) -> Value {
    json!({"format": wire::WITNESS_FORMAT, "initiator": initiator})
}

/// The count at its first verdict: ballots may have come after those that decided it.
fn counted<'a>(
    history: &'a [Envelope],
    revoked: &[String],
) -> Result<(&'a str, Tally), Disagreement> {
    let (initiator, mut tally, signing) = question(history)?;
    tally.revoke(revoked);
    for envelope in history {
        if tally.verdict().is_none() {
            tally.count(signing.sitting(&history[0].session_id), envelope);
        }
    }
    Ok((initiator, tally))
}

/// Who started the session, and the count that its approvers were asked for.
fn question(history: &[Envelope]) -> Result<(&str, Tally, Signing), Disagreement> {
    let read = || {
        let first = history.first().filter(|first| first.message_type == "SessionStart")?;
        let (mode, start) = (
            Mode::from_id(&first.mode)?,
            SessionStartPayload::decode(first.payload.as_slice()).ok()?,
        );
        let (asker, request) =
            history.iter().find_map(|it| Some((&it.sender, Request::read(it, mode)?)))?;
        let call = Call::from_preimage(&request.preimage).filter(|call| {
            *asker == first.sender
                && call.context_id() == start.context_id
                && request.subject == mode.subject(&start.context_id)
        })?;
        let (note, signing) = (RuleNote::of(&start), Signing::of(&start));
        let approvers = start.participants.into_iter().filter(|name| *name != first.sender);
        let approval =
            Approval::new(mode, approvers.collect(), Some(request.threshold.or(note.threshold)?))
                .ok()?;
        let keys = signing.keys.clone();
        let approval = Approval { veto: note.veto, permit_ms: note.permit_ms, keys, ..approval };
        Some((first.sender.as_str(), Tally::new(call, approval), signing))
    };
    read().ok_or(Disagreement("its initiator put no such call before approvers"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::tally::Vote;
    use crate::model::tally::tests::envelope;
    use crate::wire::pb::quorum::ApprovalRequestPayload;

    #[test]
    fn every_part_of_a_reason_must_be_what_the_session_shows() {
        let (call, other) =
            (Call::new("s", "t", "{}").unwrap(), Call::new("s", "t", r#"{"a":1}"#).unwrap());
        let id = call.context_id();
        let message = |kind: &str, sender: &str, payload| Envelope {
            mode: Mode::Quorum.id().into(),
            message_type: kind.into(),
            sender: sender.into(),
            payload,
            ..Envelope::default()
        };
        let names = ["alice", "bob", "carol"].map(String::from).to_vec();
        let start = SessionStartPayload {
            participants: names.clone(),
            context_id: id.into(),
            ..Default::default()
        };
        let request = |call: &Call| ApprovalRequestPayload {
            request_id: id.into(),
            details: call.preimage().into(),
            required_approvals: 2,
            ..Default::default()
        };
        let history = [
            message("SessionStart", "gate", start.encode_to_vec()),
            message("ApprovalRequest", "gate", request(&call).encode_to_vec()),
            envelope(Mode::Quorum, id, "alice", Vote::Approve),
            envelope(Mode::Quorum, id, "bob", Vote::Approve),
            envelope(Mode::Quorum, id, "carol", Vote::Reject),
        ];
        let ballot = |voter| json!({"voter": voter, "vote": "approve", "reason": ""});
        let honest = json!({
            "format": "macp-gate-reason/1", "context_id": id, "threshold": 2, "approvers": names, "ballots": [ballot("alice"), ballot("bob")],
            "sender": "gate", "scope": "tools/call:s/t", "positive": true,
        });
        let check = |history: &[Envelope], key: &str, value: Value| {
            let mut claim = honest.clone();
            claim[key] = value;
            let text = |key: &str| claim[key].as_str().unwrap().to_owned();
            let payload = CommitmentPayload {
                reason: claim.to_string(),
                authority_scope: text("scope"),
                outcome_positive: claim["positive"] == true,
                ..Default::default()
            };
            check(history, &message("Commitment", &text("sender"), payload.encode_to_vec()), &[])
        };
        assert_eq!(check(&history, "", Value::Null), Ok(Some(witnessed("gate"))));
        assert_eq!(check(&history, "format", json!("prose")), Ok(None));
        for (key, lie) in [
            ("sender", json!("alice")),
            ("context_id", json!(other.context_id())),
            ("scope", json!("tools/call:s/other")),
            ("caller", json!({"id": "another"})),
            ("threshold", json!(1)),
            ("approvers", json!(["alice", "bob"])),
            ("ballots", json!([ballot("alice"), ballot("carol")])),
            ("ballots", json!([ballot("alice"), ballot("alice")])),
            ("positive", json!(false)),
            ("permit", json!(crate::model::permit::Permit::new("s", "t", 1, 0, Vec::new()))),
        ] {
            assert!(check(&history, key, lie).is_err(), "{key}");
        }
        assert!(check(&history[..3], "ballots", json!([ballot("alice")])).is_err());
        let mut shown_another = history.clone();
        shown_another[1].payload = request(&other).encode_to_vec();
        assert!(check(&shown_another, "", Value::Null).is_err());
        assert_eq!(veto(&history, &[]), None);
    }
}
