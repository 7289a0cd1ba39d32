//! Arrow's values on the wire. Wide integers travel as text, and durations as microseconds.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, DurationMicrosecondType, Float64Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray, RecordBatch, RecordBatchOptions,
    StringArray,
};
use arrow_schema::{DataType, SchemaRef};
use sluicedb_archive::{Error, Result};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql, Type};

use crate::pool::failure;

pub(crate) type Bound = (Box<dyn ToSql + Send + Sync>, Type);

fn unknown(data_type: &DataType) -> Error {
    Error::Storage(format!("this backend can't store the type {data_type}"))
}

pub(crate) fn time(micros: i64) -> SystemTime {
    let length = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 {
        UNIX_EPOCH - length
    } else {
        UNIX_EPOCH + length
    }
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_micros() as i64,
        Err(before) => -(before.duration().as_micros() as i64),
    }
}

/// All values as an array of the server's, or else just the first.
pub(crate) fn bound(array: &ArrayRef, is_list: bool) -> Result<Bound> {
    fn pack<T: ToSql + Send + Sync + 'static>(
        mut values: impl Iterator<Item = Option<T>>,
        is_list: bool,
        [one, list]: [Type; 2],
    ) -> Bound {
        match is_list {
            true => (Box::new(values.collect::<Vec<Option<T>>>()), list),
            false => (Box::new(values.next().flatten()), one),
        }
    }
    fn of<T: ArrowPrimitiveType>(array: &ArrayRef) -> impl Iterator<Item = Option<T::Native>> {
        array.as_primitive::<T>().iter()
    }

    let (integer, text) = (
        [Type::INT8, Type::INT8_ARRAY],
        [Type::TEXT, Type::TEXT_ARRAY],
    );
    Ok(match array.data_type() {
        DataType::Boolean => pack(
            array.as_boolean().iter(),
            is_list,
            [Type::BOOL, Type::BOOL_ARRAY],
        ),
        DataType::Int32 => pack(
            of::<Int32Type>(array),
            is_list,
            [Type::INT4, Type::INT4_ARRAY],
        ),
        DataType::Int64 => pack(of::<Int64Type>(array), is_list, integer),
        DataType::Duration(_) => pack(of::<DurationMicrosecondType>(array), is_list, integer),
        DataType::Float64 => pack(
            of::<Float64Type>(array),
            is_list,
            [Type::FLOAT8, Type::FLOAT8_ARRAY],
        ),
        DataType::Utf8 => {
            let texts = array.as_string::<i32>().iter();
            pack(texts.map(|own| own.map(str::to_owned)), is_list, text)
        }
        DataType::Decimal128(..) => pack(
            of::<Decimal128Type>(array).map(|own| Some(own?.to_string())),
            is_list,
            text,
        ),
        DataType::Timestamp(..) => {
            let times = of::<TimestampMicrosecondType>(array).map(|own| own.map(time));
            pack(times, is_list, [Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY])
        }
        other => return Err(unknown(other)),
    })
}

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, place: usize) -> Result<T> {
    row.try_get(place).map_err(failure)
}

/// The first columns of some rows.
pub(crate) fn batch(schema: &SchemaRef, rows: &[Row]) -> Result<RecordBatch> {
    let mut columns: Vec<ArrayRef> = Vec::new();
    for (place, field) in schema.fields().iter().enumerate() {
        let column = Column {
            rows,
            place,
            data_type: field.data_type(),
        };
        columns.push(match field.data_type() {
            DataType::Boolean => {
                Arc::new(column.values::<bool>().collect::<Result<BooleanArray>>()?)
            }
            DataType::Utf8 => Arc::new(column.values::<&str>().collect::<Result<StringArray>>()?),
            DataType::Int32 => column.primitive::<Int32Type, _>(Some)?,
            DataType::Int64 => column.primitive::<Int64Type, _>(Some)?,
            DataType::Float64 => column.primitive::<Float64Type, _>(Some)?,
            DataType::Duration(_) => column.primitive::<DurationMicrosecondType, _>(Some)?,
            DataType::Decimal128(..) => {
                column.primitive::<Decimal128Type, &str>(|own| own.parse().ok())?
            }
            DataType::Timestamp(..) => {
                column.primitive::<TimestampMicrosecondType, _>(|own| Some(micros(own)))?
            }
            other => return Err(unknown(other)),
        });
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

struct Column<'a> {
    rows: &'a [Row],
    place: usize,
    data_type: &'a DataType,
}

impl<'a> Column<'a> {
    fn values<T: FromSql<'a>>(&self) -> impl Iterator<Item = Result<Option<T>>> {
        self.rows.iter().map(|row| get(row, self.place))
    }

    fn primitive<T: ArrowPrimitiveType, Sent: FromSql<'a>>(
        &self,
        convert: impl Fn(Sent) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let unfit = || Error::Damaged(format!("a stored value is no {}", self.data_type));
        let values = self
            .values()
            .map(|own| own?.map(|own| convert(own).ok_or_else(unfit)).transpose());
        let array = values.collect::<Result<PrimitiveArray<T>>>()?;
        Ok(Arc::new(array.with_data_type(self.data_type.clone())))
    }
}
