//! `audit list --summary`, for people.

use super::output::say;
use crate::evidence::audit::summary::{Counts, Project, Setback, Summary, Tool, Touched};
use crate::text::{self, details};

/// Of each table. The JSON has every row.
const MAX_ROWS: usize = 20;

pub fn print(summary: &Summary) {
    let Some((first, last)) = summary.first_at_unix_ms.zip(summary.last_at_unix_ms) else {
        return say("No logged calls.");
    };
    let outcomes = summary.outcomes.iter().map(|(outcome, count)| format!("{count} {outcome}"));
    let (decisions, waited) = (summary.decisions, text::duration(summary.waited_ms));
    say(details([
        ("From", format!("{} to {}", text::timestamp(first), text::timestamp(last))),
        ("Calls", counts(&summary.counts)),
        ("Outcomes", outcomes.collect::<Vec<_>>().join(", ")),
        ("Decisions", format!("{decisions}, for which calls waited {waited} in all")),
        ("Permits", format!("{} granted", summary.permits_granted)),
    ]));
    let or_dash = |text: &Option<String>| text::keep_end(text.as_deref().unwrap_or("-"), 60).into();
    section(
        ["PROJECT", "HOST", "CALLS"],
        &summary.projects,
        |Project { project, host, counts: n }| [or_dash(project), or_dash(host), counts(n)],
    );
    section(["TOOL", "CALLS"], &summary.tools, |Tool { server, tool, counts: n }| {
        [format!("{server}/{tool}"), counts(n)]
    });
    let header = ["TARGET OF AN APPROVAL OR PERMIT", "CALLS", "TOOLS"];
    section(header, &summary.targets, |Touched { target, calls, tools }| {
        let tools: Vec<_> = tools.iter().map(String::as_str).collect();
        [text::keep_end(target, 60).into(), calls.to_string(), tools.join(", ")]
    });
    let latest_first: Vec<_> = summary.setbacks.iter().rev().collect();
    let header = ["DID NOT SUCCEED", "CALL", "OUTCOME", "TARGET", "WHY"];
    section(header, &latest_first, |Setback { id, call, target, outcome, why }| {
        let why = text::shorten(why.as_deref().unwrap_or_default(), 80).into();
        [id.clone(), call.clone(), outcome.to_string(), or_dash(target), why]
    });
}

/// Such as `5: 1 approved, 4 under a permit`.
fn counts(counts: &Counts) -> String {
    let parts = [
        (counts.allowed, "allowed"),
        (counts.approved, "approved"),
        (counts.permitted, "under a permit"),
        (counts.rejected, "rejected"),
        (counts.denied, "denied"),
        (counts.not_run, "not run"),
    ];
    let parts = parts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}"));
    format!("{}: {}", counts.calls, parts.collect::<Vec<_>>().join(", "))
}

fn section<T, const N: usize>(header: [&str; N], rows: &[T], cells: impl Fn(&T) -> [String; N]) {
    if !rows.is_empty() {
        say("");
        say(text::table(header, rows.iter().take(MAX_ROWS).map(|row| cells(row).to_vec())));
    }
    if rows.len() > MAX_ROWS {
        say(format!("… and {} more, which --json has", rows.len() - MAX_ROWS));
    }
}
