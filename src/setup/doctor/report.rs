//! The report. Its JSON schema is `contract/doctor-report.schema.json`.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::EffectKind;

/// What `macp-mcp doctor --json` prints. Later releases may add fields and codes.
#[derive(Serialize, JsonSchema)]
pub struct Report {
    format: Format,
    /// Empty if no gate in the host's file names one.
    policy: String,
    /// False if any finding is an error.
    pub sound: bool,
    pub findings: Vec<Finding>,
    /// The checks that passed.
    pub checked: Vec<String>,
    /// Empty without `--discover`.
    pub tools: Vec<GovernedTool>,
    /// Each rule that needs approval.
    pub approvals: Vec<RuleStrength>,
    /// What this report cannot know.
    pub unverified: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
enum Format {
    #[serde(rename = "macp-mcp-doctor/1")]
    V1,
}

#[derive(Serialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    code: Code,
    pub message: String,
    /// The policy's line, and under it a mark at the column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excerpt: Vec<String>,
}

/// An error makes the gate unsafe or unusable.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidPolicy,
    CannotStart,
    ShadowedRule,
    ExposedPath,
    RegisteredDirectly,
    NotRegistered,
    DiscoveryFailed,
    NameCollision,
    IdleRule,
    IdleLabel,
    UnguardedTool,
    RuntimeUnusable,
    UnknownRuntimePolicy,
    NotGated,
    SplitSeen,
    ShortTimeout,
    ChangedTool,
    OtherRuntime,
    UnnamedRuntime,
    UnsignedRule,
    IdleApprover,
    UnknownApprover,
    ApproverIsGate,
}

#[derive(Serialize, JsonSchema)]
pub struct RuleStrength {
    /// `rules[N]`.
    pub rule: String,
    /// Such as `2 of alice, bob, carol`.
    pub needs: String,
    pub strength: Strength,
    /// The fewest signatures with which a call can be approved.
    pub signatures: usize,
}

/// What someone would need in order to fake an approval.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// A key for each approval.
    Signed,
    /// A key for some of them.
    PartlySigned,
    /// The approvers' tokens, or the runtime.
    Token,
    /// Only the approvers' names.
    Name,
}

#[derive(Serialize, JsonSchema)]
pub struct GovernedTool {
    pub server: String,
    /// Without the server's prefix.
    pub tool: String,
    /// As the server describes it.
    pub read_only: bool,
    /// Each rule that can decide a call of it, in order.
    pub rules: Vec<Governor>,
}

#[derive(Serialize, JsonSchema)]
pub struct Governor {
    /// `rules[N]`, or `default`.
    pub rule: String,
    #[schemars(with = "String")]
    pub effect: EffectKind,
    pub when: Option<String>,
}

impl Report {
    pub(super) fn new(policy: &Path) -> Self {
        Self {
            format: Format::V1,
            policy: policy.display().to_string(),
            sound: true,
            findings: Vec::new(),
            checked: Vec::new(),
            tools: Vec::new(),
            approvals: Vec::new(),
            unverified: Vec::new(),
        }
    }

    pub fn exposures(&self) -> impl Iterator<Item = &str> {
        let exposures =
            self.findings.iter().filter(|finding| matches!(finding.code, Code::ExposedPath));
        exposures.map(|finding| finding.message.as_str())
    }

    pub fn unsigned_rules(&self) -> impl Iterator<Item = &str> {
        let unsigned = self.findings.iter().filter(|it| matches!(it.code, Code::UnsignedRule));
        unsigned.map(|finding| finding.message.as_str())
    }

    pub fn ungated_count(&self) -> usize {
        self.findings.iter().filter(|finding| matches!(finding.code, Code::NotGated)).count()
    }

    pub(super) fn warn(&mut self, code: Code, message: String) {
        self.find(false, code, message);
    }

    pub(super) fn error(&mut self, code: Code, message: String) {
        self.find(true, code, message);
    }

    pub(super) fn find(&mut self, is_error: bool, code: Code, message: String) {
        self.sound &= !is_error;
        let severity = if is_error { Severity::Error } else { Severity::Warning };
        self.findings.push(Finding { severity, code, message, excerpt: Vec::new() });
    }

    pub(super) fn passed(&mut self, check: impl Into<String>) {
        self.checked.push(check.into());
    }

    /// Runs `check`, and notes `all_clear` if it found nothing.
    pub(super) fn check(&mut self, all_clear: &str, check: impl FnOnce(&mut Self)) {
        let before = self.findings.len();
        check(self);
        if self.findings.len() == before {
            self.passed(all_clear);
        }
    }

    pub(super) fn cannot_know(&mut self, what: impl Into<String>) {
        self.unverified.push(what.into());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_generated_schema_is_current() {
        let schema = format!("{:#}\n", schemars::schema_for!(super::Report).as_value());
        crate::testing::assert_generated("contract/doctor-report.schema.json", &schema);
    }
}
