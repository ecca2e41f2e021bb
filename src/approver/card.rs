//! A call as a terminal shows it.

use super::fields;
use super::held_call::{HeldCall, State};
use crate::model::tally::Vote;
use crate::os::clock;
use crate::text::{self, details};

pub fn voted(name: &str, vote: Vote, call: &HeldCall) -> String {
    let (verb, title, id) = (vote.past_tense(), call.title(), call.short_id());
    format!("{name} {verb}: {title} ({id}), which has {} approvals.", call.tally())
}

pub fn status(call: &HeldCall) -> String {
    match call.state {
        State::Waiting => {
            format!("{} left", text::duration(call.expires_at_unix_ms - clock::wall_ms()))
        }
        state => state.name(),
    }
}

/// All of a call. The facts come after the arguments, where a long value cannot scroll them away.
pub fn card(call: &HeldCall) -> String {
    let body = match (&call.arguments, &call.flaw) {
        (Some(arguments), _) => format!("  Arguments\n{}", fields::indented(arguments)),
        (None, flaw) => format!("  WARNING: {}", flaw.as_deref().unwrap_or_default()),
    };
    let veto = if call.veto { ", each with a veto" } else { "" };
    let facts = [
        ("Server", call.server.clone().unwrap_or_default()),
        ("Tool", call.tool.clone().unwrap_or_default()),
        (
            "Shown above",
            Some(body.lines().count())
                .filter(|lines| *lines > 10)
                .map(|lines| format!("{lines} lines of arguments"))
                .unwrap_or_default(),
        ),
        ("Asked by", call.asked_by.clone()),
        ("Rule", call.description.clone().unwrap_or_default()),
        ("Approvals", format!("{} from {}{veto}", call.tally(), call.approvers.join(", "))),
    ];
    let record = [
        ("Status", status(call)),
        ("Session", call.session_id.clone()),
        ("Context", call.context_id.clone()),
        ("Commitment", call.commitment_hash.clone().unwrap_or_default()),
    ];
    let votes = call.ballots.iter().map(|ballot| ("Vote", ballot.to_string()));
    format!(
        "{}\n{body}\n{}",
        text::visible(&call.title()),
        details(facts.into_iter().chain(votes).chain(record))
    )
}
