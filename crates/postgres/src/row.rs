//! A stored row: for each value that is not NULL, its column's number and the server's text for it.

use std::ops::Range;

use arrow_array::BooleanArray;
use sluicedb_connector::quote;
use sluicedb_expr::{TextParser, TimeZone};
use sluicedb_rows::{
    ChangeBatch, Column, ColumnType, DamagedRow, Failures, PackedRows, RowFormat, read_field,
};

/// The value of one column.
pub(crate) fn find_field(mut row: &[u8], column: u32) -> Result<Option<&[u8]>, DamagedRow> {
    while let Some((id, value)) = read_field(&mut row)? {
        if id == column {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

pub(crate) struct TextFormat {
    table: String,
    columns: Vec<Column>,
    /// By a column's number, its place among those that are wanted.
    places: Vec<Option<usize>>,
}

impl TextFormat {
    pub(crate) fn new(table: &str, columns: &[Column]) -> Self {
        // No table has more columns.
        let count = columns
            .iter()
            .map(|own| own.id + 1)
            .filter(|&own| own <= 1601)
            .max();
        let place = |id: u32| columns.iter().position(|own| own.id == id);
        Self {
            table: table.to_owned(),
            columns: columns.to_vec(),
            places: (0..count.unwrap_or(0)).map(place).collect(),
        }
    }

    #[cold]
    fn explain(&self, column: &Column, value: &[u8], cause: &str) -> String {
        let name = format!("{}.{}", quote(&self.table), quote(&column.name));
        let decimals = value
            .iter()
            .rposition(|&own| own == b'.')
            .map_or(0, |at| value.len() - at - 1);
        let fitting = match column.column_type {
            ColumnType::Numeric { .. } if !value.last().is_some_and(u8::is_ascii_digit) => {
                "DOUBLE PRECISION".to_owned()
            }
            ColumnType::Numeric { .. } if value.len() <= 39 => format!("NUMERIC(38,{decimals})"),
            _ => "TEXT".to_owned(),
        };
        let entry = name.replace('\'', "''");
        format!(
            "column {name} is {}, which can't hold one of its values: {cause}. To read it, give the source columns = '{entry} {fitting}'",
            column.column_type
        )
    }
}

impl RowFormat for TextFormat {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow> {
        let weights = rows.weights()[range.clone()].to_vec();
        let parser = |own: &Column| TextParser::new(own.column_type, TimeZone::UTC);
        let (mut parsers, mut kept): (Vec<TextParser>, _) =
            (self.columns.iter().map(parser).collect(), None);
        let mut values: Vec<Option<&[u8]>> = vec![None; parsers.len()];
        for (place, index) in range.enumerate() {
            let (mut row, mut failure) = (rows.row(index), None);
            values.fill(None);
            while let Some((id, value)) = read_field(&mut row)? {
                if let Some(Some(at)) = self.places.get(id as usize) {
                    values[*at] = Some(value);
                }
            }
            for (column, parser) in self.columns.iter().zip(&mut parsers) {
                let first = self.places.get(column.id as usize).copied().flatten();
                let Some(value) = first.and_then(|at| values[at]) else {
                    parser.push_null();
                    continue;
                };
                let pushed = match str::from_utf8(value) {
                    Ok(text) => parser.push(text).map_err(|cause| cause.to_string()),
                    Err(_) => Err("it is not UTF-8".to_owned()),
                };
                if let Err(cause) = pushed {
                    parser.push_null();
                    failure.get_or_insert_with(|| self.explain(column, value, &cause));
                }
            }
            if let Some(message) = failure {
                failures.add(message, weights[place]);
                kept.get_or_insert_with(|| vec![true; weights.len()])[place] = false;
            }
        }
        let columns: Result<Vec<_>, _> = parsers.into_iter().map(TextParser::finish).collect();
        let batch = ChangeBatch::new(columns.map_err(|_| DamagedRow)?, weights);
        Ok(match kept {
            Some(kept) => batch.filter(&BooleanArray::from(kept)),
            None => batch,
        })
    }
}
