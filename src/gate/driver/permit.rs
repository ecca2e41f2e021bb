//! The permits' side of the core: their sessions, and each use.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::inbox::{Inbox, Input};
use crate::gate::refusal::Refusal;
use crate::gate::switchboard::Event;
use crate::macp::Client;
use crate::macp::session::PermitSession;
use crate::model::CallNumber;
use crate::model::call::Call;
use crate::model::permit::Permit;
use crate::model::tally::Tally;
use crate::os::clock;
use crate::policy::Folder;

/// A runtime that is down when a call arrives is an error at once. This only bridges a restart.
pub const START_PATIENCE_MS: i64 = 2000;
/// A runtime counts messages by the minute.
const RATE_LIMIT_PATIENCE_MS: i64 = 65_000;

/// The permit that the ballots give. A folder that binds nothing here would limit nothing, so then there is none.
pub fn from_ballots(tally: &Tally) -> Option<(Permit, Vec<Folder>)> {
    let ((for_ms, dirs), call) = (tally.narrowest_permit()?, tally.call());
    let bind = |dir| {
        let folder = Folder::binding(call.arguments(), dir);
        folder.inspect_err(|why| tracing::warn!("the call gets no permit, because {why}")).ok()
    };
    let folders: Vec<_> = dirs.into_iter().map(bind).collect::<Option<_>>()?;
    let under = folders.iter().map(Folder::bound).collect();
    Some((Permit::new(call.server(), call.tool(), for_ms, clock::now_ms(), under), folders))
}

pub struct PermitSessions {
    client: Client,
    inbox: Inbox,
    background: Handle,
    open: HashMap<String, (Arc<PermitSession>, CancellationToken)>,
}

impl PermitSessions {
    pub fn new(client: Client, inbox: Inbox, background: Handle) -> Self {
        Self { client, inbox, background, open: HashMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Follows it until it ends, and then cancels it, so that nobody is shown a permit that is over.
    pub fn keep(&mut self, session: Arc<PermitSession>) {
        let (permit, ended) = (session.issued.permit.id.clone(), CancellationToken::new());
        self.open.insert(permit.clone(), (session.clone(), ended.clone()));
        let (client, inbox) = (self.client.clone(), self.inbox.clone());
        self.background.spawn(async move {
            if let Some(why) = ended.run_until_cancelled(session.end()).await {
                inbox.tell(Event::PermitEnded { permit: permit.clone(), why });
            }
            let client = client.patient(session.issued.permit.expires_at_unix_ms, 0);
            let _ = client.cancel(&permit, "the permit has ended").await;
            inbox.put(Input::PermitClosed(permit));
        });
    }

    pub fn redeem(&self, permit: String, number: CallNumber, call: Arc<Call>) {
        let session = self.open.get(&permit).map(|(session, _)| session.clone());
        let (now, inbox) = (clock::now_ms(), self.inbox.clone());
        let client = self.client.patient(now + START_PATIENCE_MS, now + RATE_LIMIT_PATIENCE_MS);
        self.background.spawn(async move {
            let result = match session {
                Some(session) => session.redeem(&client, number, call).await.map_err(Refusal::from),
                None => Err(Refusal::permit_unused(call.tool(), &permit)),
            };
            inbox.tell(Event::Redeemed { permit, call: number, result });
        });
    }

    pub fn end(&self, permit: &str) {
        self.open.get(permit).into_iter().for_each(|(_, ended)| ended.cancel());
    }

    pub fn forget(&mut self, permit: &str) {
        self.open.remove(permit);
    }
}
