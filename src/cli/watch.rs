//! `approvals watch`: one prompt for each call, as calls arrive.

use std::io::{BufRead, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::output::{has_colour, say, say_line};
use super::{Failure, Outcome};
use crate::approver::answer::Answer;
use crate::approver::card::{self, card};
use crate::approver::terminal::Style;
use crate::approver::{Approver, HeldCall, Queue};
use crate::model::permit::PermitTerms;
use crate::model::tally::Vote;
use crate::{os, text};

/// What is typed this soon after a call appears was meant for something else.
const READING_TIME: Duration = Duration::from_millis(600);

struct Watch {
    approver: Approver,
    queue: Queue,
    lines: mpsc::UnboundedReceiver<String>,
    is_typed: bool,
}

/// Why no more is asked about a call.
enum Stop {
    Next,
    Quit,
}

pub async fn run(approver: Approver) -> Outcome {
    // A wrong address or token should fail now, not look like a quiet day.
    approver.list(false).await?;
    let (typed, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        let lines = std::io::stdin().lock().split(b'\n').map_while(Result::ok);
        lines
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .try_for_each(|it| typed.send(it))
    });
    say_line(format!("Watching for calls that need {}. Ctrl-C stops.", approver.name()));
    let (queue, is_typed) = (Queue::start(approver.clone()), std::io::stdin().is_terminal());
    let mut watch = Watch { approver, queue, lines, is_typed };

    while let Some(call) = watch.next_call().await? {
        if let Err(Stop::Quit) = watch.decide(&call).await {
            break;
        }
        if watch.queue.peek().is_none() {
            say(match watch.queue.waiting().len() {
                0 => "\nNo calls are waiting.".to_owned(),
                left => format!("\nNo new calls. {left} waiting, which `approvals list` shows."),
            });
        }
    }
    Ok(())
}

impl Watch {
    /// `None` once the user has quit. Lines from a pipe are kept, as answers to calls to come.
    async fn next_call(&mut self) -> Result<Option<Arc<HeldCall>>, Failure> {
        loop {
            tokio::select! {
                call = self.queue.next() => return Ok(Some(call?)),
                line = self.lines.recv(), if self.is_typed => match line.as_deref().map(Answer::parse) {
                    None | Some(Ok(Answer::Quit)) => return Ok(None),
                    Some(_) => say("That was no vote, since no prompt was showing."),
                },
            }
        }
    }

    async fn decide(&mut self, call: &HeldCall) -> Result<(), Stop> {
        let (mut style, mut told) =
            (Style { raw: false, colour: has_colour() }, card::notices(call));
        say(format!("\n{}", card(call, style)));
        self.forget_early_input().await;
        loop {
            // Only those that the question counts are rejected with it.
            let mut same = self.queue.waiting();
            let group = call.group();
            same.retain(|other| other.context_id == call.context_id && other.group() == group);
            match Answer::parse(&self.ask(call, &question(call, same.len()), &mut told).await?) {
                Ok(Answer::Vote(vote, reason)) => self.vote(call, vote, &reason, None).await,
                Ok(Answer::RejectSame(reason)) => {
                    for call in same {
                        self.vote(&call, Vote::Reject, &reason, None).await;
                    }
                }
                Ok(Answer::Permit(wish)) => {
                    let terms = wish.terms(call);
                    if self.confirms(call, &terms, &mut told).await? {
                        self.vote(call, Vote::Approve, "", Some(terms)).await;
                    }
                }
                Ok(Answer::Raw) => {
                    style.raw = !style.raw;
                    let latest = self.queue.latest(call);
                    say(format!("\n{}", card(latest.as_deref().unwrap_or(call), style)));
                }
                Ok(Answer::Skip) => break,
                Ok(Answer::Quit) => return Err(Stop::Quit),
                Err(hint) => say_line(hint.to_string()),
            }
            if self.queue.has_voted_on(call) {
                break;
            }
        }
        Ok(())
    }

    /// At a terminal, what was typed before a call was shown is no answer to it.
    async fn forget_early_input(&mut self) {
        if self.is_typed {
            tokio::time::sleep(READING_TIME).await;
            os::discard_typed_input();
            if std::iter::from_fn(|| self.lines.try_recv().ok()).count() > 0 {
                say("What you typed before this prompt was no vote.");
            }
            put("\x07");
        }
    }

    async fn confirms(
        &mut self,
        call: &HeldCall,
        terms: &PermitTerms,
        told: &mut Vec<String>,
    ) -> Result<bool, Stop> {
        match call.permit_covers(terms) {
            Ok(covers) => {
                say_line(covers);
                let answer = self.ask(call, "Approve with this permit? yes or no", told).await?;
                if matches!(&*answer.trim().to_lowercase(), "y" | "yes") {
                    return Ok(true);
                }
                say("That was no vote. For other terms, type: permit [30m] [under DIR | anywhere]");
            }
            Err(why) => say_line(format!("That was no vote: {why}")),
        }
        Ok(false)
    }

    /// Reads a line, and meanwhile keeps the queue's length and the notices, `told` so far, true.
    async fn ask(
        &mut self,
        call: &HeldCall,
        question: &str,
        told: &mut Vec<String>,
    ) -> Result<String, Stop> {
        let mut shown_count = None;
        loop {
            let latest = self.queue.latest(call);
            let Some(now) = latest.as_ref().filter(|now| now.waits_for(self.approver.name()))
            else {
                let status = latest.map(|now| format!(" ({})", card::status(&now)));
                say("");
                say_line(format!(
                    "This call no longer waits for you{}.",
                    status.unwrap_or_default()
                ));
                return Err(Stop::Next);
            };
            let notices = card::notices(now);
            for news in notices.iter().filter(|notice| !told.contains(notice)) {
                say(format!("{}{news}", if shown_count.take().is_some() { "\n" } else { "" }));
            }
            *told = notices;
            let count = self.queue.waiting().len();
            let prompt = format!("{:>13} ", format!("{count} waiting >"));
            match shown_count.replace(count) {
                None => put(&format!("{}\n{prompt}", text::line(question))),
                Some(shown) if shown == count => {}
                // In place, so that a half-typed answer stays as it is.
                Some(_) if has_colour() => put(&format!("\x1b7\r{prompt}\x1b8")),
                Some(_) => put(&format!("\n{prompt}")),
            }
            tokio::select! {
                line = self.lines.recv() => {
                    put(if self.is_typed && line.is_some() { "" } else { "\n" });
                    return line.ok_or(Stop::Quit);
                }
                changed = self.queue.changed() => changed.map_err(|_| Stop::Quit)?,
            }
        }
    }

    async fn vote(
        &mut self,
        call: &HeldCall,
        vote: Vote,
        reason: &str,
        terms: Option<PermitTerms>,
    ) {
        match self.approver.vote_and_report(&call.session_id, vote, reason, terms).await {
            Ok(report) => {
                report.iter().for_each(say_line);
                self.queue.note_vote(&call.session_id);
            }
            Err(why) => say_line(format!("Your vote failed: {why}")),
        }
    }
}

fn question(call: &HeldCall, identical: usize) -> String {
    let (title, id) = (call.title(), call.short_id());
    let permit = if call.permit_ms.is_some() { "permit, " } else { "" };
    let same =
        if identical > 1 { format!("reject-same (all {identical}), ") } else { String::new() };
    format!("{title} ({id}): approve, reject or abstain [REASON], {permit}{same}raw, skip or quit?")
}

fn put(text: &str) {
    let _ = write!(std::io::stdout(), "{text}").and_then(|()| std::io::stdout().flush());
}
