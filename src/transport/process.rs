//! A child process, with all that it starts.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;

use crate::os;
use crate::policy::Launch;

/// Dropping it kills the whole tree.
pub struct ProcessTree(Box<dyn ChildWrapper>);

impl ProcessTree {
    pub fn spawn(launch: &Launch, stderr: Stdio) -> io::Result<(Self, ChildStdin, ChildStdout)> {
        let mut command = CommandWrap::with_new(&launch.program, |command| {
            command.args(&launch.args).env_clear().envs(&launch.env);
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
            if let Some(cwd) = &launch.cwd {
                command.current_dir(cwd);
            }
        });
        os::as_process_tree(&mut command);
        let mut child = command.spawn().map_err(|error| {
            io::Error::other(format!("cannot start {}: {error}", launch.program.display()))
        })?;
        let pipes = child.stdin().take().zip(child.stdout().take());
        let (stdin, stdout) = pipes.expect("both were piped");
        os::widen_pipe(&stdout);
        Ok((Self(child), stdin, stdout))
    }

    pub fn take_stderr(&mut self) -> Option<ChildStderr> {
        self.0.stderr().take()
    }

    /// Waits for the first process alone.
    pub async fn exited(&mut self) -> io::Result<std::process::ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// Asks the tree to end, gives it `grace`, and kills what is left.
    pub async fn stop(mut self, grace: Duration) {
        os::ask_to_exit(&*self.0);
        let _ = timeout(grace, self.exited()).await;
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}
