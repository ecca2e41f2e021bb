//! The gate's invariant, under random interleavings in virtual time.

mod accounts;
mod permits;
mod policies;
mod steps;
mod world;

use std::cell::RefCell;
use std::collections::BTreeMap;

use proptest::prelude::*;

use self::accounts::Met;
use self::world::World;
use crate::testing::seeded;

#[test]
fn a_gated_call_runs_at_most_once_with_its_grant_and_every_request_gets_one_reply() {
    let met = RefCell::new(BTreeMap::<Met, usize>::new());
    proptest!(seeded(900), |(setting in steps::setting(), steps in prop::collection::vec(steps::step(), 0..330))| {
        let mut world = World::new(setting);
        steps.into_iter().for_each(|step| world.take(step));
        world.finish().into_iter().for_each(|case| *met.borrow_mut().entry(case).or_default() += 1);
    });
    // A gate that ran nothing would pass all of the above.
    let met = met.into_inner();
    assert!(met[&Met::GatedRun] > 200, "{met:?}");
    assert!(Met::ALL.iter().all(|case| met.get(case).is_some_and(|times| *times >= 5)), "{met:?}");
}
