//! A point in a journal's past, and which snapshots and transactions come before it.

use std::path::Path;
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use std::{fmt, fs};

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use sluicedb_xlog::{Entry, Follower, Reader, Row, Transaction, VClock};

/// A lower number, a time before 2001, is far more likely meant as an LSN.
const SECONDS_MIN: i64 = 1_000_000_000;

/// A point in a journal's past.
///
/// As text it is a vclock such as `{1: 120}`, or a time: RFC 3339 or `YYYY-MM-DD HH:MM:SS`, in UTC
/// unless it has a zone, or seconds since 1970 as listings show them.
///
/// - A vclock bounds the replicas that it names, in text also with an LSN of 0. Rows of the others
///   are taken until all the bounds are reached.
/// - A time lies before the first transaction that the log dates later.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Until(Point);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Point {
    /// The last LSN of each replica that is named.
    Position(Vec<(u32, u64)>),
    Time(DateTime<Utc>),
}

/// A text is not an [`Until`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseUntilError(String);

impl From<VClock> for Until {
    fn from(vclock: VClock) -> Self {
        Self(Point::Position(vclock.iter().collect()))
    }
}

impl From<SystemTime> for Until {
    fn from(time: SystemTime) -> Self {
        Self(Point::Time(time.into()))
    }
}

impl FromStr for Until {
    type Err = ParseUntilError;

    fn from_str(text: &str) -> Result<Self, ParseUntilError> {
        if !text.contains('{') {
            return parse_time(text)
                .map(|time| Self(Point::Time(time)))
                .ok_or_else(|| {
                    ParseUntilError(format!(
                        "\"{text}\" is neither a vclock such as {{1: 120}} nor a time such as \
                         2026-05-31 12:00:00"
                    ))
                });
        }
        // A source's offset is shown with this prefix, and may be pasted from there.
        let text = text.trim().trim_start_matches("vclock:");
        let vclock = VClock::from_str(text).map_err(|error| ParseUntilError(error.to_string()))?;
        // A vclock can't tell an explicit 0 from a replica that is not named.
        let named = (text.split(['{', ',']))
            .filter_map(|component| component.split_once(':')?.0.trim().parse().ok());
        Ok(Self(Point::Position(
            named.map(|id| (id, vclock.get(id))).collect(),
        )))
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Point::Position(bounds) => {
                let bounds: Vec<_> = bounds
                    .iter()
                    .map(|(id, lsn)| format!("{id}: {lsn}"))
                    .collect();
                write!(f, "{{{}}}", bounds.join(", "))
            }
            Point::Time(time) => write!(f, "{}Z", time.naive_utc()),
        }
    }
}

impl Until {
    /// The time, if it is one.
    pub fn time(&self) -> Option<SystemTime> {
        match self.0 {
            Point::Position(_) => None,
            Point::Time(time) => Some(time.into()),
        }
    }

    /// Whether a snapshot is sure to hold nothing that a [`Cutoff`] leaves out. `logs` is the
    /// directory of the xlogs, which help to date it.
    #[doc(hidden)]
    pub fn is_after(&self, snapshot: &Entry, logs: &Path) -> bool {
        let vclock = &snapshot.header.vclock;
        match &self.0 {
            Point::Position(bounds) => {
                let is_named = |replica| bounds.iter().any(|&(id, _)| id == replica);
                let has_others = vclock.without_local().iter().any(|(id, _)| !is_named(id));
                bounds.iter().all(|&(id, lsn)| vclock.get(id) <= lsn)
                    && (!has_others || bounds.iter().any(|&(id, lsn)| vclock.get(id) < lsn))
            }
            // The rows of a snapshot can't date it: they carry the time of the process's first one.
            Point::Time(time) => {
                let is_by = |bound: f64| bound > 0.0 && bound <= unix_seconds(*time);
                vclock.is_empty()
                    || next_write_time(vclock, logs).is_some_and(is_by)
                    || file_time(&snapshot.path).is_some_and(is_by)
            }
        }
    }
}

/// An [`Until`] for judging each row on its own.
#[derive(Clone)]
pub(crate) enum RowBound {
    Position(Box<VClock>),
    Time(f64),
}

impl RowBound {
    pub(crate) fn new(until: Until) -> Self {
        match until.0 {
            Point::Position(bounds) => Self::Position(Box::new(bounds.into_iter().collect())),
            Point::Time(time) => Self::Time(unix_seconds(time)),
        }
    }

    #[inline]
    pub(crate) fn is_reached_by(&self, row: &Row<'_>) -> bool {
        match self {
            Self::Position(vclock) => !vclock.covers(row),
            Self::Time(time) => row.timestamp >= *time,
        }
    }

    #[inline]
    pub(crate) fn covers(&self, row: &Row<'_>) -> bool {
        match self {
            Self::Position(vclock) => vclock.covers(row),
            Self::Time(time) => row.timestamp <= *time,
        }
    }
}

fn next_write_time(after: &VClock, logs: &Path) -> Option<f64> {
    let mut follower = Follower::open(logs, after.clone()).ok()?;
    Some(follower.poll().ok()??.first().timestamp)
}

fn file_time(snapshot: &Path) -> Option<f64> {
    let modified = fs::metadata(snapshot).ok()?.modified().ok()?;
    let modified = modified
        .duration_since(SystemTime::UNIX_EPOCH)
        .ok()?
        .as_secs_f64();
    let not_before = Reader::open(snapshot).ok()?.next_row().ok()??.timestamp;
    // A copy is younger than its original, unless a tool has reset its time.
    (modified + 1.0 >= not_before).then_some(modified)
}

fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    if let Ok(seconds) = text.trim().parse::<f64>() {
        let since = Duration::try_from_secs_f64(seconds).ok()?;
        let whole = i64::try_from(since.as_secs()).ok();
        return DateTime::from_timestamp(
            whole.filter(|whole| *whole >= SECONDS_MIN)?,
            since.subsec_nanos(),
        );
    }
    let (date, rest) = NaiveDate::parse_and_remainder(text.trim(), "%Y-%m-%d").ok()?;
    let (time, zone) = match rest {
        "" => (NaiveTime::MIN, ""),
        _ => NaiveTime::parse_and_remainder(rest.strip_prefix(['T', 't', ' '])?, "%H:%M:%S%.f")
            .ok()?,
    };
    if zone.is_empty() {
        return Some(date.and_time(time).and_utc());
    }
    let text = format!("{date} {time} {}", zone.trim_start());
    Some(
        DateTime::parse_from_str(&text, "%F %T%.f %#z")
            .ok()?
            .to_utc(),
    )
}

fn unix_seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9
}

/// Sorts the transactions of a log into those before an [`Until`] and those after it.
///
/// Its methods take the position after all that the caller has included.
#[derive(Debug, Clone)]
#[doc(hidden)]
pub struct Cutoff {
    point: Point,
    /// A bit for each replica that has had a transaction left out.
    passed: u32,
}

impl Cutoff {
    /// Starts before the first transaction that the caller reads.
    pub fn new(until: Until) -> Self {
        Self {
            point: until.0,
            passed: 0,
        }
    }

    /// Whether no later transaction can be included.
    pub fn is_over(&self, included: &VClock) -> bool {
        match &self.point {
            Point::Position(bounds) => (bounds.iter())
                .all(|&(id, lsn)| included.get(id) >= lsn || self.passed & (1 << id) != 0),
            Point::Time(_) => self.passed != 0,
        }
    }

    /// Whether the next transaction of the log lies before the point.
    pub fn includes(&mut self, transaction: &Transaction<'_>, included: &VClock) -> bool {
        let replicas = (transaction.rows()).fold(0, |replicas, row| replicas | 1 << row.replica_id);
        let is_later = match &self.point {
            Point::Position(bounds) => (transaction.rows())
                .any(|row| (bounds.iter()).any(|&(id, lsn)| id == row.replica_id && row.lsn > lsn)),
            Point::Time(time) => transaction.last().timestamp > unix_seconds(*time),
        };
        let is_included = !is_later && self.passed & replicas == 0 && !self.is_over(included);
        if !is_included {
            self.passed |= replicas;
        }
        is_included
    }
}
