//! A permit's own session, which gives it an expiry, a count and revocation on any runtime.
//!
//! It is a Decision session. Each use is a Proposal, and a revocation is a Vote, after which the
//! runtime takes no more Proposals. So no use is granted that the runtime has not just allowed.

use std::sync::Arc;

use prost::Message;

use super::grant::Grant;
use super::{Basis, Committed, Core, Session};
use crate::macp::{Client, Code, Result, RuntimeError};
use crate::model::call::Call;
use crate::model::permit::{Issued, Permit};
use crate::model::tally::Vote;
use crate::model::{CallNumber, Source};
use crate::os::clock;
use crate::wire;
use crate::wire::pb::{Envelope, decision};

pub(crate) struct PermitSession {
    core: Core,
    pub issued: Arc<Issued>,
}

impl Session<Committed> {
    /// `permit` is the one in this Commitment, and `source` that of its call.
    pub(crate) async fn open_permit(
        &self,
        client: &Client,
        permit: Permit,
        source: &Source,
    ) -> Result<PermitSession> {
        let tally = match &self.phase.basis {
            Basis::Counted(tally) if tally.gives(&permit) => tally,
            _ => {
                return Err(RuntimeError::new(
                    Code::InvalidArgument,
                    "the ballots give no such permit",
                ));
            }
        };
        let gate = [client.identity().to_owned()];
        let participants = gate.into_iter().chain(tally.approval().approvers.clone()).collect();
        let intent = wire::permit_intent(&permit.server, &permit.tool);
        let ttl_ms = (clock::until(permit.expires_at_unix_ms).as_millis() as u64).max(1);
        let mut draft = Session::decision(client, &intent, participants, ttl_ms)
            .with_context_id(&wire::permit_context_id(self.id()));
        draft.core.id = permit.id.clone();

        let approving = tally.ballots().iter().filter(|ballot| ballot.vote == Vote::Approve);
        let issued = Issued {
            permit,
            granted_by: approving.map(|ballot| ballot.voter.clone()).collect(),
            granted_in: self.id().to_owned(),
            commitment_hash: self.phase.hash.clone(),
            gate_run: source.gate_run.clone(),
            host: source.host.clone(),
            project: source.project.clone(),
            caller: source.caller.clone(),
        };
        let announcement = serde_json::to_string(&issued).expect("it holds only plain values");
        let session = PermitSession { core: draft.open().await?.core, issued: issued.into() };
        session.propose(client, wire::PERMIT_PROPOSAL_ID.to_owned(), announcement).await?;
        Ok(session)
    }
}

impl PermitSession {
    /// Whether the permit covers `call` is for the caller to judge. This asks whether it still stands.
    pub async fn redeem(
        &self,
        client: &Client,
        number: CallNumber,
        call: Arc<Call>,
    ) -> Result<Grant> {
        self.propose(client, format!("call-{number}"), call.context_id().to_owned()).await?;
        Ok(Grant::under_permit(call, self.issued.clone()))
    }

    /// Completes once it is over, with why.
    pub async fn end(&self) -> String {
        let mut revoker = String::new();
        let mut is_revocation = |envelope: &Envelope| {
            let is_vote = envelope.message_type == "Vote";
            revoker.clone_from(&envelope.sender);
            is_vote
        };
        tokio::select! {
            biased;
            () = self.core.follow(&mut is_revocation) => format!("{revoker} revoked it"),
            revoked = self.core.until_revoked(|name| self.issued.granted_by.contains(name)) => match revoked {
                Ok(_) => "someone who gave it has lost their access".to_owned(),
                Err(_) => "its session is over".to_owned(),
            },
        }
    }

    async fn propose(&self, client: &Client, proposal_id: String, rationale: String) -> Result<()> {
        let option = wire::action(&self.issued.permit.tool);
        let proposal = decision::ProposalPayload {
            proposal_id,
            option,
            rationale,
            supporting_data: Vec::new(),
        };
        let (id, mode) = (&self.core.id, self.core.mode.id());
        Box::pin(client.send(id, mode, "Proposal", proposal.encode_to_vec())).await.map(drop)
    }
}
