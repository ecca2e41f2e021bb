//! One client's stay: a session of `initialize`, or all of one caller's stateless requests.
//!
//! It has a seat at the gate, and so servers, only while it is in use. Resting, it keeps its
//! greeting and what its model has seen, and the next request wakes it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::exchanges::{Exchanges, Key, Response};
use super::message::Message;
use super::pass::Pass;
use crate::gate::{Heard, Seat, Seats};
use crate::model::Caller;
use crate::policy::Seen;
use crate::transport::Charge;
use crate::transport::stdio::CaughtUp;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode, Id};
use crate::wire::mcp;

const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);
const WAKES_WITHIN: Duration = Duration::from_secs(60);
const WAKING_ID: &str = r#""macp-mcp/waking""#;

pub enum Errand {
    /// A request comes with its response.
    Post(Message, Charge, Option<Response>),
    Listen(Response),
    /// The client has let go of this response.
    Dropped(Key),
    /// Its servers are of no use to it.
    Rest,
}

#[derive(Clone)]
pub struct Session {
    pub errands: UnboundedSender<Errand>,
    pub end: CancellationToken,
}

struct Stay {
    seats: Seats,
    pass: Arc<Pass>,
    is_stateless: bool,
    errands: UnboundedReceiver<Errand>,
    exchanges: Exchanges,
    seat: Option<Seat>,
    seen: Seen,
    greeting: Option<String>,
    used_at: Instant,
    /// It has asked for more than `server/discover`, so its servers may hold state.
    has_begun: bool,
}

impl Session {
    pub fn start(seats: Seats, pass: Arc<Pass>, is_stateless: bool, rests_after: Duration) -> Self {
        let ((sender, errands), end) = (mpsc::unbounded_channel(), pass.withdrawn.child_token());
        let (exchanges, seat, seen, greeting) = Default::default();
        let mut stay = Stay {
            seats,
            pass,
            is_stateless,
            errands,
            exchanges,
            seat,
            seen,
            greeting,
            used_at: Instant::now(),
            has_begun: false,
        };
        let ended = end.clone();
        tokio::spawn(async move {
            ended.run_until_cancelled(stay.run(rests_after)).await;
            ended.cancel();
            stay.end().await;
        });
        Self { errands: sender, end }
    }
}

impl Stay {
    async fn run(&mut self, rests_after: Duration) {
        // It is set again only when it rings, which is cheaper than a timer for each call.
        let mut alarm = std::pin::pin!(sleep(rests_after));
        loop {
            tokio::select! {
                Some(heard) = async { Some(self.seat.as_mut()?.next().await) } => self.hear(heard).await,
                Some(errand) = self.errands.recv() => self.take(errand).await,
                () = &mut alarm => {
                    if !self.exchanges.is_empty() {
                        self.used_at = Instant::now();
                    }
                    match self.used_at.elapsed() {
                        idle if idle >= FORGOTTEN_AFTER && !self.exchanges.is_listening() => return,
                        idle if idle >= rests_after => self.rest().await,
                        _ => {}
                    }
                    let from = if self.seat.is_some() { self.used_at } else { Instant::now() };
                    alarm.as_mut().reset(from + rests_after);
                }
            }
        }
    }

    async fn take(&mut self, errand: Errand) {
        match errand {
            Errand::Post(Message { id: Some(id), .. }, _, Some(response))
                if self.pass.withdrawn.is_cancelled() =>
            {
                response.fail(&id, ErrorCode::Internal, "this caller's token was revoked")
            }
            Errand::Post(request, charge, Some(response)) if self.seat.is_none() => {
                match Box::pin(self.wake()).await {
                    Ok(()) => self.take_awake(Errand::Post(request, charge, Some(response))),
                    Err(why) => request
                        .id
                        .into_iter()
                        .zip([response])
                        .for_each(|(id, it)| it.fail(&id, ErrorCode::Internal, why)),
                }
            }
            Errand::Rest if !self.has_begun && self.exchanges.is_empty() => self.rest().await,
            errand => self.take_awake(errand),
        }
    }

    fn take_awake(&mut self, errand: Errand) {
        let send = |line, charge| _ = self.seat.as_ref().map(|seat| seat.send(line, charge));
        match errand {
            Errand::Post(mut message, charge, response) => {
                self.used_at = Instant::now();
                self.has_begun |= !message.is("server/discover");
                if message.is("initialize") {
                    self.greeting
                        .get_or_insert_with(|| json::set_in(&message.line, &["id"], WAKING_ID));
                }
                if message.is(mcp::CANCELLED) {
                    let id = json::get_in(&message.line, mcp::CANCELLED_ID).and_then(Id::parse);
                    // Uncharged, others could pile up before a server that does not read.
                    if !id.is_some_and(|id| self.exchanges.close_request(&id)) && charge.is_none() {
                        return;
                    }
                }
                let line = match message.id.take().zip(response) {
                    // It was let go while its servers started.
                    Some((_, response)) if response.lines.is_closed() => None,
                    Some((id, response)) => self.exchanges.begin(message, id, response),
                    None => Some(message.line),
                };
                line.into_iter().for_each(|line| send(line, charge.clone()));
            }
            Errand::Listen(response) => self.exchanges.listen(response),
            Errand::Dropped(key) => match self.exchanges.close(key) {
                Some(id) if self.is_stateless => {
                    send(jsonrpc::cancellation(&id, "the client closed its response"), None)
                }
                Some(id) => _ = self.seat.as_ref().map(|seat| seat.give_up(id)),
                None => {}
            },
            Errand::Rest => {}
        }
    }

    async fn hear(&mut self, heard: Heard) {
        match heard {
            Heard::Line(line, charge) => {
                let was_busy = !self.exchanges.is_empty();
                let answer = self.exchanges.deliver(line, charge, self.is_stateless);
                answer
                    .zip(self.seat.as_ref())
                    .into_iter()
                    .for_each(|(line, seat)| seat.send(line, None));
                if was_busy {
                    self.used_at = Instant::now();
                }
            }
            Heard::Question(question) => {
                self.pass.await_tokens().await;
                let proof = CaughtUp::with_sockets(|| {
                    while let Ok(errand) = self.errands.try_recv() {
                        self.take_awake(errand);
                    }
                });
                let proof = proof.await;
                match &self.seat {
                    Some(seat) if self.pass.is_good() => seat.answer(question, proof),
                    seat => seat.iter().for_each(Seat::leave),
                }
            }
            Heard::Closed(seen) => {
                (self.seat, self.seen) =
                    (None, seen.unwrap_or_else(|| std::mem::take(&mut self.seen)));
                self.exchanges
                    .fail_all("this request was not run, because its session or its servers ended");
            }
        }
    }

    /// Its servers are new, so they are greeted as the first ones were.
    async fn wake(&mut self) -> Result<(), &'static str> {
        const NOT_STARTED: &str = "UNAVAILABLE: nothing was done, because the gateway could not start this client's servers; its log says why";
        let seat = self.seats.take(Caller::Agent(self.pass.agent.clone()), self.seen.clone()).await;
        let seat = seat.inspect_err(|why| tracing::warn!("{why}")).map_err(|_| NOT_STARTED)?;
        let seat = self.seat.insert(seat);
        let Some(greeting) = self.greeting.clone() else { return Ok(()) };
        seat.send(greeting, None);
        let greeted = async {
            loop {
                match self.seat.as_mut()?.next().await {
                    Heard::Line(line, _) if json::get_in(&line, &["id"]) == Some(WAKING_ID) => {
                        return json::get_in(&line, &["result"]).map(drop);
                    }
                    heard => self.hear(heard).await,
                }
            }
        };
        match (timeout(WAKES_WITHIN, greeted).await, &self.seat) {
            (Ok(Some(())), Some(seat)) => {
                seat.send(jsonrpc::notification("notifications/initialized", "{}"), None);
                Ok(())
            }
            _ => {
                self.rest().await;
                Err(NOT_STARTED)
            }
        }
    }

    async fn rest(&mut self) {
        self.seat.iter().for_each(Seat::leave);
        while let Some(seat) = &mut self.seat {
            match seat.next().await {
                Heard::Question(_) => {}
                heard => self.hear(heard).await,
            }
        }
    }

    async fn end(mut self) {
        self.rest().await;
        // Only now, since leaving may have put its held calls by for its return.
        if self.pass.withdrawn.is_cancelled() {
            self.seats.dismiss(Caller::Agent(self.pass.agent.clone()));
        }
    }
}
