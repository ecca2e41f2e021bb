//! Permits: an approval of one call that also covers calls like it for a while.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Agent;
use crate::text;

/// Each use is a message in the permit's session, which the runtime keeps in memory.
pub const MAX_USES: usize = 1000;

/// What one approver gives, beside their approval. A term that is not understood voids it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermitTerms {
    pub for_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under: Option<String>,
}

/// What the approvers gave together. It stands in the Commitment's reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    format: PermitFormat,
    /// Also the id of its own session.
    pub id: String,
    pub server: String,
    pub tool: String,
    pub for_ms: u64,
    pub expires_at_unix_ms: i64,
    /// A call must keep to every one.
    pub under: Vec<Bound>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum PermitFormat {
    #[serde(rename = "macp-mcp-permit/1")]
    V1,
}

/// A folder, and the arguments that must stay inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    pub dir: String,
    /// Such as `path` or `edits[].file`.
    pub arguments: Vec<String>,
}

/// A permit as its own session announces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issued {
    #[serde(flatten)]
    pub permit: Permit,
    pub granted_by: Vec<String>,
    /// The session whose Commitment holds it.
    pub granted_in: String,
    pub commitment_hash: String,
    pub gate_run: String,
    pub host: Option<String>,
    pub project: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub caller: Option<Agent>,
}

impl Bound {
    fn lies_within(&self, wide: &Self) -> bool {
        Path::new(&self.dir).ancestors().skip(1).any(|dir| dir == Path::new(&wide.dir))
            && wide.arguments.iter().all(|name| self.arguments.contains(name))
    }
}

impl Permit {
    pub fn new(server: &str, tool: &str, for_ms: u64, now: i64, under: Vec<Bound>) -> Self {
        Self {
            format: PermitFormat::V1,
            id: uuid::Uuid::new_v4().to_string(),
            server: server.to_owned(),
            tool: tool.to_owned(),
            for_ms,
            expires_at_unix_ms: now.saturating_add_unsigned(for_ms),
            under,
        }
    }

    /// Such as `calls of files/edit_file with path inside /a`.
    pub fn scope(&self) -> String {
        let bound =
            |Bound { dir, arguments }: &Bound| format!("{} inside {dir}", arguments.join(" and "));
        // A folder around another adds no limit, and naming it would read as a second place to go.
        let counts = |wide: &&Bound| !self.under.iter().any(|narrow| narrow.lies_within(wide));
        let bounds: Vec<_> = self.under.iter().filter(counts).map(bound).collect();
        let limit =
            if bounds.is_empty() { "any arguments".to_owned() } else { bounds.join(", and ") };
        format!("calls of {}/{} with {limit}", self.server, self.tool)
    }
}

impl std::fmt::Display for PermitTerms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "for {}", text::duration(self.for_ms.try_into().unwrap_or(i64::MAX)))?;
        self.under.iter().try_for_each(|dir| write!(f, " under {dir}"))
    }
}
