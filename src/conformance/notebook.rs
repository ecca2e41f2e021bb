//! The built-in upstream: a notebook for the demo, which a request can also script, so that the
//! conformance suite and the benchmark need nothing else installed.

use std::fs::{self, OpenOptions};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};

/// In the folder: every line received, written before it is acted on.
pub const JOURNAL: &str = "received.jsonl";
pub const NOTES: &str = "notes.txt";
/// In the folder: if it is there, the result of `tools/list`.
const TOOLS: &str = "tools.json";

pub struct Notebook {
    /// Where the notes and the journal are kept.
    pub dir: Option<PathBuf>,
    /// Names that start with `read` are read-only.
    pub tools: Vec<String>,
    pub page_size: std::num::NonZeroUsize,
}

/// Read from the `script` argument of a call, or the `script` param of any other message.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Script {
    /// Lines to write first, as they are, with `$ID` standing for the request's id.
    emit: Vec<String>,
    /// The result, as JSON text.
    result: Option<String>,
    /// Answer with a text of this many bytes.
    bytes: Option<usize>,
    /// Answer with the value of this environment variable.
    env: Option<String>,
    silent: bool,
    /// Stop reading for this long, before answering.
    stall_ms: u64,
    exit: Option<i32>,
}

impl Notebook {
    pub fn serve(&self) -> io::Result<()> {
        let append = |name| {
            self.dir
                .as_ref()
                .map(|dir| OpenOptions::new().create(true).append(true).open(dir.join(name)))
                .transpose()
        };
        let (mut journal, mut notes) = (append(JOURNAL)?, append(NOTES)?);
        let mut output = io::stdout().lock();
        for line in io::stdin().lock().lines() {
            let line = line?;
            if let Some(journal) = &mut journal {
                journal.write_all(format!("{line}\n").as_bytes())?;
            }
            let message = json::parse(&line).unwrap_or_default();
            let (method, params) = (message["method"].as_str(), &message["params"]);
            let arguments = params.get("arguments").unwrap_or(params);
            let script = Script::deserialize(&arguments["script"]).unwrap_or_default();
            let id = json::get_in(&line, &["id"]).and_then(Id::parse);

            for emitted in &script.emit {
                writeln!(
                    output,
                    "{}",
                    emitted.replace("$ID", id.as_ref().map_or("null", Id::as_json))
                )?;
            }
            std::thread::sleep(Duration::from_millis(script.stall_ms));
            if let Some(status) = script.exit {
                std::process::exit(status);
            }
            if let Some(notes) = notes.as_mut().filter(|_| params["name"] == "write_note") {
                writeln!(notes, "{}", arguments["text"].as_str().unwrap_or_default())?;
            }
            let Some((id, method)) = id.zip(method).filter(|_| !script.silent) else { continue };
            let mut reply = match script.result().or_else(|| self.result(method, params)) {
                Some(result) => jsonrpc::result(&id, result),
                None => jsonrpc::error(Some(&id), ErrorCode::MethodNotFound, "Method not found"),
            };
            reply.push('\n');
            output.write_all(reply.as_bytes())?;
        }
        Ok(())
    }

    fn result(&self, method: &str, params: &Value) -> Option<String> {
        let result = match method {
            "initialize" => json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "notebook", "version": env!("CARGO_PKG_VERSION")},
                "instructions": "A notebook.",
            }),
            "ping" => json!({}),
            "tools/list" => self.tools_on_disk().unwrap_or_else(|| {
                self.tool_page(params["cursor"].as_str().and_then(|c| c.parse().ok()).unwrap_or(0))
            }),
            "tools/call" => {
                let notes = self.dir.as_ref().filter(|_| params["name"] == "read_note");
                let notes = notes.and_then(|dir| fs::read_to_string(dir.join(NOTES)).ok());
                let echo = || {
                    json!({"tool": params["name"], "arguments": params["arguments"]}).to_string()
                };
                return Some(text_result(&json::quote(&notes.unwrap_or_else(echo))));
            }
            _ => return None,
        };
        Some(result.to_string())
    }

    fn tools_on_disk(&self) -> Option<Value> {
        json::parse(&fs::read_to_string(self.dir.as_ref()?.join(TOOLS)).ok()?).ok()
    }

    fn tool_page(&self, start: usize) -> Value {
        let describe = |name: &String| json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": name.starts_with("read")}});
        let end = start.saturating_add(self.page_size.get());
        let mut page = json!({"tools": self.tools.iter().take(end).skip(start).map(describe).collect::<Vec<_>>()});
        if end < self.tools.len() {
            page["nextCursor"] = end.to_string().into();
        }
        page
    }
}

impl Script {
    fn result(self) -> Option<String> {
        let filler = self.bytes.map(|bytes| format!("\"{}\"", "x".repeat(bytes)));
        let variable = self
            .env
            .map(|name| json::quote(&std::env::var(name).unwrap_or_else(|_| "(unset)".into())));
        self.result.or_else(|| filler.or(variable).map(|text| text_result(&text)))
    }
}

fn text_result(quoted: &str) -> String {
    format!(r#"{{"content":[{{"type":"text","text":{quoted}}}]}}"#)
}
