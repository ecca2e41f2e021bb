//! The catalog alone, in virtual time, with its servers played by hand.

mod pins;
mod presence;
mod routing;

use serde_json::{Value, json};

use super::*;
use crate::observe::Drift;
use crate::testing::policy;
use crate::wire::jsonrpc::ErrorCode;

const A: ServerId = ServerId(0);
const B: ServerId = ServerId(1);
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

struct Bench {
    catalog: Catalog,
    /// What servers have been sent, and no test has taken.
    sent: Vec<(ServerId, Value)>,
    /// Replies and notifications.
    heard: Vec<Value>,
    restarts: Vec<ServerId>,
    troubles: Vec<String>,
    drifts: Vec<Drift>,
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn id_of(message: &Value) -> Id {
    Id::parse(&message["id"].to_string()).unwrap()
}

fn frame(message: Value) -> Ungated {
    Ungated::unless_call(message.to_string()).unwrap()
}

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

fn tools(names: &[&str]) -> Value {
    json!({"tools": names.iter().copied().map(tool).collect::<Vec<_>>()})
}

fn hello() -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}})
}

/// A server for each prefix. The tool `hidden` is denied.
fn policy_with(prefixes: &[&str]) -> Policy {
    let servers = ["a", "b"]
        .into_iter()
        .zip(prefixes)
        .map(|(key, prefix)| (key, json!({"command": "x", "prefix": prefix})));
    let rules =
        json!([{"tool": "hidden", "effect": "deny"}, {"tool": "misspelt", "effect": "deny"}]);
    policy(
        json!({"version": 2, "default": "allow", "servers": Value::from_iter(servers), "rules": rules}),
    )
}

impl Bench {
    fn new(prefixes: &[&str]) -> Self {
        Self::of(policy_with(prefixes))
    }

    fn of(policy: Policy) -> Self {
        let (sent, heard, restarts, troubles, drifts) = Default::default();
        let catalog = Catalog::new(policy.into(), Limits::DEFAULT);
        Self { catalog, sent, heard, restarts, troubles, drifts }
    }

    /// Two servers that have tools alone, after the whole handshake.
    fn greeted(mut self) -> Self {
        self.gather("initialize", [hello(), hello()]);
        self.finish_handshake();
        self.collect().sent.clear();
        self
    }

    fn finish_handshake(&mut self) {
        let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        self.catalog.on_client_notification("notifications/initialized", frame(ready));
    }

    fn collect(&mut self) -> &mut Self {
        let mail = self.catalog.take_mail().unwrap_or_default();
        self.sent
            .extend(mail.to_servers.iter().map(|(server, line)| (*server, parse(line.as_str()))));
        self.heard.extend(
            mail.to_client
                .iter()
                .chain(mail.replies.iter().map(|(_, line)| line))
                .map(|line| parse(line)),
        );
        self.restarts.extend(mail.restarts);
        for event in mail.events {
            match event {
                Event::Trouble(trouble) => self.troubles.push(trouble),
                Event::Drifted { drifts, .. } => self.drifts.extend(drifts),
                other => panic!("{other:?}"),
            }
        }
        self
    }

    /// Moves on to the next deadline, and says how far off that was.
    #[track_caller]
    fn wait(&mut self) -> i64 {
        let (before, deadline) = (self.catalog.now, self.catalog.next_deadline().unwrap());
        self.catalog.set_time(deadline);
        self.catalog.on_tick();
        deadline - before
    }

    /// The methods of what the client has been sent since the last look.
    fn news(&mut self) -> Vec<Value> {
        self.collect().heard.drain(..).map(|message| message["method"].clone()).collect()
    }

    #[track_caller]
    fn reply(&mut self) -> Value {
        self.collect().heard.pop().expect("the client was sent nothing")
    }

    fn route(&mut self, method: &str, params: Value) -> Route {
        self.resume(method, params, Waiting::since(self.catalog.now))
    }

    fn resume(&mut self, method: &str, params: Value, waiting: Waiting) -> Route {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.catalog.route(&id_of(&request), method, &request.to_string(), waiting)
    }

    /// Servers that are asked on this request's account stay silent.
    fn owner(&mut self, method: &str, params: Value) -> Option<ServerId> {
        let mut route = self.route(method, params.clone());
        if let Route::Later(waiting) = route {
            self.wait();
            self.collect().sent.clear();
            route = self.resume(method, params, waiting);
        }
        match route {
            Route::To(server, _) => Some(server),
            Route::Error(ErrorCode::InvalidParams, _) => None,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn take(&mut self, server: ServerId) -> Value {
        let first = self
            .collect()
            .sent
            .iter()
            .position(|(to, _)| *to == server)
            .expect("it was sent nothing");
        self.sent.remove(first).1
    }

    /// Answers what `server` was sent first, and gives that request. A `code` makes it an error.
    #[track_caller]
    fn answer(&mut self, server: ServerId, body: Value) -> Value {
        let (request, key) =
            (self.take(server), if body["code"].is_null() { "result" } else { "error" });
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], key: body});
        assert!(self.catalog.on_response(server, &id_of(&request), &reply.to_string()));
        request
    }

    #[track_caller]
    fn gather(&mut self, method: &str, answers: [Value; 2]) -> Value {
        assert!(matches!(self.route(method, json!({})), Route::Gathered));
        [A, B].into_iter().zip(answers).for_each(|(server, body)| drop(self.answer(server, body)));
        self.reply()
    }

    fn change_tools(&mut self, server: ServerId) {
        self.catalog.on_server_request(server, None, TOOLS_CHANGED, "{}".into()).unwrap();
    }

    fn ask_client(&mut self, server: ServerId) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 0, "method": "roots/list"});
        let (id, line) = (id_of(&request), request.to_string());
        parse(&self.catalog.on_server_request(server, Some(&id), "roots/list", line).unwrap())
    }

    fn answer_server(&mut self, request: &Value) {
        self.catalog.on_client_response(
            Some(&id_of(request)),
            frame(json!({"id": request["id"], "result": {}})),
        );
    }
}
