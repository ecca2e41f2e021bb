//! Lines on stderr: the gate's events, and what any layer says through `tracing`.

use std::fmt;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use serde_json::{Map, Value};
use tracing::field::Field;
use tracing::{Level, Subscriber, info, warn};
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use super::drift::REVIEW;
use super::{Event, Sink, Verdict};
use crate::model::Agent;
use crate::model::tally::Ballot;
use crate::os::clock;
use crate::text;

const QUEUED_LINES: usize = 4096;
const MAX_LINE_CHARS: usize = 2000;

/// A host that never reads stderr must not stall the gate, so a thread writes, and lines that it
/// has no room for are dropped. It starts with the first line.
static QUEUE: OnceLock<(NonBlocking, Mutex<Receiver<()>>)> = OnceLock::new();

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// From now on each line is a JSON object, with fields for a program beside its message.
pub fn use_json() {
    IS_JSON.store(true, Ordering::Relaxed);
}

/// Shows this crate's own messages from now on. Those of its dependencies may hold secrets.
pub fn start() {
    let lines = tracing_subscriber::fmt::layer().with_ansi(false).event_format(Lines);
    let lines = lines.with_writer(|| QUEUE.get_or_init(queue).0.clone());
    let own = Targets::new().with_target(concat!(env!("CARGO_CRATE_NAME"), "::"), Level::INFO);
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(own),
    );
}

struct Lines;

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        _: &FmtContext<S, N>,
        mut line: Writer,
        event: &tracing::Event,
    ) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields(mut fields) = fields;
        if !IS_JSON.load(Ordering::Relaxed) {
            let message = fields.get("message").and_then(Value::as_str).unwrap_or_default();
            return writeln!(line, "macp-mcp: {}", text::visible(message));
        }
        fields.insert("at_unix_ms".into(), clock::wall_ms().into());
        fields.insert("level".into(), event.metadata().level().as_str().to_lowercase().into());
        writeln!(line, "{}", text::visible_json(&Value::Object(fields).to_string()))
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl tracing::field::Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        if !value.is_empty() {
            self.0.insert(field.name().into(), text::shorten(value, MAX_LINE_CHARS).into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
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

/// For the field, and for the message.
fn named(caller: &Option<Agent>) -> (&str, String) {
    caller.as_ref().map(|agent| (&*agent.id, format!(" from {agent}"))).unwrap_or_default()
}

impl Sink for Log {
    fn hear(&self, event: &Event) {
        match event {
            Event::Held { call, caller, approval, session_id, .. } => {
                let (server, tool, (caller, from)) = (call.server(), call.tool(), named(caller));
                let how =
                    if from.is_empty() { "; decide with: macp-mcp approvals watch" } else { "" };
                info!(
                    event = "held",
                    server,
                    tool,
                    caller,
                    session_id,
                    "holding {server}/{tool}{from} in session {session_id} for {}{how}",
                    approval.summary()
                )
            }
            Event::Decided { call, caller, session_id, ballots, verdict } => {
                let votes: Vec<_> = ballots.iter().map(Ballot::to_string).collect();
                let votes = if votes.is_empty() { "no votes".to_owned() } else { votes.join("; ") };
                let (verb, detail) = match verdict {
                    Verdict::Approved { commitment_hash } => ("approved", commitment_hash),
                    Verdict::Refused { why, .. } => ("refused", why),
                    Verdict::Covered { permit } => {
                        ("stopped asking, because a permit covers", permit)
                    }
                };
                let (server, tool, (caller, from)) = (call.server(), call.tool(), named(caller));
                info!(
                    event = "decided",
                    server,
                    tool,
                    caller,
                    session_id,
                    outcome = verdict.name(),
                    "{verb} {server}/{tool}{from} in session {session_id} ({votes}): {detail}"
                );
            }
            Event::PermitGiven(issued) => {
                let (permit, who) = (&issued.permit, issued.granted_by.join(", "));
                let (id, scope, until) =
                    (&permit.id, permit.scope(), text::timestamp(permit.expires_at_unix_ms));
                info!(
                    "{who} permitted {scope} until {until}; end that with: macp-mcp approvals revoke {id}"
                );
            }
            Event::Permitted { call, caller, permit } => {
                let (server, tool, (caller, from)) = (call.server(), call.tool(), named(caller));
                info!(
                    event = "permitted",
                    server,
                    tool,
                    caller,
                    permit,
                    "permit {permit} covers a call of {server}/{tool}{from}"
                )
            }
            Event::PermitEnded { permit, why } => info!("permit {permit} has ended: {why}"),
            Event::Reloaded { changes } => {
                info!(event = "reloaded", "reloaded the policy (differences: {changes})")
            }
            Event::Refused { server, tool, caller, why } => {
                let (caller, from) = named(caller);
                info!(
                    event = "refused",
                    server, tool, caller, "refused {server}/{tool}{from}: {why}"
                )
            }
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
