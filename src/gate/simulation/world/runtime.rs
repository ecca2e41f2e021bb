//! The runtime's part: ballots, decisions, and the uses of permits.

use std::sync::Arc;

use super::{Cause, Session, World};
use crate::gate::authority::Given;
use crate::gate::refusal::Refusal;
use crate::gate::simulation::accounts::{Accounts, Licence, Met};
use crate::gate::simulation::permits::{self, Permit};
use crate::gate::switchboard::Event;
use crate::macp::session::Grant;
use crate::model::CallNumber;
use crate::model::call::Call;
use crate::model::permit::{self as model, Issued, PermitTerms};
use crate::model::tally::{self, Ballot, Cast, Mode, Verdict, Vote};
use crate::wire::pb::{Envelope, SessionState};

impl World {
    pub(super) fn vote(&mut self, index: usize, voter: &str, vote: Vote, permit_ms: Option<u64>) {
        let session = &mut self.sessions[index];
        if session.tally.verdict().is_some() {
            return;
        }
        let permit = permit_ms.map(|for_ms| PermitTerms { for_ms, under: None });
        // Even where the rule offers none.
        let ballot = Ballot { permit, ..Ballot::new(voter, vote, "") };
        let reason = Cast { ballot, signature: None }.wire_reason(true);
        let (kind, payload) =
            vote.message(Mode::Quorum, session.tally.call().context_id(), &reason);
        let ballot = Envelope {
            message_type: kind.into(),
            sender: voter.into(),
            payload,
            ..Envelope::default()
        };
        let is_counted = session.tally.count(Default::default(), &ballot);
        session.history.push(ballot);
        session.permits_given.extend((is_counted && vote == Vote::Approve).then_some(permit_ms));
        self.accounts
            .permits
            .rejected
            .extend((is_counted && vote == Vote::Reject).then_some(session.call));
        // One that is being cancelled no longer reports its count.
        if is_counted && !session.is_withdrawn {
            let (call, has_rejection) =
                (session.call, tally::has_rejection(session.tally.ballots()));
            self.tell(Event::Counted { call, awaited: Vec::new(), has_rejection }, Cause::Other);
        }
    }

    pub(super) fn deliver(&mut self, index: usize) {
        let verdict = self.sessions[index].tally.verdict();
        if verdict.is_none() && !self.sessions[index].is_withdrawn {
            return;
        }
        let Session { call, tally, licence, permits_given, .. } = self.sessions.remove(index);
        let refusal = match verdict {
            None => Refusal::cancelled("write", "it was withdrawn").in_session(
                "id",
                tally.ballots(),
                None,
            ),
            Some(_) => Refusal::by_approvers("write", "id"),
        };
        let decision = Grant::uncommitted(&tally, &call.to_string()).ok_or(refusal);
        let is_approved = verdict == Some(Verdict::Approve);
        let for_ms = permits::narrowest(&permits_given)
            .filter(|_| is_approved && self.setting.offers_permits);
        assert_eq!(tally.narrowest_permit().map(|(ms, _)| ms), for_ms);
        let permit = for_ms.map(|for_ms| self.give(tally.call(), &licence, for_ms));
        if is_approved {
            self.accounts.licences.insert(call, licence);
        }
        self.tell(Event::Decided { call, decision, permit }, Cause::Other);
    }

    fn give(&mut self, call: &Call, licence: &Licence, for_ms: u64) -> Given {
        let issued = Arc::new(Issued {
            permit: model::Permit::new(call.server(), call.tool(), for_ms, self.now, Vec::new()),
            granted_by: Vec::new(),
            granted_in: String::new(),
            commitment_hash: String::new(),
            gate_run: String::new(),
            host: None,
            project: None,
            caller: None,
        });
        let Accounts { permits, met, .. } = &mut self.accounts;
        let is_contested = |session: &Session| permits.rejected.contains(&session.call);
        met.extend(
            self.sessions.iter().any(is_contested).then_some(Met::RejectedCallBesideANewPermit),
        );
        permits.given.push(Permit {
            issued: issued.clone(),
            caller: licence.caller,
            server: call.server().to_owned(),
            rule: licence.rule,
            until: self.now + for_ms as i64,
            is_revoked: false,
            gate_knows_it_is_over: false,
            last_use: CallNumber::default(),
        });
        Given { issued, folders: Vec::new() }
    }

    pub(super) fn redeem(&mut self, is_reachable: bool) {
        for (permit, number, call) in std::mem::take(&mut self.redeeming) {
            let Accounts { permits, met, .. } = &mut self.accounts;
            let place = permits.place_of(&permit);
            let Permit { issued, is_revoked, gate_knows_it_is_over, .. } = &permits.given[place];
            met.extend(
                (*is_revoked && !gate_knows_it_is_over).then_some(Met::UseAfterAnUnheardRevocation),
            );
            met.extend((!is_reachable).then_some(Met::UseDuringAnOutage));
            let is_granted = is_reachable && !is_revoked;
            let result = is_granted.then(|| Grant::unredeemed(call, issued.clone()));
            permits.redeemed.extend(is_granted.then_some((number, place)));
            let result = result.ok_or(Refusal::session_ended("id", SessionState::Cancelled));
            self.tell(Event::Redeemed { permit, call: number, result }, Cause::Other);
        }
    }

    pub(super) fn expire(&mut self, index: usize) {
        let (call, expired) =
            (self.sessions.remove(index).call, Refusal::session_ended("id", SessionState::Expired));
        self.tell(Event::Decided { call, decision: Err(expired), permit: None }, Cause::Other);
    }
}
