//! Where a held call came from. It is the gate's word: the `context_id` covers none of it.

use serde::{Deserialize, Serialize};

use super::CallNumber;
use crate::wire;
use crate::wire::pb::SessionStartPayload;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// One run of a gate. It is also the id of that run's audit log.
    pub gate_run: String,
    /// The call's number in that run, and in that log.
    pub call: CallNumber,
    /// Never less than that of an earlier call of the run.
    pub received_at_unix_ms: i64,
    /// The name that the MCP client gave itself.
    pub host: Option<String>,
    /// The folder in which the gate was started.
    pub project: Option<String>,
    /// The server's `destructiveHint` for the tool.
    #[serde(default)]
    pub destructive: bool,
}

impl Source {
    /// `None` for a twin's gate, or an older one.
    pub fn of(start: &SessionStartPayload) -> Option<Self> {
        serde_json::from_slice(start.extensions.get(wire::SOURCE_EXTENSION)?).ok()
    }
}
