//! One server for many clients. Each client is a tenant, and hears only what is its own.

mod hub;
mod instance;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::mpsc;

use self::hub::{Hub, Letter};
use super::Transport;
use super::lines::Outlet;
use super::news::{Listener, News, Order, Orders};

pub struct SharedServer {
    key: String,
    server: Arc<dyn Transport>,
    hub: OnceLock<mpsc::UnboundedSender<Letter>>,
}

impl SharedServer {
    pub fn new(key: &str, server: Box<dyn Transport>) -> Self {
        Self { key: key.to_owned(), server: server.into(), hub: OnceLock::new() }
    }
}

impl Transport for SharedServer {
    /// An order to restart gives the tenant a fresh start, and leaves the server alone.
    fn open(
        &self,
        mut orders: Orders,
        hear: Box<dyn Fn(News) + Send + Sync>,
    ) -> io::Result<Option<Outlet>> {
        static TENANTS: AtomicU64 = AtomicU64::new(0);
        let hub =
            self.hub.get_or_init(|| Hub::start(self.key.clone(), self.server.clone())).clone();
        let (hear, (first, mut queue)): (Listener, (Outlet, _)) =
            (hear.into(), mpsc::unbounded_channel());
        tokio::spawn(async move {
            loop {
                let tenant = TENANTS.fetch_add(1, Ordering::Relaxed);
                let _ = hub.send(Letter::Joined(tenant, hear.clone()));
                let order = loop {
                    tokio::select! {
                        biased;
                        Some((line, charge)) = queue.recv() => drop(hub.send(Letter::Sent(tenant, line, charge))),
                        order = orders.recv() => break order,
                    }
                };
                let Some(Order::Restart) = order else {
                    return drop(hub.send(Letter::Left(tenant, hear, News::Gone(None))));
                };
                let outlet;
                (outlet, queue) = mpsc::unbounded_channel();
                let _ = hub.send(Letter::Left(tenant, hear.clone(), News::Back(outlet)));
            }
        });
        Ok(Some(first))
    }
}
