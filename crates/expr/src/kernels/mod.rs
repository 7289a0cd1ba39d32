//! Computes one function over whole columns. The first row that fails ends the call.

mod arithmetic;
mod array;
mod bucket;
mod cast;
pub(crate) mod compare;
mod datetime;
pub(crate) mod format;
mod histogram;
mod json;
mod like;
pub(crate) mod lists;
mod logarithms;
mod math;
mod ordered_set;
pub(crate) mod patterns;
mod quantified;
pub(crate) mod regex;
mod series;
mod string;
mod time_parts;

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Int32Array, StringArray, new_null_array,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{is_null, not};
use sluicedb_rows::ColumnType;

use self::lists::Keys;
use crate::function::Function;
use crate::interval::Interval;
use crate::numeric::range_of;
use crate::typing::{Signature, signature};
use crate::value::{Value, exact_array, float_array, primitive_array};
use crate::{Error, Result, TimeZone};

/// Calls a function that is not a guard. The values are of the signature's types.
pub(crate) fn call(
    function: Function,
    signature: &Signature,
    values: &[Value],
    rows: usize,
) -> Result<Value> {
    let is_constant = values.iter().all(|value| value.is_constant);
    let mut call = Call {
        values,
        types: &signature.arguments,
        result: signature.result,
        zone: signature.zone,
        rows: if is_constant { 1 } else { rows },
        nulls: None,
    };
    if function.is_strict() {
        for value in values {
            if !value.is_constant {
                call.nulls = NullBuffer::union(call.nulls.as_ref(), value.array.nulls());
            } else if value.is_null(0) {
                return Ok(Value::constant(new_null_array(&call.result.to_arrow(), 1)));
            }
        }
    }
    let array = match function {
        Function::Not => Arc::new(not(values[0].array.as_boolean())?),
        Function::IsNull => Arc::new(is_null(&values[0].array)?),
        Function::Compare(comparison) => {
            Arc::new(compare::compare(comparison, &values[0], &values[1])?)
        }
        Function::In => compare::is_in(&call)?,
        Function::Comparable => {
            let from = call.types[0];
            let to = from.element().map_or(call.result, |_| from);
            compare::comparable(&values[0], from, to, call.zone)?.array
        }
        Function::NullIf => compare::null_if(&call)?,
        Function::Greatest | Function::Least => compare::extreme(function, &call)?,
        Function::Cast(to) => cast::cast(to, &call)?,
        Function::Arithmetic(operator) => arithmetic::binary(operator, &call)?,
        Function::Negate => arithmetic::negate(&call)?,
        Function::Bitwise(operator) => arithmetic::bitwise(operator, &call)?,
        Function::Rounding(rounding) => math::round(rounding, &call)?,
        Function::Math(function) => math::compute(function, &call)?,
        Function::Text(function) => string::compute(function, &call)?,
        Function::Time(function) => datetime::compute(function, &call)?,
        Function::Array(function) => array::compute(function, &call)?,
        Function::Quantified(comparison, quantifier) => {
            quantified::compute(comparison, quantifier, &call)?
        }
        Function::QuantifiedLike(function, quantifier) => {
            like::quantified(function, quantifier, &call)?
        }
        Function::OrderedSet(function) => ordered_set::compute(function, &call)?,
        Function::Json(function) => json::compute(function, &call)?,
        Function::Regex(function) => regex::compute(function, &call)?,
        Function::OnlyRow => only_row(&call)?,
        Function::RowKey => row_key(&call)?,
        Function::RowCount => row_count(&call)?,
        Function::And
        | Function::Or
        | Function::Case
        | Function::Coalesce
        | Function::Now(_)
        | Function::Parameter(..) => {
            let name = function.name();
            return Err(Error::unsupported(format_args!("{name} in this place")));
        }
    };
    Ok(Value { array, is_constant })
}

/// The types must be castable, and the value of exactly the first.
pub(crate) fn convert(
    value: &Value,
    from: ColumnType,
    to: ColumnType,
    zone: TimeZone,
) -> Result<Value> {
    let (types, rows) = (signature([from], to).in_zone(zone), value.array.len());
    call(
        Function::Cast(to),
        &types,
        std::slice::from_ref(value),
        rows,
    )
}

fn row_count(call: &Call) -> Result<ArrayRef> {
    let count = call.values[0].exact();
    call.exact(|row| match count(row) {
        ..0 => Err(Error::new("LIMIT and OFFSET must not be negative")),
        count => Ok(count),
    })
}

fn row_key(call: &Call) -> Result<ArrayRef> {
    let mut keys: Vec<_> = call.values.iter().map(|own| Keys::of(&own.array)).collect();
    let (mut bytes, mut lengths) = (Vec::<u8>::new(), Vec::new());
    for row in 0..call.rows {
        let start = bytes.len();
        for (keys, value) in keys.iter_mut().zip(call.values) {
            bytes.extend(keys.at(value.index(row)));
        }
        lengths.push(bytes.len() - start);
    }
    i32::try_from(bytes.len()).map_err(|_| too_much_text())?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(BinaryArray::try_new(offsets, bytes.into(), None)?))
}

fn only_row(call: &Call) -> Result<ArrayRef> {
    let (counts, count) = (&call.values[0], call.values[0].exact());
    if (0..call.rows).any(|row| !counts.is_null(row) && count(row) > 1) {
        return Err(Error::new(
            "more than one row returned by a subquery used as an expression",
        ));
    }
    call.values[1].clone().into_array(call.rows)
}

/// The arguments of a call, and builders of its result that skip the rows known to be NULL.
struct Call<'a> {
    values: &'a [Value],
    types: &'a [ColumnType],
    result: ColumnType,
    zone: TimeZone,
    rows: usize,
    nulls: Option<NullBuffer>,
}

impl Call<'_> {
    #[inline]
    fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    #[inline]
    fn each<T: Clone + Default>(
        &self,
        mut value: impl FnMut(usize) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut values = vec![T::default(); self.rows];
        for (row, slot) in values.iter_mut().enumerate() {
            if self.is_valid(row) {
                *slot = value(row)?;
            }
        }
        Ok(values)
    }

    /// A result held as a whole number. Units beyond the type's range are an error.
    fn exact(&self, mut units: impl FnMut(usize) -> Result<i128>) -> Result<ArrayRef> {
        let range = range_of(self.result);
        let values = self.each(|row| match units(row)? {
            units if range.contains(&units) => Ok(units),
            _ => Err(self.out_of_range()),
        })?;
        Ok(exact_array(self.result, values, self.nulls.clone()))
    }

    /// A value that a `REAL` result can't hold is an error.
    fn floats(&self, mut value: impl FnMut(usize) -> Result<f64>) -> Result<ArrayRef> {
        let is_real = self.result == ColumnType::Real;
        let values = self.each(|row| match value(row)? {
            value if !is_real || value == 0.0 || !value.is_finite() => Ok(value),
            value if (value as f32).is_infinite() => Err(self.out_of_range()),
            value if value as f32 == 0.0 => Err(Error::underflow()),
            value => Ok(value),
        })?;
        Ok(float_array(self.result, values, self.nulls.clone()))
    }

    fn intervals(&self, mut value: impl FnMut(usize) -> Result<Interval>) -> Result<ArrayRef> {
        let values = self.each(|row| value(row)?.narrow())?;
        Ok(primitive_array(self.result, values, self.nulls.clone()))
    }

    fn booleans(&self, value: impl FnMut(usize) -> Result<bool>) -> Result<ArrayRef> {
        let values = self.each(value)?.into();
        Ok(Arc::new(BooleanArray::new(values, self.nulls.clone())))
    }

    /// `append` adds a row's text to that of the rows before it.
    fn texts(&self, mut append: impl FnMut(usize, &mut String) -> Result<()>) -> Result<ArrayRef> {
        let mut text = String::new();
        let mut ends = Vec::with_capacity(self.rows + 1);
        ends.push(0);
        for row in 0..self.rows {
            if self.is_valid(row) {
                append(row, &mut text)?;
            }
            ends.push(i32::try_from(text.len()).map_err(|_| too_much_text())?);
        }
        let (offsets, bytes) = (OffsetBuffer::new(ends.into()), text.into_bytes().into());
        Ok(Arc::new(StringArray::try_new(
            offsets,
            bytes,
            self.nulls.clone(),
        )?))
    }

    /// Like [`Self::texts`], where `append` gives false for NULL.
    fn optional_texts(
        &self,
        mut append: impl FnMut(usize, &mut String) -> Result<bool>,
    ) -> Result<ArrayRef> {
        let mut has_value = vec![false; self.rows];
        let texts = self.texts(|row, out| append(row, out).map(|has| has_value[row] = has))?;
        let (offsets, bytes, _) = texts.as_string::<i32>().clone().into_parts();
        Ok(Arc::new(StringArray::try_new(
            offsets,
            bytes,
            Some(has_value.into()),
        )?))
    }

    /// An `INTEGER` that is a length or a position, if there is one.
    fn counts(&self, count: impl FnMut(usize) -> Result<Option<usize>>) -> Result<ArrayRef> {
        let counts = self.each(count)?.into_iter();
        let counts: Int32Array = counts.map(|count| Some(count? as i32)).collect();
        Ok(Arc::new(counts))
    }

    /// The same call, which gives NULL wherever one of some arguments is.
    fn strict_in(&self, places: std::ops::Range<usize>) -> Self {
        let has_all = |row| {
            !self.values[places.clone()]
                .iter()
                .any(|value| value.is_null(row))
        };
        let nulls = Some((0..self.rows).map(has_all).collect());
        Self { nulls, ..*self }
    }

    fn out_of_range(&self) -> Error {
        Error::out_of_range(self.result)
    }
}

fn too_much_text() -> Error {
    Error::new("a batch of rows has more than 2 GiB of text in one column")
}
