//! Links into the inbox, and opening one. A browser sends no fragment to any server.

use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{oneshot, watch};

use super::guard::Guard;
use crate::approver::Snapshot;

/// Opening a text browser returns only when it exits.
const TAKEN_AS_OPEN: Duration = Duration::from_secs(3);
const MAX_ID_BYTES: usize = 128;

/// A session's id or the start of one, which is safe in a link and on a command line.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct CallId(String);

#[derive(Debug, thiserror::Error)]
#[error("a call's id has only letters, digits, `-` and `_`")]
pub struct NotAnId;

impl TryFrom<String> for CallId {
    type Error = NotAnId;

    fn try_from(id: String) -> Result<Self, NotAnId> {
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        (is_plain && (1..=MAX_ID_BYTES).contains(&id.len())).then_some(Self(id)).ok_or(NotAnId)
    }
}

impl FromStr for CallId {
    type Err = NotAnId;

    fn from_str(id: &str) -> Result<Self, NotAnId> {
        id.to_owned().try_into()
    }
}

#[derive(Clone)]
pub struct Browser {
    pub guard: Arc<Guard>,
    pub snapshots: watch::Receiver<Snapshot>,
}

impl Browser {
    pub fn printed_link(&self, call: Option<&CallId>) -> String {
        self.link("secret", &self.guard.access.link_secret(), call)
    }

    /// Whether a browser was started.
    pub async fn open(&self, call: Option<&CallId>) -> bool {
        let Ok(ticket) = self.guard.access.new_ticket(Instant::now()) else { return false };
        let link = self.link("ticket", &ticket, call);
        let (tell, opened) = oneshot::channel();
        std::thread::spawn(move || tell.send(webbrowser::open(&link).is_ok()));
        matches!(tokio::time::timeout(TAKEN_AS_OPEN, opened).await, Ok(Ok(true)) | Err(_))
    }

    fn link(&self, kind: &str, credential: &str, call: Option<&CallId>) -> String {
        let call = call.map(|call| format!("&call={}", self.completed(call).0)).unwrap_or_default();
        format!("http://127.0.0.1:{}/#{kind}={credential}{call}", self.guard.port)
    }

    /// The page takes only whole ids.
    fn completed(&self, start: &CallId) -> CallId {
        let snapshot = self.snapshots.borrow();
        let mut ids = snapshot.calls.keys().filter(|id| id.starts_with(&start.0));
        let only = ids.next().filter(|_| ids.next().is_none());
        only.and_then(|id| id.parse().ok()).unwrap_or_else(|| start.clone())
    }
}
