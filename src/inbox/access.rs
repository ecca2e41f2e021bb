//! The credentials of one inbox. Those that travel in a URL die when a page trades them, because
//! a browser's history keeps every URL.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use subtle::ConstantTimeEq;
use tokio::sync::watch;

/// Long enough for a browser to start.
const TICKET_LIFE: Duration = Duration::from_secs(120);
const TICKETS_KEPT: usize = 32;

pub struct Access {
    /// What pages hold. It is never in a URL.
    page_secret: Token,
    /// In the printed link. Until a page trades it, a script may use it as it is.
    link_secret: watch::Sender<Token>,
    tickets: Mutex<VecDeque<Ticket>>,
    uses: watch::Sender<()>,
}

/// Good only for one trade, so it can go on a command line, which other users can read.
struct Ticket {
    token: Token,
    expires: Instant,
    is_spent: bool,
}

pub struct Token(String);

impl Token {
    fn new() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes)?;
        Ok(Self(hex::encode(bytes)))
    }

    fn is(&self, given: &[u8]) -> bool {
        given.ct_eq(self.0.as_bytes()).into()
    }
}

impl Access {
    pub fn new() -> Result<Self, getrandom::Error> {
        Ok(Self {
            page_secret: Token::new()?,
            link_secret: watch::Sender::new(Token::new()?),
            tickets: Mutex::default(),
            uses: watch::Sender::new(()),
        })
    }

    pub fn link_secret(&self) -> String {
        self.link_secret.borrow().0.clone()
    }

    /// Changes when the link's secret does.
    pub fn links(&self) -> watch::Receiver<Token> {
        self.link_secret.subscribe()
    }

    /// Changes with each request that is admitted, and each new ticket.
    pub fn uses(&self) -> watch::Receiver<()> {
        self.uses.subscribe()
    }

    pub fn new_ticket(&self, now: Instant) -> Result<String, getrandom::Error> {
        let token = Token::new()?;
        let text = token.0.clone();
        let mut tickets = self.tickets();
        tickets.push_front(Ticket { token, expires: now + TICKET_LIFE, is_spent: false });
        tickets.truncate(TICKETS_KEPT);
        self.uses.send_replace(());
        Ok(text)
    }

    pub fn admits(&self, bearer: &[u8]) -> bool {
        let is_known = self.page_secret.is(bearer) || self.link_secret.borrow().is(bearer);
        if is_known {
            self.uses.send_replace(());
        }
        is_known
    }

    /// Gives the pages' secret for a ticket or the link's secret, which is then dead.
    pub fn trade(&self, bearer: &[u8], now: Instant) -> Option<&str> {
        (self.spend_link(bearer) || self.spend_ticket(bearer, now)).then_some(&self.page_secret.0)
    }

    fn spend_link(&self, bearer: &[u8]) -> bool {
        self.link_secret.send_if_modified(|secret| {
            secret.is(bearer) && Token::new().map(|next| *secret = next).is_ok()
        })
    }

    fn spend_ticket(&self, bearer: &[u8], now: Instant) -> bool {
        let mut tickets = self.tickets();
        let Some(ticket) = tickets.iter_mut().find(|ticket| ticket.token.is(bearer)) else {
            return false;
        };
        if ticket.is_spent {
            tracing::warn!(
                "the browser's single-use link was tried a second time; if the first was not you, restart the inbox"
            );
            return false;
        }
        ticket.is_spent = now < ticket.expires;
        ticket.is_spent
    }

    fn tickets(&self) -> MutexGuard<'_, VecDeque<Ticket>> {
        self.tickets.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_ticket_lapses() {
        let (access, now) = (Access::new().unwrap(), Instant::now());
        let ticket = access.new_ticket(now).unwrap();
        assert_eq!(access.trade(ticket.as_bytes(), now + TICKET_LIFE), None);
        let in_time = now + TICKET_LIFE - Duration::from_secs(1);
        assert!(access.admits(access.trade(ticket.as_bytes(), in_time).unwrap().as_bytes()));
    }
}
