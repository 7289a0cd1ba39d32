//! Checks a batch whole, and gives it the columns of its table.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BooleanArray, RecordBatch, TimestampMicrosecondArray, new_null_array,
};
use arrow_buffer::BooleanBuffer;
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};

use super::catalog::Archive;
use super::shape::Shape;
use crate::backend::{
    ENTITY, Keys, ROW_CHANGED, ROW_CREATED, StoredColumn, WAS_UPDATED, WINDOW_END,
};
use crate::limits::{ENTITY_BYTES_MAX, TEXT_BYTES_MAX};
use crate::time::{self, ALWAYS, VALID};
use crate::{ColumnType, Error, InvalidRow, Problem, Result, physical_name};

/// Where rows come from. Only an import says when they were written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Insert,
    Import,
}

/// The fault of the earliest row.
#[derive(Default)]
struct FirstFault(Option<InvalidRow>);

impl FirstFault {
    fn note(&mut self, row: usize, field: &str, problem: Problem, detail: impl Display) {
        if self.0.as_ref().is_none_or(|own| own.index > row as u64) {
            self.0 = Some(InvalidRow::new(row, field, problem, detail));
        }
    }
}

/// The columns that are not computed.
pub(super) fn checked(
    archive: &Archive,
    batch: &RecordBatch,
    origin: Origin,
    now: i64,
) -> Result<Vec<ArrayRef>> {
    let (shape, rows) = (&archive.shape, batch.num_rows());
    let fields = batch.schema_ref().fields().iter();
    let names: Vec<String> = fields.map(|own| physical_name(own.name())).collect();
    let mut first = FirstFault::default();
    let mut arrays = Vec::new();
    for column in &shape.table.columns[..shape.plain] {
        let name = column.name.as_str();
        let mut given = (names.iter().zip(batch.columns())).filter(|(own, _)| *own == name);
        let default = default_of(name, rows, now);
        let is_taken = default.is_none() || origin == Origin::Import;
        let array = given.next().filter(|_| is_taken);
        if given.next().is_some() {
            first.note(0, name, Problem::WrongValue, "is given twice");
        }
        let array = array.map(|(_, own)| converted(own, column, &mut first));
        let array = match (array, default) {
            (Some(own), Some(default)) => match own.nulls() {
                Some(nulls) => {
                    let is_given = BooleanArray::new(nulls.inner().clone(), None);
                    arrow_select::zip::zip(&is_given, &own, &default)?
                }
                None => own,
            },
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => new_null_array(&column.column_type.to_arrow(), rows),
        };
        if array.null_count() > 0 && is_required(shape, name) {
            let row = (0..rows).find(|&row| array.is_null(row)).unwrap_or(0);
            first.note(row, name, Problem::Missing, "is required, and has no value");
        }
        // The bucket of a valid time may reach beyond those.
        let is_edge = shape.rollup().is_ok() && shape.table.key().contains(&name);
        check_values(
            &array,
            name,
            if is_edge { ALWAYS } else { VALID },
            &mut first,
        );
        arrays.push(array);
    }
    let key = shape.table.key();
    let keys = RecordBatch::try_new(shape.table.schema_of(key)?, arrays[..key.len()].to_vec())?;
    let sound = first.0.as_ref().map_or(rows, |own| own.index as usize);
    let kept_from = if origin == Origin::Insert {
        archive.kept_from(now)
    } else {
        i64::MIN
    };
    check_keys(
        archive,
        Keys::of(&keys.slice(0, sound)),
        kept_from,
        &mut first,
    );
    first
        .0
        .map_or(Ok(arrays), |fault| Err(Error::InvalidRow(fault)))
}

pub(super) fn repeated_time(time: i64, rows: usize) -> ArrayRef {
    let times = TimestampMicrosecondArray::from_value(time, rows);
    Arc::new(times.with_data_type(ColumnType::TimestampTz.to_arrow()))
}

fn default_of(name: &str, rows: usize, now: i64) -> Option<ArrayRef> {
    match name {
        ROW_CREATED | ROW_CHANGED => Some(repeated_time(now, rows)),
        WAS_UPDATED => Some(Arc::new(BooleanArray::new(
            BooleanBuffer::new_unset(rows),
            None,
        ))),
        _ => None,
    }
}

fn is_required(shape: &Shape, name: &str) -> bool {
    let mut columns = shape.definition().columns.iter();
    shape.table.key().contains(&name)
        || columns.any(|own| own.is_required && physical_name(&own.path) == name)
}

/// The array in the column's type, with NULL and a fault where a value has no equal in that.
fn converted(given: &ArrayRef, column: &StoredColumn, first: &mut FirstFault) -> ArrayRef {
    let wanted = column.column_type.to_arrow();
    if *given.data_type() == wanted {
        return given.clone();
    }
    let given = &match given.data_type() {
        DataType::Dictionary(_, values) => cast(given, values).unwrap_or_else(|_| given.clone()),
        _ => given.clone(),
    };
    let own = given.data_type();
    let result = match (own, column.column_type) {
        (DataType::Timestamp(_, zone), ColumnType::TimestampTz) => {
            let micros = cast(
                given,
                &DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
            );
            micros.ok().map(|own| -> ArrayRef {
                let own = own.as_primitive::<TimestampMicrosecondType>().clone();
                Arc::new(own.with_data_type(wanted.clone()))
            })
        }
        (DataType::Boolean, ColumnType::Boolean)
        | (DataType::Duration(_), ColumnType::Interval)
        | (DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View, ColumnType::Text) => {
            cast(given, &wanted).ok()
        }
        (_, number) if own.is_numeric() && number.is_number() => cast(given, &wanted).ok(),
        _ => None,
    };
    let result = result.unwrap_or_else(|| new_null_array(&wanted, given.len()));
    // A cast to an integer cuts off a fraction, which shows on the way back.
    let may_lose =
        own.is_numeric() && !own.is_integer() && column.column_type != ColumnType::Double;
    let back = may_lose.then(|| cast(&result, own).ok()).flatten();
    let differs = back.and_then(|back| arrow_ord::cmp::distinct(&back, given).ok());
    let nulls = given.logical_nulls();
    let is_lost = |row: usize| match &differs {
        Some(differs) => differs.value(row) && !is_zero(given, row),
        None => result.is_null(row) && nulls.as_ref().is_none_or(|own| own.is_valid(row)),
    };
    if let Some(row) = (0..given.len()).find(|&row| is_lost(row)) {
        let detail = format_args!("must be of type {}, unlike this {own}", column.column_type);
        first.note(row, &column.name, Problem::WrongValue, detail);
    }
    result
}

/// Arrow tells -0.0 from 0.0.
fn is_zero(array: &ArrayRef, row: usize) -> bool {
    let value = cast(&array.slice(row, 1), &DataType::Float64).ok();
    value.and_then(|own| crate::Value::of_array(&own, 0)?.as_f64()) == Some(0.0)
}

fn check_values(array: &ArrayRef, name: &str, valid: Range<i64>, first: &mut FirstFault) {
    let mut refuse = |is_wrong: &dyn Fn(usize) -> bool, detail: &str| {
        if let Some(row) = (0..array.len()).find(|&row| array.is_valid(row) && is_wrong(row)) {
            first.note(row, name, Problem::WrongValue, detail);
        }
    };
    if let Some(times) = array.as_primitive_opt::<TimestampMicrosecondType>() {
        if !times.values().iter().all(|own| valid.contains(own)) {
            refuse(
                &|row| !valid.contains(&times.value(row)),
                "lies outside the years 1 to 9999",
            );
        }
    } else if let Some(texts) = array.as_string_opt::<i32>() {
        if texts.values().contains(&0) {
            refuse(
                &|row| texts.value(row).contains('\0'),
                "holds the character NUL",
            );
        }
        if texts.values().len() > TEXT_BYTES_MAX {
            let detail = format!("is longer than {TEXT_BYTES_MAX} bytes");
            refuse(&|row| texts.value(row).len() > TEXT_BYTES_MAX, &detail);
        }
    } else if let Some(wide) = array.as_primitive_opt::<Decimal128Type>() {
        let is_wrong = |row: usize| wide.value(row).unsigned_abs() >= 10_u128.pow(38);
        refuse(&is_wrong, "has more than 38 digits");
    }
}

fn check_keys(archive: &Archive, keys: Keys<'_>, kept_from: i64, first: &mut FirstFault) {
    let shape = &archive.shape;
    let mut rows = 0..keys.starts.len();
    let needs_hex = shape.definition().has_hex_ids;
    let is_wrong = |id: &str| match needs_hex {
        true => id.len() != 24 || !id.bytes().all(|own| own.is_ascii_hexdigit()),
        false => id.is_empty() || id.len() > ENTITY_BYTES_MAX,
    };
    if let Some(row) = rows.clone().find(|&row| is_wrong(keys.entities.value(row))) {
        let detail = match needs_hex {
            true => "must be 24 hexadecimal digits".to_owned(),
            false => format!("must have 1 to {ENTITY_BYTES_MAX} bytes"),
        };
        first.note(row, ENTITY, Problem::WrongEntity, detail);
    }
    if let Some(row) = keys.starts.iter().position(|&own| own < kept_from) {
        let (own, from) = (time::iso(keys.starts[row]), time::iso(kept_from));
        let detail = match archive.progress.expired_before == Some(kept_from) {
            true => {
                format!("is {own}, and a retention has dropped the rows before {from} for good")
            }
            false => format!("is {own}, and the retention keeps only rows from {from} on"),
        };
        first.note(row, shape.table.key()[0], Problem::Expired, detail);
    }
    let window = |row: usize| keys.starts[row]..keys.ends[row];
    if let Ok((rollup, grid)) = shape.rollup() {
        if let Some(row) = rows.find(|&row| grid.bucket(keys.starts[row]) != window(row)) {
            let detail = format_args!("does not end a bucket of {}", rollup.buckets);
            first.note(row, WINDOW_END, Problem::WrongWindow, detail);
        }
    } else if shape.table.is_windowed
        && let Some(row) = rows.find(|&row| window(row).is_empty())
    {
        first.note(
            row,
            WINDOW_END,
            Problem::WrongWindow,
            "must be after the window's start",
        );
    }
}
