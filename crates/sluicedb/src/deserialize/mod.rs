//! Rows as Rust values, through serde.

mod cell;
mod row;

use std::fmt;

use datafusion::arrow::array::RecordBatch;
use serde::de::DeserializeOwned;

use self::row::Row;
use crate::{Error, ErrorKind, Result};

/// Reads each row of a batch as a `T`.
///
/// | `T` | Reads |
/// |---|---|
/// | A struct or map | Columns by name. A struct may leave some out |
/// | A tuple | All columns, in order |
/// | Anything else | The only column |
///
/// NULL needs an `Option`. A number fits any type that holds it exactly, and any float. Every value
/// can be read as text, which is RFC 3339 for times: so the types of `chrono`, `uuid` and the
/// decimal crates work, and so does an enum whose variants are named by text. A timestamp also fits
/// a `SystemTime`, `BYTEA` a `Vec<u8>`, and an array a `Vec` of what its elements fit. An error names
/// the row and the column.
pub fn from_batch<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let mut rows = Collector::all();
    rows.push(batch)?;
    Ok(rows.into_rows())
}

/// Gathers the rows of a result, batch by batch.
pub(crate) struct Collector<T> {
    rows: Vec<T>,
    is_single: bool,
}

impl<T: DeserializeOwned> Collector<T> {
    pub(crate) fn all() -> Self {
        Self {
            rows: Vec::new(),
            is_single: false,
        }
    }

    pub(crate) fn at_most_one() -> Self {
        Self {
            is_single: true,
            ..Self::all()
        }
    }

    pub(crate) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.is_single && self.rows.len() + batch.num_rows() > 1 {
            let message = "the query gave more than one row";
            return Err(Error::new(ErrorKind::Conversion, message));
        }
        self.rows.reserve(batch.num_rows());
        for index in 0..batch.num_rows() {
            let row = T::deserialize(Row { batch, index }).map_err(|misfit| {
                let (row, fields) = (self.rows.len() + 1, batch.schema_ref().fields());
                let column = misfit.column.or((fields.len() == 1).then_some(0));
                let column = column.map(|column| format!(", column \"{}\"", fields[column].name()));
                let message = format!("row {row}{}: {misfit}", column.unwrap_or_default());
                Error::new(ErrorKind::Conversion, message)
            })?;
            self.rows.push(row);
        }
        Ok(())
    }

    pub(crate) fn into_rows(self) -> Vec<T> {
        self.rows
    }

    pub(crate) fn into_one(mut self) -> Result<T> {
        (self.rows.pop()).ok_or_else(|| Error::new(ErrorKind::Conversion, "the query gave no row"))
    }
}

/// Why a row or value does not fit a type.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Misfit {
    message: String,
    column: Option<usize>,
}

impl serde::de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self {
            message: message.to_string(),
            column: None,
        }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("there is no column \"{field}\""))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::custom(format_args!("there are two columns \"{field}\""))
    }
}
