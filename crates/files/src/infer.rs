//! Guesses the names and types of columns from the first rows.

use sluicedb_expr::{TextParser, TimeZone};
use sluicedb_rows::ColumnType::{self, *};

use crate::cells::{Spelling, iso_moment, plain_number, trim};
use crate::layout::essence;

/// As in PostgreSQL.
const MOST_COLUMNS: usize = 1600;

/// The narrowest type that holds the values so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Guess(Option<ColumnType>);

impl Guess {
    pub(crate) fn add(&mut self, text: &str, spelling: &Spelling) {
        if self.0 != Some(Text) && !spelling.is_null(trim(text)) {
            self.widen(type_of(trim(text), spelling));
        }
    }

    pub(crate) fn widen(&mut self, other: ColumnType) {
        const NUMBERS: [ColumnType; 3] = [BigInt, ColumnType::NUMERIC, Double];
        const MOMENTS: [ColumnType; 3] = [Date, Timestamp, TimestampTz];
        let own = self.0.unwrap_or(other);
        let wider = |line: &[ColumnType]| {
            let place = |wanted: ColumnType| line.iter().position(|own| *own == wanted);
            Some(line[place(own)?.max(place(other)?)])
        };
        let same = (own == other).then_some(own);
        let json = (own == Json || other == Json).then_some(Json);
        self.0 = same
            .or(wider(&NUMBERS))
            .or(wider(&MOMENTS))
            .or(json)
            .or(Some(Text));
    }

    pub(crate) fn column_type(self) -> ColumnType {
        self.0.unwrap_or(Text)
    }
}

fn reads_as(text: &str, column_type: ColumnType) -> bool {
    TextParser::new(column_type, TimeZone::UTC)
        .checking_only()
        .push(text)
        .is_ok()
}

/// Of a number as SQL spells it. Where a float would lose digits of a whole number, it is text.
pub(crate) fn type_of_number(plain: &str) -> ColumnType {
    let has_decimals = plain.contains(['.', 'e', 'E']);
    let fitting = [BigInt, ColumnType::NUMERIC]
        .into_iter()
        .find(|own| reads_as(plain, *own));
    fitting.unwrap_or(if has_decimals && reads_as(plain, Double) {
        Double
    } else {
        Text
    })
}

/// A value with two readings still shows its type, and is refused when it is read.
fn type_of(text: &str, spelling: &Spelling) -> ColumnType {
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return Boolean;
    }
    // Codes and telephone numbers would lose a part.
    let is_code = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
        || text.contains(' ') && !text.contains([',', '.']);
    match plain_number(text, spelling) {
        Ok(Some(_)) if is_code => Text,
        Ok(Some(plain)) => type_of_number(&plain),
        Err(_) => ColumnType::NUMERIC,
        Ok(None) => type_of_moment(text, spelling),
    }
}

/// Text, unless it is a date or a time.
pub(crate) fn type_of_moment(text: &str, spelling: &Spelling) -> ColumnType {
    let kind = |iso: &str| match iso.split_once(' ') {
        None => Date,
        Some((_, time)) if time.contains(' ') => TimestampTz,
        Some(_) => Timestamp,
    };
    let has_marks = !text.bytes().all(|own| own.is_ascii_digit());
    match iso_moment(text, spelling) {
        Ok(Some(iso)) if has_marks && reads_as(&iso, kind(&iso)) => kind(&iso),
        // Versions such as 1.2.10 are more common than such dates.
        Err(_) if text.contains('/') || text.contains('-') || text.len() >= 8 => {
            if text.contains(':') { Timestamp } else { Date }
        }
        _ if text.matches(':').count() == 2
            && !text.contains(['-', '+'])
            && reads_as(text, Time) =>
        {
            Time
        }
        _ => Text,
    }
}

/// Names that need no quotes: `Order ID` becomes `order_id`, and one that is missing `column3`.
pub(crate) fn column_names(given: impl Iterator<Item = String>) -> Result<Vec<String>, String> {
    let mut names: Vec<String> = Vec::new();
    for own in given {
        let lower = own.to_lowercase();
        let words: Vec<&str> = lower
            .split(|own: char| !own.is_alphanumeric())
            .filter(|own| !own.is_empty())
            .collect();
        let name = match words[..] {
            [] => format!("column{}", names.len() + 1),
            _ => words.join("_"),
        };
        if names.len() == MOST_COLUMNS {
            return Err(format!(
                "it has more than {MOST_COLUMNS} columns; list those that you need"
            ));
        } else if names.iter().any(|other| essence(other) == essence(&name)) {
            return Err(format!("it has two columns named \"{name}\"; rename one"));
        }
        names.push(name);
    }
    Ok(names)
}
