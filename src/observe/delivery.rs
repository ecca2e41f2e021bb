//! Posting one webhook message, with retries.

use std::error::Error;
use std::time::Duration;
use std::{io, thread};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Url, redirect};
use serde_json::Value;

use crate::os::clock;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_factor(4.0)
    .with_max_times(3);

/// It keeps none of the library's words, which may quote the URL.
#[derive(Debug, thiserror::Error)]
enum Undelivered {
    #[error("HTTP {status}")]
    Status { status: u16, retry_after: Duration },
    #[error("timed out")]
    TimedOut,
    #[error("{0}")]
    Io(io::ErrorKind),
    #[error("no connection")]
    NoConnection,
}

impl Undelivered {
    fn may_pass(&self) -> bool {
        !matches!(self, Self::Status { status, .. } if !matches!(status, 408 | 429 | 500..))
    }
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        match causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind) {
            _ if error.is_timeout() => Self::TimedOut,
            Some(io::ErrorKind::Other) | None => Self::NoConnection,
            Some(kind) => Self::Io(kind),
        }
    }
}

/// Whether it arrived.
pub fn deliver(client: &mut Option<Client>, url: &Url, message: &Value) -> bool {
    let mut pauses = RETRIES.build();
    while let Err(failure) = post(client, url, message) {
        let asked = match failure {
            Undelivered::Status { retry_after, .. } => retry_after.min(MAX_RETRY_AFTER),
            _ => Duration::ZERO,
        };
        let Some(pause) = pauses.next().filter(|_| failure.may_pass()) else {
            tracing::warn!("a webhook notification was not delivered: {failure}");
            // It holds for the next message too.
            thread::sleep(asked);
            return false;
        };
        thread::sleep(pause.max(asked));
    }
    true
}

/// A number of seconds, or a date.
fn retry_after(header: &str) -> Option<Duration> {
    let date = || DateTimeParser::new().parse_timestamp(header).ok();
    header
        .parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(|| Some(clock::until(date()?.as_millisecond())))
}

/// The client is built for the first post, because loading the system's roots is slow.
fn post(client: &mut Option<Client>, url: &Url, message: &Value) -> Result<(), Undelivered> {
    let client = match client {
        Some(client) => client,
        None => client.insert(new_client(url)?),
    };
    let request = client.post(url.clone()).header(CONTENT_TYPE, "application/json");
    let response = request.body(message.to_string()).send()?;
    let asked =
        response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
    match response.status() {
        status if status.is_success() => Ok(()),
        status => Err(Undelivered::Status {
            status: status.as_u16(),
            retry_after: asked.unwrap_or_default(),
        }),
    }
}

fn new_client(url: &Url) -> reqwest::Result<Client> {
    crate::os::prepare_tls();
    let client = Client::builder().timeout(REQUEST_TIMEOUT).redirect(redirect::Policy::none());
    // Plain HTTP must work on a machine that has no roots.
    if url.scheme() == "http" { client.tls_certs_only([]) } else { client }.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("3"), Some(Duration::from_secs(3)));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Duration::ZERO));
        assert!(retry_after("Fri, 31 Dec 2100 23:59:59 GMT") > Some(MAX_RETRY_AFTER));
        assert_eq!(retry_after("soon"), None);
    }
}
