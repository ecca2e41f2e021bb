//! Telling those who follow a session that its log has grown.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};

use tokio::sync::watch;

#[derive(Default)]
pub struct Followers(Mutex<HashMap<String, watch::Sender<()>>>);

impl Followers {
    pub fn wake(&self, id: &str) {
        self.signals().get(id).inspect(|signal| signal.send_replace(()));
    }

    pub fn forget_those_gone(&self) {
        self.signals().retain(|_, signal| !signal.is_closed());
    }

    pub fn join(&self, id: &str) -> watch::Receiver<()> {
        self.signals().entry(id.to_owned()).or_default().subscribe()
    }

    fn signals(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.0.lock().expect("no holder of the lock panics")
    }
}
