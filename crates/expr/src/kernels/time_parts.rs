//! Builds dates, times and intervals from their parts, and rearranges those of an interval.

use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::ColumnType;

use super::Call;
use crate::calendar::{Date, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, Unit, midnight};
use crate::function::TimeFunction;
use crate::interval::{DAYS_PER_MONTH, Interval};
use crate::value::Value;
use crate::{Error, Result};

/// A date, a time of day, or both.
pub(super) fn make_time(call: &Call) -> Result<ArrayRef> {
    match call.result {
        ColumnType::Date => {
            let days = days(call.values);
            call.exact(|row| days(row).map(i128::from))
        }
        ColumnType::Time => call.exact(time_of_day(call.values)),
        _ => {
            let (days, time) = (days(call.values), time_of_day(&call.values[3..]));
            call.exact(|row| Ok(midnight(days(row)?) + time(row)?))
        }
    }
}

fn days(values: &[Value]) -> impl Fn(usize) -> Result<i64> {
    let parts = [0, 1, 2].map(|place| values[place].exact());
    move |row| {
        let [year, month, day] = parts.each_ref().map(|part| part(row) as i64);
        Date::checked(year, month, day)
            .map(Date::days)
            .ok_or_else(|| {
                Error::new(format!(
                    "date field value out of range: {year}-{month:02}-{day:02}"
                ))
            })
    }
}

fn time_of_day(values: &[Value]) -> impl Fn(usize) -> Result<i128> {
    let (hours, minutes, seconds) = (values[0].exact(), values[1].exact(), values[2].floats());
    move |row| {
        let (hour, minute, second) = (hours(row), minutes(row), seconds(row));
        let micros = (second * 1e6).round_ties_even();
        let is_valid = hour >= 0 && (0..60).contains(&minute) && (0.0..=60e6).contains(&micros);
        (is_valid.then(|| hour * MICROS_PER_HOUR + minute * MICROS_PER_MINUTE + micros as i128))
            .filter(|&time| time <= MICROS_PER_DAY)
            .ok_or_else(|| {
                Error::new(format!(
                    "time field value out of range: {hour}:{minute:02}:{second:02}"
                ))
            })
    }
}

/// Of years, months, weeks, days, hours, minutes and seconds, of which the last may be left out.
pub(super) fn make_interval(call: &Call) -> Result<ArrayRef> {
    let parts = [0, 1, 2, 3, 4, 5].map(|place| call.values.get(place).map(Value::exact));
    let seconds = call.values.get(6).map(Value::floats);
    call.intervals(|row| {
        let [years, months, weeks, days, hours, minutes] =
            (parts.each_ref()).map(|part| part.as_ref().map_or(0, |part| part(row)));
        let micros = seconds.as_ref().map_or(0.0, |seconds| seconds(row) * 1e6);
        if micros.is_nan() || micros.abs() > i64::MAX as f64 {
            return Err(call.out_of_range());
        }
        let time = hours * MICROS_PER_HOUR + minutes * MICROS_PER_MINUTE;
        let time = time + micros.round_ties_even() as i128;
        Ok(Interval::new(12 * years + months, 7 * weeks + days, time))
    })
}

pub(super) fn justify(function: TimeFunction, call: &Call) -> Result<ArrayRef> {
    let interval = call.values[0].intervals();
    let carried = |large: i128, small: i128, each: i128| {
        let all = large * each + small;
        (all / each, all % each)
    };
    call.intervals(|row| {
        let own = interval(row);
        let (mut months, mut days, mut micros) = (own.months, own.days, own.micros());
        if function == TimeFunction::JustifyInterval {
            (months, days) = (0, months * DAYS_PER_MONTH + days);
        }
        if function != TimeFunction::JustifyDays {
            (days, micros) = carried(days, micros, MICROS_PER_DAY);
        }
        if function != TimeFunction::JustifyHours {
            (months, days) = carried(months, days, DAYS_PER_MONTH);
        }
        Ok(Interval::new(months, days, micros))
    })
}

pub(super) fn truncate_interval(unit: Unit, call: &Call) -> Result<ArrayRef> {
    let interval = call.values[1].intervals();
    let towards_zero = |value: i128, step: i128| value - value % step;
    let months_each = match unit {
        Unit::Quarter => 3,
        _ => unit.years().map_or(1, |years| 12 * i128::from(years)),
    };
    call.intervals(|row| {
        let own = interval(row);
        Ok(match unit.micros() {
            Some(MICROS_PER_DAY) => Interval { nanos: 0, ..own },
            Some(step) => Interval::new(own.months, own.days, towards_zero(own.micros(), step)),
            None => Interval::new(towards_zero(own.months, months_each), 0, 0),
        })
    })
}
