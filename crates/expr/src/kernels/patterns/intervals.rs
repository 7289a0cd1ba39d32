//! How a pattern prints an interval or a time of day.

use std::fmt::Write;

use super::refused;
use super::timestamps::{Pattern, Piece};
use crate::Result;
use crate::calendar::{MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND};
use crate::interval::Interval;

pub(crate) struct IntervalPattern<'a>(Pattern<'a>);

impl<'a> IntervalPattern<'a> {
    pub(crate) fn parse(pattern: &'a str) -> Result<Self> {
        let pattern = Pattern::parse("to_char", pattern)?;
        for piece in &pattern.0 {
            if let Piece::Field {
                keyword, written, ..
            } = *piece
                && !matches!(keyword, "AM" | "PM")
                && number(keyword, Interval::default()).is_none()
            {
                return Err(refused("for an interval, to_char", written));
            }
        }
        Ok(Self(pattern))
    }

    pub(super) fn write(&self, interval: Interval, out: &mut String) {
        for piece in &self.0.0 {
            match *piece {
                Piece::Text(text) | Piece::Quoted(text) => out.push_str(text),
                Piece::Field {
                    keyword,
                    written,
                    is_padded,
                    ..
                } => match number(keyword, interval) {
                    Some((value, width)) => {
                        let is_fraction = matches!(keyword, "MS" | "US");
                        let width = if is_padded || is_fraction { width } else { 0 };
                        let _ = write!(out, "{value:0width$}");
                    }
                    None => {
                        let is_afternoon = interval.micros() / MICROS_PER_HOUR % 24 >= 12;
                        let half = if is_afternoon { "PM" } else { "AM" };
                        match written == keyword {
                            true => out.push_str(half),
                            false => out.push_str(&half.to_ascii_lowercase()),
                        }
                    }
                },
            }
        }
    }
}

/// A field's value and its width, which for some includes the sign.
fn number(keyword: &str, interval: Interval) -> Option<(i128, usize)> {
    let micros = interval.micros();
    let hours = micros / MICROS_PER_HOUR;
    let two_digits = |value: i128| (value, 2 + usize::from(value < 0));
    Some(match keyword {
        "MM" => two_digits(interval.months % 12),
        "DD" => (interval.days, 2),
        "HH24" => two_digits(hours),
        "HH12" | "HH" if hours % 12 == 0 => (12, two_digits(hours).1),
        "HH12" | "HH" => two_digits(hours % 12),
        "MI" => two_digits(micros / MICROS_PER_MINUTE % 60),
        "SS" => two_digits(micros / MICROS_PER_SECOND % 60),
        "MS" => (micros % MICROS_PER_SECOND / 1000, 3),
        "US" => (micros % MICROS_PER_SECOND, 6),
        _ => return None,
    })
}
