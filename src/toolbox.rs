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

use crate::{json, platform, text};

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

pub async fn serve<T: Tools>(tools: T) -> Result<(), String> {
    let contract: Contract =
        serde_json::from_str(T::CONTRACT).expect("build.rs has read the contract");
    let validators = contract.tools.iter().map(|_| OnceLock::new()).collect();
    match (Toolbox { tools, contract, validators }).serve(platform::stdio()).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(format!("the MCP handshake failed: {error}")),
    }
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
                Ok(output) => CallToolResult::structured(output),
                Err(ToolError(text)) => CallToolResult::error(vec![ContentBlock::text(text)]),
            };
        Ok(result.into())
    }
}
