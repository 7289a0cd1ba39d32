//! The rows of a source that has no format of its own: for each column its id, its type and its
//! value. So they outlast any change of the table's columns.

use std::ops::Range;

use sluicedb_rows::{
    ChangeBatch, Column, ColumnType, DamagedRow, Failures, NULL_VALUE, PackedRows, RowDecoder,
    RowFormat, Value,
};

use crate::{Error, Result};

/// A row for [`SourceTables::put`](crate::SourceTables::put), with one value for each column.
///
/// A column that the table gains later is NULL in it.
pub fn encode_row(columns: &[Column], values: &[Value]) -> Result<Vec<u8>> {
    if columns.len() != values.len() {
        let (given, needed) = (values.len(), columns.len());
        return Err(Error::Stopped(format!(
            "a row has {given} values for {needed} columns"
        )));
    }
    let (mut row, mut encoded) = (Vec::new(), Vec::new());
    for (column, value) in columns.iter().zip(values) {
        encoded.clear();
        encoded.extend(column.column_type.tag());
        (value.write(column.column_type, &mut encoded))
            .map_err(|cause| Error::Stopped(format!("column \"{}\": {cause}", column.name)))?;
        sluicedb_rows::write_field(column.id, &encoded, &mut row);
    }
    Ok(row)
}

pub(crate) struct ValueFormat {
    table: String,
    columns: Vec<Column>,
}

impl ValueFormat {
    pub(crate) fn new(table: &str, columns: &[Column]) -> Self {
        Self {
            table: table.to_owned(),
            columns: columns.to_vec(),
        }
    }

    /// Puts each column's encoded value in `values`. Returns a column that has another type there.
    fn find<'a>(
        &self,
        mut row: &'a [u8],
        values: &mut [&'a [u8]],
    ) -> std::result::Result<Option<&Column>, DamagedRow> {
        values.fill(NULL_VALUE);
        while let Some((id, field)) = sluicedb_rows::read_field(&mut row)? {
            let (tag, value) = field.split_first_chunk().ok_or(DamagedRow)?;
            for (column, place) in self.columns.iter().zip(&mut *values) {
                if column.id == id && *tag == column.column_type.tag() {
                    *place = value;
                } else if column.id == id && value != NULL_VALUE {
                    return Ok(Some(column));
                }
            }
        }
        Ok(None)
    }
}

impl RowFormat for ValueFormat {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> std::result::Result<ChangeBatch, DamagedRow> {
        let types: Vec<ColumnType> = self.columns.iter().map(|own| own.column_type).collect();
        let (mut decoder, mut weights) = (RowDecoder::new(&types), Vec::new());
        let mut values = vec![NULL_VALUE; types.len()];
        for at in range {
            let weight = rows.weights()[at];
            if let Some(Column { name, .. }) = self.find(rows.row(at), &mut values)? {
                let table = &self.table;
                let message =
                    format!("a row of {table} was written when \"{name}\" had another type");
                failures.add(message, weight);
                continue;
            }
            for (column, value) in values.iter().enumerate() {
                decoder.push_value(column, &mut &value[..])?;
            }
            weights.push(weight);
        }
        Ok(ChangeBatch::new(decoder.finish()?, weights))
    }
}
