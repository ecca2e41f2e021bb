//! `macp-mcp serve` as a process, and HTTP clients that send and see raw messages.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::process::Command;

use reqwest::blocking::{Client, RequestBuilder, Response};
use serde_json::{Value, json};

use super::{BIN, Host, PATIENCE, Ran, World, eventually, merged};

pub const STATELESS: &str = "2026-07-28";

pub struct Gateway {
    pub process: Host,
    pub address: String,
    pub http: Client,
    /// Of `bot` (alice's), `other` (nobody's), the approvers, and `audit`.
    pub tokens: HashMap<String, String>,
    pub world: World,
}

/// One session, or a stateless client.
#[derive(Clone)]
pub struct Agent {
    http: Client,
    url: String,
    pub token: String,
    pub session: Option<String>,
}

/// The messages of one response.
pub struct Messages(std::io::Lines<BufReader<Response>>);

/// A policy for the built-in upstream, under which `write_note` needs what `rule` says.
pub fn team_policy(rule: Value) -> Value {
    let write = json!({"tool": "write_note", "effect": "approve", "participants": ["alice"]});
    let notes = json!({"command": BIN, "args": ["upstream", "--dir", "."]});
    let rules = json!([merged(write, rule), {"tool": "read*", "effect": "allow"}]);
    json!({"version": 2, "default": "deny", "hold_ms": 0, "servers": {"notes": notes}, "rules": rules})
}

pub fn http_client() -> reqwest::blocking::ClientBuilder {
    #[expect(deprecated, reason = "it is the provider that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().no_proxy().timeout(PATIENCE).tls_certs_only([])
}

impl Gateway {
    pub fn start(policy: &Value, options: &[&str]) -> Self {
        Self::start_in(World::new(), policy, options)
    }

    pub fn start_in(world: World, policy: &Value, options: &[&str]) -> Self {
        world.write("gate.json", policy.to_string());
        let members =
            ["bot --role agent --owner alice", "other --role agent", "audit --role auditor"]
                .map(String::from);
        let members = members
            .into_iter()
            .chain(["alice", "bob", "carol"].map(|it| format!("{it} --role approver")));
        let add = |member: String| {
            let words: Vec<_> =
                ["runtime", "token", "add"].into_iter().chain(member.split(' ')).collect();
            (words[3].to_owned(), world.run(&words).success().trim().to_owned())
        };
        let tokens = members.map(add).collect();
        let (process, address) = launch(&world, "127.0.0.1:0", options);
        Self { process, address, http: http_client().build().unwrap(), tokens, world }
    }

    pub fn kill_and_start_again(&mut self, options: &[&str]) {
        self.process.kill();
        (self.process, self.address) = launch(&self.world, "127.0.0.1:0", options);
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn stateless(&self, name: &str) -> Agent {
        Agent::new(self.http.clone(), self.url("/mcp"), &self.tokens[name])
    }

    pub fn session(&self, name: &str) -> Agent {
        self.stateless(name).greeted()
    }

    /// A command of that member's, on another machine.
    pub fn command_as(&self, name: &str, args: &[&str]) -> Command {
        let mut command = self.world.command(args);
        command.env("MACP_MCP_HOME", self.world.path(&format!("home-{name}")));
        command.envs([("MACP_RUNTIME_TARGET", &*self.address), ("MACP_ALLOW_INSECURE", "1")]);
        command.envs([("MACP_AGENT_ID", name), ("MACP_AUTH_TOKEN", &self.tokens[name])]);
        command
    }

    pub fn run_as(&self, name: &str, args: &[&str]) -> Ran {
        Ran::of(&mut self.command_as(name, args))
    }

    pub fn gate_as(&self, name: &str, policy: &str) -> Host {
        Host::start(&mut self.command_as(name, &["gate", "--policy", policy])).initialized()
    }

    pub fn add_member(&mut self, name: &str, options: &[&str]) {
        let token = self.token(&[&["add", name], options].concat());
        self.tokens.insert(name.to_owned(), token);
    }

    pub fn token(&self, args: &[&str]) -> String {
        self.world.run(&[&["runtime", "token"], args].concat()).success().trim().to_owned()
    }

    /// The ids of the calls that wait for `approver`, once there are `count`.
    pub fn await_held(&self, approver: &str, count: usize) -> Vec<String> {
        let list =
            || self.run_as(approver, &["approvals", "list", "--json"]).json().as_array().cloned();
        let calls = eventually(|| list().filter(|calls| calls.len() == count));
        calls.iter().map(|call| call["session_id"].as_str().unwrap().to_owned()).collect()
    }

    pub fn held(&self, approver: &str) -> String {
        self.await_held(approver, 1).remove(0)
    }

    pub fn vote(&self, approver: &str, verb: &str, id: &str) {
        self.run_as(approver, &["approvals", verb, id]).success();
    }

    pub fn show(&self, approver: &str, id: &str) -> Value {
        self.run_as(approver, &["approvals", "show", id, "--json"]).json()
    }

    pub fn logged(&self) -> Vec<Value> {
        self.world
            .run(&["audit", "list", "home/server/audit", "--json"])
            .json()
            .as_array()
            .unwrap()
            .clone()
    }
}

fn launch(world: &World, listen: &str, options: &[&str]) -> (Host, String) {
    let serve = ["serve", "--policy", "gate.json", "--listen", listen];
    let mut process = Host::start(&mut world.command(&[&serve, options].concat()));
    let address = process.next_line().split(' ').nth(2).unwrap().to_owned();
    (process, address)
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.process.kill();
    }
}

impl Agent {
    pub fn new(http: Client, url: String, token: &str) -> Self {
        Self { http, url, token: token.to_owned(), session: None }
    }

    pub fn greeted(mut self) -> Self {
        let response = self.greet();
        assert_eq!(response.status(), 200);
        self.session = Some(response.headers()["mcp-session-id"].to_str().unwrap().to_owned());
        assert!(Messages::of(response).reply()["result"].is_object());
        assert_eq!(self.notify("notifications/initialized", json!({})), 202);
        self
    }

    pub fn greet(&self) -> Response {
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}});
        self.post(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}))
            .send()
            .unwrap()
    }

    pub fn with_method(&self, method: reqwest::Method) -> RequestBuilder {
        let request = self.http.request(method, &self.url).bearer_auth(&self.token);
        let request = request.header("accept", "application/json, text/event-stream");
        self.session.iter().fold(request, |request, id| request.header("mcp-session-id", id))
    }

    pub fn post(&self, body: impl ToString) -> RequestBuilder {
        self.with_method(reqwest::Method::POST)
            .header("content-type", "application/json")
            .body(body.to_string())
    }

    pub fn notify(&self, method: &str, params: Value) -> u16 {
        self.post(json!({"jsonrpc": "2.0", "method": method, "params": params}))
            .send()
            .unwrap()
            .status()
            .as_u16()
    }

    /// It asks for progress under the token `id`, so that a held call's response begins at once.
    pub fn request(&self, id: u64, method: &str, mut params: Value) -> RequestBuilder {
        params["_meta"]["progressToken"] = id.into();
        if self.session.is_none() {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        let request =
            self.post(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        if self.session.is_some() {
            return request;
        }
        let name =
            params["name"].as_str().or(params["taskId"].as_str()).map(|name| ("mcp-name", name));
        let headers = [("mcp-protocol-version", STATELESS), ("mcp-method", method)];
        headers
            .into_iter()
            .chain(name)
            .fold(request, |request, (name, value)| request.header(name, value))
    }

    pub fn calling(&self, id: u64, tool: &str, arguments: Value) -> RequestBuilder {
        self.request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn begin_call(&self, id: u64, tool: &str, arguments: Value) -> Messages {
        Messages::of(self.calling(id, tool, arguments).send().unwrap())
    }

    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.begin_call(1_000_000, tool, arguments).reply()
    }

    pub fn ask(&self, method: &str, params: Value) -> Value {
        Messages::of(self.request(1_000_000, method, params).send().unwrap()).reply()
    }

    pub fn listen(&self) -> Messages {
        Messages::of(self.with_method(reqwest::Method::GET).send().unwrap())
    }
}

impl Messages {
    pub fn of(response: Response) -> Self {
        Self(BufReader::new(response).lines())
    }

    #[track_caller]
    pub fn reply(mut self) -> Value {
        self.find(|message| message.get("method").is_none()).expect("the response had no reply")
    }
}

impl Iterator for Messages {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        let mut lines = self.0.by_ref().map_while(Result::ok);
        lines.find_map(|line| serde_json::from_str(line.trim_start_matches("data: ")).ok())
    }
}
