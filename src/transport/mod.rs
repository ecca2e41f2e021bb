//! Frames in and frames out. A transport reads none of them, and never sends one twice.

mod budget;
mod child;
pub mod lines;
mod mcp_client;
mod process;
pub mod stdio;

use std::io;
use std::process::ExitStatus;

use tokio::sync::mpsc;

pub use self::budget::{Allowance, Budget, Charge};
pub use self::child::{ChildProcess, EXIT_WHEN_ASKED, LAST_WORDS};
use self::lines::{Line, Outlet};
pub use self::mcp_client::{McpClient, RequestError};

pub const DEFAULT_MAX_FRAME_BYTES: usize = 64 << 20;

/// A way to reach one server.
pub trait Transport: Send {
    /// The outlet is to the server as it is now: an optional one that cannot start has none, and is
    /// reported gone. `hear` gets all news, in order.
    fn open(
        &self,
        orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>>;
}

pub enum News {
    Line(Line, Charge),
    /// With its status, if it exited by itself.
    Gone(Option<ExitStatus>),
    /// It is there again, and remembers nothing. The outlet is new, so what was queued for it
    /// before is never delivered.
    Back(Outlet),
}

/// Their end is the order to stop.
pub type Orders = mpsc::UnboundedReceiver<Order>;

pub enum Order {
    /// Start afresh, and answer with [`News::Back`] or [`News::Gone`].
    Restart,
}
