//! The time, in Unix milliseconds.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

static START: LazyLock<(Instant, i64)> = LazyLock::new(|| (Instant::now(), wall_ms()));

pub fn wall_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// For deadlines, which neither a sleeping laptop nor a clock that is set back may extend.
pub fn now_ms() -> i64 {
    let (instant, wall) = *START;
    wall_ms().max(wall + instant.elapsed().as_millis() as i64)
}

pub fn until(unix_ms: i64) -> Duration {
    Duration::from_millis((unix_ms - now_ms()).max(0) as u64)
}
