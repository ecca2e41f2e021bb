//! The task that owns the core: it feeds it events, and performs its effects.

use std::collections::HashMap;
use std::io;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Gate;
use super::approval::Approvals;
use super::disk::Disk;
use super::inbox::{ClientEnd, Inbox, Input};
use super::link::{EXIT_BY_ITSELF, Link};
use super::permit::PermitSessions;
use super::policy_file::{self, Keeper, Prompts};
use crate::evidence::audit::Log;
use crate::gate::switchboard::{Event, Switchboard};
use crate::gate::turn::Effect;
use crate::macp::session::PermitSession;
use crate::model::{CallNumber, Caller, ConnectionId, Upstream};
use crate::observe::{self, Sink};
use crate::os::clock;
use crate::policy::{Policy, Seen};
use crate::transport::{Charge, EXIT_WHEN_ASKED, LAST_WORDS, Transport};

/// Of the time to exit, what is left for the last replies when the disk takes all that it may.
const LAST_REPLIES: Duration = Duration::from_millis(300);

pub struct Shell {
    pub core: Switchboard,
    pub inbox: Inbox,
    pub prompts: Arc<Prompts>,
    pub disk: Disk,
    policy: Arc<Policy>,
    inputs: mpsc::UnboundedReceiver<Input>,
    transports: Vec<Box<dyn Transport>>,
    links: HashMap<ConnectionId, Link>,
    sinks: Vec<Box<dyn Sink>>,
    approvals: Arc<Approvals>,
    sessions: HashMap<CallNumber, CancellationToken>,
    permits: PermitSessions,
    /// Ending it takes the gate off the list of this user's.
    keeper: JoinHandle<()>,
    background: Handle,
    is_stopping: bool,
}

impl Shell {
    pub fn start(gate: Gate, background: Handle) -> Self {
        let Gate { run, file, policy, transports, limits, runtime, log, sinks } = gate;
        let (policy, log) = (Arc::new(policy), log.map(Arc::new));
        let (inbox, inputs) = mpsc::unbounded_channel();
        let (inbox, prompts) = (Inbox(inbox), Arc::<Prompts>::default());
        let core = Switchboard::new(policy.clone(), limits, run.clone(), log.is_some());
        let keeper = {
            let _listening_there = background.enter();
            let registration = policy_file::register(&run, log.as_deref().map(Log::folder));
            let (policy, inbox, prompts) = (policy.clone(), inbox.clone(), prompts.clone());
            background.spawn(Keeper { file, policy, run, inbox, prompts }.run(registration))
        };
        Self {
            core,
            prompts,
            policy,
            inputs,
            transports,
            links: HashMap::new(),
            disk: Disk::new(log.clone(), inbox.clone()),
            sinks,
            permits: PermitSessions::new(runtime.clone(), inbox.clone(), background.clone()),
            keeper,
            approvals: Arc::new(Approvals { client: runtime, log, inbox: inbox.clone() }),
            inbox,
            sessions: HashMap::new(),
            background,
            is_stopping: false,
        }
    }

    pub fn connect(
        &mut self,
        id: ConnectionId,
        caller: Caller,
        seen: Seen,
        client: ClientEnd,
    ) -> io::Result<()> {
        self.links.insert(id, Link::open(id, client, &self.transports, &self.inbox)?);
        self.handle(Event::Connected(id, caller, seen), None);
        Ok(())
    }

    fn disconnect(&mut self, id: ConnectionId) {
        let seen = self.core.seen(id);
        self.handle(Event::Closed(id), None);
        if let Some(mut link) = self.links.remove(&id) {
            link.end_servers();
            link.client.farewell.map(|farewell| farewell.send(seen));
        }
    }

    /// Cancels held sessions, lets running calls finish for a moment, and ends every process.
    pub async fn shut_down(mut self, deadline: Instant) {
        let start = Instant::now();
        self.is_stopping = true;
        self.handle(Event::Shutdown, None);
        self.links.values_mut().for_each(Link::end_servers);
        let is_over = |shell: &Self| {
            shell.sessions.is_empty()
                && shell.permits.is_empty()
                && !shell.links.keys().any(|id| shell.core.has_upstream(*id))
        };
        let _ = timeout_at(
            start + EXIT_BY_ITSELF + EXIT_WHEN_ASKED + LAST_WORDS,
            self.serve_until(is_over),
        )
        .await;
        let disk_deadline = deadline - LAST_REPLIES;
        let is_on_disk = |shell: &Self| !shell.links.keys().any(|id| shell.core.awaits_disk(*id));
        let _ = timeout_at(disk_deadline, self.serve_until(is_on_disk)).await;
        self.links
            .keys()
            .copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|id| self.disconnect(id));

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
        self.keeper.abort();
        let _ = timeout_at(deadline, self.keeper).await;
        self.sinks.into_iter().for_each(|sink| sink.close(LAST_WORDS));
    }

    /// Or until it is told to stop.
    pub async fn serve_until(&mut self, is_done: impl Fn(&Self) -> bool) {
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
                    Input::Stop if !self.is_stopping => return,
                    input => self.take(input),
                },
            }
            while let Some(id) = self.core.take_deserted() {
                if self.links.get(&id).is_some_and(|link| link.client.farewell.is_some()) {
                    self.disconnect(id);
                }
            }
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Stop => {}
            Input::Event(Event::Client(..), _)
            | Input::UpstreamBack(..)
            | Input::Reload(..)
            | Input::Connect(..)
                if self.is_stopping => {}
            Input::Event(event, charge) => self.handle(event, charge),
            Input::Connect(id, caller, seen, client, answer) => {
                _ = answer.send(self.connect(id, caller, seen, *client))
            }
            Input::Leave(id) => self.disconnect(id),
            Input::CountHeld(answer) => _ = answer.send(self.core.held_count()),
            Input::Reload(policy, changes, taken) => {
                self.reload(policy, changes);
                let _ = taken.send(());
            }
            Input::PermitOpened(session) => self.on_permit_opened(session),
            Input::PermitClosed(permit) => self.permits.forget(&permit),
            Input::UpstreamGone(upstream, status) => self.on_upstream_gone(upstream, status),
            Input::UpstreamBack(upstream, outlet) => {
                self.links
                    .get_mut(&upstream.connection)
                    .map(|it| it.outlets[upstream.server.0].replace(outlet));
                self.handle(Event::UpstreamBack(upstream), None);
            }
        }
    }

    fn reload(&mut self, policy: Arc<Policy>, changes: usize) {
        self.policy = policy.clone();
        self.sinks.iter().for_each(|sink| sink.take_policy(&policy));
        self.observe(&observe::Event::Reloaded { changes });
        self.handle(Event::Reloaded(policy), None);
    }

    fn on_permit_opened(&mut self, session: Arc<PermitSession>) {
        let permit = session.issued.permit.id.clone();
        self.permits.keep(session);
        if self.is_stopping {
            self.permits.end(&permit);
        }
    }

    fn on_upstream_gone(&mut self, upstream: Upstream, status: Option<ExitStatus>) {
        let Some(link) = self.links.get_mut(&upstream.connection) else { return };
        link.outlets[upstream.server.0] = None;
        if let Some(status) = status.filter(|status| !status.success()) {
            let server = self.policy.server(upstream.server).key.clone();
            self.observe(&observe::Event::ServerFailed { server, status });
        }
        self.handle(Event::UpstreamGone(upstream), None);
    }

    /// `charge` is of the line that is the event, and lasts until all that it caused is written.
    fn handle(&mut self, event: Event, charge: Charge) {
        self.tell_core(event);
        while let Some(effect) = self.core.next_effect() {
            self.perform(effect, &charge);
        }
        for (Upstream { connection, server }, line) in self.core.upstream_lines() {
            if let Some(outlet) =
                self.links.get(&connection).and_then(|it| it.outlets[server.0].as_ref())
            {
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
            Effect::ToClient(id, line) => {
                _ = self.links.get(&id).map(|link| link.send(line, charge))
            }
            Effect::Progress(id, line) => {
                _ = self.links.get(&id).map(|link| link.send_if_room(line))
            }
            Effect::Record(entry, wait) => {
                if let Some(answer) = self.disk.record(&entry, wait, charge) {
                    self.tell_core(answer);
                }
            }
            Effect::CatchUp(step) => {
                _ = self.links.get(&step.connection).map(|link| link.client.questions.send(step))
            }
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
            Effect::Restart(Upstream { connection, server }) => {
                _ = self.links.get_mut(&connection).map(|link| link.restart(server))
            }
            Effect::Observe(event) => self.observe(&event),
        }
    }

    fn observe(&self, event: &observe::Event) {
        self.sinks.iter().for_each(|sink| sink.hear(event));
    }
}
