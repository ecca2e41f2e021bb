//! A gate with one client, on standard input and output.

use std::io;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};

use super::Gate;
use super::inbox::{ClientEnd, Input};
use super::shell::Shell;
use crate::gate::switchboard::Event;
use crate::model::{Caller, ConnectionId};
use crate::os;
use crate::policy::Seen;
use crate::transport::stdio::{self, ClientNews};

const STDIO: ConnectionId = ConnectionId(0);
/// Hosts kill a server about two seconds after closing its input. All of our waits end before that.
const EXIT_WITHIN: Duration = Duration::from_millis(1800);
/// When it is the upstream that has left, nobody is about to kill us.
const CLIENT_READS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Start(#[from] io::Error),
    #[error("no upstream is running, so the gate has stopped")]
    NoUpstream,
    #[error("the client did not read its last replies")]
    Unread,
}

impl Gate {
    /// Serves until the client leaves, or no upstream is left. Sessions run on `background`, so
    /// that no runtime can slow an ungated call.
    pub async fn run(self, background: Handle) -> Result<(), Stopped> {
        let (terminated, caller) = (os::termination()?, Caller::new(self.runtime.identity()));
        let max_frame_bytes = self.limits.max_frame_bytes;
        let mut shell = Shell::start(self, background);
        let (inbox, prompts) = (shell.inbox.clone(), shell.prompts.clone());
        let stdio::Client { outlet, questions, reader, writer } =
            stdio::open(max_frame_bytes, move |news| match news {
                ClientNews::Line(line, charge) => {
                    prompts.activity.notify_one();
                    inbox.put(Input::Event(Event::Client(STDIO, line), charge))
                }
                ClientNews::CaughtUp(step, proof) => inbox.tell(Event::CaughtUp(step, proof)),
                ClientNews::Gone => inbox.put(Input::Stop),
            });
        let inbox = shell.inbox.clone();
        tokio::spawn(async move {
            terminated.await;
            inbox.put(Input::Stop);
        });

        let connected = shell.connect(
            STDIO,
            caller,
            Seen::new(),
            ClientEnd { outlet, questions, farewell: None },
        );
        shell.serve_until(|shell| !shell.core.has_upstream(STDIO)).await;
        let has_upstream = shell.core.has_upstream(STDIO);
        let deadline =
            Instant::now() + if has_upstream { EXIT_WITHIN } else { CLIENT_READS_WITHIN };
        reader.abort();
        shell.shut_down(deadline).await;
        connected?;
        timeout_at(deadline, writer).await.map_err(|_| Stopped::Unread)?.ok();
        has_upstream.then_some(()).ok_or(Stopped::NoUpstream)
    }
}
