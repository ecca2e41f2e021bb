//! Slack-compatible webhook messages. They have a thread of their own, so they never delay a decision.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

use super::Refusal;
use crate::session::Grant;
use crate::tally::Tally;
use crate::{config, log, text};

const MAX_NAME_CHARS: usize = 120;
const QUEUE_LENGTH: usize = 1000;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_PAUSES_MS: [u64; 3] = [250, 1000, 4000];

pub struct Webhook {
    queue: Mutex<Option<SyncSender<Value>>>,
    /// Disconnects when the thread has nothing more to send.
    finished: Mutex<Receiver<()>>,
}

impl Webhook {
    /// The URL is a secret, so no message ever quotes it.
    pub fn from_variable(name: &str) -> Result<Self, String> {
        if name.contains("://") {
            return Err("--notify-env takes the name of a variable, not the URL itself".to_owned());
        }
        let url = config::variable(name).ok_or(format!("--notify-env: {name} is not set"))?;
        let url = url
            .parse::<Uri>()
            .ok()
            .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.ok_or(format!("--notify-env: {name} does not hold an http or https URL"))?;
        let (queue, messages) = mpsc::sync_channel(QUEUE_LENGTH);
        let (running, finished) = mpsc::channel();
        thread::spawn(move || {
            let _running = running;
            let agent = agent();
            messages.into_iter().for_each(|message| deliver(&agent, &url, &message));
        });
        Ok(Self { queue: Mutex::new(Some(queue)), finished: Mutex::new(finished) })
    }

    pub(super) fn held(&self, tally: &Tally, session_id: &str, expires_at: i64) {
        let (call, approval) = (tally.call(), tally.approval());
        let command = format!("macp-mcp approvals show {session_id}");
        let text = format!(
            "Approval needed for {}/{}: {}, by {}.",
            call.server(),
            text::shorten(call.tool(), MAX_NAME_CHARS),
            approval.summary(),
            text::timestamp(expires_at),
        );
        let details = json!({
            "event": "held",
            "approvers": approval.approvers,
            "threshold": approval.threshold,
            "expires_at_unix_ms": expires_at,
            "command": command,
        });
        self.send(format!("{} Run `{command}`", for_slack(&text)), details, tally, session_id);
    }

    pub(super) fn decided(
        &self,
        tally: &Tally,
        session_id: &str,
        decision: &Result<Grant, Refusal>,
    ) {
        let outcome =
            decision.as_ref().map_or_else(|refusal| refusal.outcome.name(), |_| "approved".into());
        // Reasons are left out, because they may quote the arguments.
        let votes =
            tally.ballots().iter().map(|b| format!(" {} {}.", b.voter, b.vote.past_tense()));
        let (call, votes) = (tally.call(), votes.collect::<String>());
        let text = format!(
            "{}/{}: {outcome}.{votes} Session {session_id}.",
            call.server(),
            text::shorten(call.tool(), MAX_NAME_CHARS)
        );
        self.send(
            for_slack(&text),
            json!({"event": "decided", "outcome": outcome}),
            tally,
            session_id,
        );
    }

    /// Sends what is queued, for at most `patience`.
    pub(super) fn close(&self, patience: Duration) {
        self.queue.lock().expect("no holder of the lock panics").take();
        let _ = self.finished.lock().expect("no holder of the lock panics").recv_timeout(patience);
    }

    fn send(&self, text: String, mut details: Value, tally: &Tally, session_id: &str) {
        details["session_id"] = session_id.into();
        details["server"] = tally.call().server().into();
        details["tool"] = tally.call().tool().into();
        let message = json!({"text": text, "unfurl_links": false, "macp": details});
        let queue = self.queue.lock().expect("no holder of the lock panics");
        if queue.as_ref().is_none_or(|queue| queue.try_send(message).is_err()) {
            log::note("the webhook is too far behind, so a notification was dropped");
        }
    }
}

/// The tool's name is a model's. It must not mention a channel or pose as a link.
fn for_slack(untrusted: &str) -> String {
    let text = text::shorten(untrusted, 3000);
    text::visible(&text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('`', "'")
}

fn agent() -> ureq::Agent {
    #[expect(deprecated, reason = "tonic uses ring too, and the alternative is a second C library")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config =
        ureq::Agent::config_builder().timeout_global(Some(REQUEST_TIMEOUT)).max_redirects(0);
    config.http_status_as_error(false).tls_config(tls.build()).build().into()
}

fn deliver(agent: &ureq::Agent, url: &Uri, message: &Value) {
    let mut pauses = RETRY_PAUSES_MS.into_iter();
    let failure = loop {
        let response = agent.post(url).content_type("application/json").send(message.to_string());
        let failure = match response.map(|response| response.status().as_u16()) {
            Ok(200..300) => return,
            Ok(status @ (408 | 429 | 500..)) => format!("HTTP {status}"),
            Ok(status) => break format!("HTTP {status}"),
            Err(ureq::Error::Io(error)) => error.kind().to_string(),
            Err(ureq::Error::Timeout(_)) => "timed out".to_owned(),
            // The other errors may quote the URL.
            Err(_) => "no connection".to_owned(),
        };
        let Some(pause) = pauses.next() else { break failure };
        thread::sleep(Duration::from_millis(pause));
    };
    log::note(format!("a webhook notification was not delivered: {failure}"));
}
