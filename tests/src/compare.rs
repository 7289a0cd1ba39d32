//! Compares two results as multisets of rows, by value rather than by spelling.

use bigdecimal::BigDecimal;
use chrono::{NaiveDateTime, TimeDelta};
use postgres::Column;
use postgres::types::Type;

use crate::Row;

/// How the values of a column are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Letter by letter.
    Text,
    /// `t` is `true`.
    Boolean,
    /// Whatever the spacing and the order of keys.
    Json,
    /// Integers and decimals.
    Exact,
    /// Bit by bit, except that `-0` is `0`.
    Float,
    /// A decimal that is right to 10 places.
    Quotient,
    /// A float that the reference has rounded many times.
    FloatSum,
    /// A number of any size that is right to 10 places or to 13 digits.
    Rounded,
    /// A timestamp, whichever zone it is shown in.
    Instant,
    /// An interval, in which a day equals 24 hours. Either may stand for both in a group.
    Interval,
}

impl Kind {
    /// The kind of a column of PostgreSQL's. Only one named `approx…` may be rounded.
    pub fn of(column: &Column) -> Self {
        match *column.type_() {
            Type::NUMERIC | Type::FLOAT8 if column.name().starts_with("approx") => Self::Rounded,
            Type::NUMERIC => Self::Exact,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::BOOL => Self::Boolean,
            Type::TIMESTAMPTZ => Self::Instant,
            Type::INTERVAL => Self::Interval,
            _ => Self::Text,
        }
    }

    /// One spelling for each value. Text that is no value of this kind stays as it is, and so
    /// equals none.
    fn canonical(self, text: &str) -> String {
        let canonical = match self {
            Self::Text => None,
            Self::Boolean => match text {
                "t" => Some("true".to_owned()),
                "f" => Some("false".to_owned()),
                _ => None,
            },
            Self::Json => serde_json::from_str(text)
                .ok()
                .map(|mut json: serde_json::Value| {
                    json.sort_all_objects();
                    json.to_string()
                }),
            Self::Exact | Self::Quotient | Self::Rounded => text
                .parse()
                .ok()
                .map(|number: BigDecimal| number.normalized().to_plain_string()),
            Self::Float | Self::FloatSum => text
                .parse()
                .ok()
                .map(|number: f64| (number + 0.0).to_string()),
            Self::Instant => instant(text).map(|time| time.to_string()),
            Self::Interval => interval(text).map(|(months, time)| format!("{months} mons {time}")),
        };
        canonical.unwrap_or_else(|| text.to_owned())
    }

    fn tolerance(self, size: &BigDecimal) -> Option<BigDecimal> {
        match self {
            Self::Quotient => Some(BigDecimal::new(1.into(), 10)),
            Self::FloatSum => Some(BigDecimal::new(1.into(), 8)),
            Self::Rounded => Some(
                (size.abs() * BigDecimal::new(1.into(), 13)).max(BigDecimal::new(1.into(), 10)),
            ),
            _ => None,
        }
    }

    fn matches(self, left: Option<&str>, right: Option<&str>) -> bool {
        let number = |text: Option<&str>| text?.parse::<BigDecimal>().ok();
        let is_near = || {
            let (left, right) = (number(left)?, number(right)?);
            Some((&left - right).abs() <= self.tolerance(&left)?)
        };
        left == right || is_near() == Some(true)
    }
}

/// Describes how `actual` differs from `expected`, if it does.
pub fn difference(kinds: &[Kind], expected: &[Row], actual: &[Row]) -> Option<String> {
    if let Some(row) = actual.iter().find(|row| row.len() != kinds.len()) {
        return Some(format!(
            "expected {} columns, found the row {row:?}",
            kinds.len()
        ));
    }
    let (expected, actual) = (sorted(kinds, expected), sorted(kinds, actual));
    let (mut missing, mut surplus) = (Vec::new(), Vec::new());
    let mut found = actual.iter().peekable();
    for wanted in &expected {
        while let Some(row) = found.next_if(|row| *row < wanted && !agree(kinds, wanted, row)) {
            surplus.push(row);
        }
        if found.next_if(|row| agree(kinds, wanted, row)).is_none() {
            missing.push(wanted);
        }
    }
    surplus.extend(found);
    // Rounding can sort a row away from its partner.
    missing.retain(|wanted| {
        let partner = surplus.iter().position(|row| agree(kinds, wanted, row));
        partner.map(|at| surplus.remove(at)).is_none()
    });
    (!missing.is_empty() || !surplus.is_empty()).then(|| {
        let (missing, surplus) = (sample(&missing), sample(&surplus));
        format!(
            "of {} expected rows,\nmissing: {missing}\nsurplus: {surplus}",
            expected.len()
        )
    })
}

/// Describes the first place at which two results of equal length differ.
pub fn misplaced(kinds: &[Kind], expected: &[Row], actual: &[Row]) -> Option<String> {
    let mut pairs = expected.iter().zip(actual).enumerate();
    let (at, (wanted, found)) = pairs.find(|(_, (wanted, found))| {
        !agree(kinds, &canonical(kinds, wanted), &canonical(kinds, found))
    })?;
    Some(format!(
        "row {} should be {wanted:?}, and is {found:?}",
        at + 1
    ))
}

fn agree(kinds: &[Kind], left: &Row, right: &Row) -> bool {
    (0..kinds.len()).all(|i| kinds[i].matches(left[i].as_deref(), right[i].as_deref()))
}

fn canonical(kinds: &[Kind], row: &Row) -> Row {
    let cells = row.iter().zip(kinds);
    cells
        .map(|(value, kind)| value.as_deref().map(|text| kind.canonical(text)))
        .collect()
}

fn sorted(kinds: &[Kind], rows: &[Row]) -> Vec<Row> {
    let mut rows: Vec<Row> = rows.iter().map(|row| canonical(kinds, row)).collect();
    rows.sort();
    rows
}

fn sample(rows: &[&Row]) -> String {
    let shown: String = rows
        .iter()
        .take(8)
        .map(|row| format!("\n  {row:?}"))
        .collect();
    format!("{}{shown}", rows.len())
}

fn instant(text: &str) -> Option<NaiveDateTime> {
    let (local, offset) = NaiveDateTime::parse_and_remainder(text, "%F %T%.f").ok()?;
    local.checked_sub_signed(clock(offset)?)
}

/// The months, and the rest.
fn interval(text: &str) -> Option<(i64, TimeDelta)> {
    let (mut months, mut time) = (0, TimeDelta::zero());
    let mut words = text.split(' ');
    while let Some(amount) = words.next() {
        match (amount.parse::<i64>(), words.next()) {
            (Ok(count), Some("year" | "years")) => months += 12 * count,
            (Ok(count), Some("mon" | "mons")) => months += count,
            (Ok(count), Some("day" | "days")) => time += TimeDelta::try_days(count)?,
            (Err(_), None) => time += clock(amount)?,
            _ => return None,
        }
    }
    Some((months, time))
}

/// Reads `[+|-]hours[:minutes[:seconds[.fraction]]]`.
fn clock(text: &str) -> Option<TimeDelta> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut time = TimeDelta::microseconds(format!("{fraction:0<6}").parse().ok()?);
    for (part, seconds) in whole.split(':').zip([3600, 60, 1]) {
        time += TimeDelta::try_seconds(part.parse::<i64>().ok()?.abs() * seconds)?;
    }
    Some(if text.starts_with('-') { -time } else { time })
}
