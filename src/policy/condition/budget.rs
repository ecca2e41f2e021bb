//! What one evaluation may cost. It counts steps and not time, so a verdict is the same on any machine.

use std::cell::Cell;

/// A step is weighed to take some tens of nanoseconds, whatever it is spent on.
pub const MAX_STEPS: usize = 1_000_000;

pub struct Budget(Cell<usize>);

pub struct Spent;

impl Budget {
    pub fn new() -> Self {
        Self(Cell::new(MAX_STEPS))
    }

    /// Once it fails, it always does.
    pub fn spend(&self, steps: usize) -> Result<(), Spent> {
        self.0.set(self.0.get().saturating_sub(steps));
        if self.0.get() == 0 { Err(Spent) } else { Ok(()) }
    }
}
