//! Times as they are stored: microseconds since 1970, in UTC.

use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

/// The longest bucket, lag, look-back or period.
pub(crate) const LENGTH_MAX: i64 = 36_525 * DAY;

/// The years 1 to 9999, in which rows may lie.
pub(crate) const VALID: Range<i64> = -719_162 * DAY..2_932_897 * DAY;

/// Wider than any bucket that holds a valid time. No arithmetic with a length overflows in it.
pub(crate) const ALWAYS: Range<i64> = VALID.start - 2 * LENGTH_MAX..VALID.end + 2 * LENGTH_MAX;

/// A time from a caller. Beyond [`ALWAYS`] all times mean the same.
pub(crate) fn micros(time: DateTime<Utc>) -> i64 {
    time.timestamp_micros().clamp(ALWAYS.start, ALWAYS.end)
}

pub(crate) fn moment(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or(match micros {
        ..0 => DateTime::<Utc>::MIN_UTC,
        _ => DateTime::<Utc>::MAX_UTC,
    })
}

pub(crate) fn moments(span: &Range<i64>) -> Range<DateTime<Utc>> {
    moment(span.start)..moment(span.end)
}

pub(crate) fn span(range: &Range<DateTime<Utc>>) -> Range<i64> {
    micros(range.start)..micros(range.end)
}

pub(crate) fn length(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

pub(crate) fn duration(length: i64) -> Duration {
    Duration::from_micros(length.unsigned_abs())
}

pub(crate) fn iso(micros: i64) -> String {
    moment(micros).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

/// A length in the largest unit that divides it.
pub(crate) fn spelled(length: i64) -> String {
    let units = [
        (DAY, "day"),
        (3600 * SECOND, "hour"),
        (60 * SECOND, "minute"),
        (SECOND, "second"),
    ];
    let fitting = units.into_iter().find(|(unit, _)| length % unit == 0);
    let (unit, name) = fitting.unwrap_or((1, "microsecond"));
    match length / unit {
        1 => format!("1 {name}"),
        count => format!("{count} {name}s"),
    }
}

pub(crate) fn overlap(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    a.start.max(b.start)..a.end.min(b.end)
}
