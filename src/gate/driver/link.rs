//! One connection's ends: its client, and its own way to each server.

use std::io;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::inbox::{ClientEnd, Inbox, Input};
use crate::gate::switchboard::Event;
use crate::model::{ConnectionId, ServerId, Upstream};
use crate::transport::lines::Outlet;
use crate::transport::{Allowance, Budget, Charge, News, Order, Transport};

pub const EXIT_BY_ITSELF: Duration = Duration::from_millis(800);

pub struct Link {
    pub client: ClientEnd,
    /// For what the gate sends unprompted.
    own_lines: Allowance,
    /// By server. Dropping one closes that server's input.
    pub outlets: Vec<Option<Outlet>>,
    /// By server. Dropping one stops that server.
    orders: Vec<mpsc::UnboundedSender<Order>>,
}

impl Link {
    pub fn open(
        id: ConnectionId,
        client: ClientEnd,
        transports: &[Box<dyn Transport>],
        inbox: &Inbox,
    ) -> io::Result<Self> {
        let servers = transports.iter().enumerate().map(|(index, transport)| {
            open(
                transport.as_ref(),
                Upstream { connection: id, server: ServerId(index) },
                inbox.clone(),
            )
        });
        let (outlets, orders) = servers.collect::<io::Result<_>>()?;
        Ok(Self { client, own_lines: Allowance::new(Budget::BYTES), outlets, orders })
    }

    pub fn send(&self, line: String, charge: &Charge) {
        let _ = self
            .client
            .outlet
            .send((line, charge.clone().or_else(|| self.own_lines.try_charge(0))));
    }

    pub fn send_if_room(&self, line: String) {
        if let room @ Some(_) = self.own_lines.try_charge(0) {
            let _ = self.client.outlet.send((line, room));
        }
    }

    pub fn restart(&mut self, server: ServerId) {
        let _ = self.orders.get(server.0).map(|orders| orders.send(Order::Restart));
        self.outlets[server.0] = None;
    }

    /// Closes each server's input, and stops those that have not exited after a moment.
    pub fn end_servers(&mut self) {
        self.outlets.fill(None);
        let orders = std::mem::take(&mut self.orders);
        tokio::spawn(async move {
            sleep(EXIT_BY_ITSELF).await;
            drop(orders);
        });
    }
}

fn open(
    transport: &dyn Transport,
    upstream: Upstream,
    inbox: Inbox,
) -> io::Result<(Option<Outlet>, mpsc::UnboundedSender<Order>)> {
    let (orders, taken) = mpsc::unbounded_channel();
    let hear = move |news| {
        inbox.put(match news {
            News::Line(line, charge) => Input::Event(Event::Upstream(upstream, line), charge),
            News::Gone(status) => Input::UpstreamGone(upstream, status),
            News::Back(outlet) => Input::UpstreamBack(upstream, outlet),
            News::Unanswered(request) => Input::Event(Event::Unanswered(upstream, request), None),
            News::Changed(change) => Input::Event(Event::UpstreamChanged(upstream, change), None),
        })
    };
    Ok((transport.open(taken, Box::new(hear))?, orders))
}
