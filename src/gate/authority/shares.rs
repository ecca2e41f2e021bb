//! Keeping one caller from burying the approvers.

use std::collections::{HashMap, VecDeque};

use crate::model::Caller;

const MINUTE_MS: i64 = 60_000;

/// When each caller has lately put a call before approvers.
#[derive(Default)]
pub struct Asks(HashMap<Caller, VecDeque<i64>>);

impl Asks {
    pub fn note(&mut self, caller: &Caller, now: i64) {
        self.in_last_minute(caller, now).push_back(now);
    }

    pub fn count(&mut self, caller: &Caller, now: i64) -> usize {
        self.in_last_minute(caller, now).len()
    }

    fn in_last_minute(&mut self, caller: &Caller, now: i64) -> &mut VecDeque<i64> {
        let times = self.0.entry(caller.clone()).or_default();
        times.drain(..times.partition_point(|at| *at <= now - MINUTE_MS));
        times
    }
}
