//! Casts. One that drops digits rounds.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryBuilder, FixedSizeBinaryArray};
use sluicedb_rows::ColumnType::{self, *};

use super::Call;
use crate::calendar::{self, MICROS_PER_DAY};
use crate::coercion::is_float;
use crate::numeric::{pow10, rescaler, scale_of};
use crate::text::{parse, parse_time};
use crate::{Error, Result, TextColumn, interval};

pub(super) fn cast(call: &Call) -> Result<ArrayRef> {
    let (value, from, to) = (&call.values[0], call.types[0], call.result);
    match (from, to) {
        _ if from.to_arrow() == to.to_arrow() => Ok(value.array.clone()),
        (_, Text | Json) => {
            let column = TextColumn::new(&value.array)?;
            call.texts(|row, out| {
                column.write(row, out);
                Ok(())
            })
        }
        (Text | Json, _) => from_text(call),
        (Real | Double, _) => from_float(call),
        (Boolean, _) => {
            let value = value.booleans();
            call.exact(|row| Ok(value(row).into()))
        }
        (Interval, _) => {
            let value = value.intervals();
            call.exact(|row| Ok(value(row).micros().rem_euclid(MICROS_PER_DAY)))
        }
        _ => from_exact(call),
    }
}

fn from_exact(call: &Call) -> Result<ArrayRef> {
    let (units, from) = (call.values[0].exact(), call.types[0]);
    match (from, call.result) {
        (_, Boolean) => call.booleans(|row| Ok(units(row) != 0)),
        (_, to @ (Real | Double)) => {
            let mut nearest = nearest_float(scale_of(from), to);
            call.floats(|row| nearest(units(row)))
        }
        (_, Interval) => call.intervals(|row| Ok(interval::Interval::new(0, 0, units(row)))),
        (Date, _) => call.exact(|row| Ok(units(row) * MICROS_PER_DAY)),
        (_, Date) => call.exact(|row| Ok(calendar::split(units(row)).0.into())),
        (_, Time) => call.exact(|row| Ok(calendar::split(units(row)).1)),
        (_, to) => {
            let rescale = rescaler(scale_of(from), scale_of(to));
            call.exact(|row| Ok(rescale(units(row))))
        }
    }
}

fn nearest_float(scale: u8, to: ColumnType) -> impl FnMut(i128) -> Result<f64> {
    let one = pow10(scale) as f64;
    let mut text = String::new();
    move |units| match to {
        Real if scale == 0 => Ok((units as f32).into()),
        // Both operands are exact, so the quotient is rounded only once.
        Double if scale == 0 || scale <= 22 && units.unsigned_abs() <= 1 << 53 => {
            Ok(units as f64 / one)
        }
        _ => {
            text.clear();
            let _ = write!(text, "{units}e-{scale}");
            parse::float(&text, to)
        }
    }
}

fn from_float(call: &Call) -> Result<ArrayRef> {
    let value = call.values[0].floats();
    match call.result {
        to if is_float(to) => call.floats(|row| Ok(value(row))),
        Numeric { scale, .. } => {
            // PostgreSQL keeps only the digits that any float of the type is sure of.
            let decimals = if call.types[0] == Real { 5 } else { 14 };
            let mut text = String::new();
            call.exact(|row| {
                if !value(row).is_finite() {
                    return Err(Error::new("cannot convert NaN or infinity to numeric"));
                }
                text.clear();
                let _ = write!(text, "{:.decimals$e}", value(row));
                Ok(parse::numeric(&text)?.units(scale))
            })
        }
        _ => call.exact(|row| match value(row) {
            value if value.is_nan() => Err(call.out_of_range()),
            value => Ok(value.round_ties_even() as i128),
        }),
    }
}

fn from_text(call: &Call) -> Result<ArrayRef> {
    let (text, to) = (call.values[0].texts(), call.result);
    match to {
        Array(_) => Err(Error::unsupported("an array as text")),
        Text | Json | Jsonb => Ok(call.values[0].array.clone()),
        Boolean => call.booleans(|row| parse::boolean(text(row))),
        SmallInt | Integer | BigInt | UnsignedBigInt => {
            call.exact(|row| parse::integer(text(row), to))
        }
        Real | Double => call.floats(|row| parse::float(text(row), to)),
        Numeric { scale, .. } => call.exact(|row| Ok(parse::numeric(text(row))?.units(scale))),
        Date | Time | Timestamp | TimestampTz => {
            call.exact(|row| parse_time::moment(text(row), to))
        }
        Interval => call.intervals(|row| parse_time::interval(text(row))),
        Uuid => {
            let bytes = call.each(|row| parse::uuid(text(row)))?.into_flattened();
            let array = FixedSizeBinaryArray::try_new(16, bytes.into(), call.nulls.clone())?;
            Ok(Arc::new(array))
        }
        Bytea => {
            let (mut array, mut bytes) = (BinaryBuilder::new(), Vec::new());
            for row in 0..call.rows {
                bytes.clear();
                if call.is_valid(row) {
                    parse::bytea(text(row), &mut bytes)?;
                }
                array.append_option(call.is_valid(row).then_some(&bytes));
            }
            Ok(Arc::new(array.finish()))
        }
    }
}
