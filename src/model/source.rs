//! Where a held call came from. It is the gate's word: the `context_id` covers none of it.

use serde::{Deserialize, Serialize};

use super::{Agent, CallNumber};
use crate::wire;
use crate::wire::pb::SessionStartPayload;

/// One run of a gate.
#[derive(Clone, Default)]
pub struct GateRun {
    /// Also the id of its audit log. Ids sort by the second in which their runs began.
    pub id: String,
    /// The folder in which it was started.
    pub project: Option<String>,
    /// The origin at which a gateway serves its approvers.
    pub inbox: Option<String>,
}

impl GateRun {
    pub fn begin() -> Self {
        let random = uuid::Uuid::new_v4().simple().to_string();
        let id = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), &random[..8]);
        // A host with no project starts its servers at the root.
        let folder = std::env::current_dir().ok().filter(|folder| folder.parent().is_some());
        Self { id, project: folder.map(|folder| folder.display().to_string()), inbox: None }
    }

    pub fn link_to(&self, session_id: &str) -> Option<String> {
        self.inbox.as_ref().map(|inbox| format!("{inbox}/#call={session_id}"))
    }
}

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Agent>,
}

impl Source {
    /// `None` for a twin's gate, or an older one.
    pub fn of(start: &SessionStartPayload) -> Option<Self> {
        serde_json::from_slice(start.extensions.get(wire::SOURCE_EXTENSION)?).ok()
    }
}
