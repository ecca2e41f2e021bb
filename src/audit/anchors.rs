//! Checking logs against receipts. A chain alone cannot show that it was rewritten or cut short.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Serialize;

use super::reader::{self, Chain};
use super::record::Entry;
use crate::commitment::{Anchor, Reason};
use crate::tally::Ballot;

/// What a receipt says that a log must hold.
pub struct Witness {
    pub session_id: String,
    commitment_hash: String,
    ballots: Vec<Ballot>,
    pub anchor: Anchor,
}

impl Witness {
    /// `None` if the gate kept no log.
    pub fn new(session_id: String, commitment_hash: String, reason: Reason) -> Option<Self> {
        Some(Self { session_id, commitment_hash, ballots: reason.ballots, anchor: reason.audit? })
    }
}

#[derive(Serialize)]
pub struct LogCheck {
    #[serde(flatten)]
    pub chain: Chain,
    /// How many receipts it was checked against.
    pub receipts: usize,
    /// The records at its end that no checked receipt pins.
    pub unanchored: u64,
    /// The records at its end that no receipt could pin, because no Commitment came after them.
    pub after_last_commitment: u64,
}

pub fn check(path: &Path, witnesses: &HashMap<String, Vec<Witness>>) -> LogCheck {
    let (mut pins, mut sessions) = (BTreeMap::<u64, Vec<&Witness>>::new(), HashMap::new());
    let (mut anchored, mut last_commitment, mut contradiction) = (0, 0, None);
    let mut chain = reader::walk(path, |record, hash| {
        let seq = record.seq;
        let mut contradicts = |witness: &Witness, why: &str| {
            let (line, session) = (seq + 1, &witness.session_id);
            contradiction.get_or_insert(format!(
                "line {line} (record {seq}): {why} the receipt of session {session}"
            ));
        };
        match &record.entry {
            Entry::Start { log, .. } => {
                witnesses.get(log).into_iter().flatten().for_each(|witness| {
                    pins.entry(witness.anchor.seq).or_default().push(witness);
                    sessions.insert(&witness.session_id, witness);
                })
            }
            Entry::Decision { session_id, ballots, commitment_hash: Some(hash), .. } => {
                last_commitment = seq;
                if let Some(witness) = sessions
                    .get(session_id)
                    .filter(|w| w.commitment_hash != *hash || w.ballots != *ballots)
                {
                    contradicts(witness, "it was rewritten: it differs from");
                }
            }
            _ => {}
        }
        for witness in pins.remove(&seq).unwrap_or_default() {
            match witness.anchor.head == hash {
                true => anchored = seq + 1,
                false => contradicts(
                    witness,
                    "the chain was rewritten at or before it: its hash is not the one in",
                ),
            }
        }
    });
    let truncation = pins.into_values().flatten().next().map(|Witness { session_id, anchor, .. }| {
        format!("it was truncated: it has {} records, and the receipt of session {session_id} pins record {}", chain.records, anchor.seq)
    });
    let in_file = |why| format!("{}: {why}", path.display());
    chain.fault = contradiction.map(in_file).or(chain.fault).or(truncation.map(in_file));
    LogCheck {
        receipts: sessions.len(),
        unanchored: chain.records - anchored,
        after_last_commitment: chain.records - last_commitment,
        chain,
    }
}
