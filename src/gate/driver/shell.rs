//! The task that owns the core: it feeds it events, and performs its effects.

use std::collections::HashMap;
use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Gate;
use super::approval::Approvals;
use super::disk::Disk;
use super::inbox::{Inbox, Input};
use super::permit::PermitSessions;
use super::policy_file::{self, Keeper};
use crate::evidence::audit::Log;
use crate::gate::switchboard::{Event, Switchboard};
use crate::gate::turn::{Effect, StepId};
use crate::macp::session::PermitSession;
use crate::model::{CallNumber, Caller, ConnectionId, Upstream};
use crate::observe::{self, Sink};
use crate::os::clock;
use crate::policy::Policy;
use crate::transport::lines::Outlet;
use crate::transport::stdio::{self, ClientNews};
use crate::transport::{
    Allowance, Budget, Charge, EXIT_WHEN_ASKED, LAST_WORDS, News, Order, Transport,
};

/// A stdio gate is one authority with one connection.
const STDIO: ConnectionId = ConnectionId(0);
const EXIT_BY_ITSELF: Duration = Duration::from_millis(800);
/// Of the time to exit, what is left for the last replies when the disk takes all that it may.
const LAST_REPLIES: Duration = Duration::from_millis(300);

pub struct Shell {
    core: Switchboard,
    policy: Arc<Policy>,
    inbox: Inbox,
    inputs: mpsc::UnboundedReceiver<Input>,
    client: stdio::Client<StepId>,
    /// For what the gate sends unprompted.
    own_lines: Allowance,
    /// By server. Dropping one closes that server's input.
    outlets: Vec<Option<Outlet>>,
    /// By server. Dropping one stops that server.
    orders: Vec<mpsc::UnboundedSender<Order>>,
    disk: Disk,
    sinks: Vec<Box<dyn Sink>>,
    approvals: Arc<Approvals>,
    sessions: HashMap<CallNumber, CancellationToken>,
    permits: PermitSessions,
    /// Ending it takes the gate off the list of this user's.
    keeper: Option<JoinHandle<()>>,
    background: Handle,
}

impl Shell {
    pub fn start(gate: Gate, background: Handle) -> io::Result<Self> {
        let Gate { run, file, policy, transports, limits, runtime, log, sinks } = gate;
        let (policy, log) = (Arc::new(policy), log.map(Arc::new));
        let (inbox, inputs) = mpsc::unbounded_channel();
        let inbox = Inbox(inbox);
        let links = policy.server_ids().zip(&transports).map(|(server, transport)| {
            open(transport.as_ref(), Upstream { connection: STDIO, server }, inbox.clone())
        });
        let (outlets, orders) = links.collect::<io::Result<_>>()?;
        let mut core = Switchboard::new(policy.clone(), limits, run.clone(), log.is_some());
        core.handle(Event::Connected(STDIO, Caller::new(runtime.identity())), clock::now_ms());
        let activity = Arc::new(Notify::new());
        let keeper = {
            let _listening_there = background.enter();
            policy_file::register(&run, log.as_deref().map(Log::folder)).map(|registration| {
                let (policy, inbox, activity) = (policy.clone(), inbox.clone(), activity.clone());
                background.spawn(Keeper { file, policy, run, inbox, activity }.run(registration))
            })
        };
        let from_client = inbox.clone();
        let client = stdio::open(limits.max_frame_bytes, move |news| match news {
            ClientNews::Line(line, charge) => {
                activity.notify_one();
                from_client.put(Input::Event(Event::Client(STDIO, line), charge))
            }
            ClientNews::CaughtUp(step, proof) => from_client.tell(Event::CaughtUp(step, proof)),
            ClientNews::Gone => from_client.put(Input::ClientGone),
        });
        Ok(Self {
            core,
            policy,
            inputs,
            client,
            own_lines: Allowance::new(Budget::BYTES),
            outlets,
            orders,
            disk: Disk::new(log.clone(), inbox.clone()),
            sinks,
            permits: PermitSessions::new(runtime.clone(), inbox.clone(), background.clone()),
            keeper,
            approvals: Arc::new(Approvals { client: runtime, log, inbox: inbox.clone() }),
            inbox,
            sessions: HashMap::new(),
            background,
        })
    }

    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Whether it was the client that left, and not the last upstream.
    pub async fn serve(&mut self) -> bool {
        self.serve_until(|shell| !shell.core.has_upstream(STDIO), true).await;
        self.core.has_upstream(STDIO)
    }

    /// Cancels held sessions, lets running calls finish for a moment, and ends every process. The
    /// task that it gives ends when the client has read all.
    pub async fn shut_down(mut self, deadline: Instant) -> JoinHandle<()> {
        let start = Instant::now();
        self.client.reader.abort();
        self.handle(Event::Shutdown, None);
        self.outlets.fill(None);
        let orders = std::mem::take(&mut self.orders);
        tokio::spawn(async move {
            sleep_until(start + EXIT_BY_ITSELF).await;
            drop(orders);
        });
        let is_over = |shell: &Self| {
            !shell.core.has_upstream(STDIO) && shell.sessions.is_empty() && shell.permits.is_empty()
        };
        let _ = timeout_at(
            start + EXIT_BY_ITSELF + EXIT_WHEN_ASKED + LAST_WORDS,
            self.serve_until(is_over, false),
        )
        .await;
        let disk_deadline = deadline - LAST_REPLIES;
        let _ = timeout_at(
            disk_deadline,
            self.serve_until(|shell| !shell.core.awaits_disk(STDIO), false),
        )
        .await;
        self.handle(Event::Closed(STDIO), None);

        if let count @ 1.. = self.sessions.len() {
            tracing::warn!(
                "there was no time to cancel {count} sessions; they will expire, and their calls will not run"
            );
        }
        if let Err(error) = timeout_at(disk_deadline, self.disk.close())
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            tracing::warn!("the audit log cannot be closed: {error}");
        }
        if let Some(keeper) = self.keeper {
            keeper.abort();
            let _ = timeout_at(deadline, keeper).await;
        }
        self.sinks.into_iter().for_each(|sink| sink.close(LAST_WORDS));
        self.client.writer
    }

    async fn serve_until(&mut self, is_done: impl Fn(&Self) -> bool, needs_client: bool) {
        let mut alarm = std::pin::pin!(sleep(Duration::ZERO));
        // Only ever moved earlier: a needless tick is cheaper than a timer for each call.
        let mut alarm_at = None;
        while !is_done(self) {
            if let Some(at) =
                self.core.next_wake().filter(|at| alarm_at.is_none_or(|set| *at < set))
            {
                alarm
                    .as_mut()
                    .reset(Instant::now() + clock::until(at).min(Duration::from_secs(3600)));
                alarm_at = Some(at);
            }
            tokio::select! {
                biased;
                () = &mut alarm, if alarm_at.is_some() => {
                    alarm_at = None;
                    self.handle(Event::Tick, None);
                }
                Some(input) = self.inputs.recv() => match input {
                    Input::ClientGone if needs_client => return,
                    Input::ClientGone => {}
                    Input::Event(Event::Client(..), _) | Input::UpstreamBack(..) | Input::Reload(..) if !needs_client => {}
                    Input::Reload(policy, changes, taken) => {
                        self.reload(policy, changes);
                        let _ = taken.send(());
                    }
                    Input::PermitOpened(session) => self.on_permit_opened(session, needs_client),
                    Input::PermitClosed(permit) => self.permits.forget(&permit),
                    Input::Event(event, charge) => self.handle(event, charge),
                    Input::UpstreamGone(upstream, status) => self.on_upstream_gone(upstream, status),
                    Input::UpstreamBack(upstream, outlet) => {
                        self.outlets[upstream.server.0] = Some(outlet);
                        self.handle(Event::UpstreamBack(upstream), None);
                    }
                },
            }
        }
    }

    fn reload(&mut self, policy: Arc<Policy>, changes: usize) {
        self.policy = policy.clone();
        self.sinks.iter().for_each(|sink| sink.take_policy(&policy));
        self.observe(&observe::Event::Reloaded { changes });
        self.handle(Event::Reloaded(policy), None);
    }

    fn on_permit_opened(&mut self, session: Arc<PermitSession>, is_serving: bool) {
        let permit = session.issued.permit.id.clone();
        self.permits.keep(session);
        if !is_serving {
            self.permits.end(&permit);
        }
    }

    fn on_upstream_gone(&mut self, upstream: Upstream, status: Option<ExitStatus>) {
        if let Some(status) = status.filter(|status| !status.success()) {
            let server = self.policy.server(upstream.server).key.clone();
            self.observe(&observe::Event::ServerFailed { server, status });
        }
        self.outlets[upstream.server.0] = None;
        self.handle(Event::UpstreamGone(upstream), None);
    }

    /// `charge` is of the line that is the event, and lasts until all that it caused is written.
    fn handle(&mut self, event: Event, charge: Charge) {
        self.tell_core(event);
        while let Some(effect) = self.core.next_effect() {
            self.perform(effect, &charge);
        }
        for (upstream, line) in self.core.upstream_lines() {
            if let Some(outlet) = &self.outlets[upstream.server.0] {
                let _ = outlet.send((line, charge.clone()));
            }
        }
    }

    fn tell_core(&mut self, event: Event) {
        if let Event::Decided { call, .. } = &event {
            self.sessions.remove(call);
        }
        self.core.handle(event, clock::now_ms());
    }

    fn perform(&mut self, effect: Effect, charge: &Charge) {
        match effect {
            Effect::ToClient(STDIO, line) => {
                let charge = charge.clone().or_else(|| self.own_lines.try_charge(0));
                let _ = self.client.outlet.send((line, charge));
            }
            Effect::Progress(STDIO, line) => {
                if let room @ Some(_) = self.own_lines.try_charge(0) {
                    let _ = self.client.outlet.send((line, room));
                }
            }
            Effect::ToClient(..) | Effect::Progress(..) => {}
            Effect::Record(entry, wait) => {
                if let Some(answer) = self.disk.record(&entry, wait, charge) {
                    self.tell_core(answer);
                }
            }
            Effect::CatchUp(step) => _ = self.client.questions.send(step),
            Effect::Seek(call, tally, source) => {
                let (approvals, withdrawn) = (self.approvals.clone(), CancellationToken::new());
                self.sessions.insert(call, withdrawn.clone());
                self.background
                    .spawn(async move { approvals.seek(call, tally, &source, withdrawn).await });
            }
            Effect::Withdraw(call) => {
                self.sessions.get(&call).into_iter().for_each(CancellationToken::cancel)
            }
            Effect::Redeem { permit, number, call } => self.permits.redeem(permit, number, call),
            Effect::EndPermit(permit) => self.permits.end(&permit),
            Effect::Restart(Upstream { server, .. }) => {
                let _ = self.orders.get(server.0).map(|orders| orders.send(Order::Restart));
                self.outlets[server.0] = None;
            }
            Effect::Observe(event) => self.observe(&event),
        }
    }

    fn observe(&self, event: &observe::Event) {
        self.sinks.iter().for_each(|sink| sink.hear(event));
    }
}

fn open(
    transport: &dyn Transport,
    upstream: Upstream,
    inbox: Inbox,
) -> io::Result<(Option<Outlet>, mpsc::UnboundedSender<Order>)> {
    let (orders, taken) = mpsc::unbounded_channel();
    let hear = move |news| {
        inbox.put(match news {
            News::Line(line, charge) => Input::Event(Event::Upstream(upstream, line), charge),
            News::Gone(status) => Input::UpstreamGone(upstream, status),
            News::Back(outlet) => Input::UpstreamBack(upstream, outlet),
            News::Unanswered(request) => Input::Event(Event::Unanswered(upstream, request), None),
            News::Changed(change) => Input::Event(Event::UpstreamChanged(upstream, change), None),
        })
    };
    Ok((transport.open(taken, Box::new(hear))?, orders))
}
