//! Reads a column from text a value at a time, for input in which one bad value must not fail the rest.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, NullBufferBuilder, StringArray, StringBuilder,
};
use sluicedb_rows::ColumnType::{self, *};

use super::parse::{self, quoted};
use super::{array, parse_time};
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::numeric::{pow10, range_of, scale_of};
use crate::value::{exact_array, float_array, primitive_array};
use crate::{Error, Result, TimeZone, assign_in_zone, json};

enum Values {
    /// What is held as a whole number of at most 64 bits, and booleans.
    Narrow(Vec<i64>),
    Wide(Vec<i128>),
    Floats(Vec<f64>),
    /// Checked, and converted at the end.
    Texts(StringBuilder),
}

/// Builds one column from values as PostgreSQL writes them.
///
/// Unlike a cast it drops nothing unless told to: a `DATE` takes no time of day, a `NUMERIC` no
/// further decimals, and a `TIMESTAMP` is converted from the zone that its text names.
pub struct TextParser {
    column_type: ColumnType,
    zone: TimeZone,
    may_round: bool,
    keeps_values: bool,
    range: (i128, i128),
    values: Values,
    nulls: NullBufferBuilder,
}

impl TextParser {
    /// `zone` is that of times which name none.
    pub fn new(column_type: ColumnType, zone: TimeZone) -> Self {
        let values = match column_type {
            Boolean | SmallInt | Integer | BigInt | Date | Time | Timestamp | TimestampTz => {
                Values::Narrow(Vec::new())
            }
            UnsignedBigInt | Numeric { .. } => Values::Wide(Vec::new()),
            Real | Double => Values::Floats(Vec::new()),
            _ => Values::Texts(StringBuilder::new()),
        };
        Self {
            column_type,
            zone,
            may_round: false,
            keeps_values: true,
            range: range_of(column_type).into_inner(),
            values,
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// Has a `NUMERIC` round to its scale.
    pub fn rounding(self, may_round: bool) -> Self {
        Self { may_round, ..self }
    }

    /// Has it only check values, and build nothing.
    pub fn checking_only(self) -> Self {
        let keeps_values = false;
        Self {
            keeps_values,
            ..self
        }
    }

    /// Appends NULL.
    #[inline]
    pub fn push_null(&mut self) {
        if self.keeps_values {
            self.nulls.append_null();
            match &mut self.values {
                Values::Narrow(values) => values.push(0),
                Values::Wide(values) => values.push(0),
                Values::Floats(values) => values.push(0.0),
                Values::Texts(values) => values.append_null(),
            }
        }
    }

    /// Appends a text, a plain number or an ISO time without a zone, and says whether it was one.
    #[inline]
    pub fn push_plain(&mut self, text: &str) -> bool {
        let units = match self.column_type {
            Text => {
                self.keep_text(text);
                return true;
            }
            SmallInt | Integer | BigInt => plain_integer(text.as_bytes()).map(i128::from),
            Numeric { scale, .. } => plain_decimal(text.as_bytes(), scale),
            Timestamp => plain_timestamp(text.as_bytes()).map(i128::from),
            Date => plain_date(text.as_bytes()).map(i128::from),
            _ => None,
        };
        units.is_some_and(|units| self.keep_units(units))
    }

    /// Appends a value, or nothing if it fails.
    #[inline]
    pub fn push(&mut self, text: &str) -> Result<()> {
        match self.push_plain(text) {
            true => Ok(()),
            false => self.push_any(text),
        }
    }

    fn push_any(&mut self, text: &str) -> Result<()> {
        let own = self.column_type;
        let units = match own {
            Boolean => parse::boolean(text)?.into(),
            SmallInt | Integer | BigInt | UnsignedBigInt => parse::integer(text, own)?,
            Numeric { .. } => self.numeric(text)?,
            Date | Timestamp => self.local_time(text)?,
            Time | TimestampTz => parse_time::moment(text, own, self.zone)?,
            Real | Double => {
                let value = parse::float(text, own)?;
                if let (Values::Floats(values), true) = (&mut self.values, self.keeps_values) {
                    values.push(value);
                    self.nulls.append_non_null();
                }
                return Ok(());
            }
            _ => return self.check(text).map(|()| self.keep_text(text)),
        };
        match self.keep_units(units) {
            true => Ok(()),
            false => Err(Error::new(format!(
                "{} is out of range for {own}",
                quoted(text)
            ))),
        }
    }

    fn numeric(&self, text: &str) -> Result<i128> {
        let (written, scale) = (parse::numeric(text)?, scale_of(self.column_type));
        if !self.may_round && !written.is_exact_at(scale) {
            let (text, own) = (quoted(text), self.column_type);
            return Err(Error::new(format!("{text} has more decimals than {own}")));
        }
        Ok(written.units(scale))
    }

    fn local_time(&self, text: &str) -> Result<i128> {
        let read = |own: ColumnType| parse_time::moment(text, own, self.zone);
        let (units, names_zone) = parse_time::moment_and_form(text, self.column_type, self.zone)?;
        match self.column_type {
            Date if read(Timestamp)? == units * MICROS_PER_DAY => Ok(units),
            Date => Err(Error::new(format!(
                "{} has a time of day, which a DATE would lose",
                quoted(text)
            ))),
            _ if names_zone => Ok(self.zone.local(read(TimestampTz)?)),
            _ => Ok(units),
        }
    }

    fn check(&self, text: &str) -> Result<()> {
        match self.column_type {
            Json => json::parse(text).map(drop),
            Jsonb => json::write_normal(text, &mut String::new()),
            Uuid => parse::uuid(text).map(drop),
            Bytea => parse::bytea(text, &mut Vec::new()),
            Array(element) => {
                let mut parser = Self::new(element.into(), self.zone)
                    .rounding(self.may_round)
                    .checking_only();
                (array::elements(text)?.iter().flatten()).try_for_each(|own| parser.push(own))?;
                self.convert_one(text)
            }
            _ => self.convert_one(text),
        }
    }

    fn convert_one(&self, text: &str) -> Result<()> {
        let one: ArrayRef = Arc::new(StringArray::from(vec![text]));
        assign_in_zone(&one, self.column_type, self.zone).map(drop)
    }

    #[inline]
    fn keep_units(&mut self, units: i128) -> bool {
        let fits = self.range.0 <= units && units <= self.range.1;
        if fits && self.keeps_values {
            self.nulls.append_non_null();
            match &mut self.values {
                Values::Narrow(values) => values.push(units as i64),
                Values::Wide(values) => values.push(units),
                Values::Floats(_) | Values::Texts(_) => unreachable!("these have no units"),
            }
        }
        fits
    }

    #[inline]
    fn keep_text(&mut self, text: &str) {
        if let (Values::Texts(values), true) = (&mut self.values, self.keeps_values) {
            values.append_value(text);
        }
    }

    /// All that has been appended.
    pub fn finish(mut self) -> Result<ArrayRef> {
        let (own, nulls) = (self.column_type, self.nulls.finish());
        Ok(match (self.values, own) {
            (Values::Narrow(values), Boolean) => Arc::new(BooleanArray::new(
                values.iter().map(|&own| own != 0).collect(),
                nulls,
            )),
            (Values::Narrow(values), SmallInt) => {
                primitive_array(own, values.iter().map(|&own| own as i16).collect(), nulls)
            }
            (Values::Narrow(values), Integer | Date) => {
                primitive_array(own, values.iter().map(|&own| own as i32).collect(), nulls)
            }
            (Values::Narrow(values), _) => primitive_array(own, values, nulls),
            (Values::Wide(values), _) => exact_array(own, values, nulls),
            (Values::Floats(values), _) => float_array(own, values, nulls),
            (Values::Texts(mut texts), Text | Json) => Arc::new(texts.finish()),
            (Values::Texts(mut texts), _) => {
                assign_in_zone(&(Arc::new(texts.finish()) as ArrayRef), own, self.zone)?
            }
        })
    }
}

/// One to 18 digits.
#[inline]
fn digits(text: &[u8]) -> Option<i64> {
    if text.is_empty() || text.len() > 18 {
        return None;
    }
    text.iter().try_fold(0, |number: i64, byte| {
        let digit = byte.wrapping_sub(b'0');
        (digit < 10).then(|| number * 10 + i64::from(digit))
    })
}

#[inline]
fn plain_integer(text: &[u8]) -> Option<i64> {
    match text {
        [b'-', rest @ ..] => digits(rest).map(|own| -own),
        _ => digits(text),
    }
}

#[inline]
fn plain_decimal(text: &[u8], scale: u8) -> Option<i128> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    let (whole, fraction, decimals) = match unsigned.iter().position(|&byte| byte == b'.') {
        Some(at) => (
            &unsigned[..at],
            digits(&unsigned[at + 1..])?,
            unsigned.len() - at - 1,
        ),
        None => (unsigned, 0, 0),
    };
    let missing = scale.checked_sub(decimals as u8)?;
    let units = i128::from(digits(whole)?) * pow10(decimals as u8) + i128::from(fraction);
    let units = units.checked_mul(pow10(missing))?;
    Some(if unsigned.len() < text.len() {
        -units
    } else {
        units
    })
}

/// `YYYY-MM-DD`, in days.
#[inline]
fn plain_date(text: &[u8]) -> Option<i64> {
    let [_, _, _, _, b'-', _, _, b'-', _, _] = text else {
        return None;
    };
    let (year, month, day) = (
        digits(&text[..4])?,
        digits(&text[5..7])?,
        digits(&text[8..])?,
    );
    calendar::Date::checked(year, month, day).map(calendar::Date::days)
}

/// A date, then `HH:MM:SS` with up to six decimals, in microseconds.
#[inline]
fn plain_timestamp(text: &[u8]) -> Option<i64> {
    const MICROS_OF_LAST_DECIMAL: [i64; 7] = [0, 100_000, 10_000, 1000, 100, 10, 1];
    let (date, time) = text.split_at_checked(10)?;
    let [b' ' | b'T', _, _, b':', _, _, b':', _, _, fraction @ ..] = time else {
        return None;
    };
    let (hours, minutes, seconds) = (
        digits(&time[1..3])?,
        digits(&time[4..6])?,
        digits(&time[7..9])?,
    );
    let micros = match fraction {
        [] => 0,
        [b'.', decimals @ ..] => MICROS_OF_LAST_DECIMAL.get(decimals.len())? * digits(decimals)?,
        _ => return None,
    };
    let whole = ((plain_date(date)? * 24 + hours) * 60 + minutes) * 60 + seconds;
    (hours < 24 && minutes < 60 && seconds < 60)
        .then_some(whole * MICROS_PER_SECOND as i64 + micros)
}
