//! Reads stored tuples as Arrow columns.

mod builder;
mod convert;
pub(crate) mod json;

use std::ops::Range;

use arrow_array::BooleanArray;
use sluicedb_connector::quote;
use sluicedb_rows::{ChangeBatch, Column, ColumnType, DamagedRow, Failures, PackedRows, RowFormat};
use sluicedb_xlog::DecodeError;
use sluicedb_xlog::msgpack::Token;

use self::builder::Builder;
use crate::schema::WHOLE_TUPLE;
use crate::tuple::cursor;

/// The most characters of a value that a message shows.
const SHOWN_MAX: usize = 100;

pub(crate) struct TupleFormat {
    table: String,
    columns: Vec<Column>,
    /// Each column's id and place, in the order of the fields.
    order: Vec<(u32, usize)>,
}

impl TupleFormat {
    pub(crate) fn new(table: &str, columns: &[Column]) -> Self {
        let mut order: Vec<_> = columns.iter().map(|column| column.id).zip(0..).collect();
        order.sort_unstable();
        Self {
            table: table.to_owned(),
            columns: columns.to_vec(),
            order,
        }
    }

    /// Adds a value to every builder. Returns a message for the first that does not fit.
    #[inline]
    fn push(
        &self,
        tuple: &[u8],
        builders: &mut [Builder],
        text: &mut Vec<u8>,
    ) -> Result<Option<String>, DecodeError> {
        let mut fields = cursor(tuple);
        let count = fields.read_array_len()?;
        let mut position = 0;
        let mut failure = None;
        for &(id, place) in &self.order {
            let value = if id < count {
                (position..id).try_for_each(|_| fields.skip())?;
                position = id;
                fields.remaining()
            } else if id == WHOLE_TUPLE {
                tuple
            } else {
                builders[place].push_null();
                continue;
            };
            if !builders[place].push(value, text)? {
                builders[place].push_null();
                failure = failure.or(Some(self.explain(&self.columns[place], value)?));
            }
        }
        Ok(failure)
    }

    #[cold]
    fn explain(&self, column: &Column, value: &[u8]) -> Result<String, DecodeError> {
        let mut text = Vec::new();
        json::write(value, &mut text)?;
        let text = String::from_utf8_lossy(&text);
        let shown = match text.char_indices().nth(SHOWN_MAX) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.into_owned(),
        };
        let (what, fitting) = match cursor(value).read_token()? {
            Token::Str(text) if str::from_utf8(text).is_err() => {
                (", which is not UTF-8,", ColumnType::Bytea)
            }
            Token::Str(_) => ("", ColumnType::Text),
            Token::Bin(_) => ("", ColumnType::Bytea),
            Token::Array(_) | Token::Map(_) => ("", ColumnType::Json),
            other => (
                "",
                convert::fitting_numeric(other, column.column_type).unwrap_or(ColumnType::Text),
            ),
        };
        let name = format!("{}.{}", quote(&self.table), quote(&column.name));
        let entry = |column_type| format!("'{} {column_type}'", name.replace('\'', "''"));
        // One value can't show which scale, if any, suits the whole column.
        let fallback = match fitting {
            ColumnType::Numeric { .. } => format!(
                " if the other values fit that too, or else with columns = {}",
                entry(ColumnType::Text)
            ),
            _ => String::new(),
        };
        Ok(format!(
            "column {name} is {}, which can't hold the value {shown}{what} exactly. To read it, \
             create the source with columns = {}{fallback}",
            column.column_type,
            entry(fitting)
        ))
    }
}

impl RowFormat for TupleFormat {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow> {
        let weights = rows.weights()[range.clone()].to_vec();
        let mut builders: Vec<Builder> = (self.columns.iter())
            .map(|column| Builder::new(column.column_type, weights.len()))
            .collect();
        let mut text = Vec::new();
        let mut kept = None;
        for (place, index) in range.enumerate() {
            let failure = self.push(rows.row(index), &mut builders, &mut text);
            if let Some(message) = failure.or(Err(DamagedRow))? {
                failures.add(message, weights[place]);
                kept.get_or_insert_with(|| vec![true; weights.len()])[place] = false;
            }
        }
        let batch = ChangeBatch::new(builders.iter_mut().map(Builder::finish).collect(), weights);
        Ok(match kept {
            Some(kept) => batch.filter(&BooleanArray::from(kept)),
            None => batch,
        })
    }
}
