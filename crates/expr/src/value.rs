//! Typed access to Arrow arrays. Types of one family are read alike, so one kernel serves them all.

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, Datum, UInt32Array, make_array,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::{CastOptions, cast_with_options, take};
use datafusion::arrow::datatypes::{ArrowNativeType, DataType, IntervalMonthDayNano};
use sluicedb_rows::ColumnType;

use crate::interval::Interval;
use crate::{Error, Result};

/// A column of a batch, or one value that stands for every row.
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) array: ArrayRef,
    pub(crate) is_constant: bool,
}

impl Value {
    pub(crate) fn column(array: ArrayRef) -> Self {
        let is_constant = false;
        Self { array, is_constant }
    }

    pub(crate) fn constant(array: ArrayRef) -> Self {
        let is_constant = true;
        Self { array, is_constant }
    }

    pub(crate) fn into_array(self, rows: usize) -> Result<ArrayRef> {
        if !self.is_constant || rows == 1 {
            return Ok(self.array);
        }
        Ok(take(&self.array, &UInt32Array::from_value(0, rows), None)?)
    }

    /// Where a row is in the array.
    #[inline]
    pub(crate) fn index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.array.is_null(self.index(row))
    }

    /// Reads an integer, numeric, date, time or timestamp as its units.
    pub(crate) fn exact(&self) -> impl Fn(usize) -> i128 {
        let values = exact_values(&self.array);
        move |row| values[self.index(row)]
    }

    pub(crate) fn floats(&self) -> impl Fn(usize) -> f64 {
        let values = float_values(&self.array);
        move |row| values[self.index(row)]
    }

    pub(crate) fn intervals(&self) -> impl Fn(usize) -> Interval {
        let values = natives::<IntervalMonthDayNano>(&self.array);
        move |row| values[self.index(row)].into()
    }

    pub(crate) fn texts<'a>(&'a self) -> impl Fn(usize) -> &'a str {
        let values = self.array.as_string::<i32>();
        move |row| values.value(self.index(row))
    }

    /// NULL reads as false.
    pub(crate) fn booleans(&self) -> impl Fn(usize) -> bool {
        let values = self.array.as_boolean();
        move |row| !self.is_null(row) && values.value(self.index(row))
    }
}

impl Datum for Value {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.is_constant)
    }
}

/// The values of a primitive array that is held as `T`.
pub(crate) fn natives<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

pub(crate) fn exact_values(array: &dyn Array) -> ScalarBuffer<i128> {
    fn widened<T: ArrowNativeType + Into<i128>>(array: &dyn Array) -> ScalarBuffer<i128> {
        natives::<T>(array).iter().map(|&n| n.into()).collect()
    }
    match array.data_type() {
        DataType::Int16 => widened::<i16>(array),
        DataType::Int32 | DataType::Date32 => widened::<i32>(array),
        DataType::UInt64 => widened::<u64>(array),
        DataType::Decimal128(..) => natives(array),
        _ => widened::<i64>(array),
    }
}

pub(crate) fn float_values(array: &dyn Array) -> ScalarBuffer<f64> {
    match array.data_type() {
        DataType::Float32 => natives::<f32>(array)
            .iter()
            .map(|&n| f64::from(n))
            .collect(),
        _ => natives(array),
    }
}

pub(crate) fn primitive_array<T: ArrowNativeType>(
    column_type: ColumnType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let data = ArrayData::builder(column_type.to_arrow())
        .len(values.len())
        .add_buffer(Buffer::from_vec(values))
        .nulls(nulls)
        .build();
    make_array(data.expect("the values are of the type's width"))
}

/// An array of units that the type is known to hold.
pub(crate) fn exact_array(
    column_type: ColumnType,
    values: Vec<i128>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let units = values.iter();
    match column_type {
        ColumnType::Numeric { .. } => primitive_array(column_type, values, nulls),
        ColumnType::SmallInt => {
            primitive_array(column_type, units.map(|&n| n as i16).collect(), nulls)
        }
        ColumnType::Integer | ColumnType::Date => {
            primitive_array(column_type, units.map(|&n| n as i32).collect(), nulls)
        }
        // These are also the bits of an unsigned value.
        _ => primitive_array(column_type, units.map(|&n| n as i64).collect(), nulls),
    }
}

pub(crate) fn float_array(
    column_type: ColumnType,
    values: Vec<f64>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    if column_type == ColumnType::Real {
        let narrowed = values.iter().map(|&n| n as f32).collect();
        return primitive_array(column_type, narrowed, nulls);
    }
    primitive_array(column_type, values, nulls)
}

pub(crate) fn column_type_of(data_type: &DataType) -> Result<ColumnType> {
    ColumnType::from_arrow(data_type)
        .ok_or_else(|| Error::unsupported(format_args!("type {data_type}")))
}

/// The same values in exactly the Arrow type of `column_type`.
pub(crate) fn canonical_array(array: ArrayRef, column_type: ColumnType) -> Result<ArrayRef> {
    let wanted = column_type.to_arrow();
    if *array.data_type() == wanted {
        return Ok(array);
    }
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(&array, &wanted, &options)?)
}

/// The same values in exactly the Arrow type of the column type that holds them.
pub(crate) fn canonical_column(array: &ArrayRef) -> Result<ArrayRef> {
    canonical_array(array.clone(), column_type_of(array.data_type())?)
}
