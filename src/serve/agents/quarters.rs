//! One caller's share of the gateway: its sessions, its rate, and its room in memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use hashlink::LinkedHashMap;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::task::unconstrained;
use tokio::time::timeout;

use super::pass::Pass;
use super::rejection::Rejection;
use super::session::Session;
use crate::embedded::team::new_secret;
use crate::gate::Seats;
use crate::transport::mirrors::Mirrors;
use crate::transport::{Allowance, Budget, Charge};

/// Requests and streams.
const MAX_OPEN_RESPONSES: usize = 128;
/// A body of this size counts as one more request.
const BYTES_A_REQUEST: f64 = 65_536.0;
const BURST_SECONDS: f64 = 2.0;
const BODIES_AT_ONCE: usize = 4;
const QUEUE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct AgentLimits {
    pub max_sessions: usize,
    pub max_requests_per_second: u32,
    pub max_request_bytes: usize,
    pub max_nesting: usize,
    pub rests_after: Duration,
}

pub struct Quarters {
    pub pass: Arc<Pass>,
    /// For bodies that are being read.
    pub reading: Allowance,
    /// For those that wait to be written to a server.
    queued: Budget,
    cancelled: Notify,
    limits: AgentLimits,
    responses: Arc<Semaphore>,
    state: Mutex<State>,
}

/// How many it may have at once, as of that time.
struct Credit(f64, Instant);

impl Credit {
    fn full() -> Self {
        Self(f64::INFINITY, Instant::now())
    }

    /// A cost above what is left leaves a debt.
    fn spend(&mut self, cost: f64, each_second: f64, most: f64) -> bool {
        let Self(credit, at) = self;
        let earned = std::mem::replace(at, Instant::now()).elapsed().as_secs_f64() * each_second;
        *credit = (*credit + earned).min(most);
        (*credit >= 1.0).then(|| *credit -= cost).is_some()
    }
}

pub struct State {
    requests: Credit,
    /// For answers and for cancellations, once `requests` is spent.
    reserves: [Credit; 2],
    /// A session's servers outlive it by a moment, so a limit on sessions alone bounds no processes.
    starts: Credit,
    /// The one that was used last comes last.
    sessions: LinkedHashMap<String, Arc<Session>>,
    stateless: Option<Arc<Session>>,
    /// The tools that its stateless requests have been listed.
    pub tools: Mirrors,
}

impl Quarters {
    pub fn new(pass: Pass, limits: AgentLimits) -> Self {
        let (sessions, stateless, tools) = Default::default();
        let [requests, starts, reserves @ ..] = [(); 4].map(|()| Credit::full());
        Self {
            pass: pass.into(),
            reading: Allowance::new(
                (limits.max_request_bytes * BODIES_AT_ONCE).clamp(1 << 20, 1 << 30) as u32,
            ),
            queued: Budget::new(),
            cancelled: Notify::new(),
            limits,
            responses: Semaphore::new(MAX_OPEN_RESPONSES).into(),
            state: State { requests, reserves, starts, sessions, stateless, tools }.into(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes `requests` and the worth of `bytes`. A large body leaves a debt.
    pub fn spend(&self, requests: u8, bytes: usize) -> Result<(), Rejection> {
        let cost = f64::from(requests) + bytes as f64 / BYTES_A_REQUEST;
        let rate = f64::from(self.limits.max_requests_per_second);
        let is_within = self.state().requests.spend(cost, rate, rate * BURST_SECONDS);
        is_within.then_some(()).ok_or_else(|| Rejection::over_limit(rate, "requests a second"))
    }

    /// There is enough to cancel every request that it can have open.
    pub fn spend_reserve(&self, is_cancellation: bool) -> bool {
        let rate = f64::from(self.limits.max_requests_per_second);
        self.state().reserves[usize::from(is_cancellation)].spend(
            1.0,
            rate,
            rate + MAX_OPEN_RESPONSES as f64,
        )
    }

    /// A cancellation waits for no room. It turns away all that does, since it would overtake them.
    pub async fn queue(&self, bytes: usize, is_cancellation: bool) -> Result<Charge, Rejection> {
        if is_cancellation {
            self.cancelled.notify_waiters();
            return Ok(unconstrained(self.queued.charge(bytes)).now_or_never().flatten());
        }
        let charge = tokio::select! {
            biased;
            () = self.cancelled.notified() => None,
            charge = timeout(QUEUE_PATIENCE, unconstrained(self.queued.charge(bytes))) => charge.ok(),
        };
        charge.ok_or_else(|| {
            Rejection::over_limit(Budget::BYTES, "bytes that its servers have not read")
        })
    }

    pub fn open_response(&self) -> Result<OwnedSemaphorePermit, Rejection> {
        let slot = self.responses.clone().try_acquire_owned();
        slot.map_err(|_| Rejection::over_limit(MAX_OPEN_RESPONSES, "open requests"))
    }

    pub fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.state().sessions.to_back(id).filter(|it| !it.end.is_cancelled()).cloned()
    }

    pub fn stateless(&self, seats: &Seats) -> Arc<Session> {
        let mut state = self.state();
        state.stateless.take_if(|session| session.end.is_cancelled());
        state.stateless.get_or_insert_with(|| self.start(seats, true)).clone()
    }

    /// Many clients never end their sessions, so the one that has been unused longest makes room.
    pub fn new_session(&self, seats: &Seats) -> Result<(String, Arc<Session>), Rejection> {
        let (State { sessions, starts, .. }, limit) =
            (&mut *self.state(), self.limits.max_sessions);
        if !starts.spend(1.0, limit as f64, limit as f64 * BURST_SECONDS) {
            return Err(Rejection::over_limit(limit, "new sessions a second"));
        }
        sessions.retain(|_, session| !session.end.is_cancelled());
        if sessions.len() >= limit {
            // Each open response holds its session.
            let unused = sessions
                .iter()
                .find(|(_, it)| Arc::strong_count(it) == 1)
                .map(|(id, _)| id.clone());
            let unused = unused.and_then(|id| sessions.remove(&id));
            unused.ok_or_else(|| Rejection::over_limit(limit, "sessions in use"))?.end.cancel();
        }
        let id = new_secret()
            .map_err(|why| Rejection::new(http::StatusCode::SERVICE_UNAVAILABLE, why))?;
        let session = self.start(seats, false);
        sessions.insert(id.clone(), session.clone());
        Ok((id, session))
    }

    pub fn session_count(&self) -> usize {
        let state = self.state();
        state.sessions.values().chain(&state.stateless).filter(|it| !it.end.is_cancelled()).count()
    }

    fn start(&self, seats: &Seats, is_stateless: bool) -> Arc<Session> {
        Session::start(seats.clone(), self.pass.clone(), is_stateless, self.limits.rests_after)
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::embedded::team::{Member, TokenFile};
    use crate::macp::launch::RuntimeFolder;
    use crate::model::Agent;

    #[tokio::test]
    async fn a_request_that_waits_for_room_is_not_overtaken_by_its_cancellation() {
        let tokens = TokenFile::in_folder(&RuntimeFolder("unused".into())).into();
        let pass = Pass::new(Agent { id: "bot".into(), owner: None }, &Member::default(), tokens);
        let limits = AgentLimits {
            max_sessions: 1,
            max_requests_per_second: 1,
            max_request_bytes: 1,
            max_nesting: 1,
            rests_after: Duration::ZERO,
        };
        let (quarters, all) = (Quarters::new(pass, limits), Budget::BYTES as usize);
        let room = quarters.queue(all, false).await.ok();
        let mut waiting = Box::pin(quarters.queue(all, false));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(quarters.queue(100, true).await.is_ok());
        drop(room);
        assert!(waiting.await.is_err());
    }
}
