//! Functions of dates and times.

use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::ColumnType;

use super::{Call, patterns, time_parts};
use crate::calendar::{
    self, Date, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, Unit, common_year, iso_week,
    iso_weekday, midnight,
};
use crate::function::TimeFunction;
use crate::interval::Interval;
use crate::numeric::{divide_rounding, pow10, rescaler, scale_of};
use crate::value::Value;
use crate::{Error, Result, TimeZone};

/// PostgreSQL counts from 2000, which shows in how it rounds.
const SECONDS_BEFORE_2000: f64 = 946_684_800.0;

pub(super) fn compute(function: TimeFunction, call: &Call) -> Result<ArrayRef> {
    // Units are literals, so any row's will do.
    let literal = |place: usize| call.values[place].texts()(0);
    let unit = || Unit::from_name(literal(0)).ok_or_else(|| Error::unsupported(literal(0)));
    let exact = |place: usize| call.values[place].exact();
    match function {
        TimeFunction::Extract | TimeFunction::DatePart => extract(unit()?, call),
        TimeFunction::DateTrunc if call.result == ColumnType::Interval => {
            time_parts::truncate_interval(unit()?, call)
        }
        TimeFunction::DateTrunc => {
            let (unit, micros) = (unit()?, exact(1));
            let mut named = call.values.get(2).map(zones);
            call.exact(|row| {
                let zone = named.as_mut().map_or(Ok(call.zone), |zone| zone(row))?;
                let offset = zone.offset_at(micros(row));
                let start = truncate(unit, micros(row) + offset);
                // An hour that comes twice stays apart from its twin.
                Ok(if unit < Unit::Day {
                    start - offset
                } else {
                    zone.instant(start)
                })
            })
        }
        TimeFunction::AtTimeZone => at_time_zone(call),
        TimeFunction::DateBin => {
            let (stride, micros, origin) = (call.values[0].intervals(), exact(1), exact(2));
            call.exact(|row| bin(stride(row), micros(row), origin(row)))
        }
        TimeFunction::Age => {
            let (end, start) = (exact(0), exact(1));
            call.intervals(|row| Ok(Interval::age(start(row), end(row), call.zone)))
        }
        TimeFunction::TimeBucket => super::bucket::compute(call),
        TimeFunction::MakeDate | TimeFunction::MakeTime | TimeFunction::MakeTimestamp => {
            time_parts::make_time(call)
        }
        TimeFunction::MakeInterval => time_parts::make_interval(call),
        TimeFunction::JustifyDays | TimeFunction::JustifyHours | TimeFunction::JustifyInterval => {
            time_parts::justify(function, call)
        }
        TimeFunction::RoundSeconds => {
            let (micros, decimals) = (exact(0), exact(1));
            let origin = match call.result {
                ColumnType::Time => 0,
                _ => (SECONDS_BEFORE_2000 * 1e6) as i128,
            };
            call.exact(|row| {
                let step = pow10((6 - decimals(row).clamp(0, 6)) as u8);
                Ok(origin + divide_rounding(micros(row) - origin, step) * step)
            })
        }
        TimeFunction::ToDate => patterns::from_text(call),
        TimeFunction::ToTimestamp if call.values.len() == 2 => patterns::from_text(call),
        TimeFunction::ToTimestamp => {
            let seconds = call.values[0].floats();
            call.exact(|row| {
                if seconds(row).is_nan() {
                    return Err(Error::new("timestamp cannot be NaN"));
                }
                let micros = ((seconds(row) - SECONDS_BEFORE_2000) * 1e6).round_ties_even();
                Ok((micros as i128).saturating_add((SECONDS_BEFORE_2000 * 1e6) as i128))
            })
        }
        TimeFunction::ToChar => patterns::to_char(call),
    }
}

/// Reads the names of zones. Rows mostly have that of the row before.
fn zones(names: &Value) -> impl FnMut(usize) -> Result<TimeZone> {
    let (name, mut last) = (names.texts(), ("UTC", TimeZone::UTC));
    move |row| {
        if name(row) != last.0 {
            last = (name(row), TimeZone::in_expression(name(row))?);
        }
        Ok(last.1)
    }
}

fn at_time_zone(call: &Call) -> Result<ArrayRef> {
    let (micros, is_to_local) = (call.values[1].exact(), call.result == ColumnType::Timestamp);
    if call.types[0] == ColumnType::Interval {
        let offset = call.values[0].intervals();
        return call.exact(|row| match offset(row) {
            Interval {
                months: 0, days: 0, ..
            } if is_to_local => Ok(micros(row) + offset(row).micros()),
            Interval {
                months: 0, days: 0, ..
            } => Ok(micros(row) - offset(row).micros()),
            _ => Err(Error::new(
                "interval time zone must not include months or days",
            )),
        });
    }
    let mut zone = zones(&call.values[0]);
    call.exact(|row| {
        Ok(match is_to_local {
            true => zone(row)?.local(micros(row)),
            false => zone(row)?.instant(micros(row)),
        })
    })
}

fn extract(unit: Unit, call: &Call) -> Result<ArrayRef> {
    let source = &call.values[1];
    let scale = match unit {
        Unit::Second | Unit::Epoch => 6,
        Unit::Millisecond => 3,
        _ => 0,
    };
    let parts = if call.types[1] == ColumnType::Interval {
        let interval = source.intervals();
        call.each(|row| Ok(interval_part(unit, interval(row))))?
    } else if call.types[1] == ColumnType::Time && unit != Unit::Epoch {
        let micros = source.exact();
        call.each(|row| Ok(clock_part(unit, micros(row))))?
    } else {
        let units = source.exact();
        let is_date = call.types[1] == ColumnType::Date;
        let micros_each = if is_date { MICROS_PER_DAY } else { 1 };
        let zone = if unit == Unit::Epoch {
            TimeZone::UTC
        } else {
            call.zone
        };
        call.each(|row| Ok(timestamp_part(unit, zone.local(units(row) * micros_each))))?
    };
    if call.result != ColumnType::Double {
        let rescale = rescaler(scale, scale_of(call.result));
        return call.exact(|row| Ok(rescale(parts[row])));
    }
    // The steps are PostgreSQL's, so that the last bit is too.
    if unit == Unit::Epoch && call.types[1] == ColumnType::Interval {
        let interval = source.intervals();
        return call.floats(|row| {
            let interval = interval(row);
            let days = [
                365.25 * (interval.months / 12) as f64,
                30.0 * (interval.months % 12) as f64,
                interval.days as f64,
            ];
            let seconds = interval.micros() as f64 / 1e6;
            Ok(days.iter().fold(seconds, |sum, days| sum + days * 86_400.0))
        });
    }
    let one = f64::from(10_i32.pow(scale.into()));
    call.floats(|row| {
        Ok(match unit {
            Unit::Second | Unit::Millisecond => {
                let fraction = parts[row] % 1_000_000;
                (parts[row] - fraction) as f64 / one + fraction as f64 / one
            }
            _ => parts[row] as f64 / one,
        })
    })
}

/// Seconds, milliseconds and epochs are given in microseconds.
fn clock_part(unit: Unit, micros: i128) -> i128 {
    match unit {
        Unit::Hour => micros / MICROS_PER_HOUR,
        Unit::Minute => micros / MICROS_PER_MINUTE % 60,
        _ => micros % MICROS_PER_MINUTE,
    }
}

fn timestamp_part(unit: Unit, micros: i128) -> i128 {
    let (days, time) = calendar::split(micros);
    if unit < Unit::Day {
        return clock_part(unit, time);
    }
    let date = Date::from_days(days);
    i128::from(match unit {
        Unit::Day => date.day,
        Unit::Week => iso_week(days).1,
        Unit::Month => date.month,
        Unit::Quarter => (date.month + 2) / 3,
        Unit::Year => common_year(date.year),
        Unit::Decade => date.year.div_euclid(10),
        Unit::Century => common_year((date.year + 99).div_euclid(100)),
        Unit::Millennium => common_year((date.year + 999).div_euclid(1000)),
        Unit::DayOfWeek => iso_weekday(days) % 7,
        Unit::IsoDayOfWeek => iso_weekday(days),
        Unit::DayOfYear => date.day_of_year(),
        Unit::IsoYear => common_year(iso_week(days).0),
        _ => return micros,
    })
}

fn interval_part(unit: Unit, interval: Interval) -> i128 {
    let (years, months) = (interval.months / 12, interval.months % 12);
    match unit {
        Unit::Year => years,
        Unit::Month => months,
        Unit::Day => interval.days,
        // A year is 365.25 days.
        Unit::Epoch => {
            let quarter_days = years * 1461 + 4 * (months * 30 + interval.days);
            quarter_days * (MICROS_PER_DAY / 4) + interval.micros()
        }
        _ => clock_part(unit, interval.micros()),
    }
}

fn truncate(unit: Unit, micros: i128) -> i128 {
    if let Some(length) = unit.micros() {
        return micros - micros.rem_euclid(length);
    }
    let (days, _) = calendar::split(micros);
    let Date { year, month, .. } = Date::from_days(days);
    let (year, month) = match (unit, unit.years()) {
        (Unit::Week, _) => return midnight(days + 1 - iso_weekday(days)),
        (Unit::Decade, _) => (year - year.rem_euclid(10), 1),
        (_, Some(years)) => (year - (year - 1).rem_euclid(years), 1),
        (Unit::Quarter, _) => (year, month - (month - 1) % 3),
        _ => (year, month),
    };
    midnight(Date::first_of(year, month).days())
}

#[inline]
fn bin(stride: Interval, micros: i128, origin: i128) -> Result<i128> {
    if stride.months != 0 {
        return Err(Error::new(
            "timestamps cannot be binned into intervals containing months or years",
        ));
    }
    match stride.days * MICROS_PER_DAY + stride.micros() {
        ..=0 => Err(Error::new("stride must be greater than zero")),
        stride => Ok(micros - calendar::remainder(micros - origin, stride)),
    }
}
