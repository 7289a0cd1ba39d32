//! Patterns of dates and times, and how they print a timestamp. An unknown letter outside quotes is refused.

use std::fmt::Write;
use std::ops::Range;

use super::refused;
use crate::Result;
use crate::calendar::{self, Date, MICROS_PER_SECOND, common_year, iso_week, iso_weekday};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

pub(super) struct Moment {
    days: i64,
    date: Date,
    micros: i64,
}

impl Moment {
    fn hour(&self) -> i64 {
        self.micros / 3_600_000_000
    }

    fn month(&self) -> &'static str {
        MONTHS[self.date.month as usize - 1]
    }

    fn weekday(&self) -> &'static str {
        WEEKDAYS[iso_weekday(self.days) as usize - 1]
    }
}

#[derive(Clone, Copy)]
pub(super) enum Field {
    /// Padded with zeros to a width, unless `FM` comes first.
    Number(usize, fn(&Moment) -> i64),
    /// Always padded.
    Fraction(usize, fn(&Moment) -> i64),
    /// Padded with spaces unless `FM` comes first, and in the case that the pattern is in.
    Name(usize, fn(&Moment) -> &'static str),
    /// A field of PostgreSQL's that would otherwise be read as two of ours.
    Refused,
}

/// Where one keyword starts another, the longer comes first.
const FIELDS: &[(&str, Field)] = &[
    ("YYYY", Field::Number(4, |m| common_year(m.date.year).abs())),
    (
        "YY",
        Field::Number(2, |m| common_year(m.date.year).abs() % 100),
    ),
    (
        "IYYY",
        Field::Number(4, |m| common_year(iso_week(m.days).0).abs()),
    ),
    ("IW", Field::Number(2, |m| iso_week(m.days).1)),
    ("IYY", Field::Refused),
    (
        "IY",
        Field::Number(2, |m| common_year(iso_week(m.days).0).abs() % 100),
    ),
    ("WW", Field::Number(2, |m| (m.date.day_of_year() + 6) / 7)),
    ("W", Field::Number(1, |m| (m.date.day + 6) / 7)),
    ("IDDD", Field::Refused),
    ("ID", Field::Number(1, |m| iso_weekday(m.days))),
    ("Q", Field::Number(1, |m| (m.date.month + 2) / 3)),
    ("MONTH", Field::Name(9, Moment::month)),
    ("MON", Field::Name(3, |m| &m.month()[..3])),
    ("MM", Field::Number(2, |m| m.date.month)),
    ("DAY", Field::Name(9, Moment::weekday)),
    ("DY", Field::Name(3, |m| &m.weekday()[..3])),
    ("DDD", Field::Number(3, |m| m.date.day_of_year())),
    ("DD", Field::Number(2, |m| m.date.day)),
    ("D", Field::Number(1, |m| iso_weekday(m.days) % 7 + 1)),
    ("HH24", Field::Number(2, Moment::hour)),
    ("HH12", Field::Number(2, |m| (m.hour() + 11) % 12 + 1)),
    ("HH", Field::Number(2, |m| (m.hour() + 11) % 12 + 1)),
    ("MI", Field::Number(2, |m| m.micros / 60_000_000 % 60)),
    ("SSSS", Field::Refused),
    ("SS", Field::Number(2, |m| m.micros / 1_000_000 % 60)),
    ("MS", Field::Fraction(3, |m| m.micros / 1000 % 1000)),
    ("US", Field::Fraction(6, |m| m.micros % 1_000_000)),
    (
        "AM",
        Field::Name(2, |m| if m.hour() < 12 { "AM" } else { "PM" }),
    ),
    (
        "PM",
        Field::Name(2, |m| if m.hour() < 12 { "AM" } else { "PM" }),
    ),
];

pub(super) enum Piece<'a> {
    Text(&'a str),
    Quoted(&'a str),
    Field {
        keyword: &'static str,
        field: Field,
        written: &'a str,
        is_padded: bool,
    },
}

pub(crate) struct Pattern<'a>(pub(super) Vec<Piece<'a>>);

impl<'a> Pattern<'a> {
    pub(crate) fn parse(function: &str, pattern: &'a str) -> Result<Self> {
        let refuse = |rest| refused(function, rest);
        if pattern.is_empty() || pattern.contains('\\') {
            return Err(refuse(pattern));
        }
        let mut pieces = Vec::new();
        let mut rest = pattern;
        while !rest.is_empty() {
            let plain = rest.find(|c: char| c.is_ascii_alphabetic() || c == '"');
            let piece;
            (piece, rest) = match (plain.unwrap_or(rest.len()), rest.strip_prefix('"')) {
                (_, Some(inside)) => {
                    let (text, rest) = inside.split_once('"').unwrap_or((inside, ""));
                    (Piece::Quoted(text), rest)
                }
                (0, _) => field(rest).ok_or_else(|| refuse(rest))?,
                (length, _) => (Piece::Text(&rest[..length]), &rest[length..]),
            };
            pieces.push(piece);
        }
        Ok(Self(pieces))
    }

    /// The span of microseconds around a time in which its text stays the same, or a part of that.
    pub(super) fn same_text_as(&self, micros: i128) -> Range<i128> {
        let has_fraction = |own: &Piece<'_>| {
            matches!(
                own,
                Piece::Field {
                    field: Field::Fraction(..),
                    ..
                }
            )
        };
        let step = if self.0.iter().any(has_fraction) {
            1
        } else {
            MICROS_PER_SECOND
        };
        let start = micros - micros.rem_euclid(step);
        start..start + step
    }

    pub(super) fn write(&self, micros: i128, out: &mut String) {
        let (days, micros) = calendar::split(micros);
        let moment = Moment {
            days,
            date: Date::from_days(days),
            micros: micros as i64,
        };
        for piece in &self.0 {
            let (field, written, is_padded) = match *piece {
                Piece::Text(text) | Piece::Quoted(text) => {
                    out.push_str(text);
                    continue;
                }
                Piece::Field {
                    field,
                    written,
                    is_padded,
                    ..
                } => (field, written, is_padded),
            };
            let start = out.len();
            let _ = match field {
                Field::Number(_, value) if !is_padded => write!(out, "{}", value(&moment)),
                Field::Name(_, name) if !is_padded => out.write_str(name(&moment)),
                Field::Number(width, value) | Field::Fraction(width, value) => {
                    write!(out, "{:0width$}", value(&moment))
                }
                Field::Name(width, name) => write!(out, "{:width$}", name(&moment)),
                Field::Refused => Ok(()),
            };
            if written.starts_with(char::is_lowercase) {
                out[start..].make_ascii_lowercase();
            } else if written.ends_with(char::is_uppercase) {
                out[start..].make_ascii_uppercase();
            }
        }
    }
}

/// The field that starts `text`, and what follows it.
fn field(text: &str) -> Option<(Piece<'_>, &str)> {
    let unpadded = text.strip_prefix("FM").or_else(|| text.strip_prefix("fm"));
    let text = unpadded.unwrap_or(text);
    let (keyword, field, (written, rest)) = FIELDS.iter().find_map(|&(keyword, field)| {
        let (written, rest) = text.split_at_checked(keyword.len())?;
        let lower = keyword.to_ascii_lowercase();
        let may_be_capitalized = matches!(field, Field::Name(3.., _));
        let is_capitalized = written.strip_prefix(&keyword[..1]) == Some(&lower[1..]);
        (written == keyword || written == lower || may_be_capitalized && is_capitalized)
            .then_some((keyword, field, (written, rest)))
    })?;
    let is_padded = unpadded.is_none();
    let piece = Piece::Field {
        keyword,
        field,
        written,
        is_padded,
    };
    (!matches!(field, Field::Refused)).then_some((piece, rest))
}
