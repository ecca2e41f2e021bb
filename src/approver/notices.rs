//! What an approver should know about a call besides its arguments, in the same words everywhere.

use serde::Serialize;

use super::fate::{CallerState, Doubt, Repeat, RepeatKind, Run};
use super::held_call::{HeldCall, State, short_id};
use crate::model::signature::Seal;
use crate::model::tally::Vote;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    pub kind: NoticeKind,
    /// Whole sentences. They may quote anyone's text.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NoticeKind {
    Destructive,
    Repeat,
    Caller,
    Rejection,
    Permit,
    Run,
}

impl HeldCall {
    pub fn notices(&self) -> Vec<Notice> {
        let destructive =
            self.is_destructive().then(|| "The server calls this tool destructive.".to_owned());
        let notices = [
            (NoticeKind::Destructive, destructive),
            (NoticeKind::Repeat, self.repeats.as_ref().map(repeat)),
            (NoticeKind::Caller, self.about_caller().map(str::to_owned)),
        ];
        let rejections = self.rejections().map(|text| (NoticeKind::Rejection, Some(text)));
        let results =
            [(NoticeKind::Permit, self.about_permit()), (NoticeKind::Run, self.about_run())];
        let notices = notices.into_iter().chain(rejections).chain(results);
        notices.filter_map(|(kind, text)| Some(Notice { kind, text: text? })).collect()
    }

    fn about_caller(&self) -> Option<&'static str> {
        Some(match (self.caller?, self.state) {
            (CallerState::Waiting, _) => return None,
            (CallerState::Left, State::Approved) => {
                "The caller had stopped waiting. The call runs only if the caller repeats it before it expires."
            }
            (CallerState::Left, _) => {
                "The caller has stopped waiting. An approval runs nothing now: the call runs only if the caller repeats it before it expires."
            }
            (CallerState::Gone, State::Approved) => {
                "Its gate is gone, so the approval will never be used."
            }
            (CallerState::Gone, _) => "Its gate is gone. An approval will run nothing.",
        })
    }

    /// Those that have not ended the call, and void approvals.
    fn rejections(&self) -> impl Iterator<Item = String> {
        let against = self.ballots.iter().filter(|it| it.vote == Vote::Reject || it.is_void());
        against.filter(|_| !self.state.has_ended()).map(|ballot| {
            let is_unverified = matches!(ballot.seal, Some(Seal::Unverified(_)));
            let (voter, mark) = (&ballot.voter, if is_unverified { " (not signed)" } else { "" });
            match ballot.reason.as_str() {
                _ if ballot.is_void() => format!("{ballot}."),
                "" => format!("{voter} rejected this call{mark}, and gave no reason."),
                reason => format!("{voter} rejected this call{mark}: {reason}"),
            }
        })
    }

    /// Only if someone gave one in vain.
    pub(super) fn about_permit(&self) -> Option<String> {
        self.ballots.iter().find(|ballot| ballot.permit.is_some())?;
        Some(format!("No permit came about, since {}.", self.why_no_permit()?))
    }

    /// Nothing, where `run` is what the state would lead anyone to expect.
    fn about_run(&self) -> Option<String> {
        let what = match (self.run, &self.permit) {
            (Run::Unknown(doubt), _) => Some(in_doubt(doubt)),
            (Run::Failed, _) => Some("It ran, and the server answered with an error."),
            (Run::NotRun, Some(_)) => Some("It has not run."),
            (Run::NotRun, None) if self.state == State::Approved => Some(match self.caller {
                Some(CallerState::Waiting | CallerState::Left) => {
                    "It was approved, and has not run yet."
                }
                Some(CallerState::Gone) | None => "It was approved, but never ran.",
            }),
            (Run::NotRun | Run::Running | Run::Succeeded, _) => None,
        };
        let released = self.permit.as_deref().map(|permit| {
            let verb = if self.run == Run::Succeeded { "ran" } else { "was released" };
            format!("It {verb} under permit {}, with no approval of its own.", short_id(permit))
        });
        let sentences: Vec<_> = released.as_deref().into_iter().chain(what).collect();
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}

fn repeat(Repeat { kind, session_id, run }: &Repeat) -> String {
    let id = short_id(session_id);
    match (kind, run) {
        (RepeatKind::Waiting, _) => {
            format!(
                "The same call is already waiting ({id}). If both are approved, it may run twice."
            )
        }
        (RepeatKind::Rejected, _) => format!("The same call was rejected ({id})."),
        (RepeatKind::Ran, Run::Running) => format!("The same call is running now ({id})."),
        (RepeatKind::Ran, Run::Succeeded) => format!("The same call has just run ({id})."),
        (RepeatKind::Ran, Run::Failed) => format!("The same call has just run, and failed ({id})."),
        (RepeatKind::Ran, _) => format!("The same call may have just run ({id})."),
    }
}

fn in_doubt(doubt: Doubt) -> &'static str {
    match doubt {
        Doubt::NoLog => "Whether it ran is unknown: no audit log that can be read here says.",
        Doubt::JudgedAgain => {
            "It was judged again as a new call, which may have run: `macp-mcp audit list` has that one."
        }
        Doubt::MaybeReleased => {
            "Whether it ran is unknown: a permit or a reload may have released it, and no audit log that can be read here says."
        }
        Doubt::CutOff => {
            "Whether it ran is unknown: it may have been decided since the runtime last answered."
        }
        Doubt::NoAnswer => {
            "It was sent to the server, and no answer is on record. It may have run."
        }
        Doubt::TimedOut => {
            "It was sent to the server, which did not answer in time. It may have run."
        }
        Doubt::Cancelled => "It was sent to the server, and then cancelled. It may have run.",
        Doubt::InputRequired => {
            "The server asked for more input, and no final result is on record. It may have run in part."
        }
        Doubt::Task => "The server made it a task, whose result the caller has not fetched.",
    }
}
