//! Slack-compatible webhook messages. They have a thread of their own, so they never delay a decision.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::Duration;

use reqwest::Url;
use serde_json::{Value, json};

use super::delivery::deliver;
use super::drift::{Drift, REVIEW, Untold};
use super::{Event, Sink};
use crate::model::call::Call;
use crate::model::{Agent, GateRun};
use crate::os::env;
use crate::text;

const MAX_NAME_CHARS: usize = 120;
const DRIFTS_NAMED: usize = 10;
const QUEUE_LENGTH: usize = 1000;

pub struct Webhook {
    queue: SyncSender<Message>,
    /// Disconnects when the thread has nothing more to send.
    finished: Receiver<()>,
    run: GateRun,
}

enum Message {
    Ready(Value),
    /// Whether these are news takes the disk to tell, so the thread decides.
    Drifted(String, Vec<Drift>),
}

/// The URL is a secret, so no message ever quotes it.
#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("--notify-env takes the name of a variable, not the URL itself")]
    UrlGiven,
    #[error("--notify-env: {0} is not set")]
    Unset(String),
    #[error("--notify-env: {0} does not hold an http or https URL")]
    NotUrl(String),
}

impl Webhook {
    pub fn from_variable(name: &str, run: &GateRun) -> Result<Self, WebhookError> {
        if name.contains("://") {
            return Err(WebhookError::UrlGiven);
        }
        let url = env::variable(name).ok_or_else(|| WebhookError::Unset(name.to_owned()))?;
        let url = url.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| WebhookError::NotUrl(name.to_owned()))?;
        let (queue, messages) = mpsc::sync_channel(QUEUE_LENGTH);
        let (running, finished) = mpsc::channel();
        thread::spawn(move || {
            let _running = running;
            let mut client = None;
            for message in messages {
                match message {
                    Message::Ready(body) => _ = deliver(&mut client, &url, &body),
                    Message::Drifted(server, drifts) => {
                        if let Some(untold) = Untold::claim("webhook", drifts)
                            && !deliver(&mut client, &url, &drift_body(&server, &untold))
                        {
                            untold.give_back();
                        }
                    }
                }
            }
        });
        Ok(Self { queue, finished, run: run.clone() })
    }

    fn send(
        &self,
        text: String,
        mut details: Value,
        (call, caller): (&Call, &Option<Agent>),
        session_id: &str,
    ) {
        caller.iter().for_each(|caller| details["caller"] = json!(caller));
        self.run.link_to(session_id).into_iter().for_each(|link| details["url"] = link.into());
        details["session_id"] = session_id.into();
        details["server"] = call.server().into();
        details["tool"] = call.tool().into();
        self.enqueue(Message::Ready(body(text, details)));
    }

    fn enqueue(&self, message: Message) {
        if self.queue.try_send(message).is_err() {
            tracing::warn!("the webhook is too far behind, so a notification was dropped");
        }
    }
}

impl Sink for Webhook {
    fn hear(&self, event: &Event) {
        let name = |call: &Call, caller: &Option<Agent>| {
            let from = caller.as_ref().map(|it| format!(" from {it}")).unwrap_or_default();
            without_links(&format!(
                "{}/{}{from}",
                call.server(),
                text::shorten(call.tool(), MAX_NAME_CHARS)
            ))
        };
        match event {
            Event::Held { call, caller, approval, session_id, expires_at } => {
                let command = format!("macp-mcp approvals show {session_id}");
                let (who, by) = (approval.summary(), text::timestamp(*expires_at));
                let text = for_slack(&format!(
                    "Approval needed for {}: {who}, by {by}.",
                    name(call, caller)
                ));
                let details = json!({
                    "event": "held",
                    "approvers": approval.approvers,
                    "threshold": approval.threshold,
                    "expires_at_unix_ms": expires_at,
                    "command": command,
                });
                let how = self.run.link_to(session_id).unwrap_or(format!("Run `{command}`"));
                self.send(format!("{text} {how}"), details, (call, caller), session_id);
            }
            Event::Decided { call, caller, session_id, ballots, verdict } => {
                let outcome = verdict.name();
                // Reasons are left out, because they may quote the arguments.
                let votes: String = ballots
                    .iter()
                    .map(|b| {
                        let permit = if b.permit.is_some() { ", with a permit" } else { "" };
                        format!(" {}{permit}.", b.act())
                    })
                    .collect();
                let text =
                    format!("{}: {outcome}.{votes} Session {session_id}.", name(call, caller));
                self.send(
                    for_slack(&text),
                    json!({"event": "decided", "outcome": outcome}),
                    (call, caller),
                    session_id,
                );
            }
            Event::Drifted { server, drifts, .. } => {
                self.enqueue(Message::Drifted(server.clone(), drifts.clone()))
            }
            _ => {}
        }
    }

    fn close(self: Box<Self>, patience: Duration) {
        drop(self.queue);
        let _ = self.finished.recv_timeout(patience);
    }
}

fn body(text: String, details: Value) -> Value {
    json!({"text": text, "unfurl_links": false, "macp": details})
}

fn drift_body(server: &str, untold: &Untold) -> Value {
    let show = |name: &str| without_links(&text::shorten(name, MAX_NAME_CHARS));
    let lines = untold.lines(DRIFTS_NAMED, show).join("; ");
    let text = for_slack(&format!("Server {} differs from its pins: {lines}.", show(server)));
    let changes = untold.drifts().iter().map(|drift| {
        let tool = Some(&drift.tool).filter(|tool| !tool.is_empty());
        json!({"change": drift.kind.name(), "tool": tool})
    });
    let changes: Vec<_> = changes.collect();
    let details =
        json!({"event": "drifted", "server": server, "changes": changes, "command": REVIEW});
    body(format!("{text} Run `{REVIEW}`"), details)
}

/// The tool's name is a model's, and a chat makes a link of anything like an address.
fn without_links(name: &str) -> String {
    name.replace('.', "[.]").replace(':', "[:]").replace('@', "[@]").replace("](", "] (")
}

/// No text may mention a channel or be taken for markup.
fn for_slack(untrusted: &str) -> String {
    let text = text::shorten(untrusted, 3000);
    text::visible(&text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('`', "'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_become_a_link() {
        assert_eq!(
            without_links("s/[ok](https://a.example) @here"),
            "s/[ok] (https[:]//a[.]example) [@]here"
        );
    }
}
