//! Real runtimes to test against, and a bare gRPC client for what no command does.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use macp_runtime::log_store::LogStore;
use macp_runtime::pb::macp_runtime_service_client::MacpRuntimeServiceClient;
use macp_runtime::pb::macp_runtime_service_server::MacpRuntimeServiceServer;
use macp_runtime::pb::{self, Ack, Envelope};
use macp_runtime::policy::PolicyDefinition;
use macp_runtime::registry::SessionRegistry;
use macp_runtime::runtime::Runtime;
use macp_runtime::security::{RateLimitConfig, SecurityLayer};
use macp_runtime::server::MacpServer;
use macp_runtime::storage::{FileBackend, MemoryBackend, StorageBackend};
use serde_json::Value;
use tokio_stream::StreamExt;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Identity, Server, ServerTlsConfig};

use super::World;

/// A certificate for `localhost` and its key, signed by a new CA. All are PEM.
#[derive(Clone)]
pub struct Tls {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Tls {
    pub fn new() -> Self {
        Self::made(|_| {})
    }

    pub fn made(adjust: impl FnOnce(&mut rcgen::CertificateParams)) -> Self {
        let mut params = rcgen::CertificateParams::default();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
        let ca = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap())
            .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params =
            rcgen::CertificateParams::new(["localhost".into(), "127.0.0.1".into()]).unwrap();
        adjust(&mut params);
        Self {
            ca: ca.pem(),
            certificate: params.signed_by(&key, &ca).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}

#[derive(Default)]
pub struct StockOptions {
    /// Stores in the world's folder, and so compacts ended sessions.
    pub durable: bool,
    pub tls: Option<Tls>,
    /// As in `MACP_AUTH_TOKENS_JSON`.
    pub tokens: Option<Value>,
    /// Session starts allowed in each window.
    pub start_limit: Option<(usize, Duration)>,
}

/// `macp-runtime` with the transport limits of its own binary, and none of our hosting code.
pub struct StockRuntime {
    pub address: SocketAddr,
    runtime: Arc<Runtime>,
    executor: tokio::runtime::Runtime,
}

impl StockRuntime {
    /// Starts one, and points the world's processes at it.
    pub fn start(world: &mut World, options: StockOptions) -> Self {
        let storage: Arc<dyn StorageBackend> = match options.durable {
            true => Arc::new(FileBackend::new(world.path("stock")).unwrap()),
            false => Arc::new(MemoryBackend),
        };
        let runtime = Arc::new(Runtime::new(
            storage,
            Arc::new(SessionRegistry::new()),
            Arc::new(LogStore::new()),
        ));
        let mut security = SecurityLayer::dev_mode();
        if let Some(tokens) = options.tokens {
            security = security.with_static_tokens(&tokens.to_string()).unwrap();
        }
        if let Some((limit, window)) = options.start_limit {
            security = security.with_rate_limits(
                RateLimitConfig { limit, window },
                RateLimitConfig { limit: limit * 10, window },
            );
        }
        let service = MacpRuntimeServiceServer::new(MacpServer::new(runtime.clone(), security))
            .max_decoding_message_size((1 << 20) + (64 << 10));
        let mut server = Server::builder()
            .max_concurrent_streams(Some(128))
            .concurrency_limit_per_connection(64);

        let executor = tokio::runtime::Runtime::new().unwrap();
        let _inside = executor.enter();
        let incoming =
            TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let address = incoming.local_addr().unwrap();
        match options.tls {
            Some(tls) => {
                let identity = Identity::from_pem(tls.certificate, tls.key);
                server = server.tls_config(ServerTlsConfig::new().identity(identity)).unwrap();
                world.set("MACP_RUNTIME_TARGET", format!("localhost:{}", address.port()));
            }
            None => world.connect(address),
        }
        executor.spawn(server.add_service(service).serve_with_incoming(incoming));
        Self { address, runtime, executor }
    }

    pub fn register_policy(&self, id: &str, mode: &str, rules: Value) {
        let policy = PolicyDefinition {
            policy_id: id.into(),
            mode: mode.into(),
            description: "test".into(),
            rules,
            schema_version: 1,
        };
        self.runtime.register_policy(policy).unwrap();
    }

    /// Puts a message into a session as a corrupt runtime would, past every check of its sender.
    pub fn invent(
        &self,
        sender: &str,
        session_id: &str,
        mode: &str,
        (kind, payload): (&str, Vec<u8>),
    ) {
        let envelope = send_request(sender, session_id, mode, kind, ()).into_inner().envelope;
        let envelope = Envelope { sender: sender.into(), payload, ..envelope.unwrap() };
        self.executor.block_on(self.runtime.process(&envelope, None)).unwrap();
    }

    /// Drops ended sessions from memory, as the runtime does after an hour.
    pub fn evict(&self) {
        std::thread::sleep(Duration::from_millis(2));
        self.executor.block_on(self.runtime.evict_stale_sessions(0));
    }
}

/// `macp-mcp runtime serve`, as a process.
pub struct Served {
    pub address: String,
    child: Child,
}

impl Served {
    pub fn start(world: &World, listen: &str, options: &[&str]) -> Self {
        Self::spawn(
            &mut world.command(&[&["runtime", "serve", "--listen", listen], options].concat()),
        )
    }

    pub fn spawn(command: &mut std::process::Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self {
            address: line.split(' ').nth(2).expect("it says where it listens").to_owned(),
            child,
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }
}

/// Dropping it is `kill -9`.
impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

type Streamed = Result<pb::StreamSessionResponse, tonic::Status>;

/// A plaintext client that acts as any bearer value.
pub struct Grpc {
    stub: MacpRuntimeServiceClient<Channel>,
    executor: tokio::runtime::Runtime,
}

pub fn grpc_request<T>(bearer: &str, message: T) -> tonic::Request<T> {
    let mut request = tonic::Request::new(message);
    request.metadata_mut().insert("authorization", format!("Bearer {bearer}").parse().unwrap());
    request
}

pub fn send_request(
    bearer: &str,
    session_id: &str,
    mode: &str,
    kind: &str,
    payload: impl prost::Message,
) -> tonic::Request<pb::SendRequest> {
    let envelope = Envelope {
        macp_version: "1.0".into(),
        mode: mode.into(),
        message_type: kind.into(),
        message_id: uuid::Uuid::new_v4().to_string(),
        session_id: session_id.into(),
        payload: payload.encode_to_vec(),
        ..Envelope::default()
    };
    grpc_request(bearer, pb::SendRequest { envelope: Some(envelope) })
}

impl Grpc {
    pub fn connect(address: impl std::fmt::Display) -> Self {
        let executor = tokio::runtime::Runtime::new().unwrap();
        let stub = executor
            .block_on(MacpRuntimeServiceClient::connect(format!("http://{address}")))
            .unwrap();
        Self { stub, executor }
    }

    pub fn send(
        &mut self,
        bearer: &str,
        session_id: &str,
        mode: &str,
        kind: &str,
        payload: impl prost::Message,
    ) -> Ack {
        self.send_bytes(bearer, session_id, mode, kind, payload.encode_to_vec())
    }

    /// What is put in the sender goes on a stream that is open already. The function waits for its end.
    pub fn open_stream(
        &mut self,
        bearer: &str,
    ) -> (tokio::sync::mpsc::UnboundedSender<pb::StreamSessionRequest>, impl FnOnce()) {
        let (sender, frames) = tokio::sync::mpsc::unbounded_channel();
        let frames = tokio_stream::wrappers::UnboundedReceiverStream::new(frames);
        let await_end = self.stream(grpc_request(bearer, frames));
        (sender, || drop(await_end()))
    }

    /// Follows a session as older gates do, never ending our half. The function waits for the
    /// stream's end, and gives the types of its messages.
    pub fn follow(&mut self, bearer: &str, session_id: &str) -> impl FnOnce() -> Vec<String> {
        let first = pb::StreamSessionRequest {
            subscribe_session_id: session_id.into(),
            ..Default::default()
        };
        let mut request =
            grpc_request(bearer, tokio_stream::once(first).chain(tokio_stream::pending()));
        request.metadata_mut().insert("macp-mcp-session", session_id.parse().unwrap());
        let await_end = self.stream(request);
        let message_type = |reply: Streamed| match reply.unwrap().response {
            Some(pb::stream_session_response::Response::Envelope(it)) => it.message_type,
            other => panic!("{other:?}"),
        };
        move || await_end().into_iter().map(message_type).collect()
    }

    fn stream(
        &mut self,
        request: impl tonic::IntoStreamingRequest<Message = pb::StreamSessionRequest>,
    ) -> impl FnOnce() -> Vec<Streamed> {
        let replies = self.executor.block_on(self.stub.stream_session(request)).unwrap();
        let ended = replies.into_inner().collect();
        || {
            self.executor
                .block_on(async { tokio::time::timeout(super::PATIENCE, ended).await })
                .unwrap()
        }
    }

    pub fn send_bytes(
        &mut self,
        bearer: &str,
        session_id: &str,
        mode: &str,
        kind: &str,
        payload: Vec<u8>,
    ) -> Ack {
        let mut request = send_request(bearer, session_id, mode, kind, ());
        request.get_mut().envelope.as_mut().unwrap().payload = payload;
        self.executor.block_on(self.stub.send(request)).unwrap().into_inner().ack.unwrap()
    }

    pub fn sessions(&mut self) -> Vec<pb::SessionMetadata> {
        let (mut sessions, mut page_token) = (Vec::new(), String::new());
        loop {
            let listing = self.stub.list_sessions(grpc_request(
                "anyone",
                pb::ListSessionsRequest { page_size: 1000, page_token },
            ));
            let page = self.executor.block_on(listing).unwrap().into_inner();
            sessions.extend(page.sessions);
            page_token = page.next_page_token;
            if page_token.is_empty() {
                return sessions;
            }
        }
    }

    /// Approves every open Quorum session.
    pub fn approve_all(&mut self, bearer: &str) {
        for session in
            self.sessions().into_iter().filter(|session| session.state() == pb::SessionState::Open)
        {
            let ballot = macp_runtime::quorum_pb::ApprovePayload {
                request_id: session.context_id,
                reason: String::new(),
            };
            self.send(bearer, &session.session_id, super::QUORUM, "Approve", ballot);
        }
    }

    pub fn cancel(&mut self, bearer: &str, session_id: &str) {
        let message =
            pb::CancelSessionRequest { session_id: session_id.into(), reason: "test".into() };
        self.executor.block_on(self.stub.cancel_session(grpc_request(bearer, message))).unwrap();
    }

    pub fn suspend(&mut self, bearer: &str, session_id: &str) {
        let message =
            pb::SuspendSessionRequest { session_id: session_id.into(), reason: "test".into() };
        self.executor.block_on(self.stub.suspend_session(grpc_request(bearer, message))).unwrap();
    }
}
