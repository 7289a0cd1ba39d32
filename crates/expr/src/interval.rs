//! Arithmetic on intervals, in parts wide enough that only the final result can overflow.

use std::ops::{Add, Neg};

use datafusion::arrow::datatypes::IntervalMonthDayNano;
use sluicedb_rows::ColumnType;

use crate::calendar::{self, Date, MICROS_PER_DAY};
use crate::{Error, Result, TimeZone};

pub(crate) const NANOS_PER_MICRO: i128 = 1000;
const NANOS_PER_DAY: i128 = MICROS_PER_DAY * NANOS_PER_MICRO;
pub(crate) const DAYS_PER_MONTH: i128 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interval {
    pub(crate) months: i128,
    pub(crate) days: i128,
    pub(crate) nanos: i128,
}

impl Interval {
    pub(crate) fn new(months: i128, days: i128, micros: i128) -> Self {
        let nanos = micros * NANOS_PER_MICRO;
        Self {
            months,
            days,
            nanos,
        }
    }

    /// The months, days and time between two timestamps, as a zone's calendar and clocks have them.
    /// A month that is broken into days has those of the earlier one's.
    pub(crate) fn age(start: i128, end: i128, zone: TimeZone) -> Self {
        if end < start {
            return -Self::age(end, start, zone);
        }
        let [(first, first_time), (last, last_time)] = [start, end].map(|micros| {
            let (days, time) = calendar::split(zone.local(micros));
            (Date::from_days(days), time)
        });
        let (time, lacks_day) = (last_time - first_time, last_time < first_time);
        let mut days = last.day - first.day - i64::from(lacks_day);
        let mut months = 12 * (last.year - first.year) + last.month - first.month;
        while days < 0 {
            days += calendar::days_in_month(first.year, first.month);
            months -= 1;
        }
        Self::new(months.into(), days.into(), time.rem_euclid(MICROS_PER_DAY))
    }

    #[inline]
    pub(crate) fn micros(self) -> i128 {
        match i64::try_from(self.nanos) {
            // Several times faster than in 128 bits.
            Ok(nanos) => (nanos / NANOS_PER_MICRO as i64).into(),
            Err(_) => self.nanos / NANOS_PER_MICRO,
        }
    }

    pub(crate) fn narrow(self) -> Result<IntervalMonthDayNano> {
        match (
            self.months.try_into(),
            self.days.try_into(),
            self.nanos.try_into(),
        ) {
            (Ok(months), Ok(days), Ok(nanos)) => Ok(IntervalMonthDayNano::new(months, days, nanos)),
            _ => Err(Error::out_of_range(ColumnType::Interval)),
        }
    }

    /// The nanoseconds by which intervals compare.
    pub(crate) fn span(self) -> i128 {
        (self.months * DAYS_PER_MONTH + self.days) * NANOS_PER_DAY + self.nanos
    }

    /// The one form shared by all intervals of the same span. These forms sort as spans do.
    pub(crate) fn canonical(self) -> Self {
        let span = self.span();
        let clamp = |part: i128| part.clamp(i32::MIN.into(), i32::MAX.into());
        let months = clamp(span / NANOS_PER_DAY / DAYS_PER_MONTH);
        let days = clamp(span / NANOS_PER_DAY - months * DAYS_PER_MONTH);
        Self {
            months,
            days,
            nanos: span - (months * DAYS_PER_MONTH + days) * NANOS_PER_DAY,
        }
    }

    /// Multiplies or divides each part. Fractions of a month spill into days, and those into time.
    pub(crate) fn scale(self, by: impl Fn(f64) -> f64) -> Result<Self> {
        let to_micro = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let (months, days) = (by(self.months as f64), by(self.days as f64));
        let spilled_days = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled_days - spilled_days.trunc()) * 86_400.0);
        let whole_days = (seconds / 86_400.0).trunc();
        let parts = [
            months.trunc(),
            days.trunc() + whole_days + spilled_days.trunc(),
            (by(self.micros() as f64) + (seconds - whole_days * 86_400.0) * 1e6).round_ties_even(),
        ];
        if !parts.iter().all(|part| part.abs() < 1e19) {
            return Err(Error::out_of_range(ColumnType::Interval));
        }
        let [months, days, micros] = parts.map(|part| part as i128);
        Ok(Self::new(months, days, micros))
    }

    /// Moves a timestamp by the months, then by the days, as a zone's calendar has them; then by the rest.
    #[inline]
    pub(crate) fn after(self, micros: i128, zone: TimeZone) -> i128 {
        match (self.months, self.days) {
            (0, 0) => micros + self.micros(),
            _ => self.on_calendar(micros, zone) + self.micros(),
        }
    }

    fn on_calendar(self, mut micros: i128, zone: TimeZone) -> i128 {
        if self.months != 0 {
            let (days, time) = calendar::split(zone.local(micros));
            let date = Date::from_days(days).add_months(self.months as i64);
            micros = zone.instant(calendar::midnight(date.days()) + time);
        }
        if self.days != 0 {
            micros = zone.instant(zone.local(micros) + self.days * MICROS_PER_DAY);
        }
        micros
    }
}

impl From<IntervalMonthDayNano> for Interval {
    fn from(value: IntervalMonthDayNano) -> Self {
        Self {
            months: value.months.into(),
            days: value.days.into(),
            nanos: value.nanoseconds.into(),
        }
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            months: self.months + other.months,
            days: self.days + other.days,
            nanos: self.nanos + other.nanos,
        }
    }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            months: -self.months,
            days: -self.days,
            nanos: -self.nanos,
        }
    }
}
