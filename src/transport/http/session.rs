//! What a server knows its client by.

use std::sync::{Arc, OnceLock};

use http::{HeaderMap, HeaderName, HeaderValue};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::mirrors;
use crate::wire::json;

const ID: HeaderName = HeaderName::from_static("mcp-session-id");

pub struct Session {
    pub style: Style,
    /// Where its messages are posted.
    pub url: Url,
    pub ended: CancellationToken,
    id: OnceLock<HeaderValue>,
    version: OnceLock<HeaderValue>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Each request stands alone, and is cancelled by closing its stream.
    Stateless,
    /// Each request has a stream, which can be resumed.
    Streamable,
    /// HTTP+SSE: one stream has all replies, and the session ends with it.
    OneStream,
}

impl Session {
    pub fn new(style: Style, url: Url) -> Arc<Self> {
        let (id, version) = (OnceLock::new(), OnceLock::new());
        Self { style, url, ended: CancellationToken::new(), id, version }.into()
    }

    pub fn has_id(&self) -> bool {
        self.id.get().is_some()
    }

    pub fn can_be_forgotten(&self) -> bool {
        self.has_id() || self.style == Style::OneStream
    }

    pub fn headers(&self) -> HeaderMap {
        let known = [(ID, self.id.get()), (mirrors::VERSION, self.version.get())];
        known.into_iter().filter_map(|(name, value)| Some((name, value?.clone()))).collect()
    }

    /// From the response to `initialize`.
    pub fn take_id(&self, headers: &HeaderMap) {
        headers.get(ID).map(|id| self.id.set(id.clone()));
    }

    /// Whether `reply` accepts an `initialize`.
    pub fn take_version(&self, reply: &str) -> bool {
        let Some(result) = json::get_in(reply, &["result"]) else { return false };
        let version = json::get_in(result, &["protocolVersion"]).and_then(json::string);
        version.map(|version| self.version.set(mirrors::encoded(&version)));
        true
    }
}
