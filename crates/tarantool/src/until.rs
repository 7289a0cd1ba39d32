//! The option `until`: a point in the past at which a source ends.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Utc};
use sluicedb_xlog::{Transaction, VClock};

use crate::time::parse_timestamp;

#[derive(Clone, Debug)]
pub(crate) enum Until {
    /// The last LSN of each replica that is named. The others go on until these are all reached.
    Position(Vec<(u32, u64)>),
    Time(DateTime<Utc>),
}

impl FromStr for Until {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains('{') {
            return parse_timestamp(text).map(Self::Time).ok_or_else(|| {
                format!(
                    "\"{text}\" is neither a vclock such as {{1: 120}} nor a time such as \
                     2026-05-31 12:00:00"
                )
            });
        }
        // An offset is shown with this prefix, and may be pasted from there.
        let text = text.trim().trim_start_matches("vclock:");
        let vclock: VClock = text.parse().map_err(|error| format!("{error}"))?;
        // A vclock can't tell an explicit 0 from a replica that is not named.
        let named = (text.split(['{', ',']))
            .filter_map(|component| component.split_once(':')?.0.trim().parse().ok());
        Ok(Self::Position(
            named.map(|id| (id, vclock.get(id))).collect(),
        ))
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(bounds) => bounds.iter().copied().collect::<VClock>().fmt(f),
            Self::Time(time) => time.fmt(f),
        }
    }
}

/// A time as rows carry it.
pub(crate) fn unix_seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp() as f64 + f64::from(time.timestamp_subsec_nanos()) / 1e9
}

/// Whether a snapshot is sure to hold nothing that a scan up to `bounds` leaves out.
pub(crate) fn is_within(snapshot: &VClock, bounds: &[(u32, u64)]) -> bool {
    let is_named = |replica| bounds.iter().any(|&(id, _)| id == replica);
    let has_others = (snapshot.without_local().iter()).any(|(id, _)| !is_named(id));
    bounds.iter().all(|&(id, lsn)| snapshot.get(id) <= lsn)
        && (!has_others || bounds.iter().any(|&(id, lsn)| snapshot.get(id) < lsn))
}

/// Sorts transactions into those before `until` and those after it.
pub(crate) struct Scan {
    until: Until,
    /// A bit for each replica that has had a transaction left out.
    passed: u32,
}

impl Scan {
    pub(crate) fn new(until: Until) -> Self {
        Self { until, passed: 0 }
    }

    /// Whether no later transaction can be included, once all up to `position` have been.
    pub(crate) fn is_over(&self, position: &VClock) -> bool {
        match &self.until {
            Until::Position(bounds) => (bounds.iter())
                .all(|&(id, lsn)| position.get(id) >= lsn || self.passed & (1 << id) != 0),
            Until::Time(_) => self.passed != 0,
        }
    }

    pub(crate) fn includes(&mut self, transaction: &Transaction<'_>, position: &VClock) -> bool {
        let replicas = (transaction.rows()).fold(0, |replicas, row| replicas | 1 << row.replica_id);
        let is_later = match &self.until {
            Until::Position(bounds) => transaction
                .rows()
                .any(|row| (bounds.iter()).any(|&(id, lsn)| id == row.replica_id && row.lsn > lsn)),
            Until::Time(time) => transaction.last().timestamp > unix_seconds(*time),
        };
        let is_included = !is_later && self.passed & replicas == 0 && !self.is_over(position);
        if !is_included {
            self.passed |= replicas;
        }
        is_included
    }
}
