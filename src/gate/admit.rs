//! The trusted path: from an approval to the only value that the writer forwards. Each step takes
//! what the one before leaves. Between steps, a cancellation takes that value away.

use std::io;

use super::authority::{Approved, Present};
use super::classify;
use super::refusal::Refusal;
use crate::evidence::audit::{Entry, Synced};
use crate::transport::stdio::CaughtUp;

pub struct Passed<Proof>(Approved, Proof);
pub type Judged = Passed<()>;
pub type Recorded = Passed<Synced>;
/// An approved call that has passed every check. It is forwarded in the same turn.
pub struct Cleared(Recorded);

/// 1. The approval must stand. Then the entry goes into the log.
pub fn judge(call: Approved, present: Present) -> Result<(Judged, Entry), Refusal> {
    stands(&call, present).map_err(|refusal| call.stop(refusal))?;
    let entry = Entry::Forward { call: call.hold.number };
    Ok((Passed(call, ()), entry))
}

/// 2. That entry must be on disk.
pub fn record(Passed(call, ()): Judged, sync: io::Result<Synced>) -> Result<Recorded, Refusal> {
    let synced = sync.map_err(|error| call.stop(Refusal::not_recorded(call.tool(), error)))?;
    Ok(Passed(call, synced))
}

/// 3. The client must have no unread line, which might cancel it. The approval must still stand.
pub fn clear(recorded: Recorded, _: CaughtUp, present: Present) -> Result<Cleared, Refusal> {
    stands(&recorded.0, present).map_err(|refusal| recorded.0.stop(refusal))?;
    Ok(Cleared(recorded))
}

/// Its time has not run out, the policy asks for no more after all that the model has seen, and a
/// permit that it relies on still covers it.
fn stands(call: &Approved, Present { policy, permits, seen, now }: Present) -> Result<(), Refusal> {
    match classify::decide_again(call.grant.call(), policy, (&call.hold.caller, seen)) {
        _ if now > call.hold.expires_at => Err(call.lapse()),
        (rule, Ok(Some(asked))) if asked != call.hold.approval => Err(call.superseded(rule)),
        (rule, Ok(Some(_))) if !permits.uphold(call, &policy.text(rule), now) => Err(call.lapse()),
        (_, verdict) => verdict.map(drop),
    }
}

impl<Proof> Passed<Proof> {
    pub fn abandon(self) -> Approved {
        self.0
    }
}

impl Cleared {
    pub(super) fn consume(self) -> Approved {
        self.0.0
    }
}
