//! An agent's right to be here, from its first request until its token is revoked.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::embedded::team::{Member, Roster, TokenFile};
use crate::model::Agent;
use crate::os::clock;

pub struct Pass {
    pub agent: Agent,
    pub withdrawn: CancellationToken,
    /// A name that is revoked and given out again is another caller.
    since: i64,
    tokens: Arc<TokenFile>,
}

impl Pass {
    pub fn new(agent: Agent, member: &Member, tokens: Arc<TokenFile>) -> Self {
        Self {
            agent,
            withdrawn: CancellationToken::new(),
            since: member.created_at_unix_ms,
            tokens,
        }
    }

    pub fn stands_in(&self, roster: &Roster) -> bool {
        let member = roster.members.get(&*self.agent.id);
        member.is_some_and(|it| {
            it.created_at_unix_ms == self.since
                && it.as_agent(&self.agent.id).as_ref() == Some(&self.agent)
        })
    }

    /// A file that is being copied over cannot be read for a moment.
    pub async fn await_tokens(&self) {
        for _ in (0..20).take_while(|_| self.tokens.read().is_err()) {
            sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn is_good(&self) -> bool {
        self.tokens.read().is_ok_and(|roster| self.stands_in(&roster))
    }

    /// A stream outlives the check of its token, which a rotation may since have replaced.
    pub fn has_lost(&self, token: &str) -> bool {
        self.tokens.read().is_ok_and(|roster| {
            roster.holder(token, clock::wall_ms()).is_none() && self.stands_in(&roster)
        })
    }
}
