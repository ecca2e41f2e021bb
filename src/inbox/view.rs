//! Calls as the page gets them. `assets/api.js` describes the same shapes.

use serde::Serialize;
use serde_json::Value;

use crate::approver::fields::{Field, fields};
use crate::approver::{HeldCall, Snapshot, State};
use crate::model::tally::Vote;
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

#[derive(Serialize)]
pub struct Changes {
    version: u64,
    now: i64,
    me: Shown,
    problem: Option<Shown>,
    changed: Vec<Summary>,
    /// Every call's id, if the page may have one that is gone.
    kept: Option<Vec<Shown>>,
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
}

#[derive(Serialize)]
struct Voter {
    name: Shown,
    is_me: bool,
    vote: Option<Vote>,
    reason: Shown,
}

/// The part that may be large, sent when its card is opened. Nothing in it is shortened.
#[derive(Serialize)]
pub struct Request {
    server: Option<Shown>,
    tool: Option<Shown>,
    description: Option<Shown>,
    fields: Option<Vec<Field>>,
}

impl Changes {
    pub fn since(version: u64, snapshot: &Snapshot, me: &str) -> Self {
        let changed = snapshot.calls.values().filter(|(changed_at, _)| *changed_at > version);
        Self {
            version: snapshot.version,
            now: clock::wall_ms(),
            me: shown(me),
            problem: snapshot.problem.as_ref().map(shown),
            changed: changed.map(|(_, call)| Summary::of(call, me)).collect(),
            kept: (version == 0 || snapshot.pruned_at > version)
                .then(|| snapshot.calls.keys().map(shown).collect()),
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
                reason: shown(ballot.map_or("", |ballot| &ballot.reason)),
            }
        };
        Self {
            id: shown(&call.session_id),
            title: shown(call.title()),
            preview: shown(call.arguments.as_ref().map(preview).unwrap_or_default()),
            asked_by: shown(&call.asked_by),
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
        }
    }
}

impl Request {
    pub fn of(call: &HeldCall) -> Self {
        Self {
            server: call.server.as_ref().map(shown),
            tool: call.tool.as_ref().map(shown),
            description: call.description.as_ref().map(shown),
            fields: call.arguments.as_ref().map(fields),
        }
    }
}

/// Short values come first: a path tells calls apart better than a file's contents.
fn preview(arguments: &Value) -> String {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::String(string) => format!("{key}: {}", string.replace('\n', "↵")),
        other => format!("{key}: {}", json::canonical(other)),
    };
    let mut pairs: Vec<_> = arguments.as_object().into_iter().flatten().map(pair).collect();
    pairs.sort_by_key(String::len);
    text::shorten(&pairs.join(" · "), PREVIEW_CHARS).into_owned()
}
