//! One call as a terminal shows it.

use super::held_call::{HeldCall, State, short_id};
use super::notices::NoticeKind;
use super::terminal::{self, Style};
use crate::os::clock;
use crate::text::{self, details};

const TARGET_CHARS: usize = 64;

pub fn status(call: &HeldCall) -> String {
    match (call.state, &call.permit) {
        (_, Some(permit)) => format!("under permit {}", short_id(permit)),
        (State::Waiting, None) => {
            format!("{} left", text::duration(call.expires_at_unix_ms - clock::wall_ms()))
        }
        (state, None) => state.name(),
    }
}

/// All of a call. The facts come after the arguments, where a long value cannot scroll them away.
pub fn card(call: &HeldCall, style: Style) -> String {
    let body = match (&call.arguments, &call.flaw) {
        (Some(arguments), _) => format!("  Arguments\n{}", terminal::arguments(arguments, style)),
        (None, flaw) => format!("  WARNING: {}", flaw.as_deref().unwrap_or_default()),
    };
    let target = call.brief_target(TARGET_CHARS).unwrap_or_default();
    let title = text::line(format!("{}  {target}", call.title()).trim_end());
    let (lines, veto) = (body.lines().count(), if call.veto { ", each with a veto" } else { "" });
    let if_long = |text: String| if lines > 10 { text } else { String::new() };
    let facts = details([
        ("Server", call.server.clone().unwrap_or_default()),
        ("Tool", call.tool.clone().unwrap_or_default()),
        ("Target", if_long(target)),
        ("Shown above", if_long(format!("{lines} lines of arguments"))),
        ("Context", call.context_id.clone()),
        ("Asked by", call.asker()),
        ("Approvals", format!("{} from {}{veto}", call.tally(), call.approvers.join(", "))),
        ("Must sign", call.must_sign.join(", ")),
    ]);
    let votes = call.ballots.iter().map(|it| text::prose_detail("Vote", &it.to_string()));
    let granted = call.granted_permit.as_ref().map(|permit| {
        let until = text::timestamp(permit.expires_at_unix_ms);
        format!("permit {} until {until}, for {}", short_id(&permit.id), permit.scope())
    });
    let record = details([
        ("Status", status(call)),
        ("Run", call.run.name().to_owned()),
        ("Granted", granted.unwrap_or_default()),
        ("Session", call.session_id.clone()),
        ("Commitment", call.commitment_hash.clone().unwrap_or_default()),
    ]);
    let parts = [title, body, facts].into_iter().chain(votes).chain([record]);
    parts.chain(claims(call)).chain(notices(call)).collect::<Vec<_>>().join("\n")
}

fn claims(call: &HeldCall) -> Option<String> {
    let source = call.source.clone().unwrap_or_default();
    let offer = call.permit_ms.filter(|_| !call.state.has_ended());
    let claims = details([
        ("Host", text::shorten(&source.host.unwrap_or_default(), TARGET_CHARS).into_owned()),
        ("Project", text::keep_end(&source.project.unwrap_or_default(), TARGET_CHARS).into_owned()),
        ("Rule", call.description.clone().unwrap_or_default()),
        ("Permit", offer.map(|ms| format!("offered for up to {}", span(ms))).unwrap_or_default()),
        ("Hint", if source.destructive { "the tool calls itself destructive" } else { "" }.into()),
    ]);
    let claims: String = claims.lines().map(|line| format!("\n  {line}")).collect();
    (!claims.is_empty())
        .then(|| format!("  Not covered by the hash, so only the gate's word{claims}"))
}

/// A line for each thing that may change while the card is on the screen.
pub fn notices(call: &HeldCall) -> Vec<String> {
    let notices = call.notices().into_iter().filter(|it| it.kind != NoticeKind::Destructive);
    notices.map(|notice| format!("  ! {}", text::prose_line(&notice.text))).collect()
}

fn span(ms: u64) -> String {
    text::duration(ms.try_into().unwrap_or(i64::MAX))
}
