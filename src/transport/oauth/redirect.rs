//! The loopback address to which a browser brings the answer to a login.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

pub struct Redirect {
    pub url: Url,
    visits: mpsc::Receiver<Visit>,
    _server: AbortOnDropHandle<io::Result<()>>,
}

pub struct Visit {
    pub url: Url,
    /// For the page, as plain text. Dropped, the visit gets a 404.
    pub outcome: oneshot::Sender<&'static str>,
}

impl Redirect {
    /// On the port of `registered`, or else on a free one.
    pub async fn listen(registered: Option<&Url>) -> io::Result<Self> {
        let ip = match registered.and_then(Url::host) {
            Some(Host::Ipv4(ip)) => ip.into(),
            Some(Host::Ipv6(ip)) => ip.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let address = SocketAddr::new(ip, registered.and_then(Url::port).unwrap_or(0));
        let listener = TcpListener::bind(address).await.map_err(|why| {
            io::Error::other(format!("cannot listen on {address} for the browser: {why}"))
        })?;
        let default = || Url::parse("http://127.0.0.1/callback").expect("it is a URL");
        let mut url = registered.cloned().unwrap_or_else(default);
        let _ = url.set_port(Some(listener.local_addr()?.port()));
        let (tell, visits) = mpsc::channel(1);
        let pages = axum::Router::new().fallback(visit).with_state((url.clone(), tell));
        let server = tokio::spawn(axum::serve(listener, pages).into_future());
        Ok(Self { url, visits, _server: AbortOnDropHandle::new(server) })
    }

    pub async fn next_visit(&mut self) -> Option<Visit> {
        self.visits.recv().await
    }
}

async fn visit(
    State((mut url, tell)): State<(Url, mpsc::Sender<Visit>)>,
    uri: Uri,
) -> Result<&'static str, StatusCode> {
    url.set_query(uri.query());
    let (outcome, told) = oneshot::channel();
    let _ = tell.send(Visit { url, outcome }).await;
    told.await.or(Err(StatusCode::NOT_FOUND))
}
