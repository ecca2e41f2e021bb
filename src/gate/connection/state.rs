//! Where each of a client's requests stands.

use std::sync::Arc;

use crate::gate::admit::{Judged, Recorded};
use crate::gate::catalog::Waiting;
use crate::gate::classify::{CallRequest, Frame, Round, Ungated};
use crate::gate::refusal::ReplyStyle;
use crate::gate::turn::StepId;
use crate::gate::writer::Forwarded;
use crate::macp::session::Proof;
use crate::model::call::Call;
use crate::model::{CallNumber, ServerId};
use crate::wire::json;
use crate::wire::jsonrpc::Id;

/// Where a tool's result stands: in a reply, in a task's reply, and in a task's notification.
pub const RESULT_PLACES: [&[&str]; 3] = [&["result"], &["result", "result"], &["params", "result"]];

pub enum InFlight {
    /// Waiting for the catalog, which may be asking servers for this request.
    Unrouted(Box<Unrouted>),
    Held(CallNumber),
    Running(Running),
    /// Its reply waits for its record.
    Answered(StepId),
}

pub enum Unrouted {
    /// Its server is not known.
    Ownerless(Frame, Waiting),
    /// Its tool has yet to be compared with its pin.
    Unchecked(CallRequest, ServerId),
}

/// A request that waits on a hold, or on its admission.
pub struct Held {
    pub request: CallRequest,
    pub server: ServerId,
    pub progress_sent: u32,
    pub next_progress_at: i64,
    /// When it is answered without a result: `hold_ms`, or once approved, the TTL at the latest.
    pub give_up_at: Option<i64>,
    /// Its approval is in this step.
    pub admission: Option<StepId>,
    /// Its call, while that is being admitted under a permit.
    pub permitted: Option<Arc<Call>>,
}

impl Held {
    pub fn wake_at(&self) -> Option<i64> {
        let progress_at = self.request.progress_token.as_ref().map(|_| self.next_progress_at);
        progress_at.into_iter().chain(self.give_up_at).min()
    }
}

pub struct Running {
    /// `None` while the catalog asks several.
    pub server: Option<ServerId>,
    pub kind: Kind,
}

pub enum Kind {
    Call(RunningCall),
    Handshake,
    ListTools {
        first_page: bool,
    },
    /// Its result shows the model text that no rule has labelled.
    Content,
    ListTasks,
    Task {
        task_id: String,
        result_place: &'static [&'static str],
    },
    Other,
}

impl Running {
    pub fn request(server: Option<ServerId>, method: &str, line: &str) -> Self {
        let param = |key| json::get_in(line, &["params", key]).and_then(json::string);
        let task = |result_place| Kind::Task {
            task_id: param("taskId").unwrap_or_default().into(),
            result_place,
        };
        let kind = match method {
            "initialize" | "server/discover" => Kind::Handshake,
            "tools/list" if server.is_some() => {
                Kind::ListTools { first_page: param("cursor").is_none() }
            }
            "resources/read" | "prompts/get" => Kind::Content,
            "tasks/result" => task(RESULT_PLACES[0]),
            "tasks/get" => task(RESULT_PLACES[1]),
            "tasks/list" => Kind::ListTasks,
            _ => Kind::Other,
        };
        Self { server, kind }
    }
}

pub struct RunningCall {
    pub origin: Origin,
    pub style: ReplyStyle,
    pub timeout_at: Option<i64>,
    pub progress_token: Option<Id>,
    pub approved: Option<Box<Forwarded>>,
}

/// The call that a result belongs to. A task's result comes long after its request is answered.
#[derive(Clone)]
pub struct Origin {
    pub call: CallNumber,
    pub tool: String,
    pub label: Option<Arc<str>>,
    pub proof: Option<Box<Proof>>,
}

/// What is done when the driver answers. Removing it is how a cancellation wins.
pub enum Step {
    /// An allowed call waits for its record.
    Pass {
        id: Id,
        server: ServerId,
        frame: Ungated,
    },
    Record(CallNumber, Box<Judged>),
    CatchUp(CallNumber, Box<Recorded>),
    /// Its server's tools may have changed since it was held, and are being listed.
    Check(CallNumber, Box<Recorded>),
    Release(Release),
}

/// A result that waits for its record.
pub struct Release {
    pub to: Recipient,
    pub line: String,
    pub origin: Origin,
    pub next_round: Option<(Round, Box<Forwarded>)>,
}

pub enum Recipient {
    Call(Id, ReplyStyle),
    /// It asked for a task's result.
    Request(Id),
    /// It is a notification.
    Nobody,
}

impl Recipient {
    pub fn id(&self) -> Option<&Id> {
        match self {
            Self::Call(id, _) | Self::Request(id) => Some(id),
            Self::Nobody => None,
        }
    }
}

/// What becomes of an upstream's progress under a token.
pub enum Progress {
    /// It must exceed the last value that was sent.
    Above(f64),
    /// Its request has been given up.
    Muted,
}

pub enum Timer {
    Held,
    Timeout(Id),
}
