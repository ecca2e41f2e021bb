//! A server that is a child process.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Transport;
use super::budget::Budget;
use super::lines::{self, Line, LineReader, Outlet};
use super::news::{Listener, News, Order, Orders};
use super::process::ProcessTree;
use crate::policy::Process;
use crate::text;

pub const EXIT_WHEN_ASKED: Duration = Duration::from_millis(400);
pub const LAST_WORDS: Duration = Duration::from_millis(150);
/// Its exit status, if it has one, is worth a moment after its output ends.
const STATUS_WITHIN: Duration = Duration::from_millis(50);
const MAX_QUOTED_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct ChildProcess {
    pub key: String,
    pub process: Process,
    /// It gets the gate's whole environment.
    pub inherits: bool,
    pub is_optional: bool,
    /// A variable of the gate's own, which the server does not get.
    pub withheld: Option<String>,
    pub max_frame_bytes: usize,
    /// Its stderr becomes lines of our own log, under its name.
    pub is_quoted: bool,
}

struct Running {
    process: ProcessTree,
    lines: LineReader<ChildStdout>,
    /// Cancelled when it no longer takes input.
    deaf: CancellationToken,
}

enum End {
    Gone(Option<ExitStatus>),
    Restart,
}

impl Transport for ChildProcess {
    fn open(
        &self,
        mut orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>> {
        let (child, hear) = (self.clone(), Listener::from(hear));
        let (mut started, outlet) = match self.start() {
            Ok((running, outlet)) => (Ok(running), Some(outlet)),
            Err(error) if self.is_optional => (Err(error), None),
            Err(error) => return Err(error),
        };
        tokio::spawn(async move {
            let mut last_failure = None;
            loop {
                let end = match started {
                    Ok(running) => {
                        last_failure = None;
                        running.watch(&mut orders, hear.clone()).await
                    }
                    Err(error) => {
                        // It is tried for as long as the gate runs.
                        if last_failure.replace(error.to_string()) != last_failure {
                            tracing::warn!("warning: {error}");
                        }
                        End::Gone(None)
                    }
                };
                // One that has gone may still be ordered back.
                if let End::Gone(status) = end {
                    hear(News::Gone(status));
                    let Some(Order::Restart) = orders.recv().await else { return };
                }
                started = child.start().map(|(running, outlet)| {
                    hear(News::Back(outlet));
                    running
                });
            }
        });
        Ok(outlet)
    }
}

impl ChildProcess {
    /// Dropping the outlet closes the process's input.
    fn start(&self) -> io::Result<(Running, Outlet)> {
        // Found anew for each start, since the command may have been installed or moved meanwhile.
        let launch = self.process.launch(&self.key, self.inherits, self.withheld.as_deref());
        let launch = launch.map_err(|mut faults| io::Error::other(faults.remove(0)))?;
        let stderr = if self.is_quoted { Stdio::piped() } else { Stdio::inherit() };
        let (mut process, stdin, stdout) = ProcessTree::spawn(&launch, stderr)?;
        process.take_stderr().map(|stderr| tokio::spawn(quote(self.key.clone(), stderr)));
        let ((outlet, queue), deaf) = (mpsc::unbounded_channel(), CancellationToken::new());
        let on_error = deaf.clone();
        tokio::spawn(async move {
            lines::write_lines(stdin, queue).await.inspect_err(|_| on_error.cancel())
        });
        Ok((
            Running { process, lines: LineReader::new(stdout, self.max_frame_bytes), deaf },
            outlet,
        ))
    }
}

impl Running {
    /// Returns once the whole tree has ended, and its last line has been heard.
    async fn watch(self, orders: &mut Orders, hear: Listener) -> End {
        let Self { mut process, lines, deaf } = self;
        let (ended, mute) = (CancellationToken::new(), CancellationToken::new());
        // A task of its own, so that reading a line does not poll for the exit too.
        let (abandoned, on_end) = (ended.clone(), mute.clone().drop_guard());
        let reader = tokio::spawn(async move {
            let _on_end = on_end;
            read(lines, abandoned, hear).await;
        });
        let end = tokio::select! {
            biased;
            order = orders.recv() => match order {
                Some(Order::Restart) => End::Restart,
                None => End::Gone(None),
            },
            status = process.exited() => End::Gone(status.ok()),
            () = deaf.cancelled() => End::Gone(None),
            () = mute.cancelled() => End::Gone(timeout(STATUS_WITHIN, process.exited()).await.ok().and_then(Result::ok)),
        };
        process.stop(EXIT_WHEN_ASKED).await;
        ended.cancel();
        if let End::Restart = end {
            reader.abort();
        }
        let _ = reader.await;
        end
    }
}

async fn quote(server: String, stderr: ChildStderr) {
    let mut lines = LineReader::new(stderr, MAX_QUOTED_BYTES);
    while let Some(line) = lines.next().await {
        let said = match line {
            Line::Whole(bytes) => text::mask_secrets(&String::from_utf8_lossy(&bytes)).into_owned(),
            Line::Oversized { bytes, .. } => format!("a line of {bytes} bytes"),
        };
        tracing::info!(event = "server_said", server, "server {server} says: {said}");
    }
}

async fn read(mut lines: LineReader<ChildStdout>, ended: CancellationToken, hear: Listener) {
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
        let Some(line) = line else { return };
        let charge = budget.charge(line.size()).await;
        hear(News::Line(line, charge));
    }
}
