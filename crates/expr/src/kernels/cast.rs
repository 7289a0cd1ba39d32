//! Casts. One that drops digits rounds.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BinaryBuilder, FixedSizeBinaryArray, StringBuilder};
use sluicedb_rows::ColumnType::{self, *};

use super::Call;
use super::lists::{self, Lists};
use crate::calendar::{self, MICROS_PER_DAY};
use crate::coercion::is_float;
use crate::numeric::{pow10, rescaler, scale_of};
use crate::text::{array, parse, parse_time};
use crate::value::Value;
use crate::{Error, Result, TextColumn, interval, json};

pub(super) fn cast(to: ColumnType, call: &Call) -> Result<ArrayRef> {
    let (value, from) = (&call.values[0], call.types[0]);
    match (from, to) {
        (_, Json) => {
            let text = value.texts();
            call.each(|row| json::parse(text(row)).map(drop))?;
            Ok(value.array.clone())
        }
        (_, Jsonb) => {
            let text = value.texts();
            call.texts(|row, out| json::write_normal(text(row), out))
        }
        (_, Array(element)) if from != to => {
            let (lengths, own, elements) = match from.element() {
                Some(own) => {
                    let (lengths, elements) = Lists::of(value).packed()?;
                    (lengths, own, elements)
                }
                None => split_literals(call)?,
            };
            let elements =
                super::convert(&Value::column(elements), own, element.into(), call.zone)?;
            lists::assemble(lengths, elements.array, call.nulls.clone())
        }
        _ if from.to_arrow() == to.to_arrow() => Ok(value.array.clone()),
        (_, Text) => {
            let column = TextColumn::in_zone(&value.array, call.zone)?;
            call.texts(|row, out| {
                column.write(row, out);
                Ok(())
            })
        }
        (Text | Json | Jsonb, _) => from_text(call),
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

/// The length of each array that is written as text, and the type and values of all elements.
fn split_literals(call: &Call) -> Result<(Vec<usize>, ColumnType, ArrayRef)> {
    let (text, mut all) = (call.values[0].texts(), StringBuilder::new());
    let lengths = call.each(|row| {
        let elements = array::elements(text(row))?;
        let length = lists::checked_length(elements.len())?;
        all.extend(elements);
        Ok(length)
    })?;
    Ok((lengths, Text, Arc::new(all.finish())))
}

fn from_exact(call: &Call) -> Result<ArrayRef> {
    let (units, from) = (call.values[0].exact(), call.types[0]);
    let local = |row| match from {
        Date => units(row) * MICROS_PER_DAY,
        TimestampTz => call.zone.local(units(row)),
        _ => units(row),
    };
    match (from, call.result) {
        (_, Boolean) => call.booleans(|row| Ok(units(row) != 0)),
        (_, to @ (Real | Double)) => {
            let mut nearest = nearest_float(scale_of(from), to);
            call.floats(|row| nearest(units(row)))
        }
        (_, Interval) => call.intervals(|row| Ok(interval::Interval::new(0, 0, units(row)))),
        (_, TimestampTz) => call.exact(|row| Ok(call.zone.instant(local(row)))),
        (_, Timestamp) => call.exact(|row| Ok(local(row))),
        (_, Date) => call.exact(|row| Ok(calendar::split(local(row)).0.into())),
        (_, Time) => call.exact(|row| Ok(calendar::split(local(row)).1)),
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
        Text | Json | Jsonb | Array(_) => unreachable!("`cast` converts to {to} itself"),
        Boolean => call.booleans(|row| parse::boolean(text(row))),
        SmallInt | Integer | BigInt | UnsignedBigInt => {
            call.exact(|row| parse::integer(text(row), to))
        }
        Real | Double => call.floats(|row| parse::float(text(row), to)),
        Numeric { scale, .. } => call.exact(|row| Ok(parse::numeric(text(row))?.units(scale))),
        Date | Time | Timestamp | TimestampTz => {
            call.exact(|row| parse_time::moment(text(row), to, call.zone))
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
        _ => Err(Error::new(format!("text can't be cast to {to}"))),
    }
}
