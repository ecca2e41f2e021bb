//! A small MCP client which sees replies exactly as they were sent.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::DEFAULT_MAX_FRAME_BYTES;
use super::budget::Charge;
use super::http::RemoteServer;
use super::lines::{self, Line, LineReader, Outlet};
use super::news::{Fate, News, Order, Unanswered};
use super::process::ProcessTree;
use crate::policy::Launch;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

const MAX_TOOL_PAGES: usize = 1000;
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("it exited without answering")]
    Exited,
    #[error("it did not answer within {0:?}")]
    Silent(Duration),
    #[error("it sent no result")]
    NoResult,
    #[error("its tool list has more than {MAX_TOOL_PAGES} pages")]
    Endless,
    #[error("it {0}")]
    Unanswered(String, Fate),
    /// In the server's words.
    #[error("{0}")]
    Refused(String),
}

type Reply = Result<Value, RequestError>;
/// `None` once the server has closed its output.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Reply>>>>>;

/// Dropping it kills the server. Nothing here has a deadline: the caller sets one.
pub struct McpClient<Peer = ProcessTree> {
    peer: Peer,
    outlet: Outlet,
    waiting: Waiting,
    last_id: AtomicU64,
    /// What each request carries in revision 2026-07-28.
    request_meta: Option<Value>,
}

/// A remote server's transport, which runs for as long as this is kept.
pub struct Connected {
    orders: mpsc::UnboundedSender<Order>,
}

/// Takes what a server sends.
struct Receiver<Tap> {
    waiting: Waiting,
    to_server: mpsc::WeakUnboundedSender<(String, Charge)>,
    tap: Tap,
}

impl<Tap: Fn(&[u8])> Receiver<Tap> {
    fn on_line(&self, line: Line) {
        let Line::Whole(line) = line else { return };
        (self.tap)(&line);
        let Ok(message) = json::parse(&String::from_utf8_lossy(&line)) else { return };
        let id = &message["id"];
        if message.get("method").is_none() {
            self.answer(id.as_u64(), Ok(message));
        } else if let Some((id, outlet)) = Id::parse(&id.to_string()).zip(self.to_server.upgrade())
        {
            let answer = match message["method"].as_str() {
                Some("roots/list") => jsonrpc::result(&id, r#"{"roots":[]}"#),
                _ => jsonrpc::error(Some(&id), ErrorCode::MethodNotFound, "Method not found"),
            };
            let _ = outlet.send((answer, None));
        }
    }

    fn answer(&self, id: Option<u64>, reply: Reply) {
        let mut waiting = self.waiting.lock().expect("no holder of the lock panics");
        let _ = id.and_then(|id| waiting.as_mut()?.remove(&id)).map(|waiter| waiter.send(reply));
    }
}

impl<Tap> Drop for Receiver<Tap> {
    fn drop(&mut self) {
        self.waiting.lock().expect("no holder of the lock panics").take();
    }
}

impl McpClient {
    pub fn spawn(launch: &Launch, stderr: Stdio) -> io::Result<Self> {
        Self::spawn_tapped(launch, stderr, |_| {})
    }

    /// `tap` sees each line that the server writes, and is dropped when its output ends.
    pub fn spawn_tapped(
        launch: &Launch,
        stderr: Stdio,
        tap: impl Fn(&[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        let (process, stdin, stdout) = ProcessTree::spawn(launch, stderr)?;
        let (outlet, queue) = mpsc::unbounded_channel();
        tokio::spawn(lines::write_lines(stdin, queue));
        let (client, receiver) = Self::over(process, outlet, tap);
        tokio::spawn(async move {
            let mut lines = LineReader::new(stdout, DEFAULT_MAX_FRAME_BYTES);
            while let Some(line) = lines.next().await {
                receiver.on_line(line);
            }
        });
        Ok(client)
    }

    pub async fn exited(&mut self) -> io::Result<std::process::ExitStatus> {
        self.peer.exited().await
    }

    /// Closes the server's input, and gives it a moment to exit.
    pub async fn close(mut self) {
        self.close_input();
        let _ = timeout(CLOSE_WITHIN, self.exited()).await;
    }
}

impl McpClient<Connected> {
    /// `tap` sees each message that the server sends.
    pub fn connect(server: &RemoteServer, tap: impl Fn(&[u8]) + Send + 'static) -> Self {
        let ((orders, taken), (tell, mut told)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let outlet = server.connect(taken, Arc::new(move |news| drop(tell.send(news))));
        let (client, receiver) = Self::over(Connected { orders }, outlet, tap);
        tokio::spawn(async move {
            while let Some(news) = told.recv().await {
                match news {
                    News::Line(line, _) => receiver.on_line(line),
                    News::Unanswered(Unanswered { id, why, fate }) => receiver.answer(
                        id.as_json().parse().ok(),
                        Err(RequestError::Unanswered(why, fate)),
                    ),
                    News::Gone(_) | News::Back(_) | News::Changed(_) => {}
                }
            }
        });
        client
    }

    /// Gives the transport a moment to end its session.
    pub async fn close(mut self) {
        self.close_input();
        let _ = timeout(CLOSE_WITHIN, self.peer.orders.closed()).await;
    }
}

impl<Peer> McpClient<Peer> {
    fn over<Tap>(peer: Peer, outlet: Outlet, tap: Tap) -> (Self, Receiver<Tap>) {
        let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let receiver = Receiver { waiting: waiting.clone(), to_server: outlet.downgrade(), tap };
        (Self { peer, outlet, waiting, last_id: AtomicU64::new(0), request_meta: None }, receiver)
    }

    /// Sends at once. The future gives the `result`.
    pub fn request(
        &self,
        method: &str,
        mut params: Value,
    ) -> impl Future<Output = Result<Value, RequestError>> + use<Peer> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (waiter, reply) = oneshot::channel();
        self.waiting
            .lock()
            .expect("no holder of the lock panics")
            .as_mut()
            .map(|waiting| waiting.insert(id, waiter));
        if let Some(meta) = &self.request_meta {
            params["_meta"] = meta.clone();
        }
        let _ = self.outlet.send((
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
            None,
        ));
        async move {
            let mut reply = reply.await.map_err(|_| RequestError::Exited)??;
            match reply.get_mut("result") {
                Some(result) => Ok(result.take()),
                None => Err(reply["error"]["message"]
                    .as_str()
                    .map_or(RequestError::NoResult, |why| RequestError::Refused(why.to_owned()))),
            }
        }
    }

    /// `initialize`, or `server/discover` for a server that has only the newer style.
    pub async fn handshake(&mut self) -> Result<Value, RequestError> {
        self.handshake_with(Map::new()).await
    }

    /// `greeting` has the `params` of an `initialize` that are to stand in place of our own.
    pub async fn handshake_with(
        &mut self,
        greeting: Map<String, Value>,
    ) -> Result<Value, RequestError> {
        let client = json!({"name": "macp-mcp", "version": env!("CARGO_PKG_VERSION")});
        let mut params =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        greeting.into_iter().for_each(|(key, value)| params[key] = value);
        match self.request("initialize", params.clone()).await {
            Ok(result) => {
                let _ = self
                    .outlet
                    .send((jsonrpc::notification("notifications/initialized", "{}"), None));
                Ok(result)
            }
            Err(refusal @ RequestError::Unanswered(_, Fate::NeedsLogin)) => Err(refusal),
            Err(refusal) => {
                self.request_meta = Some(json!({
                    "io.modelcontextprotocol/protocolVersion": crate::wire::mcp::STATELESS_REVISION,
                    "io.modelcontextprotocol/clientCapabilities": params["capabilities"],
                    "io.modelcontextprotocol/clientInfo": params["clientInfo"],
                }));
                self.request("server/discover", json!({})).await.map_err(|_| refusal)
            }
        }
    }

    /// Every tool, from every page.
    pub async fn tools(&self) -> Result<Vec<Value>, RequestError> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        for _ in 0..MAX_TOOL_PAGES {
            let is_doubtful = params["cursor"] == "";
            let page = match self.request("tools/list", params).await {
                // Some servers mean the end by an empty cursor, and refuse it or start again.
                Err(RequestError::Refused(_)) if is_doubtful => return Ok(tools),
                Ok(page) if is_doubtful && page["tools"].get(0) == tools.first() => {
                    return Ok(tools);
                }
                page => page?,
            };
            tools.extend(page["tools"].as_array().into_iter().flatten().cloned());
            match page["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => return Ok(tools),
            }
        }
        Err(RequestError::Endless)
    }

    /// Sends `line` as it is. Only a tap sees the answer.
    pub fn send_line(&self, line: String) {
        let _ = self.outlet.send((line, None));
    }

    pub fn close_input(&mut self) {
        self.outlet = mpsc::unbounded_channel().0;
    }
}
