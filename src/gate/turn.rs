//! What the core asks of its driver.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::evidence::audit::Entry;
use crate::model::call::Call;
use crate::model::tally::Tally;
use crate::model::{CallNumber, ConnectionId, Source, Upstream};
use crate::observe;

/// Something that a connection does once the driver has answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StepId {
    pub connection: ConnectionId,
    pub number: u64,
}

/// Who waits for a record to be written.
#[derive(Clone, Copy, Debug)]
pub enum Ticket {
    Authority(CallNumber),
    Connection(StepId),
}

#[derive(Debug)]
pub enum Wait {
    Nobody,
    /// Answer with `Written`, before any other event.
    Written(Ticket),
    /// Answer with `Synced`, however much later. The step keeps `bytes` in memory until then.
    Synced {
        step: StepId,
        bytes: usize,
    },
}

/// To be performed in order.
#[derive(Debug)]
pub enum Effect {
    ToClient(ConnectionId, String),
    /// As `ToClient`, but dropped if the client is behind.
    Progress(ConnectionId, String),
    Record(Entry, Wait),
    /// Answer with `CaughtUp`, once the step's client has no unread line.
    CatchUp(StepId),
    /// Open a session, and answer with `Opened`, `Counted` and finally `Decided`.
    Seek(CallNumber, Tally, Box<Source>),
    Withdraw(CallNumber),
    /// Put a use of the permit to the runtime, and answer with `Redeemed`.
    Redeem {
        permit: String,
        number: CallNumber,
        call: Arc<Call>,
    },
    /// Close the permit's session.
    EndPermit(String),
    /// Answer with `UpstreamBack` or `UpstreamGone`.
    Restart(Upstream),
    Observe(observe::Event),
}

/// The time of the event in hand, and the effects that have not been taken.
#[derive(Default)]
pub struct Turn {
    /// In Unix milliseconds.
    pub now: i64,
    pub effects: VecDeque<Effect>,
}

impl Turn {
    pub fn ask(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    pub fn observe(&mut self, event: observe::Event) {
        self.ask(Effect::Observe(event));
    }

    pub fn trouble(&mut self, message: String) {
        self.observe(observe::Event::Trouble(message));
    }
}
