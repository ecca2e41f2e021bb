//! What a gate refuses for its size or number, and how long it waits for a server.

use crate::transport::DEFAULT_MAX_FRAME_BYTES;

/// How many tasks and cancelled ids a connection remembers, since a peer need not announce their end.
pub const REMEMBERED: usize = 10_000;

/// How often one approval is forwarded while its upstream answers `input_required`.
pub const MAX_ROUNDS: u32 = 16;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_frame_bytes: usize,
    /// Of JSON from a client.
    pub max_nesting: usize,
    pub max_held: usize,
    /// Of one request that is held.
    pub max_gated_bytes: usize,
    pub max_held_bytes: usize,
    /// On one connection.
    pub max_in_flight: usize,
    /// How long an answer from several servers waits for one of them.
    pub max_wait_ms: u32,
    /// A gate with one caller needs none.
    pub share: Option<Share>,
}

/// How much of the approvers' attention each caller may take.
#[derive(Clone, Copy)]
pub struct Share {
    pub max_held: usize,
    /// Cancelling a held call makes room for another, so their number alone is no limit.
    pub max_asks_per_minute: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        max_frame_bytes: DEFAULT_MAX_FRAME_BYTES,
        max_nesting: 256,
        max_held: 10_000,
        max_gated_bytes: 4 << 20,
        max_held_bytes: 512 << 20,
        max_in_flight: 100_000,
        // The least patient hosts give a server 10 seconds.
        max_wait_ms: 7000,
        share: None,
    };
}
