//! `time_bucket`, whose buckets are those of rollups.

use std::cell::Cell;

use chrono::{DateTime, NaiveDateTime, TimeZone};
use chrono_tz::{GapInfo, Tz};
use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::ColumnType;

use super::Call;
use crate::calendar::{self, Date, MICROS_PER_DAY, midnight};
use crate::interval::Interval;
use crate::{Error, Result, zone};

/// 0001-01-01, which was a Monday.
const ORIGIN: i128 = -719_162 * MICROS_PER_DAY;

pub(super) fn compute(call: &Call) -> Result<ArrayRef> {
    let (width, micros) = (call.values[0].intervals(), call.values[1].exact());
    match call.types.get(2) {
        None => call.exact(|row| floor(width(row), micros(row), ORIGIN)),
        Some(ColumnType::Text) => {
            let (name, last) = (call.values[2].texts(), Cell::new(Tz::UTC));
            call.exact(|row| {
                if !last.get().name().eq_ignore_ascii_case(name(row)) {
                    last.set(zone::named(name(row))?);
                }
                local_floor(width(row), micros(row), last.get())
            })
        }
        Some(_) => {
            let origin = call.values[2].exact();
            call.exact(|row| floor(width(row), micros(row), origin(row)))
        }
    }
}

fn floor(width: Interval, micros: i128, origin: i128) -> Result<i128> {
    match (width.months, width.days * MICROS_PER_DAY + width.micros()) {
        (0, size @ 1..) => Ok(micros - calendar::remainder(micros - origin, size)),
        (months @ 1.., 0) => {
            let ((day, _), (first_day, time)) = (calendar::split(micros), calendar::split(origin));
            let (date, first) = (Date::from_days(day), Date::from_days(first_day));
            let since = (date.year - first.year) * 12 + date.month - first.month;
            let start = |count: i64| midnight(first.add_months(count).days()) + time;
            let whole = since - since.rem_euclid(months as i64);
            Ok(match start(whole) {
                later if later > micros => start(whole - months as i64),
                start => start,
            })
        }
        (1.., _) => Err(Error::new(
            "a bucket's width can't mix months with days or hours",
        )),
        _ => Err(Error::new("a bucket's width must be greater than zero")),
    }
}

fn local_floor(width: Interval, micros: i128, zone: Tz) -> Result<i128> {
    let out_of_range = || Error::out_of_range(ColumnType::TimestampTz);
    let naive = |micros: i128| -> Option<NaiveDateTime> {
        // Far enough inside chrono's range for any offset.
        let micros = i64::try_from(micros)
            .ok()
            .filter(|own| own.abs() < i64::MAX / 2)?;
        Some(DateTime::from_timestamp_micros(micros)?.naive_utc())
    };
    let local = zone
        .from_utc_datetime(&naive(micros).ok_or_else(out_of_range)?)
        .naive_local();
    let start = floor(width, local.and_utc().timestamp_micros().into(), ORIGIN)?;
    let start = naive(start).ok_or_else(out_of_range)?;
    // A day begins at its first midnight, while an hour that comes twice is two buckets.
    let instants = zone.from_local_datetime(&start);
    let is_part_of_day = width.micros() % MICROS_PER_DAY != 0;
    let instant = (instants.latest())
        .filter(|own| is_part_of_day && i128::from(own.timestamp_micros()) <= micros)
        .or(instants.earliest())
        .or_else(|| GapInfo::new(&start, &zone)?.end);
    Ok(instant.ok_or_else(out_of_range)?.timestamp_micros().into())
}
