//! `to_char`, `to_date` and `to_timestamp`, with their everyday patterns. Others are refused.

mod intervals;
mod numbers;
mod reading;
mod timestamps;

use datafusion::arrow::array::ArrayRef;
use sluicedb_rows::ColumnType;

pub(crate) use self::intervals::IntervalPattern;
pub(crate) use self::numbers::NumberPattern;
pub(crate) use self::reading::Reader;
pub(crate) use self::timestamps::Pattern;
use super::Call;
use crate::calendar;
use crate::numeric::scale_of;
use crate::text::parse::quoted;
use crate::{Error, Result};

pub(super) fn to_char(call: &Call) -> Result<ArrayRef> {
    // A pattern is a literal, so any row's will do.
    let (value, pattern) = (&call.values[0], call.values[1].texts()(0));
    match call.types[0] {
        ColumnType::Timestamp | ColumnType::TimestampTz => {
            let (micros, pattern) = (value.exact(), Pattern::parse("to_char", pattern)?);
            // Rows mostly come in the order of time.
            let (mut span, mut text) = (0..0, String::new());
            call.texts(|row, out| {
                let local = call.zone.local(micros(row));
                if !span.contains(&local) {
                    span = pattern.same_text_as(local);
                    text.clear();
                    pattern.write(local, &mut text);
                }
                out.push_str(&text);
                Ok(())
            })
        }
        ColumnType::Interval => {
            let (interval, pattern) = (value.intervals(), IntervalPattern::parse(pattern)?);
            call.texts(|row, out| {
                pattern.write(interval(row), out);
                Ok(())
            })
        }
        own @ (ColumnType::Real | ColumnType::Double) => {
            let (number, pattern) = (value.floats(), NumberPattern::parse(pattern)?);
            let digits = match own {
                ColumnType::Real => f32::DIGITS,
                _ => f64::DIGITS,
            };
            call.texts(|row, out| pattern.write_float(number(row), digits as usize, out))
        }
        own => {
            let (units, pattern) = (value.exact(), NumberPattern::parse(pattern)?);
            call.texts(|row, out| {
                pattern.write_exact(units(row), scale_of(own), out);
                Ok(())
            })
        }
    }
}

pub(super) fn from_text(call: &Call) -> Result<ArrayRef> {
    let text = call.values[0].texts();
    let reader = Reader::new("to_timestamp", call.values[1].texts()(0))?;
    call.exact(|row| {
        let local = reader.read(text(row))?;
        match (call.result, calendar::split(local).0.into()) {
            (ColumnType::Date, day) if calendar::DATES.contains(&day) => Ok(day),
            (ColumnType::Date, _) => Err(Error::new(format!(
                "date out of range: {}",
                quoted(text(row))
            ))),
            _ => Ok(call.zone.instant(local)),
        }
    })
}

fn refused(function: &str, part: &str) -> Error {
    Error::unsupported(format_args!("{function} pattern {}", quoted(part)))
}
