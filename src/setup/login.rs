//! `login` and `logout`: which tokens a policy's server has.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::time::{sleep, timeout};
use url::Url;

use super::registered;
use crate::policy::remote::{Credential, Grant};
use crate::policy::{ChoiceFault, Policy, PolicyFault, Reach, StartFault, Way};
use crate::transport::oauth::{Keeper, Login, OauthError, Redirect};

const PERSON_WITHIN: Duration = Duration::from_secs(600);
/// For the browser to get its page before this process ends.
const PAGE_WITHIN: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum BadTarget {
    #[error(transparent)]
    Policy(#[from] PolicyFault),
    #[error("{}: {}", .0.display(), .1)]
    Choice(PathBuf, ChoiceFault),
    #[error("server {0} has no url, and so no login")]
    NotRemote(String),
    #[error("server {0} is given its Authorization by the policy, and so has no login")]
    NotOauth(String),
    #[error(transparent)]
    Start(#[from] StartFault),
}

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(transparent)]
    Oauth(#[from] OauthError),
    #[error(transparent)]
    Listen(#[from] std::io::Error),
    #[error("no browser came back within ten minutes")]
    Abandoned,
}

/// The keeper of a server's tokens. Only getting new ones `needs_secret`.
pub fn keeper_of(file: &Path, key: &str, needs_secret: bool) -> Result<Keeper, BadTarget> {
    let mut policy = Policy::load_unpinned(file, "")?;
    policy.choose(Some(key), Vec::new()).map_err(|why| BadTarget::Choice(file.into(), why))?;
    let files = registered::with_origins(Vec::new(), &registered::lock_of(Some(&policy), file));
    let mut server = policy.servers.remove(0);
    registered::gate_of(&server, file, &files).inspect(|entry| entry.lend_variables(&mut server));
    let Way::Remote(remote) = &mut server.way else { return Err(BadTarget::NotRemote(key.into())) };
    if !matches!(remote.credential, Credential::Oauth(_)) {
        return Err(BadTarget::NotOauth(key.into()));
    }
    // An authorization server gets none of them.
    remote.headers.clear();
    let mut reach = server.reach(policy.version, None);
    if let (
        Err([StartFault::Unset(_, "oauth.client_secret_env", name)]),
        Way::Remote(remote),
        false,
    ) = (reach.as_ref().map_err(Vec::as_slice), &mut server.way, needs_secret)
    {
        // Revoking will fail, and the tokens can be deleted all the same.
        remote.lent.insert(name.clone(), "unknown".to_owned());
        reach = server.reach(policy.version, None);
    }
    let keeper = match reach.map_err(|mut faults| faults.remove(0))? {
        Reach::Remote(address) => Keeper::of(address.into()),
        Reach::Process(_) => None,
    };
    keeper.ok_or_else(|| BadTarget::NotOauth(key.into()))
}

/// `invite` shows a person where to go. `pasted` has what they type, for a browser on another machine.
pub async fn log_in(
    keeper: Keeper,
    invite: impl FnOnce(&Login),
    pasted: impl Stream<Item = String>,
) -> Result<(), LoginError> {
    let Grant::Code { client, redirect_uri } = keeper.grant() else {
        let stored = keeper.stored();
        return Ok(std::sync::Arc::new(keeper).renew(stored, None).await.map(drop)?);
    };
    let mut redirect = Redirect::listen(redirect_uri.as_ref()).await?;
    let login = Login::begin(&keeper, client, &redirect.url).await?;
    invite(&login);
    let mut pasted = std::pin::pin!(pasted.fuse());
    let answer = async {
        loop {
            tokio::select! {
                Some(visit) = redirect.next_visit() => if login.is_answered_by(&visit.url) {
                    return (visit.url, Some(visit.outcome));
                },
                Some(line) = pasted.next() => match Url::parse(line.trim()) {
                    Ok(url) if login.is_answered_by(&url) => return (url, None),
                    _ => tracing::warn!("that is not the address that this login ends at; paste all of it"),
                },
            }
        }
    };
    let (answer, page) = timeout(PERSON_WITHIN, answer).await.or(Err(LoginError::Abandoned))?;
    let finished = login.finish(&answer).await;
    if let Some(page) = page {
        let _ = page.send(match finished {
            Ok(()) => "macp-mcp is logged in. You can close this page.",
            Err(_) => "The login failed. The terminal says why.",
        });
        sleep(PAGE_WITHIN).await;
    }
    Ok(finished?)
}
