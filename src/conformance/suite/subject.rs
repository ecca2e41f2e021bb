//! One process of the implementation, with a runtime, an upstream and a folder of its own.

use std::collections::BTreeMap;
use std::error::Error;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::SuiteError;
use super::cases::Process;
use super::mismatch::Mismatch;
use super::witness::Witness;
use crate::conformance::notebook::JOURNAL;
use crate::policy::Launch;
use crate::transport::McpClient;
use crate::wire::json;

const STDERR: &str = "stderr.txt";

pub struct Implementation {
    program: PathBuf,
    args: Vec<OsString>,
    /// This binary, which is also the upstream.
    pub(super) suite_program: PathBuf,
}

pub struct Subject {
    pub peer: McpClient,
    pub witness: Witness,
    /// Its answer to `initialize`.
    pub greeting: Value,
    /// False once a step has broken off or it has exited: the next case then gets a new process.
    pub is_reusable: bool,
    pub has_exited: bool,
    /// What it has written during this case: each message, and its line.
    pub heard: Vec<(Value, String)>,
    output: mpsc::UnboundedReceiver<String>,
    last_id: u64,
    journal_start: usize,
    /// Last, so that it outlives what uses it.
    folder: tempfile::TempDir,
}

impl Implementation {
    pub fn find(command: &[OsString]) -> Result<Self, SuiteError> {
        let (name, args) = command.split_first().ok_or(SuiteError::NoCommand)?;
        let program = which::which(name).map_err(|_| SuiteError::NoProgram(name.clone()))?;
        let suite_program = std::env::current_exe()?;
        Ok(Self { program, args: args.to_vec(), suite_program })
    }
}

impl Subject {
    pub async fn start(
        implementation: &Implementation,
        process: &Process,
        governance: &[Value],
    ) -> Result<Self, Box<dyn Error>> {
        let folder = tempfile::Builder::new().prefix("macp-mcp-conformance-").tempdir()?;
        let path = |name: &str| folder.path().join(name);
        let witness = match process.compacting_runtime {
            true => Witness::compacting(&path("runtime"))?,
            false => Witness::start(&path("runtime"), governance).await?,
        };

        let mut args = implementation.args.clone();
        args.extend(process.args.iter().map(OsString::from));
        if let Some(policy) = &process.policy {
            let text = policy.as_str().map_or_else(|| policy.to_string(), str::to_owned);
            fs::write(path("gate.json"), text)?;
            args.extend(["gate".into(), "--policy".into(), path("gate.json").into()]);
            args.extend(["--upstream".into(), implementation.suite_program.clone().into()]);
            args.extend(["upstream".into(), "--dir".into(), folder.path().into()]);
            args.extend(process.upstream_args.iter().map(OsString::from));
        }

        let is_macp =
            |name: &OsString| name.to_ascii_uppercase().as_encoded_bytes().starts_with(b"MACP_");
        let mut env: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| !is_macp(name)).collect();
        env.insert("MACP_ALLOW_INSECURE".into(), "1".into());
        env.extend(process.env.iter().map(|(name, value)| (name.into(), value.into())));
        // After the case's own, so that no case can reach any other runtime or state.
        env.insert("MACP_RUNTIME_TARGET".into(), witness.address.to_string().into());
        env.insert("MACP_MCP_HOME".into(), path("home").into());

        let launch = Launch { program: implementation.program.clone(), args, cwd: None, env };
        let (tap, output) = mpsc::unbounded_channel();
        let tap = move |line: &[u8]| drop(tap.send(String::from_utf8_lossy(line).into_owned()));
        Ok(Self {
            peer: McpClient::spawn_tapped(&launch, File::create(path(STDERR))?.into(), tap)?,
            witness,
            greeting: Value::Null,
            is_reusable: true,
            has_exited: false,
            heard: Vec::new(),
            output,
            // Above those of the handshake, and those that cases spell out.
            last_id: 1000,
            journal_start: 0,
            folder,
        })
    }

    /// Forgets what earlier cases caused.
    pub async fn begin_case(&mut self) -> Result<(), Mismatch> {
        while let Ok(line) = self.output.try_recv() {
            self.note(line)?;
        }
        self.heard.clear();
        self.journal_start = self.read(JOURNAL).len();
        self.witness.new_sessions().await.map(drop)
    }

    /// `params` is JSON text. Returns the request's id.
    pub fn request(&mut self, id: Option<Value>, method: &str, params: &str) -> Value {
        self.last_id += 1;
        let (id, method) = (id.unwrap_or(self.last_id.into()), json::quote(method));
        let line = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":{params}}}"#);
        self.peer.send_line(line);
        id
    }

    pub async fn reply(&mut self, id: &Value) -> Result<Value, Mismatch> {
        let is_reply = |message: &Value| message["id"] == *id && message.get("method").is_none();
        Ok(self.hear(is_reply).await?.0)
    }

    /// The first such message of this case. Dropping the future loses nothing.
    pub async fn hear(
        &mut self,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<(Value, String), Mismatch> {
        loop {
            if let Some(found) = self.heard.iter().find(|(message, _)| is_wanted(message)) {
                return Ok(found.clone());
            }
            let line = self.output.recv().await;
            self.note(line.ok_or_else(|| Mismatch::new("a message", "it exited"))?)?;
        }
    }

    fn note(&mut self, line: String) -> Result<(), Mismatch> {
        let message = json::parse(&line).ok().filter(|message| message["jsonrpc"] == "2.0");
        let message = message.ok_or_else(|| Mismatch::new("only JSON-RPC on stdout", &line))?;
        self.heard.push((message, line));
        Ok(())
    }

    pub async fn exit(&mut self) -> Result<Value, Mismatch> {
        self.has_exited = true;
        let status = self.peer.exited().await.map_err(|error| Mismatch::new("an exit", error))?;
        while let Some(line) = self.output.recv().await {
            self.note(line)?;
        }
        let stdout: Vec<_> = self.heard.iter().map(|(message, _)| message).collect();
        Ok(json!({"code": status.code(), "stdout": stdout, "stderr": self.stderr()}))
    }

    /// What has reached the upstream during this case.
    pub fn upstream(&self) -> Value {
        let journal = self.read(JOURNAL);
        let text = journal.get(self.journal_start..).unwrap_or_default();
        let messages: Vec<Value> =
            text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let calls = messages.iter().filter(|message| message["method"] == "tools/call");
        let calls: Vec<_> = calls.map(|call| &call["params"]).collect();
        json!({"text": text, "messages": messages, "calls": calls})
    }

    pub fn stderr(&self) -> String {
        self.read(STDERR)
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.folder.path().join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
