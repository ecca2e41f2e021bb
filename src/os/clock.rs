//! The time, in Unix milliseconds.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub const DAY_MS: i64 = 86_400_000;

static START: LazyLock<(Instant, i64)> = LazyLock::new(|| (Instant::now(), wall_ms()));

pub fn wall_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

/// In UTC, counted from 1970.
pub fn today() -> i64 {
    wall_ms() / DAY_MS
}

/// For deadlines, which neither a sleeping laptop nor a clock that is set back may extend.
pub fn now_ms() -> i64 {
    let (instant, wall) = *START;
    wall_ms().max(wall + instant.elapsed().as_millis() as i64)
}

pub fn until(unix_ms: i64) -> Duration {
    Duration::from_millis((unix_ms - now_ms()).max(0) as u64)
}

/// A length of time such as `90m`, in milliseconds.
pub fn parse_span(text: &str) -> Option<u64> {
    span_ms(text)?.try_into().ok()
}

fn span_ms(text: &str) -> Option<i64> {
    let span = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    span.as_millis().try_into().ok()
}

/// When `today` or `yesterday` began in `zone`, seen from `now`.
fn start_of_day(name: &str, now: Timestamp, zone: TimeZone) -> Option<Timestamp> {
    let today = now.to_zoned_datetime(zone.clone()).date();
    let day = match &*name.to_ascii_lowercase() {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        _ => return None,
    };
    Some(day.to_zoned_datetime(zone).ok()?.timestamp())
}

/// RFC 3339, a UTC date, the local `today` or `yesterday`, or an age such as `90m`.
pub fn parse(text: &str) -> Option<i64> {
    let age = || Some(wall_ms() - span_ms(text)?.abs());
    // A time of day without an offset is no date: jiff would drop it.
    let date = || Date::strptime("%Y-%m-%d", text).ok()?.to_zoned_datetime(TimeZone::UTC).ok();
    let instant = text.parse::<Timestamp>().ok().or_else(|| Some(date()?.timestamp()));
    let instant = instant.or_else(|| start_of_day(text, Timestamp::now(), TimeZone::system()));
    instant.map(Timestamp::as_millisecond).or_else(age)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yesterday_began_at_local_midnight_even_if_the_clocks_have_changed_since() {
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        let now = "2026-03-10T02:00:00Z".parse().unwrap();
        let start = |name| start_of_day(name, now, zone.clone()).unwrap().to_string();
        assert_eq!(start("today"), "2026-03-09T04:00:00Z");
        assert_eq!(start("yesterday"), "2026-03-08T05:00:00Z");
    }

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
