//! The suite's runtime: where it plays the other participants, and reads back what was sent.

use std::collections::HashSet;
use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use macp_runtime::pb::macp_runtime_service_server::MacpRuntimeServiceServer;
use macp_runtime::{log_store, registry, runtime, security, server, storage};
use prost::Message;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tonic::transport::server::{Server, TcpIncoming};

use super::mismatch::Mismatch;
use crate::embedded::serve;
use crate::macp::{Client, RuntimeError, Settings};
use crate::model::commitment::{self, commitment_hash};
use crate::wire;
use crate::wire::pb::{self, decision, quorum};

/// Dropping it stops the runtime.
pub struct Witness {
    pub address: SocketAddr,
    known: HashSet<String>,
    /// The runtime tells anyone which sessions exist.
    onlooker: Client,
    _serving: JoinSet<()>,
}

impl From<RuntimeError> for Mismatch {
    fn from(error: RuntimeError) -> Self {
        Self::new("the runtime to accept the suite's own request", error)
    }
}

impl Witness {
    pub async fn start(folder: &Path, governance: &[Value]) -> Result<Self, Box<dyn Error>> {
        std::fs::create_dir(folder)?;
        for (index, policy) in governance.iter().enumerate() {
            std::fs::write(folder.join(format!("{index}.json")), policy.to_string())?;
        }
        let options =
            serve::Options { policies: Some(folder.to_owned()), ..serve::Options::throwaway() };
        let runtime = options.listen().await?;
        Ok(Self::serving(runtime.address, runtime.run()))
    }

    /// The stock durable runtime, which drops a session's history when the session ends.
    pub fn compacting(folder: &Path) -> Result<Self, Box<dyn Error>> {
        let runtime = runtime::Runtime::new(
            Arc::new(storage::FileBackend::new(folder.to_owned())?),
            Arc::new(registry::SessionRegistry::new()),
            Arc::new(log_store::LogStore::new()),
        );
        let runtime = Arc::new(runtime.with_compact_terminal_logs(true));
        let service = server::MacpServer::new(runtime, security::SecurityLayer::dev_mode());
        let incoming = TcpIncoming::bind(serve::Options::throwaway().listen)?;
        let server = Server::builder().add_service(MacpRuntimeServiceServer::new(service));
        Ok(Self::serving(incoming.local_addr()?, server.serve_with_incoming(incoming)))
    }

    fn serving(address: SocketAddr, server: impl Future + Send + 'static) -> Self {
        let mut serving = JoinSet::new();
        serving.spawn(async { drop(server.await) });
        let onlooker = Client::new(&Settings::plaintext("onlooker", address));
        Self { address, known: HashSet::new(), onlooker, _serving: serving }
    }

    fn client(&self, name: &str) -> Client {
        Client::new(&Settings::plaintext(name, self.address))
    }

    /// Only a session's members may read it.
    async fn initiator(&self, id: &str) -> Result<Client, Mismatch> {
        let sessions = self.onlooker.sessions().await?;
        let session = sessions.iter().find(|session| session.session_id == id);
        let session = session.ok_or_else(|| Mismatch::new(format!("session {id}"), "none such"))?;
        Ok(self.client(&session.initiator))
    }

    /// The sessions that have started since the last look.
    pub async fn new_sessions(&mut self) -> Result<Vec<String>, Mismatch> {
        let ids = self.onlooker.sessions().await?.into_iter().map(|session| session.session_id);
        Ok(ids.filter(|id| self.known.insert(id.clone())).collect())
    }

    pub async fn read(&self, id: &str) -> Result<Value, Mismatch> {
        let initiator = self.initiator(id).await?;
        let session = initiator.metadata(id).await?;
        let history = initiator.replay(id, 0).await?;
        let commitment = history.iter().find(|message| message.message_type == "Commitment");
        Ok(json!({
            "session_id": id,
            "mode": session.mode,
            "state": session.state().name(),
            "initiator": session.initiator,
            "context_id": session.context_id,
            "policy_version": session.policy_version,
            "types": history.iter().map(|message| &message.message_type).collect::<Vec<_>>(),
            "messages": history.iter().map(describe).collect::<Vec<_>>(),
            "commitment_hash": commitment.and_then(|message| commitment_hash(&message.payload)),
            "commitment_b64": commitment.map(|message| BASE64_STANDARD.encode(&message.payload)),
        }))
    }

    pub async fn send(
        &self,
        from: &str,
        (id, mode): (&str, &str),
        kind: &str,
        payload: &Value,
    ) -> Result<(), Mismatch> {
        let unknown = || Mismatch::malformed(format!("the suite cannot send {kind}"));
        let payload = encode(kind, payload).ok_or_else(unknown)?;
        Ok(self.client(from).send(id, mode, kind, payload).await.map(drop)?)
    }

    pub async fn cancel(&self, id: &str) -> Result<(), Mismatch> {
        Ok(self.initiator(id).await?.cancel(id, "a conformance case").await.map(drop)?)
    }
}

fn describe(envelope: &pb::Envelope) -> Value {
    json!({
        "type": envelope.message_type,
        "message_id": envelope.message_id,
        "macp_version": envelope.macp_version,
        "sender": envelope.sender,
        "payload": decode(&envelope.message_type, &envelope.payload),
    })
}

fn decode(kind: &str, bytes: &[u8]) -> Option<Value> {
    macro_rules! fields {
        ($payload:ty: $($field:ident)*) => {{
            let payload = <$payload>::decode(bytes).ok()?;
            json!({$(stringify!($field): payload.$field),*})
        }};
    }
    Some(match kind {
        "SessionStart" => fields!(pb::SessionStartPayload: intent participants ttl_ms context_id
            mode_version configuration_version policy_version),
        "Proposal" => fields!(decision::ProposalPayload: proposal_id option rationale),
        "Evaluation" => {
            fields!(decision::EvaluationPayload: proposal_id recommendation confidence reason)
        }
        "Vote" => fields!(decision::VotePayload: proposal_id vote reason),
        "ApprovalRequest" => {
            let mut request = fields!(quorum::ApprovalRequestPayload: request_id action summary
                required_approvals);
            let details = quorum::ApprovalRequestPayload::decode(bytes).ok()?.details;
            request["details"] = String::from_utf8_lossy(&details).into();
            request
        }
        "Commitment" => commitment::fields(&Message::decode(bytes).ok()?),
        _ => return None,
    })
}

fn encode(kind: &str, fields: &Value) -> Option<Vec<u8>> {
    let text = |key: &str| fields[key].as_str().unwrap_or_default().to_owned();
    let (proposal_id, request_id, reason) =
        (text("proposal_id"), text("request_id"), text("reason"));
    Some(match kind {
        "SessionStart" => pb::SessionStartPayload {
            participants: serde_json::from_value(fields["participants"].clone()).ok()?,
            ttl_ms: wire::DEFAULT_TTL_MS as i64,
            mode_version: wire::MODE_VERSION.to_owned(),
            configuration_version: text("configuration_version"),
            policy_version: text("policy_version"),
            ..Default::default()
        }
        .encode_to_vec(),
        "Proposal" => {
            decision::ProposalPayload { proposal_id, option: text("option"), ..Default::default() }
                .encode_to_vec()
        }
        "Objection" => {
            decision::ObjectionPayload { proposal_id, reason, severity: text("severity") }
                .encode_to_vec()
        }
        "Vote" => decision::VotePayload { proposal_id, vote: text("vote"), reason }.encode_to_vec(),
        "Approve" => quorum::ApprovePayload { request_id, reason }.encode_to_vec(),
        "Reject" => quorum::RejectPayload { request_id, reason }.encode_to_vec(),
        "Abstain" => quorum::AbstainPayload { request_id, reason }.encode_to_vec(),
        "Commitment" => pb::CommitmentPayload {
            commitment_id: uuid::Uuid::new_v4().to_string(),
            action: text("action"),
            authority_scope: text("authority_scope"),
            reason,
            mode_version: wire::MODE_VERSION.to_owned(),
            policy_version: text("policy_version"),
            configuration_version: wire::CONFIGURATION_VERSION.to_owned(),
            outcome_positive: fields["outcome_positive"] == true,
            supersedes: None,
        }
        .encode_to_vec(),
        _ => return None,
    })
}
