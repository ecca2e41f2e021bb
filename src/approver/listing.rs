//! Calls and permits as a terminal lists them.

use hashlink::LinkedHashMap;

use super::card::status;
use super::diff::first_change;
use super::fate::{CallerState, RepeatKind, Run};
use super::held_call::{HeldCall, short_id};
use super::permits::LivePermit;
use crate::model::tally::{Ballot, Vote};
use crate::os::clock;
use crate::text;
use crate::wire::json;

const TARGET_CHARS: usize = 60;
const CHANGE_CHARS: usize = 30;

/// A row for each call, or for identical ones that wait for `name`, whose ids then follow the table.
pub fn calls(name: &str, calls: &[HeldCall], with_run: bool) -> String {
    let mut rows = LinkedHashMap::<_, Vec<_>>::new();
    for call in calls {
        let key = if call.waits_for(name) { call.group() } else { call.session_id.clone() };
        match rows.get_mut(&key) {
            Some(same) => same.push(call),
            None => drop(rows.insert(key, vec![call])),
        }
    }
    let row = |same: &Vec<&HeldCall>| {
        let (call, source) = (same[0], same[0].source.clone().unwrap_or_default());
        let times = if same.len() > 1 { format!(" ×{}", same.len()) } else { String::new() };
        let origin = origin(source.host.as_deref(), source.project.as_deref());
        vec![
            call.short_id().to_owned(),
            call.title() + &times,
            call.asker(),
            origin,
            call.tally(),
            status(call),
            if with_run { call.run.name() } else { "" }.to_owned(),
            notes(same).join(", "),
            subject(call),
            call.arguments
                .as_ref()
                .and_then(|it| first_change(it, CHANGE_CHARS))
                .unwrap_or_default(),
        ]
    };
    let cells: Vec<_> = rows.values().map(row).collect();
    let if_used = |column: usize, heading| match cells.iter().all(|row| row[column].is_empty()) {
        true => "",
        false => heading,
    };
    let (from, run, notes) = (if_used(3, "FROM"), if_used(6, "RUN"), if_used(7, "NOTES"));
    let edit = if_used(9, "FIRST CHANGE");
    let header =
        ["ID", "CALL", "ASKED BY", from, "APPROVALS", "STATUS", run, notes, "TARGET", edit];
    let folded = rows.values().filter(|same| same.len() > 1).map(|same| {
        let ids: Vec<_> = same.iter().map(|call| call.short_id()).collect();
        format!("\n{}", text::line(&format!("{} identical calls: {}", ids.len(), ids.join(" "))))
    });
    text::table(header, cells) + &folded.collect::<String>()
}

/// Such as `codex in shop`.
fn origin(host: Option<&str>, project: Option<&str>) -> String {
    let folder =
        project.map(|path| path.rsplit(['/', '\\']).find(|it| !it.is_empty()).unwrap_or(path));
    let parts = host.into_iter().chain(folder).map(|part| text::keep_end(part, 24));
    parts.collect::<Vec<_>>().join(" in ")
}

/// Its target, or else the start of its arguments.
fn subject(call: &HeldCall) -> String {
    if let Some(target) = call.brief_target(TARGET_CHARS) {
        return target;
    }
    let whole = call.arguments.as_ref().map(json::canonical).or(call.flaw.clone());
    text::shorten(&whole.unwrap_or_default(), TARGET_CHARS).into_owned()
}

/// What is true of any of a row's calls, in a word or two each.
fn notes(same: &[&HeldCall]) -> Vec<String> {
    let mut notes = Vec::new();
    for call in same.iter().filter(|call| !call.state.has_ended()) {
        let repeat = call.repeats.as_ref().and_then(|repeat| match repeat.kind {
            RepeatKind::Waiting => (same.len() == 1).then_some("repeats a waiting call"),
            RepeatKind::Ran if matches!(repeat.run, Run::Unknown(_)) => {
                Some("repeats one that may have run")
            }
            RepeatKind::Ran => Some("repeats one that ran"),
            RepeatKind::Rejected => Some("repeats a rejected call"),
        });
        let caller = call.caller.and_then(|caller| match caller {
            CallerState::Waiting => None,
            CallerState::Left => Some("caller left"),
            CallerState::Gone => Some("gate gone"),
        });
        let marked = call.ballots.iter().filter(|it| it.vote == Vote::Reject || it.seal.is_some());
        let words = [call.is_destructive().then_some("destructive"), repeat, caller];
        let words = words.into_iter().flatten().map(str::to_owned);
        for note in words.chain(marked.map(Ballot::act)) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}

pub fn permits(permits: &[LivePermit]) -> String {
    let row = |LivePermit { issued, uses, .. }: &LivePermit| {
        vec![
            short_id(&issued.permit.id).to_owned(),
            text::duration(issued.permit.expires_at_unix_ms - clock::wall_ms()),
            uses.to_string(),
            issued.granted_by.join(", "),
            origin(
                issued.caller.as_ref().map(|it| &*it.id).or(issued.host.as_deref()),
                issued.project.as_deref(),
            ),
            issued.permit.scope(),
        ]
    };
    text::table(["ID", "LEFT", "USES", "GRANTED BY", "FROM", "COVERS"], permits.iter().map(row))
}
