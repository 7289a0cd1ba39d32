//! Where a rollup's buckets begin.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, Datelike, Days, Months, NaiveDate, NaiveTime, TimeZone, Utc};
use chrono_tz::{GapInfo, TZ_VARIANTS, Tz};
use serde::{Deserialize, Serialize};

use crate::error::invalid_definition;
use crate::time::{self, DAY, LENGTH_MAX, VALID, moment};
use crate::{Error, Result};

/// A period of the calendar, which begins at a local midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// A day, of however many hours.
    Day,
    /// A week from Monday.
    Week,
    /// A month.
    Month,
    /// Three months from January, April, July or October.
    Quarter,
    /// A year.
    Year,
}

/// The buckets of a rollup. It displays as `15 minutes` or `1 day in Europe/Vienna`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Buckets(Alignment);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Alignment {
    FixedMicros(i64),
    Calendar { period: Period, time_zone: String },
}

impl Buckets {
    /// Buckets of one size, counted from 0001-01-01 UTC, which was a Monday.
    pub fn fixed(size: Duration) -> Self {
        Self(Alignment::FixedMicros(time::length(size)))
    }

    /// Periods in an IANA time zone, such as `UTC` or `Europe/Vienna`.
    pub fn calendar(period: Period, time_zone: &str) -> Self {
        let time_zone = zone(time_zone).map_or(time_zone, |known| known.name());
        let time_zone = time_zone.to_owned();
        Self(Alignment::Calendar { period, time_zone })
    }

    /// The bucket that holds a time. Fails for a size or zone that no rollup can have.
    pub fn bucket_of(&self, time: DateTime<Utc>) -> Result<Range<DateTime<Utc>>> {
        let micros = time.timestamp_micros();
        if !VALID.contains(&micros) {
            return Err(Error::InvalidQuery(format!(
                "{time} is not in the years 1 to 9999"
            )));
        }
        Ok(time::moments(&self.grid()?.bucket(micros)))
    }

    pub(crate) fn grid(&self) -> Result<Grid> {
        match &self.0 {
            &Alignment::FixedMicros(size @ 1..=LENGTH_MAX) => Ok(Grid::Fixed {
                size,
                origin: VALID.start,
            }),
            Alignment::FixedMicros(_) => {
                invalid_definition("a bucket must last from 1 microsecond to 100 years")
            }
            Alignment::Calendar { period, time_zone } => match zone(time_zone) {
                Some(zone) => Ok(Grid::Calendar(*period, zone)),
                None => invalid_definition(format_args!(
                    "time zone \"{time_zone}\" is unknown; give an IANA name, such as Europe/Vienna"
                )),
            },
        }
    }
}

impl fmt::Display for Buckets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Alignment::FixedMicros(size) => f.write_str(&time::spelled(*size)),
            Alignment::Calendar { period, time_zone } => {
                let period = format!("{period:?}").to_lowercase();
                write!(f, "1 {period} in {time_zone}")
            }
        }
    }
}

fn zone(name: &str) -> Option<Tz> {
    (TZ_VARIANTS.iter().copied()).find(|zone| zone.name().eq_ignore_ascii_case(name))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grid {
    Fixed { size: i64, origin: i64 },
    Calendar(Period, Tz),
}

impl Grid {
    /// The bucket that holds a time.
    pub(crate) fn bucket(self, time: i64) -> Range<i64> {
        let (period, zone) = match self {
            Self::Fixed { size, origin } => {
                let start = time - (time - origin).rem_euclid(size);
                return start..start + size;
            }
            Self::Calendar(period, zone) => (period, zone),
        };
        let mut day = first_day(period, moment(time).with_timezone(&zone).date_naive());
        let mut start = first_instant(zone, day);
        // Where the clock goes back over midnight, a day's first minutes precede the last one's end.
        loop {
            day = following(period, day);
            let end = first_instant(zone, day);
            if time < end {
                return start..end;
            }
            start = end;
        }
    }

    pub(crate) fn floor(self, time: i64) -> i64 {
        self.bucket(time).start
    }

    pub(crate) fn ceil(self, time: i64) -> i64 {
        self.bucket(time - 1).end
    }

    /// The whole buckets that a span touches.
    pub(crate) fn widen(self, span: &Range<i64>) -> Range<i64> {
        self.floor(span.start)..self.ceil(span.end)
    }

    /// The start of the bucket that holds `time`, and every edge after it.
    pub(crate) fn edges_from(self, time: i64) -> impl Iterator<Item = i64> {
        std::iter::successors(Some(self.floor(time)), move |&edge| {
            Some(self.bucket(edge).end)
        })
    }

    /// How many buckets there are between two edges.
    pub(crate) fn count(self, span: &Range<i64>) -> u64 {
        let size = self.usual_size();
        ((span.end - span.start + size / 2) / size).unsigned_abs()
    }

    pub(crate) fn usual_size(self) -> i64 {
        const YEAR: i64 = 146_097 * DAY / 400;
        match self {
            Self::Fixed { size, .. } => size,
            Self::Calendar(Period::Day, _) => DAY,
            Self::Calendar(Period::Week, _) => 7 * DAY,
            Self::Calendar(Period::Month, _) => YEAR / 12,
            Self::Calendar(Period::Quarter, _) => YEAR / 4,
            Self::Calendar(Period::Year, _) => YEAR,
        }
    }

    /// Whether each bucket of `finer` lies within one of these. Zones are compared around `now`.
    pub(crate) fn nests(self, finer: Self, now: i64) -> bool {
        match (self, finer) {
            (Self::Fixed { size, .. }, Self::Fixed { size: part, .. }) => size % part == 0,
            (Self::Calendar(period, _), Self::Calendar(part, _))
                if part > period || (part == Period::Week && period != part) =>
            {
                false
            }
            _ => {
                let edges = self.edges_from(now - 366 * DAY).take(2 * 366);
                let mut edges = edges.take_while(|&edge| edge < now + 4 * 366 * DAY);
                edges.all(|edge| finer.floor(edge) == edge)
            }
        }
    }
}

fn first_day(period: Period, day: NaiveDate) -> NaiveDate {
    let months = match period {
        Period::Day => return day,
        Period::Week => return day - Days::new(day.weekday().num_days_from_monday().into()),
        Period::Month => 0,
        Period::Quarter => day.month0() % 3,
        Period::Year => day.month0(),
    };
    day - Days::new(day.day0().into()) - Months::new(months)
}

fn following(period: Period, first: NaiveDate) -> NaiveDate {
    match period {
        Period::Day => first + Days::new(1),
        Period::Week => first + Days::new(7),
        Period::Month => first + Months::new(1),
        Period::Quarter => first + Months::new(3),
        Period::Year => first + Months::new(12),
    }
}

/// Midnight may be skipped, or come twice.
fn first_instant(zone: Tz, day: NaiveDate) -> i64 {
    let midnight = day.and_time(NaiveTime::MIN);
    (zone.from_local_datetime(&midnight).earliest())
        .or_else(|| GapInfo::new(&midnight, &zone)?.end)
        .map_or(midnight.and_utc().timestamp_micros(), |first| {
            first.timestamp_micros()
        })
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, Utc};

    use super::{Buckets, Period};
    use crate::time::{iso, micros};

    #[test]
    fn a_skipped_or_doubled_midnight_means_the_first_instant() {
        for case in [
            "America/Sao_Paulo 2018-11-04T12:00:00Z 2018-11-04T03:00:00Z 2018-11-05T02:00:00Z",
            "America/Havana 2023-11-05T05:30:00Z 2023-11-05T04:00:00Z 2023-11-06T05:00:00Z",
            "America/St_Johns 2005-10-30T03:00:00Z 2005-10-30T02:30:00Z 2005-10-31T03:30:00Z",
            "Pacific/Apia 2011-12-30T09:00:00Z 2011-12-29T10:00:00Z 2011-12-30T10:00:00Z",
            "Pacific/Apia 2011-12-30T10:00:00Z 2011-12-30T10:00:00Z 2011-12-31T10:00:00Z",
        ] {
            let parts: Vec<_> = case.split(' ').collect();
            let days = Buckets::calendar(Period::Day, parts[0]);
            let day = days.bucket_of(parts[1].parse().unwrap()).unwrap();
            assert_eq!(
                [day.start, day.end].map(micros).map(iso),
                parts[2..],
                "{case}"
            );
        }
    }

    #[test]
    fn a_time_beyond_the_calendar_or_an_unknown_zone_has_no_bucket() {
        for (zone, time, cause) in [
            ("UTC", DateTime::<Utc>::MAX_UTC, "years 1 to 9999"),
            ("UTC", DateTime::<Utc>::MIN_UTC, "years 1 to 9999"),
            ("Mars/Olympus", DateTime::UNIX_EPOCH, "is unknown"),
        ] {
            let error = Buckets::calendar(Period::Year, zone)
                .bucket_of(time)
                .unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
