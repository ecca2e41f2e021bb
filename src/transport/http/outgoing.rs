//! A line for a server, read just far enough to know how HTTP carries it.

use bytes::Bytes;
use http::HeaderMap;

use super::mirrors;
use crate::transport::budget::{Charge, charged_bytes};
use crate::wire::json::{self, Object};
use crate::wire::jsonrpc::{self, Id};

const VERSION_META_KEY: &str = "io.modelcontextprotocol/protocolVersion";

pub struct Outgoing {
    pub id: Option<Id>,
    /// Empty for a response.
    pub method: String,
    /// `None` before revision 2026-07-28, when it belongs to a session.
    pub mirrored: Option<HeaderMap>,
    /// Kept until its server has answered with a status.
    pub body: Bytes,
}

impl Outgoing {
    pub fn new(line: String, charge: Charge) -> Self {
        let envelope = Object::parse(&line).unwrap_or_default();
        let method = envelope.string("method").unwrap_or_default().into_owned();
        let params = envelope.object("params").unwrap_or_default();
        let version = params.object("_meta").and_then(|meta| meta.string(VERSION_META_KEY));
        let version = version.filter(|_| method != "initialize");
        Self {
            id: envelope.get("id").and_then(Id::parse),
            mirrored: version.map(|version| mirrors::standard(&version, &method, &params)),
            method,
            body: charged_bytes(line, charge),
        }
    }

    /// A request of the transport's own, under an id that no client picks.
    pub fn own(method: &str, params: &str) -> (Id, Self) {
        let id = Id::from_string(&format!("gate-{}", uuid::Uuid::new_v4().simple()));
        let line = json::set_in(&jsonrpc::notification(method, params), &["id"], id.as_json());
        (id, Self::new(line, None))
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("it was a string")
    }

    /// As JSON text.
    pub fn is_call_refused_by(&self, body: &str) -> bool {
        let id = json::get_in(body, &["id"]).and_then(Id::parse);
        self.method == "tools/call" && id == self.id && json::get_in(body, &["error"]).is_some()
    }

    pub fn param(&self, key: &str) -> Option<&str> {
        json::get_in(self.text(), &["params", key])
    }
}
