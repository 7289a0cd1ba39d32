//! Guesses the names and types of columns from the first rows.

use sluicedb_expr::{TextParser, TimeZone};
use sluicedb_rows::ColumnType::{self, *};

use crate::cells::{Spelling, iso_moment, plain_number, trim};
use crate::layout::essence;

/// As in PostgreSQL.
const MOST_COLUMNS: usize = 1600;

/// The narrowest type that holds the values so far.
#[derive(Clone, Default)]
pub(crate) struct Guess {
    column_type: Option<ColumnType>,
    /// How many values were text, and how many were not.
    counts: [usize; 2],
    first_text: Option<String>,
}

impl Guess {
    pub(crate) fn add(&mut self, text: &str, spelling: &Spelling) {
        const SHOWN_CHARACTERS: usize = 40;
        // So much text is no accident.
        let is_settled = self.counts[0] > 100 + self.counts[1];
        if !is_settled && !spelling.is_null(trim(text)) {
            let own = type_of(trim(text), spelling);
            if own == Text && self.first_text.is_none() && !is_code(trim(text)) {
                self.first_text = Some(text.chars().take(SHOWN_CHARACTERS).collect());
            }
            self.counts[usize::from(own != Text)] += 1;
            self.widen(own);
        }
    }

    /// A word among values that are mostly of another type, such as that of a row of totals.
    pub(crate) fn stray_text(&self) -> Option<&str> {
        self.first_text
            .as_deref()
            .filter(|_| self.counts[0] < self.counts[1])
    }

    pub(crate) fn widen(&mut self, other: ColumnType) {
        const NUMBERS: [ColumnType; 3] = [BigInt, ColumnType::NUMERIC, Double];
        const MOMENTS: [ColumnType; 3] = [Date, Timestamp, TimestampTz];
        let own = self.column_type.unwrap_or(other);
        let wider = |line: &[ColumnType]| {
            let place = |wanted: ColumnType| line.iter().position(|own| *own == wanted);
            Some(line[place(own)?.max(place(other)?)])
        };
        let same = (own == other).then_some(own);
        let json = (own == Json || other == Json).then_some(Json);
        self.column_type = same
            .or(wider(&NUMBERS))
            .or(wider(&MOMENTS))
            .or(json)
            .or(Some(Text));
    }

    pub(crate) fn column_type(&self) -> ColumnType {
        self.column_type.unwrap_or(Text)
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

/// As numbers, codes and telephone numbers would lose a part.
fn is_code(text: &str) -> bool {
    let is_spaced =
        text.contains(' ') && text.bytes().all(|own| own == b' ' || own.is_ascii_digit());
    is_spaced || matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
}

/// A value with two readings still shows its type, and is refused when it is read.
fn type_of(text: &str, spelling: &Spelling) -> ColumnType {
    if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
        return Boolean;
    }
    match plain_number(text, spelling) {
        Ok(Some(_)) if is_code(text) => Text,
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
/// Those that would then be alike, or have nothing left, stay as they are.
pub(crate) fn column_names(given: impl Iterator<Item = String>) -> Result<Vec<String>, String> {
    let given: Vec<String> = given.take(MOST_COLUMNS + 1).collect();
    if given.len() > MOST_COLUMNS {
        return Err(format!(
            "it has more than {MOST_COLUMNS} columns; list those that you need"
        ));
    }
    let (essences, mut names): (Vec<String>, Vec<String>) =
        (given.iter().map(|own| essence(own)).collect(), Vec::new());
    for (own, left) in given.iter().zip(&essences) {
        let name = if trim(own).is_empty() {
            format!("column{}", names.len() + 1)
        } else if left.is_empty() || essences.iter().filter(|other| *other == left).count() > 1 {
            own.trim().to_owned()
        } else {
            let lower = own.to_lowercase();
            let words = lower.split(|own: char| !own.is_alphanumeric());
            words
                .filter(|own| !own.is_empty())
                .collect::<Vec<_>>()
                .join("_")
        };
        if names.contains(&name) {
            return Err(format!("it has two columns named \"{name}\"; rename one"));
        }
        names.push(name);
    }
    Ok(names)
}
