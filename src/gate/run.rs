//! Connects the relay to the client, the upstream processes, the clock and the disk.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::approval::Approvals;
use super::peers::{EXIT_WHEN_ASKED, Inbox, Input, LAST_WORDS, Upstream, read_client};
use super::relay::{CallNumber, Effect, Event, Relay};
use super::{Limits, Webhook};
use crate::audit::{Log, Recorder};
use crate::lines::{self, Budget, Charge, LineReader, Outlet};
use crate::policy::{Launch, Policy};
use crate::runtime::Client;
use crate::{clock, log, platform};

/// Hosts kill a server about two seconds after closing its input. All of our waits end before that.
const EXIT_BY_ITSELF: Duration = Duration::from_millis(800);
const EXIT_WITHIN: Duration = Duration::from_millis(1800);
/// When it is the upstream that has left, nobody is about to kill us.
const CLIENT_READS_WITHIN: Duration = Duration::from_secs(10);
const GROUP_SYNC_DELAY: Duration = Duration::from_millis(200);

pub struct Gate {
    pub policy: Policy,
    /// One for each of the policy's servers.
    pub launches: Vec<Launch>,
    pub limits: Limits,
    pub client: Client,
    pub audit: Option<Log>,
    pub webhook: Option<Webhook>,
}

struct Shell {
    relay: Relay,
    inbox: Inbox,
    inputs: mpsc::UnboundedReceiver<Input>,
    to_client: Outlet,
    /// For what the gate sends unprompted.
    own_budget: Budget,
    upstreams: Vec<Upstream>,
    launches: Vec<Launch>,
    policy: Arc<Policy>,
    max_frame_bytes: usize,
    approvals: Arc<Approvals>,
    sessions: HashMap<CallNumber, CancellationToken>,
    /// Sessions run on another thread, so that no runtime can slow an ungated call.
    background: Handle,
    group_sync: Option<JoinHandle<()>>,
    /// Grants wait until the client has no unread line, since one may cancel them.
    deferred: Vec<Event>,
    ask_to_catch_up: mpsc::Sender<()>,
}

/// Serves on standard input and output until the client leaves, or no upstream is left.
pub async fn run(gate: Gate, background: Handle) -> Result<(), String> {
    let Gate { policy, launches, limits, client, audit, webhook } = gate;
    let terminated = platform::termination().map_err(|error| error.to_string())?;
    let (inbox, inputs) = mpsc::unbounded_channel();
    let (policy, audit) = (Arc::new(policy), audit.map(Arc::new));
    let events = inbox.clone();
    let tell_relay = Box::new(move |event| drop(events.send(Input::Event(event, None))));
    let (stdin, stdout) = platform::stdio();
    let (to_client, queue) = mpsc::unbounded_channel();

    let (ask_to_catch_up, asks) = mpsc::channel(1);

    let mut shell = Shell {
        relay: Relay::new(
            policy.clone(),
            limits,
            audit.clone().map(|log| log as Arc<dyn Recorder>),
        ),
        inbox: inbox.clone(),
        inputs,
        to_client,
        own_budget: Budget::new(),
        upstreams: Vec::new(),
        launches,
        policy,
        max_frame_bytes: limits.max_frame_bytes,
        approvals: Arc::new(Approvals { client, audit, webhook, tell_relay }),
        sessions: HashMap::new(),
        background,
        group_sync: None,
        deferred: Vec::new(),
        ask_to_catch_up,
    };
    for server in 0..shell.launches.len() {
        let upstream = shell.start_upstream(server).map_err(|error| error.to_string())?;
        shell.upstreams.push(upstream);
    }
    let reader = tokio::spawn(read_client(
        LineReader::new(stdin, limits.max_frame_bytes),
        inbox.clone(),
        asks,
    ));
    let gone = inbox.clone();
    let writer = tokio::spawn(async move {
        if lines::write_lines(stdout, queue).await.is_err() {
            let _ = gone.send(Input::ClientGone);
        }
    });
    tokio::spawn(async move {
        terminated.await;
        let _ = inbox.send(Input::ClientGone);
    });

    shell.serve_until(|shell| !shell.relay.has_upstream(), true).await;
    let outcome = if shell.relay.has_upstream() {
        Ok(())
    } else {
        Err("no upstream is running, so the gate has stopped".to_owned())
    };
    reader.abort();
    let flushed_by =
        Instant::now() + if outcome.is_ok() { EXIT_WITHIN } else { CLIENT_READS_WITHIN };
    shell.shut_down().await;
    timeout_at(flushed_by, writer)
        .await
        .map_err(|_| "the client did not read its last replies".to_owned())
        .and(outcome)
}

impl Shell {
    async fn serve_until(&mut self, is_done: impl Fn(&Self) -> bool, needs_client: bool) {
        let mut alarm = std::pin::pin!(sleep(Duration::ZERO));
        // Only ever moved earlier: a needless tick is cheaper than a timer for each call.
        let mut alarm_at = None;
        while !is_done(self) {
            if let Some(at) =
                self.relay.next_wake().filter(|at| alarm_at.is_none_or(|set| *at < set))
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
                    let client_is_behind = self.own_budget.try_charge().is_none();
                    self.handle(Event::Tick { client_is_behind }, None);
                }
                Some(input) = self.inputs.recv() => match input {
                    Input::Event(Event::Client(_), _) | Input::ClientGone if !needs_client => {}
                    Input::Event(grant @ Event::Decided { decision: Ok(_), .. }, _) if needs_client => {
                        self.deferred.push(grant);
                        let _ = self.ask_to_catch_up.try_send(());
                    }
                    Input::Event(event, charge) => self.handle(event, charge),
                    Input::ClientCaughtUp => self.handle_deferred(),
                    Input::ClientGone => return,
                },
            }
        }
    }

    fn handle(&mut self, event: Event, charge: Charge) {
        if let Event::Decided { call, .. } = &event {
            self.sessions.remove(call);
        }
        self.relay.handle(event, clock::now_ms());
        // First, so that lines for a restarted server reach the new process.
        for effect in std::mem::take(&mut self.relay.out.effects) {
            self.perform(effect);
        }

        for (writer, upstream) in self.relay.out.servers.iter_mut().zip(&self.upstreams) {
            for line in writer.drain() {
                let _ = upstream.outlet.as_ref().map(|outlet| outlet.send((line, charge.clone())));
            }
        }
        for line in self.relay.out.client.drain(..) {
            let _ = self
                .to_client
                .send((line, charge.clone().or_else(|| self.own_budget.try_charge())));
        }
        self.sync_soon();
    }

    fn handle_deferred(&mut self) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|event| self.handle(event, None));
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Note(message) => log::note(message),
            Effect::Seek(call, tally) => {
                let (approvals, withdrawn) = (self.approvals.clone(), CancellationToken::new());
                self.sessions.insert(call, withdrawn.clone());
                self.background.spawn(async move { approvals.seek(call, tally, withdrawn).await });
            }
            Effect::Withdraw(call) => {
                self.sessions.get(&call).into_iter().for_each(CancellationToken::cancel)
            }
            Effect::Restart(server) => {
                self.upstreams[server].reader.abort();
                match self.start_upstream(server) {
                    Ok(upstream) => self.upstreams[server] = upstream,
                    Err(error) => {
                        log::note(error.to_string());
                        let _ = self.inbox.send(Input::Event(Event::UpstreamGone(server), None));
                    }
                }
            }
        }
    }

    /// Puts the records of ungated calls on disk in groups, and lets an idle gate sleep.
    fn sync_soon(&mut self) {
        let Some(audit) = &self.approvals.audit else { return };
        if self.group_sync.as_ref().is_none_or(JoinHandle::is_finished) && audit.has_unsynced() {
            let audit = audit.clone();
            self.group_sync = Some(tokio::spawn(async move {
                while audit.has_unsynced() {
                    sleep(GROUP_SYNC_DELAY).await;
                    let audit = audit.clone();
                    if let Ok(Err(error)) = tokio::task::spawn_blocking(move || audit.sync()).await
                    {
                        log::note(format!(
                            "the audit log cannot be synced, so calls will be refused: {error}"
                        ));
                    }
                }
            }));
        }
    }

    fn start_upstream(&self, server: usize) -> io::Result<Upstream> {
        let key = self.policy.servers[server].key.clone();
        Upstream::start(
            server,
            key,
            &self.launches[server],
            self.max_frame_bytes,
            self.inbox.clone(),
        )
    }

    /// Cancels held sessions, lets running calls finish for a moment, and ends every process.
    async fn shut_down(mut self) {
        let start = Instant::now();
        self.handle(Event::Shutdown, None);
        self.handle_deferred();
        self.upstreams.iter_mut().for_each(|upstream| upstream.outlet = None);
        let stops: Vec<_> = self.upstreams.iter().map(|upstream| upstream.stop.clone()).collect();
        tokio::spawn(async move {
            sleep_until(start + EXIT_BY_ITSELF).await;
            stops.iter().for_each(CancellationToken::cancel);
        });
        let is_done = |shell: &Self| !shell.relay.has_upstream() && shell.sessions.is_empty();
        let _ = timeout_at(
            start + EXIT_BY_ITSELF + EXIT_WHEN_ASKED + LAST_WORDS,
            self.serve_until(is_done, false),
        )
        .await;
        for server in 0..self.upstreams.len() {
            self.handle(Event::UpstreamGone(server), None);
        }
        if !self.sessions.is_empty() {
            log::note(format!(
                "there was no time to cancel {} sessions; they will expire, and their calls will not run",
                self.sessions.len()
            ));
        }
        if let Some(Err(error)) = self.approvals.audit.as_ref().map(|audit| audit.close()) {
            log::note(format!("the audit log cannot be closed: {error}"));
        }
        if let Some(webhook) = &self.approvals.webhook {
            webhook.close(LAST_WORDS);
        }
    }
}
