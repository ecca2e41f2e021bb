//! The one queue into the core's task. Its order is the order in which things happened.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use crate::gate::switchboard::Event;
use crate::gate::turn::StepId;
use crate::macp::session::PermitSession;
use crate::model::{Caller, ConnectionId, Upstream};
use crate::policy::{Policy, Seen};
use crate::transport::Charge;
use crate::transport::lines::Outlet;

pub enum Input {
    Event(Event, Charge),
    UpstreamGone(Upstream, Option<ExitStatus>),
    UpstreamBack(Upstream, Outlet),
    PermitOpened(Arc<PermitSession>),
    PermitClosed(String),
    /// With how many differences it has. The answer says that it is in force.
    Reload(Arc<Policy>, usize, oneshot::Sender<()>),
    /// The answer says whether its servers could be started.
    Connect(ConnectionId, Caller, Seen, Box<ClientEnd>, oneshot::Sender<io::Result<()>>),
    Leave(ConnectionId),
    CountHeld(oneshot::Sender<usize>),
    Stop,
}

pub struct ClientEnd {
    pub outlet: Outlet,
    /// Each is answered with [`Event::CaughtUp`].
    pub questions: mpsc::UnboundedSender<StepId>,
    /// Told what the model has seen, when the connection closes. With it, a connection that has
    /// lost all of its servers closes by itself.
    pub farewell: Option<oneshot::Sender<Seen>>,
}

#[derive(Clone)]
pub struct Inbox(pub mpsc::UnboundedSender<Input>);

impl Inbox {
    /// Once the gate has stopped, nobody needs it.
    pub fn put(&self, input: Input) {
        let _ = self.0.send(input);
    }

    pub fn tell(&self, event: Event) {
        self.put(Input::Event(event, None));
    }
}
