//! A small MCP client over a child process, which sees replies exactly as they were sent.

use std::collections::HashMap;
use std::io;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::{mpsc, oneshot};

use super::DEFAULT_MAX_FRAME_BYTES;
use super::lines::{self, Line, LineReader, Outlet};
use super::process::ProcessTree;
use crate::policy::Launch;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

const MAX_TOOL_PAGES: usize = 1000;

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
    /// In the server's words.
    #[error("{0}")]
    Refused(String),
}

/// `None` once the server has closed its output.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Value>>>>>;

/// Dropping it kills the server. Nothing here has a deadline: the caller sets one.
pub struct McpClient {
    process: ProcessTree,
    outlet: Outlet,
    waiting: Waiting,
    last_id: AtomicU64,
    /// What each request carries in revision 2026-07-28.
    request_meta: Option<Value>,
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
        let waiting: Waiting = Arc::new(Mutex::new(Some(HashMap::new())));
        let (replies, to_server) = (waiting.clone(), outlet.downgrade());
        tokio::spawn(async move {
            let mut lines = LineReader::new(stdout, DEFAULT_MAX_FRAME_BYTES);
            let waiting = || replies.lock().expect("no holder of the lock panics");
            while let Some(line) = lines.next().await {
                let Line::Whole(line) = line else { continue };
                tap(&line);
                let Ok(message) = json::parse(&String::from_utf8_lossy(&line)) else { continue };
                let id = &message["id"];
                if message.get("method").is_none() {
                    let waiter = id.as_u64().and_then(|id| waiting().as_mut()?.remove(&id));
                    let _ = waiter.map(|waiter| waiter.send(message));
                } else if let Some((id, outlet)) =
                    Id::parse(&id.to_string()).zip(to_server.upgrade())
                {
                    let answer = match message["method"].as_str() {
                        Some("roots/list") => jsonrpc::result(&id, r#"{"roots":[]}"#),
                        _ => {
                            jsonrpc::error(Some(&id), ErrorCode::MethodNotFound, "Method not found")
                        }
                    };
                    let _ = outlet.send((answer, None));
                }
            }
            waiting().take();
        });
        Ok(Self { process, outlet, waiting, last_id: AtomicU64::new(0), request_meta: None })
    }

    /// Sends at once. The future gives the `result`.
    pub fn request(
        &self,
        method: &str,
        mut params: Value,
    ) -> impl Future<Output = Result<Value, RequestError>> + use<> {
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
            let mut reply = reply.await.map_err(|_| RequestError::Exited)?;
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
            Err(refusal) => {
                self.request_meta = Some(json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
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

    pub async fn exited(&mut self) -> io::Result<std::process::ExitStatus> {
        self.process.exited().await
    }

    /// Closes the server's input, and gives it a moment to exit.
    pub async fn close(self) {
        let Self { mut process, outlet, .. } = self;
        drop(outlet);
        let _ = tokio::time::timeout(Duration::from_secs(2), process.exited()).await;
    }
}
