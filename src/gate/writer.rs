//! The only way to an upstream's input.

use super::admit::Cleared;
use super::authority::{Approved, Hold};
use super::classify::Ungated;
use crate::macp::session::Spent;
use crate::model::Upstream;
use crate::wire::json;

/// Queues lines for upstreams. It accepts a cleared call or an ungated frame, and nothing else.
#[derive(Default)]
pub struct UpstreamWriter {
    lines: Vec<(Upstream, String)>,
}

/// What is left of an approval once its call has been forwarded.
pub struct Forwarded {
    pub(super) spent: Spent,
    pub(super) hold: Hold,
}

impl UpstreamWriter {
    /// Queues the approved call. `request` supplies only the id and `_meta`: the server, the tool's
    /// name and its arguments are those that were approved.
    pub fn forward(&mut self, cleared: Cleared, request: &str) -> Forwarded {
        let Approved { grant, hold } = cleared.consume();
        let call = grant.call();
        let named = json::set_in(request, &["params", "name"], &json::quote(call.tool()));
        let line = json::set_in(&named, &["params", "arguments"], call.arguments());
        self.lines.push((hold.upstream, line));
        Forwarded { spent: grant.spend(), hold }
    }

    pub(super) fn pass(&mut self, upstream: Upstream, frame: Ungated) {
        self.lines.push((upstream, frame.into_line()));
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = (Upstream, String)> {
        self.lines.drain(..)
    }
}
