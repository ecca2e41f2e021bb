//! Casting a vote from a terminal, and saying what it has done and will do.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::held_call::{HeldCall, State, short_id};
use super::notices::NoticeKind;
use super::{Approver, Choice, Result};
use crate::model::permit::PermitTerms;
use crate::model::tally::{Ballot, Vote};
use crate::os::clock;
use crate::text;

/// How long a gate gets to commit, and to open the permit's session.
const PERMIT_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(50);

impl Approver {
    /// The report is sentences, which may quote anyone's text.
    pub async fn vote_and_report(
        &self,
        id: &str,
        vote: Vote,
        reason: &str,
        permit: Option<PermitTerms>,
    ) -> Result<Vec<String>> {
        let call = self.send_vote(id, Choice::new(vote, reason, permit.clone())).await?;
        // The log is read only where it matters, or rejecting many would read it as often.
        let call = if vote == Vote::Approve { self.with_standing(call).await } else { call };
        let (name, label) = (self.name(), call.label());
        let own = call.ballots.iter().find(|ballot| ballot.voter == name);
        let act = own.map(Ballot::act).unwrap_or_default();
        let mut report = vec![format!("{act}: {label}, which has {} approvals.", call.tally())];
        if self.has_key() && own.is_some_and(|ballot| ballot.seal.is_none()) {
            report.push(format!("The vote is not signed: the policy lists no keys for {name}."));
        }
        let about_caller = call.notices().into_iter().filter(|it| it.kind == NoticeKind::Caller);
        report.extend(about_caller.map(|notice| notice.text));
        if let Some(none) = call.about_permit().filter(|_| permit.is_some()) {
            report.push(none);
        } else if let Some(terms) = permit {
            let covers = call.permit_covers(&terms).unwrap_or_default();
            report.push(format!("With a permit: {covers}"));
            report.push(self.what_came_of_permit(&call).await);
        }
        Ok(report)
    }

    async fn what_came_of_permit(&self, call: &HeldCall) -> String {
        if call.threshold.is_none_or(|threshold| call.approvals < threshold) {
            return "There is no permit yet: the call needs more approvals.".to_owned();
        }
        let looking = async {
            loop {
                if let Ok(Some(news)) = self.look_for_permit(&call.session_id).await {
                    return news;
                }
                sleep(LOOK_EVERY).await;
            }
        };
        timeout(PERMIT_WAIT, looking).await.unwrap_or_else(|_| {
            "No permit is live so far. `macp-mcp approvals permits` will list it if one comes about."
                .to_owned()
        })
    }

    /// `None` while it is too soon to say.
    async fn look_for_permit(&self, id: &str) -> Result<Option<String>> {
        let call = self.read(id).await?;
        let Some(permit) = &call.granted_permit else { return Ok(call.about_permit()) };
        let (short, until) = (short_id(&permit.id), text::timestamp(permit.expires_at_unix_ms));
        let session = self.client.metadata(&permit.id).await?;
        if State::of(&session, clock::wall_ms()).has_ended() {
            return Ok(Some(format!("Permit {short} was granted, and has already ended.")));
        }
        let name = text::shell_word(self.name());
        Ok(self.read_permit(&session).await?.map(|_| {
            format!(
                "Permit {} is live until {until}, for {}. To end it: macp-mcp approvals revoke {short} --as {name}",
                permit.id,
                permit.scope()
            )
        }))
    }
}
