//! Reads ISO dates and times, and intervals such as `1 day 02:00`. Other forms are errors.

use sluicedb_rows::ColumnType;

use super::parse::{invalid, quoted, trim};
use crate::calendar::{Date, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_SECOND, Unit, midnight};
use crate::interval::{DAYS_PER_MONTH, Interval};
use crate::{Error, Result, TimeZone};

enum Zone<'a> {
    Absent,
    /// Microseconds ahead of UTC.
    Offset(i128),
    Named(&'a str),
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn eat(&mut self, word: &str) -> bool {
        let start = self.0.get(..word.len());
        let found = start.is_some_and(|start| start.eq_ignore_ascii_case(word));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    fn run(&mut self, accept: impl Fn(&u8) -> bool) -> &'a str {
        let run;
        (run, self.0) = self.0.split_at(self.0.bytes().take_while(accept).count());
        run
    }

    fn skip_spaces(&mut self) -> bool {
        !self.run(u8::is_ascii_whitespace).is_empty()
    }

    fn at_digit(&self) -> bool {
        self.0.starts_with(|c: char| c.is_ascii_digit())
    }

    fn number(&mut self, least_digits: usize, most_digits: usize) -> Option<i64> {
        let digits = self.run(u8::is_ascii_digit);
        let fits = (least_digits..=most_digits).contains(&digits.len());
        digits.parse().ok().filter(|_| fits)
    }

    fn number_after(&mut self, separator: &str) -> Option<i64> {
        self.eat(separator).then(|| self.number(1, 2))?
    }

    /// A point and digits; zero if there is no point.
    fn fraction(&mut self) -> Option<f64> {
        let start = self.0;
        if !self.eat(".") {
            return Some(0.0);
        }
        start[..=self.run(u8::is_ascii_digit).len()].parse().ok()
    }

    fn sign(&mut self) -> Option<i128> {
        [("-", -1), ("+", 1)]
            .into_iter()
            .find_map(|(sign, factor)| self.eat(sign).then_some(factor))
    }

    /// What follows the hours of a time: microseconds, and whether the fields are in range.
    fn minutes_and_seconds(&mut self) -> Option<(i128, bool)> {
        let minutes = self.number_after(":")?;
        let (seconds, fraction) = if self.0.starts_with(':') {
            (self.number_after(":")?, self.fraction()?)
        } else {
            (0, 0.0)
        };
        let micros = i128::from(minutes * 60 + seconds) * MICROS_PER_SECOND
            + (fraction * 1e6).round_ties_even() as i128;
        Some((micros, minutes < 60 && seconds <= 60))
    }

    fn time(&mut self) -> Option<(i128, bool)> {
        let hours = self.number(1, 2)?;
        let (rest, in_range) = self.minutes_and_seconds()?;
        let micros = i128::from(hours) * MICROS_PER_HOUR + rest;
        Some((micros, in_range && micros <= MICROS_PER_DAY))
    }

    fn zone(&mut self) -> Option<Zone<'a>> {
        self.skip_spaces();
        let Some(sign) = self.sign() else {
            let is_name = self.0.starts_with(|c: char| c.is_ascii_alphabetic());
            if !is_name || self.0.eq_ignore_ascii_case("bc") {
                return Some(Zone::Absent);
            }
            return Some(Zone::Named(self.run(u8::is_ascii_graphic)));
        };
        let digits = self.run(u8::is_ascii_digit);
        let number: i64 = digits.parse().ok()?;
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.0.starts_with(':') => (number, self.number_after(":")?),
            1 | 2 => (number, 0),
            4 => (number / 100, number % 100),
            _ => return None,
        };
        let seconds = match self.0.starts_with(':') {
            true => self.number_after(":")?,
            false => 0,
        };
        let size = i128::from((hours * 60 + minutes) * 60 + seconds) * MICROS_PER_SECOND;
        (hours < 16 && minutes < 60 && seconds < 60).then_some(Zone::Offset(sign * size))
    }
}

/// The units of a date, time or timestamp. Only `TIMESTAMPTZ` heeds a zone: its own, or else `zone`.
pub(crate) fn moment(text: &str, column_type: ColumnType, zone: TimeZone) -> Result<i128> {
    Ok(moment_and_form(text, column_type, zone)?.0)
}

/// Also says whether the text has a zone of its own.
pub(crate) fn moment_and_form(
    text: &str,
    column_type: ColumnType,
    zone: TimeZone,
) -> Result<(i128, bool)> {
    let (mut cursor, mut own_zone) = (Cursor(trim(text)), Zone::Absent);
    let mut read = || {
        if column_type == ColumnType::Time && !cursor.0.get(4..).unwrap_or("").starts_with('-') {
            let (time, in_range) = cursor.time()?;
            own_zone = cursor.zone()?;
            return Some(in_range.then_some(time));
        }
        let year = cursor.number(4, 7)?;
        let (month, day) = (cursor.number_after("-")?, cursor.number_after("-")?);
        let has_time = cursor.eat("t") || cursor.skip_spaces() && cursor.at_digit();
        let (time, in_range) = match (has_time, column_type) {
            (true, _) => cursor.time()?,
            (false, ColumnType::Time) => return None,
            (false, _) => (0, true),
        };
        if has_time || !cursor.0.starts_with('-') {
            own_zone = cursor.zone()?;
        }
        cursor.skip_spaces();
        let year = if cursor.eat("bc") { -year } else { year };
        let date = Date::checked(year, month, day).filter(|_| in_range);
        Some(date.map(|date| match column_type {
            ColumnType::Date => date.days().into(),
            ColumnType::Time => time,
            _ => midnight(date.days()) + time,
        }))
    };
    let units = read().filter(|_| cursor.0.is_empty());
    let units = units
        .ok_or_else(|| invalid(text, column_type))?
        .ok_or_else(|| {
            let text = quoted(text);
            Error::new(format!("date/time field value out of range: {text}"))
        })?;
    let zone = match own_zone {
        Zone::Named(name) => TimeZone::in_expression(&name.to_lowercase()).map_err(|unknown| {
            match name.contains('/') {
                true => Error::new(unknown.to_string()),
                false => invalid(text, column_type),
            }
        })?,
        _ => zone,
    };
    let names_zone = !matches!(own_zone, Zone::Absent);
    let units = match (column_type, own_zone) {
        (ColumnType::TimestampTz, Zone::Offset(offset)) => units - offset,
        (ColumnType::TimestampTz, _) => zone.instant(units),
        _ => units,
    };
    Ok((units, names_zone))
}

pub(crate) fn interval(text: &str) -> Result<Interval> {
    read_interval(Cursor(trim(text))).ok_or_else(|| invalid(text, ColumnType::Interval))
}

fn read_interval(mut cursor: Cursor) -> Option<Interval> {
    let mut total = Interval::default();
    let mut seen = 0_u32;
    // Each unit may be given once, and a clock time gives all those below a day.
    let mut claim = |units: u32| (seen & units == 0).then(|| seen |= units);
    let clock_units = (1 << Unit::Day as u32) - 1;
    cursor.eat("@");
    cursor.skip_spaces();
    loop {
        let sign = cursor.sign().unwrap_or(1);
        cursor.skip_spaces();
        let has_whole = cursor.at_digit();
        let whole = if has_whole { cursor.number(1, 18)? } else { 0 };
        let part = if has_whole && cursor.0.starts_with(':') {
            let (rest, in_range) = cursor.minutes_and_seconds()?;
            claim(clock_units).filter(|()| in_range)?;
            Interval::new(0, 0, i128::from(whole) * MICROS_PER_HOUR + rest)
        } else {
            if !has_whole && !cursor.0.starts_with('.') {
                return None;
            }
            let fraction = cursor.fraction()?;
            cursor.skip_spaces();
            let unit = match cursor.run(u8::is_ascii_alphabetic) {
                "" if cursor.0.is_empty() => Unit::Second,
                name => Unit::from_name(name)?,
            };
            claim(1 << unit as u32)?;
            amount(whole.into(), fraction, unit)?
        };
        total = total + if sign < 0 { -part } else { part };
        if !cursor.skip_spaces() && !cursor.0.is_empty() && !cursor.at_digit() {
            return None;
        }
        if cursor.0.is_empty() {
            return Some(total);
        }
        if cursor.0.eq_ignore_ascii_case("ago") {
            return Some(-total);
        }
    }
}

/// A fraction of a year is rounded to months; that of any other unit spills down to microseconds.
fn amount(whole: i128, fraction: f64, unit: Unit) -> Option<Interval> {
    let rounded = |fraction: f64, size: i128| (fraction * size as f64).round_ties_even() as i128;
    let spill = |days: i128| {
        let days = fraction * days as f64;
        Interval::new(0, days as i128, rounded(days.fract(), MICROS_PER_DAY))
    };
    Some(match unit {
        Unit::Day => Interval::new(0, whole, 0) + spill(1),
        Unit::Week => Interval::new(0, whole * 7, 0) + spill(7),
        Unit::Month => Interval::new(whole, 0, 0) + spill(DAYS_PER_MONTH),
        _ => match unit.years() {
            Some(years) => {
                let months = i128::from(years) * 12;
                Interval::new(whole * months + rounded(fraction, months), 0, 0)
            }
            None => {
                let micros = unit.micros()?;
                // Half a microsecond is dropped.
                let part = (fraction * micros as f64 - 0.5).ceil() as i128;
                Interval::new(0, 0, whole * micros + part)
            }
        },
    })
}
