//! Time zones: their names, and the way between an instant and what a clock there shows.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use chrono::{DateTime, Offset, TimeZone as _};
use chrono_tz::{TZ_VARIANTS, Tz};
use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::calendar::{self, Date, MICROS_PER_DAY, MICROS_PER_SECOND, iso_weekday, midnight};
use crate::text::parse::quoted;
use crate::{Error, Result};

const SECONDS_PER_HOUR: i32 = 3600;
const OFFSET_HOURS_MAX: i32 = 23;
/// No zone changed before this year.
const FIRST_YEAR: i64 = 1800;
/// The tables of changes end soon after this year, though their last rules go on.
const LAST_YEAR: i64 = 2098;

/// Each with its hours east of Greenwich. They come before the few zones that have the same names.
const ABBREVIATIONS: [(&str, i32); 20] = [
    ("Z", 0),
    ("UTC", 0),
    ("GMT", 0),
    ("WET", 0),
    ("BST", 1),
    ("CET", 1),
    ("MET", 1),
    ("CEST", 2),
    ("EET", 2),
    ("EEST", 3),
    ("JST", 9),
    ("EDT", -4),
    ("EST", -5),
    ("CDT", -5),
    ("CST", -6),
    ("MDT", -6),
    ("MST", -7),
    ("PDT", -7),
    ("PST", -8),
    ("HST", -10),
];

/// A zone of the IANA database, or a fixed offset. It is read as `SET TimeZone` reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TimeZone(Rule);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Named(Tz),
    SecondsEast(i32),
}

impl TimeZone {
    /// The zone of a session that has chosen none.
    pub const UTC: Self = Self(Rule::SecondsEast(0));

    /// Whether it is [`Self::UTC`].
    pub fn is_utc(&self) -> bool {
        *self == Self::UTC
    }

    /// The same values in the type that [`Self::label_type`] gives.
    pub fn label(self, array: &ArrayRef) -> ArrayRef {
        match self.label_type(array.data_type()) {
            same if same == *array.data_type() => array.clone(),
            labelled => cast(array, &labelled).expect("only the label changes"),
        }
    }

    /// The type with this zone on its `TIMESTAMPTZ`, if it has one, as Arrow spells zones.
    pub fn label_type(self, data_type: &DataType) -> DataType {
        match data_type {
            DataType::Timestamp(unit, Some(_)) => {
                let label = match self.0 {
                    Rule::Named(zone) => zone.name().to_owned(),
                    Rule::SecondsEast(east) => {
                        let (sign, minutes) = (if east < 0 { '-' } else { '+' }, east.abs() / 60);
                        format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60)
                    }
                };
                DataType::Timestamp(*unit, Some(label.into()))
            }
            DataType::List(item) => {
                let labelled = self.label_type(item.data_type());
                DataType::List(Arc::new((**item).clone().with_data_type(labelled)))
            }
            other => other.clone(),
        }
    }

    /// The zone on an Arrow type; UTC if it has none that is known.
    pub(crate) fn of_label(data_type: &DataType) -> Self {
        match data_type {
            DataType::Timestamp(_, Some(label)) => match posix_offset(label) {
                // Arrow's offsets count east.
                Some(seconds) => Self(Rule::SecondsEast(seconds)),
                None => Self::from_name(label).unwrap_or_default(),
            },
            DataType::List(item) => Self::of_label(item.data_type()),
            _ => Self::UTC,
        }
    }

    /// A zone as `AT TIME ZONE` and literals name it: perhaps by an abbreviation.
    pub(crate) fn in_expression(name: &str) -> Result<Self> {
        let mut abbreviations = ABBREVIATIONS.iter();
        match abbreviations.find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            Some((_, hours)) => Ok(Self(Rule::SecondsEast(hours * SECONDS_PER_HOUR))),
            None => Self::from_name(name),
        }
    }

    fn from_name(name: &str) -> Result<Self> {
        match posix_offset(name) {
            _ if name.eq_ignore_ascii_case("UTC") => Ok(Self::UTC),
            Some(seconds_west) => Ok(Self(Rule::SecondsEast(-seconds_west))),
            None => named(name).map(|zone| Self(Rule::Named(zone))),
        }
    }

    /// How far clocks are ahead of UTC at an instant, in microseconds.
    #[inline]
    pub(crate) fn offset_at(self, instant: i128) -> i128 {
        let seconds = match self.0 {
            Rule::SecondsEast(seconds) => seconds,
            Rule::Named(zone) => {
                let seconds = within_tables(instant).div_euclid(MICROS_PER_SECOND) as i64;
                let time = DateTime::from_timestamp(seconds, 0).expect("a year of the tables");
                let offset = zone.offset_from_utc_datetime(&time.naive_utc());
                offset.fix().local_minus_utc()
            }
        };
        i128::from(seconds) * MICROS_PER_SECOND
    }

    /// What clocks show at an instant.
    #[inline]
    pub(crate) fn local(self, instant: i128) -> i128 {
        instant + self.offset_at(instant)
    }

    /// When clocks show a time. As in PostgreSQL, of a time that comes twice it is the second, and
    /// one that is skipped is read with the offset before the change.
    pub(crate) fn instant(self, local: i128) -> i128 {
        let after = self.offset_at(local + MICROS_PER_DAY);
        match self.offset_at(local - after) == after {
            true => local - after,
            false => local - self.offset_at(local - MICROS_PER_DAY),
        }
    }
}

pub(crate) fn named(name: &str) -> Result<Tz> {
    let in_any_case = || {
        let mut all = TZ_VARIANTS.iter().copied();
        all.find(|zone| zone.name().eq_ignore_ascii_case(name))
    };
    (name.parse().ok().or_else(in_any_case))
        .ok_or_else(|| Error::invalid(format!("time zone {} not recognized", quoted(name))))
}

/// An instant that has the same offset, and is in a year that the tables cover.
fn within_tables(instant: i128) -> i128 {
    let new_year = |year| Date::first_of(year, 1).days();
    if instant < midnight(new_year(LAST_YEAR)) {
        return instant.max(midnight(new_year(FIRST_YEAR)));
    }
    let calendar_of = |year| {
        (
            iso_weekday(new_year(year)),
            new_year(year + 1) - new_year(year),
        )
    };
    let year = Date::from_days(calendar::split(instant).0).year;
    let mut earlier = (FIRST_YEAR..=LAST_YEAR).rev();
    let twin = earlier.find(|&other| calendar_of(other) == calendar_of(year));
    instant - midnight(new_year(year) - new_year(twin.expect("calendars repeat")))
}

/// The seconds west of Greenwich in a zone such as `UTC+3`, `-05:30` or `<+02>-02`.
fn posix_offset(name: &str) -> Option<i32> {
    let offset = match name.strip_prefix('<') {
        Some(bracketed) => bracketed.split_once('>')?.1,
        None => name.trim_start_matches(|c: char| c.is_ascii_alphabetic()),
    };
    let mut parts = offset.strip_prefix(['+', '-']).unwrap_or(offset).split(':');
    let mut seconds = 0;
    for (size, most) in [(SECONDS_PER_HOUR, OFFSET_HOURS_MAX), (60, 59)] {
        let digits = parts.next().unwrap_or("0");
        let is_plain = digits.bytes().all(|byte| byte.is_ascii_digit());
        seconds += size
            * digits
                .parse()
                .ok()
                .filter(|&n: &i32| is_plain && n <= most)?;
    }
    let sign = if offset.starts_with('-') { -1 } else { 1 };
    parts.next().is_none().then_some(sign * seconds)
}

/// An offset as PostgreSQL writes it: `+02`, `-03:30` or `+01:05:21`.
pub(crate) fn offset_text(micros: i128) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let (sign, seconds) = (
            if micros < 0 { '-' } else { '+' },
            micros.abs() / MICROS_PER_SECOND,
        );
        write!(f, "{sign}{:02}", seconds / 3600)?;
        match (seconds / 60 % 60, seconds % 60) {
            (0, 0) => Ok(()),
            (minutes, 0) => write!(f, ":{minutes:02}"),
            (minutes, seconds) => write!(f, ":{minutes:02}:{seconds:02}"),
        }
    })
}

impl Default for TimeZone {
    fn default() -> Self {
        Self::UTC
    }
}

/// A plain number counts hours east, while `+02:00` and `UTC+2` count west, as in POSIX.
impl FromStr for TimeZone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.parse::<f64>() {
            Ok(hours) if hours.abs() <= OFFSET_HOURS_MAX.into() => {
                Ok(Self(Rule::SecondsEast((hours * 60.0).round() as i32 * 60)))
            }
            _ => Self::from_name(name),
        }
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Rule::Named(zone) => f.write_str(zone.name()),
            Rule::SecondsEast(0) => f.write_str("UTC"),
            Rule::SecondsEast(_) => {
                let east = self.offset_at(0);
                write!(f, "<{}>{}", offset_text(east), offset_text(-east))
            }
        }
    }
}

impl From<TimeZone> for String {
    fn from(zone: TimeZone) -> Self {
        zone.to_string()
    }
}

impl TryFrom<String> for TimeZone {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}
