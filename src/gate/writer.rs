//! The only way to an upstream's input.

use super::classify::Ungated;
use crate::json;
use crate::session::{Grant, Spent};

/// Queues lines for an upstream. It accepts a grant or an ungated frame, and nothing else.
#[derive(Default)]
pub struct UpstreamWriter {
    lines: Vec<String>,
}

impl UpstreamWriter {
    /// Queues the approved call. `request` supplies only the id and `_meta`: the tool's name and
    /// arguments are the grant's.
    pub fn forward(&mut self, grant: Grant, request: &str) -> Spent {
        let call = grant.call();
        let named = json::set_in(request, &["params", "name"], &json::quote(call.tool()));
        self.lines.push(json::set_in(&named, &["params", "arguments"], call.arguments()));
        grant.spend()
    }

    pub(crate) fn pass(&mut self, frame: Ungated) {
        self.lines.push(frame.into_line());
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = String> {
        self.lines.drain(..)
    }
}
