//! The task between a shared server and its tenants.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc::{self, UnboundedSender, WeakUnboundedSender};

use super::instance::{Instance, Style, TenantId};
use crate::transport::news::Listener;
use crate::transport::{Charge, News, Transport};
use crate::wire::json::Object;

pub enum Letter {
    Joined(TenantId, Listener),
    Sent(TenantId, String, Charge),
    /// With the last that it is to hear.
    Left(TenantId, Listener, News),
    /// From the instance with this number.
    Heard(u64, News),
}

pub struct Hub {
    key: String,
    server: Arc<dyn Transport>,
    letters: WeakUnboundedSender<Letter>,
    /// Those who have yet to show their style.
    newcomers: HashMap<TenantId, Listener>,
    /// One for each style at most, since a server may keep to the style of its first request.
    instances: HashMap<u64, Instance>,
    last_instance: u64,
}

impl Hub {
    /// It ends, and so does the server, when the last sender is dropped.
    pub fn start(key: String, server: Arc<dyn Transport>) -> UnboundedSender<Letter> {
        let (sender, mut letters) = mpsc::unbounded_channel();
        let (newcomers, instances, last_instance) = Default::default();
        let mut hub =
            Self { key, server, letters: sender.downgrade(), newcomers, instances, last_instance };
        tokio::spawn(async move {
            while let Some(letter) = letters.recv().await {
                hub.take(letter);
            }
        });
        sender
    }

    fn take(&mut self, letter: Letter) {
        match letter {
            Letter::Joined(tenant, hear) => _ = self.newcomers.insert(tenant, hear),
            Letter::Sent(tenant, line, charge) => {
                if self.newcomers.contains_key(&tenant) {
                    self.place(tenant, &line);
                }
                // One whose server has gone is in none, so nothing that it queued reaches the next.
                let home = self.instances.values_mut().find(|it| it.has(tenant));
                home.into_iter().for_each(|instance| instance.send(tenant, &line, charge.clone()));
            }
            Letter::Left(tenant, hear, last) => {
                self.newcomers.remove(&tenant);
                self.instances.retain(|_, instance| instance.goes_on_without(tenant));
                hear(last);
            }
            Letter::Heard(number, News::Gone(status)) => {
                self.instances.remove(&number).into_iter().for_each(|instance| instance.end(status))
            }
            Letter::Heard(number, news) => {
                if let Some(instance) = self.instances.get_mut(&number) {
                    instance.hear(news);
                }
            }
        }
    }

    fn place(&mut self, tenant: TenantId, line: &str) {
        let message = Object::parse(line).unwrap_or_default();
        let Some(method) = message.string("method").filter(|_| message.has("id")) else { return };
        let Some(hear) = self.newcomers.remove(&tenant) else { return };
        let style = if method == "initialize" { Style::Greeted } else { Style::Stateless };
        let running =
            self.instances.iter().find(|(_, it)| it.style == style).map(|(number, _)| *number);
        match running.or_else(|| self.launch(style)).and_then(|it| self.instances.get_mut(&it)) {
            Some(instance) => instance.admit(tenant, hear),
            None => hear(News::Gone(None)),
        }
    }

    fn launch(&mut self, style: Style) -> Option<u64> {
        self.last_instance += 1;
        let (number, letters) = (self.last_instance, self.letters.clone());
        let hear = move |news| _ = letters.upgrade().map(|it| it.send(Letter::Heard(number, news)));
        let (orders, taken) = mpsc::unbounded_channel();
        let opened = self.server.open(taken, Box::new(hear));
        let outlet =
            opened.inspect_err(|why| tracing::warn!("server {}: {why}", self.key)).ok()??;
        self.instances.insert(number, Instance::new(&self.key, style, outlet, orders));
        Some(number)
    }
}
