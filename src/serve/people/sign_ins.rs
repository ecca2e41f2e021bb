//! Who is signed in. It is all in memory, so a restart signs everyone out.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::embedded::team::{Roster, new_secret};
use crate::wire::json;

const SIGN_IN_LIFE_MS: i64 = 12 * 3_600_000;
const CHALLENGE_LIFE_MS: i64 = 5 * 60_000;
const SIGN_INS_EACH: usize = 20;

pub struct SignIns {
    /// Seals challenges, so that a stranger who asks for one costs no memory.
    key: String,
    /// With when each would have lapsed.
    spent: HashMap<String, i64>,
    /// By the digest of the page's secret.
    live: HashMap<String, SignIn>,
}

struct SignIn {
    name: String,
    /// It lasts only while this passkey is theirs.
    passkey: String,
    expires_at: i64,
}

impl SignIn {
    fn stands(&self, roster: &Roster, now: i64) -> bool {
        now < self.expires_at
            && roster.members.get(&self.name).is_some_and(|it| it.passkeys.contains(&self.passkey))
    }
}

impl SignIns {
    pub fn new() -> Result<Self, getrandom::Error> {
        Ok(Self { key: new_secret()?, spent: HashMap::new(), live: HashMap::new() })
    }

    pub fn challenge(&self, now: i64) -> Result<String, getrandom::Error> {
        let body = format!("{}.{}", now + CHALLENGE_LIFE_MS, new_secret()?);
        Ok(format!("{body}.{}", self.seal(&body)))
    }

    /// Whether it is ours, in time, and has not been answered before.
    pub fn spend(&mut self, challenge: &str, now: i64) -> bool {
        let expires_at = challenge.rsplit_once('.').and_then(|(body, seal)| {
            let is_ours = bool::from(seal.as_bytes().ct_eq(self.seal(body).as_bytes()));
            body.split('.').next().filter(|_| is_ours)?.parse::<i64>().ok()
        });
        expires_at
            .is_some_and(|at| now < at && self.spent.insert(challenge.to_owned(), at).is_none())
    }

    /// Gives the page's secret.
    pub fn begin(
        &mut self,
        name: &str,
        passkey: String,
        now: i64,
    ) -> Result<String, getrandom::Error> {
        let own: Vec<_> = self.live.iter().filter(|(_, it)| it.name == name).collect();
        let oldest =
            own.iter().min_by_key(|(_, it)| it.expires_at).filter(|_| own.len() >= SIGN_INS_EACH);
        oldest.map(|(digest, _)| (*digest).clone()).map(|digest| self.live.remove(&digest));
        let (secret, expires_at) = (new_secret()?, now + SIGN_IN_LIFE_MS);
        self.live
            .insert(json::sha256(&secret), SignIn { name: name.to_owned(), passkey, expires_at });
        Ok(secret)
    }

    pub fn end(&mut self, secret: &str) {
        self.live.remove(&json::sha256(secret));
    }

    pub fn holder(&self, secret: &str, roster: &Roster, now: i64) -> Option<String> {
        self.live
            .get(&json::sha256(secret))
            .filter(|it| it.stands(roster, now))
            .map(|it| it.name.clone())
    }

    pub fn tidy(&mut self, roster: &Roster, now: i64) {
        self.spent.retain(|_, expires_at| now < *expires_at);
        self.live.retain(|_, sign_in| sign_in.stands(roster, now));
    }

    /// The key comes last too, so that a seal cannot be extended.
    fn seal(&self, body: &str) -> String {
        hex::encode(Sha256::digest([&self.key, body, &self.key].join(" ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_good_once_in_time_and_only_where_it_was_made() {
        let (mut ours, theirs) = (SignIns::new().unwrap(), SignIns::new().unwrap());
        let challenge = ours.challenge(0).unwrap();
        let prolonged = format!("9{challenge}");
        for (given, now) in
            [(&theirs.challenge(0).unwrap(), 0), (&prolonged, 0), (&challenge, CHALLENGE_LIFE_MS)]
        {
            assert!(!ours.spend(given, now));
        }
        assert!(ours.spend(&challenge, 1) && !ours.spend(&challenge, 2));
    }
}
