//! Lines for people, on stderr: the gate's events, and what any layer says through `tracing`.

use std::fmt;
use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use tracing::{Level, info, warn};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use super::drift::REVIEW;
use super::{Event, Sink, Verdict};
use crate::model::tally::Ballot;
use crate::text;

const QUEUED_LINES: usize = 4096;
const MAX_LINE_CHARS: usize = 2000;

/// A host that never reads stderr must not stall the gate, so a thread writes, and lines that it
/// has no room for are dropped. It starts with the first line.
static QUEUE: OnceLock<(NonBlocking, Mutex<Receiver<()>>)> = OnceLock::new();

/// Shows this crate's own messages from now on. Those of its dependencies may hold secrets.
pub fn start() {
    let as_text = debug_fn(|line, _, message: &dyn fmt::Debug| {
        let message = format!("{message:?}");
        write!(line, "macp-mcp: {}", text::visible(&text::shorten(&message, MAX_LINE_CHARS)))
    });
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
    let lines = lines
        .with_ansi(false)
        .fmt_fields(as_text)
        .with_writer(|| QUEUE.get_or_init(queue).0.clone());
    let own = Targets::new().with_target(concat!(env!("CARGO_CRATE_NAME"), "::"), Level::INFO);
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(own),
    );
}

/// Gives queued lines a moment to be written before the process exits.
pub fn flush() {
    let Some((queue, reached)) = QUEUE.get() else { return };
    if let (Ok(_), Ok(reached)) = (queue.clone().write(b""), reached.lock()) {
        let _ = reached.recv_timeout(Duration::from_millis(200));
    }
}

fn queue() -> (NonBlocking, Mutex<Receiver<()>>) {
    let (mark, reached) = mpsc::channel();
    let (queue, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(Stderr { mark });
    // Dropped while the queue is full, it would complain on stdout, which is the host's.
    std::mem::forget(guard);
    (queue, reached.into())
}

/// Reports the empty line that [`flush`] sends.
struct Stderr {
    mark: Sender<()>,
}

impl Write for Stderr {
    fn write_all(&mut self, line: &[u8]) -> io::Result<()> {
        match line {
            [] => self.mark.send(()).map_err(io::Error::other),
            _ => io::stderr().write_all(line),
        }
    }

    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Log;

impl Sink for Log {
    fn hear(&self, event: &Event) {
        match event {
            Event::Held { call, approval, session_id, .. } => info!(
                "holding {}/{} in session {session_id} for {}; decide with: macp-mcp approvals watch",
                call.server(),
                call.tool(),
                approval.summary()
            ),
            Event::Decided { call, session_id, ballots, verdict } => {
                let votes: Vec<_> = ballots.iter().map(Ballot::to_string).collect();
                let votes = if votes.is_empty() { "no votes".to_owned() } else { votes.join("; ") };
                let (verb, detail) = match verdict {
                    Verdict::Approved { commitment_hash } => ("approved", commitment_hash),
                    Verdict::Refused { why, .. } => ("refused", why),
                    Verdict::Covered { permit } => {
                        ("stopped asking, because a permit covers", permit)
                    }
                };
                let (server, tool) = (call.server(), call.tool());
                info!("{verb} {server}/{tool} in session {session_id} ({votes}): {detail}");
            }
            Event::PermitGiven(issued) => {
                let (permit, who) = (&issued.permit, issued.granted_by.join(", "));
                let (id, scope, until) =
                    (&permit.id, permit.scope(), text::timestamp(permit.expires_at_unix_ms));
                info!(
                    "{who} permitted {scope} until {until}; end that with: macp-mcp approvals revoke {id}"
                );
            }
            Event::Permitted { call, permit } => {
                info!("permit {permit} covers a call of {}/{}", call.server(), call.tool())
            }
            Event::PermitEnded { permit, why } => info!("permit {permit} has ended: {why}"),
            Event::Reloaded { changes } => info!("reloaded the policy (differences: {changes})"),
            Event::Refused { server, tool, why } => info!("refused {server}/{tool}: {why}"),
            Event::Stopped { session_id: None, why } => {
                warn!("did not run a permitted call: {why}")
            }
            Event::Stopped { session_id: Some(session_id), why } => {
                warn!("did not run the call of session {session_id}: {why}")
            }
            Event::ServerFailed { server, status } => {
                warn!("server {server} has exited ({status})")
            }
            Event::Drifted { server, drifts, .. } => {
                for what in drifts.iter().map(|drift| drift.describe(|tool| format!("{tool:?}"))) {
                    warn!("server {server}: {what}; review it with: {REVIEW}");
                }
            }
            Event::TimedOut { why } => warn!("{why}"),
            // It may quote a peer's line.
            Event::Trouble(why) => warn!("{}", crate::text::mask_secrets(why)),
        }
    }
}
