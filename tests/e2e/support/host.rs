//! An MCP host that sends and sees raw lines.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::{PATIENCE, eventually};

pub struct Host {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    /// Lines that have arrived and that no test step has taken yet.
    unread: Vec<String>,
    stderr: Arc<Mutex<String>>,
    last_id: u64,
}

fn parse(line: &str) -> Value {
    let mut parser = serde_json::Deserializer::from_str(line);
    parser.disable_recursion_limit();
    serde::Deserialize::deserialize(&mut parser).unwrap_or_else(|_| panic!("not JSON: {line}"))
}

impl Host {
    pub fn start(command: &mut Command) -> Self {
        let pipe = Stdio::piped;
        let mut child = command.stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            stdout
                .split(b'\n')
                .try_for_each(|line| sender.send(String::from_utf8(line.unwrap()).unwrap()))
        });
        let stderr = Arc::new(Mutex::new(String::new()));
        let (log, pipe) = (stderr.clone(), BufReader::new(child.stderr.take().unwrap()));
        thread::spawn(move || {
            pipe.lines().for_each(|line| log.lock().unwrap().extend([&line.unwrap(), "\n"]))
        });
        Self { stdin: child.stdin.take(), child, lines, unread: Vec::new(), stderr, last_id: 1000 }
    }

    pub fn initialized(mut self) -> Self {
        self.initialize();
        self
    }

    pub fn initialize(&mut self) -> Value {
        let client = json!({"name": "test", "version": "0"});
        let reply = self.request(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
        );
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        reply["result"].clone()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, line: impl ToString) {
        self.send_bytes(line.to_string().as_bytes());
    }

    pub fn send_bytes(&mut self, line: &[u8]) {
        self.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// Sends a request, and returns its id.
    pub fn begin(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send(
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id.into()
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.reply(&id)
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin_call(tool, arguments);
        self.reply(&id)
    }

    /// The structured result of a call that must succeed.
    #[track_caller]
    pub fn tool(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.call(tool, arguments);
        assert_ne!(reply["result"]["isError"], true, "{reply}");
        assert_eq!(parse(super::text(&reply)), reply["result"]["structuredContent"]);
        reply["result"]["structuredContent"].clone()
    }

    pub fn cancel(&mut self, id: &Value) {
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
    }

    #[track_caller]
    pub fn reply(&mut self, id: &Value) -> Value {
        parse(&self.reply_line(id))
    }

    #[track_caller]
    pub fn reply_line(&mut self, id: &Value) -> String {
        self.line_where(|message| message["id"] == *id && message.get("method").is_none())
    }

    #[track_caller]
    pub fn message(&mut self, method: &str) -> Value {
        parse(&self.line_where(|message| message["method"] == method))
    }

    #[track_caller]
    pub fn next_line(&mut self) -> String {
        if self.unread.is_empty() { self.receive() } else { self.unread.remove(0) }
    }

    #[track_caller]
    pub fn line_where(&mut self, wanted: impl Fn(&Value) -> bool) -> String {
        if let Some(index) = self.unread.iter().position(|line| wanted(&parse(line))) {
            return self.unread.remove(index);
        }
        loop {
            match self.receive() {
                line if wanted(&parse(&line)) => return line,
                line => self.unread.push(line),
            }
        }
    }

    #[track_caller]
    fn receive(&mut self) -> String {
        match self.lines.recv_timeout(PATIENCE) {
            Ok(line) => line,
            Err(error) => panic!("{error}\nunread: {:#?}\nstderr: {}", self.unread, self.stderr()),
        }
    }

    /// Makes a round trip to the upstream, and returns whatever else had arrived by then.
    pub fn settle(&mut self) -> Vec<Value> {
        self.request("ping", json!({}));
        self.unread.drain(..).map(|line| parse(&line)).collect()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    pub fn await_stderr(&self, part: &str) -> String {
        eventually(|| self.stderr().lines().find(|line| line.contains(part)).map(str::to_owned))
    }

    /// The session of the first call that a gate has said it holds.
    pub fn held_session(&self) -> String {
        self.await_stderr("holding").split(' ').nth(5).unwrap().to_owned()
    }

    pub fn close_input(&mut self) {
        self.stdin = None;
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.child.try_wait().unwrap()).code()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.close_input();
        let exited = (0..300).any(|_| {
            thread::sleep(std::time::Duration::from_millis(10));
            self.child.try_wait().unwrap().is_some()
        });
        if !exited {
            self.kill();
        }
    }
}
