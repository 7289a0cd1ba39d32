//! Times written as text.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};

/// Reads RFC 3339, or a date with an optional time and zone. Without a zone it is in UTC.
pub(crate) fn parse_timestamp(text: &str) -> Option<DateTime<Utc>> {
    let (date, rest) = NaiveDate::parse_and_remainder(text.trim(), "%Y-%m-%d").ok()?;
    if rest.is_empty() {
        return Some(date.and_time(NaiveTime::MIN).and_utc());
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    let (time, zone) = NaiveTime::parse_and_remainder(rest, "%H:%M:%S%.f").ok()?;
    match zone.trim_start() {
        "" => Some(NaiveDateTime::new(date, time).and_utc()),
        zone => {
            let zoned = DateTime::parse_from_str(&format!("{date} {time} {zone}"), "%F %T%.f %#z");
            Some(zoned.ok()?.to_utc())
        }
    }
}
