//! `approvals watch`: one prompt for each call, as calls arrive.

use std::collections::HashSet;
use std::io::{BufRead, IsTerminal, Write};
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::approvals::{card, vote};
use super::output::{say, say_line};
use super::{Failure, Outcome};
use crate::approver::{Approver, Feed, HeldCall, Snapshot};
use crate::tally::Vote;
use crate::{log, platform, text};

/// What is typed this soon after a call appears was meant for something else.
const READING_TIME: std::time::Duration = std::time::Duration::from_millis(600);

enum Answer {
    Vote(Vote, String),
    Skip,
    Quit,
}

struct Watcher {
    approver: Approver,
    snapshots: watch::Receiver<Snapshot>,
    lines: mpsc::UnboundedReceiver<String>,
    /// At a terminal, what was typed before a call was shown is no answer to it.
    is_terminal: bool,
    answered: HashSet<String>,
    problem: Option<String>,
}

pub async fn run(approver: Approver) -> Outcome {
    // A wrong address or token should fail now, not look like a quiet day.
    approver.list(false).await?;
    let feed = Feed::start(approver.clone());
    let (typed, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        std::io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| typed.send(line))
    });
    say_line(format!("Watching for calls that need {}. Ctrl-C stops.", approver.name()));
    let is_terminal = std::io::stdin().is_terminal();
    let mut watcher = Watcher {
        approver,
        snapshots: feed.snapshots(),
        lines,
        is_terminal,
        answered: HashSet::new(),
        problem: None,
    };

    loop {
        let call = watcher.next_call().await?;
        watcher.answered.insert(call.session_id.clone());
        say(format!("\n{}", card(&call)));
        match watcher.ask(&call).await {
            Answer::Vote(choice, reason) => {
                if let Err(Failure::Failed(why)) =
                    vote(&watcher.approver, &call.session_id, choice, &reason).await
                {
                    say_line(format!("Your vote was not cast: {why}"));
                }
                feed.refresh();
            }
            Answer::Skip => {}
            Answer::Quit => return Ok(()),
        }
    }
}

impl Watcher {
    async fn next_call(&mut self) -> Result<Arc<HeldCall>, Failure> {
        loop {
            {
                let snapshot = self.snapshots.borrow_and_update();
                if self.problem != snapshot.problem {
                    self.problem = snapshot.problem.clone();
                    log::note(self.problem.as_deref().unwrap_or("the runtime is back"));
                }
                self.answered.retain(|id| snapshot.calls.contains_key(id));
                let calls = snapshot.calls.values().map(|(_, call)| call);
                let waiting = calls.filter(|call| {
                    call.waits_for(self.approver.name())
                        && !self.answered.contains(&call.session_id)
                });
                if let Some(call) = waiting.min_by_key(|call| call.started_at_unix_ms) {
                    return Ok(call.clone());
                }
            }
            self.snapshots.changed().await?;
        }
    }

    async fn ask(&mut self, call: &HeldCall) -> Answer {
        if self.is_terminal {
            tokio::time::sleep(READING_TIME).await;
            platform::discard_typed_input();
            while self.lines.try_recv().is_ok() {}
        }
        let bell = if self.is_terminal { "\x07" } else { "" };
        let is_over = |snapshot: &Snapshot| {
            snapshot
                .calls
                .get(&call.session_id)
                .is_none_or(|(_, now)| !now.waits_for(self.approver.name()))
        };
        loop {
            let prompt = format!(
                "{} ({}): approve, reject or abstain [REASON], skip or quit?",
                call.title(),
                call.short_id()
            );
            let _ = write!(std::io::stdout(), "{bell}{} ", text::visible(&prompt))
                .and_then(|()| std::io::stdout().flush());
            let line = tokio::select! {
                line = self.lines.recv() => line,
                _ = async { self.snapshots.wait_for(is_over).await.map(drop) } => {
                    say("\nThis call no longer waits for you.");
                    return Answer::Skip;
                }
            };
            let Some(line) = line else { return Answer::Quit };
            let (word, reason) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let choice = match word.to_lowercase().as_str() {
                // Neither "a moment, please" nor "no idea" is a vote.
                "a" | "y" | "yes" if reason.is_empty() => Vote::Approve,
                "approve" => Vote::Approve,
                "n" | "no" if reason.is_empty() => Vote::Reject,
                "r" | "reject" => Vote::Reject,
                "abstain" => Vote::Abstain,
                "s" | "skip" => return Answer::Skip,
                "q" | "quit" => return Answer::Quit,
                _ => continue,
            };
            return Answer::Vote(choice, reason.trim().to_owned());
        }
    }
}
