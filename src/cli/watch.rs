//! `approvals watch`: one prompt for each call, as calls arrive.

use std::io::{BufRead, IsTerminal, Write};
use std::time::Duration;

use tokio::sync::mpsc;

use super::Outcome;
use super::output::{say, say_line};
use crate::approver::card::{card, voted};
use crate::approver::{Answer, Approver, HeldCall, Queue};
use crate::{os, text};

/// What is typed this soon after a call appears was meant for something else.
const READING_TIME: Duration = Duration::from_millis(600);

pub async fn run(approver: Approver) -> Outcome {
    // A wrong address or token should fail now, not look like a quiet day.
    approver.list(false).await?;
    let mut queue = Queue::start(approver.clone());
    let (typed, mut lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| typed.send(line))
    });
    say_line(format!("Watching for calls that need {}. Ctrl-C stops.", approver.name()));

    loop {
        let call = queue.next().await?;
        say(format!("\n{}", card(&call)));
        match ask(&call, &mut queue, &mut lines).await {
            Answer::Vote(vote, reason) => {
                say_line(match approver.decide(&call.session_id, vote, &reason).await {
                    Ok(call) => voted(approver.name(), vote, &call),
                    Err(why) => format!("Your vote failed: {why}"),
                });
                queue.feed.refresh();
            }
            Answer::Skip => {}
            Answer::Quit => return Ok(()),
        }
    }
}

async fn ask(
    call: &HeldCall,
    queue: &mut Queue,
    lines: &mut mpsc::UnboundedReceiver<String>,
) -> Answer {
    // At a terminal, what was typed before a call was shown is no answer to it.
    let is_terminal = std::io::stdin().is_terminal();
    if is_terminal {
        tokio::time::sleep(READING_TIME).await;
        os::discard_typed_input();
        while lines.try_recv().is_ok() {}
    }
    let bell = if is_terminal { "\x07" } else { "" };
    let (title, id) = (call.title(), call.short_id());
    let prompt = format!("{title} ({id}): approve, reject or abstain [REASON], skip or quit?");
    loop {
        let _ = write!(std::io::stdout(), "{bell}{} ", text::visible(&prompt))
            .and_then(|()| std::io::stdout().flush());
        let line = tokio::select! {
            line = lines.recv() => line,
            () = queue.passed(call) => {
                say("\nThis call no longer waits for you.");
                return Answer::Skip;
            }
        };
        if let Some(answer) = line.map_or(Some(Answer::Quit), |line| Answer::parse(&line)) {
            return answer;
        }
    }
}
