//! The embedded runtime: one background process that all of a user's processes share.

use std::fs::{self, File};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use super::front::Front;
use super::{Host, HostError, OWNER_LOCK};
use crate::macp::launch::{Announcement, RuntimeFolder, START_LOCK};
use crate::os::{self, LocalListener, env};

const DEFAULT_IDLE_MS: u64 = 60_000;
const CHECK_EVERY: Duration = Duration::from_secs(5);
/// How long a runtime that is stopping may take to let go of its folder.
const HANDOVER: Duration = Duration::from_secs(8);

/// Serves until no client has been connected for a while, or its announcement is deleted.
pub async fn run(folder: RuntimeFolder) -> Result<(), HostError> {
    os::detach();
    let idle = Duration::from_millis(env::positive("MACP_MCP_IDLE_MS")?.unwrap_or(DEFAULT_IDLE_MS));
    let at_folder = |error: io::Error| HostError::at(&folder.0, error);
    let terminated = os::termination().map_err(at_folder)?;
    let owner = own(&folder, true).await.map_err(at_folder)?;
    let host = Host::open(Some(&folder), None, None).await?;
    let mut listener = LocalListener::bind(&folder.0).map_err(at_folder)?;
    let announcement = Announcement {
        pid: std::process::id(),
        address: listener.address().to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
    };
    let announcement =
        serde_json::to_vec(&announcement).map_err(|error| at_folder(error.into()))?;
    os::write_private(&folder.announcement_file(), &announcement).map_err(at_folder)?;

    let (connections, incoming) = mpsc::unbounded_channel();
    let (clients, arrival) = (watch::Sender::new(()), Notify::new());
    let is_announced =
        || folder.announcement().is_some_and(|current| current.pid == std::process::id());
    let accept = async {
        while is_announced() && listener.is_reachable() {
            match timeout(CHECK_EVERY, listener.accept()).await {
                Ok(Ok(stream)) => {
                    let _ = connections.send(Ok::<_, io::Error>(Connection {
                        stream,
                        _client: clients.subscribe(),
                    }));
                    arrival.notify_one();
                }
                Ok(Err(error)) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
                Err(_) => {}
            }
        }
    };
    let fall_idle = async {
        loop {
            clients.closed().await;
            if timeout(idle, arrival.notified()).await.is_err() {
                return;
            }
        }
    };
    let serve = Server::builder().add_service(Front::new(host.clone()));
    let outcome = tokio::select! {
        served = serve.serve_with_incoming(UnboundedReceiverStream::new(incoming)) => Ok(served?),
        never = host.maintain() => never,
        () = accept => Ok(()),
        () = fall_idle => Ok(()),
        () = terminated => Ok(()),
    };
    if is_announced() {
        let _ = fs::remove_file(folder.announcement_file());
    }
    drop(listener);
    // The folder stays ours until the process is gone, with every write that is under way.
    std::mem::forget(owner);
    outcome
}

/// Whether there was a runtime to stop.
pub async fn stop(folder: &RuntimeFolder) -> io::Result<bool> {
    let Some(announcement) = folder.announcement() else { return Ok(false) };
    // Keeps waiting clients from starting the next runtime before this one is seen to be gone.
    let _only_starter = folder.try_lock(START_LOCK)?;
    // On Windows, a connection waits for a runtime that is stuck.
    let was_running = !matches!(timeout(HANDOVER, folder.connect()).await, Ok(None));
    match fs::remove_file(folder.announcement_file()) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    // A connection makes it look at once.
    let _ = timeout(CHECK_EVERY, os::connect_local(&announcement.address)).await;
    if own(folder, false).await.is_err() {
        os::write_private(&folder.announcement_file(), &serde_json::to_vec(&announcement)?)?;
        return Err(io::Error::other(format!(
            "the embedded runtime does not respond: end its process, {}",
            announcement.pid
        )));
    }
    Ok(was_running)
}

async fn own(folder: &RuntimeFolder, yields_to_rival: bool) -> io::Result<File> {
    let deadline = Instant::now() + HANDOVER;
    loop {
        if let Some(lock) = folder.try_lock(OWNER_LOCK)? {
            return Ok(lock);
        }
        if Instant::now() > deadline || (yields_to_rival && folder.connect().await.is_some()) {
            return Err(io::Error::other("another runtime is using this folder"));
        }
        sleep(Duration::from_millis(10)).await;
    }
}

/// A stream that counts as a client for as long as it lives.
struct Connection<S> {
    stream: S,
    _client: watch::Receiver<()>,
}

impl<S> Connected for Connection<S> {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

impl<S: AsyncRead + Unpin> AsyncRead for Connection<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Connection<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
