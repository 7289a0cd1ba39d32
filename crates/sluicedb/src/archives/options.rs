//! What follows `WITH`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Offset, TimeDelta, Utc};
use chrono_tz::TZ_VARIANTS;
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::{IntervalMonthDayNano, IntervalMonthDayNanoType};
use sluicedb_archive::{Buckets, Period, Value};
use sluicedb_expr::assign;
use sluicedb_rows::ColumnType;

use super::ledger::Location;
use crate::{Error, Result};

const DAY_MICROS: i128 = 86_400_000_000;

#[derive(Clone, Copy)]
pub(crate) struct Options<'a>(&'a BTreeMap<String, String>);

/// A text as a literal of a type would be read.
pub(super) fn literal(text: &str, column_type: ColumnType) -> sluicedb_expr::Result<ArrayRef> {
    let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
    assign(&text, column_type)
}

/// Without its months.
pub(super) fn micros(interval: IntervalMonthDayNano) -> i128 {
    i128::from(interval.days) * DAY_MICROS + i128::from(interval.nanoseconds / 1000)
}

impl<'a> Options<'a> {
    pub(crate) fn new(given: &'a BTreeMap<String, String>, known: &[&str]) -> Result<Self> {
        match given.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::invalid(format_args!(
                "unknown option \"{key}\"; this statement takes {}",
                known.join(", ")
            ))),
            None => Ok(Self(given)),
        }
    }

    pub(crate) fn text(self, key: &str) -> Option<&'a str> {
        self.0.get(key).map(String::as_str)
    }

    fn typed(self, key: &str, column_type: ColumnType) -> Result<Option<ArrayRef>> {
        let value = self
            .text(key)
            .map(|text| literal(text, column_type))
            .transpose();
        value.map_err(|cause| Error::invalid(format_args!("the option \"{key}\": {cause}")))
    }

    pub(super) fn time(self, key: &str) -> Result<Option<DateTime<Utc>>> {
        let time = self.typed(key, ColumnType::TimestampTz)?;
        Ok(time.and_then(|own| Value::of_array(&own, 0)?.as_timestamp_tz()))
    }

    fn interval(self, key: &str) -> Result<Option<IntervalMonthDayNano>> {
        // SQL would take it for seconds, where the user may well mean days.
        if let Some(text) = self
            .text(key)
            .filter(|own| own.trim().parse::<f64>().is_ok())
        {
            return Err(Error::invalid(format_args!(
                "the option \"{key}\" needs a unit, as in '{} days'",
                text.trim()
            )));
        }
        let interval = self.typed(key, ColumnType::Interval)?;
        match interval.map(|own| own.as_primitive::<IntervalMonthDayNanoType>().value(0)) {
            Some(own) if own.months < 0 || micros(own) < 0 => Err(Error::invalid(format_args!(
                "the option \"{key}\" can't be negative"
            ))),
            other => Ok(other),
        }
    }

    /// Months and years count as their longest, so that nothing expires early.
    pub(crate) fn length(self, key: &str) -> Result<Option<Duration>> {
        Ok(self.interval(key)?.map(|own| {
            let days = i128::from(own.months / 12) * 366 + i128::from(own.months % 12) * 31;
            Duration::from_micros(
                (days * DAY_MICROS + micros(own))
                    .try_into()
                    .unwrap_or(u64::MAX),
            )
        }))
    }

    pub(super) fn buckets(self) -> Result<Buckets> {
        let missing = || Error::invalid("a rollup needs WITH (bucket = …), such as '1 hour'");
        let width = self.interval("bucket")?.ok_or_else(missing)?;
        let name = self.text("time_zone").unwrap_or("UTC");
        let period = match (
            width.months,
            micros(width) / DAY_MICROS,
            micros(width) % DAY_MICROS,
        ) {
            (0, 1, 0) if width.days == 1 => Period::Day,
            (0, 7, 0) if width.days == 7 => Period::Week,
            (1, 0, 0) => Period::Month,
            (3, 0, 0) => Period::Quarter,
            (12, 0, 0) => Period::Year,
            (0, ..) => {
                check_ignores_zone(micros(width), name)?;
                return Ok(Buckets::fixed(self.length("bucket")?.unwrap_or_default()));
            }
            _ => {
                return Err(Error::invalid(
                    "a bucket of months must be '1 month', '3 months' or '1 year'",
                ));
            }
        };
        Ok(Buckets::calendar(period, name))
    }

    pub(super) fn location(self) -> Result<Location> {
        let backend = self.text("backend").map(str::to_lowercase);
        match (backend.as_deref(), self.text("url"), self.text("tenant")) {
            (None | Some("parquet"), None, None) => Ok(Location::Local),
            (None | Some("parquet"), ..) => Err(Error::invalid(
                "the options \"url\" and \"tenant\" need backend = 'postgres'",
            )),
            (Some("postgres" | "postgresql"), Some(url), tenant) => Ok(Location::Postgres {
                url: url.to_owned(),
                tenant: tenant.unwrap_or("default").to_owned(),
            }),
            (Some("postgres" | "postgresql"), None, _) => Err(Error::invalid(
                "backend = 'postgres' needs the option \"url\"",
            )),
            _ => Err(Error::invalid(
                "the option \"backend\" must be 'parquet' or 'postgres'",
            )),
        }
    }
}

/// Fixed buckets are counted in UTC, which is right wherever local ones would have the same edges.
fn check_ignores_zone(width: i128, name: &str) -> Result<()> {
    let Some(zone) = TZ_VARIANTS
        .iter()
        .find(|own| own.name().eq_ignore_ascii_case(name))
    else {
        return Err(Error::invalid(format_args!(
            "time zone \"{name}\" is unknown; give an IANA name, such as Europe/Vienna"
        )));
    };
    let offset = |month: i64| {
        (Utc::now() + TimeDelta::days(30 * month))
            .with_timezone(zone)
            .offset()
            .fix()
    };
    match (0..13)
        .all(|month| i128::from(offset(month).local_minus_utc()) * 1_000_000 % width.max(1) == 0)
    {
        true => Ok(()),
        false => Err(Error::invalid(format_args!(
            "buckets of this size are counted in UTC, and would not begin on the local times of \
             {name}; leave time_zone out, or use a day, week, month, quarter or year"
        ))),
    }
}
