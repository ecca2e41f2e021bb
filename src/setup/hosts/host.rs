//! What differs between hosts.

use std::path::Path;

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Codex,
    Gemini,
    VsCode,
    Cursor,
    Zed,
    Opencode,
    /// Some other reader of an `mcpServers` file.
    Unknown,
}

/// An entry's key for how long the host waits for a tool.
#[derive(Clone, Copy)]
pub struct Timeout {
    pub key: &'static str,
    pub unit_ms: u64,
    pub default_ms: u64,
}

impl Host {
    /// Most hosts share one layout, so the file's name decides where its content does not.
    pub(super) fn of(path: &Path, document: &Value) -> Self {
        let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        let has = |pointer| document.pointer(pointer).is_some_and(Value::is_object);
        let entries = document["mcpServers"].as_object().into_iter().flatten();
        let has_geminis_keys = entries.into_iter().any(|(_, entry)| {
            ["includeTools", "excludeTools", "httpUrl", "trust"]
                .iter()
                .any(|key| entry.get(key).is_some())
        });
        match name {
            _ if has("/mcp_servers") => Self::Codex,
            _ if has("/context_servers") => Self::Zed,
            "claude_desktop_config.json" => Self::ClaudeDesktop,
            ".mcp.json" | ".claude.json" => Self::ClaudeCode,
            _ if has("/projects") || is_in(".claude") => Self::ClaudeCode,
            _ if is_in(".cursor") => Self::Cursor,
            _ if is_in(".gemini") => Self::Gemini,
            _ if !has("/mcpServers") && (has("/servers") || has("/mcp/servers")) => Self::VsCode,
            _ if !has("/mcpServers") && has("/mcp") => Self::Opencode,
            "settings.json" => Self::Gemini,
            _ if has_geminis_keys || has("/mcp") => Self::Gemini,
            _ => Self::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "Claude Desktop",
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
            Self::VsCode => "VS Code",
            Self::Cursor => "Cursor",
            Self::Zed => "Zed",
            Self::Opencode => "opencode",
            Self::Unknown => "the host",
        }
    }

    /// The entry's key and value with which the host runs a tool without asking.
    pub fn prompt_off(self) -> Option<(&'static str, Value)> {
        match self {
            Self::Codex => Some(("default_tools_approval_mode", "approve".into())),
            Self::Gemini => Some(("trust", true.into())),
            _ => None,
        }
    }

    pub fn timeout(self) -> Option<Timeout> {
        match self {
            Self::Codex => {
                Some(Timeout { key: "tool_timeout_sec", unit_ms: 1000, default_ms: 300_000 })
            }
            Self::Gemini => Some(Timeout { key: "timeout", unit_ms: 1, default_ms: 600_000 }),
            _ => None,
        }
    }

    /// How an entry says "the host's own value of this variable".
    pub fn reference(self, name: &str) -> Option<String> {
        match self {
            Self::ClaudeCode | Self::Gemini => Some(format!("${{{name}}}")),
            Self::VsCode | Self::Cursor => Some(format!("${{env:{name}}}")),
            Self::Opencode => Some(format!("{{env:{name}}}")),
            _ => None,
        }
    }

    /// Whether a server gets the host's own variables, and not only a few basic ones.
    pub fn passes_environment(self) -> bool {
        !matches!(self, Self::ClaudeDesktop | Self::Codex)
    }

    /// Whether a server gets this variable of the host's, though it is not a basic one.
    pub fn passes(self, name: &str) -> bool {
        let is_for_tls =
            ["SSL_CERT_", "_CA_CERTS", "_CA_BUNDLE"].iter().any(|part| name.contains(part));
        self.passes_environment() || (self == Self::Codex && is_for_tls)
    }
}
