//! Stdio MCP servers whose tools come from a contract file, and the eight tools of the main one.

mod decision;
mod projection;
mod toolbox;

pub use self::decision::DecisionTools;
pub use self::toolbox::{ToolError, ToolResult, Tools, serve, typed};
