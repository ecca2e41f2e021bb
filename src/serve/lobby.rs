//! Keeping strangers, and any one member, from taking all of the connections.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashlink::LinkedHashMap;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// A newcomer puts out the oldest, so slow strangers cannot lock the door.
const MAX_STRANGERS: usize = 1024;
pub const MAX_CONNECTIONS_EACH: usize = 256;
/// Over HTTP/2, one connection could leave hundreds unfinished.
const STRANGERS_BODIES: usize = 4;

#[derive(Default)]
pub struct Lobby(Mutex<Register>);

#[derive(Default)]
struct Register {
    last_number: u64,
    strangers: LinkedHashMap<u64, CancellationToken>,
    /// Whose credential each of the others has last shown. A proxy's carries many people's.
    names: HashMap<u64, Arc<str>>,
    counts: HashMap<Arc<str>, usize>,
}

/// One connection.
pub struct Visit {
    lobby: Arc<Lobby>,
    number: u64,
    pub is_put_out: CancellationToken,
    /// For those that are being read while it is a stranger's.
    pub bodies: Semaphore,
}

impl Lobby {
    pub fn enter(self: &Arc<Self>) -> Arc<Visit> {
        let (mut register, is_put_out) = (self.register(), CancellationToken::new());
        register.last_number += 1;
        let number = register.last_number;
        register.strangers.insert(number, is_put_out.clone());
        if register.strangers.len() > MAX_STRANGERS {
            register.strangers.pop_front().into_iter().for_each(|(_, oldest)| oldest.cancel());
        }
        let bodies = Semaphore::new(STRANGERS_BODIES);
        Arc::new(Visit { lobby: self.clone(), number, is_put_out, bodies })
    }

    pub fn len(&self) -> usize {
        let register = self.register();
        register.strangers.len() + register.names.len()
    }

    fn register(&self) -> MutexGuard<'_, Register> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Register {
    fn forget(&mut self, number: u64) {
        self.strangers.remove(&number);
        if let Some(count) = self.names.remove(&number).and_then(|name| self.counts.get_mut(&name))
        {
            *count -= 1;
        }
    }
}

impl Visit {
    /// False if `name` has all the connections that one member may.
    pub fn vouch_for(&self, name: &str) -> bool {
        let mut register = self.lobby.register();
        if register.names.get(&self.number).is_some_and(|known| **known == *name) {
            return true;
        }
        let name: Arc<str> = name.into();
        let count = register.counts.entry(name.clone()).or_default();
        if *count >= MAX_CONNECTIONS_EACH {
            return false;
        }
        *count += 1;
        register.forget(self.number);
        register.names.insert(self.number, name);
        true
    }

    pub fn is_stranger(&self) -> bool {
        !self.lobby.register().names.contains_key(&self.number)
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.lobby.register().forget(self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strangers_put_out_only_strangers_and_a_member_has_a_share() {
        let lobby = Arc::<Lobby>::default();
        let mut own: Vec<_> = (0..=MAX_CONNECTIONS_EACH).map(|_| lobby.enter()).collect();
        assert_eq!(own.iter().filter(|visit| visit.vouch_for("ci")).count(), MAX_CONNECTIONS_EACH);
        let crowd: Vec<_> = (0..MAX_STRANGERS).map(|_| lobby.enter()).collect();
        let put_out = own.iter().chain(&crowd).map(|visit| visit.is_put_out.is_cancelled());
        assert_eq!(
            Vec::from_iter(put_out.enumerate().filter(|it| it.1)),
            [(MAX_CONNECTIONS_EACH, true)]
        );
        own.remove(0);
        assert!(
            crowd[0].vouch_for("ci") && !crowd[1].vouch_for("ci") && crowd[1].vouch_for("other")
        );
    }
}
