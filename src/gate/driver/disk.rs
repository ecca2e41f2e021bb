//! The audit log's side of the core: appends at once, and syncs on another thread, in groups.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::inbox::{Inbox, Input};
use crate::evidence::audit::{Entry, Log, Synced};
use crate::gate::switchboard::Event;
use crate::gate::turn::Wait;
use crate::transport::{Allowance, Charge};

const IDLE_SYNC_DELAY: Duration = Duration::from_millis(200);
const WAITING_RESULT_BYTES: u32 = 64 << 20;

pub struct Disk {
    pub log: Option<Arc<Log>>,
    inbox: Inbox,
    /// A result that waits here does not count against its server, or it would hold up others.
    waiting_results: Allowance,
    idle_sync: Option<JoinHandle<()>>,
}

impl Disk {
    pub fn new(log: Option<Arc<Log>>, inbox: Inbox) -> Self {
        Self { log, inbox, waiting_results: Allowance::new(WAITING_RESULT_BYTES), idle_sync: None }
    }

    /// Gives the core's answer, if that is known now. `charge` is of the line that caused this.
    pub fn record(&mut self, entry: &Entry, wait: Wait, charge: &Charge) -> Option<Event> {
        let written = self.log.as_ref().map_or(Ok(()), |log| log.append(entry));
        self.sync_soon();
        match (wait, written, &self.log) {
            (Wait::Nobody, Ok(()), _) => None,
            (Wait::Nobody, Err(error), _) => {
                tracing::warn!("the audit log cannot be written: {error}");
                None
            }
            (Wait::Written(ticket), written, _) => Some(Event::Written(ticket, written)),
            (Wait::Synced { step, .. }, Err(error), _) => Some(Event::Synced(step, Err(error))),
            (Wait::Synced { step, .. }, Ok(()), None) => {
                Some(Event::Synced(step, Ok(Synced::without_log())))
            }
            (Wait::Synced { step, bytes }, Ok(()), Some(log)) => {
                let charge = self.waiting_results.try_charge(bytes).or_else(|| charge.clone());
                let (synced, inbox) = (log.sync(), self.inbox.clone());
                tokio::spawn(async move {
                    inbox.put(Input::Event(Event::Synced(step, synced.await), charge))
                });
                None
            }
        }
    }

    pub async fn close(&self) -> io::Result<()> {
        match &self.log {
            Some(log) => log.close().await,
            None => Ok(()),
        }
    }

    /// Puts on disk the records that nothing waits for, and lets an idle gate sleep.
    fn sync_soon(&mut self) {
        let Some(log) = &self.log else { return };
        if self.idle_sync.as_ref().is_none_or(JoinHandle::is_finished) {
            let log = log.clone();
            self.idle_sync = Some(tokio::spawn(async move {
                while log.has_unsynced() {
                    sleep(IDLE_SYNC_DELAY).await;
                    if let Err(error) = log.sync().await {
                        tracing::warn!(
                            "the audit log cannot be synced, so calls will be refused: {error}"
                        );
                    }
                }
            }));
        }
    }
}
