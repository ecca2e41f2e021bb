//! The time, in Unix milliseconds.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

static START: LazyLock<(Instant, i64)> = LazyLock::new(|| (Instant::now(), wall_ms()));

pub fn wall_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// For deadlines, which neither a sleeping laptop nor a clock that is set back may extend.
pub fn now_ms() -> i64 {
    let (instant, wall) = *START;
    wall_ms().max(wall + instant.elapsed().as_millis() as i64)
}

pub fn until(unix_ms: i64) -> Duration {
    Duration::from_millis((unix_ms - now_ms()).max(0) as u64)
}

/// RFC 3339, a UTC date, or an age such as `90m`.
pub fn parse(text: &str) -> Option<i64> {
    let age = || {
        let age =
            text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(wall_ms() - i64::try_from(age.abs().as_millis()).ok()?)
    };
    // A time of day without an offset is no date: jiff would drop it.
    let date = || Date::strptime("%Y-%m-%d", text).ok()?.to_zoned_datetime(TimeZone::UTC).ok();
    let instant = text.parse::<Timestamp>().ok().or_else(|| Some(date()?.timestamp()));
    instant.map(Timestamp::as_millisecond).or_else(age)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_an_instant_a_date_or_an_age() {
        for text in ["1970-01-02", "1970-1-2", "1970-01-02T00:00:00Z", "1970-01-02 01:00:00+01:00"]
        {
            assert_eq!(parse(text), Some(86_400_000), "{text}");
        }
        for (text, seconds) in [("45s", 45), ("90m", 5400), ("2h", 7200), ("7d", 604_800)] {
            let (before, then, after) = (wall_ms(), parse(text).unwrap(), wall_ms());
            assert!((before..=after).contains(&(then + seconds * 1000)), "{text}");
        }
        assert_eq!(["", "7", "soon", "1970-01-02T09:00"].map(parse), [None; 4]);
    }
}
