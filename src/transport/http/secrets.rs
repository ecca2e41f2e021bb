//! The credentials that a server was sent. Servers quote those that they refuse.

use std::collections::VecDeque;

use memchr::memmem;

use crate::policy::remote::Address;
use crate::text;

/// A shorter value turns up in ordinary text.
const SHORTEST: usize = 8;
/// A slow request may still be answered about a token that has been replaced.
const TOKENS_KEPT: usize = 4;

pub struct Secrets {
    given: Vec<String>,
    tokens: VecDeque<String>,
}

impl Secrets {
    pub fn of(address: &Address) -> Self {
        Self { given: address.secrets().collect(), tokens: VecDeque::new() }
    }

    pub fn note_token(&mut self, token: &str) {
        if !self.tokens.iter().any(|known| known == token) {
            self.tokens.push_front(token.to_owned());
            self.tokens.truncate(TOKENS_KEPT);
        }
    }

    /// `None` if `bytes` has none.
    pub fn mask(&self, bytes: &[u8]) -> Option<String> {
        let secrets = self.given.iter().chain(&self.tokens).filter(|it| it.len() >= SHORTEST);
        // Some JSON writers escape every slash.
        let spellings = secrets.flat_map(|it| [it.clone(), it.replace('/', "\\/")]);
        let mut found = spellings.filter(|it| memmem::find(bytes, it.as_bytes()).is_some());
        let first = found.next()?;
        let masked = String::from_utf8_lossy(bytes).replace(&first, text::MASKED);
        Some(found.fold(masked, |words, secret| words.replace(&secret, text::MASKED)))
    }
}
