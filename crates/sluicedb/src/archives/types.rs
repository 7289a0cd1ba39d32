//! How SQL's types are stored in an archive.

use std::sync::Arc;

use chrono::NaiveTime;
use datafusion::arrow::array::{ArrayRef, AsArray, DurationMicrosecondArray};
use datafusion::arrow::datatypes::{
    DataType, DurationMicrosecondType, IntervalMonthDayNano, IntervalMonthDayNanoType,
};
use sluicedb_archive::{ColumnType as Stored, ComputedColumn, Value};
use sluicedb_catalog::{ColumnRules, NewColumn};
use sluicedb_expr::{assign, type_name};
use sluicedb_rows::{Column, ColumnType};

use super::options::micros;
use crate::{Error, ErrorKind, Result};

pub(super) fn stored_type(column: &NewColumn) -> Result<Stored> {
    Ok(match column.column_type {
        ColumnType::Boolean => Stored::Boolean,
        ColumnType::SmallInt | ColumnType::Integer => Stored::Integer,
        ColumnType::BigInt => Stored::BigInt,
        ColumnType::Real | ColumnType::Double => Stored::Double,
        ColumnType::Text => Stored::Text,
        ColumnType::Date | ColumnType::Timestamp | ColumnType::TimestampTz => Stored::TimestampTz,
        ColumnType::Interval => Stored::Interval,
        other => {
            let message = format!(
                "column \"{}\": an archive can't store {other}; it has BOOLEAN, integers, floats, \
                 TEXT, dates, timestamps and INTERVAL",
                column.name
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
    })
}

pub(super) fn sql_type(stored: &DataType) -> ColumnType {
    match stored {
        DataType::Duration(_) => ColumnType::Interval,
        other => ColumnType::from_arrow(other).unwrap_or(ColumnType::Text),
    }
}

/// None unless the column has a formula.
pub(crate) fn computed(column: &NewColumn) -> Result<Option<ComputedColumn>> {
    use ColumnType::{BigInt, Boolean, Double, Integer, TimestampTz};
    let Some(formula) = &column.rules.formula else {
        return Ok(None);
    };
    if !matches!(
        column.column_type,
        Boolean | Integer | BigInt | Double | TimestampTz
    ) {
        return Err(Error::invalid(format_args!(
            "the computed column \"{}\" must be BOOLEAN, INTEGER, BIGINT, DOUBLE PRECISION or \
             TIMESTAMPTZ",
            column.name
        )));
    }
    Ok(Some(ComputedColumn::new(
        &column.name,
        stored_type(column)?,
        formula,
    )))
}

/// Values in a type that the archive converts by itself.
pub(super) fn for_storing(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    let refuse = |why: &dyn std::fmt::Display| {
        Error::new(
            ErrorKind::Constraint,
            format_args!("column \"{}\": {why}", column.name),
        )
    };
    match column.column_type {
        ColumnType::Date => assign(values, ColumnType::TimestampTz).map_err(|cause| refuse(&cause)),
        ColumnType::Interval => {
            let length = |own: IntervalMonthDayNano| match i64::try_from(micros(own)) {
                Ok(length) if own.months == 0 => Ok(length),
                Ok(_) => Err(refuse(
                    &"an archive stores lengths of time, and months have none",
                )),
                Err(_) => Err(refuse(&"interval out of range")),
            };
            let intervals = values.as_primitive::<IntervalMonthDayNanoType>();
            let lengths: DurationMicrosecondArray = intervals.try_unary(length)?;
            Ok(Arc::new(lengths))
        }
        _ => Ok(values.clone()),
    }
}

/// Stored values in their column's type.
pub(super) fn for_reading(values: ArrayRef, column: &Column) -> Result<ArrayRef> {
    if *values.data_type() == column.column_type.to_arrow() {
        return Ok(values);
    }
    if let Some(lengths) = values.as_primitive_opt::<DurationMicrosecondType>() {
        return Ok(sluicedb_expr::intervals(lengths));
    }
    assign(&values, column.column_type).map_err(|cause| {
        Error::new(
            ErrorKind::Execution,
            format_args!("column \"{}\": {cause}", column.name),
        )
    })
}

/// Why a stored value can't be one of a column whose type is narrower than the stored one.
pub(super) fn misfit(value: &Value, column: &Column, rules: &ColumnRules) -> Option<String> {
    let fits = match (value, column.column_type) {
        (&Value::Integer(own), ColumnType::SmallInt) => i16::try_from(own).is_ok(),
        (&Value::Float(own), ColumnType::Real) => {
            let narrow = own as f32;
            (narrow.is_finite(), narrow == 0.0) == (own.is_finite(), own == 0.0)
        }
        (Value::TimestampTz(own), ColumnType::Date) => own.time() == NaiveTime::MIN,
        (Value::Text(own), _) if let Some(limit) = rules.max_length => {
            let is_long = own.chars().count() > limit as usize;
            return is_long.then(|| format!("is too long for type character varying({limit})"));
        }
        _ => true,
    };
    (!fits).then(|| {
        format!(
            "must be of type {}, unlike {value}",
            type_name(column.column_type)
        )
    })
}
