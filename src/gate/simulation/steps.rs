//! What can happen next.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::model::tally::Vote;

/// The longest that a rule offers.
pub const PERMIT_MS: u64 = 60_000;
/// Every client draws on the same few ids.
pub const IDS: [&str; 4] = ["0", "1", r#""1""#, r#""a""#];

#[derive(Clone, Debug)]
pub struct Setting {
    /// One for each client.
    pub callers: &'static [&'static str],
    pub servers: usize,
    pub hold_ms: u64,
    pub keep_on_cancel: bool,
    pub offers_permits: bool,
}

#[derive(Clone, Debug)]
pub enum Step {
    Call {
        client: Index,
        id: usize,
        server: Index,
        tool: &'static str,
        text: u8,
        next_round: bool,
    },
    /// The gate may not have read it yet.
    Cancel {
        client: Index,
        id: usize,
        is_read: bool,
    },
    /// The client leaves, and its caller connects again.
    Reconnect {
        client: Index,
    },

    Ballot {
        session: Index,
        voter: &'static str,
        vote: Vote,
        permit_ms: Option<u64>,
    },
    /// The stream is lost, and the history comes again from its start.
    Replay {
        session: Index,
    },
    /// The session's news reaches the core, perhaps long after it was made.
    Deliver {
        session: Index,
    },
    Expire {
        session: Index,
    },

    /// The runtime answers each use that has been put to it, or cannot be reached.
    Redeem {
        is_reachable: bool,
    },
    /// The gate may not hear of it.
    Revoke {
        permit: Index,
        is_heard: bool,
    },
    /// An edit rewords the last rule.
    Reload {
        is_edited: bool,
    },

    Answer {
        request: Index,
        wants_input: bool,
    },
    Forge {
        client: Index,
        id: usize,
        server: Index,
    },
    Die {
        client: Index,
        server: Index,
    },
    ComeBack {
        client: Index,
        server: Index,
    },

    Wait {
        ms: i64,
    },
    Disk {
        is_full: bool,
    },
    /// Every sync that has been asked for ends.
    Sync {
        fails: bool,
    },
    /// The gate reads all that each client has written.
    CatchUp,
}

pub fn setting() -> impl Strategy<Value = Setting> {
    const CALLERS: &[&[&str]] = &[&["one"], &["one", "two"], &["one", "two", "one"]];
    (select(CALLERS), 1..=2usize, select(&[0, 8000][..]), any::<bool>(), any::<bool>()).prop_map(
        |(callers, servers, hold_ms, keep_on_cancel, offers_permits)| Setting {
            offers_permits,
            callers,
            servers,
            hold_ms,
            keep_on_cancel,
        },
    )
}

pub fn step() -> impl Strategy<Value = Step> {
    let (id, any, rarely) = (|| 0..IDS.len(), any::<Index>, || prop::bool::weighted(0.45));
    let vote =
        prop_oneof![6 => Just(Vote::Approve), 1 => Just(Vote::Reject), 1 => Just(Vote::Abstain)];
    let voter = select(&["alice", "bob", "carol", "mallory"][..]);
    let tool = prop_oneof![7 => Just("write"), 2 => Just("read"), 1 => Just("fetch")];
    let text = prop_oneof![4 => Just(0), 4 => Just(1), 1 => Just(2)];
    prop_oneof![
        16 => (any(), id(), any(), tool, text, rarely())
            .prop_map(|(client, id, server, tool, text, next_round)| Step::Call { client, id, server, tool, text, next_round }),
        6 => (any(), id(), prop::bool::ANY).prop_map(|(client, id, is_read)| Step::Cancel { client, id, is_read }),
        1 => any().prop_map(|client| Step::Reconnect { client }),
        44 => (any(), voter, vote, prop::option::weighted(0.8, 1..2 * PERMIT_MS))
            .prop_map(|(session, voter, vote, permit_ms)| Step::Ballot { session, voter, vote, permit_ms }),
        14 => prop::bool::weighted(0.9).prop_map(|is_reachable| Step::Redeem { is_reachable }),
        2 => (any(), prop::bool::ANY).prop_map(|(permit, is_heard)| Step::Revoke { permit, is_heard }),
        1 => prop::bool::weighted(0.3).prop_map(|is_edited| Step::Reload { is_edited }),
        3 => any().prop_map(|session| Step::Replay { session }),
        20 => any().prop_map(|session| Step::Deliver { session }),
        2 => any().prop_map(|session| Step::Expire { session }),
        12 => (any(), rarely()).prop_map(|(request, wants_input)| Step::Answer { request, wants_input }),
        2 => (any(), id(), any()).prop_map(|(client, id, server)| Step::Forge { client, id, server }),
        1 => (any(), any()).prop_map(|(client, server)| Step::Die { client, server }),
        3 => (any(), any()).prop_map(|(client, server)| Step::ComeBack { client, server }),
        5 => (0..15_000i64).prop_map(|ms| Step::Wait { ms }),
        2 => prop::bool::weighted(0.1).prop_map(|is_full| Step::Disk { is_full }),
        12 => prop::bool::weighted(0.05).prop_map(|fails| Step::Sync { fails }),
        12 => Just(Step::CatchUp),
    ]
}
