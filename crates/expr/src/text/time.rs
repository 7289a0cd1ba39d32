//! Dates and times in the ISO style, and intervals in the `postgres` style.

use std::fmt::{self, Write};

use super::trim_fraction;
use crate::calendar::{
    self, Date, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND, common_year,
};
use crate::interval::Interval;

pub(super) fn write_date(days: i64, out: &mut String) -> fmt::Result {
    let era = write_day(days, out)?;
    out.write_str(era)
}

pub(super) fn write_timestamp(
    micros: i128,
    zone: impl fmt::Display,
    out: &mut String,
) -> fmt::Result {
    let (days, time) = calendar::split(micros);
    let era = write_day(days, out)?;
    out.push(' ');
    write_time(time, out)?;
    write!(out, "{zone}{era}")
}

/// Returns the era, which comes last of all.
fn write_day(days: i64, out: &mut String) -> Result<&'static str, fmt::Error> {
    let Date { year, month, day } = Date::from_days(days);
    write!(out, "{:04}-{month:02}-{day:02}", common_year(year).abs())?;
    Ok(if year > 0 { "" } else { " BC" })
}

pub(super) fn write_time(micros: i128, out: &mut String) -> fmt::Result {
    let (hours, minutes) = (micros / MICROS_PER_HOUR, micros / MICROS_PER_MINUTE % 60);
    let (seconds, fraction) = (micros / MICROS_PER_SECOND % 60, micros % MICROS_PER_SECOND);
    write!(out, "{hours:02}:{minutes:02}:{seconds:02}.{fraction:06}")?;
    trim_fraction(out);
    Ok(())
}

pub(super) fn write_interval(interval: Interval, out: &mut String) -> fmt::Result {
    let parts = [
        (interval.months / 12, "year"),
        (interval.months % 12, "mon"),
        (interval.days, "day"),
    ];
    // A positive part shows its sign after a negative one.
    let (mut gap, mut plus) = ("", "");
    for (count, unit) in parts.into_iter().filter(|&(count, _)| count != 0) {
        let sign = if count < 0 { "-" } else { plus };
        let plural = if count == 1 { "" } else { "s" };
        write!(out, "{gap}{sign}{} {unit}{plural}", count.abs())?;
        (gap, plus) = (" ", if count < 0 { "+" } else { "" });
    }
    let micros = interval.micros();
    if micros != 0 || gap.is_empty() {
        write!(out, "{gap}{}", if micros < 0 { "-" } else { plus })?;
        write_time(micros.abs(), out)?;
    }
    Ok(())
}
