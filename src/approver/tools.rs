//! The approver's MCP tools, for an agent that decides other agents' calls.

use serde::Serialize;
use serde_json::{Value, json};

use super::diff::{self, Change, Line, LineKind};
use super::{Approver, HeldCall, Notice};
use crate::model::tally::Vote;
use crate::tools::{ToolError, ToolResult, Tools, typed};
use crate::wire::contract;
use crate::wire::contract::approver::{
    DecideCallInput, DecideCallInputVote, ListCallsInput, ReadCallInput,
};

#[derive(Serialize)]
struct Noticed {
    notices: Vec<Notice>,
    #[serde(flatten)]
    call: HeldCall,
}

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    call: Noticed,
    diffs: Vec<Diff>,
}

#[derive(Serialize)]
struct Diff {
    name: String,
    diff: String,
}

impl From<HeldCall> for Noticed {
    fn from(call: HeldCall) -> Self {
        Self { notices: call.notices(), call }
    }
}

impl From<Change> for Diff {
    fn from(Change { name, lines, .. }: Change) -> Self {
        let signed = |Line { kind, parts, .. }| {
            let sign = match kind {
                LineKind::Same => " ",
                LineKind::Removed => "-",
                LineKind::Added => "+",
            };
            parts.iter().fold(sign.to_owned(), |line, part: &diff::Part| line + &part.text)
        };
        Self { name, diff: lines.into_iter().map(signed).collect::<Vec<_>>().join("\n") }
    }
}

impl Tools for Approver {
    const CONTRACT: &str = contract::APPROVER_TOOLS;

    async fn call(&self, tool: &str, arguments: Value) -> ToolResult<Value> {
        match tool {
            "list_calls" => typed(arguments, |input| self.list_calls(input)).await,
            "read_call" => typed(arguments, |input| self.read_call(input)).await,
            "decide_call" => typed(arguments, |input| self.decide_call(input)).await,
            _ => Err(ToolError(format!("Unknown tool: {tool}"))),
        }
    }
}

impl Approver {
    async fn list_calls(&self, input: ListCallsInput) -> ToolResult<Value> {
        let calls: Vec<_> = self.list(input.all).await?.into_iter().map(Noticed::from).collect();
        Ok(json!({"you": self.name(), "calls": calls}))
    }

    async fn read_call(&self, input: ReadCallInput) -> ToolResult<Whole> {
        let call = self.read(&input.id).await?;
        let changes = call.arguments.iter().flat_map(diff::changes);
        Ok(Whole { diffs: changes.map(Diff::from).collect(), call: call.into() })
    }

    async fn decide_call(&self, input: DecideCallInput) -> ToolResult<Noticed> {
        let vote = match input.vote {
            DecideCallInputVote::Approve => Vote::Approve,
            DecideCallInputVote::Reject => Vote::Reject,
            DecideCallInputVote::Abstain => Vote::Abstain,
        };
        Ok(self.decide(&input.id, vote, &input.reason).await?.into())
    }
}
