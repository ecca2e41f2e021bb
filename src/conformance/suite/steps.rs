//! What each step of a case does, and what it sees.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::cases::{self, Case, Fields};
use super::mismatch::{Mismatch, silence};
use super::pattern;
use super::subject::Subject;
use super::variables::Variables;
use crate::model::tally::Mode;
use crate::wire::{self, json};

const POLL: Duration = Duration::from_millis(20);

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Let(Fields),
    Pause { ms: u64 },

    Greeting {},
    Tools {},
    Request { method: String, params: Option<Value> },
    Tool { name: String, arguments: Value },
    Call(Call),
    Hold(Call),
    Result { id: Option<Value> },
    Write { line: String },
    Hear { message: Value },
    Heard {},
    CloseInput {},
    Exit {},
    Upstream {},

    Session { until: Option<Value> },
    NewSessions {},
    Send { from: String, r#type: String, payload: Value },
    Vote { from: String, vote: String },
    Cancel {},
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    tool: String,
    id: Option<Value>,
    arguments: Option<Value>,
    /// In place of `arguments`, where the spelling matters.
    arguments_json: Option<String>,
    /// More keys for `params`.
    #[serde(default)]
    params: Fields,
}

struct Run<'a> {
    subject: &'a mut Subject,
    variables: Variables,
}

pub async fn run(case: &Case, subject: &mut Subject, limit: Duration) -> Result<(), Mismatch> {
    let deadline = Instant::now() + limit;
    subject.is_reusable = false;
    subject.begin_case().await.map_err(|mismatch| mismatch.during("start", &subject.stderr()))?;
    let mut run = Run { subject, variables: case.variables.clone() };
    run.variables.set("new_id", uuid::Uuid::new_v4().to_string());
    for step in &case.steps {
        let late = |_| Err(Mismatch::new("the step to end", silence(limit)));
        if let Err(mismatch) = timeout_at(deadline, run.step(step)).await.unwrap_or_else(late) {
            let shown: Value =
                step.clone().into_iter().filter(|(key, _)| key != "expect").collect();
            return Err(mismatch.during(shown, &run.subject.stderr()));
        }
    }
    Ok(())
}

impl Run<'_> {
    async fn step(&mut self, step: &Fields) -> Result<(), Mismatch> {
        let mut step = step.clone();
        let (name, expect) = (step.remove("as"), step.remove("expect"));
        let action = self.variables.expand(&step.into()).and_then(cases::read);
        self.subject.is_reusable = false;
        let seen = self.act(action.map_err(Mismatch::malformed)?).await?;
        self.subject.is_reusable = !self.subject.has_exited;
        if let Some(Value::String(name)) = name {
            self.variables.set(&name, seen.clone());
        }
        let Some(expect) = expect else { return Ok(()) };
        pattern::check(&self.variables.expand(&expect).map_err(Mismatch::malformed)?, &seen)
    }

    async fn act(&mut self, action: Action) -> Result<Value, Mismatch> {
        match action {
            Action::Greeting {} => return Ok(self.subject.greeting.clone()),
            Action::Tools {} => {
                let tools = self.subject.peer.tools().await;
                let tools = tools.map_err(|why| Mismatch::new("a list of tools", why))?;
                let name = |tool: &Value| tool["name"].as_str().unwrap_or_default().to_owned();
                return Ok(tools.into_iter().map(|tool| (name(&tool), tool)).collect());
            }
            Action::Request { method, params } => {
                let params = params.unwrap_or(json!({})).to_string();
                let id = self.subject.request(None, &method, &params);
                return self.result(&id).await;
            }
            Action::Tool { name, arguments } => return self.tool(&name, arguments).await,
            Action::Call(call) => {
                let id = self.call(call);
                return self.result(&id).await;
            }
            Action::Hold(call) => return self.hold(call).await,
            Action::Result { id } => {
                let id = id.map_or_else(|| self.variables.get("call_id"), Ok);
                return self.result(&id.map_err(Mismatch::malformed)?).await;
            }
            Action::Hear { message: wanted } => {
                let is_wanted = |message: &Value| pattern::check(&wanted, message).is_ok();
                let (message, line) = self.subject.hear(is_wanted).await?;
                return Ok(json!({"message": message, "line": line}));
            }
            Action::Heard {} => {
                return Ok(self.subject.heard.iter().map(|(message, _)| message.clone()).collect());
            }
            Action::Exit {} => return self.subject.exit().await,
            Action::Upstream {} => return Ok(self.subject.upstream()),
            Action::Session { until } => return self.session(&until.unwrap_or(json!({}))).await,
            Action::NewSessions {} => return Ok(self.subject.witness.new_sessions().await?.into()),

            Action::Let(values) => self.variables.extend(values),
            Action::Pause { ms } => sleep(Duration::from_millis(ms)).await,
            Action::Write { line } => self.subject.peer.send_line(line),
            Action::CloseInput {} => self.subject.peer.close_input(),
            Action::Send { from, r#type, payload } => self.send(&from, &r#type, payload).await?,
            Action::Vote { from, vote } => self.vote(&from, &vote).await?,
            Action::Cancel {} => self.subject.witness.cancel(&self.text("session_id")?).await?,
        }
        Ok(Value::Null)
    }

    fn text(&self, name: &str) -> Result<String, Mismatch> {
        self.variables.text(name).map_err(Mismatch::malformed)
    }

    fn call(&mut self, Call { tool, id, arguments, arguments_json, mut params }: Call) -> Value {
        params.insert("name".to_owned(), tool.as_str().into());
        let mut params = Value::from(params).to_string();
        if let Some(arguments) = arguments_json.or(arguments.map(|value| value.to_string())) {
            params = json::set_in(&params, &["arguments"], &arguments);
        }
        let id = self.subject.request(id, "tools/call", &params);
        self.variables.set("tool", tool);
        self.variables.set("call_id", id.clone());
        id
    }

    async fn result(&mut self, id: &Value) -> Result<Value, Mismatch> {
        let reply = self.subject.reply(id).await?;
        Ok(reply.get("result").cloned().unwrap_or_else(|| json!({"rpc_error": reply["error"]})))
    }

    /// One of the eight tools. Every result must fit its schema, and be repeated as text.
    async fn tool(&mut self, name: &str, arguments: Value) -> Result<Value, Mismatch> {
        let params = json!({"name": name, "arguments": arguments}).to_string();
        let id = self.subject.request(None, "tools/call", &params);
        let result = self.result(&id).await?;
        let text = &result["content"][0]["text"];
        if result["isError"] == true {
            return Ok(json!({"error": text}));
        }
        let content = result.get("structuredContent");
        let content = content.ok_or_else(|| Mismatch::new("structuredContent", &result))?;
        let repeated = text.as_str().and_then(|text| json::parse(text).ok());
        if !repeated.is_some_and(|repeated| pattern::equal(&repeated, content)) {
            return Err(Mismatch::new(content, text).under("content/0/text"));
        }
        let tools = self.variables.get("tools.tools").map_err(Mismatch::malformed)?;
        let tool = tools.as_array().into_iter().flatten().find(|tool| tool["name"] == name);
        let tool =
            tool.ok_or_else(|| Mismatch::new("an error, as there is no such tool", content))?;
        jsonschema::validate(&tool["outputSchema"], content)
            .map_err(|error| Mismatch::new("a result that fits the outputSchema", error))?;
        Ok(content.clone())
    }

    /// Sends a call, and waits until its session holds the question for the approvers.
    async fn hold(&mut self, call: Call) -> Result<Value, Mismatch> {
        let id = self.call(call);
        let session_id = loop {
            let reply = timeout(POLL, self.subject.reply(&id)).await;
            match (self.subject.witness.new_sessions().await?.as_slice(), reply) {
                ([], Err(_still_held)) => {}
                ([], Ok(reply)) => return Err(Mismatch::new("the call to be held", reply?)),
                ([only], _) => break only.clone(),
                (many, _) => return Err(Mismatch::new("one session", many.len())),
            }
        };
        self.variables.set("session_id", session_id);
        let is_question = json!({"$regex": "^(ApprovalRequest|Proposal)$"});
        let session = self.session(&json!({"types": {"$some": is_question}})).await?;
        self.variables.set("mode", session["mode"].clone());
        Ok(session)
    }

    async fn session(&self, until: &Value) -> Result<Value, Mismatch> {
        loop {
            let session = self.subject.witness.read(&self.text("session_id")?).await?;
            match pattern::check(until, &session) {
                Err(_) if session["state"] == "OPEN" => sleep(POLL).await,
                outcome => return outcome.map(|()| session),
            }
        }
    }

    async fn send(&self, from: &str, kind: &str, payload: Value) -> Result<(), Mismatch> {
        let (id, mode) = (self.text("session_id")?, self.text("mode")?);
        self.subject.witness.send(from, (&id, &mode), kind, &payload).await
    }

    /// A ballot on the held call, as its mode spells one.
    async fn vote(&self, from: &str, vote: &str) -> Result<(), Mismatch> {
        if self.text("mode")? == Mode::Decision.id() {
            let ballot = json!({"proposal_id": wire::PROPOSAL_ID, "vote": vote.to_uppercase()});
            return self.send(from, "Vote", ballot).await;
        }
        let request_id = &self.session(&json!({})).await?["context_id"];
        self.send(from, vote, json!({"request_id": request_id})).await
    }
}
