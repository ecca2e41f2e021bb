//! Calls as the page gets them. `assets/api.js` describes the same shapes.

use serde::Serialize;
use serde_json::Value;

use super::passkeys::ToSign;
use crate::approver::diff::{Change, changes, first_change};
use crate::approver::fields::{Field, fields};
use crate::approver::{
    Approver, CallerState, HeldCall, HistoryPage, LivePermit, Notice, NoticeKind, ProblemKind, Run,
    Snapshot, State,
};
use crate::model::permit::Permit;
use crate::model::signature::Seal;
use crate::model::tally::Vote;
use crate::model::{CallNumber, target};
use crate::os::clock;
use crate::text;
use crate::wire::json;

const PREVIEW_CHARS: usize = 120;

/// Anyone's text, with its hidden characters marked.
#[derive(Serialize)]
struct Shown(String);

fn shown(text: impl AsRef<str>) -> Shown {
    Shown(text::visible(text.as_ref()).into_owned())
}

/// For what people write, in which everyday emoji and joiners are no alarm.
fn shown_writing(text: impl AsRef<str>) -> Shown {
    Shown(text::visible_content(text.as_ref()))
}

#[derive(Serialize)]
pub struct Changes {
    version: u64,
    now: i64,
    me: Shown,
    problem: Option<Shown>,
    problem_kind: Option<ProblemKind>,
    changed: Vec<Summary>,
    /// Every call's id, if the page may have one that is gone.
    kept: Option<Vec<Shown>>,
    /// All that are live.
    permits: Vec<PermitInUse>,
}

#[derive(Serialize)]
pub struct History {
    calls: Vec<Summary>,
    /// The `before` of the next page.
    next: Option<String>,
    note: Option<Shown>,
}

#[derive(Serialize)]
struct PermitSummary {
    id: Shown,
    scope: Shown,
    expires_at: i64,
}

#[derive(Serialize)]
pub struct PermitInUse {
    #[serde(flatten)]
    permit: PermitSummary,
    uses: usize,
    granted_by: Vec<Shown>,
    granted_in: Shown,
    caller: Option<Shown>,
    host: Option<Shown>,
    project: Option<Shown>,
}

/// The small part of a call, which holds all that can change.
#[derive(Serialize)]
pub struct Summary {
    id: Shown,
    title: Shown,
    preview: Shown,
    asked_by: Shown,
    state: State,
    waits_for_me: bool,
    flaw: Option<Shown>,
    voters: Vec<Voter>,
    approvals: usize,
    threshold: Option<usize>,
    veto: bool,
    started_at: i64,
    expires_at: i64,
    context_id: Shown,
    commitment_hash: Option<Shown>,
    target: Option<Shown>,
    first_change: Option<Shown>,
    host: Option<Shown>,
    project: Option<Shown>,
    destructive: bool,
    /// With `number` and `id`, the order sent.
    sent_at: i64,
    number: CallNumber,
    group: Shown,
    run: Run,
    caller: Option<CallerState>,
    permit: Option<Shown>,
    notices: Vec<ShownNotice>,
    granted_permit: Option<PermitSummary>,
}

#[derive(Serialize)]
struct ShownNotice {
    kind: NoticeKind,
    text: Shown,
}

#[derive(Serialize)]
struct Voter {
    name: Shown,
    is_me: bool,
    vote: Option<Vote>,
    reason: Shown,
    permit: Option<Shown>,
    must_sign: bool,
    seal: Option<ShownSeal>,
}

#[derive(Serialize)]
#[serde(tag = "kind", content = "why", rename_all = "snake_case")]
enum ShownSeal {
    Signed,
    Void(String),
    Unverified(String),
}

/// The part that may be large, sent when its card is opened. Nothing in it is shortened.
#[derive(Serialize)]
pub struct Request {
    server: Option<Shown>,
    tool: Option<Shown>,
    description: Option<Shown>,
    fields: Option<Vec<Field>>,
    target_field: Option<String>,
    changes: Vec<Change>,
    permit: Option<PermitOffer>,
    to_sign: Option<ToSign>,
    /// This inbox was given an SSH key.
    has_key: bool,
}

#[derive(Serialize)]
struct PermitOffer {
    max_ms: u64,
    /// The narrowest first. None has a hidden character.
    folders: Vec<String>,
}

impl Changes {
    pub fn since(version: u64, snapshot: &Snapshot, me: &str) -> Self {
        let changed = snapshot.calls_of(me).filter(|(changed_at, _)| *changed_at > version);
        let permits =
            snapshot.permits.iter().filter(|it| it.participants.iter().any(|name| name == me));
        Self {
            version: snapshot.version,
            now: clock::wall_ms(),
            me: shown(me),
            problem: snapshot.problem.as_ref().map(shown),
            problem_kind: snapshot.problem_kind,
            permits: permits.map(PermitInUse::of).collect(),
            changed: changed
                .map(|(_, call)| Summary::of(&snapshot.as_seen_by(me, call), me))
                .collect(),
            kept: (version == 0 || snapshot.pruned_at > version)
                .then(|| snapshot.calls_of(me).map(|(_, call)| shown(&call.session_id)).collect()),
        }
    }
}

impl History {
    pub fn of(page: HistoryPage, me: &str) -> Self {
        Self {
            calls: page.calls.iter().map(|call| Summary::of(call, me)).collect(),
            next: page.next.map(|place| place.to_string()),
            note: page.note.map(shown),
        }
    }
}

impl PermitSummary {
    fn of(permit: &Permit) -> Self {
        let expires_at = permit.expires_at_unix_ms;
        Self { id: shown(&permit.id), scope: shown(permit.scope()), expires_at }
    }
}

impl PermitInUse {
    pub fn of(LivePermit { issued, uses, .. }: &LivePermit) -> Self {
        Self {
            permit: PermitSummary::of(&issued.permit),
            uses: *uses,
            granted_by: issued.granted_by.iter().map(shown).collect(),
            granted_in: shown(&issued.granted_in),
            caller: issued.caller.as_ref().map(|agent| shown(agent.to_string())),
            host: issued.host.as_ref().map(shown),
            project: issued.project.as_ref().map(shown),
        }
    }
}

impl Summary {
    pub fn of(call: &HeldCall, me: &str) -> Self {
        let voter = |name: &String| {
            let ballot = call.ballots.iter().find(|ballot| ballot.voter == *name);
            Voter {
                name: shown(name),
                is_me: name == me,
                vote: ballot.map(|ballot| ballot.vote),
                reason: shown_writing(ballot.map_or("", |ballot| &ballot.reason)),
                permit: ballot.and_then(|ballot| Some(shown(ballot.permit.as_ref()?.to_string()))),
                must_sign: call.must_sign.contains(name),
                seal: ballot.and_then(|ballot| ballot.seal.as_ref()).map(|seal| match seal {
                    Seal::Signature(_) => ShownSeal::Signed,
                    Seal::Void(why) => ShownSeal::Void(why.to_string()),
                    Seal::Unverified(why) => ShownSeal::Unverified(why.to_string()),
                }),
            }
        };
        let notice = |Notice { kind, text }| ShownNotice { kind, text: shown_writing(text) };
        let (source, (sent_at, number, _)) = (call.source.as_ref(), call.order());
        Self {
            id: shown(&call.session_id),
            title: shown(call.title()),
            preview: shown_writing(call.arguments.as_ref().map(preview).unwrap_or_default()),
            asked_by: shown(call.asker()),
            state: call.state,
            waits_for_me: call.waits_for(me),
            flaw: call.flaw.as_ref().map(shown),
            voters: call.approvers.iter().map(voter).collect(),
            approvals: call.approvals,
            threshold: call.threshold,
            veto: call.veto,
            started_at: call.started_at_unix_ms,
            expires_at: call.expires_at_unix_ms,
            context_id: shown(&call.context_id),
            commitment_hash: call.commitment_hash.as_ref().map(shown),
            target: call.brief_target(PREVIEW_CHARS).map(shown),
            first_change: (call.arguments.as_ref())
                .and_then(|arguments| first_change(arguments, PREVIEW_CHARS))
                .map(shown_writing),
            host: source.and_then(|source| source.host.as_ref()).map(shown),
            project: source.and_then(|source| source.project.as_ref()).map(shown),
            destructive: call.is_destructive(),
            sent_at,
            number,
            group: shown(call.group()),
            run: call.run,
            caller: call.caller,
            permit: call.permit.as_ref().map(shown),
            notices: call.notices().into_iter().map(notice).collect(),
            granted_permit: call.granted_permit.as_ref().map(PermitSummary::of),
        }
    }
}

impl Request {
    pub fn of(call: &HeldCall, approver: &Approver) -> Self {
        Self {
            to_sign: ToSign::of(call, approver),
            has_key: approver.has_key(),
            server: call.server.as_ref().map(shown),
            tool: call.tool.as_ref().map(shown),
            description: call.description.as_ref().map(shown_writing),
            fields: call.arguments.as_ref().map(fields),
            target_field: call.arguments.as_ref().and_then(target::of).map(|target| target.name),
            changes: call.arguments.as_ref().map(changes).unwrap_or_default(),
            permit: (call.permit_ms.filter(|_| call.flaw.is_none()))
                .map(|max_ms| PermitOffer { max_ms, folders: call.permit_folders() }),
        }
    }
}

/// Short values come first: a path tells calls apart better than a file's contents.
fn preview(arguments: &Value) -> String {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::String(string) => {
            format!("{key}: {}", string.replace("\r\n", "↵").replace('\n', "↵"))
        }
        other => format!("{key}: {}", json::canonical(other)),
    };
    let mut pairs: Vec<_> = arguments.as_object().into_iter().flatten().map(pair).collect();
    pairs.sort_by_key(String::len);
    text::shorten(&pairs.join(" · "), PREVIEW_CHARS).into_owned()
}
