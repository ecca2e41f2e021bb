//! Asking a server what it offers. No tool is ever called.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hashlink::LinkedHashMap;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::observe::DriftNote;
use crate::policy::{Reach, StartFault};
use crate::transport::{DEFAULT_MAX_FRAME_BYTES, McpClient, RemoteServer, RequestError};
use crate::wire::contract::policy::LockedOffer;

#[derive(Debug, thiserror::Error)]
pub enum OfferError {
    #[error(transparent)]
    Start(#[from] std::io::Error),
    #[error(transparent)]
    Address(#[from] StartFault),
    #[error(transparent)]
    Request(#[from] RequestError),
}

pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);
/// For a server that adds tools once it knows its client.
const MAX_LISTINGS: usize = 3;

/// What a server says that it is.
#[derive(Clone)]
pub struct Offer {
    pub name: Option<String>,
    pub instructions: Option<String>,
    /// By name, in the server's order.
    pub tools: LinkedHashMap<String, Definition>,
    pub has_prompts: bool,
}

pub type Definition = Map<String, Value>;

/// It is the server's own claim.
pub fn is_read_only(tool: &Definition) -> bool {
    tool.get("annotations").is_some_and(|annotations| annotations["readOnlyHint"] == true)
}

impl Offer {
    pub fn as_pins(&self) -> LockedOffer {
        let tools = self.tools.clone().into_iter().collect();
        LockedOffer { instructions: self.instructions.clone(), tools }
    }
}

/// Starts a server or connects to it, shakes hands, lists its tools and stops it.
pub async fn offer(
    reach: &Reach,
    (policy, key): (&Path, &str),
    within: Duration,
    stderr: Stdio,
) -> Result<Offer, OfferError> {
    let (has_changed, greeting) = (Arc::new(AtomicBool::new(false)), greeting_for(policy, key));
    let note = has_changed.clone();
    let tap = move |line: &[u8]| {
        note.fetch_or(memchr::memmem::find(line, b"list_changed").is_some(), Ordering::Relaxed);
    };
    let silent = |_| RequestError::Silent(within);
    let offer;
    match reach {
        Reach::Process(launch) => {
            let mut peer = McpClient::spawn_tapped(launch, stderr, tap)?;
            offer =
                timeout(within, ask(&mut peer, greeting, &has_changed)).await.map_err(silent)?;
            peer.close().await;
        }
        Reach::Remote(address) => {
            let server = RemoteServer::new((**address).clone(), policy, DEFAULT_MAX_FRAME_BYTES)?;
            let mut peer = McpClient::connect(&server, tap);
            offer =
                timeout(within, ask(&mut peer, greeting, &has_changed)).await.map_err(silent)?;
            peer.close().await;
        }
    }
    Ok(offer?)
}

async fn ask<Peer>(
    peer: &mut McpClient<Peer>,
    greeting: Map<String, Value>,
    has_changed: &AtomicBool,
) -> Result<Offer, RequestError> {
    let hello = peer.handshake_with(greeting).await?;
    let declares = |capability| hello["capabilities"].get(capability).is_some();
    let mut listed = Vec::new();
    for _ in (0..MAX_LISTINGS).filter(|_| declares("tools")) {
        listed = peer.tools().await?;
        if !has_changed.swap(false, Ordering::Relaxed) {
            break;
        }
    }
    let text = |value: &Value| value.as_str().map(str::to_owned);
    Ok(Offer {
        name: text(&hello["serverInfo"]["name"]),
        instructions: text(&hello["instructions"]),
        tools: by_name(listed),
        has_prompts: declares("prompts"),
    })
}

/// A server may offer other tools to another client. So it is greeted as its host did when a gate
/// last found it changed, or else with every capability that hosts have.
fn greeting_for(policy: &Path, server: &str) -> Map<String, Value> {
    let capabilities = json!({
        "roots": {"listChanged": true},
        "sampling": {},
        "elicitation": {"form": {}, "url": {}},
        "extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}},
    });
    let noted = DriftNote::of(policy, server).into_iter().flat_map(|note| note.greeting);
    [("capabilities".to_owned(), capabilities)].into_iter().chain(noted).collect()
}

/// Of two with one name, one that is not read-only stands.
fn by_name(listed: Vec<Value>) -> LinkedHashMap<String, Definition> {
    let mut tools = LinkedHashMap::new();
    for tool in listed {
        if let (Some(name), Some(tool)) = (tool["name"].as_str(), tool.as_object())
            && tools.get(name).is_none_or(is_read_only)
        {
            tools.insert(name.to_owned(), tool.clone());
        }
    }
    tools
}
