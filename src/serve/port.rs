//! Connections, with or without TLS, in HTTP/1.1 or HTTP/2.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::certificate::Certificate;
use super::lobby::Visit;
use super::routes::Routes;
use crate::embedded::team::access_log::Peer;

/// A connection that has shown no credential by then is asked to end, and cut after as long again.
const STRANGERS_STAY: Duration = Duration::from_secs(5);
/// Longer than clients and proxies keep an idle connection, since a request that meets its closing
/// cannot be told from one that ran.
const IDLE_FOR: Duration = Duration::from_secs(620);
const PING_EVERY: Duration = Duration::from_secs(30);
const MAX_HEAD_BYTES: usize = 32 << 10;
const STREAM_WINDOW_BYTES: u32 = 256 << 10;
const BACKLOG: u32 = 4096;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows it would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub async fn serve(
    listener: TcpListener,
    certificate: Option<Arc<Certificate>>,
    routes: Arc<Routes>,
) {
    let mut http = Builder::new(TokioExecutor::new());
    http.http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_FOR)
        .max_buf_size(MAX_HEAD_BYTES);
    (http.http2().timer(TokioTimer::new()).keep_alive_interval(PING_EVERY))
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .initial_stream_window_size(STREAM_WINDOW_BYTES);
    let http = Arc::new(http);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let visit = routes.lobby.enter();
                let is_put_out = visit.is_put_out.clone();
                let serving =
                    attend(stream, certificate.clone(), http.clone(), routes.clone(), visit);
                tokio::spawn(is_put_out.run_until_cancelled_owned(serving));
                // A flood of connections must not keep the others from their turn.
                tokio::task::consume_budget().await;
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

async fn attend(
    stream: TcpStream,
    certificate: Option<Arc<Certificate>>,
    http: Arc<Builder<TokioExecutor>>,
    routes: Arc<Routes>,
    visit: Arc<Visit>,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let ends = (stream.local_addr()?, stream.peer_addr()?);
    match certificate {
        None => Box::pin(converse(stream, ends, &http, routes, visit)).await,
        Some(certificate) => {
            // Anyone can have a handshake signed, which must not take the agents' thread.
            let handshake = routes.background.spawn(certificate.acceptor().accept(stream));
            let stream = timeout(STRANGERS_STAY, AbortOnDropHandle::new(handshake)).await???;
            Box::pin(converse(stream, ends, &http, routes, visit)).await
        }
    }
    Ok(())
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    (local, peer): (SocketAddr, SocketAddr),
    http: &Builder<TokioExecutor>,
    routes: Arc<Routes>,
    visit: Arc<Visit>,
) {
    let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(Peer(peer.ip().to_canonical()));
        request.extensions_mut().insert(visit.clone());
        let routes = routes.clone();
        Box::pin(async move {
            Ok::<_, Infallible>(routes.answer(request.map(Body::new), local.ip()).await)
        })
    });
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    if timeout(STRANGERS_STAY, connection.as_mut()).await.is_ok() {
        return;
    }
    if visit.is_stranger() {
        connection.as_mut().graceful_shutdown();
        if timeout(STRANGERS_STAY, connection.as_mut()).await.is_ok() || visit.is_stranger() {
            return;
        }
    }
    let _ = connection.await;
}
