//! The tasks that read from the client and from each upstream, and watch its process.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, unconstrained};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::relay::Event;
use super::upstream::ProcessTree;
use crate::lines::{self, Budget, Charge, LineReader, Outlet};
use crate::policy::Launch;
use crate::{log, platform};

pub const EXIT_WHEN_ASKED: Duration = Duration::from_millis(400);
pub const LAST_WORDS: Duration = Duration::from_millis(150);

pub enum Input {
    Event(Event, Charge),
    ClientCaughtUp,
    ClientGone,
}

pub type Inbox = mpsc::UnboundedSender<Input>;

pub struct Upstream {
    /// Dropping it closes the process's input.
    pub outlet: Option<Outlet>,
    pub stop: CancellationToken,
    pub reader: JoinHandle<()>,
}

impl Upstream {
    pub fn start(
        server: usize,
        key: String,
        launch: &Launch,
        max_frame_bytes: usize,
        inbox: Inbox,
    ) -> io::Result<Self> {
        let (mut process, stdin, stdout) = ProcessTree::spawn(launch, Stdio::inherit())?;
        let (outlet, queue) = mpsc::unbounded_channel();
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let mut lines = LineReader::new(stdout, max_frame_bytes);

        let deaf = CancellationToken::new();
        let on_error = deaf.clone();
        tokio::spawn(async move {
            lines::write_lines(stdin, queue).await.inspect_err(|_| on_error.cancel())
        });
        // A task of its own, so that reading a line does not poll for the exit too.
        let ended = CancellationToken::new();
        let (on_exit, finished) = (ended.clone().drop_guard(), stop.clone());
        let keeper = tokio::spawn(async move {
            let status = tokio::select! {
                status = process.exited() => status.ok(),
                () = deaf.cancelled() => None,
                () = finished.cancelled() => None,
            };
            if let Some(status) = status.filter(|status| !status.success()) {
                log::note(format!("server {key} has exited ({status})"));
            }
            process.stop(EXIT_WHEN_ASKED).await;
            drop(on_exit);
        });
        let reader = tokio::spawn(async move {
            let _stop_process = stopped.clone().drop_guard();
            let budget = Budget::new();
            // A descendant that has left the process group may keep the pipe open.
            let mut abandoned = std::pin::pin!(ended.cancelled());
            let mut has_ended = false;
            loop {
                let line = tokio::select! {
                    biased;
                    line = lines.next() => line,
                    () = &mut abandoned, if !has_ended => { has_ended = true; continue }
                    () = async { sleep(LAST_WORDS).await }, if has_ended => None,
                };
                let Some(line) = line else { break };
                let charge = budget.charge(&line).await;
                let _ = inbox.send(Input::Event(Event::Upstream(server, line), charge));
            }
            // Its exit status, if it has one, is worth a moment.
            let _ = timeout(Duration::from_millis(50), ended.cancelled()).await;
            stopped.cancel();
            let _ = keeper.await;
            let _ = inbox.send(Input::Event(Event::UpstreamGone(server), None));
        });
        Ok(Self { outlet: Some(outlet), stop, reader })
    }
}

/// Answers each of `asks` with [`Input::ClientCaughtUp`], once it has no unread line.
pub async fn read_client(
    mut lines: LineReader<platform::Input>,
    inbox: Inbox,
    mut asks: mpsc::Receiver<()>,
) {
    let (budget, mut is_asked) = (Budget::new(), false);
    loop {
        let line = tokio::select! {
            biased;
            line = unconstrained(lines.next()) => line,
            Some(()) = asks.recv(), if !is_asked => {
                is_asked = true;
                continue;
            }
            () = lines::every_chance_to_read(), if is_asked => {
                is_asked = false;
                let _ = inbox.send(Input::ClientCaughtUp);
                continue;
            }
        };
        let Some(line) = line else { break };
        let charge = budget.charge(&line).await;
        let _ = inbox.send(Input::Event(Event::Client(line), charge));
    }
    let _ = inbox.send(Input::ClientGone);
}
