//! The approver's MCP tools, for an agent that decides other agents' calls.

use serde_json::{Value, json};

use super::Approver;
use crate::model::tally::Vote;
use crate::tools::{ToolError, ToolResult, Tools, typed};
use crate::wire::contract;
use crate::wire::contract::approver::{
    DecideCallInput, DecideCallInputVote, ListCallsInput, ReadCallInput,
};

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
        Ok(json!({"you": self.name(), "calls": self.list(input.all).await?}))
    }

    async fn read_call(&self, input: ReadCallInput) -> ToolResult<super::HeldCall> {
        Ok(self.read(&input.id).await?)
    }

    async fn decide_call(&self, input: DecideCallInput) -> ToolResult<super::HeldCall> {
        let vote = match input.vote {
            DecideCallInputVote::Approve => Vote::Approve,
            DecideCallInputVote::Reject => Vote::Reject,
            DecideCallInputVote::Abstain => Vote::Abstain,
        };
        Ok(self.decide(&input.id, vote, &input.reason).await?)
    }
}
