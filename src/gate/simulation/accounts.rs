//! What the clients, the approvers and the disk each know, and the checks that need nothing else.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::permits::{Permits, RuleMark};
use super::steps::PERMIT_MS;
use crate::evidence::audit::Entry;
use crate::model::{CallNumber, ConnectionId, Upstream};
use crate::wire::{COMMITMENT_META_KEY, PERMIT_META_KEY};

pub const TTL_MS: i64 = 30_000;

/// The cases that the checks are for. A run that never met one has not checked it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Met {
    GatedRun,
    NextRound,
    RunOnAnotherConnectionOfItsCaller,
    RunOnAServerThatCameBack,
    SameCallAsAnotherCallersApproval,
    SameIdAsAnotherClient,
    AllowedByACondition,
    SupersededByALabel,
    StoppedAfterItsForwardRecord,
    UnreadCancellationDuringAdmission,
    UngatedCallDuringASync,
    RunUnderAPermit,
    WaitingCallReleasedByAPermit,
    UseAfterAnUnheardRevocation,
    UseDuringAnOutage,
    PermitEndedDuringAdmission,
    CallBesideAnotherCallersPermit,
    RejectedCallBesideANewPermit,
    AskedAgainAfterAReload,
}

impl Met {
    pub const ALL: [Self; 19] = [
        Self::GatedRun,
        Self::NextRound,
        Self::RunOnAnotherConnectionOfItsCaller,
        Self::RunOnAServerThatCameBack,
        Self::SameCallAsAnotherCallersApproval,
        Self::SameIdAsAnotherClient,
        Self::AllowedByACondition,
        Self::SupersededByALabel,
        Self::StoppedAfterItsForwardRecord,
        Self::UnreadCancellationDuringAdmission,
        Self::UngatedCallDuringASync,
        Self::RunUnderAPermit,
        Self::WaitingCallReleasedByAPermit,
        Self::UseAfterAnUnheardRevocation,
        Self::UseDuringAnOutage,
        Self::PermitEndedDuringAdmission,
        Self::CallBesideAnotherCallersPermit,
        Self::RejectedCallBesideANewPermit,
        Self::AskedAgainAfterAReload,
    ];
}

pub fn rules(offers_permits: bool, rewordings: u32) -> Value {
    let approve = |when: &str, participants: &[&str], wording: u32| {
        let mut rule = json!({"tool": "write", "when": when, "effect": "approve", "participants": participants, "ttl_ms": TTL_MS, "result_label": "none"});
        rule["description"] = wording.to_string().into();
        if offers_permits {
            rule["permit_ms"] = PERMIT_MS.into();
        }
        rule
    };
    json!([
        {"tool": "fetch", "effect": "allow", "result_label": "web"},
        {"tool": "write", "when": "'web' in seen && args.text == 0", "effect": "deny"},
        approve("'web' in seen", &["alice", "bob"], 0),
        {"tool": "write", "when": "args.text == 2", "effect": "allow"},
        approve("true", &["alice", "bob", "carol"], rewordings),
    ])
}

#[derive(Debug, PartialEq)]
pub enum Needs {
    Nothing,
    /// An approval from among this many.
    Approvers(usize),
    NeverRuns,
}

pub struct Request {
    pub serial: u64,
    pub tool: &'static str,
    pub text: u8,
}

pub struct Client {
    pub id: ConnectionId,
    pub caller: &'static str,
    /// By request id.
    pub awaited: BTreeMap<String, Request>,
    /// Cancellations that the gate has not read, so that it may still answer their requests.
    pub unread: Vec<(String, Option<Request>)>,
    pub has_seen_web: bool,
}

impl Client {
    /// What [`rules`] come to, worked out apart from the policy's code.
    pub fn needs(&self, Request { tool, text, .. }: &Request) -> Needs {
        match (*tool, self.has_seen_web, text) {
            ("read" | "fetch", ..) | (_, false, 2) => Needs::Nothing,
            (_, true, 0) => Needs::NeverRuns,
            (_, true, _) => Needs::Approvers(2),
            (_, false, _) => Needs::Approvers(3),
        }
    }
}

/// What may still run, and until when: one for each grant and each `input_required`.
pub struct Licence {
    pub caller: &'static str,
    pub asked_on: ConnectionId,
    pub context_id: String,
    pub rule: RuleMark,
    pub until: i64,
    /// The upstream that asked for more input.
    pub continues: Option<Upstream>,
}

pub enum Warrant {
    Allowed,
    Approved(CallNumber, Licence),
    Permitted(String),
}

#[derive(Default)]
pub struct Accounts {
    pub clients: Vec<Client>,
    pub licences: BTreeMap<CallNumber, Licence>,
    pub met: Vec<Met>,
    pub permits: Permits,
    pub rewordings: u32,
    /// The serial numbers of the requests that have gone upstream, each with why it could.
    pub forwarded: BTreeMap<u64, Warrant>,
    /// For each call, the forwards that its log claims, less those that took place.
    overstated: BTreeMap<CallNumber, i32>,
    /// Calls that lost a record to a full disk.
    unlogged: BTreeSet<CallNumber>,
}

impl Accounts {
    pub fn rule_with(&self, approvers: usize) -> RuleMark {
        (approvers, if approvers == 3 { self.rewordings } else { 0 })
    }

    pub fn on_record(&mut self, entry: &Entry, is_written: bool) {
        if let Entry::Outcome { reason: Some(reason), result: None, .. } = entry {
            self.met.extend(
                reason.contains("its permit no longer").then_some(Met::PermitEndedDuringAdmission),
            );
        }
        let (call, change) = match entry {
            Entry::Forward { call } => (*call, 1),
            Entry::Outcome { call, unsent: true, .. } => (*call, -1),
            _ => return,
        };
        self.met.extend((change < 0).then_some(Met::StoppedAfterItsForwardRecord));
        self.unlogged.extend((!is_written).then_some(call));
        *self.overstated.entry(call).or_default() += change;
    }

    /// `admitted` is the call whose synced record and catching up the core has just been told of.
    pub fn on_forward(
        &mut self,
        to: Upstream,
        line: &Value,
        admitted: Option<CallNumber>,
        now: i64,
    ) {
        let client = self
            .clients
            .iter()
            .find(|client| client.id == to.connection)
            .expect("it ran for a client that had left");
        let request =
            client.awaited.get(&line["id"].to_string()).expect("it ran with nobody waiting");
        let params = &line["params"];
        assert_eq!(
            (&params["_meta"]["serial"], &params["name"], &params["arguments"]),
            (&json!(request.serial), &json!(request.tool), &json!({"text": request.text}))
        );
        let used = match client.needs(request) {
            Needs::NeverRuns => panic!("it ran though the policy denies it"),
            Needs::Nothing => {
                self.met.extend((request.tool == "write").then_some(Met::AllowedByACondition));
                Warrant::Allowed
            }
            Needs::Approvers(approvers) => 'gated: {
                let call = admitted.expect("it ran before its record was on disk");
                *self.overstated.entry(call).or_default() -= 1;
                let rule = self.rule_with(approvers);
                if let Some(permit) = self.permits.on_forward(
                    call,
                    (client.caller, ["a", "b"][to.server.0], rule),
                    now,
                ) {
                    self.met.push(Met::RunUnderAPermit);
                    self.met.extend(
                        self.permits
                            .asked
                            .contains(&call)
                            .then_some(Met::WaitingCallReleasedByAPermit),
                    );
                    break 'gated Warrant::Permitted(permit);
                }
                let licence = self
                    .licences
                    .remove(&call)
                    .filter(|licence| now <= licence.until)
                    .expect("it ran without a live grant");
                assert_eq!(licence.caller, client.caller, "it ran on another caller's approval");
                assert_eq!(
                    (&licence.context_id, licence.rule),
                    (&context_id(to.server.0, request), rule)
                );
                assert_eq!(
                    licence.continues.unwrap_or(to),
                    to,
                    "it continued with another upstream"
                );
                assert!(licence.continues.is_none() || params["requestState"] == "s");
                self.met.push(Met::GatedRun);
                self.met.extend(licence.continues.map(|_| Met::NextRound));
                self.met.extend(
                    (licence.asked_on != client.id)
                        .then_some(Met::RunOnAnotherConnectionOfItsCaller),
                );
                Warrant::Approved(call, licence)
            }
        };
        assert!(self.forwarded.insert(request.serial, used).is_none(), "a forward was repeated");
    }

    /// `is_synced` says that the core has just been told of a sync.
    pub fn on_reply(&mut self, to: ConnectionId, reply: &Value, is_synced: bool) {
        let client = self
            .clients
            .iter_mut()
            .find(|client| client.id == to)
            .expect("a reply to a client that had left");
        let id = reply["id"].to_string();
        let cancelled = || {
            client
                .unread
                .iter_mut()
                .filter(|(unread, _)| *unread == id)
                .find_map(|(_, request)| request.take())
        };
        let request =
            client.awaited.remove(&id).or_else(cancelled).expect("a reply that nobody awaits");
        self.met.extend(
            (self.rewordings == 0 && reply.to_string().contains("needs another approval"))
                .then_some(Met::SupersededByALabel),
        );

        let Some(serial) = reply["result"].get("serial") else { return };
        assert_eq!(*serial, request.serial, "another request's reply");
        client.has_seen_web |= request.tool == "fetch";
        let (session, permit) = match &self.forwarded[&request.serial] {
            Warrant::Allowed => (None, None),
            Warrant::Approved(call, _) => (Some(call.to_string()), None),
            Warrant::Permitted(permit) => (None, Some(permit)),
        };
        let meta = &reply["result"]["_meta"];
        assert_eq!(meta[COMMITMENT_META_KEY]["session_id"], json!(session));
        assert_eq!(meta[PERMIT_META_KEY]["id"], json!(permit));
        assert!(
            (session.is_none() && permit.is_none()) || is_synced,
            "a gated result was released before its record was on disk"
        );
    }

    pub fn close(self) -> Vec<Met> {
        assert!(
            self.clients.iter().all(|client| client.awaited.is_empty()),
            "requests without a reply"
        );
        for (call, count) in
            self.overstated.iter().filter(|(call, _)| !self.unlogged.contains(call))
        {
            assert_eq!(*count, 0, "the log is wrong about whether call {call} was forwarded");
        }
        self.met
    }
}

pub fn context_id(server: usize, request: &Request) -> String {
    crate::context_id(["a", "b"][server], request.tool, &json!({"text": request.text}).to_string())
        .unwrap()
}
