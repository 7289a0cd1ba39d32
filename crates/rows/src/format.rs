use std::ops::Range;

use crate::{
    ChangeBatch, Column, ColumnType, DamagedRow, Failures, PackedRows, RowDecoder, value_length,
};

/// Reads some columns out of stored rows.
///
/// A source stores rows as it got them, so that only the columns in use are ever converted.
pub trait RowFormat: Send + Sync {
    /// Decodes a range of `rows` into one column each, of exactly [`ColumnType::to_arrow`].
    ///
    /// A row with a value that its column's type can't hold is left out and added to `failures`.
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        failures: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow>;
}

/// The format of rows written by [`crate::RowEncoder`].
pub struct NativeFormat {
    /// Each stored value up to the last that is wanted, with its place among the decoded columns.
    steps: Vec<(ColumnType, Option<usize>)>,
    decoded_types: Vec<ColumnType>,
    /// For each wanted column, its place among the decoded ones.
    output: Vec<usize>,
}

impl NativeFormat {
    /// Reads `wanted` from rows that hold `stored`, in that order. `None` if one is not stored.
    pub fn new(stored: &[Column], wanted: &[Column]) -> Option<Self> {
        let mut decoded: Vec<&Column> = Vec::new();
        let mut steps = Vec::new();
        for column in stored {
            let is_wanted = wanted.iter().any(|other| other.id == column.id);
            steps.push((column.column_type, is_wanted.then_some(decoded.len())));
            decoded.extend(is_wanted.then_some(column));
        }
        while steps.pop_if(|(_, place)| place.is_none()).is_some() {}
        let place = |column: &Column| decoded.iter().position(|other| other.id == column.id);
        Some(Self {
            steps,
            decoded_types: decoded.iter().map(|column| column.column_type).collect(),
            output: wanted.iter().map(place).collect::<Option<_>>()?,
        })
    }
}

impl RowFormat for NativeFormat {
    fn decode(
        &self,
        rows: &PackedRows,
        range: Range<usize>,
        _: &mut Failures,
    ) -> Result<ChangeBatch, DamagedRow> {
        let mut decoder = RowDecoder::new(&self.decoded_types);
        for index in range.clone() {
            let mut row = rows.row(index);
            for &(column_type, place) in &self.steps {
                match place {
                    Some(place) => decoder.push_value(place, &mut row)?,
                    None => row = &row[value_length(column_type, row)?..],
                }
            }
        }
        let decoded = decoder.finish()?;
        let columns = self
            .output
            .iter()
            .map(|&place| decoded[place].clone())
            .collect();
        Ok(ChangeBatch::new(columns, rows.weights()[range].to_vec()))
    }
}
