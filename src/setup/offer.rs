//! Asking a server what it offers. No tool is ever called.

use std::process::Stdio;
use std::time::Duration;

use tokio::time::timeout;

use crate::policy::Launch;
use crate::transport::{McpClient, RequestError};

#[derive(Debug, thiserror::Error)]
pub enum OfferError {
    #[error(transparent)]
    Start(#[from] std::io::Error),
    #[error(transparent)]
    Request(#[from] RequestError),
}

pub const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// What a server says that it is.
pub struct Offer {
    pub name: Option<String>,
    /// Each tool's name, and whether it claims to be read-only.
    pub tools: Vec<(String, bool)>,
    pub has_prompts: bool,
}

/// Starts a server, shakes hands, lists its tools and stops it.
pub async fn offer(launch: &Launch, within: Duration) -> Result<Offer, OfferError> {
    let mut peer = McpClient::spawn(launch, Stdio::inherit())?;
    let ask = async {
        let hello = peer.handshake().await?;
        let tools = if hello["capabilities"].get("tools").is_some() {
            peer.tools().await?
        } else {
            Vec::new()
        };
        let read = |tool: &serde_json::Value| {
            Some((tool["name"].as_str()?.to_owned(), tool["annotations"]["readOnlyHint"] == true))
        };
        Ok(Offer {
            name: hello["serverInfo"]["name"].as_str().map(str::to_owned),
            tools: tools.iter().filter_map(read).collect(),
            has_prompts: hello["capabilities"].get("prompts").is_some(),
        })
    };
    let offer = timeout(within, ask).await.map_err(|_| RequestError::Silent(within))?;
    peer.close().await;
    offer
}
