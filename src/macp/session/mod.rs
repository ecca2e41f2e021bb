//! A MACP session, with its phase in its type.
//!
//! ```text
//! Draft ──open──▶ Open ──settle or declare──▶ Settled ──commit──▶ Committed ──into_grant──▶ Grant
//! ```

mod grant;
pub(crate) mod history;
mod permit;
mod settle;

use std::collections::HashMap;

use prost::Message;

pub use self::grant::Grant;
pub(crate) use self::grant::{Proof, Spent};
pub(crate) use self::permit::PermitSession;
pub use self::settle::Ended;
use crate::macp::Code;
use crate::macp::{Client, Result, RuntimeError};
use crate::model::Source;
use crate::model::commitment;
use crate::model::keys::Keyring;
use crate::model::poll::{Signing, Sitting};
use crate::model::tally::{Mode, RuleNote, Tally, Verdict};
use crate::os::clock;
use crate::wire;
use crate::wire::pb::{self, Ack, SessionState};

/// A session in the phase [`Draft`], [`Open`], [`Settled`], [`Committed`] or [`Closed`].
pub struct Session<Phase> {
    core: Core,
    phase: Phase,
}

struct Core {
    client: Client,
    id: String,
    mode: Mode,
    mode_version: String,
    configuration_version: String,
    policy_version: String,
    context_id: String,
    /// By our own clock, in Unix milliseconds. Zero for a session that we did not start.
    expires_at: i64,
    /// The expiry that it announced for signatures to name.
    signed_expiry: i64,
}

/// Not yet known to the runtime.
pub struct Draft {
    intent: String,
    participants: Vec<String>,
    ttl_ms: u64,
    extensions: HashMap<String, Vec<u8>>,
    keys: Keyring,
}

/// Accepting messages.
pub struct Open {
    start: Ack,
}

/// Its outcome is known, and not yet recorded.
pub struct Settled {
    basis: Basis,
}

/// Its outcome is recorded, by us.
pub struct Committed {
    basis: Basis,
    hash: String,
    ack: Ack,
}

/// It had ended before we joined.
pub struct Closed;

enum Basis {
    Declared { positive: bool },
    Counted(Tally),
}

/// What a Commitment says, besides its outcome.
pub struct Terms {
    action: String,
    authority_scope: String,
    reason: String,
}

impl Terms {
    /// The runtime refuses any of the three that is blank.
    pub fn new(action: &str, authority_scope: &str, reason: &str) -> Self {
        Self {
            action: action.into(),
            authority_scope: authority_scope.into(),
            reason: reason.into(),
        }
    }
}

/// A session whose phase is known only at run time.
#[non_exhaustive]
pub enum Joined {
    /// Open or suspended.
    Open(Session<Open>),
    /// Resolved, expired or cancelled.
    Closed(Session<Closed>),
}

/// Joins a Decision session that someone has started.
pub async fn join(client: &Client, id: &str) -> Result<Joined> {
    let metadata = client.metadata(id).await?;
    let has_ended = metadata.state().has_ended();
    let core = Core {
        mode_version: metadata.mode_version,
        configuration_version: metadata.configuration_version,
        policy_version: metadata.policy_version,
        context_id: metadata.context_id,
        ..Core::new(client, id, Mode::Decision)
    };
    Ok(match has_ended {
        true => Joined::Closed(Session { core, phase: Closed }),
        false => Joined::Open(Session { core, phase: Open { start: Ack::default() } }),
    })
}

impl Core {
    fn new(client: &Client, id: &str, mode: Mode) -> Self {
        Self {
            client: client.clone(),
            id: id.to_owned(),
            mode,
            mode_version: wire::MODE_VERSION.to_owned(),
            configuration_version: wire::CONFIGURATION_VERSION.to_owned(),
            policy_version: wire::DEFAULT_POLICY_VERSION.to_owned(),
            context_id: String::new(),
            expires_at: 0,
            signed_expiry: 0,
        }
    }

    fn sitting(&self) -> Sitting<'_> {
        Sitting { session_id: &self.id, expires_at_unix_ms: self.signed_expiry }
    }

    async fn send(&self, message_type: &str, payload: Vec<u8>) -> Result<Ack> {
        Box::pin(self.client.send(&self.id, self.mode.id(), message_type, payload)).await
    }

    fn commitment(&self, terms: Terms, outcome_positive: bool) -> pb::CommitmentPayload {
        pb::CommitmentPayload {
            commitment_id: uuid::Uuid::new_v4().to_string(),
            action: terms.action,
            authority_scope: terms.authority_scope,
            reason: terms.reason,
            mode_version: self.mode_version.clone(),
            policy_version: self.policy_version.clone(),
            configuration_version: self.configuration_version.clone(),
            outcome_positive,
            supersedes: None,
        }
    }
}

impl<Phase> Session<Phase> {
    /// The session id.
    pub fn id(&self) -> &str {
        &self.core.id
    }

    pub(crate) fn via(mut self, client: &Client) -> Self {
        self.core.client = client.clone();
        self
    }
}

impl Session<Draft> {
    /// A Decision session among `participants`.
    pub fn decision(client: &Client, intent: &str, participants: Vec<String>, ttl_ms: u64) -> Self {
        Self {
            core: Core::new(client, &uuid::Uuid::new_v4().to_string(), Mode::Decision),
            phase: Draft {
                intent: intent.into(),
                participants,
                ttl_ms,
                extensions: HashMap::new(),
                keys: Keyring::default(),
            },
        }
    }

    /// The session in which the ballots for `tally` will be cast.
    pub fn for_call(client: &Client, tally: &Tally) -> Self {
        let (call, approval) = (tally.call(), tally.approval());
        let gate = (approval.mode == Mode::Decision).then(|| client.identity().to_owned());
        let participants = gate.into_iter().chain(approval.approvers.clone()).collect();
        let intent = wire::intent(call.server(), call.tool());
        let mut session = Self::decision(client, &intent, participants, approval.ttl_ms)
            .with_context_id(call.context_id());
        session.core.mode = approval.mode;
        session.core.policy_version = approval.policy_version.clone();
        session.phase.keys = approval.keys.clone();
        // A Quorum request already carries the threshold.
        let has_terms = approval.veto || approval.permit_ms.is_some();
        if approval.description.is_some() || has_terms || approval.mode == Mode::Decision {
            let note = RuleNote {
                description: approval.description.clone(),
                threshold: Some(approval.threshold),
                veto: approval.veto,
                permit_ms: approval.permit_ms,
            };
            let note = serde_json::to_vec(&note).expect("it holds only plain values");
            session.phase.extensions.insert(RuleNote::EXTENSION.to_owned(), note);
        }
        session
    }

    pub(crate) fn with_context_id(mut self, context_id: &str) -> Self {
        self.core.context_id = context_id.to_owned();
        self
    }

    pub(crate) fn with_source(mut self, source: &Source) -> Self {
        let source = serde_json::to_vec(source).expect("it holds only plain values");
        self.phase.extensions.insert(wire::SOURCE_EXTENSION.to_owned(), source);
        self
    }

    pub(crate) fn with_ttl_ms(mut self, ttl_ms: u64) -> Self {
        self.phase.ttl_ms = ttl_ms;
        self
    }

    /// Starts the session on the runtime.
    pub async fn open(self) -> Result<Session<Open>> {
        let Self { mut core, phase } = self;
        let mut payload = pb::SessionStartPayload {
            intent: phase.intent,
            participants: phase.participants,
            mode_version: core.mode_version.clone(),
            configuration_version: core.configuration_version.clone(),
            policy_version: core.policy_version.clone(),
            ttl_ms: phase.ttl_ms.try_into().unwrap_or(i64::MAX),
            context_id: core.context_id.clone(),
            extensions: phase.extensions,
            ..Default::default()
        };
        if !phase.keys.is_empty() {
            core.signed_expiry = clock::wall_ms().saturating_add(payload.ttl_ms);
            let signing = Signing { expires_at_unix_ms: core.signed_expiry, keys: phase.keys };
            let signing = serde_json::to_vec(&signing).expect("it holds only plain values");
            payload.extensions.insert(wire::KEYS_EXTENSION.to_owned(), signing);
        }
        let start = core.send("SessionStart", payload.encode_to_vec()).await?;
        core.expires_at = clock::now_ms().saturating_add(payload.ttl_ms);
        Ok(Session { core, phase: Open { start } })
    }
}

impl Session<Open> {
    /// For one message to a session that is taken to be open. If it is not, the runtime says so.
    pub(crate) fn presume(client: &Client, id: &str, mode: Mode) -> Self {
        Self { core: Core::new(client, id, mode), phase: Open { start: Ack::default() } }
    }

    pub(crate) fn expires_at(&self) -> i64 {
        self.core.expires_at
    }

    pub(crate) fn sitting(&self) -> Sitting<'_> {
        self.core.sitting()
    }

    pub(crate) fn start_ack(&self) -> &Ack {
        &self.phase.start
    }

    pub(crate) async fn send(&self, message_type: &str, payload: Vec<u8>) -> Result<Ack> {
        self.core.send(message_type, payload).await
    }

    /// Puts the call of `tally` before its approvers.
    pub async fn ask(&self, tally: &Tally) -> Result<()> {
        let call = tally.call();
        let (message_type, payload) = match self.core.mode {
            Mode::Quorum => {
                let request = pb::quorum::ApprovalRequestPayload {
                    request_id: call.context_id().to_owned(),
                    action: wire::action(call.tool()),
                    summary: wire::summary(call.server(), call.tool()),
                    details: call.preimage().into(),
                    required_approvals: tally.approval().threshold as u32,
                };
                ("ApprovalRequest", request.encode_to_vec())
            }
            Mode::Decision => {
                let proposal = pb::decision::ProposalPayload {
                    proposal_id: wire::PROPOSAL_ID.to_owned(),
                    option: wire::action(call.tool()),
                    rationale: call.preimage().to_owned(),
                    supporting_data: Vec::new(),
                };
                ("Proposal", proposal.encode_to_vec())
            }
        };
        self.send(message_type, payload).await.map(drop)
    }

    /// Takes the outcome on the caller's word. This can never lead to a [`Grant`].
    pub fn declare(self, positive: bool) -> Session<Settled> {
        Session { core: self.core, phase: Settled { basis: Basis::Declared { positive } } }
    }
}

impl Session<Settled> {
    /// Whether the Commitment will be positive.
    pub fn is_positive(&self) -> bool {
        match &self.phase.basis {
            Basis::Declared { positive } => *positive,
            Basis::Counted(tally) => tally.verdict() == Some(Verdict::Approve),
        }
    }

    /// Records the outcome.
    pub async fn commit(self, terms: Terms) -> Result<Session<Committed>> {
        let payload = self.core.commitment(terms, self.is_positive());
        let ack = self.core.send("Commitment", payload.encode_to_vec()).await?;
        if ack.session_state() != SessionState::Resolved {
            let state = ack.session_state().name();
            return Err(RuntimeError::new(
                Code::Internal,
                format!("the Commitment left the session {state}"),
            ));
        }
        let phase = Committed { basis: self.phase.basis, hash: commitment::hash(&payload), ack };
        Ok(Session { core: self.core, phase })
    }
}

impl Session<Committed> {
    /// The RFC-MACP-0013 hash of the Commitment.
    pub fn commitment_hash(&self) -> &str {
        &self.phase.hash
    }

    pub(crate) fn ack(&self) -> &Ack {
        &self.phase.ack
    }
}

impl Session<Closed> {
    /// The runtime's own words for why this session takes no Commitment.
    pub(crate) async fn refusal(self, terms: Terms) -> RuntimeError {
        let payload = self.core.commitment(terms, false).encode_to_vec();
        let refusal = self.core.send("Commitment", payload).await.err();
        refusal.unwrap_or_else(|| {
            RuntimeError::new(Code::Internal, "an ended session took a Commitment")
        })
    }
}
