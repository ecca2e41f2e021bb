//! Ctrl-C for commands that start servers. Those have process groups of their own, which it misses.

use std::io;

use tokio::sync::oneshot;

use super::Failure;
use crate::os;

const INTERRUPTED: &str = "interrupted; what was not yet written is left as it was";

/// Dropping `work` ends the servers that it has started.
pub async fn until_interrupted<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let interrupted = os::termination()?;
    tokio::select! {
        done = work => Ok(done),
        () = interrupted => Err(io::Error::other(INTERRUPTED).into()),
    }
}

/// A line of input, while no server runs. It blocks this thread, so another listens for Ctrl-C.
pub fn read_line() -> Option<String> {
    let (_reading, has_read) = oneshot::channel::<()>();
    std::thread::spawn(|| {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            if until_interrupted(has_read).await.is_err() {
                eprintln!("\nmacp-mcp: {INTERRUPTED}");
                std::process::exit(1);
            }
            io::Result::Ok(())
        })
    });
    io::stdin().lines().next()?.ok()
}
