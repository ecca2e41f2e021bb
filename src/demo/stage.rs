//! The processes and the runtime that a demo plays on.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use super::Result;
use crate::embedded::serve;
use crate::macp::Settings;
use crate::os::env;
use crate::policy::Launch;
use crate::transport::McpClient;

pub struct Stage {
    pub gate: McpClient,
    runtime: std::net::SocketAddr,
    say: fn(&str),
    pub policy_file: PathBuf,
    /// Last, so that it is removed after the processes that use it are gone.
    pub folder: tempfile::TempDir,
}

impl Stage {
    /// `policy` is given this program, and a folder that goes when the demo ends.
    pub async fn set(policy: impl Fn(&Path, &Path) -> Value, say: fn(&str)) -> Result<Self> {
        let runtime = serve::Options::throwaway().listen().await?;
        let address = runtime.address;
        tokio::spawn(runtime.run());

        let folder = tempfile::Builder::new().prefix("macp-mcp-demo-").tempdir()?;
        let program = std::env::current_exe()?;
        let policy_file = folder.path().join("gate.json");
        std::fs::write(&policy_file, policy(&program, folder.path()).to_string())?;
        let args = vec!["gate".into(), "--policy".into(), policy_file.clone().into()];
        let home = env::move_home(folder.path().join("home"));
        let own = [
            ("MACP_MCP_HOME", home.display().to_string()),
            ("MACP_RUNTIME_TARGET", address.to_string()),
            ("MACP_ALLOW_INSECURE", "1".into()),
            ("MACP_AGENT_ID", "demo-agent".into()),
        ];
        let inherited =
            std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"MACP_"));
        let env = inherited.chain(own.map(|(name, value)| (name.into(), value.into()))).collect();
        let launch = Launch { args, program, cwd: None, env };

        let mut gate = McpClient::spawn(&launch, Stdio::null())?;
        gate.handshake().await.map_err(|why| format!("the gate did not start: {why}"))?;
        Ok(Self { gate, runtime: address, say, policy_file, folder })
    }

    pub fn say(&self, text: &str) {
        (self.say)(text);
    }

    pub fn settings(&self, name: &str) -> Settings {
        Settings::plaintext(name, self.runtime)
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Result<Value> {
        Ok(self.gate.request("tools/call", json!({"name": tool, "arguments": arguments})).await?)
    }
}

pub fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
