//! What a transport reports, and what it is told.

use std::process::ExitStatus;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::budget::Charge;
use super::lines::{Line, Outlet};
use crate::wire::jsonrpc::Id;

pub enum News {
    Line(Line, Charge),
    /// With its status, if it exited by itself.
    Gone(Option<ExitStatus>),
    /// It is there again, and remembers nothing. The outlet is new, so what was queued for it
    /// before is never delivered.
    Back(Outlet),
    Unanswered(Unanswered),
    Changed(Change),
}

/// A request that will get no reply, though its server may answer the next.
#[derive(Debug)]
pub struct Unanswered {
    pub id: Id,
    /// To follow the server's name. It has none of the server's words, and no secret.
    pub why: String,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    /// The server may have acted on it.
    Unknown,
    NotTaken,
    /// As `NotTaken`, and so it will be until a person logs in.
    NeedsLogin,
}

/// Why a server may now offer other things.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// It has forgotten its client, and will be greeted again when it is needed.
    SessionEnded,
    /// It had forgotten its client, and is being greeted again.
    Session,
    Login,
}

pub type Listener = Arc<dyn Fn(News) + Send + Sync>;

/// Their end is the order to stop.
pub type Orders = mpsc::UnboundedReceiver<Order>;

pub enum Order {
    /// Start afresh, and answer with [`News::Back`] or [`News::Gone`].
    Restart,
}
