//! A server that has a URL: Streamable HTTP in each of its revisions, and the older HTTP+SSE.

mod body;
mod endpoint;
pub(super) mod events;
mod exchange;
mod failure;
mod handshake;
mod link;
pub mod mirrors;
mod outgoing;
mod secrets;
mod session;
mod streams;

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;

use self::endpoint::Endpoint;
use self::link::Link;
use self::outgoing::Outgoing;
use super::Transport;
use super::lines::Outlet;
use super::news::{Listener, News, Order, Orders};
use crate::policy::StartFault;
use crate::policy::remote::Address;

pub struct RemoteServer {
    endpoint: Arc<Endpoint>,
    max_frame_bytes: usize,
}

impl RemoteServer {
    /// It contacts nothing. `policy` is for telling the user how to log in.
    pub fn new(
        address: Address,
        policy: &Path,
        max_frame_bytes: usize,
    ) -> Result<Self, StartFault> {
        let key = address.key.clone();
        let endpoint = Endpoint::new(address, policy)
            .map_err(|why| StartFault::Unusable(key, "ca_file", why.to_string()))?;
        Ok(Self { endpoint: endpoint.into(), max_frame_bytes })
    }

    pub(super) fn connect(&self, mut orders: Orders, hear: Listener) -> Outlet {
        let (endpoint, limit) = (self.endpoint.clone(), self.max_frame_bytes);
        let (first, mut queue): (Outlet, _) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            loop {
                let link = Link::new(endpoint.clone(), limit, hear.clone());
                let sending = async {
                    while let Some((line, charge)) = queue.recv().await {
                        link.send(Outgoing::new(line, charge));
                    }
                    link.drained().await;
                };
                let order =
                    tokio::select! { biased; order = orders.recv() => order, () = sending => None };
                let left = link.stop();
                let Some(Order::Restart) = order else {
                    left.into_iter().map(News::Unanswered).for_each(&*hear);
                    link.say_goodbye().await;
                    return hear(News::Gone(None));
                };
                tokio::spawn(async move { link.say_goodbye().await });
                let outlet;
                (outlet, queue) = mpsc::unbounded_channel();
                hear(News::Back(outlet));
            }
        });
        first
    }
}

impl Transport for RemoteServer {
    fn open(
        &self,
        orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>> {
        Ok(Some(self.connect(orders, hear.into())))
    }
}
