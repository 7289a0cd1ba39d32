//! Reads a date and a time by a pattern. As in PostgreSQL, any separator stands for another, a text
//! may end early or go on after the pattern, and a part of a date that is 0 or left out is the first.

use super::refused;
use super::timestamps::{MONTHS, Pattern, Piece, WEEKDAYS};
use crate::calendar::{Date, MICROS_PER_SECOND, iso_weekday, midnight};
use crate::text::parse::quoted;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Year,
    Month,
    Day,
    IsoYear,
    IsoWeek,
    IsoWeekday,
    Weekday,
    Hour,
    Afternoon,
    Minute,
    Second,
    Micros,
}

type Parts = [Option<i64>; Part::Micros as usize + 1];

#[derive(Clone, Copy)]
enum Form {
    /// This many where more digits follow at once, or else all that there are.
    Digits(usize),
    /// Its place, from 1, among these or their first three letters.
    Name(&'static [&'static str], Option<usize>),
}

enum Step {
    Separator,
    AnyCharacter,
    Field {
        keyword: &'static str,
        part: Part,
        form: Form,
        has_fixed_width: bool,
    },
}

pub(crate) struct Reader {
    steps: Vec<Step>,
    has_iso_weeks: bool,
    has_twelve_hours: bool,
}

fn field(keyword: &str) -> Option<(Part, Form)> {
    use Form::{Digits, Name};
    Some(match keyword {
        "YYYY" => (Part::Year, Digits(4)),
        "YY" => (Part::Year, Digits(2)),
        "MM" => (Part::Month, Digits(2)),
        "MONTH" => (Part::Month, Name(&MONTHS, None)),
        "MON" => (Part::Month, Name(&MONTHS, Some(3))),
        "DD" => (Part::Day, Digits(2)),
        "IYYY" => (Part::IsoYear, Digits(4)),
        "IW" => (Part::IsoWeek, Digits(2)),
        "ID" => (Part::IsoWeekday, Digits(1)),
        "DAY" => (Part::Weekday, Name(&WEEKDAYS, None)),
        "DY" => (Part::Weekday, Name(&WEEKDAYS, Some(3))),
        "HH24" | "HH12" | "HH" => (Part::Hour, Digits(2)),
        "AM" | "PM" => (Part::Afternoon, Name(&["AM", "PM"], None)),
        "MI" => (Part::Minute, Digits(2)),
        "SS" => (Part::Second, Digits(2)),
        "MS" => (Part::Micros, Digits(3)),
        "US" => (Part::Micros, Digits(6)),
        _ => return None,
    })
}

fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t'..='\r')
}

fn is_separator(character: char) -> bool {
    is_space(character) || character.is_ascii_punctuation()
}

fn starts_with_digit(piece: &Piece) -> bool {
    match *piece {
        Piece::Text(text) | Piece::Quoted(text) => {
            text.starts_with(|own: char| own.is_ascii_digit())
        }
        Piece::Field { keyword, .. } => matches!(field(keyword), Some((_, Form::Digits(_)))),
    }
}

impl Reader {
    pub(crate) fn new(function: &str, pattern: &str) -> Result<Self> {
        let mut pieces = Pattern::parse(function, pattern)?.0;
        pieces.retain(|piece| !matches!(piece, Piece::Quoted("")));
        let (mut steps, mut parts, mut has_twelve_hours) = (Vec::new(), Vec::new(), false);
        for (place, piece) in pieces.iter().enumerate() {
            match *piece {
                Piece::Quoted(text) => steps.extend(text.chars().map(|_| Step::AnyCharacter)),
                Piece::Text(text) => {
                    steps.extend(text.chars().map(|own| match is_separator(own) {
                        true => Step::Separator,
                        false => Step::AnyCharacter,
                    }))
                }
                Piece::Field {
                    keyword,
                    written,
                    is_padded,
                    ..
                } => {
                    let (part, form) = field(keyword)
                        .filter(|(part, _)| !parts.contains(part))
                        .ok_or_else(|| refused(function, written))?;
                    parts.push(part);
                    has_twelve_hours |= matches!(keyword, "HH12" | "HH" | "AM" | "PM");
                    let has_fixed_width =
                        is_padded && pieces.get(place + 1).is_some_and(starts_with_digit);
                    steps.push(Step::Field {
                        keyword,
                        part,
                        form,
                        has_fixed_width,
                    });
                }
            }
        }
        let count = |wanted: &[Part]| wanted.iter().filter(|own| parts.contains(own)).count();
        let has_iso_weeks = count(&[Part::IsoYear, Part::IsoWeek, Part::IsoWeekday]) > 0;
        let is_only_weeks = count(&[Part::IsoYear, Part::IsoWeek]) == 2
            && count(&[Part::Year, Part::Month, Part::Day, Part::Weekday]) == 0;
        if has_iso_weeks && !is_only_weeks {
            return Err(refused(function, pattern));
        }
        Ok(Self {
            steps,
            has_iso_weeks,
            has_twelve_hours,
        })
    }

    /// Microseconds since 1970 on the same clock.
    pub(super) fn read(&self, text: &str) -> Result<i128> {
        let parts = self.parts(text)?;
        if self.has_twelve_hours
            && let Some(hour @ (0 | 13..)) = parts[Part::Hour as usize]
        {
            return Err(Error::new(format!(
                "hour \"{hour}\" is invalid for the 12-hour clock"
            )));
        }
        let (day, time) = (self.day(&parts), self.time(&parts));
        let (day, time) = day.zip(time).ok_or_else(|| {
            Error::new(format!(
                "date/time field value out of range: {}",
                quoted(text)
            ))
        })?;
        Ok(midnight(day) + time)
    }

    fn parts(&self, text: &str) -> Result<Parts> {
        let (mut parts, mut rest) = (Parts::default(), text);
        // Spaces that were skipped count towards the text that the pattern has there.
        let mut skipped = skip_spaces(&mut rest);
        for step in &self.steps {
            let Some(next) = rest.chars().next() else {
                break;
            };
            match *step {
                Step::Separator if is_separator(next) => rest = &rest[1..],
                Step::Separator => skipped -= 1,
                Step::AnyCharacter if skipped > 0 => skipped -= 1,
                Step::AnyCharacter => rest = &rest[next.len_utf8()..],
                Step::Field {
                    keyword,
                    part,
                    form,
                    has_fixed_width,
                } => {
                    skip_spaces(&mut rest);
                    let found = match form {
                        Form::Digits(width) => number(rest, keyword, width, has_fixed_width),
                        Form::Name(names, letters) => name(rest, names, letters),
                    };
                    let (value, length) = found.ok_or_else(|| {
                        let (rest, text) = (quoted(rest), quoted(text));
                        Error::new(format!("invalid value {rest} for \"{keyword}\" in {text}"))
                    })?;
                    (parts[part as usize], rest) = (Some(value), &rest[length..]);
                    skipped = skip_spaces(&mut rest);
                }
            }
        }
        Ok(parts)
    }

    fn day(&self, parts: &Parts) -> Option<i64> {
        let given = |part: Part| parts[part as usize].filter(|&value| value != 0);
        if self.has_iso_weeks {
            let week = given(Part::IsoWeek).filter(|&week| week <= 53)?;
            let weekday = Some(given(Part::IsoWeekday).unwrap_or(1)).filter(|&day| day <= 7)?;
            let in_first_week = Date::checked(given(Part::IsoYear)?, 1, 4)?.days();
            return Some(in_first_week - iso_weekday(in_first_week) + 7 * (week - 1) + weekday);
        }
        let [month, day] = [Part::Month, Part::Day].map(|part| given(part).unwrap_or(1));
        Date::checked(given(Part::Year).unwrap_or(-1), month, day).map(Date::days)
    }

    fn time(&self, parts: &Parts) -> Option<i128> {
        let below = |part: Part, end: i64| {
            Some(parts[part as usize].unwrap_or(0)).filter(|&value| value < end)
        };
        let hour = match self.has_twelve_hours {
            true => {
                let is_afternoon = parts[Part::Afternoon as usize] == Some(2);
                below(Part::Hour, 13)? % 12 + 12 * i64::from(is_afternoon)
            }
            false => below(Part::Hour, 24)?,
        };
        let seconds = (hour * 60 + below(Part::Minute, 60)?) * 60 + below(Part::Second, 60)?;
        Some(i128::from(seconds) * MICROS_PER_SECOND + i128::from(below(Part::Micros, 1_000_000)?))
    }
}

fn skip_spaces(rest: &mut &str) -> isize {
    let before = rest.len();
    *rest = rest.trim_start_matches(is_space);
    (before - rest.len()) as isize
}

/// The value that starts the text, and its length there.
fn number(text: &str, keyword: &str, width: usize, is_fixed: bool) -> Option<(i64, usize)> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let length = if is_fixed { width } else { digits };
    let value = i64::from(text[..digits].get(..length)?.parse::<i32>().ok()?);
    let as_fraction = |places: usize| value * 10_i64.pow((places - length.min(width)) as u32);
    let value = match (keyword, length, value) {
        // The year that is nearest to 2020.
        ("YY", ..4, ..70 | 100..520) => value + 2000,
        ("YY", ..4, ..100) => value + 1900,
        ("YY", ..4, _) => value + 1000,
        ("MS" | "US", ..) => as_fraction(6),
        _ => value,
    };
    Some((value, length))
}

fn name(text: &str, names: &[&str], letters: Option<usize>) -> Option<(i64, usize)> {
    (1..).zip(names).find_map(|(place, name)| {
        let name = &name[..letters.unwrap_or(name.len())];
        let is_it = text.get(..name.len())?.eq_ignore_ascii_case(name);
        is_it.then_some((place, name.len()))
    })
}
