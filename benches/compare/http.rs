//! An MCP client over HTTP that costs as little as one can: one blocking connection, and no parsing of replies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::milliseconds;
use crate::pipe::request;
use crate::support::eventually;

pub struct Http {
    stream: BufReader<TcpStream>,
    head: String,
    last_id: usize,
}

impl Http {
    pub fn connect(address: &str, path: &str, token: &str) -> Self {
        let stream = eventually(|| TcpStream::connect(address).ok());
        stream.set_nodelay(true).unwrap();
        let head = format!(
            "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\naccept: application/json, text/event-stream\r\n"
        );
        Self { stream: BufReader::new(stream), head, last_id: 0 }
    }

    pub fn greeted(mut self) -> Self {
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}});
        self.ask(&request(0, "initialize", &hello.to_string()));
        self.head += "mcp-protocol-version: 2025-11-25\r\n";
        self.post(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        self
    }

    /// The milliseconds that one call takes.
    pub fn time(&mut self, params: &str) -> f64 {
        self.last_id += 1;
        milliseconds(|| self.ask(&request(self.last_id, "tools/call", params)))
    }

    /// The reply must be a success: a quick refusal is not a quick call.
    fn ask(&mut self, request: &str) {
        let reply = self.post(request);
        assert!(reply.contains("\"result\"") && !reply.contains("\"isError\":true"), "{reply}");
    }

    fn post(&mut self, body: &str) -> String {
        let whole = format!("{}content-length: {}\r\n\r\n{body}", self.head, body.len());
        self.stream.get_mut().write_all(whole.as_bytes()).unwrap();
        let mut length = None;
        while let Some(line) = Some(self.line()).filter(|it| !it.is_empty()) {
            let (name, value) = line.split_once(": ").unwrap_or_default();
            if name.eq_ignore_ascii_case("content-length") {
                length = value.parse().ok();
            } else if name.eq_ignore_ascii_case("mcp-session-id") && !self.head.contains(value) {
                self.head += &format!("mcp-session-id: {value}\r\n");
            }
        }
        match length {
            Some(length) => self.text(length),
            None => std::iter::from_fn(|| self.chunk()).collect(),
        }
    }

    fn chunk(&mut self) -> Option<String> {
        let length = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.text(length + 2);
        (length > 0).then_some(chunk)
    }

    fn line(&mut self) -> String {
        self.stream.by_ref().lines().next().expect("the connection stays open").unwrap()
    }

    fn text(&mut self, length: usize) -> String {
        std::io::read_to_string(self.stream.by_ref().take(length as u64)).unwrap()
    }
}
