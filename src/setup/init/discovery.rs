//! Listing servers' tools for a policy: a few at a time, and without repeating their secrets.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::secrets;
use crate::policy::pins::{Fit, Pins};
use crate::policy::{Server, StartFault, Version};
use crate::setup::hosts::Unresolved;
use crate::setup::offer::{Offer, OfferError, offer};
use crate::text;
use crate::transport::{Fate, RequestError};
use crate::wire::json;

const AT_ONCE: usize = 8;
/// One lock file holds every server's.
const MAX_PINNED_BYTES: usize = 4 << 20;
const LAST_WORDS_BYTES: u64 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum Undiscovered {
    #[error(transparent)]
    Unresolved(#[from] Unresolved),
    #[error(transparent)]
    Start(StartFault),
    #[error("it {0}")]
    NeedsLogin(String),
    #[error("it did not list its tools: {0}")]
    Unlisted(String),
    #[error(
        "the schema of its tool {0:?} quotes a value that looks like a secret, and cannot be pinned; write this server's rules by hand"
    )]
    QuotesSecret(String),
    #[error("its tool list is too large or too deep to pin")]
    Unpinnable,
    #[error("it is switched off")]
    Disabled,
    #[error("no entry of a host's file starts it; pass --host-config FILE")]
    Unregistered,
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// In the order given.
pub async fn discover_all(
    servers: Vec<Result<Server, Undiscovered>>,
    policy: &Path,
    within: Duration,
) -> Vec<Result<Offer, Undiscovered>> {
    let numbered = servers.into_iter().enumerate();
    let all = stream::iter(numbered).map(async |(at, server)| match server {
        Ok(server) => (at, discover(server, policy, within).await),
        Err(why) => (at, Err(why)),
    });
    let mut found: Vec<_> = all.buffer_unordered(AT_ONCE).collect().await;
    found.sort_by_key(|(at, _)| *at);
    found.into_iter().map(|(_, offer)| offer).collect()
}

async fn discover(server: Server, policy: &Path, within: Duration) -> Result<Offer, Undiscovered> {
    let reach = server.reach(Version::V2, None);
    let reach = reach.map_err(|mut faults| Undiscovered::Start(faults.remove(0)))?;
    let mut stderr = tempfile::tempfile()?;
    let verb = if server.is_remote() { "asking" } else { "starting" };
    tracing::info!("{verb} {} to list its tools", server.key);
    let offer = offer(&reach, (policy, &server.key), within, stderr.try_clone()?.into()).await;
    let secrets = secrets::of(&reach);
    let offer = offer.map_err(|why| {
        if let OfferError::Request(RequestError::Unanswered(why, Fate::NeedsLogin)) = why {
            return Undiscovered::NeedsLogin(why);
        }
        let said = last_words(&mut stderr).map(|words| format!("; it said: {words}"));
        let why = secrets::masked(&format!("{why}{}", said.unwrap_or_default()), &secrets);
        Undiscovered::Unlisted(text::shorten(&text::mask_secrets(&why), 600).into_owned())
    })?;
    let as_locked = format!("{:#}", json!({"servers": {"": {"offer": offer.as_pins()}}}));
    if as_locked.len() > MAX_PINNED_BYTES || json::parse(&as_locked).is_err() {
        return Err(Undiscovered::Unpinnable);
    }
    without_secrets(offer, &secrets).map_err(Undiscovered::QuotesSecret)
}

/// Words can be pinned with a secret masked. A name is left out, and a schema fails with its tool's name.
fn without_secrets(mut offer: Offer, secrets: &[String]) -> Result<Offer, String> {
    offer.tools.retain(|name, _| secrets::masked(name, secrets) == *name);
    offer.instructions = offer.instructions.map(|text| secrets::masked(&text, secrets));
    let listed = Pins::new(offer.as_pins());
    let as_in_json = |secret: &String| {
        let quoted = json::quote(secret);
        quoted[1..quoted.len() - 1].to_owned()
    };
    let secrets: Vec<_> = secrets.iter().map(as_in_json).collect();
    for (name, tool) in &mut offer.tools {
        let masked = secrets::masked(&json!(tool).to_string(), &secrets);
        let is_intact = !matches!(listed.check(name, &masked), Fit::Changed(_) | Fit::New);
        *tool = serde_json::from_str(&masked).ok().filter(|_| is_intact).ok_or(name.as_str())?;
    }
    Ok(offer)
}

/// The line that names an error, or else the last.
fn last_words(stderr: &mut std::fs::File) -> Option<String> {
    let start = stderr.metadata().ok()?.len().saturating_sub(LAST_WORDS_BYTES);
    let mut bytes = Vec::new();
    stderr.seek(SeekFrom::Start(start)).and_then(|_| stderr.read_to_end(&mut bytes)).ok()?;
    let said = String::from_utf8_lossy(&bytes);
    // A line that was cut may hold the end of a secret.
    let lines: Vec<_> = said.lines().skip(usize::from(start > 0)).map(str::trim).collect();
    let line = lines.iter().rfind(|line| line.contains("Error"));
    line.or(lines.iter().rfind(|line| !line.is_empty())).map(|line| line.to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_words_and_makes_a_schema_unpinnable() {
        let secret = r#"pa"ss-1"#;
        let cleaned = |tool: Value| {
            let tools = [("t".to_owned(), tool.as_object().unwrap().clone())].into_iter().collect();
            let instructions = Some(format!("Use {secret}."));
            let offer = Offer { name: None, instructions, tools, has_prompts: false };
            without_secrets(offer, &[secret.to_owned()]).map(|offer| json!(offer.as_pins()))
        };
        assert_eq!(
            cleaned(json!({"description": format!("As {secret}")})),
            Ok(
                json!({"instructions": "Use [masked].", "tools": {"t": {"description": "As [masked]"}}})
            )
        );
        assert_eq!(cleaned(json!({"inputSchema": {"default": secret}})), Err("t".to_owned()));
    }
}
