//! Which tasks each of a gateway's agents has made. A remote one outlives the connection that made it.

use std::collections::HashMap;

use hashlink::LruCache;

use crate::model::{Caller, ServerId};

const REMEMBERED_EACH: usize = 10_000;

#[derive(Default)]
pub struct TaskOwners(HashMap<Caller, LruCache<(ServerId, String), ()>>);

impl TaskOwners {
    pub fn note(&mut self, caller: &Caller, server: ServerId, task: &str) {
        if caller.agent().is_some() {
            let own =
                self.0.entry(caller.clone()).or_insert_with(|| LruCache::new(REMEMBERED_EACH));
            own.insert((server, task.to_owned()), ());
        }
    }

    /// A stdio gate has one caller, whose tasks may be older than the gate.
    pub fn may_know(&self, caller: &Caller, server: ServerId, task: &str) -> bool {
        let is_own = |own: &LruCache<_, _>| own.contains_key(&(server, task.to_owned()));
        caller.agent().is_none() || self.0.get(caller).is_some_and(is_own)
    }

    pub fn forget(&mut self, caller: &Caller) {
        self.0.remove(caller);
    }
}
