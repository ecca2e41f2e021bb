//! A stdio MCP server whose tools come from a contract file.

use std::sync::OnceLock;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc;

use crate::transport::Budget;
use crate::transport::lines::{self, Line, LineReader, Outlet};
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Outline, Waiter};
use crate::{os, text};

const MAX_REQUEST_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

/// The text of a tool error.
pub struct ToolError(pub String);

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub type ToolResult<T> = Result<T, ToolError>;

pub trait Tools: Send + Sync + 'static {
    const CONTRACT: &str;

    /// `arguments` fit the schema of the tool, which the contract has.
    fn call(&self, tool: &str, arguments: Value) -> impl Future<Output = ToolResult<Value>> + Send;
}

/// Runs a typed tool on JSON arguments.
pub async fn typed<I: DeserializeOwned, O: Serialize, F: Future<Output = ToolResult<O>>>(
    arguments: Value,
    tool: impl FnOnce(I) -> F,
) -> ToolResult<Value> {
    let input = serde_path_to_error::deserialize(arguments)
        .map_err(|error| ToolError(format!("INVALID_ARGUMENT: {error}")))?;
    Ok(serde_json::to_value(tool(input).await?)?)
}

#[derive(Deserialize)]
struct Contract {
    server_name: String,
    instructions: String,
    tools: Vec<Tool>,
}

struct Toolbox<T> {
    tools: T,
    contract: Contract,
    /// Compiled on first use, to keep start-up short.
    validators: Vec<OnceLock<jsonschema::Validator>>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error("the MCP handshake failed: {0}")]
    Handshake(Box<ServerInitializeError>),
    #[error(transparent)]
    Ended(#[from] tokio::task::JoinError),
}

pub async fn serve<T: Tools>(tools: T) -> Result<(), ServeError> {
    let contract: Contract =
        serde_json::from_str(T::CONTRACT).expect("build.rs has read the contract");
    let validators = contract.tools.iter().map(|_| OnceLock::new()).collect();
    let (stdin, stdout) = os::stdio();
    let ((requests, screened), (replies, answers)) = (duplex(BUFFER_BYTES), duplex(BUFFER_BYTES));
    let (to_client, queue) = mpsc::unbounded_channel();
    let writer = tokio::spawn(lines::write_lines(stdout, queue));
    let screen = tokio::spawn(screen(stdin, requests, to_client.clone()));
    tokio::spawn(async move {
        let (mut answers, budget) = (LineReader::new(answers, usize::MAX), Budget::new());
        while let Some(line) = answers.next().await {
            if let (charge, Line::Whole(answer)) = (budget.charge(line.size()).await, line) {
                let _ = to_client.send((String::from_utf8_lossy(&answer).into_owned(), charge));
            }
        }
    });
    let outcome = match (Toolbox { tools, contract, validators }).serve((screened, replies)).await {
        Ok(service) => service.waiting().await.map(drop).map_err(ServeError::from),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(ServeError::Handshake(error.into())),
    };
    screen.abort();
    let _ = tokio::time::timeout(std::time::Duration::from_secs(1), writer).await;
    outcome
}

/// rmcp drops a line that it cannot parse, such as one with half an emoji, and its sender would
/// wait for ever. This answers such lines, and passes on the rest.
async fn screen(
    stdin: os::Input,
    mut requests: DuplexStream,
    to_client: Outlet,
) -> std::io::Result<()> {
    let mut lines = LineReader::new(stdin, MAX_REQUEST_BYTES);
    while let Some(line) = lines.next().await {
        let (waiter, why) = match line {
            Line::Oversized { bytes, waiter } => {
                (waiter, format!("it is {bytes} bytes, over the limit of {MAX_REQUEST_BYTES}"))
            }
            Line::Whole(line) => match serde_json::from_slice::<Value>(&line) {
                Err(error) => (Outline::of(&line).waiter(), error.to_string()),
                Ok(_) => {
                    requests.write_all(&[&line, &b"\n"[..]].concat()).await?;
                    continue;
                }
            },
        };
        if let Waiter::Sender(id) = waiter {
            let _ = to_client.send((
                jsonrpc::error(
                    Some(&id),
                    ErrorCode::Parse,
                    format!("the request cannot be read: {why}"),
                ),
                None,
            ));
        }
    }
    Ok(())
}

impl<T: Tools> Toolbox<T> {
    async fn call(&self, name: &str, arguments: Value) -> ToolResult<Value> {
        let index = self.contract.tools.iter().position(|tool| tool.name == name);
        let index = index.ok_or_else(|| ToolError(format!("Unknown tool: {name}")))?;
        let validator = self.validators[index].get_or_init(|| {
            let schema = Value::Object((*self.contract.tools[index].input_schema).clone());
            jsonschema::draft202012::new(&schema).expect("the contract's schemas are valid")
        });
        let describe = |fault: jsonschema::ValidationError| {
            let why = text::shorten(&fault.to_string(), 300).into_owned();
            match fault.instance_path().as_str().strip_prefix('/') {
                Some(place) => format!("{place}: {why}"),
                None => why,
            }
        };
        let faults: Vec<_> = validator.iter_errors(&arguments).take(10).map(describe).collect();
        if !faults.is_empty() {
            return Err(ToolError(format!("INVALID_ARGUMENT: {}", faults.join("; "))));
        }
        // JSON Schema takes 2.0 for an integer. The strict reading makes it one for serde too.
        self.tools.call(name, json::parse(&arguments.to_string())?).await
    }
}

impl<T: Tools> ServerHandler for Toolbox<T> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(
                &self.contract.server_name,
                env!("CARGO_PKG_VERSION"),
            ))
            .with_instructions(&self.contract.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.contract.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result =
            match self.call(&request.name, request.arguments.unwrap_or_default().into()).await {
                Ok(output) => {
                    // A model reads this copy, and would not notice what is invisible in it.
                    let content = vec![ContentBlock::text(text::visible_json(&output.to_string()))];
                    let mut result = CallToolResult::structured(output);
                    result.content = content;
                    result
                }
                Err(ToolError(text)) => CallToolResult::error(vec![ContentBlock::text(text)]),
            };
        Ok(result.into())
    }
}
