//! A client that costs as little as one can: blocking pipes, and no parsing of replies.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::milliseconds;

pub struct Pipe {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    last_id: usize,
}

pub fn call(tool: &str, arguments: Value) -> String {
    json!({"name": tool, "arguments": arguments}).to_string()
}

pub fn request(id: usize, method: &str, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
}

impl Pipe {
    /// Returns once `initialize` is answered.
    pub fn open(command: &mut Command) -> Self {
        Self::open_with(command, Stdio::null())
    }

    pub fn open_with(command: &mut Command, stderr: Stdio) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).spawn().unwrap();
        let output = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        let mut pipe =
            Self { input: child.stdin.take(), child, output, line: Vec::new(), last_id: 0 };
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}});
        pipe.write(&request(0, "initialize", &hello.to_string()));
        pipe.receive();
        pipe.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n");
        pipe
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn write(&mut self, line: &str) {
        self.input.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    pub fn send(&mut self, params: &str) {
        self.last_id += 1;
        self.write(&request(self.last_id, "tools/call", params));
    }

    /// One reply, which must be a success: a quick refusal is not a quick call.
    pub fn receive(&mut self) {
        self.line.clear();
        self.output.read_until(b'\n', &mut self.line).unwrap();
        let has = |part: &[u8]| {
            memchr::memmem::find(&self.line[..self.line.len().min(2000)], part).is_some()
        };
        assert!(
            has(b"\"result\"") && !has(b"\"isError\":true"),
            "{}",
            String::from_utf8_lossy(&self.line)
        );
    }

    /// The milliseconds that one call takes.
    pub fn time(&mut self, params: &str) -> f64 {
        milliseconds(|| {
            self.send(params);
            self.receive();
        })
    }

    pub fn time_refusal(&mut self, params: &str) -> f64 {
        self.line.clear();
        let elapsed = milliseconds(|| {
            self.send(params);
            self.output.read_until(b'\n', &mut self.line).unwrap();
        });
        assert!(String::from_utf8_lossy(&self.line).contains("POLICY_DENIED"));
        elapsed
    }

    pub fn structured(&mut self, params: &str) -> Value {
        self.time(params);
        serde_json::from_slice::<Value>(&self.line).unwrap()["result"]["structuredContent"].take()
    }

    /// Calls a second, with requests sent as fast as they are taken.
    pub fn throughput(&mut self, params: &str, calls: usize) -> f64 {
        let (mut input, first) = (BufWriter::new(self.input.take().unwrap()), self.last_id + 1);
        self.last_id += calls;
        let elapsed = milliseconds(|| {
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    (first..first + calls).for_each(|id| {
                        input.write_all(request(id, "tools/call", params).as_bytes()).unwrap()
                    });
                    input.flush().unwrap();
                });
                (0..calls).for_each(|_| self.receive());
            });
        });
        self.input = input.into_inner().ok();
        calls as f64 / elapsed * 1000.0
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.input = None;
        let _ = self.child.wait();
    }
}
