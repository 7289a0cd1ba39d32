//! Reads single values as people spell them.

mod dates;
mod numbers;

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use sluicedb_expr::{TextParser, TimeZone};
use sluicedb_rows::ColumnType::{self, *};

pub(crate) use self::dates::{DateOrder, iso_moment};
pub(crate) use self::numbers::{Decimal, plain_number};
use crate::options::Reading;

/// What stands for NULL in any column that is no text.
const NULL_WORDS: [&str; 3] = ["NULL", "null", "\\N"];

/// Why a value can't be read.
#[derive(Clone, Debug)]
pub(crate) enum Misfit {
    Wrong(String),
    /// It has two readings. Skipping such rows would lose good ones.
    Ambiguous(String),
}

/// How a file spells its values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Spelling {
    /// None until an option or a value has shown it, as is the order of dates.
    pub(crate) decimal: Option<Decimal>,
    /// Whether `1.234` may well be a whole number.
    pub(crate) doubts_points: bool,
    pub(crate) date_order: Option<DateOrder>,
    /// Only an option says which part of `03/04/05` is the year.
    pub(crate) takes_short_years: bool,
    pub(crate) null: Option<String>,
    pub(crate) time_zone: String,
    pub(crate) rounds: bool,
}

impl Spelling {
    /// Takes over what the options say, and keeps what the file has shown of the rest.
    pub(crate) fn follow(&mut self, reading: &Reading) {
        self.decimal = reading.decimal.or(self.decimal);
        self.date_order = reading.date_order.or(self.date_order);
        self.takes_short_years = reading.date_order.is_some();
        self.null.clone_from(&reading.null);
        (self.time_zone, self.rounds) = (reading.zone.to_string(), reading.is_declared);
    }

    /// Learns what is still open from some values, unless they contradict each other. Where decimal
    /// commas are not usual, `1,2` may as well be a list, and only casts doubt on `1.250`.
    pub(crate) fn settle<'a>(
        &mut self,
        are_commas_usual: bool,
        values: impl Iterator<Item = (ColumnType, &'a str)>,
    ) {
        let (mut decimals, mut orders) = (Vec::new(), Vec::new());
        for (column_type, text) in values {
            match column_type {
                Date | Timestamp | TimestampTz => orders.extend(dates::order_shown(trim(text))),
                own if is_number(own) => decimals.extend(numbers::decimal_shown(trim(text))),
                _ => {}
            }
        }
        self.doubts_points |= decimals.contains(&Decimal::Comma);
        let shown = agreed(&decimals).filter(|own| are_commas_usual || *own == Decimal::Point);
        self.decimal = self.decimal.or(shown);
        self.date_order = self.date_order.or(agreed(&orders));
    }

    /// `text` has been trimmed.
    pub(crate) fn is_null(&self, text: &str) -> bool {
        text.is_empty() || NULL_WORDS.contains(&text) || self.null.as_deref() == Some(text)
    }
}

fn agreed<T: Copy + PartialEq>(shown: &[T]) -> Option<T> {
    shown
        .first()
        .copied()
        .filter(|first| shown.iter().all(|own| own == first))
}

fn is_number(own: ColumnType) -> bool {
    matches!(
        own,
        SmallInt | Integer | BigInt | UnsignedBigInt | Real | Double | Numeric { .. }
    )
}

pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|own: char| own.is_whitespace() || own == '\u{feff}')
}

/// The values of one column of a piece.
pub(crate) struct Cells<'a> {
    parser: TextParser,
    column_type: ColumnType,
    spelling: &'a Spelling,
    /// Whether a value that looks plain is meant that way.
    trusts_plain: bool,
}

impl<'a> Cells<'a> {
    pub(crate) fn new(column_type: ColumnType, spelling: &'a Spelling, keeps_values: bool) -> Self {
        let zone: TimeZone = spelling.time_zone.parse().unwrap_or_default();
        let parser = TextParser::new(column_type, zone).rounding(spelling.rounds);
        let has_point = spelling
            .decimal
            .map_or(!spelling.doubts_points, |own| own == Decimal::Point);
        Self {
            parser: if keeps_values {
                parser
            } else {
                parser.checking_only()
            },
            column_type,
            spelling,
            trusts_plain: has_point || !matches!(column_type, Numeric { .. }),
        }
    }

    #[inline]
    pub(crate) fn push_null(&mut self) {
        self.parser.push_null();
    }

    /// Appends NULL if it fails, as do the others.
    #[inline]
    pub(crate) fn push(&mut self, text: &str) -> Result<(), Misfit> {
        if self.trusts_plain && self.parser.push_plain(text) {
            return Ok(());
        }
        self.push_spelled(trim(text))
            .inspect_err(|_| self.push_null())
    }

    /// For a number of JSON, which has only one spelling.
    pub(crate) fn push_number(&mut self, text: &str) -> Result<(), Misfit> {
        let text = numbers::whole_if_needed(text, self.column_type);
        let pushed = match self.column_type {
            Date | Time | Timestamp | TimestampTz => Err(Misfit::Wrong(format!(
                "the number {text} is no date or time; read it as BIGINT, and convert it in a view"
            ))),
            _ => self
                .parser
                .push(text)
                .map_err(|cause| Misfit::Wrong(cause.to_string())),
        };
        pushed.inspect_err(|_| self.push_null())
    }

    fn push_spelled(&mut self, text: &str) -> Result<(), Misfit> {
        let is_json = matches!(self.column_type, Json | Jsonb) && text == "null";
        if self.spelling.is_null(text) && !is_json {
            self.push_null();
            return Ok(());
        }
        let plain = match self.column_type {
            Date | Timestamp | TimestampTz => iso_moment(text, self.spelling)?,
            Time => dates::iso_time(text),
            SmallInt | Integer | BigInt | UnsignedBigInt => {
                numbers::plain_integer(text, self.spelling)?
            }
            own if is_number(own) => plain_number(text, self.spelling)?,
            _ => None,
        };
        let plain = numbers::whole_if_needed(plain.as_deref().unwrap_or(text), self.column_type);
        self.parser.push(plain).map_err(|cause| {
            let cause = cause
                .to_string()
                .replace(&format!("\"{plain}\""), &format!("\"{text}\""));
            let is_missing =
                ["na", "n/a", "#n/a", "none", "nil", "-"].contains(&&*text.to_lowercase());
            Misfit::Wrong(match is_missing {
                true => format!("{cause}; if that stands for NULL, set null = '{text}'"),
                false => cause,
            })
        })
    }

    pub(crate) fn finish(self) -> sluicedb_expr::Result<ArrayRef> {
        self.parser.finish()
    }
}
