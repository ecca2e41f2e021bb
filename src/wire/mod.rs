//! What goes over a wire: the contract's texts and types, protobuf, strict JSON and JSON-RPC.

mod authorization;
mod codec;
pub mod contract;
pub mod json;
pub mod jsonrpc;
pub mod mcp;
pub mod pb;

pub use self::authorization::bearer;
pub use self::codec::SmallBuffers;
pub use self::contract::wire::*;
