//! The proleptic Gregorian calendar. Days and microseconds count from 1970; year 0 is 1 BC.

use std::ops::RangeInclusive;

pub(crate) const MICROS_PER_SECOND: i128 = 1_000_000;
pub(crate) const MICROS_PER_MINUTE: i128 = 60 * MICROS_PER_SECOND;
pub(crate) const MICROS_PER_HOUR: i128 = 60 * MICROS_PER_MINUTE;
pub(crate) const MICROS_PER_DAY: i128 = 24 * MICROS_PER_HOUR;

/// 4714-11-24 BC.
const FIRST_DAY: i128 = -2_440_588;
/// Up to 5874897-12-31.
pub(crate) const DATES: RangeInclusive<i128> = FIRST_DAY..=2_145_042_905;
pub(crate) const TIMESTAMPS: RangeInclusive<i128> = FIRST_DAY * MICROS_PER_DAY..=i64::MAX as i128;

const DAYS_PER_400_YEARS: i64 = 146_097;
/// From 1 March of year 0 to 1970. Counting years from March puts the leap day last.
const DAYS_BEFORE_1970: i64 = 719_468;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub(crate) year: i64,
    pub(crate) month: i64,
    pub(crate) day: i64,
}

impl Date {
    /// A date that exists, in a year numbered as people do: -1 is 1 BC, and there is no 0.
    pub(crate) fn checked(year: i64, month: i64, day: i64) -> Option<Self> {
        let is_year = year != 0 && i32::try_from(year).is_ok();
        let year = if year < 0 { year + 1 } else { year };
        (is_year && (1..=12).contains(&month) && (1..=days_in_month(year, month)).contains(&day))
            .then_some(Self { year, month, day })
    }

    pub(crate) fn first_of(year: i64, month: i64) -> Self {
        let day = 1;
        Self { year, month, day }
    }

    pub(crate) fn from_days(days: i64) -> Self {
        let days = days + DAYS_BEFORE_1970;
        let era = days.div_euclid(DAYS_PER_400_YEARS);
        let in_era = days.rem_euclid(DAYS_PER_400_YEARS);
        let years = (in_era - in_era / 1460 + in_era / 36_524 - in_era / 146_096) / 365;
        let in_year = in_era - (365 * years + years / 4 - years / 100);
        let months = (5 * in_year + 2) / 153;
        Self {
            year: era * 400 + years + i64::from(months >= 10),
            month: (months + 2) % 12 + 1,
            day: in_year - (153 * months + 2) / 5 + 1,
        }
    }

    pub(crate) fn days(self) -> i64 {
        let year = self.year - i64::from(self.month <= 2);
        let years = year.rem_euclid(400);
        let in_year = (153 * ((self.month + 9) % 12) + 2) / 5 + self.day - 1;
        let in_era = 365 * years + years / 4 - years / 100 + in_year;
        year.div_euclid(400) * DAYS_PER_400_YEARS + in_era - DAYS_BEFORE_1970
    }

    /// The day stays, or becomes the last of a shorter month.
    pub(crate) fn add_months(self, months: i64) -> Self {
        let months = self.year * 12 + self.month - 1 + months;
        let (year, month) = (months.div_euclid(12), months.rem_euclid(12) + 1);
        let day = self.day.min(days_in_month(year, month));
        Self { year, month, day }
    }

    pub(crate) fn day_of_year(self) -> i64 {
        self.days() - Self::first_of(self.year, 1).days() + 1
    }
}

pub(crate) fn days_in_month(year: i64, month: i64) -> i64 {
    match month {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// A timestamp's day and its microseconds since midnight.
#[inline]
pub(crate) fn split(micros: i128) -> (i64, i128) {
    let days = match i64::try_from(micros) {
        Ok(micros) => micros.div_euclid(MICROS_PER_DAY as i64),
        Err(_) => micros.div_euclid(MICROS_PER_DAY) as i64,
    };
    (days, remainder(micros, MICROS_PER_DAY))
}

/// How far a time is into its period of some length above 0.
#[inline]
pub(crate) fn remainder(micros: i128, length: i128) -> i128 {
    match (i64::try_from(micros), i64::try_from(length)) {
        // Several times faster than in 128 bits.
        (Ok(micros), Ok(length)) => micros.rem_euclid(length).into(),
        _ => micros.rem_euclid(length),
    }
}

pub(crate) fn midnight(days: i64) -> i128 {
    i128::from(days) * MICROS_PER_DAY
}

/// 1 for Monday to 7 for Sunday.
pub(crate) fn iso_weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7) + 1
}

/// The ISO year and week, which are those of the week's Thursday.
pub(crate) fn iso_week(days: i64) -> (i64, i64) {
    let thursday = Date::from_days(days + 4 - iso_weekday(days));
    (thursday.year, (thursday.day_of_year() + 6) / 7)
}

/// A year as people number it: -1 is 1 BC.
pub(crate) fn common_year(year: i64) -> i64 {
    if year > 0 { year } else { year - 1 }
}

/// A unit of time, or a part of a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

impl Unit {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Microsecond,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Millisecond,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "day" | "days" | "d" => Self::Day,
            "week" | "weeks" | "w" => Self::Week,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "quarter" => Self::Quarter,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "decade" | "decades" => Self::Decade,
            "century" | "centuries" => Self::Century,
            "millennium" | "millennia" => Self::Millennium,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "isoyear" => Self::IsoYear,
            "epoch" => Self::Epoch,
            _ => return None,
        })
    }

    /// The length of a unit up to a day.
    pub(crate) fn micros(self) -> Option<i128> {
        Some(match self {
            Self::Microsecond => 1,
            Self::Millisecond => 1000,
            Self::Second => MICROS_PER_SECOND,
            Self::Minute => MICROS_PER_MINUTE,
            Self::Hour => MICROS_PER_HOUR,
            Self::Day => MICROS_PER_DAY,
            _ => return None,
        })
    }

    /// The length of a unit made of years.
    pub(crate) fn years(self) -> Option<i64> {
        Some(match self {
            Self::Year => 1,
            Self::Decade => 10,
            Self::Century => 100,
            Self::Millennium => 1000,
            _ => return None,
        })
    }
}
