//! Asking the inbox that already runs to open a browser. Whoever asks may be the agent, so the
//! answer holds no credential, and the question cannot choose the browser.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{sleep, timeout};

use super::browser::{Browser, CallId};
use super::{Inbox, Port};
use crate::approver::ProblemKind;
use crate::os::inboxes::{Claim, Door};
use crate::os::messages::{receive, send};
use crate::os::{desktop, env};

const PATIENCE: Duration = Duration::from_secs(10);
const WHILE_IT_STARTS: Duration = Duration::from_millis(25);
const UNTIL_IT_ENDS: Duration = Duration::from_secs(1);
const MAX_LINE_BYTES: u64 = 1024;

#[derive(Serialize, Deserialize)]
struct Question {
    call: Option<CallId>,
    /// Only an inbox on this port will do.
    port: Option<u16>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    port: u16,
    opened: bool,
}

pub enum Found {
    /// None runs. No other will start while the claim is held.
    Nobody(Claim),
    Opened {
        port: u16,
    },
    /// It is on another port, has no browser or no valid token, or does not answer.
    NoHelp,
}

pub async fn knock(door: &Door, port: Port, call: Option<CallId>) -> Found {
    let port = matches!(port, Port::Exactly(_)).then_some(port.number());
    let question = Question { call, port };
    let find = async {
        loop {
            if let Some(claim) = door.claim()? {
                return io::Result::Ok(Found::Nobody(claim));
            }
            match ask(door, &question).await {
                Ok(Answer { port, opened: true }) => return Ok(Found::Opened { port }),
                Ok(_) => return Ok(Found::NoHelp),
                Err(_) => sleep(WHILE_IT_STARTS).await,
            }
        }
    };
    timeout(PATIENCE, find).await.ok().and_then(Result::ok).unwrap_or(Found::NoHelp)
}

async fn ask(door: &Door, question: &Question) -> io::Result<Answer> {
    let mut stream = door.connect().await?;
    send(&mut stream, question).await?;
    receive(&mut stream, MAX_LINE_BYTES).await
}

/// Without a claim, this inbox takes over when the one that has it ends.
pub fn attend(inbox: &Inbox, door: Door, claim: Option<Claim>) {
    let browser = inbox.browser.clone();
    let claim = claim.or_else(|| door.claim().ok().flatten());
    tokio::spawn(async move {
        if let Err(error) = answer_all(&browser, &door, claim).await {
            tracing::warn!("a click on a notification will not find this inbox: {error}");
        }
    });
}

async fn answer_all(browser: &Browser, door: &Door, mut claim: Option<Claim>) -> io::Result<()> {
    loop {
        match &mut claim {
            Some(claim) => {
                let (stream, browser) = (claim.listener.accept().await?, browser.clone());
                tokio::spawn(timeout(PATIENCE, answer(stream, browser)));
            }
            None => {
                sleep(UNTIL_IT_ENDS).await;
                claim = door.claim()?;
            }
        }
    }
}

async fn answer(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    browser: Browser,
) -> io::Result<()> {
    let question: Question = receive(&mut stream, MAX_LINE_BYTES).await?;
    let port = browser.guard.port;
    // The asker may have come with a new token.
    let is_shut_out = matches!(browser.snapshots.borrow().problem_kind, Some(ProblemKind::Token));
    let opened = !is_shut_out
        && question.port.is_none_or(|wanted| wanted == port)
        && desktop::has_screen(|name| env::variable(name).is_some())
        && browser.open(question.call.as_ref()).await;
    send(&mut stream, &Answer { port, opened }).await
}
