//! Decimal commas, and marks between thousands.

use serde::{Deserialize, Serialize};
use sluicedb_rows::ColumnType;

use super::{Misfit, Spelling};

/// These never mark the decimals.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    fn mark(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    /// The number as SQL spells it, if the text is one with this mark.
    fn read(self, text: &str) -> Option<String> {
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let sign = if text.starts_with(['-', '−']) {
            "-"
        } else {
            ""
        };
        let (mantissa, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let (whole, fraction) = mantissa.split_once(self.mark()).unwrap_or((mantissa, ""));
        let is_digits = |own: &str| own.bytes().all(|byte| byte.is_ascii_digit());
        let digits = match whole.chars().find(|own| !own.is_ascii_digit()) {
            None => whole.to_owned(),
            Some(mark) if GROUP_MARKS.contains(&mark) || matches!(mark, '.' | ',') => {
                let groups: Vec<&str> = whole.split(mark).collect();
                let is_grouped = (1..=3).contains(&groups[0].len())
                    && !groups[0].starts_with('0')
                    && groups[1..].iter().all(|own| own.len() == 3);
                is_grouped.then(|| groups.concat())?
            }
            Some(_) => return None,
        };
        let is_number = is_digits(&digits)
            && is_digits(fraction)
            && digits.len() + fraction.len() > 0
            && (exponent.is_empty() || exponent[1..].parse::<i32>().is_ok());
        let point = if fraction.is_empty() { "" } else { "." };
        is_number.then(|| format!("{sign}{digits}{point}{fraction}{exponent}"))
    }
}

/// The mark that a number must have been written with, if only one fits.
pub(super) fn decimal_shown(text: &str) -> Option<Decimal> {
    match [Decimal::Point, Decimal::Comma].map(|own| own.read(text).is_some()) {
        [true, false] => Some(Decimal::Point),
        [false, true] => Some(Decimal::Comma),
        _ => None,
    }
}

/// A number as SQL spells it. None if the text is none in any spelling.
pub(crate) fn plain_number(text: &str, spelling: &Spelling) -> Result<Option<String>, Misfit> {
    plain(text, spelling.decimal, spelling.doubts_points)
}

/// Nobody can be trusted to mean 1 by `1.000`.
pub(super) fn plain_integer(text: &str, spelling: &Spelling) -> Result<Option<String>, Misfit> {
    plain(text, spelling.decimal, true)
}

fn plain(
    text: &str,
    decimal: Option<Decimal>,
    doubts_points: bool,
) -> Result<Option<String>, Misfit> {
    let [point, comma] = [Decimal::Point, Decimal::Comma].map(|own| own.read(text));
    match (decimal, point, comma) {
        (_, None, None) => Ok(None),
        (Some(Decimal::Point), Some(plain), _) | (Some(Decimal::Comma), _, Some(plain)) => {
            Ok(Some(plain))
        }
        (Some(own), ..) => Err(Misfit::Wrong(format!(
            "\"{text}\" is no number where decimals follow '{}', as they do in this file; the option decimal sets that",
            own.mark()
        ))),
        (None, Some(point), Some(comma))
            if point != comma && (doubts_points || text.contains(',')) =>
        {
            Err(Misfit::Ambiguous(format!(
                "\"{text}\" is ambiguous: {point} or {comma}; set decimal = '.' or decimal = ','"
            )))
        }
        (None, point, comma) => Ok(point.or(comma)),
    }
}

/// Spreadsheets and data frames write 12 as `12.0`.
pub(super) fn whole_if_needed(text: &str, column_type: ColumnType) -> &str {
    use ColumnType::{BigInt, Integer, SmallInt, UnsignedBigInt};
    match (column_type, text.split_once('.')) {
        (SmallInt | Integer | BigInt | UnsignedBigInt, Some((whole, zeros)))
            if zeros.bytes().all(|own| own == b'0') =>
        {
            whole
        }
        _ => text,
    }
}
