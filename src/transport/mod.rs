//! Frames in and frames out. A transport judges none of them, and no server takes one twice.

mod budget;
mod child;
mod http;
pub mod lines;
mod mcp_client;
mod news;
pub mod oauth;
mod process;
mod shared;
pub mod stdio;
pub mod web;

use std::io;

pub use self::budget::{Allowance, Budget, Charge, charged_bytes};
pub use self::child::{ChildProcess, EXIT_WHEN_ASKED, LAST_WORDS};
#[cfg(fuzzing)]
pub use self::http::events::{Event, Events};
pub use self::http::{RemoteServer, mirrors};
use self::lines::Outlet;
pub use self::mcp_client::{McpClient, RequestError};
pub use self::news::{Change, Fate, News, Order, Orders, Unanswered};
pub use self::shared::SharedServer;
use crate::policy::StartFault;

pub const DEFAULT_MAX_FRAME_BYTES: usize = 64 << 20;

/// A way to reach one server.
pub trait Transport: Send + Sync {
    /// The outlet is to the server as it is now: an optional one that cannot start has none, and is
    /// reported gone. `hear` gets all news, in order.
    fn open(
        &self,
        orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>>;
}

/// An optional server for which the gate lacks something that it reads only at its start.
pub struct Lacking(pub StartFault);

impl Transport for Lacking {
    fn open(
        &self,
        mut orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>> {
        tracing::warn!("warning: {}", self.0);
        hear(News::Gone(None));
        tokio::spawn(async move {
            while let Some(Order::Restart) = orders.recv().await {
                hear(News::Gone(None));
            }
        });
        Ok(None)
    }
}
