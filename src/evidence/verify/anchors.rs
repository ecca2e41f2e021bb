//! Checking logs against receipts. A chain alone cannot show that it was rewritten or cut short.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Serialize;

use crate::evidence::audit::Entry;
use crate::evidence::audit::parts::Part;
use crate::evidence::audit::reader::{self, Chain};
use crate::model::CallNumber;
use crate::model::commitment::{Anchor, Reason};
use crate::model::permit::Permit;
use crate::model::tally::Ballot;
use crate::model::{EffectKind, Outcome};
use crate::os::clock::DAY_MS;

/// What a receipt says that a log must hold.
pub struct Witness {
    pub session_id: String,
    commitment_hash: String,
    is_positive: bool,
    ballots: Vec<Ballot>,
    permit: Option<Permit>,
    pub anchor: Anchor,
}

impl Witness {
    /// `None` if the gate kept no log.
    pub fn new(
        session_id: String,
        commitment_hash: String,
        is_positive: bool,
        reason: Reason,
    ) -> Option<Self> {
        Some(Self {
            session_id,
            commitment_hash,
            is_positive,
            ballots: reason.ballots,
            permit: reason.permit,
            anchor: reason.audit?,
        })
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
    /// Sessions that a receipt shows as approved, and whose call has no outcome in the log.
    pub approved_without_outcome: BTreeSet<String>,
}

/// Holds each use of a permit to the decision that gave it, which a receipt confirms in turn.
#[derive(Default)]
struct Permits {
    /// Each with its server and tool.
    given: HashMap<String, (String, String)>,
    undecided: HashMap<CallNumber, (String, String)>,
    /// A call or a permit may be from a part that is not here.
    has_blind_spot: bool,
}

/// A call waits for a day at most, and then so does its permit.
const LONGEST_REACH_MS: i64 = 2 * DAY_MS;

#[derive(Debug, thiserror::Error)]
#[error(
    "it says that permit {0} covers call {1}, but no decision before it gave that permit for that tool"
)]
struct Ungiven(String, CallNumber);

impl Permits {
    fn follow(&mut self, entry: &Entry) -> Result<(), Ungiven> {
        match entry {
            Entry::Call { call, server, tool, effect: EffectKind::Approve, .. } => {
                self.undecided.insert(*call, (server.clone(), tool.clone()));
            }
            Entry::Decision { approved: true, permit: Some(permit), .. } => {
                self.given.insert(permit.id.clone(), (permit.server.clone(), permit.tool.clone()));
            }
            Entry::Permitted { call, permit } => {
                let (named, given) = (self.undecided.remove(call), self.given.get(permit));
                if !named.as_ref().zip(given).map_or(self.has_blind_spot, |(it, given)| it == given)
                {
                    return Err(Ungiven(permit.clone(), *call));
                }
            }
            Entry::Outcome { call, outcome, .. } if *outcome != Outcome::Pending => {
                _ = self.undecided.remove(call)
            }
            _ => {}
        }
        Ok(())
    }
}

/// `witnesses` are by session. `on_read` is told the size of each line.
pub fn check(
    path: &Path,
    witnesses: &HashMap<String, Witness>,
    mut on_read: impl FnMut(u64),
) -> LogCheck {
    let pins_of = |log: &str| {
        let mut pins = BTreeMap::<u64, Vec<&Witness>>::new();
        witnesses
            .values()
            .filter(|witness| witness.anchor.log == log)
            .for_each(|witness| pins.entry(witness.anchor.seq).or_default().push(witness));
        pins
    };
    // A file that has been emptied or replaced still has its name.
    let mut pins = pins_of(&Part::at(path).log());
    let (mut own_id, mut receipts) = (String::new(), 0);
    let (mut anchored, mut last_commitment, mut contradiction) = (0, 0, None);
    let (mut approvals, mut finished, mut sessions_by_call) =
        (BTreeSet::new(), BTreeSet::new(), HashMap::new());
    let mut permits = Permits::default();
    // Which part is being read, and the number of its first record.
    let (mut part, mut blind_until) = ((None, 0), i64::MIN);
    let mut chain = reader::walk(path, |record, hash, line| {
        on_read(line.len() as u64);
        let seq = record.seq;
        if let Entry::Start { part: number, log, .. } = &record.entry {
            part = (*number, seq);
            if own_id.is_empty() {
                own_id = log.clone();
                pins.extend(pins_of(log));
                pins = pins.split_off(&seq);
                anchored = seq;
                last_commitment = seq;
                blind_until = if seq > 0 { record.at_unix_ms + LONGEST_REACH_MS } else { i64::MIN };
            }
        }
        let place = || {
            let in_part = part.0.map(|number| format!("part {number}, ")).unwrap_or_default();
            format!("{in_part}line {} (record {seq})", seq - part.1 + 1)
        };
        permits.has_blind_spot = record.at_unix_ms < blind_until;
        if let Err(why) = permits.follow(&record.entry) {
            contradiction.get_or_insert(format!("{}: {why}", place()));
        }
        let mut contradicts = |witness: &Witness, why: &str| {
            let (place, session) = (place(), &witness.session_id);
            contradiction.get_or_insert(format!("{place}: {why} the receipt of session {session}"));
        };
        match &record.entry {
            Entry::Held { call, session_id } if witnesses.contains_key(session_id) => {
                sessions_by_call.insert(*call, session_id.clone());
            }
            Entry::Outcome { outcome: Outcome::Pending, .. } => {}
            Entry::Outcome { call, .. } => finished.extend(sessions_by_call.remove(call)),
            Entry::Decision { session_id, approved, ballots, commitment_hash, permit, .. } => {
                if commitment_hash.is_some() {
                    last_commitment = seq;
                }
                // A gate that never heard whether its Commitment landed logs no hash, and refuses.
                let agrees = |witness: &&Witness| {
                    let expected = commitment_hash.as_ref().map_or((None, false), |_| {
                        (Some(&witness.commitment_hash), witness.is_positive)
                    });
                    (commitment_hash.as_ref(), *approved) == expected
                        && witness.ballots == *ballots
                        && (permit.is_none() || *permit == witness.permit)
                        && witness.anchor.log == own_id
                };
                if let Some(witness) = witnesses.get(session_id).filter(|witness| !agrees(witness))
                {
                    contradicts(witness, "it was rewritten: it differs from");
                }
            }
            _ => {}
        }
        for witness in pins.remove(&seq).unwrap_or_default() {
            receipts += 1;
            if witness.is_positive {
                approvals.insert(witness.session_id.clone());
            }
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
        receipts,
        unanchored: chain.records - anchored,
        after_last_commitment: chain.records - last_commitment,
        approved_without_outcome: &approvals - &finished,
        chain,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_needs_an_earlier_decision_that_gave_its_permit_for_its_tool() {
        let permit = Permit::new("s", "edit", 1, 0, Vec::new());
        let follow = |given: bool, tool: &str| {
            let entries = serde_json::json!([
                {"type": "decision", "call": 1, "session_id": "", "approved": given, "ballots": [], "permit": permit},
                {"type": "call", "call": 2, "server": "s", "tool": tool, "rule": "", "effect": "approve"},
                {"type": "permitted", "call": 2, "permit": permit.id},
            ]);
            let mut permits = Permits::default();
            serde_json::from_value::<Vec<Entry>>(entries)
                .unwrap()
                .iter()
                .all(|entry| permits.follow(entry).is_ok())
        };
        assert_eq!(
            [follow(true, "edit"), follow(true, "drop"), follow(false, "edit")],
            [true, false, false]
        );
    }
}
